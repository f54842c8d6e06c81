"""Moves a mesh by its shape parameters, and differentiates forms by that motion."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from ufl import classes
from ufl.algorithms import extract_type

from ..arrays import Array, Indices
from ..mesh.validity import INSET, place
from ..settings import ON_AXIS
from .forms import compile_form
from .outputs.reference import cell_map

# UFL gives a wrong derivative of these by the shape, and no error.
_NOT_DIFFERENTIABLE = (
    classes.CellDiameter,
    classes.Circumradius,
    classes.MinCellEdgeLength,
    classes.MaxCellEdgeLength,
    classes.MinFacetEdgeLength,
    classes.MaxFacetEdgeLength,
)
LEAST_VOLUME = 0.02  # of a cell's first: one squeezed further is as good as turned over


class Motion:
    """The nodes lie at their first places, plus `modes` (nodes, axes, ·) times z[`columns`]."""

    def __init__(
        self, mesh: Any, modes: Sequence[Array], columns: Indices, is_revolved: bool
    ) -> None:
        self._is_revolved = is_revolved
        self._mesh, self.columns, geometry = mesh, columns, mesh.geometry
        self.nodes = geometry.x[:, : geometry.dim]
        for each in modes:
            if np.ndim(each) != 3 or np.shape(each)[:2] != self.nodes.shape:
                raise ValueError(
                    f"a Shape's modes have the shape {np.shape(each)}, expected "
                    f"({len(self.nodes)}, {geometry.dim}, inputs). Shape.of makes them."
                )
        self._first, by_node = self.nodes.copy(), np.concatenate(modes, axis=2)
        self._modes = by_node.reshape(-1, len(columns))
        self._space = fem.functionspace(mesh, mesh.ufl_domain().ufl_coordinate_element())
        node_of_dof = np.zeros(len(fem.Function(self._space).x.array) // geometry.dim, dtype=int)
        node_of_dof[self._space.dofmap.list] = geometry.dofmaps[0]
        self._by_dof = by_node[node_of_dof].reshape(-1, len(columns))

    @property
    def dependence(self) -> tuple[Array, Indices, Array]:
        """The nodes' coordinates in one row, as base + modes @ z[columns]: those three."""
        return self._first.ravel(), self.columns, self._modes

    def nodes_at(self, z: Array) -> Array:
        """(nodes, axes)"""
        return np.asarray(self._first + (self._modes @ z[self.columns]).reshape(self._first.shape))

    def _derivative(self, form: ufl.Form, direction: Any) -> fem.Form:
        for kind in _NOT_DIFFERENTIABLE:
            if extract_type(form, kind):
                raise ValueError(
                    f"with a shape input, a form cannot use {kind.__name__}, whose derivative UFL "
                    "gets wrong. Write the cell's size from ufl.Jacobian."
                )
        return compile_form(ufl.derivative(form, ufl.SpatialCoordinate(self._mesh), direction))

    def gradient_of(self, form: ufl.Form) -> Callable[[], Array]:
        """Compiles a scalar form's derivative by the columns. A call gives this rank's share."""
        compiled = self._derivative(form, ufl.TestFunction(self._space))
        return lambda: np.asarray(fem.assemble_vector(compiled).array @ self._by_dof)

    def change_of(self, form: ufl.Form) -> Callable[[Array], list[fem.Form]]:
        """Compiles a form's derivative. A call gives it along dz, unless that moves no node."""
        velocity = fem.Function(self._space)
        compiled = self._derivative(form, velocity)

        def along(dz: Array) -> list[fem.Form]:
            velocity.x.array[:] = self._by_dof @ dz[self.columns]
            return [compiled] if dz[self.columns].any() else []

        return along

    @cached_property
    def _slopes(self) -> Array:
        """Of the cell's shape functions, near its nodes: (points, axes, nodes)."""
        element = cell_map(self._mesh)
        centre = element.points.mean(axis=0)
        tried = centre + INSET * (element.points - centre)
        is_straight = len(tried) == self._mesh.topology.dim + 1
        return np.asarray(
            element.tabulate(1, tried[: 1 if is_straight else None])[1:, ..., 0]
        ).swapaxes(0, 1)

    def _volumes(self, nodes: Array) -> Array:
        """(points, cells): the Jacobian's determinant."""
        points, axes, _ = self._slopes.shape
        by_cell = np.take(nodes.T, self._mesh.geometry.dofmaps[0].T, axis=1)
        rows = (self._slopes.reshape(points * axes, -1) @ by_cell).reshape(axes, points, axes, -1)
        if axes == 3:
            return np.asarray(np.sum(np.cross(rows[0], rows[1], axis=1) * rows[2], axis=1))
        if axes == 2:
            return np.asarray(rows[0, :, 0] * rows[1, :, 1] - rows[0, :, 1] * rows[1, :, 0])
        return np.asarray(rows[0, :, 0])

    @cached_property
    def _first_volumes(self) -> Array:
        return self._volumes(self._first)

    def fault_at(self, z: Array) -> str | None:
        """Where this shape would turn a cell over, in words; or None. Collective."""
        nodes, comm = self.nodes_at(z), self._mesh.comm
        if self._is_revolved:
            radii = nodes[:, 0]
            least, most = (
                comm.allreduce(radii.min(initial=0), min),
                comm.allreduce(radii.max(initial=0), max),
            )
            if least < -ON_AXIS * most:
                return f"the shape crosses the axis, as far as x = {least:.3g}."
        shares = (self._volumes(nodes) / self._first_volumes).min(axis=0)
        cells, worst = self._mesh.geometry.dofmaps[0], []
        if shares.min(initial=1.0) < LEAST_VOLUME:
            worst = [(shares.min(), place(self._first[cells[shares.argmin()]].mean(axis=0)))]
        found = [each for own in comm.allgather(worst) for each in own]
        return f"the shape turns over or flattens the cell at {min(found)[1]}." if found else None
