"""Decides what is left to solve, has it solved, and gathers the results."""

import time
from importlib.util import find_spec
from itertools import islice
from typing import Any

import numpy as np

from gradfold.surrogate.toolkit import Array

from ..narration import counted, narrate, warn
from ..spec.identity import confirmation_of, identity_of
from ..spec.schema import MOST_STATES, TESTED_FIELDS, Case, Script
from ..store import journal
from ..store.folder import RunFolder
from ..store.plan import Plan, gather, solved
from ..store.planning import prepare
from ..store.results import GenerationResult
from .building import require_solver
from .job import Orders
from .ranks import Resources, solve_on_ranks

SPREAD_FROM = 1000  # stored solves: plenty to tell how much an output varies
# The records that already hold what a case wants kept of a training solve.
_SUFFICIENT = {
    "state": (journal.WITH_STATE, *journal.FOR_BASIS),
    "both": journal.FOR_BASIS,
    "if-affordable": (journal.STATE_DECLINED, journal.WITH_STATE, *journal.FOR_BASIS),
}


def generate(
    case: Case, folder: RunFolder, resources: Resources, restart: bool = False
) -> GenerationResult:
    """Solves what is missing. The caller holds the folder; under a launcher, it is rank 0."""
    if case.problem is None:
        raise ValueError(
            "this case reads its data from a file, so there is nothing to generate. Use `train`."
        )
    started, identity = time.monotonic(), identity_of(case)
    plan = prepare(case, identity, folder, restart)
    if resources.shard:
        _remember_shards(folder, resources.share.step)
    ledger = folder.ledger()
    with_states, at_nodes, plain = _pending(case, plan, ledger, resources)
    points = np.array(with_states + at_nodes + plain)
    confirmed = folder.read("run.json").get("confirmed") == confirmation_of(identity)
    # A script can depend on files that no digest covers.
    in_doubt = not confirmed or (isinstance(case.problem, Script) and len(points) > 0)
    witness = _witness(case, ledger) if in_doubt else []
    if not confirmed and not witness:
        _confirm(folder, identity)
    if len(points) or (witness and find_spec("dolfinx")):
        require_solver(case, mpi=resources.ranks > 1)
        ranks = resources.ranks_for(len(points))
        if len(points):
            narrate(f"Solving {counted(len(points), 'sample')} on {counted(ranks, 'rank')}.")
        keeping = len(with_states), len(at_nodes)
        orders = _orders(case, folder, ledger, resources, keeping, witness)
        solve_on_ranks(folder, orders, points, resources)
        _confirm(folder, identity)
        ledger = folder.ledger()
    with folder.setting_up():
        if resources.shard:  # another may have finished since we looked
            ledger = folder.ledger()
        result = GenerationResult.of(folder, plan, ledger)
        _require_a_success(result, ledger)
        gather(folder, plan, ledger, case.input_names)
    if not resources.shard:
        folder.compact(ledger)
    _tell(result, folder, time.monotonic() - started)
    return result


def _require_a_success(result: GenerationResult, ledger: journal.Ledger) -> None:
    if result.failures and all(record.kind == journal.FAILED for record in ledger.records.values()):
        raise ValueError(
            f"all of the first {len(result.failures)} solves failed, so the job stopped. The "
            f"first: {result.failures[0].reason}. Try `gradfold check`; then run again with "
            "--retry-failed."
        )


def _tell(result: GenerationResult, folder: RunFolder, seconds: float) -> None:
    done = sum(counts.solved for counts in result.sets.values())
    wanted = sum(counts.wanted for counts in result.sets.values())
    narrate(f"{done:,} of {wanted:,} samples are in {folder.path} ({seconds:.1f} s).")
    if lost := result.failures:
        warn(
            f"{counted(len(lost), 'solve')} FAILED and gave no sample. The first: {lost[0].reason}."
            "\n`gradfold status` lists them, and --retry-failed tries them again."
        )


def _pending(
    case: Case, plan: Plan, ledger: journal.Ledger, resources: Resources
) -> tuple[list[Array], list[Array], list[Array]]:
    """The points to solve: those that keep their states, their values at the nodes, or neither."""
    with_states: list[Array] = []
    at_nodes: list[Array] = []
    plain: list[Array] = []
    solves_again = False
    for name in sorted(plan, key=lambda name: name == "test"):
        points, sufficient = plan[name], _SUFFICIENT.get(case.states, ())
        most, keeping = (TESTED_FIELDS, at_nodes) if name == "test" else (MOST_STATES, with_states)
        rows = range(len(points))[resources.share]
        for row, record in zip(rows, ledger.lookup(points[resources.share]), strict=True):
            keeps = bool(sufficient) and row < most
            if record is None or record.kind == journal.FAILED:
                is_due = record is None or resources.retry_failed
            elif name == "test":  # which is solved again only if training points are
                is_due = keeps and record.kind == journal.SOLVED and solves_again
                is_due &= case.states != "if-affordable"
            else:
                is_due = keeps and record.kind not in sufficient
                solves_again |= is_due
            if is_due:
                (keeping if keeps else plain).append(points[row])
    return with_states, at_nodes, plain


def differentiate(case: Case, folder: RunFolder, points: Array, resources: Resources) -> None:
    """Adds the derivatives of the fields at these solved points, from their stored states."""
    ranks = resources.ranks_for(len(points))
    narrate(f"Differentiating {counted(len(points), 'field')} on {counted(ranks, 'rank')}.")
    stamp = folder.read("run.json")["stamp"]
    orders = Orders(case.model_dump_json(), stamp, 1, 0, 0, True, [], differentiates=True)
    solve_on_ranks(folder, orders, points, resources)


def _witness(case: Case, ledger: journal.Ledger) -> list[list[float]]:
    """A stored solve, to repeat before any is added: its x and y, and the spread of y."""
    keys = (key for key, record in ledger.records.items() if record.kind != journal.FAILED)
    points = np.array([np.frombuffer(key, "<f8") for key in islice(keys, SPREAD_FROM)])
    if not (earlier := solved(points, ledger, case.input_names)):
        return []
    return [part.tolist() for part in (earlier.x[0], earlier.y[0], earlier.y.std(axis=0))]


def _remember_shards(folder: RunFolder, count: int) -> None:
    """So that one of them can be run again by its number alone."""
    with folder.setting_up():
        if (run := folder.read("run.json")).get("shards", 0) < count:
            folder.write("run.json", run | {"shards": count})


def _confirm(folder: RunFolder, identity: dict[str, Any]) -> None:
    """Records that the folder's samples are what this solver gives for this case."""
    with folder.setting_up():
        run = folder.read("run.json")
        if run.get("confirmed") != (confirmation := confirmation_of(identity)):
            folder.write("run.json", run | {"identity": identity, "confirmed": confirmation})


def _orders(
    case: Case,
    folder: RunFolder,
    ledger: journal.Ledger,
    resources: Resources,
    keeping: tuple[int, int],
    witness: list[list[float]],
) -> Orders:
    proven = any(record.kind != journal.FAILED for record in ledger.records.values())
    stamp = folder.read("run.json")["stamp"]
    return Orders(
        case.model_dump_json(), stamp, resources.ranks_per_solve, *keeping, proven, witness
    )
