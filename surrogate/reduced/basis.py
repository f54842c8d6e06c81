"""A reduced basis of a full model: its outputs, and its field."""

from dataclasses import replace
from typing import cast

import numpy as np

from ..data.laws import Law, Uniform
from ..data.samples import Samples
from ..evaluation import evaluate
from ..fields.model import FieldModel
from ..fields.statistics import with_errors
from ..model import Surrogate
from ..trust.judging import judged
from .affine import affine_basis
from .full_model import FullModel, Limits, RichModel, require_as_many
from .interpolated import Reduction, SmallSystem
from .projection import as_surrogate
from .snapshots import Snapshots
from .worst_times import at_worst_times


def reduced_basis(
    samples: Samples, inputs: Law | None, simulator: FullModel, name: str, limits: Limits
) -> Surrogate:
    """Projects the simulator's equations on its solutions at the samples."""
    if (terms := simulator.affine_terms()) is not None:
        return affine_basis(terms, samples, inputs, simulator, name, *limits[:2])
    simulator = cast(RichModel, simulator)
    if reason := simulator.why_not_reducible():
        raise ValueError(
            f"a reduced basis cannot serve this problem: {reason}. Use another method."
        )
    snapshots, small = _projected(samples, inputs, simulator, limits)
    assert small.outputs is not None
    samples, held_out = snapshots.samples, np.full_like(snapshots.samples.y, np.nan)
    predicted = evaluate(small.outputs, samples.x[small.held_out])
    require_as_many("output", held_out.shape[1], predicted.shape[1])
    held_out[small.held_out] = predicted
    notes = (
        small.note,
        f"Its errors are estimates, not bounds. They come from {len(small.held_out)} solves that "
        "the basis has not seen.",
    )
    model = judged(as_surrogate(small.outputs, samples, inputs, name, notes), samples, held_out)
    if simulator.nodes is None:
        return model
    return replace(model, extras=(_field(snapshots, small, simulator),))


def projected_field(
    samples: Samples, inputs: Law | None, simulator: RichModel, limits: Limits
) -> FieldModel:
    """The field alone, for a linear problem whatever its outputs are."""
    return _field(*_projected(samples, inputs, simulator, limits), simulator)


def _projected(
    samples: Samples, inputs: Law | None, simulator: RichModel, limits: Limits
) -> tuple[Snapshots, SmallSystem]:
    snapshots = Snapshots.of(simulator, samples, for_basis=True)
    law = inputs or Uniform(*samples.span)
    return snapshots, Reduction(simulator.linear_equations(), snapshots, law, *limits).smallest()


def _field(snapshots: Snapshots, small: SmallSystem, simulator: RichModel) -> FieldModel:
    note = f"a projection of the equations, with {small.note.removesuffix('.')}"
    field = FieldModel.on(simulator, small.amplitudes, small.basis.T, note, times=small.times)
    assert simulator.nodes is not None
    true = map(simulator.nodes.values, snapshots.states(small.held_out))
    field = with_errors(field, x := snapshots.samples.x[small.held_out], true)
    return field if small.times is None else at_worst_times(field, x, simulator, simulator.nodes)
