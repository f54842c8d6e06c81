"""Checks gradients against values, which shows up a wrong sign, scale or convention."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np

from .arrays import Array, Indices, rms
from .samples import Samples

Convention = Literal[
    "raw",
    "normalised",
    "unit-range",
    "standardised",
    "log-inputs",
    "log10-inputs",
    "log-output",
    "log-log",
]
_MEANINGS: dict[Convention, str] = {
    "normalised": "taken by inputs scaled to [−1, 1]",
    "unit-range": "taken by inputs scaled to [0, 1]",
    "standardised": "taken by inputs scaled to unit standard deviation",
    "log-inputs": "taken by the natural logarithms of the inputs",
    "log10-inputs": "taken by the decimal logarithms of the inputs",
    "log-output": "those of the output's logarithm",
    "log-log": "those of the output's logarithm by the inputs' logarithms",
}
FEWEST_PAIRS = 12
MOST_ROWS = 2000
MOST_SWAPPED, MOST_RESCALED = 50, 6  # inputs


def in_raw_units(samples: Samples, convention: Convention, bounds: Array | None = None) -> Array:
    """∂y/∂x, from gradients stored under this convention. `bounds` default to the data's span."""
    x, y = samples.x[:, None], samples.y[:, :, None]
    span = np.ptp(samples.span if bounds is None else bounds, axis=0)
    # What each stored derivative is ∂y/∂x times.
    factors: dict[Convention, Callable[[], Array | float]] = {
        "raw": lambda: 1.0,
        "normalised": lambda: span / 2,
        "unit-range": lambda: span,
        "standardised": lambda: samples.x.std(axis=0),
        "log-inputs": lambda: x,
        "log10-inputs": lambda: x * np.log(10),
        "log-output": lambda: 1 / y,
        "log-log": lambda: x / y,
    }
    with np.errstate(all="ignore"):
        return np.asarray(samples.jac / factors[convention]())


def _neighbours(x: Array) -> tuple[Indices, Indices]:
    """Each distinct pair of a point and its nearest other point."""
    z = (x - x.mean(axis=0)) / (x.std(axis=0) + 1e-300)
    squares = (z**2).sum(1)[:, None] + (z**2).sum(1) - 2 * z @ z.T
    squares[squares < 1e-9] = np.inf
    pairs = np.unique(np.sort([np.arange(len(x)), squares.argmin(axis=1)], axis=0), axis=1)
    return pairs[0], pairs[1]


def _luck(pairs: int) -> float:
    """Few pairs can agree by chance, so their misfit counts this much more."""
    return 1 + 20 / pairs


