"""A steady affine problem as plain arrays and scipy matrices, for reduced models."""

from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Indices
from ..fields.inputs import TracedInputs
from .expansion import AffineSystem


class SteadyTerms(NamedTuple):
    """Σθₖ matrices[k] w = θ @ load, and y = θ @ readout @ w + θ @ offset.

    Attributes:
        factors: (θ, 2). Each θₖ is the product of these entries of (1, z), the parameters.
        load: (θ, unknowns). readout: (outputs, θ, unknowns). offset: (θ, outputs).
        boundary: sparse (dofs, θ), the whole state where w = 0.
        free: the place of w among the dofs.
        inputs: how z follows from the inputs.
    """

    factors: Indices
    matrices: dict[int, Any]
    load: Array
    readout: Array
    offset: Array
    boundary: Any
    free: Indices
    inputs: TracedInputs


def steady_terms(system: AffineSystem, inputs: TracedInputs) -> SteadyTerms:
    """Of a system that has no history, and whose outputs are linear in the state."""
    count, unknowns = system.operator.shape[1], len(system.free)
    alone = np.arange(count - len(system.pairs))  # the constant, then each input
    factors = np.vstack([np.column_stack([alone, np.zeros_like(alone)]), 1 + system.pairs])
    return SteadyTerms(
        factors,
        system.matrices(system.operator),
        system.load.T.toarray(),
        system.readout.toarray().reshape(-1, unknowns, count).mT,
        system.offset.T.toarray(),
        system.boundary,
        system.free,
        inputs,
    )
