"""The true and the smooth maximum of an expression over a region."""

from typing import Any, NamedTuple

import basix
import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from mpi4py import MPI

from ...arrays import Array, Indices
from ...problem import Problem
from ..forms import compile_form
from ..parameters import Parameters
from .gauges import FormGauge, Gauge, Linearisation
from .lattice import Lattice
from .pointwise import Pointwise, compile_expression
from .reference import ReferenceCell, cell_map, places

# Values this close, as a share of the largest, differ by the solver's rounding: they are tied.
TIE = 1e-10
MOST_STARTS = 2048  # climbed at once, which bounds the memory


class _Region:
    """This rank's own cells of a region, with a quadrature rule and a density at its points.

    The rule's `weights` are volumes, times `scale`.
    """

    def __init__(self, mesh: Any, cells: Indices | None, degree: int, scale: Any = 1) -> None:
        self.mesh = mesh
        owned = np.arange(mesh.topology.index_map(mesh.topology.dim).size_local, dtype=np.int32)
        self.cells = owned if cells is None else owned[np.isin(owned, cells)]
        if not mesh.comm.allreduce(len(self.cells)):
            raise ValueError("its region has no cells.")
        space = fem.functionspace(
            mesh, basix.ufl.quadrature_element(mesh.basix_cell(), degree=degree)
        )
        self.dx = ufl.dx(domain=mesh, metadata={"quadrature_degree": degree})
        self.points = space.element.interpolation_points
        self.dofs = space.dofmap.list[self.cells]
        self._volumes = compile_form(scale * ufl.TestFunction(space) * self.dx)
        self.density = fem.Function(space)
        self.weigh()

    def weigh(self) -> None:
        """On the mesh as it lies now."""
        self.weights = fem.assemble_vector(self._volumes).array[self.dofs]

    def place(self, row: int, point: Array) -> Array:
        """Where a reference point of the cell in this row of `cells` lies."""
        geometry = self.mesh.geometry
        nodes = geometry.x[geometry.dofmaps[0][self.cells[row]], : geometry.dim]
        place = places(cell_map(self.mesh), nodes[None], point[None, None])[0, 0]
        return np.where(np.abs(place) > TIE * np.ptp(nodes, axis=0), place, 0.0)  # not 1e-17


class SmoothMaxGauge(Gauge):
    """Takes the maximum over quadrature points; its derivative is that of ∫ρe, with ρ frozen."""

    def __init__(
        self,
        expression: Any,
        cells: Indices | None,
        power: float,
        problem: Problem,
        parameters: Parameters,
    ) -> None:
        self._power = power
        self._mesh = mesh = problem.state.function_space.mesh
        degree = 2 * problem.state.ufl_element().embedded_superdegree
        self._region = region = _Region(mesh, cells, degree)
        self._expression = compile_expression(expression, region.points, mesh.comm)
        integrand = region.density * expression
        # On a mesh that moves, the value also changes with the points' weights.
        self._by_weight = fem.Function(region.density.function_space) if parameters.motion else None
        if self._by_weight is not None:
            integrand += self._by_weight
        self._tangent = FormGauge(integrand * region.dx, problem, parameters)

    def _integrate(self, values: Array | float) -> float:
        return float(self._mesh.comm.allreduce(np.sum(self._region.weights * values)))

    def read(self) -> Linearisation:
        """The output at the current state and parameters."""
        region = self._region
        if self._by_weight is not None:
            region.weigh()
        values = self._expression.eval(self._mesh, region.cells)
        volume, p = self._integrate(1.0), self._power
        value = mean = self._integrate(values) / volume
        peak, self.place = self._highest(values - mean)
        density, by_weight = np.zeros_like(values), np.zeros_like(values)
        if peak > 0:
            excess = np.maximum(values - mean, 0.0) / peak
            powers = excess ** (p - 1)
            mass = self._integrate(powers * excess)
            ratio = self._integrate(powers * excess**2) / mass
            value = mean + peak * ratio
            density = powers * ((p + 1) * excess - p * ratio) / mass
            by_weight = peak * powers * excess * (excess - ratio) / mass
        through_mean = (1 - self._integrate(density)) / volume
        region.density.x.array[region.dofs] = density + through_mean
        if self._by_weight is not None:
            by_weight += through_mean * (values - mean) - (density + through_mean) * values
            self._by_weight.x.array[region.dofs] = by_weight
        return self._tangent.as_tangent_of(value)

    def _highest(self, values: Array) -> tuple[float, Array]:
        mine = []
        if values.size:
            row, column = divmod(int(values.argmax()), values.shape[1])
            mine = [(values[row, column], self._region.place(row, self._region.points[column]))]
        offers = [offer for ranks in self._mesh.comm.allgather(mine) for offer in ranks]
        value, place = max(offers, key=lambda offer: offer[0])
        return value, place


class _Summits(NamedTuple):
    """Points that may hold the maximum."""

    rows: Indices  # of the region's cells
    points: Array  # in the reference cell
    values: Array