def _judged_rows(data: Samples) -> Indices:
    return data.complete[:: 1 + len(data.complete) // MOST_ROWS]


def acts_as_input(samples: Samples, column: Array) -> bool:
    """Whether the column's changes make up much of what the gradients leave of Δy.

    Another output does not: it would stand in for the gradients, not add to them.
    """
    if len(rows := _judged_rows(samples)) < FEWEST_PAIRS or not np.isfinite(column).all():
        return False
    data, (first, second) = samples[rows], _neighbours(samples.x[rows])
    slopes, step = (data.jac[first] + data.jac[second]) / 2, data.x[second] - data.x[first]
    predictions = np.einsum("nqd,nd->qn", slopes, step)
    change = column[rows][second] - column[rows][first]
    for predicted, rise in zip(predictions, (data.y[second] - data.y[first]).T, strict=True):
        causes = np.column_stack([predicted, change])
        weights = np.linalg.lstsq(causes, rise)[0]
        before = rms(rise - predicted * np.linalg.lstsq(predicted[:, None], rise)[0])
        after = rms(rise - causes @ weights)
        if 0.7 < weights[0] < 1.3 and after + 1e-6 * rms(rise) < 0.6 * before:
            return True
    return False


def check_gradients(samples: Samples) -> None:
    """Raises `ValueError`, naming the likely convention, on clear evidence that they are wrong.

    Between near neighbours, Δy must be close to the mean gradient times Δx. The evidence is clear
    only if another convention, or one factor, makes that hold well where it held badly: so
    sparse, noisy or oscillating data, for which nothing holds well, raise no alarm.
    """
    for output, name in enumerate(samples.output_names):
        data = samples.outputs([output])
        data = data[_judged_rows(data)]
        if len(data) >= FEWEST_PAIRS and (
            fault := _wrong_convention(data, samples.span) or _wrong_columns(data)
        ):
            raise ValueError(
                f"the gradients of {name!r} disagree with its values: {fault} To train on them as "
                "they are, set check_gradients = false."
            )


def _wrong_convention(data: Samples, span: Array) -> str | None:
    first, second = _neighbours(data.x)
    step, rise = data.x[second] - data.x[first], (data.y[second] - data.y[first])[:, 0]

    def agreement(jac: Array) -> tuple[float, float, float]:
        """The slope of Δy on its prediction; and the misfit at slope 1 and at that slope."""
        if not np.isfinite(jac).all():
            return 1.0, np.inf, np.inf
        ends = np.array([np.sum(jac[rows, 0] * step, axis=1) for rows in (first, second)])
        # Where the two ends disagree, the function curves too much for the rule to say anything.
        straight = np.abs(ends[0] - ends[1]) < 0.7 * np.abs(ends.sum(axis=0))
        if straight.sum() < FEWEST_PAIRS:
            return 1.0, np.inf, np.inf
        predicted, actual = ends.mean(axis=0)[straight], rise[straight]
        slope = float(np.median(actual / predicted))
        misfits = [
            np.median(
                np.abs(actual - s * predicted) / (np.abs(actual) + np.abs(s * predicted) + 1e-300)
            )
            for s in (1, slope)
        ]
        luck = _luck(len(actual))
        return slope, luck * float(misfits[0]), luck * float(misfits[1])

    slope, as_given, rescaled = agreement(data.jac)
    if as_given < 0.17 or (0.7 < slope < 1.45 and as_given < 0.25):
        return None
    suspects = [
        (
            1.1 * rescaled,
            f"{1 / slope if slope else np.inf:.3g} times the true ones",
            f"gradient_scale = {slope:.3g}",
        )
    ]
    for convention in get_args(Convention):
        for sign in (-1, 1)[: 1 + (convention != "raw")]:
            misfit = agreement(sign * in_raw_units(data, convention, span))[1]
            meaning = " and ".join(
                filter(None, [_MEANINGS.get(convention), "of the wrong sign" * (sign < 0)])
            )
            keys = [f'convention = "{convention}"'] * (convention != "raw")
            keys += ["gradient_scale = -1"] * (sign < 0)
            suspects.append((misfit / 1.3, meaning, ", ".join(keys)))  # a named one is likelier
    misfit, meaning, remedy = min(suspects)
    if misfit > min(0.15, 0.4 * as_given) or (as_given == np.inf and misfit > 0.05):
        return None
    return (
        f"between near neighbours, Δy is {slope:.3g} times what they predict, expected about 1. "
        f"They seem to be {meaning}. If so, declare it under [data], or as options: {remedy}."
    )


def _wrong_columns(data: Samples) -> str | None:
    """Looks for a few derivatives that are in other units, or for two that have changed places."""
    first, second = _neighbours(data.x)
    step, names = data.x[second] - data.x[first], data.input_names
    slopes, bends = ((data.jac[second, 0] + s * data.jac[first, 0]) / 2 for s in (1, -1))
    rise = (data.y[second] - data.y[first])[:, 0]
    misfit, bends = rise - np.sum(slopes * step, axis=1), bends * step
    if len(rise) < FEWEST_PAIRS or np.median(np.abs(misfit)) < 0.02 * np.median(np.abs(rise)):
        return None

    def mends(left: Array, *rivals: Array) -> bool:
        typical = _luck(len(left)) * np.median(np.abs(left))
        return all(typical < 0.35 * np.median(np.abs(rival)) for rival in (misfit, *rivals))

    # Swapping columns i and j takes (sᵢ − sⱼ)(Δxᵢ − Δxⱼ) from the prediction.
    for i in range(len(names) - 1 if len(names) <= MOST_SWAPPED else 0):
        swaps = misfit[:, None] + (slopes[:, [i]] - slopes) * (step[:, [i]] - step)
        if mends(swaps[:, j := np.median(np.abs(swaps), axis=0).argmin()], rise):
            return f"those by {names[i]!r} and by {names[j]!r} seem to have changed places."

    shares, chosen, left = slopes * step, list[int](), misfit
    for _ in range(min(len(names), len(rise) // FEWEST_PAIRS + 1, MOST_RESCALED)):
        chosen.append(int(np.argmax(np.abs(left @ shares) / (rms(shares, 0) + 1e-300))))
        factors = 1 + np.linalg.lstsq(shares[:, chosen], misfit)[0]
        left = misfit - shares[:, chosen] @ (factors - 1)
        wrong = {i: f for i, f in zip(chosen, factors, strict=True) if not 0.4 < f < 2.5}
        # A derivative that oscillates between neighbours also gets a factor near 0. But it is
        # neither smooth nor of any use at that factor.
        clear = all(
            _luck(len(rise)) * rms(bends[:, i]) < 0.5 * rms(shares[:, i])
            or mends(left, left + f * shares[:, i])
            for i, f in wrong.items()
        )
        if wrong and clear and mends(left, rise):
            found = ", and ".join(f"by {names[i]!r} times {f:.3g}" for i, f in wrong.items())
            return f"they agree if you multiply the derivative {found}. Check the units."
    return None
