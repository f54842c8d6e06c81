"""Any object with `evaluate` can stand in for a PDE: call your own solver and its adjoint here."""

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


class Spring:
    """The amplitude of a damped spring that is shaken at 3 rad/s."""

    output_names = ("amplitude",)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """x (n, d) → y (n, q) and jac (n, q, d). Raise RuntimeError if a solve fails."""
        mass, stiffness, damping = x.T
        real, imaginary = stiffness - 9 * mass, 3 * damping
        amplitude = 1 / np.hypot(real, imaginary)
        slopes = -np.column_stack([-9 * real, real, 3 * imaginary]) * amplitude[:, None] ** 3
        return amplitude[:, None], slopes[:, None, :]
