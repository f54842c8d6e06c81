"""Outputs, and their partial derivatives by the state and the inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem, geometry
from mpi4py import MPI

from .arrays import Array, Indices
from .forms import (
    assemble_owned,
    compile_form,
    degree_in,
    derivative,
    form_cache,
    owned_sum,
    with_fixed_quadrature,
)
from .parameters import Parameters
from .problem import Problem


@dataclass(frozen=True)
class PointValue:
    """One component of the state at a point."""

    point: Sequence[float]
    component: int = 0


@dataclass(frozen=True)
class SmoothMax:
    """A differentiable maximum of a scalar expression e, over `cells` or the whole mesh.

    With c the mean of e and v = max(e − c, 0), it is c + ∫vᵖ⁺¹ / ∫vᵖ. That lies under the true
    maximum, tends to it as `power` grows, and follows any change of e's unit or zero.
    """

    expression: ufl.core.expr.Expr
    cells: Indices | None = None
    power: float = 32.0


class Reading(NamedTuple):
    """An output's value and partial derivatives; for several outputs, stacked along axis 0."""

    value: Array
    by_states: Array  # (states, owned dofs): the state, then the one before
    by_inputs: Array  # this rank's share


class Gauge:
    """Reads an output at the problem's current state and parameters. Collective."""

    polynomial = False  # linear in the states, and a polynomial in the inputs

    def read(self) -> Reading:
        raise NotImplementedError


class _FormGauge(Gauge):
    def __init__(self, form: ufl.Form, problem: Problem, parameters: Parameters) -> None:
        form = with_fixed_quadrature(form)
        self._comm = problem.state.function_space.mesh.comm
        self._value = compile_form(form)
        slopes = [derivative(form, state) for state in problem.states]
        self._slopes = [None if slope.empty() else compile_form(slope) for slope in slopes]
        self._gradient = parameters.gradient_of(form)
        self._vector = fem.create_vector(problem.state.function_space)
        self._zero = owned_sum(self._vector)
        self.polynomial = (
            degree_in(form, problem.states) <= 1 and degree_in(form, parameters.terminals) < np.inf
        )

    def read(self) -> Reading:
        slopes = [assemble_owned(s, self._vector) if s else self._zero for s in self._slopes]
        value = self._comm.allreduce(fem.assemble_scalar(self._value))
        return Reading(np.array(value), np.array(slopes), self._gradient())


class _PointGauge(Gauge):
    polynomial = True

    def __init__(self, output: PointValue, problem: Problem, parameters: Parameters) -> None:
        self._state = problem.state
        space = problem.state.function_space
        if not 0 <= output.component < (count := int(np.prod(problem.state.ufl_shape))):
            raise ValueError(f"component is {output.component}, expected 0 to {count - 1}.")
        point, cell = _locate(space.mesh, output.point)
        probe, weights = fem.Function(space), fem.create_vector(space)
        if cell is not None:
            block = space.dofmap.bs
            for dof in (space.dofmap.cell_dofs(cell)[:, None] * block + np.arange(block)).flat:
                probe.x.array[dof] = 1.0
                weights.array[dof] = values_at(probe, point, [cell])[0, output.component]
                probe.x.array[dof] = 0.0
        owned = owned_sum(weights)
        self._slopes = np.array([owned, np.zeros_like(owned)][: len(problem.states)])
        self._gradient = np.zeros(len(parameters))

    def read(self) -> Reading:
        share = self._slopes[0] @ self._state.x.array[: self._slopes.shape[1]]
        value = self._state.function_space.mesh.comm.allreduce(share)
        return Reading(np.array(value), self._slopes, self._gradient)


def values_at(function: fem.Function, points: Array, cells: Any) -> Array:
    """(points, components). dolfinx evaluates a mixed function only part by part."""
    if function.ufl_element().is_mixed:
        return np.hstack([values_at(part.collapse(), points, cells) for part in function.split()])
    return np.asarray(function.eval(points, cells)).reshape(len(points), -1)


