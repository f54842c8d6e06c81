"""A reduced basis of a steady, affine problem, which has an error bound."""

from dataclasses import replace
from itertools import chain as joined
from itertools import islice
from typing import cast

import numpy as np

from ..arrays import Array, Indices
from ..data.laws import Law
from ..data.samples import Samples
from ..fields.model import FieldModel
from ..fields.statistics import with_errors
from ..maps.base import Map
from ..maps.compose import Join, Linear, chain
from ..maps.galerkin import Monomials
from ..model import Surrogate
from .full_model import AffineTerms, FullModel, RichModel, require_as_many
from .projection import FullSystem, Reduced, reduce
from .recorded import parameter_map
from .snapshots import MOST_SNAPSHOTS, solved_rows

COMPARED_ROWS = 5  # another problem, or inputs in another order, shows in any row
AGREEMENT = 1e-3  # of an output's size: far above a solver's error, and a table's rounding
CANCELLATION = 1e-9  # of the terms that an output sums, in case they cancel
MOST_NUMBERS, FEWEST_SOLVES = 3e7, 20  # on a large mesh, only so many of the solves are used
SCORED_ROWS = 30


def full_system(terms: AffineTerms) -> FullSystem:
    """The equations, with their weights as a map of the inputs."""
    weights: Map = Monomials(*terms.factors.T.copy())
    if terms.inputs is not None:
        weights = chain(parameter_map(terms.inputs), weights)
    return FullSystem(weights, terms.matrices, terms.load, terms.readout, terms.offset)


def affine_basis(
    terms: AffineTerms,
    samples: Samples,
    inputs: Law | None,
    simulator: FullModel,
    name: str,
    tolerance: float,
    max_size: int,
) -> Surrogate:
    """With its field, if the simulator has a mesh."""
    size = int(terms.factors.max()) if terms.inputs is None else terms.inputs.size
    require_as_many("input", samples.x.shape[1], size)
    require_as_many("output", samples.y.shape[1], len(terms.readout))
    equations = full_system(terms)
    samples, snapshots = _in_memory(simulator, samples, terms.free)
    if not samples.clusters.any():
        raise ValueError("a reduced basis needs samples at 2 distinct points or more, and got 1.")
    _require_same_outputs(samples[:COMPARED_ROWS], equations, snapshots[:COMPARED_ROWS, 0])
    reduced = reduce(equations, samples, snapshots, inputs, name, tolerance, max_size)
    if (nodes := simulator.nodes) is None:
        return reduced.model

    x, field = (
        samples.x[:SCORED_ROWS],
        _field(reduced, equations.weights, terms, cast(RichModel, simulator)),
    )

    def at_nodes(theta: Array, inner: Array) -> Array:
        whole = terms.boundary @ theta
        whole[terms.free] = inner
        return nodes.values(whole)

    true, held_out = (
        map(at_nodes, equations.weights(x), states, strict=False)
        for states in (snapshots[:, 0], map(reduced.held_out_state, range(len(x))))
    )
    field = with_errors(field, x, true, held_out)
    return replace(reduced.model, extras=(*reduced.model.extras, field))


def _in_memory(simulator: FullModel, samples: Samples, free: Indices) -> tuple[Samples, Array]:
    """Samples that have a solution, and those solutions: (samples, vectors, unknowns)."""
    solved = solved_rows(simulator, samples, for_basis=True)
    first = next(solved)
    count = int(np.clip(MOST_NUMBERS / first[1].size, FEWEST_SOLVES, MOST_SNAPSHOTS))
    found = {row: vectors[:, free] for row, vectors in islice(joined([first], solved), count)}
    return samples[list(found)], np.array(list(found.values()))


def _require_same_outputs(samples: Samples, equations: FullSystem, states: Array) -> None:
    """The model would predict the simulator, and so must not pass for a model of other data."""
    theta = equations.weights(samples.x)

    def outputs(theta: Array, readout: Array, states: Array, offset: Array) -> Array:
        return np.asarray(np.einsum("nk,qkn->nq", theta, readout @ states.T) + theta @ offset)

    parts = theta, equations.readout, states, equations.offset
    solved = outputs(*parts)
    allowed = AGREEMENT * np.abs(samples.y).max(axis=0)
    allowed = allowed + CANCELLATION * outputs(*map(np.abs, parts))
    for row, column in np.argwhere(np.abs(solved - samples.y) > allowed):
        raise ValueError(
            f"the simulator gives {samples.output_names[column]} = {solved[row, column]:.6g} where "
            f"a sample has {samples.y[row, column]:.6g}. Give the simulator that made these "
            "samples, with the inputs and the outputs in its order."
        )


def _field(reduced: Reduced, weights: Map, terms: AffineTerms, simulator: RichModel) -> FieldModel:
    """The basis's share of the state, plus the boundary values that the inputs set."""
    dofs, count = terms.boundary.shape
    inner_modes = np.zeros((reduced.basis.shape[1], dofs))
    inner_modes[:, terms.free] = reduced.basis.T
    lifted = np.flatnonzero(np.diff(terms.boundary.indptr))
    modes = np.vstack([inner_modes, terms.boundary[:, lifted].T.toarray()])
    coordinates = replace(reduced.system, readout=None, offset=None)
    amplitudes = chain(weights, Join((coordinates, Linear.selecting(lifted, count))))
    note = f"a projection of the equations, with {len(inner_modes)} basis vectors"
    return FieldModel.on(simulator, amplitudes, modes, note)
