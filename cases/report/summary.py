"""A run's results as tables, for the terminal and for the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..store.metrics import Metrics, RepeatedFits, Scores, SurrogateResult

COLUMNS = {
    "error_of_spread": "error, % of spread",
    "expected_of_spread": "expected, % of spread",
    "mse": "MSE",
    "nrmse": "NRMSE %",
    "rl2": "RL2 %",
    "rl1": "RL1 %",
    "expected_rl2": "expected RL2 %",
}
EXPECTED = ("expected_of_spread", "expected_rl2")  # the columns that need no test points
# What the columns mean, for the expected errors alone and for those that need test points.
EXPECTED_MEANS = (
    "The spread is an output's standard deviation, so a constant has an error of 100 % of it. "
    "RL2 is the root-mean-square error over the output's root mean square. "
    "An expected error is the model's own estimate, made without test points."
)
TESTED_MEANS = (
    "MSE is the mean squared error, NRMSE is its root over the output's range, and "
    "RL1 is the mean absolute error over the output's mean absolute value."
)
KINDS = {False: "From values and gradients alone", True: "Using the equations too"}


def legend(metrics: Metrics) -> str:
    """What the columns of the comparison mean."""
    return f"{EXPECTED_MEANS} {TESTED_MEANS}" if metrics.samples.test else EXPECTED_MEANS


def comparison(metrics: Metrics) -> tuple[list[str], dict[str, list[list[Any]]]]:
    """The header, and the rows under each title. Models that saw the equations stand apart."""
    keys = [key for key in COLUMNS if metrics.samples.test or key in EXPECTED]
    groups = {
        title: [
            [
                name,
                result.method,
                output,
                *(getattr(scores, key) for key in keys),
                round(result.seconds, 2),
            ]
            for name, result in metrics.surrogates.items()
            if result.uses_equations == uses
            for output, scores in _scored(result).items()
        ]
        for uses, title in KINDS.items()
    }
    header = ["surrogate", "method", "output", *(COLUMNS[key] for key in keys), "time (s)"]
    return header, {title: rows for title, rows in groups.items() if rows}


def _scored(result: SurrogateResult) -> dict[str, Scores]:
    return result.outputs | {f"{name} (field)": each for name, each in result.fields.items()}


def spread(values: list[float]) -> str:
    """Their mean and standard deviation, as "1.23 ± 0.45"."""
    return f"{np.mean(values):.3g} ± {np.std(values, ddof=len(values) > 1):.2g}"


def sweep_table(rows: Sequence[RepeatedFits]) -> tuple[list[str], list[list[Any]]]:
    """Rows that an older release fitted have no errors of the spread."""
    keys = [key for key in COLUMNS if any(getattr(row, key) for row in rows)]
    header = ["surrogate", "samples", "features", *(COLUMNS[key] for key in keys)]
    return header, [
        [
            row.surrogate + " (uses the equations)" * row.uses_equations,
            row.samples,
            row.features,
            *(spread(getattr(row, key)) if getattr(row, key) else None for key in keys),
        ]
        for row in sorted(rows, key=lambda row: row.uses_equations)
    ]
