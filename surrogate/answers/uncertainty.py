"""How the inputs' uncertainty carries over to the outputs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..model import Surrogate

CHUNK = 2**16


@dataclass(frozen=True)
class Exceedance:
    """The chance of an output being over `limit`; and its range, within the model's intervals."""

    limit: float
    chance: float
    low: float
    high: float


@dataclass(frozen=True)
class Uncertainty:
    mean: Array
    std: Array
    quantiles: dict[float, Array]
    exceedance: dict[str, Exceedance]
    surrogate_error: Array
    draws: Array


def propagate(
    model: Surrogate,
    limits: Mapping[str, float] | None = None,
    levels: Sequence[float] = (0.01, 0.05, 0.5, 0.95, 0.99),
    count: int = 2**16,
    seed: int = 0,
) -> Uncertainty:
    """By `count` predictions at Latin hypercube points of the input laws."""
    if not 100 <= count <= 10**8 or not all(0 <= level <= 1 for level in levels):
        raise ValueError(
            f"got count {count} and levels {[*levels]}; expected 100 to 10⁸, and fractions."
        )
    if not isinstance(limits or {}, Mapping):
        raise ValueError(f'limits is {limits!r}, expected one for each output: {{"lift": 1.5}}.')
    limits = {
        model.output_names[model.output_index(name)]: value
        for name, value in (limits or {}).items()
    }
    parts, crossings = [], np.zeros((2, len(model.output_names)))
    for start in range(0, count, CHUNK):
        x = model.law.sample(min(CHUNK, count - start), (seed, start))
        parts.append(model.predict(x))
        if limits:
            bars = np.array([limits.get(name, np.inf) for name in model.output_names])
            crossings += np.sum(np.array(model.interval(x)) > bars, axis=1)
    draws = np.vstack(parts)
    exceedance = {}
    for name, limit in limits.items():
        i = model.output_index(name)
        exceedance[name] = Exceedance(
            limit, float(np.mean(draws[:, i] > limit)), *(crossings[:, i] / count).tolist()
        )
    quantiles = dict(zip(levels, np.quantile(draws, levels, axis=0), strict=True))
    return Uncertainty(
        draws.mean(axis=0), draws.std(axis=0), quantiles, exceedance, model.expected_error, draws
    )
