"""Fields over many points, one point at a time: their moments, and a model's errors in them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from ..metrics import percent
from .model import FieldModel, NodalFields

CONSTANT = 1e-9  # of a field's size: one that varies by less is the same in every solve


class _Moments:
    """Welford's running mean and sum of squared deviations."""

    def __init__(self) -> None:
        self.count = 0
        self.mean: Any = 0.0
        self._squares: Any = 0.0

    def add(self, values: Array) -> None:
        self.count += 1
        gap = values - self.mean
        self.mean = self.mean + gap / self.count
        self._squares = self._squares + gap * (values - self.mean)

    @property
    def variance(self) -> Array:
        return np.asarray(self._squares / self.count)


class FieldErrors(NamedTuple):
    """The root mean square error over nodes and points, in per cent of two sizes of the field."""

    of_spread: float  # its deviation from its mean over the points
    rl2: float  # the field itself


def field_errors(
    field: FieldModel,
    x: Array,
    true: Iterable[Array],
    predicted: Iterable[Array] | None = None,
    time: float | None = None,
) -> dict[str, FieldErrors]:
    """By name, from the `true` solutions at the nodes. A random coefficient has none."""
    moments: dict[str, _Moments] = defaultdict(_Moments)
    squared: dict[str, float] = defaultdict(float)
    for point, *pair in zip(x, true, predicted or field.solutions(x, time), strict=True):
        exact, ours = (field.named(point, values, time).fields for values in pair)
        for name, values in exact.items():
            moments[name].add(values)
            squared[name] += np.mean((ours[name] - values) ** 2) / len(x)
    found = {}
    for name, each in moments.items():
        error, spread = np.sqrt(squared[name]), np.sqrt(each.variance.mean())
        size = np.hypot(spread, np.sqrt(np.mean(each.mean**2)))
        if squared[name] or name in dict(field.state_parts):
            scale = spread if spread > CONSTANT * size else size
            found[name] = FieldErrors(float(percent(error, scale)), float(percent(error, size)))
    return found


def with_errors(
    field: FieldModel,
    x: Array,
    true: Iterable[Array],
    predicted: Iterable[Array] | None = None,
    time: float | None = None,
) -> FieldModel:
    """Expecting the errors that it has at these points, which it has not seen.

    Any larger error that it already expects, as of another time, stays.
    """
    found = field_errors(field, x, true, predicted, time)
    for name, *earlier in field.expected:
        found[name] = FieldErrors(*np.maximum(found.get(name, earlier), earlier).tolist())
    worst = max(found[name].rl2 for name, _ in field.state_parts)
    return replace(field, expected_error=worst, expected=tuple((n, *e) for n, e in found.items()))


def worst_error(field: FieldModel) -> float:
    """That it expects in any part of the solution, in per cent of the spread."""
    return max(error for name, error, _ in field.expected if name in dict(field.state_parts))


def moments_over(
    field: FieldModel, x: Array, time: float | None = None
) -> tuple[NodalFields, NodalFields]:
    """The mean and the standard deviation over the points x, at each node of the material."""
    places, moments = _Moments(), defaultdict[str, _Moments](_Moments)
    for named in field.all_fields(x, time):
        places.add(named.points)
        for name, each in named.fields.items():
            moments[name].add(each)
    return (
        NodalFields(places.mean, {name: each.mean for name, each in moments.items()}),
        NodalFields(places.mean, {name: np.sqrt(each.variance) for name, each in moments.items()}),
    )
