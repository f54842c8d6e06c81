"""Which inputs matter."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Mask
from ..data.coordinates import quadrature_points
from ..data.designs import unit_design
from ..data.laws import Law
from ..data.samples import Samples
from ..model import Surrogate
from ..trust.failures import failure_share, require_solvable, solvable
from .scatter import Progress, unwatched

POINTS = 8192
SCRAMBLES = 8  # independent ones, whose scatter gives the intervals
STUDENT_95 = 2.365  # the quantile of Student's t for a 95 % interval from so many


@dataclass(frozen=True)
class SobolIndices:
    """Each is (outputs, inputs); each interval is (2, outputs, inputs), at 95 %.

    The intervals cover the sampling of the surrogate. Its own error, `surrogate_error` (RL2 in
    per cent), comes on top. Points in the `failure_share` of the input law are left out. Unless
    the rest is a box, that ties the inputs to each other, and the indices are only a guide.
    """

    first: Array
    total: Array
    first_interval: Array
    total_interval: Array
    surrogate_error: Array
    failure_share: float


def sobol_indices(
    model: Surrogate, count: int | None = None, seed: int = 0, *, progress: Progress = unwatched
) -> SobolIndices:
    """By Saltelli's and Jansen's estimators on scrambled Sobol points: count · (d + 2) predictions.

    The points come in 8 independent scrambles, whose scatter gives the intervals.
    """
    count = model.affordable(POINTS, len(model.input_names) + 2) if count is None else count
    if count < 64:
        raise ValueError(f"count is {count}, expected at least 64.")
    if not model.law.is_independent:
        raise ValueError(
            "some inputs depend on each other, and Sobol indices hold only for independent ones. "
            "Use shapley_effects."
        )
    law, d, batches = model.law, len(model.input_names), SCRAMBLES
    units = np.vstack(
        [unit_design("sobol", count // batches, 2 * d, (seed, b)) for b in range(batches)]
    )
    a, b = law.quantile(units[:, :d]), law.quantile(units[:, d:])
    at_a, at_b = model.values(a), model.values(b)
    a_solves, b_solves = solvable(model, a), solvable(model, b)

    def batch_means(terms: Array, counted: Mask) -> Array:
        counts = counted.reshape(batches, -1).sum(axis=1)
        require_solvable(int(counts.min()), 1, len(a) // batches)
        terms = np.where(counted[:, None], terms, 0.0).reshape(batches, -1, terms.shape[1])
        return np.asarray(terms.sum(axis=1) / counts[:, None])

    real = np.vstack([at_a[a_solves], at_b[b_solves]])
    require_solvable(len(real), batches, 2 * len(a))
    centre, variance = real.mean(axis=0), real.var(axis=0) + 1e-300
    estimates = np.empty((2, batches, len(variance), d))
    for i in range(d):
        progress(i / d)
        mixed = np.where(np.arange(d) == i, b, a)
        change, both_solve = model.values(mixed) - at_a, a_solves & solvable(model, mixed)
        estimates[0, ..., i] = batch_means((at_b - centre) * change, both_solve & b_solves)
        estimates[1, ..., i] = batch_means(change**2 / 2, both_solve)
    (first, first_ends), (total, total_ends) = map(with_interval, estimates / variance[:, None])
    error, share = model.expected_error, failure_share(model)
    return SobolIndices(first, total, first_ends, total_ends, error, share)


def with_interval(estimates: Array) -> tuple[Array, Array]:
    """The mean of the scrambles' shares, and the two ends of its 95 % interval."""
    middle = estimates.mean(axis=0)
    half = STUDENT_95 * estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates))
    return np.clip(middle, 0, 1), np.clip([middle - half, middle + half], 0, 1)


@dataclass(frozen=True)
class DerivativeMeasures:
    """Each is (outputs, inputs). `scaled` is `mean_square` · Var(xᵢ) / Var(y): a pure number."""

    mean: Array
    mean_square: Array
    scaled: Array


def derivative_measures(samples: Samples, inputs: Law | None = None) -> DerivativeMeasures:
    """E[∂y/∂xᵢ] and E[(∂y/∂xᵢ)²], straight from the data: no surrogate is involved."""
    if not len(samples.complete):
        raise ValueError("no sample has a whole gradient. Use sobol_indices on a fitted model.")
    jac = samples.jac[samples.complete]
    spread = (samples.x if inputs is None else quadrature_points(inputs)).var(axis=0)
    square = np.mean(jac**2, axis=0)
    scaled = square * spread / (samples.y.var(axis=0)[:, None] + 1e-300)
    return DerivativeMeasures(jac.mean(axis=0), square, scaled)
