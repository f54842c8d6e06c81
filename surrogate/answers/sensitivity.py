"""Which inputs matter."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..coordinates import quadrature_points
from ..designs import unit_design
from ..laws import Law
from ..model import Surrogate
from ..samples import Samples


@dataclass(frozen=True)
class SobolIndices:
    """Each is (outputs, inputs); each interval is (2, outputs, inputs), at 95 %.

    The intervals cover the sampling of the surrogate. Its own error, `surrogate_error` (RL2 in
    per cent), comes on top.
    """

    first: Array
    total: Array
    first_interval: Array
    total_interval: Array
    surrogate_error: Array


def sobol_indices(model: Surrogate, count: int = 8192, seed: int = 0) -> SobolIndices:
    """By Saltelli's and Jansen's estimators on scrambled Sobol points: count · (d + 2) predictions.

    The points come in 8 independent scrambles, whose scatter gives the intervals.
    """
    if count < 64:
        raise ValueError(f"count is {count}, expected at least 64.")
    law, d, batches = model.law, len(model.input_names), 8
    units = np.vstack(
        [unit_design("sobol", count // batches, 2 * d, (seed, b)) for b in range(batches)]
    )
    a, b = law.quantile(units[:, :d]), law.quantile(units[:, d:])
    at_a, at_b = model.predict(a), model.predict(b)
    centre, variance = np.mean([at_a, at_b], axis=(0, 1)), np.var([at_a, at_b], axis=(0, 1))
    estimates = np.empty((2, batches, len(variance), d))
    for i in range(d):
        change = model.predict(np.where(np.arange(d) == i, b, a)) - at_a
        terms = np.array([(at_b - centre) * change, change**2 / 2]) / (variance + 1e-300)
        estimates[..., i] = terms.reshape(2, batches, -1, len(variance)).mean(axis=2)
    middle = estimates.mean(axis=1)
    half = 2.365 * estimates.std(axis=1, ddof=1) / np.sqrt(batches)  # Student's t, 7 degrees
    first, total = np.clip([middle - half, middle + half], 0, 1).swapaxes(0, 1)
    first_order, total_order = np.clip(middle, 0, 1)
    return SobolIndices(first_order, total_order, first, total, model.expected_error)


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
