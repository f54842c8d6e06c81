"""The adjoint method, written once for every way of assembling the equations."""

from typing import NamedTuple, Protocol

import numpy as np

from .arrays import Array
from .outputs import Reading


class Equations(Protocol):
    """F(uₖ, uₖ₋₁; x) = 0 for k = 1 … steps. A steady problem is one step."""

    steps: int

    def start(self, x: Array) -> Array:
        """Take the inputs; return u₀."""

    def advance(self, previous: Array, step: int) -> Array:
        """Solve for uₖ."""

    def read(self, state: Array, previous: Array) -> Reading:
        """The outputs J at the last step."""

    def retreat(
        self, state: Array, previous: Array, step: int, seeds: Array
    ) -> tuple[Array, Array, Array]:
        """From seeds dJ/duₖ, solve (∂F/∂uₖ)ᵀλ = seeds. Return λ, −λᵀ∂F/∂x and −λᵀ∂F/∂uₖ₋₁."""

    def finish(self, gradient: Array, seeds: Array) -> Array:
        """The Jacobian, from the steps' summed gradients and dJ/du₀."""


class Solution(NamedTuple):
    values: Array  # (outputs,)
    jacobian: Array  # (outputs, inputs)
    state: Array  # at the last step
    adjoints: Array  # (outputs, unknowns), at the last step


def solve_with_adjoint(equations: Equations, x: Array) -> Solution:
    states = [equations.start(x)]
    for step in range(equations.steps):
        states.append(equations.advance(states[-1], step))
    values, by_states, gradient = equations.read(states[-1], states[-2])

    seeds, last_adjoints = by_states[:, 0], np.empty(0)
    for step in reversed(range(equations.steps)):
        adjoints, share, seeds = equations.retreat(states[step + 1], states[step], step, seeds)
        gradient = gradient + share
        if step == equations.steps - 1:
            last_adjoints = adjoints
            if by_states.shape[1] == 2:
                seeds = seeds + by_states[:, 1]
    return Solution(values, equations.finish(gradient, seeds), states[-1], last_adjoints)
