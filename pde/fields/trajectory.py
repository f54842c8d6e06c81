"""A transient solve's states, boiled down to a few modes as they come."""

import numpy as np

from ..arrays import Array

# A moving source needs many modes. On a large mesh, other solves make up for what one lacks.
USUAL_MODES, MOST_MODES, MOST_NUMBERS = 16, 96, 500_000
# Of the first mode: under these, a mode is dropped; and one past the usual number is.
NEGLIGIBLE, MINOR = 1e-9, 1e-6


def most_modes_in_time(unknowns: int) -> int:
    """That one solve keeps."""
    return int(np.clip(MOST_NUMBERS // unknowns, USUAL_MODES, MOST_MODES))


class Trajectory:
    """Holds vectors with the same second moments as the states so far, but for their tail."""

    def __init__(self) -> None:
        self._held: list[Array] = []
        self._count = self._size = 0

    def add(self, state: Array) -> None:
        """Takes the next state."""
        self._held.append(state.copy())
        self._count, self._size = self._count + 1, len(state)
        if len(self._held) == 4 * (most := most_modes_in_time(len(state))):
            self._held = [*self._leading(2 * most, 2 * most)]

    def _leading(self, usual: int, most: int) -> Array:
        held = np.array(self._held)
        # The triangle has the same singular values, and is far smaller.
        _, sizes, mixtures = np.linalg.svd(np.linalg.qr(held.T, mode="r"))
        least = sizes[0] * np.where(np.arange(len(sizes)) < usual, NEGLIGIBLE, MINOR)
        return np.asarray(mixtures[: min(most, np.sum(sizes > least))] @ held)

    def modes(self) -> Array:
        """(modes, dofs). Each is as long as its root mean square share in the states."""
        most = most_modes_in_time(self._size)
        return np.asarray(self._leading(USUAL_MODES, most) / np.sqrt(self._count))
