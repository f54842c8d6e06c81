"""Tables of measurements, as `calibrate` takes them."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from gradfold.surrogate.toolkit import Array, histories

from ..console import aside, warn
from .advice import listed
from .table import Table, folded, read_table

type Columns = dict[str, Array]  # by name, a value for each row; NaN where there is none

NOISE_WORDS = ("noise", "std", "sigma", "sd", "uncertainty", "error")
TIME_WORDS, SAME_TIME = ("t", "time"), 1e-5
VALUE_WORDS = ("value", "measured", "measurement", "reading", "mean")


def read_measurements(
    path: Path,
    inputs: Sequence[str],
    outputs: Sequence[str],
    decimal: str | None = None,
    header: int | None = None,
    separator: str | None = None,
) -> tuple[Columns, Columns]:
    """The measured outputs, with any inputs that they were measured at; and the outputs' noise.

    The table has a column for each output, or a row for each measurement, which names its output.
    """
    table = read_table(path, decimal, header=header, separator=separator)
    by_key = {folded(name): name for name in outputs}
    naming = [
        column
        for column, cells in table.texts.items()
        if any(folded(text) in by_key for text in cells.values())
    ]
    curves = {
        n: own for n, own in histories(outputs).items() if folded(n) in map(folded, table.names)
    }
    if curves:
        measured, noise, used = _by_times(table, curves)
    elif naming:
        measured, noise, used = _by_rows(table, naming[0], by_key)
    else:
        measured, noise, used = _by_columns(table, outputs)
    for name in inputs if table.header else ():
        if folded(name) in map(folded, table.names):
            used.append(table.index(name))
            measured[name] = table.numbers(used[-1:])[:, 0]
    if ignored := [name for i, name in enumerate(table.names) if i not in used]:
        warn(
            f"{path}: left out the columns {listed(ignored)}, which name nothing in the model.",
            aside,
        )
    return measured, noise


def _column(table: Table, column: int) -> Array:
    return np.asarray(table.numbers([column], may_miss=True)[:, 0])


def _by_columns(table: Table, outputs: Sequence[str]) -> tuple[Columns, Columns, list[int]]:
    if not table.header:
        return (
            dict(zip(outputs, table.matching(outputs).T, strict=True)),
            {},
            [*range(len(outputs))],
        )
    known = {*map(folded, table.names)}
    measured, noise, used = {}, {}, []
    for name in (name for name in outputs if folded(name) in known):
        used.append(table.index(name))
        measured[name] = _column(table, used[-1])
        titles = (f"{name}{joint}{word}" for word in NOISE_WORDS for joint in "_ ")
        if title := next((title for title in titles if folded(title) in known), None):
            used.append(table.index(title))
            noise[name] = _column(table, used[-1])
    if not measured:
        raise ValueError(
            f"{table.path} has the columns {listed(table.names)}, and names none of the model's "
            f"outputs: {listed(outputs)}. Give each its own column, or a row with its name."
            + " For a history, give the columns time and NAME, with no units."
            * any(histories(outputs))
        )
    return measured, noise, used


def _by_times(
    table: Table, curves: dict[str, dict[str, float]]
) -> tuple[Columns, Columns, list[int]]:
    """A column of times, and one for each history."""
    clocks = [i for i, name in enumerate(table.names) if folded(name) in TIME_WORDS]
    clocks = [i for i in clocks if i not in map(table.index, curves)]
    if len(clocks) != 1:
        raise ValueError(
            f"{table.path} has the history {listed(curves)}, and needs a column `time`."
        )
    times, (by_curve, noise_by_curve, used) = table.numbers(clocks), _by_columns(table, [*curves])
    measured: Columns = {}
    noise: Columns = {}
    for curve, values in by_curve.items():
        is_at = np.isclose(times, [*curves[curve].values()], rtol=SAME_TIME, atol=0)
        is_stray = ~is_at.any(axis=1) & ~np.isnan(values)
        if (is_stray & (times[:, 0] == 0)).any():  # which any logger writes
            warn(f"{table.path}: left out the time 0, at which the model has no {curve}.", aside)
        for row in np.flatnonzero(is_stray & (times[:, 0] != 0))[:1]:
            raise ValueError(
                f"{table.place(row)}: the model has {curve} at the times "
                f"{listed(f'{time:g}' for time in curves[curve].values())}, and not at "
                f"{times[row, 0]:g}. Give the case those times, or leave the row out."
            )
        for name, rows in zip(curves[curve], is_at.T & ~np.isnan(values), strict=True):
            if rows.any():
                measured[name] = np.where(rows, values, np.nan)
                noise |= {name: noise_by_curve[curve]} if curve in noise_by_curve else {}
    return measured, noise, used + clocks


def _by_rows(
    table: Table, naming: int, outputs: dict[str, str]
) -> tuple[Columns, Columns, list[int]]:
    if not table.header:
        rest = iter(("value", "noise"))
        titles = [
            "output" if i == naming else next(rest, name) for i, name in enumerate(table.names)
        ]
        table = replace(table, header=titles)
    names = [outputs.get(folded(table.text(row, naming))) for row in range(len(table.values))]
    if None in names:
        row = names.index(None)
        raise ValueError(
            f"{table.place(row)}: got the output {table.text(row, naming)!r}, expected one of: "
            f"{listed(outputs.values())}."
        )
    values, deviations = (
        [i for i, title in enumerate(table.names) if folded(title) in words]
        for words in (VALUE_WORDS, NOISE_WORDS)
    )
    if len(values) != 1 or len(deviations) > 1:
        raise ValueError(
            f"{table.path} has the columns {listed(table.names)}. Beside the outputs' names, "
            "expected one called value, and at most one called noise."
        )

    def by_output(column: int) -> Columns:
        numbers = _column(table, column)
        return {
            name: np.where(np.array(names) == name, numbers, np.nan)
            for name in dict.fromkeys(filter(None, names))
        }

    noise = by_output(deviations[0]) if deviations else {}
    return by_output(values[0]), noise, [naming, *values, *deviations]
