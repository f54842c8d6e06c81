"""Derivatives of a whole solution by the inputs, from a state that is already solved."""

import numpy as np

from ..adjoint.general import GeneralEquations
from ..adjoint.loop import last_tangents
from ..arrays import Array


def state_slopes(general: GeneralEquations, x: Array, state: Array, modes: Array | None) -> Array:
    """The Jacobian of modes @ u by x, or of u itself if there are no modes.

    A steady problem takes one factorisation, and a linear solve for each mode or for each input.
    A transient one is solved again, as its earlier states are not kept.
    """
    with general.borrowed():
        if general.problem.stepping:
            tangents = last_tangents(general, x)
            return tangents.T if modes is None else np.asarray(modes @ tangents.T)
        z, slopes = general.inputs.first(x)
        general.start(z)
        if modes is not None and len(modes) < len(x) and not general.parameters.wide_fields:
            return np.asarray(general.retreat(state, state, 0, modes)[1] @ slopes)
        tangents = general.pushed(state, state, 0, np.empty(0), slopes.T)
        return tangents.T if modes is None else np.asarray(modes @ tangents.T)
