"""Verifies a case with a few solves, before hours are spent on it."""

import time
from dataclasses import dataclass

import numpy as np
from rich import filesize

from gradfold.pde import Problem
from gradfold.surrogate.toolkit import Array, quadrature_points

from ..console import say, show_table, warn
from ..generation.keeping import Keeping
from ..generation.simulator import Simulator
from ..report.random_fields import ENOUGH, field_note
from ..spec.schema import Case
from .refinement import Level, level_of, peak_warnings, place_shown, refine
from .taylor import Verdict, taylor_test

# How a solve is done, by `AdjointModel.path`.
_PATHS = {
    "general": "Its matrices are assembled afresh for each solve (the general path).",
    "affine": "Its matrices are assembled once, and combined for each solve (the affine path).",
    "condensed": "Its matrices are assembled once, and the unknowns inside regions are "
    "eliminated beforehand (the condensed path).",
}
NEAR_THE_MEDIAN = (0.35, 0.65)  # the quantiles between which the point to check is drawn
BYTES_A_NUMBER = 8


@dataclass(frozen=True)
class CheckedOutput:
    """An output at the checked point. Its error is in per cent; None stands for not tested."""

    value: float
    taylor_order: float | None
    discretisation_error: float | None


@dataclass(frozen=True)
class CheckedProblem:
    """The point that was solved, what was found there, and what the whole run will take."""

    inputs: dict[str, float]
    outputs: dict[str, CheckedOutput]
    seconds: float
    disk_bytes: int
    reducible: bool


@dataclass(frozen=True)
class CheckedTable:
    """How many runs of each kind a table holds."""

    train: int
    with_gradients: int
    test: int
    failed: int


def check(case: Case, ranks: int) -> CheckedProblem | CheckedTable:
    """Prints what it finds, and raises `ValueError` if the case cannot be trusted to run."""
    if case.data:
        return _check_table(case)
    started = time.perf_counter()
    simulator = Simulator(case)
    x, direction = _point_and_direction(case)
    y, jac = simulator.evaluate(x)
    set_up = time.perf_counter() - started
    _show_problem(case, simulator, x, len(y))

    started = time.perf_counter()
    simulator.evaluate(x)  # timed apart from the first solve, which also sets the problem up
    each = time.perf_counter() - started
    verdicts = [] if np.isnan(jac).all() else taylor_test(simulator.evaluate, x, direction)
    names = simulator.output_names or [f"y{i + 1}" for i in range(len(y))]
    outputs = _show_outputs(names, verdicts, refine(case, x, level_of(simulator, x)))

    seconds = set_up + case.solve_count * each / ranks
    say(
        f"Time: one solve takes {each:.2g} s, so {_counted(case.solve_count, 'solve')} will take "
        f"about {_duration(seconds)} on {_counted(ranks, 'rank')}."
    )
    keeping = Keeping.of(case, simulator)
    obstacle, disk_bytes = keeping.obstacle, _show_disk(case, len(y), keeping.size)
    say(
        f"The reduced-basis method cannot be used here: {obstacle}."
        if obstacle
        else "The reduced-basis method can be used on this case."
    )
    keeping.require(case)
    if wrong := [
        name for name, verdict in zip(names, verdicts, strict=False) if not verdict.passed
    ]:
        raise ValueError(
            f"the gradient of {', '.join(wrong)} fails the Taylor test: it does not match how the "
            "values change. Check how it is computed, and that the solver converges tightly."
        )
    inputs = dict(zip(case.input_names, x.tolist(), strict=True))
    return CheckedProblem(inputs, outputs, seconds, disk_bytes, reducible=obstacle is None)


def _check_table(case: Case) -> CheckedTable:
    from ..tables.importing import imported

    train, test, _, failures = imported(case)
    say(
        f"The data are sound: {train!r}, {len(train.complete)} with gradients, "
        f"{len(test or ())} for testing."
    )
    return CheckedTable(len(train), len(train.complete), len(test or ()), len(failures))


def _show_problem(case: Case, simulator: Simulator, x: Array, outputs: int) -> None:
    say(f"The case is valid. It has {_counted(len(x), 'input')} and {_counted(outputs, 'output')}.")
    if model := simulator.model:
        say(f"A solve has {_counted(model.unknowns, 'unknown')}. {_PATHS[model.path]}")
    point = (f"{name}={value!r}" for name, value in zip(case.input_names, x.tolist(), strict=True))
    say(f"It was solved near the middle of the inputs, at {', '.join(point)}.")
    if model:
        _show_random_fields(model.problem)


