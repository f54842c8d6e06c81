"""Fields at the nodes of the mesh, as plain arrays for viewers and for field surrogates."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import cpp, fem
from scipy import sparse

from ..adjoint.forms import compile_form, derivative
from ..adjoint.general import GeneralEquations
from ..adjoint.outputs.points import parts_of, values_at
from ..adjoint.outputs.pointwise import compile_expression
from ..arrays import Array, Indices, Mask
from ..problem import Field, Shape

MARK_ROUNDING = 1e-10  # of a function's range, in its value at a node
_MESHIO_NAMES = {"interval": "line", "quadrilateral": "quad", "tetrahedron": "tetra"}


class Nodes:
    """The mesh of a model that runs on one rank, and its functions' values on that mesh.

    Its cells are of second order if the mesh's or the state's are. `parts` has the name and the
    number of components of each part of a mixed state, or of the whole state.
    """

    def __init__(self, general: GeneralEquations) -> None:
        self._general, state = general, general.problem.state
        self._mesh = mesh = general.space.mesh
        self._cell_nodes = np.asarray(mesh.geometry.dofmaps[0])
        self.points: Array = np.array(mesh.geometry.x)
        element = mesh.ufl_domain().ufl_coordinate_element()
        has_midpoints = element.embedded_subdegree > 1
        if not has_midpoints and state.ufl_element().embedded_superdegree > 1:
            quadratic = fem.functionspace(mesh, ("Lagrange", 2))
            self._cell_nodes, element = np.array(quadratic.dofmap.list), quadratic.ufl_element()
            self.points, has_midpoints = quadratic.tabulate_dof_coordinates(), True
        count, name = self._cell_nodes.shape[1], mesh.topology.cell_name()
        self.cell_type = _MESHIO_NAMES.get(name, name) + (str(count) if has_midpoints else "")
        vtk_order = np.argsort(cpp.io.perm_vtk(mesh.topology.cell_type, count))
        self.cells: Indices = self._cell_nodes[:, vtk_order]
        self.reference_nodes = np.array(element.basix_element.points)[vtk_order]
        self.name = "state" if state.name == "f" else str(state.name)
        sizes = [int(np.prod(part.ufl_shape)) for part in parts_of(state)]
        self.part_dofs = part_dofs(general.space)
        self.parts = tuple(zip(_part_names(self.name, len(sizes)), sizes, strict=True))

    @cached_property
    def _hosts(self) -> Indices:
        hosts = np.zeros(len(self.points), dtype=np.int32)
        hosts[self._cell_nodes] = np.arange(len(self._cell_nodes))[:, None]
        return hosts

    def values(self, dofs: Array) -> Array:
        """(nodes, components), for a function of the state's space with these dofs."""
        return self._evaluated(dofs) if self._dofs_at_nodes is None else dofs[self._dofs_at_nodes]

    @cached_property
    def _nearest_dofs(self) -> tuple[Indices, Mask]:
        """Which dof each value at a node is, and whether it is one at all."""
        marks = np.random.default_rng(0).permutation(self._general.owned) + 1.0
        marks += np.sqrt(marks) % 1 / 4  # so that no mean of marks is a mark
        values = self._evaluated(marks)
        nearest = np.argsort(marks)[np.clip(values.round().astype(int) - 1, 0, len(marks) - 1)]
        return nearest, np.abs(marks[nearest] - values) < MARK_ROUNDING * len(marks)

    @cached_property
    def _dofs_at_nodes(self) -> Indices | None:
        nearest, is_dof = self._nearest_dofs
        return nearest if is_dof.all() else None

    @cached_property
    def places(self) -> Indices | None:
        """Of the dofs among the flattened `values`; None if some dof is no value at a node."""
        (nearest, is_dof), places = self._nearest_dofs, np.full(self._general.owned, -1)
        places[nearest[is_dof]] = np.flatnonzero(is_dof)
        return places if (places >= 0).all() else None

    def _evaluated(self, dofs: Array) -> Array:
        function = fem.Function(self._general.space)
        function.x.array[:] = dofs
        return values_at(parts_of(function), self.points, self._hosts)

    @contextmanager
    def _at(self, x: Array) -> Iterator[None]:
        """With the problem's parameters and its mesh as they are at these inputs, at the end."""
        general = self._general
        with general.borrowed():
            z, slopes = general.inputs.first(x)
            general.inputs.retime(x, general.stages[-1], z, slopes)
            general.parameters.set(z)
            yield

    def points_at(self, x: Array) -> Array:
        """The `points`, moved by the shape that these inputs give."""
        if not self._general.parameters.motion:
            return self.points
        position = compile_expression(
            ufl.SpatialCoordinate(self._mesh), self.reference_nodes, self._mesh.comm
        )
        points = np.zeros_like(self.points)
        with self._at(x):
            moved = position.eval(self._mesh, np.arange(len(self.cells), dtype=np.int32))
        points[self.cells, : self._mesh.geometry.dim] = moved.reshape(*self.cells.shape, -1)
        return points

    def derived(self, x: Array, state: Array) -> dict[str, Array]:
        """The derived fields, in each cell at its own nodes: (cells, nodes, components)."""
        general, cells = self._general, np.arange(len(self.cells), dtype=np.int32)
        with self._at(x):
            general.load(state, state, general.stages[-1].start)
            return {
                name: compile_expression(formula, self.reference_nodes, self._mesh.comm)
                .eval(self._mesh, cells)
                .reshape(*self.cells.shape, -1)
                for name, formula in general.problem.derived.items()
            }

    def averaged(self, in_cells: Array) -> Array:
        """(nodes, components): the mean of the values that the cells around each node give it."""
        sums = np.zeros((len(self.points), in_cells.shape[2]))
        np.add.at(sums, self.cells, in_cells)
        return np.asarray(sums / np.bincount(self.cells.ravel(), minlength=len(sums))[:, None])

    def sensitivity(self, x: Array, name: str, state: Array, adjoint: Array) -> Array:
        """Where in a steady problem's equation a parameter acts: −λ·∂F/∂p per volume, by cell.

        For a `Field` this is the derivative by its value in that cell alone.
        """
        general, parameter = self._general, self._general.problem.parameters[name]
        multiplier = fem.Function(general.space)
        multiplier.x.array[:] = adjoint
        cellwise = fem.functionspace(self._mesh, ("DG", 0))
        bump = fem.Function(cellwise)
        coefficient: Any = parameter.function if isinstance(parameter, Field) else parameter
        shape = coefficient.ufl_shape
        shifted = coefficient + bump * (ufl.as_tensor(np.ones(shape).tolist()) if shape else 1)
        form = derivative(
            ufl.replace(ufl.action(general.residual, multiplier), {coefficient: shifted}), bump
        )
        if form.empty():
            return np.zeros(len(self.cells))
        with self._at(x):
            volumes = fem.assemble_vector(compile_form(ufl.TestFunction(cellwise) * ufl.dx)).array
            general.load(state, state)
            density = -fem.assemble_vector(compile_form(form)).array / volumes
        return np.asarray(density[cellwise.dofmap.list[:, 0]])

    def regions(self) -> Any:
        """Sparse (cells, inputs): where an input is the coefficient of a region, its cells."""
        columns = []
        for name, parameter in self._general.problem.parameters.items():
            block = sparse.lil_array((len(self.cells), self._general.parameters.sizes[name]))
            if isinstance(parameter, Field):
                dofmap = parameter.function.function_space.dofmap
                if dofmap.list.shape[1] == dofmap.bs == 1 and sparse.issparse(parameter.modes):
                    block = sparse.csr_array(parameter.modes)[dofmap.list[:, 0]]
            elif not isinstance(parameter, Shape):
                for integral in self._general.residual.integrals_by_type("cell"):
                    listed = integral.subdomain_data()
                    if isinstance(listed, list) and parameter in ufl.Form([integral]).constants():
                        block[dict(listed)[integral.subdomain_id()], 0] = 1.0
            columns.append(block)
        return sparse.hstack(columns, format="csr") @ sparse.csr_array(self._general.inputs.reach)


def part_dofs(space: Any) -> list[Indices]:
    """The dofs of each part of a mixed space, or else all of them."""
    if not space.ufl_element().is_mixed:
        return [np.arange(space.dofmap.index_map.size_local * space.dofmap.index_map_bs)]
    return [np.unique(space.sub(i).dofmap.list) for i in range(space.num_sub_spaces)]


def _part_names(name: str, count: int) -> list[str]:
    """A state called "velocity, pressure" names its two parts. Otherwise they are numbered."""
    if count == 1:
        return [name]
    given = [word.strip() for word in name.split(",")]
    if len({*given} - {""}) == len(given) == count:
        return given
    return [f"{name} part {i + 1}" for i in range(count)]