class MaximumGauge(Gauge):
    """Samples each cell on a lattice, then climbs from the samples that may hide the maximum.

    The derivative of a maximum is that of the expression at its place, with the place held still.
    """

    def __init__(
        self, expression: Any, cells: Indices | None, problem: Problem, parameters: Parameters
    ) -> None:
        self._mesh = mesh = problem.state.function_space.mesh
        self._cell = ReferenceCell(mesh.basix_cell())
        self._formula = formula = Pointwise(expression, mesh)
        # A value at a point must not change with its cell's volume, if the mesh moves.
        scale = 1 / abs(ufl.JacobianDeterminant(mesh)) if parameters.motion else 1
        self._region = region = _Region(mesh, cells, 2 * formula.degree, scale)
        self._numbers = np.asarray(mesh.topology.original_cell_index)[region.cells]

        field_degree = _degree_as_a_field(expression)
        degree = formula.degree if field_degree is None else field_degree
        self._lattice = Lattice(self._cell, degree, is_polynomial=field_degree is not None)
        self._samples = compile_expression(expression, self._lattice.points, mesh.comm)

        self._ingredients = compile_expression(formula.ingredients, region.points, mesh.comm)
        self._fit = np.linalg.pinv(self._polynomials(region.points))
        self._slopes = fem.Constant(mesh, np.zeros(len(formula.ingredients)))
        linearised = scale * ufl.dot(self._slopes, formula.ingredients)
        self._tangent = FormGauge(region.density * linearised * region.dx, problem, parameters)

    def read(self) -> Linearisation:
        """The output at the current state and parameters."""
        comm, region = self._mesh.comm, self._region
        samples = self._samples.eval(self._mesh, region.cells)
        size = np.abs(samples).max(initial=0.0)
        size = comm.allreduce(size if np.isfinite(size) else np.inf, op=MPI.MAX)
        if size == np.inf:
            return self._tangent.as_tangent_of(np.nan)
        self.rounding = TIE * size
        summits = self._summits(samples, self.rounding)
        peak = comm.allreduce(summits.values.max(initial=-np.inf), op=MPI.MAX)

        # A tie goes to the cell that came first in the mesh, whichever rank holds it.
        (tied,) = np.nonzero(summits.values >= peak - self.rounding)
        numbers = self._numbers[summits.rows[tied]]
        first = comm.allgather(numbers.min() if len(tied) else np.inf)
        region.density.x.array[:] = 0.0
        place = None
        if comm.rank == (holder := int(np.argmin(first))):
            chosen = tied[numbers.argmin()]
            self._linearise(summits.rows[chosen], summits.points[chosen])
            place = region.place(summits.rows[chosen], summits.points[chosen])
        self.place = comm.bcast(place, root=holder)
        return self._tangent.as_tangent_of(peak)

    def _summits(self, samples: Array, tie: float) -> _Summits:
        """The tops of all climbs, then the highest samples."""
        highest = self._mesh.comm.allreduce(samples.max(initial=-np.inf), op=MPI.MAX)
        rows, starts = self._lattice.starts_that_may_exceed(highest + tie, samples)
        found = [
            self._climb(rows[i : i + MOST_STARTS], starts[i : i + MOST_STARTS])
            for i in range(0, len(rows), MOST_STARTS)
        ]
        rows, columns = np.nonzero(samples >= highest - tie)
        found.append(_Summits(rows, self._lattice.points[columns], samples[rows, columns]))
        return _Summits(*map(np.concatenate, zip(*found, strict=True)))

    def _climb(self, rows: Indices, starts: Array) -> _Summits:
        levels, variations = self._expansions(rows)

        def heights(which: Indices, points: Array) -> Array:
            return self._formula.values(
                levels[which] + self._polynomials(points) @ variations[which]
            )

        return _Summits(rows, *self._cell.climb(heights, starts))

    def _expansions(self, rows: Indices) -> tuple[Array, Array]:
        """Each ingredient as a level plus a polynomial, so that a constant is not even rounded."""
        values = self._ingredients.eval(self._mesh, self._region.cells[rows])
        return values[:, :1], self._fit @ (values - values[:, :1])

    def _polynomials(self, points: Array) -> Array:
        """(..., dimension) → (..., polynomials): a basis in which the ingredients are exact."""
        table = basix.tabulate_polynomials(
            basix.PolynomialType.legendre,
            self._cell.cell_type,
            self._formula.degree,
            np.ascontiguousarray(points.reshape(-1, points.shape[-1])),
        )
        return np.asarray(table).T.reshape(*points.shape[:-1], -1)

    def _linearise(self, row: int, point: Array) -> None:
        """Makes the tangent form's derivatives those of the expression at this point."""
        region, polynomials = self._region, self._polynomials(point)
        (level,), (variation,) = self._expansions(np.array([row]))
        self._slopes.value[:] = self._formula.slopes(level[0] + polynomials @ variation)
        region.density.x.array[region.dofs[row]] = polynomials @ self._fit / region.weights[row]


def _degree_as_a_field(expression: Any) -> int | None:
    """The degree of a plain field or of its component: a polynomial, on curved cells too."""
    if isinstance(expression, ufl.classes.Indexed):
        expression = expression.ufl_operands[0]
    if not isinstance(expression, fem.Function):
        return None
    element = expression.ufl_element()
    is_plain = element.pullback == ufl.identity_pullback
    return max(1, int(element.embedded_superdegree)) if is_plain else None
