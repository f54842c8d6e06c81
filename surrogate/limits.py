"""The sizes that gradfold accepts, and an early refusal of what cannot fit in memory."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MOST_INPUTS = 2_000
MOST_OUTPUTS = 1_000
MOST_SAMPLES = 2_000_000


def check_sizes(samples: int, inputs: int, outputs: int = 1) -> None:
    """Refuses more samples, inputs or outputs than the limits."""
    for count, limit, what in (
        (samples, MOST_SAMPLES, "samples"),
        (inputs, MOST_INPUTS, "inputs"),
        (outputs, MOST_OUTPUTS, "outputs"),
    ):
        if count > limit:
            raise ValueError(f"got {count:,} {what}; the limit is {limit:,}.")


def group_limits(root: Path = Path("/")) -> Iterator[int]:
    """Of each control group that this process is in: a container's, or Slurm's for its job."""
    with suppress(OSError):  # only Linux has them
        for line in (root / "proc/self/cgroup").read_bytes().decode().splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "memory" not in controllers.split(","):
                continue
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            for group in (own := Path(name.lstrip("/")), *own.parents):
                with suppress(OSError, ValueError):  # none there, or "max"
                    yield int((root / "sys/fs/cgroup" / controllers / group / file).read_bytes())


def free_memory() -> float:
    """In bytes, under the limits of the machine, the process and its control groups."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available, *(limit - used.rss for limit in group_limits())]
    if hasattr(process, "rlimit") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) >= 0:
        free.append(cap - used.vms)
    return float(min(free))


def require_memory(numbers: float, task: str, remedy: str) -> None:
    """Refuse a task that holds this many floats at once, if they cannot fit."""
    if (needed := 8 * numbers) > 2**26 and needed > (free := free_memory()):
        raise ValueError(
            f"{task} needs about {needed / 2**30:.1f} GiB of memory, and {free / 2**30:.1f} GiB "
            f"is free. {remedy}"
        )