def _locate(mesh: ufl.Mesh, coordinates: Sequence[float]) -> tuple[Array, int | None]:
    """The point in 3D, and its cell on the one rank that is nearest to it."""
    dimension = mesh.topology.dim
    if len(coordinates) != mesh.geometry.dim:
        raise ValueError(f"point {list(coordinates)} should have {mesh.geometry.dim} coordinates.")
    point = np.zeros((1, 3))
    point[0, : len(coordinates)] = coordinates
    cells = np.arange(mesh.topology.index_map(dimension).size_local, dtype=np.int32)
    gaps = geometry.squared_distance(mesh, dimension, cells, point.repeat(len(cells), axis=0))
    nearest = np.argsort(gaps, kind="stable")[:1].astype(np.int32)
    # A point on a curved edge lies a little outside the mesh that approximates that edge.
    relative_gap = np.sqrt(gaps[nearest]) / mesh.h(dimension, nearest)
    gap, rank = min(mesh.comm.allgather((relative_gap.min(initial=np.inf), mesh.comm.rank)))
    if gap > 0.05:
        raise ValueError(f"point {list(coordinates)} is outside the mesh. Check it and its units.")
    return point, int(nearest[0]) if rank == mesh.comm.rank else None


class _MaxGauge(Gauge):
    """Takes the maximum over quadrature points; its derivative is that of ∫ρe, with ρ frozen."""

    def __init__(self, output: SmoothMax, problem: Problem, parameters: Parameters) -> None:
        self._power = output.power
        self._mesh = mesh = problem.state.function_space.mesh
        owned = np.arange(mesh.topology.index_map(mesh.topology.dim).size_local, dtype=np.int32)
        self._cells = owned if output.cells is None else owned[np.isin(owned, output.cells)]
        degree = 2 * problem.state.ufl_element().embedded_superdegree
        space = fem.functionspace(
            mesh, basix.ufl.quadrature_element(mesh.basix_cell(), degree=degree)
        )
        dx = ufl.dx(domain=mesh, metadata={"quadrature_degree": degree})
        self._dofs = space.dofmap.list[self._cells].ravel()
        volumes = fem.assemble_vector(compile_form(ufl.TestFunction(space) * dx))
        self._weights = volumes.array[self._dofs]
        with form_cache(mesh.comm) as options:
            points = space.element.interpolation_points
            self._expression = fem.Expression(output.expression, points, jit_options=options)
        self._density = fem.Function(space)
        self._tangent = _FormGauge(self._density * output.expression * dx, problem, parameters)

    def _integrate(self, values: Array | float) -> float:
        return float(self._mesh.comm.allreduce(np.sum(self._weights * values)))

    def read(self) -> Reading:
        values = self._expression.eval(self._mesh, self._cells).ravel()
        volume, p = self._integrate(1.0), self._power
        value = mean = self._integrate(values) / volume
        peak = self._mesh.comm.allreduce(np.max(values - mean, initial=0.0), op=MPI.MAX)
        density = np.zeros_like(values)
        if peak > 0:
            excess = np.maximum(values - mean, 0.0) / peak
            powers = excess ** (p - 1)
            mass = self._integrate(powers * excess)
            ratio = self._integrate(powers * excess**2) / mass
            value = mean + peak * ratio
            density = powers * ((p + 1) * excess - p * ratio) / mass
        self._density.x.array[self._dofs] = density + (1 - self._integrate(density)) / volume
        return self._tangent.read()._replace(value=np.array(value))


def make_gauge(name: str, problem: Problem, parameters: Parameters) -> Gauge:
    output = problem.outputs[name]
    try:
        if isinstance(output, PointValue):
            return _PointGauge(output, problem, parameters)
        if isinstance(output, SmoothMax):
            return _MaxGauge(output, problem, parameters)
        if isinstance(output, ufl.Form) and not output.arguments():
            return _FormGauge(output, problem, parameters)
        raise ValueError("expected a scalar form such as u * dx, a PointValue or a SmoothMax.")
    except ValueError as error:
        raise ValueError(f"output {name!r}: {error}") from error
