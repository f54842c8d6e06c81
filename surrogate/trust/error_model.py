"""A surrogate's error, as judged from rows that were held out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..metrics import percent_of_spread
from ..storage import Stored
from .distances import nearest_distance
from .doubts import Committee, Coverage, HardRows
from .levels import Levels

# The committee's scatter is itself noisy, and the larger of two estimates leans high. This share
# keeps the intervals at their level on smooth problems.
COMMITTEE_SHARE = 0.65


class Query(NamedTuple):
    """Some inputs `x`, and what the model makes of them."""

    model: Callable[[Array], Array]
    x: Array
    points: Array  # x in the coordinates that the model learned in
    predicted: Array


@dataclass(frozen=True)
class Misfit(Stored, tag="Misfit"):
    """A training row whose value the model does not reproduce."""

    row: int
    output: int
    x: Array
    given: float
    predicted: float


@dataclass(frozen=True)
class ErrorModel(Stored, tag="Calibration"):
    """Ordinary errors scale with the distance to the data and with a power of the slope.

    Where there is a reason for more doubt, an interval is wider than they make it.

    Attributes:
        anchors: training points, in the model's coordinates. `spacing` is how far a held-out one
            typically lay from the others.
        scores: (held-out rows, outputs): the sorted errors, each over its scale.
        rmse, rl2: the expected error of each output, in its units and in per cent.
        spread: each output's standard deviation, which is the error of a constant.
    """

    anchors: Array
    spacing: float
    slope_floor: Array
    slope_power: Array
    scores: Array
    rmse: Array
    rl2: Array
    spread: Array
    committee: Committee | None = None
    hard_rows: HardRows | None = None
    coverage: Coverage | None = None
    levels: tuple[Levels, ...] = ()
    misfits: tuple[Misfit, ...] = ()

    @property
    def of_spread(self) -> Array:
        """The expected error over the output's standard deviation, in per cent."""
        size = 100 * self.rmse / np.maximum(self.rl2, 1e-300)
        return percent_of_spread(self.rmse, self.spread, size)

    def widened(self, rmse: Array) -> ErrorModel:
        """With errors from some other source on top, so that they come to `rmse` in all."""
        growth = rmse / (self.rmse + 1e-300)
        return replace(self, rmse=rmse, rl2=self.rl2 * growth, scores=self.scores * growth)

    def half_width(self, query: Query, slopes: Array, level: float) -> Array:
        """Of the interval that holds the true value with this chance: (n, outputs)."""
        nearest = nearest_distance(query.points, self.anchors)
        scale = remoteness(nearest, self.spacing)
        half = self._score(level) * scale * steepness(slopes, self.slope_floor, self.slope_power)
        deviations = NormalDist().inv_cdf((1 + level) / 2)
        if self.committee:
            scatter = self.committee.scatter(query.x, query.predicted)
            half = np.maximum(half, deviations * COMMITTEE_SHARE * scatter)
        if self.hard_rows:
            half = np.maximum(half, deviations * self.hard_rows.doubt(query.points, nearest))
        half = np.hypot(half, deviations * self.doubt_between_levels(query))
        if self.coverage:
            in_new_values = self.coverage.doubt_in_new_values(query.predicted, self.of_spread / 100)
            half = np.hypot(half, deviations * np.maximum(self.doubt_in_gaps(query), in_new_values))
        return np.asarray(half)

    def doubt_in_gaps(self, query: Query) -> Array:
        """A standard deviation: (n, outputs)."""
        assert self.coverage is not None
        error = self.of_spread / 100
        return self.coverage.doubt_in_gaps(query.points, query.predicted, self.spread, error)

    def doubt_between_levels(self, query: Query) -> Array:
        """A standard deviation: (n, outputs)."""
        variances = (each.doubt(query.model, query.x) ** 2 for each in self.levels)
        return np.sqrt(sum(variances, np.zeros_like(query.predicted)))

    def _score(self, level: float) -> Array:
        """The split conformal quantile; past the largest score, by an exponential tail."""
        count = len(self.scores)
        rank = level * (count + 1)
        score = np.quantile(self.scores, np.clip((rank - 1) / max(count - 1, 1), 0, 1), axis=0)
        return np.asarray(score * max(np.log(1 - level) / -np.log(count + 1), 1.0))


def remoteness(distance: Array, spacing: float) -> Array:
    """1 at the usual distance from the data: (n, 1)."""
    return np.asarray(np.sqrt(0.5 + 0.5 * (distance[:, None] / spacing) ** 2))


def steepness(slopes: Array, floor: Array, power: Array) -> Array:
    """1 where the model is flat."""
    return np.asarray(np.hypot(1.0, slopes / floor) ** power)
