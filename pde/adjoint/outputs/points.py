"""Values of a function at points."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from dolfinx import fem

from ...arrays import Array
from ...problem import Problem
from ..forms import owned_sum
from ..parameters import Parameters
from .gauges import Gauge, Linearisation
from .locating import locate


class PointGauge(Gauge):
    """Reads one component of the state at a point, as a weighted sum of its cell's dofs."""

    linear = polynomial = True

    def __init__(
        self, point: Sequence[float], component: int, problem: Problem, parameters: Parameters
    ) -> None:
        self._state = problem.state
        space = problem.state.function_space
        if not 0 <= component < (count := int(np.prod(problem.state.ufl_shape))):
            raise ValueError(f"component is {component}, expected 0 to {count - 1}.")
        place, cell = locate(space.mesh, point)
        probe, weights = fem.Function(space), fem.create_vector(space)
        parts = parts_of(probe)
        if cell is not None:
            block, in_3d = space.dofmap.bs, np.pad(place, (0, 3 - len(place)))[None]
            for dof in (space.dofmap.cell_dofs(cell)[:, None] * block + np.arange(block)).flat:
                probe.x.array[dof] = 1.0
                weights.array[dof] = values_at(parts, in_3d, [cell])[0, component]
                probe.x.array[dof] = 0.0
        owned = owned_sum(weights)
        self._slopes = np.array([owned, np.zeros_like(owned)][: len(problem.states)])
        self._gradient = np.zeros(len(parameters))

    def read(self) -> Linearisation:
        """The output at the current state and parameters."""
        share = self._slopes[0] @ self._state.x.array[: self._slopes.shape[1]]
        value = self._state.function_space.mesh.comm.allreduce(share)
        return Linearisation(np.array(value), self._slopes, self._gradient)


def parts_of(function: fem.Function) -> list[fem.Function]:
    """The parts of a mixed function, which share its dofs; or the function itself."""
    if not function.ufl_element().is_mixed:
        return [function]
    return [leaf for part in function.split() for leaf in parts_of(part)]


def values_at(parts: Sequence[fem.Function], points: Array, cells: Any) -> Array:
    """(points, components), part after part. dolfinx evaluates a mixed function only so."""
    return np.hstack([part.eval(points, cells).reshape(len(points), -1) for part in parts])