def _show_disk(case: Case, outputs: int, for_fields: int) -> int:
    inputs = len(case.law)
    # Inputs are in the design, the journal and the samples' file; results in the last two.
    numbers_a_solve = 3 * inputs + 2 * outputs * (1 + inputs)
    total = BYTES_A_NUMBER * numbers_a_solve * case.solve_count + for_fields
    share = f", of which {filesize.decimal(for_fields)} hold whole solutions" if for_fields else ""
    say(f"Disk: the run will need about {filesize.decimal(total)}{share}.")
    return total


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _point_and_direction(case: Case) -> tuple[Array, Array]:
    """Near the medians but not at them, where symmetry can hide a wrong derivative."""
    size, spreads = len(case.law), quadrature_points(case.law).std(axis=0)
    x = case.law.quantile(np.random.default_rng(0).uniform(*NEAR_THE_MEDIAN, size))
    room = np.minimum(spreads, np.abs(x - np.array(case.law.bounds)).min(axis=0))
    # Rounded to a thousandth of its room, so that what is printed is short, and is what is solved.
    decimals = 3 - np.floor(np.log10(room + np.spacing(np.abs(x)))).astype(int)
    x = np.array([*map(round, x.tolist(), decimals.tolist(), strict=True)])
    rng = np.random.default_rng(1)
    return x, room * rng.choice([-1, 1], size) * rng.uniform(0.5, 1, size)


def _show_random_fields(problem: Problem) -> None:
    from gradfold.pde.toolkit import MOST_MODES, expansions_of

    for expansion in expansions_of(problem):
        name = expansion.law.field
        say(field_note(name, expansion.count, expansion.kept, expansion.resolved()))
        if expansion.kept >= ENOUGH:
            continue
        needed = max(expansion.modes_to_keep(ENOUGH), expansion.count + 1)
        advice = (
            f"at least {needed:,} modes. Raise the size of input {name!r}"
            if needed <= MOST_MODES
            else f"more modes than the limit of {MOST_MODES:,}. Compare runs at two sizes of "
            f"input {name!r}, to see whether the outputs feel the finer detail"
        )
        warn(f"To keep {100 * ENOUGH:.0f} % takes {advice}.")


def _show_outputs(
    names: list[str], verdicts: list[Verdict], levels: list[Level]
) -> dict[str, CheckedOutput]:
    values = levels[0].values
    errors = [None] * len(names)
    if len(levels) > 1:
        finer = levels[1].values
        errors = (100 * np.abs(finer - values) / (np.abs(finer) + 1e-300)).tolist()
    orders = [*map(_order_shown, verdicts)] or ["no gradient"] * len(names)
    show_table(
        ["output", "value", "Taylor order (2 is right)", "discretisation error %"],
        [*zip(names, values.tolist(), orders, errors, strict=True)],
    )
    if verdicts:
        say("The Taylor order tests each gradient against the values: a wrong one gives 1.")
    if len(levels) > 1:
        say("The discretisation error is the change when the problem is refined once.")
    for name, verdict in zip(names, verdicts, strict=False):
        if verdict.remark == "kink":
            warn(
                f"{name} has a kink near this point, as where two peaks tie: each side was tested."
            )
        elif verdict.remark == "within noise":
            warn(
                f"{name} has noise of {verdict.noise:.1g}, enough to hide an error in its "
                "gradient. Unless it should be constant or zero, tighten the solver."
            )
    if len(levels) == 1:
        warn(
            "The discretisation error was not estimated. That needs a built-in problem of moderate "
            "size, or a script whose function takes `refine`."
        )
        for name, place in zip(names, levels[0].places, strict=True):
            if place is not None:
                warn(
                    f"It is not known whether the peak {name}, at {place_shown(place)}, converges."
                )
    for warning in peak_warnings(names, levels):
        warn(warning)
    tested = [verdicts[i].order if verdicts else None for i in range(len(names))]
    return dict(
        zip(names, map(CheckedOutput, values.tolist(), tested, errors, strict=True), strict=True)
    )


def _order_shown(verdict: Verdict) -> str:
    return verdict.remark or ("exact" if np.isinf(verdict.order) else f"{verdict.order:.2f}")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.2g} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
