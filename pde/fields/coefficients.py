"""How a form's integrands depend on the parameters, at a sample of its quadrature points.

Each matrix and vector of a linear problem is linear in these coefficients. So a few combinations
of them determine it, and a reduced model computes only those.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import basix
import numpy as np
import ufl
from dolfinx import fem, mesh
from ufl.algorithms.apply_integral_scaling import compute_integrand_scaling_factor

from ..adjoint.assembly import Assembly
from ..arrays import Array, Indices
from .scalars import (
    GEOMETRY,
    Stencil,
    is_constant,
    of_reference_cell,
    on_reference_cell,
    terminals_in,
    traced,
)
from .tracing import Symbol, Trace, Untraceable

PLACES, FEWEST_PLACES = 2500, 150  # for an integral over the whole mesh, and for any integral
LEAST_IMPORTANCE = 0.2  # of an integral over a few cells or facets, beside one over all cells


class Coefficient(NamedTuple):
    """An integrand at some places. Each source is a leaf's value at z = 0 and its slopes by z."""

    trace: Trace
    importance: float


def coefficients_of(
    forms: Sequence[ufl.Form], assembly: Assembly, state: Array
) -> Iterator[Coefficient]:
    """Of each integral that varies with the parameters or the time, at this state."""
    rng, domain = np.random.default_rng(0), assembly.space.mesh
    all_cells = domain.topology.index_map(domain.topology.dim).size_local
    for integral in (integral for form in forms for integral in form.integrals()):
        if not len(entities := _entities(integral, domain)):
            continue
        share = len(entities) / all_cells if integral.integral_type() == "cell" else 0.0
        chosen = entities[rng.integers(len(entities), size=max(FEWEST_PLACES, int(PLACES * share)))]
        cells, facets = chosen.T
        places = _Places(assembly, state, cells, facets, _points(integral, facets, rng))
        scale = compute_integrand_scaling_factor(integral)[0]
        (scalar,) = on_reference_cell(scale * integral.integrand())
        places.probe(scalar, rng)
        (value,) = traced([scalar], places.leaf)
        if isinstance(value, Symbol):
            yield Coefficient(Trace.of([value]), max(np.sqrt(share), LEAST_IMPORTANCE))


def _entities(integral: Any, domain: Any) -> Indices:
    """Rows of a cell, and of the number of its facet if the integral is over facets."""
    if (kind := integral.integral_type()) not in ("cell", "exterior_facet"):
        raise Untraceable(f"an integral of the type {kind}")
    topology, data = domain.topology, integral.subdomain_data()
    wanted = np.atleast_1d(integral.subdomain_id()).tolist()
    if wanted == ["everywhere"] and kind == "cell":
        listed = np.arange(topology.index_map(topology.dim).size_local)
    elif wanted == ["everywhere"] or isinstance(data, mesh.MeshTags):
        topology.create_connectivity(topology.dim - 1, topology.dim)
        topology.create_connectivity(topology.dim, topology.dim - 1)
        if wanted == ["everywhere"]:
            tagged = mesh.exterior_facet_indices(topology)
        else:
            tagged = data.indices[np.isin(data.values, wanted)]
        listed = fem.compute_integration_domains(fem.IntegralType[kind], topology, tagged)
    else:
        listed = np.concatenate([[], *(own for tag, own in data or () if tag in wanted)])
    rows = np.column_stack([listed, 0 * listed]) if kind == "cell" else np.reshape(listed, (-1, 2))
    return rows.astype(int)


def _points(integral: Any, facets: Indices, rng: np.random.Generator) -> Array:
    """For each place one of the integral's quadrature points, in the reference cell."""
    shape, rule = integral.ufl_domain().ufl_coordinate_element().cell_type, integral.metadata()
    corners, on_facets = basix.geometry(shape), integral.integral_type() != "cell"
    if on_facets and corners.shape[1] == 1:
        return np.asarray(corners[facets])
    own = basix.cell.subentity_types(shape)[-2][0] if on_facets else shape
    points = rule.get("quadrature_points")
    points = basix.make_quadrature(own, rule["quadrature_degree"])[0] if points is None else points
    points = np.asarray(points)[rng.integers(len(points), size=len(facets))]
    if not on_facets:
        return np.asarray(points)
    first = corners[[facet[0] for facet in basix.topology(shape)[-2]]]
    along = np.einsum("pij,pj->pi", basix.cell.facet_jacobians(shape)[facets], points)
    return np.asarray(first[facets] + along)


class _Places:
    """Gives each terminal its values at one point of each of these cells."""

    def __init__(
        self, assembly: Assembly, state: Array, cells: Indices, facets: Indices, points: Array
    ) -> None:
        self._assembly, self._cells, self._facets, self._points = assembly, cells, facets, points
        self._state = state
        self._probes: dict[Any, Array] = {}

    def probe(self, scalar: Any, rng: np.random.Generator) -> None:
        """At each place, one component of each argument is 1 and the others are 0.

        That picks out a single coefficient, so none is lost beside one of another size.
        """
        arguments = [t for t in terminals_in(scalar) if isinstance(t.terminal, ufl.Argument)]
        for number in sorted({each.terminal.number() for each in arguments}):
            own = [each.expr for each in arguments if each.terminal.number() == number]
            chosen = rng.integers(len(own), size=len(self._cells))
            self._probes |= {expr: 1.0 * (chosen == i) for i, expr in enumerate(own)}

    def leaf(self, terminal: Any) -> Any:
        assembly, given, count = self._assembly, terminal.terminal, len(self._cells)
        domain = assembly.space.mesh
        if isinstance(given, ufl.Argument):
            return self._probes[terminal.expr]
        if is_constant(terminal):
            stencil = Stencil(np.full((count, 1), terminal.flat_component), np.ones((count, 1)))
        elif isinstance(given, (fem.Function, *GEOMETRY)):
            stencil = Stencil.of(terminal, domain, self._cells, self._points)
        else:
            return of_reference_cell(terminal, domain, self._cells, self._facets)
        if any(given is state for state in assembly.problem.states):
            return np.sum(stencil.weights * self._state[stencil.dofs], axis=1)
        base, columns, modes = assembly.dependence(None if isinstance(given, GEOMETRY) else given)
        origin = np.sum(stencil.weights * base[stencil.dofs], axis=1)
        slopes = np.zeros((len(assembly.parameters) + 1, count))
        for dofs, weights in zip(stencil.dofs.T, stencil.weights.T, strict=True):
            slopes[columns] += weights * modes[dofs].T
        return Symbol(source=(origin, slopes)) if slopes.any() else origin
