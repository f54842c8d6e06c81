"""A user's mesh in dolfinx, with measures on its groups and Constants for its inputs."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, cast

import basix.ufl
import numpy as np
import ufl
from dolfinx import cpp, fem
from dolfinx import mesh as meshes

from ..adjoint.forms import compile_form
from ..adjoint.outputs.locating import locate
from ..adjoint.requirements import RestrictedProblem
from ..arrays import Array, Indices, Mask, row_keys
from ..errors import unknown
from ..expressions.algebra import ONE, Patterns
from ..expressions.names import Names
from ..expressions.syntax import Node
from ..expressions.values import Values
from ..outputs import Maximum, PointValue, SmoothMax
from ..problem import Problem, Shape, Solver, TimeStepping
from ..settings import ANY, ON_AXIS, POSITIVE, Load, LogNormalField, Output, Value
from .data import MeshData
from .groups import Group
from .random_field import Expansion, RandomField

ROUNDING = 1e-9  # of the largest move of a node


def distribute(data: MeshData, comm: Any) -> meshes.Mesh:
    """The mesh in dolfinx, spread over the ranks. Collective."""
    shape, nodes = data.shape, data.cells.shape[1]
    order = 1 if nodes == shape.corners else 2
    element = basix.ufl.element("Lagrange", shape.name, order, shape=(shape.dimension,))
    cells = data.cells[:, np.asarray(cpp.io.perm_vtk(meshes.CellType[shape.name], nodes))]
    mine = slice(None) if comm.rank == 0 else slice(0)
    return meshes.create_mesh(
        comm, cells[mine].astype(np.int64), ufl.Mesh(element), data.points[mine]
    )


def collapsed(space: Any) -> tuple[Any, Indices]:
    """A part of a space as one of its own, and the numbers of its dofs in the whole."""
    if not len(space.component()):
        return space, np.arange(len(fem.Function(space).x.array), dtype=np.int32)
    alone, numbers = space.collapse()
    return alone, np.ravel(numbers).astype(np.int32)


class Revolved:
    """A measure on a section of a body of revolution, whose radius is x."""

    def __init__(self, measure: ufl.Measure) -> None:
        self._measure = measure

    def __rmul__(self, integrand: Any) -> ufl.Form:
        radius = ufl.SpatialCoordinate(self._measure.ufl_domain())[0]
        return 2 * np.pi * radius * integrand * self._measure


class Domain:
    """What the built-in problems share. `names` are those that values may use. Collective."""

    def __init__(
        self, data: MeshData, degree: int, names: Names, comm: Any, is_revolved: bool = False
    ) -> None:
        self.data, self.is_revolved = data, is_revolved
        self.mesh = distribute(self.data, comm)
        self.dimension = self.data.dimension
        self.values = Values(self.mesh, names, data.points[data.corners[:1]].mean(axis=1))
        self.parameters, self.limits = self.values.parameters, self.values.limits
        self.value = self.values.value
        self._keys: dict[int, Any] = {}
        self._laws: dict[str, LogNormalField] = {}
        self._moves: tuple[Sequence[Node], Array] | None = None
        self._inverse_sizes: dict[str, ufl.Form] = {}
        # One rule everywhere, so that fluxes read from the residual balance to rounding.
        may_be_curved = data.cells.shape[1] > self.dimension + 1
        self._rule = {"quadrature_degree": 2 * degree + may_be_curved + is_revolved}
        self._subdomains: dict[str, list[tuple[int, Indices]]] = {"dx": [], "ds": []}

    def problem(
        self,
        residual: ufl.Form,
        state: fem.Function,
        outputs: Mapping[str, Any],
        bcs: Sequence[Any],
        solver: Solver,
        stepping: TimeStepping | None = None,
        derived: Mapping[str, Any] | None = None,
    ) -> Problem:
        """With the parameters and the requirements that the values have brought."""
        return RestrictedProblem(
            residual=residual,
            state=state,
            parameters=self.parameters,
            outputs=outputs,
            bcs=bcs,
            limits=self.limits,
            stepping=stepping,
            solver=solver,
            derived=derived or {},
            requirements=self.values.requirements,
            dependents=self.values.dependents,
            inverse_sizes=self._inverse_sizes,
            duration=self.values.duration,
        )

    def on(self, group: Group, is_mean: bool = False) -> AbstractContextManager[None]:
        """Within it, values hold on this group; and over a whole time step if `is_mean`."""
        return self.values.at(self.data.points[group.corners].mean(axis=1), is_mean)

    def move(self, amplitudes: Sequence[Node], modes: Array) -> None:
        """Lets these expressions move the mesh. `modes` is (points, axes, amplitudes)."""
        own = modes[self.mesh.geometry.input_global_indices]
        self._moves = amplitudes, modes
        self.values.add("shape", Shape(own, is_revolved=self.is_revolved), amplitudes)

    @property
    def on_axis(self) -> Mask:
        """Which of a body of revolution's points lie on its axis, and stay there."""
        radii = self.data.points[:, 0]
        is_on = self.is_revolved & (radii <= ON_AXIS * radii.max())
        if self._moves:
            sizes = np.abs(self._moves[1])
            is_on &= (sizes[:, 0] <= ROUNDING * sizes.max(axis=(0, 1))).all(axis=1)
        return np.asarray(is_on)

    def entities(self, group: Group) -> Indices:
        """This rank's, ghosts too."""
        topology, dimension = self.mesh.topology, group.dimension
        if dimension not in self._keys:
            topology.create_entities(dimension)
            topology.create_connectivity(dimension, self.dimension)
            topology.create_connectivity(self.dimension, dimension)
            index_map = topology.index_map(dimension)
            everything = np.arange(index_map.size_local + index_map.num_ghosts, dtype=np.int32)
            nodes = meshes.entities_to_geometry(self.mesh, dimension, everything)
            corners = nodes[:, : group.corners.shape[1]]
            self._keys[dimension] = row_keys(
                np.asarray(self.mesh.geometry.input_global_indices)[corners]
            )
        return np.flatnonzero(np.isin(self._keys[dimension], row_keys(group.corners))).astype(
            np.int32
        )

    def measure(self, group: Group, name: str) -> Any:
        """Groups may overlap: each gets its own list of entities."""
        kind, integral = "dx", fem.IntegralType.cell
        if group.dimension < self.dimension:
            kind, integral = "ds", fem.IntegralType.exterior_facet
            outside = group.dimension == self.dimension - 1
            if (
                not outside
                or not np.isin(row_keys(group.corners), row_keys(self.data.exterior)).all()
            ):
                raise ValueError(
                    f"group {name!r} is not wholly a face of the outside, so only a fixed value "
                    "can be set on it, and nothing can be integrated over it."
                )
        entities = self.entities(group)
        owned = entities[entities < self.mesh.topology.index_map(group.dimension).size_local]
        listed = fem.compute_integration_domains(integral, self.mesh.topology, owned)
        return self._measure(kind, listed)

    def _listed(self, kind: str, entities: Indices, rule: Mapping[str, Any]) -> ufl.Measure:
        known = self._subdomains[kind]
        known.append((len(known), entities))
        return ufl.Measure(kind, self.mesh, len(known) - 1, rule, known)

    def _measure(self, kind: str, entities: Indices) -> Any:
        measure = self._listed(kind, entities, self._rule)
        return Revolved(measure) if self.is_revolved else measure

    def inner_measure(self, face: Group, side: Group) -> Any:
        """On a face inside the body, as seen from the cells on one `side` of it."""
        topology, facets, cells = self.mesh.topology, self.entities(face), self.entities(side)
        cells = cells[cells < topology.index_map(self.dimension).size_local]
        links = topology.connectivity(self.dimension, self.dimension - 1)
        own = links.array.reshape(-1, len(self.data.shape.facets))[cells]
        rows, places = np.nonzero(np.isin(own, facets))
        return self._measure("ds", np.column_stack([cells[rows], places]).astype(np.int32).ravel())

    def indicator(self, region: Group) -> fem.Function:
        """1 in the region's cells, and 0 in the others."""
        inside = fem.Function(fem.functionspace(self.mesh, ("DG", 0)))
        inside.x.array[inside.function_space.dofmap.list[self.entities(region), 0]] = 1.0
        return inside

    def per_size(self, measure: Any) -> fem.Constant:
        """1 over the volume or the area that a measure covers."""
        size = self.mesh.comm.allreduce(fem.assemble_scalar(compile_form(1 * measure)))
        if not size > 0 and not self._moves:
            raise ValueError(
                "a total or a mean is given on a group of no size, such as the axis of a body of "
                "revolution. Choose another group."
            )
        inverse = fem.Constant(self.mesh, 1 / size if size > 0 else 1.0)
        if self._moves:
            name = f"(1 / size {len(self._inverse_sizes) + 1})"
            self.parameters[name], self._inverse_sizes[name] = inverse, 1 * measure
        return inverse

    def at_point(self, expression: Any, point: Sequence[float], what: str) -> ufl.Form:
        """An expression's value in the cell at this point, as a form with one quadrature point."""
        try:
            place, cell = locate(self.mesh, point)
        except ValueError as error:
            raise ValueError(f"{what}: {error}") from None
        geometry, own = self.mesh.geometry, []
        if cell is not None:
            nodes = geometry.x[geometry.dofmaps[0][cell], : self.dimension]
            own = [geometry.cmaps[0].pull_back(np.zeros((1, self.dimension)), nodes - place)]
        ((reference,),) = filter(len, self.mesh.comm.allgather(own))
        rule = {
            "quadrature_rule": "custom",
            "quadrature_points": reference.round(12) + 0.0,
            "quadrature_weights": np.ones(1),
        }
        measure = self._listed("dx", np.array([cell] * len(own), dtype=np.int32), rule)
        return expression / abs(ufl.JacobianDeterminant(self.mesh)) * measure

    def dofs(self, space: Any, group: Group) -> Indices:
        """Those on the group and on its extras."""
        found = [
            fem.locate_dofs_topological(space, piece.dimension, self.entities(piece))
            for piece in group.pieces
        ]
        return np.unique(np.concatenate(found))

    def fixed(self, given: Load, what: str, space: Any, group: Group) -> fem.DirichletBC:
        """Holds a scalar space, or a scalar part of one, at this value on the group."""
        with self.on(group):
            if not self.values.names.tree(given, what).leaves("axis"):
                return fem.dirichletbc(self.value(given, what), self.dofs(space, group), space)
            alone, in_whole = collapsed(space)
            function, dofs = fem.Function(alone), self.dofs(alone, group)
            patterns = self.values.patterns(given, what, self._position(alone, dofs))
            self.values.fill(function, dofs, patterns, what)
        if alone is space:
            return fem.dirichletbc(function, dofs)
        order = np.argsort(in_whole[dofs])
        return fem.dirichletbc(function, [in_whole[dofs][order], dofs[order]], space)

    def everywhere(self, given: Value, what: str, space: Any, whole: Any) -> fem.Function:
        """A function of the `whole` space: this value in its scalar part `space`, and else zero."""
        (alone, in_whole), function = collapsed(space), fem.Function(whole)
        with self.on(self.data.region("all")):
            position = self._position(alone, np.arange(len(in_whole)))
            self.values.fill(function, in_whole, self.values.patterns(given, what, position), what)
        return function

    def _position(self, space: Any, dofs: Indices) -> list[Patterns]:
        """Of these dofs, by axis. On a mesh that moves, it depends on the inputs."""
        first = space.tabulate_dof_coordinates()[dofs, : self.dimension]
        position = [{ONE: coordinate} for coordinate in first.T]
        amplitudes, modes = self._moves or ((), np.empty(0))
        nodes = self.mesh.geometry.x[:, : self.dimension]
        unmoved = nodes.copy()
        for i, amplitude in enumerate(amplitudes):
            nodes[:] = modes[self.mesh.geometry.input_global_indices, :, i]
            moves = space.tabulate_dof_coordinates()[dofs, : self.dimension]
            nodes[:] = unmoved
            for patterns, move in zip(position, moves.T, strict=True):
                is_large = np.abs(move) > ROUNDING * np.abs(modes[..., i]).max()
                if self.mesh.comm.allreduce(int(is_large.any())):
                    patterns[amplitude] = patterns.get(amplitude, 0) + move
        return position

    def components(self, given: Sequence[Any], what: str) -> Sequence[Any]:
        """`given`, if it has one entry for each axis. `what` names it in an error."""
        if len(given) != self.dimension:
            raise ValueError(f"{what} has {len(given)} components, expected {self.dimension}.")
        return given

    def vector(self, given: Sequence[Value], what: str, limits: tuple[float, float] = ANY) -> Any:
        """A UFL vector with a `value` for each axis."""
        return ufl.as_vector([self.value(v, what, limits) for v in self.components(given, what)])

    def positive(self, given: Value | LogNormalField, what: str) -> Any:
        """A coefficient above zero: a number, an input or a random field."""
        if not isinstance(given, LogNormalField):
            return self.value(given, what, POSITIVE)
        law = self._laws.setdefault(given.field, given)
        if (law.length, law.covariance) != (given.length, given.covariance):
            raise ValueError(
                f"field {given.field!r} has two lengths or covariances. Use two inputs."
            )
        if isinstance(self.parameters.get(given.field), fem.Constant):
            raise ValueError(f"input {given.field!r} is both a number and a field. Use two inputs.")
        if given.field not in self.parameters:
            space = fem.functionspace(self.mesh, ("Lagrange", 1))
            at = space.tabulate_dof_coordinates()[:, : self.dimension]
            expansion = Expansion(self.data, given, self._size(given.field, what))
            self.parameters[given.field] = RandomField(
                fem.Function(space), expansion.at(at), expansion
            )
        gaussian = cast(RandomField, self.parameters[given.field]).function
        return self.value(given.median, what, POSITIVE) * ufl.exp(
            self.value(given.sigma, what) * gaussian
        )

    def _size(self, name: str, what: str) -> int:
        if name not in (inputs := self.values.names.inputs):
            raise ValueError(f"{what}: {unknown('input', name, inputs)}")
        return inputs[name]

    def output(self, output: Output, state: Any, component: int | None = None) -> Any:
        """The outputs that any field has."""
        if output.point is not None:
            return PointValue(output.point, component or 0)
        return self.over_group(output, state if component is None else state[component])

    def over_group(self, output: Output, scalar: Any) -> Any:
        """A scalar's maximum, integral or mean."""
        if output.quantity == "max":
            return self.peak(scalar, output)
        measure = self.measure(self.data.group(output.group), output.group)
        if output.quantity == "integral":
            return scalar * measure
        return self.per_size(measure) * scalar * measure

    def peak(self, expression: Any, output: Output) -> Any:
        """The maximum of a scalar over the output's region; a smooth one if it has a `power`."""
        cells = self.entities(self.data.region(output.group))
        if output.power is None:
            return Maximum(expression, cells)
        return SmoothMax(expression, cells, output.power)

    def fixed_once(self, fixed: Mapping[str, Group], others: Mapping[str, Group]) -> None:
        """Refuses a facet that has a fixed value and a second condition."""
        for name, group in fixed.items():
            for other_name, other in {**fixed, **others}.items():
                comparable = name != other_name and group.dimension == other.dimension
                if comparable and np.isin(row_keys(group.corners), row_keys(other.corners)).any():
                    raise ValueError(
                        f"boundaries {name!r} and {other_name!r} overlap, and {name!r} has a fixed "
                        "value there. Keep one of the two conditions."
                    )
