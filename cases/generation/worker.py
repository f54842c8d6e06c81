"""A rank's work: take points, solve them, write each down. Never loads torch."""

import json
import signal
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from gradfold.pde import SolveError
from gradfold.surrogate.storage import read_arrays, write_arrays
from gradfold.surrogate.toolkit import Array

from ..errors import describe
from ..spec.schema import Case
from ..store import journal
from ..store.folder import RunFolder
from ..store.slopes import FieldSlopes
from . import launcher
from .job import ERROR_MARK, GIVE_UP_AFTER, Job, Orders
from .keeping import Keeping
from .simulator import Simulator

if TYPE_CHECKING:
    from gradfold.pde import AdjointModel

# How far a repeated solve may differ. Ours converge tightly; an outside solver may stop early.
OWN_TOLERANCE, OUTSIDE_TOLERANCE = 1e-6, 1e-3
ROUNDING = 1e-13  # of the largest output: one that is zero by symmetry holds nothing else
# A batch of points lasts this long for each group of ranks, so the job's lock is rarely asked for,
BATCH_SECONDS = 0.025
# and is at most this share of a group's remaining points, so that all groups finish together.
BATCH_SHARE = 0.25


class Worker:
    """Collective on `world`, which is None without MPI."""

    def __init__(self, job: Job, world: Any) -> None:
        self._job = job
        self._orders = orders = Orders(**json.loads((job.path / "orders.json").read_bytes()))
        self._points = np.load(job.path / "points.npy", mmap_mode="r")
        shared = orders.ranks_per_solve > 1
        self._group: Any = world.Split(world.rank // orders.ranks_per_solve) if shared else None
        self._leads = self._group is None or self._group.rank == 0
        self._groups = world.size // orders.ranks_per_solve if world else 1
        case = Case.model_validate_json(orders.case)
        self._simulator = Simulator(case, self._group)
        self._slopes = FieldSlopes(RunFolder(job.path.parent)) if orders.differentiates else None
        self._state_kind, declined = journal.STATE_DECLINED, None
        if orders.with_states or orders.at_nodes:
            keeping = Keeping.of(case, self._simulator)
            keeping.require(case)
            self._state_kind, _, declined = keeping
        self._journal = journal.JournalWriter(
            job.path.parent / "samples", orders.stamp, self._simulator.output_names, declined
        )
        if not world or world.rank < orders.ranks_per_solve:
            self._confirm_unchanged()
            self._record_mesh()
        if world and orders.witness:  # nothing new is written until the old is confirmed
            launcher.wait_for_all(world)

    def _confirm_unchanged(self) -> None:
        """Repeats a stored solve, so that samples of two different simulators never mix."""
        simulator = self._simulator
        ours = simulator.model is not None
        if not self._orders.witness or simulator.noisy or not (ours or len(self._points)):
            return
        x, y, spread = map(np.array, self._orders.witness)
        now = simulator.evaluate(x)[0]
        tolerance = OWN_TOLERANCE * np.abs(y) + ROUNDING * np.abs(y).max()
        tolerance += (OWN_TOLERANCE if ours else OUTSIDE_TOLERANCE) * spread
        if now.shape != y.shape or (np.abs(now - y) > tolerance).any():
            cause = (
                "A file that it reads may have been edited, or gradfold corrected since then"
                if ours
                else "If it is random by design, give it the attribute noisy = True"
            )
            raise ValueError(
                f"the simulator now gives {now.tolist()} where it gave {y.tolist()}, so it has "
                f"changed, and the stored samples are not its own. {cause}. To solve afresh, give "
                "another --out, or add --restart, which keeps the old results in a subfolder."
            )

    def _record_mesh(self) -> None:
        """For the report, which must not need dolfinx."""
        path, model = self._job.path.parent / "mesh.npz", self._simulator.model
        if model is None or not self._leads:
            return
        stored = read_arrays(path) if path.exists() else {}
        new: dict[str, Any] = {}
        if "points" not in stored and not self._group:
            new |= _mesh_arrays(model, self._simulator.columns)
        if "field_names" not in stored:
            new |= _random_field_arrays(model)
        if new:
            write_arrays(path, stored | new)

    def run(self) -> None:
        """Solves the job's points until none is left."""
        solved = failed = 0
        wanted = 1
        while indices := self._take(solved, failed, wanted):
            started = time.monotonic()
            solved = sum(self._work_on(np.array(self._points[i]), i) for i in indices)
            failed = len(indices) - solved
            rate = len(indices) / (time.monotonic() - started + 1e-9)
            by_time = BATCH_SECONDS * self._groups * rate
            by_share = BATCH_SHARE * (len(self._points) - indices.stop) / self._groups
            wanted = max(1, int(min(by_time, by_share, 2 * wanted if solved else 1)))
        (self._slopes.journal if self._slopes else self._journal).sync()

    def _take(self, solved: int, failed: int, wanted: int) -> range:
        indices = range(0)
        if self._leads:
            counts = self._job.report(solved, failed, wanted)
            if counts.solved or self._orders.proven or counts.failed < GIVE_UP_AFTER:
                indices = range(counts.taken, min(counts.taken + wanted, len(self._points)))
        return self._group.bcast(indices) if self._group else indices

    def _work_on(self, x: Array, index: int) -> bool:
        """Returns whether it succeeded."""
        orders, simulator = self._orders, self._simulator
        if self._slopes:
            assert simulator.model is not None
            return self._slopes.add(simulator.model, simulator.columns, x) is not None
        kind = self._state_kind if index < orders.with_states else journal.SOLVED
        if 0 <= index - orders.with_states < orders.at_nodes:
            kind = kind if self._state_kind == journal.STATE_DECLINED else journal.AT_NODES
        try:
            y, jac, kept = self._solved(x, kind)
        except SolveError as error:
            if self._leads:
                self._journal.add_failure(x, str(error))
            return False
        if self._leads:
            self._journal.add(x, y, jac, kind, kept)
        return True

    def _solved(self, x: Array, kind: bytes) -> tuple[Array, Array, Array | None]:
        simulator = self._simulator
        if simulator.model is None or kind in (journal.SOLVED, journal.STATE_DECLINED):
            return *simulator.evaluate(x), None
        y, jac, vectors = simulator.solve(x, for_basis=kind in journal.FOR_BASIS)
        return (
            y,
            jac,
            simulator.model.nodes.values(vectors[0]) if kind == journal.AT_NODES else vectors,
        )


def _mesh_arrays(model: AdjointModel, case_columns: Any) -> dict[str, Any]:
    nodes = model.nodes
    cells, columns = nodes.regions().nonzero()
    return {
        "points": nodes.points,
        "cells": nodes.cells,
        "cell_type": nodes.cell_type,
        "regions": np.column_stack([cells, case_columns[columns]]),
    }


def _random_field_arrays(model: AdjointModel) -> dict[str, Any]:
    from gradfold.pde.toolkit import expansions_of

    if not (expansions := expansions_of(model.problem)):
        return {}
    return {
        "field_names": [expansion.law.field for expansion in expansions],
        "field_modes": [expansion.count for expansion in expansions],
        "field_kept": [expansion.kept for expansion in expansions],
        "field_resolved": [expansion.resolved() for expansion in expansions],
    }


def work(job: Job, world: Any, speak: bool) -> None:
    """An error on any rank ends them all, and only the first rank to meet one tells of it."""
    try:
        Worker(job, world).run()
    except Exception as error:
        if not job.first_to_fail():
            time.sleep(5)  # the first one's abort will come sooner
        elif speak:
            print(f"error: {describe(error)}", file=sys.stderr)
        else:
            print(f"\n{ERROR_MARK}{json.dumps(describe(error))}", flush=True)
        launcher.stop_all(1)
    if world:
        launcher.wait_for_all(world)


def main(job: str, ranks: str, coordinator: str) -> None:
    """The entry point of a worker that the coordinator starts."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # all that is solved is written already
    if launcher.is_root():
        launcher.follow(int(coordinator))
    try:
        world = launcher.world() if int(ranks) > 1 else None
    except ValueError as error:
        print(f"{ERROR_MARK}{json.dumps(str(error))}", flush=True)
        sys.exit(1)
    work(Job(Path(job)), world, speak=False)


if __name__ == "__main__":
    main(*sys.argv[1:])
