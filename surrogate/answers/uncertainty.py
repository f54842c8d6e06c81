"""How the inputs' uncertainty carries over to the outputs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array
from ..data.labels import Limit
from ..model import Surrogate
from ..trust.failures import require_solvable, solvable
from .scatter import Progress, Scatter, held_values, part_of, unwatched
from .tails.chance import Exceedance, Tail
from .tails.event import Event

type GivenLimits = Mapping[str, float] | Iterable[Limit | str]

CHUNK, KEPT_POINTS = 2**16, 2**12
FEWEST_DRAWS = 20  # with a solution; fewer give no spread worth the name


@dataclass(frozen=True)
class Uncertainty:
    """The statistics and the `draws` leave out the `failure_share` of the input law.

    `limits` has the chance of passing each, and with several, `any_limit` that of passing any.
    `points` are the inputs of the first few thousand draws.
    """

    mean: Array
    std: Array
    quantiles: dict[float, Array]
    limits: tuple[Exceedance, ...]
    any_limit: Exceedance | None
    surrogate_error: Array
    draws: Array
    failure_share: float
    points: Array

    @property
    def exceedance(self) -> dict[str, Exceedance]:
        """The first of `limits` on each output, by its name."""
        return {each.limits[0].output: each for each in reversed(self.limits)}


def propagate(
    model: Surrogate,
    limits: GivenLimits | None = None,
    levels: Sequence[float] = (0.01, 0.05, 0.5, 0.95, 0.99),
    count: int | None = None,
    seed: int = 0,
    *,
    where: Mapping[str, float] | None = None,
    progress: Progress = unwatched,
) -> Uncertainty:
    """Each output's statistics, from `count` points of the input law, and the limits' chances.

    `limits` are texts such as "y>28" and "g<0", or map outputs to the values to stay under.
    `where` holds some inputs at these values, and the others follow their law given those.

    >>> from gradfold.surrogate import ActiveSubspace, Normal, PolynomialProfile, Samples, fit
    >>> x = Normal(dim=4).sample(20)
    >>> method = ActiveSubspace(profile=PolynomialProfile(degree=1))
    >>> model = fit(Samples(x, x.sum(axis=1), np.ones_like(x)), method, inputs=Normal(dim=4))
    >>> print(f"{propagate(model, ['y>10']).limits[0].chance:.0e}")  # five standard deviations
    3e-07
    """
    count = model.affordable(CHUNK) if count is None else count
    if not 100 <= count <= 10**8 or not all(0 <= level <= 1 for level in levels):
        raise ValueError(
            f"got count {count} and levels {[*levels]}; expected 100 to 10⁸, and fractions."
        )
    scatter, each = Scatter(model, held_values(model, where)), _as_limits(model, limits)
    if not scatter.size:
        raise ValueError("every input is held, so nothing is uncertain. Use predict.")
    groups = [[limit] for limit in each] + [each] * (len(each) > 1)
    points, draws = _draws(scatter, count, seed, part_of(progress, 0, len(groups) + 1))
    chances = [
        Tail(Event(scatter, group), np.random.default_rng([seed, i])).exceedance(
            count, part_of(progress, i, len(groups) + 1)
        )
        for i, group in enumerate(groups, start=1)
    ]
    return Uncertainty(
        draws.mean(axis=0),
        draws.std(axis=0),
        dict(zip(levels, np.quantile(draws, levels, axis=0), strict=True)),
        tuple(chances[: len(each)]),
        _consistent(chances[-1], chances[:-1]) if len(each) > 1 else None,
        model.expected_error,
        draws,
        scatter.failure_share,
        points,
    )


def _consistent(of_any: Exceedance, of_each: list[Exceedance]) -> Exceedance:
    """Each chance has its own sample, so by luck the whole could fall short of a part."""
    own = [each.chance for each in of_each]
    chance = min(max(of_any.chance, *own), sum(own))
    return replace(
        of_any, chance=chance, low=min(of_any.low, chance), high=max(of_any.high, chance)
    )


def _as_limits(model: Surrogate, given: GivenLimits | None) -> list[Limit]:
    if isinstance(given, Mapping):
        given = [Limit(name, ">", value) for name, value in given.items()]
    elif isinstance(given, str | Limit):
        given = [given]
    elif not isinstance(given, Iterable | None):
        raise ValueError(
            f'limits is {given!r}, expected texts such as ["lift>1.5"], or one for each output: '
            '{"lift": 1.5}.'
        )
    return [Limit.of(limit).among(model.output_names) for limit in given or ()]


def _draws(scatter: Scatter, count: int, seed: int, progress: Progress) -> tuple[Array, Array]:
    """The first of some Latin hypercube points that have a solution, and the outputs at all."""
    parts, first = [], list[Array]()
    for start in range(0, count, CHUNK):
        progress(start / count)
        normals = scatter.spread_normals(
            min(CHUNK, count - start), (seed, start), "latin-hypercube"
        )
        if len(x := (x := scatter.points(normals))[solvable(scatter.model, x)]):
            parts.append(scatter.model.values(x))
            first = first or [x[:KEPT_POINTS].copy()]
    require_solvable(sum(map(len, parts)), FEWEST_DRAWS, count)
    return first[0], np.vstack(parts)
