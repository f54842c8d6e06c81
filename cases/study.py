"""A study's steps, for Python and the commands alike: `generate`, `train`, and `run` for both."""

import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Unpack

from gradfold.surrogate import Auto, Resolvent, Surrogate, load
from gradfold.surrogate.storage import PathLike
from gradfold.surrogate.toolkit import Array, Trained, check_device

from .errors import describe
from .generation import coordinator, launcher
from .generation.ranks import Resources, led_by_root, require_count
from .generation.simulator import Simulator
from .narration import is_verbose, narrating
from .report.command import given
from .request import Request, TableOptions, target_of
from .spec.identity import files_of
from .spec.schema import Case
from .store.metrics import Metrics
from .store.plan import add_points
from .store.results import GenerationResult, TrainingResult
from .store.sources import fingerprints
from .tables.advice import SettingNeeded
from .training import adaptive, fitting
from .training.fitting import Study
from .training.sweep import learning_curve, sweep


def generate(
    case: PathLike,
    out: PathLike | None = None,
    *,
    ranks: int = 1,
    ranks_per_solve: int = 1,
    shard: str | None = None,
    retry_failed: bool = False,
    restart: bool = False,
    verbose: bool = False,
) -> GenerationResult:
    """Solves those samples of a case that its run folder does not hold yet.

    `case` is a case file or a bundled case's name, and `out` the run folder, by default runs/NAME.
    The keywords are the options of `gradfold generate`. Progress is printed if `verbose`, and
    otherwise goes to the logger "gradfold". Bad input raises `ValueError`.

    The solves run in `ranks` processes of their own. In a script that mpiexec has started, every
    rank calls this, and they share the solves.
    """
    request = Request.of_case(case, out)
    if shard and restart:
        raise ValueError(
            "shards cannot --restart, as they would undo each other. Give another --out."
        )
    if str(shard).isdecimal() and (count := request.folder.read("run.json").get("shards")):
        shard = f"{shard}/{count}"
    resources = Resources.asked(ranks, ranks_per_solve, shard, retry_failed)

    def lead() -> GenerationResult:
        with request.folder.held(shard):
            return _generate(request, resources, restart, _opener(request))

    with narrating(verbose):
        return led_by_root(lead)


def train(
    case: PathLike,
    out: PathLike | None = None,
    *,
    restart: bool = False,
    device: str = "cpu",
    verbose: bool = False,
    **table: Unpack[TableOptions],
) -> TrainingResult:
    """Fits and scores the surrogates that are not up to date, and writes the report.

    `case` is a case whose samples are solved, or a table or .npz file of runs. For a table, the
    options of `gradfold train` are keywords, such as `inputs=["angle", "mach"]` or `train=40`.
    The other arguments are those of `generate`. It runs in this process, and solves nothing.
    """
    others = given(restart=restart or None, device=None if device == "cpu" else device)
    request = Request.of_case_or_table(case, out, table, others)
    check_device(device)
    with narrating(verbose), request.folder.held():
        return _train(request, _opener(request, device), restart)


def run(
    case: PathLike,
    out: PathLike | None = None,
    *,
    ranks: int = 1,
    ranks_per_solve: int = 1,
    retry_failed: bool = False,
    restart: bool = False,
    until: str | None = None,
    budget: int | None = None,
    device: str = "cpu",
    verbose: bool = False,
) -> TrainingResult:
    """`generate`, then `train`. What the folder already holds is not done again.

    With `until="1%"`, solves are added until the best surrogate expects an error under that share
    of each output's standard deviation, or until there are `budget` training solves.
    """
    request = Request.of_case(case, out)
    target = None if until is None else target_of(until)
    if budget is not None:
        require_count(budget, "--budget")
    resources = Resources.asked(ranks, ranks_per_solve, None, retry_failed)
    resources = replace(resources, needed_next=_slow_modules(request.case))
    is_launched, solves = launcher.launched_ranks() > 1, request.case.problem is not None
    if target is not None and (is_launched or not solves):
        raise ValueError(
            "--until needs a [problem], and starts its own ranks: use -n, not mpiexec. For an "
            "outside solver, see `gradfold suggest`."
        )
    check_device(device)
    open_study = _opener(request, device)

    def lead_launched_ranks() -> TrainingResult:
        with request.folder.held():
            _generate(request, resources, restart, open_study)
        return _train_in_own_process(request, device)

    with narrating(verbose):
        if is_launched:
            return led_by_root(lead_launched_ranks)
        with request.folder.held():
            if solves:
                _generate(request, resources, restart, open_study)
            met = None if target is None else _refine(target, budget, resources, open_study)
            return replace(_train(request, open_study, restart and not solves), target_met=met)


@contextmanager
def extending(
    case: PathLike, out: PathLike, ranks: int = 1
) -> Iterator[Callable[[Array], Surrogate]]:
    """Yields a function that solves at more points, trains again, and returns the best model.

    The solves stay in the run folder. If there were any, the report is written anew at the end.
    """
    request, resources = Request.of_case(case, out), Resources.asked(ranks, 1, None, False)
    open_study = _opener(request)
    studies: list[Study] = []
    with ExitStack() as stack:

        def add(points: Array) -> Surrogate:
            if not studies:
                stack.enter_context(request.folder.held())
            add_points(request.folder, points)
            coordinator.generate(request.case, request.folder, resources)
            studies.append(open_study())
            metrics = _fit(request, studies[-1])
            return load(request.folder.model(metrics.best_of(metrics.surrogates)))

        yield add
        if studies:
            _report(request, studies[-1], Metrics.read(request.folder))


