"""Puts ranks to work on a job: ranks that we start, or those of the user's own launcher."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from numbers import Integral
from pathlib import Path
from typing import Self

import numpy as np

from gradfold.pde.toolkit import locked
from gradfold.surrogate.toolkit import Array

from ..console import progress
from ..errors import describe
from ..narration import is_verbose
from ..store.folder import RunFolder
from . import launcher
from .job import ERROR_MARK, Job, Orders

REFRESH = 0.2  # seconds between two looks at a job's progress


def require_count(value: object, option: str) -> None:
    """Refuses anything but a whole number from 1 up."""
    if not isinstance(value, Integral) or int(value) < 1:
        raise ValueError(f"{option} is {value!r}, expected a whole number, 1 or more.")


@dataclass(frozen=True)
class Resources:
    """How a job solves: on how many ranks, which share of the points, and failed ones or not.

    `needed_next` names modules that are slow to load. This process loads them while it waits.
    """

    ranks: int = 1
    ranks_per_solve: int = 1
    shard: str | None = None
    retry_failed: bool = False
    needed_next: tuple[str, ...] = ()

    @classmethod
    def asked(cls, ranks: int, ranks_per_solve: int, shard: str | None, retry_failed: bool) -> Self:
        """From the user's options. Under a launcher, the ranks are the launcher's."""
        require_count(ranks, "--ranks")
        require_count(ranks_per_solve, "--ranks-per-solve")
        launched = launcher.launched_ranks()
        if launched > 1 and ranks not in (1, launched):
            raise ValueError(
                f"-n is {ranks}, and the launcher started {launched} ranks. Leave out -n."
            )
        return cls(int(max(ranks, launched)), int(ranks_per_solve), shard, retry_failed)

    def __post_init__(self) -> None:
        if self.ranks % self.ranks_per_solve:
            raise ValueError(
                f"--ranks-per-solve is {self.ranks_per_solve}, expected a divisor of the "
                f"{self.ranks} rank(s)."
            )
        self.share  # noqa: B018  (checks the shard)

    def ranks_for(self, points: int) -> int:
        """No more than so many points can occupy, unless a launcher has started them already."""
        most = (
            self.ranks if launcher.launched_ranks() > 1 else max(points, 1) * self.ranks_per_solve
        )
        return min(self.ranks, most)

    @property
    def share(self) -> slice:
        """The points of each set that are this shard's."""
        index, _, count = str(self.shard or "0/1").partition("/")
        if not (index.isdecimal() and count.isdecimal() and int(index) <= int(count) > 0):
            raise ValueError(
                f"--shard is {self.shard!r}, expected I/N with I from 0 to N − 1, or from 1 to N. "
                "I alone serves only in a folder that has had shards."
            )
        return slice(int(index) % int(count), None, int(count))


def solve_on_ranks(folder: RunFolder, orders: Orders, points: Array, resources: Resources) -> None:
    """Returns once the points are in the folder's journals."""
    with _posted(folder, orders, points) as job:
        if launcher.launched_ranks() > 1:
            _assist(job)
        else:
            ranks = resources.ranks_for(len(points))
            _spawn(job, ranks, folder / "generate.log", resources.needed_next)


def led_by_root[Result](lead: Callable[[], Result]) -> Result:
    """Calls `lead`. Under a launcher only rank 0 does, and the others solve what it gives them.

    Collective: every rank then returns its result, or raises its error.
    """
    if launcher.launched_ranks() == 1:
        return lead()
    world = launcher.world()
    outcome: Result | ValueError | None = None
    if launcher.is_root():
        try:
            outcome = lead()
        except Exception as error:  # the others must hear of it, or they would wait for ever
            outcome = ValueError(describe(error))
    while _assist():
        pass
    shared: Result | ValueError = world.bcast(outcome)
    if isinstance(shared, ValueError):
        raise shared
    return shared


@contextmanager
def _posted(folder: RunFolder, orders: Orders, points: Array) -> Iterator[Job]:
    """A job, with its progress shown for as long as it runs."""
    job = Job(Path(tempfile.mkdtemp(prefix=".job-", dir=folder.path)).resolve())
    finished = threading.Event()

    def watch() -> None:
        with progress("Solving", len(points)) as show:
            while not finished.wait(REFRESH):
                show(sum(job.counts()[1:]))

    watcher = threading.Thread(target=watch, daemon=True)
    try:
        (job.path / "orders.json").write_bytes(json.dumps(orders._asdict()).encode())
        with (job.path / "points.npy").open("wb") as file:
            np.lib.format.write_array_header_1_0(
                file, np.lib.format.header_data_from_array_1_0(points)
            )
            file.write(points.tobytes())  # np.save would hide why a write failed
        job.report(0, 0, 0)
        if is_verbose():
            watcher.start()
        with locked(job.path / "alive"):
            yield job
    finally:
        finished.set()
        if watcher.is_alive():
            watcher.join()
        shutil.rmtree(job.path, ignore_errors=True)


def _spawn(job: Job, ranks: int, log: Path, modules: tuple[str, ...]) -> None:
    """Even one rank is a process of its own: a solver that crashes cannot take us with it."""
    command = [sys.executable, "-m", "gradfold.cases.generation.worker", str(job.path), str(ranks)]
    command.append(str(os.getpid()))
    environment = launcher.own_environment() | launcher.one_thread() | launcher.ON_THIS_MACHINE
    environment["PATH"] = os.pathsep.join(
        [str(Path(sys.executable).parent), environment.get("PATH", "")]
    )
    if ranks > 1:
        if not (mpiexec := shutil.which("mpiexec", path=environment["PATH"])):
            raise ValueError(
                "-n needs mpiexec, which is not on PATH. Run gradfold through ./in-env."
            )
        command = [mpiexec, "-n", str(ranks), *command]
    last_words: list[str] = []
    reason = None
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=environment, **pipes) as child:  # type: ignore[call-overload]
        try:
            for module in modules:
                if child.poll() is None:
                    import_module(module)
            for raw in child.stdout:
                line = raw.decode(errors="replace")
                if line.startswith(ERROR_MARK):
                    reason = json.loads(line.removeprefix(ERROR_MARK))
                elif line.strip() and not reason:
                    last_words = [*last_words[-3:], line]
                    with log.open("a", encoding="utf-8") as file:
                        file.write(line)
            child.wait()
        finally:
            child.terminate()
    if child.returncode:
        raise ValueError(
            reason
            or f"a rank ended abruptly (status {child.returncode}), perhaps for lack of memory. "
            "What was solved is kept; run the same command to carry on.\n"
            f"{''.join(last_words)}".rstrip()
        )


def _assist(job: Job | None = None) -> bool:
    """Under the user's own launcher, every rank works on the job that rank 0 gives, if any."""
    from threadpoolctl import threadpool_limits

    from .worker import work

    world = launcher.world()
    launcher.wait_for_all(world)
    if (job := world.bcast(job)) is None:
        return False
    threads = launcher.one_thread()
    os.environ.update(threads)  # for libraries yet to load
    with threadpool_limits(1 if threads else None):
        work(job, world, speak=True)
    for name in threads:
        del os.environ[name]
    return True
