"""Recipes for the fields that follow from a solution, such as a stress, for use without dolfinx."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import ufl
from dolfinx import fem

from ..adjoint.assembly import Assembly
from ..adjoint.requirements import RestrictedProblem
from ..arrays import Array, Indices
from ..problem import Field
from .scalars import GEOMETRY, Stencil, is_constant, on_reference_cell, traced
from .tracing import Symbol, Trace, Untraceable

POSITION = ""  # the name of the field that gives the nodes' places on a moving mesh


class Recipes(NamedTuple):
    """Fields at each cell's own nodes. The trace's results are their components, in order.

    Each source of the trace is a number in `vectors`, and a stencil on that vector. A vector is
    base + modes @ z[columns], given as those three; the number −1 is the state, by its dofs.
    """

    parts: tuple[tuple[str, int], ...]
    trace: Trace
    vectors: list[tuple[Array, Indices, Array]]


def recipes_of(
    assembly: Assembly, points: Array, has_state: bool, unrecorded: Collection[int]
) -> Recipes:
    """For these points of the reference cell. A field that cannot be recorded is left out.

    So is one that needs any of the `unrecorded` parameters.
    """
    problem, mesh = assembly.problem, assembly.space.mesh
    cells = np.arange(len(mesh.geometry.dofmaps[0]))
    vectors: dict[Any, tuple[Array, Indices, Array]] = {}
    shared_dofs: dict[bytes, Indices] = {}  # so that a file holds each once

    def leaf(terminal: Any) -> Any:
        given = None if isinstance(terminal.terminal, GEOMETRY) else terminal.terminal
        is_state = any(given is state for state in problem.states)
        if is_constant(terminal):
            if not len(assembly.dependence(given)[1]):
                return np.ravel(terminal.terminal.value)[terminal.flat_component]
            stencil = Stencil(np.array([[terminal.flat_component]]), np.ones((1, 1)))
        elif given is None or (_is_plain(given) and (has_state or not is_state)):
            stencil = Stencil.of(terminal, mesh, cells, points)
        else:
            raise Untraceable(str(given))
        if not is_state and given not in vectors:
            if np.isin((vector := assembly.dependence(given))[1], [*unrecorded]).any():
                raise Untraceable(str(given))
            vectors[given] = vector
        dofs = shared_dofs.setdefault(stencil.dofs.tobytes(), stencil.dofs)
        return Symbol(source=(-1 if is_state else [*vectors].index(given), dofs, stencil.weights))

    wanted = dict(problem.derived)
    if not isinstance(problem, RestrictedProblem):  # whose fields have better names
        given_fields = {n: p for n, p in problem.parameters.items() if isinstance(p, Field)}
        wanted = {name: field.function for name, field in given_fields.items()} | wanted
    if assembly.parameters.motion:
        wanted[POSITION] = ufl.SpatialCoordinate(mesh)
    found = {}
    for name, expression in wanted.items():
        try:
            if not any(expression is state for state in problem.states):
                found[name] = traced(on_reference_cell(expression), leaf)
        except Untraceable:
            continue
    parts = tuple((name, len(components)) for name, components in found.items())
    results = [each for components in found.values() for each in components]
    return Recipes(parts, Trace.of(results), [*vectors.values()])


def _is_plain(terminal: Any) -> bool:
    """Whether a stencil, which knows nothing of a cell's orientation, can read it."""
    is_function = isinstance(terminal, fem.Function)
    return is_function and not terminal.function_space.element.needs_dof_transformations
