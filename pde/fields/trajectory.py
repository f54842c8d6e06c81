"""A transient solve's states, boiled down to a few modes as they come."""

import numpy as np

from ..arrays import Array

MODES_IN_TIME = 16  # other solves of the same problem make up for what one lacks
MOST_HELD = 4 * MODES_IN_TIME  # states, before they are compressed to half as many
NEGLIGIBLE = 1e-9  # of the first mode


class Trajectory:
    """Holds vectors with the same second moments as the states so far, but for their tail."""

    def __init__(self) -> None:
        self._held: list[Array] = []
        self._count = 0

    def add(self, state: Array) -> None:
        """Takes the next state."""
        self._held.append(state.copy())
        self._count += 1
        if len(self._held) == MOST_HELD:
            self._held = [*self._leading(MOST_HELD // 2)]

    def _leading(self, most: int) -> Array:
        held = np.array(self._held)
        # The triangle has the same singular values, and is far smaller.
        _, sizes, mixtures = np.linalg.svd(np.linalg.qr(held.T, mode="r"))
        return np.asarray(mixtures[: min(most, np.sum(sizes > NEGLIGIBLE * sizes[0]))] @ held)

    def modes(self) -> Array:
        """(modes, dofs). Each is as long as its root mean square share in the states."""
        return np.asarray(self._leading(MODES_IN_TIME) / np.sqrt(self._count))