def _slow_modules(case: Case) -> tuple[str, ...]:
    """Of those that training and the report will load."""
    methods = [entry.settings for entry in case.surrogates.values()] or [Auto()]
    uses_torch = any(isinstance(method, Auto | Resolvent | Trained) for method in methods)
    return ("torch",) * uses_torch + (f"{__package__}.report.page",)


def _opener(request: Request, device: str = "cpu") -> Callable[..., Study]:
    """Opens the folder's data as they then stand. The problem is built once, if it is needed."""
    problem = cache(partial(Simulator, request.case))
    return partial(Study.open, request.case, request.folder, device, problem=problem)


def _generate(
    request: Request, resources: Resources, restart: bool, open_study: Callable[[], Study]
) -> GenerationResult:
    """Solves all that the case asks for. A greedy design chooses its points as it goes."""
    case, folder = request.case, request.folder
    is_greedy = case.samples.design == "greedy"
    if is_greedy and (resources.shard or launcher.launched_ranks() > 1):
        raise ValueError('design = "greedy" starts its own ranks: use -n, not mpiexec or --shard.')
    result = coordinator.generate(case, folder, resources, restart)
    while is_greedy and result.sets["train"].wanted < case.samples.train:
        if (points := adaptive.greedy_points(open_study())) is None:
            break
        add_points(folder, points)
        result = coordinator.generate(case, folder, resources)
    if (
        case.states in ("state", "if-affordable")
        and not resources.shard
        and result.sets["train"].solved
    ):
        _differentiate(open_study(), resources)
    return result


def _differentiate(study: Study, resources: Resources) -> None:
    """Has the ranks add the derivatives that a learned field lacks. Training would, but alone."""
    if (slopes := study.field_slopes()) and len(points := slopes.missing(study.with_states)):
        coordinator.differentiate(study.case, study.folder, points, resources)


def _refine(
    target: float, budget: int | None, resources: Resources, open_study: Callable[[], Study]
) -> bool:
    """Trains and solves in turn. Returns whether the target was met within the budget."""
    while True:
        study = open_study()
        metrics = fitting.train(study)
        best = load(study.folder.model(metrics.best_of(metrics.surrogates)))
        if (points := adaptive.points_toward(target, budget, study, best)) is None:
            return adaptive.meets(best, target)
        add_points(study.folder, points)
        coordinator.generate(study.case, study.folder, resources)


def _fit(request: Request, study: Study) -> Metrics:
    """Trains what is not up to date, and records what that was made from."""
    sources = fingerprints(request.folder, [request.path, *files_of(request.case)])
    metrics = fitting.train(study)
    metrics.sources, metrics.settings = sources, request.case.digest
    metrics.write(request.folder)  # the models can be used while a long sweep goes on
    return metrics


def _report(request: Request, study: Study, metrics: Metrics) -> None:
    from .report.page import write_report  # a rank that only solves needs no plotting

    text = None if request.is_table else request.path.read_text(encoding="utf-8-sig")
    write_report(study, metrics, request.path.stem, request.command, text)


def _train(request: Request, open_study: Callable[..., Study], restart: bool) -> TrainingResult:
    """Fills the folder with models, metrics.json and the report."""
    case, folder = request.case, request.folder
    try:
        study = open_study(restart=restart)
    except SettingNeeded as error:
        raise ValueError(request.advice(error)) from error
    if request.is_table:  # whose methods are named one at a time
        study.keep_earlier_entries()
    metrics = _fit(request, study)
    if case.sweep:
        metrics.sweep, metrics.curve = sweep(study), []
    else:
        metrics.sweep, metrics.curve = [], learning_curve(study, metrics)
    metrics.write(folder)
    _report(request, study, metrics)
    names = study.train.input_names if case.data else case.input_names
    return TrainingResult.read(folder, names, study.failures)


def _train_in_own_process(request: Request, device: str) -> TrainingResult:
    """A launched rank has one thread, and ties to the other ranks. Training wants neither."""
    arguments = [str(request.path), str(request.folder.path), device, is_verbose()]
    child = subprocess.run(
        [sys.executable, "-m", __name__, json.dumps(arguments)],
        env=launcher.own_environment(),
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    if child.returncode:
        ending = f"training ended abruptly (status {child.returncode}), perhaps for lack of memory."
        raise ValueError(child.stderr.strip() or ending)
    sys.stderr.write(child.stderr)
    solves = GenerationResult.read(request.folder)
    return TrainingResult.read(request.folder, solves.input_names, solves.failures)


def _main(case: str, out: str, device: str, verbose: bool) -> None:
    try:
        train(case, out, device=device, verbose=verbose)
    except Exception as error:
        sys.exit(describe(error))


if __name__ == "__main__":
    _main(*json.loads(sys.argv[1]))
