"""What an MPI launcher tells its processes, and how they wait and stop together."""

import os
import sys
import threading
import time
from contextlib import suppress
from functools import cache
from typing import Any, NoReturn

_SIZES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_RANKS = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID")
_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
_OF_A_LAUNCH = ("PMI_", "PMIX_", "OMPI_COMM_", "MV2_COMM_", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID")
# In a Slurm allocation, MPICH's launcher would otherwise call srun, which a container lacks.
ON_THIS_MACHINE = {"HYDRA_LAUNCHER": "fork", "HYDRA_RMK": "user"}


def _first(names: tuple[str, ...], default: int) -> int:
    return next((int(os.environ[name]) for name in names if name in os.environ), default)


def _is_slurm_shell() -> bool:
    """A shell from `srun --pty` has a step's variables, and on some sites MPI's too."""
    by_mpiexec = "MPI_LOCALNRANKS" in os.environ or "OMPI_COMM_WORLD_SIZE" in os.environ
    if by_mpiexec or "SLURM_PTY_PORT" not in os.environ or _first(_RANKS, 0):
        return False
    try:  # the tasks of an srun in that shell inherit its variables, but not its terminal
        os.close(os.open(os.ctermid(), os.O_RDONLY))
    except OSError:
        return False
    return True


def launched_ranks() -> int:
    """How many ranks mpiexec or srun started; 1 without a launcher."""
    if _is_slurm_shell():
        for name in os.environ.keys() - own_environment().keys():
            del os.environ[name]  # or MPI would wait for the step's other tasks
    # A step's variables alone are no launch. But a later task must not run the job once more.
    is_task = "PMIX_RANK" in os.environ or _first(_RANKS, 0) > 0
    return _first((*_SIZES, *["SLURM_STEP_NUM_TASKS"] * is_task), 1)


def is_root() -> bool:
    """Whether this process is rank 0, or runs alone."""
    return launched_ranks() == 1 or _first(_RANKS, 0) == 0


def own_environment() -> dict[str, str]:
    """For a child that must not take itself for one of the launcher's ranks."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_OF_A_LAUNCH)}


def one_thread() -> dict[str, str]:
    """The settings that give a rank one thread; none if the user has chosen a number."""
    return {} if any(name in os.environ for name in _THREADS) else dict.fromkeys(_THREADS, "1")


def _end_with(parent: int) -> None:
    """If the launcher's own agent is killed, nothing stops its ranks, and they wait for ever."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def follow(coordinator: int) -> None:
    """Ends this rank once the process that started the job has gone.

    Any mpiexec and agent between the two are killed, since they might hang with the other ranks
    alive. Without those, the sign is the end of our standard input, which the coordinator holds.
    """
    import psutil

    lifeline, ancestors = os.dup(0), psutil.Process().parents()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Windows has no mpiexec of ours, and goes on naming a parent that has ended.
    pids = [process.pid for process in ancestors if psutil.POSIX]
    between = ancestors[: pids.index(coordinator)] if coordinator in pids else []

    def watch() -> None:
        if between:
            with suppress(psutil.NoSuchProcess):
                while between[-1].ppid() == coordinator:
                    time.sleep(0.1)
        else:
            os.read(lifeline, 1)
        for process in reversed(between):
            with suppress(psutil.NoSuchProcess):
                process.kill()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@cache
def world() -> Any:
    """COMM_WORLD, once it is seen to agree with the launcher."""
    threading.Thread(target=_end_with, args=[os.getppid()], daemon=True).start()
    from mpi4py import MPI

    if MPI.COMM_WORLD.size != launched_ranks():
        raise ValueError(
            f"the launcher started {launched_ranks()} ranks, but the MPI library sees "
            f"{MPI.COMM_WORLD.size}: they are of different MPIs. Use gradfold's -n, the mpiexec of "
            "gradfold's environment, or `srun --mpi=pmi2`."
        )
    return MPI.COMM_WORLD


def wait_for_all(comm: Any) -> None:
    """A barrier that sleeps, where MPI's own would spin a core."""
    request = comm.Ibarrier()
    while not request.Test():
        time.sleep(0.01)


def stop_all(status: int) -> NoReturn:
    """Ends this rank and all others. The reason has been given, so MPI's own words are muted."""
    sys.stdout.flush()
    sys.stderr.flush()
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.COMM_WORLD.size > 1:
        time.sleep(0.2)  # lets the launcher pass our last words on
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        mpi.COMM_WORLD.Abort(status)
    os._exit(status)
