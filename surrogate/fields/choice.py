"""Gives any surrogate a field, by the first way that is good enough or else by the best."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import cast

import numpy as np

from ..data.laws import Law
from ..data.samples import Samples
from ..methods.base import Method, Needs
from ..methods.reduced import ReducedBasis
from ..model import Surrogate
from ..reduced.full_model import FullModel, RichModel
from ..settings import Context
from .model import FieldModel
from .modes import Modes
from .statistics import worst_error

GOOD_ENOUGH = 1.0  # per cent of the spread: no picture shows an error this small
MOST_METHOD_INPUTS = 40  # with more, a method takes long over so many outputs, and gains nothing


def with_field(
    model: Surrogate,
    samples: Samples,
    simulator: FullModel,
    method: Method | None = None,
    *,
    seed: int = 0,
    device: str = "cpu",
    derivatives: bool = True,
    modes: Modes | None = None,
) -> Surrogate:
    """The model, able to predict the whole solution too. One that already can is returned as it is.

    A linear problem is projected, whatever its outputs are. For any other, the states are split
    into modes (or these `modes` are used), and a network learns how much of each there is. If that
    leaves over 1 % of the spread, the linearised equations and then `method` are tried as well.
    Without `derivatives` the modes are learned from their values, which spares linear solves.
    """
    if model.extra(FieldModel):
        return model
    if not isinstance(simulator, FullModel) or simulator.nodes is None:
        raise ValueError("a field needs a simulator with a mesh, such as an AdjointModel.")
    context, found = Context(np.random.default_rng(seed), device), []
    for field in _candidates(
        samples, model.inputs, cast(RichModel, simulator), method, context, modes, derivatives
    ):
        found.append(field)
        # The others have only the last time, and so can neither replace nor be compared with it.
        has_times = field.times is not None and np.isfinite(worst_error(field))
        if has_times or worst_error(field) <= GOOD_ENOUGH:
            break
    best = min(found, key=lambda field: np.nan_to_num(worst_error(field), nan=np.inf))
    return replace(
        model, extras=(*model.extras, best), notes=(*model.notes, f"Field: {best.note}.")
    )


def _candidates(
    samples: Samples,
    inputs: Law | None,
    simulator: RichModel,
    method: Method | None,
    context: Context,
    modes: Modes | None,
    derivatives: bool,
) -> Iterator[FieldModel]:
    from ..auto import Auto
    from ..reduced.basis import projected_field
    from .learning import FieldLearner

    limits = ReducedBasis().limits
    if is_linear := simulator.why_not_projectable() is None:
        with suppress(np.linalg.LinAlgError):  # as a saddle point's projection can be singular
            yield projected_field(samples, inputs, simulator, limits)
    learner = FieldLearner(samples, inputs, simulator, context, modes, derivatives)
    yield learner.by_network()
    if not is_linear and simulator.can_linearise():
        with suppress(np.linalg.LinAlgError):
            yield learner.by_correction(limits)
    if samples.x.shape[1] <= MOST_METHOD_INPUTS:
        supplied = Needs.VALUES | Needs.GRADIENTS if derivatives else Needs.VALUES
        with suppress(ValueError):  # too few samples for it
            yield learner.by_method(method if method and method.needs in supplied else Auto())
