"""Real jobs, stopped in every way we know, lose nothing."""

import os
import resource
import signal
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted import FOLDER, HOLD, block_case, calls, data, script_case, some_are_solved
from support import cli, start, wait_until

from gradfold.cases import generate
from gradfold.cases.store.journal import JournalWriter, Ledger


def has_ended(process):
    with suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("own_launcher", [False, True])
def test_a_stopped_job_carries_on_to_the_same_data(stop, own_launcher):
    generate(script_case(train=200), "unbroken")
    HOLD.touch()
    Path("calls").unlink()
    job = (
        start("generate", "case.toml", ranks=2)
        if own_launcher
        else start("generate", "case.toml", "-n", 2)
    )
    wait_until(some_are_solved)
    family = psutil.Process(job.pid).children(recursive=True)
    job.send_signal(stop)
    assert "Traceback" not in job.communicate(timeout=120)[0]
    wait_until(lambda: all(map(has_ended, family)))
    wait_until(lambda: not FOLDER.is_solving())  # a zombie keeps its lock until its threads end
    assert not (FOLDER / "train.npz").exists()
    HOLD.unlink()
    generate("case.toml", ranks=3)
    assert np.array_equal(data(), data("unbroken"))
    # One was in flight on each rank, and one is repeated to see that nothing changed.
    assert len(calls()) <= 205 + 3


@pytest.mark.parametrize("own_launcher", [False, True])
def test_ranks_end_if_the_launchers_agent_is_killed(own_launcher):
    case = script_case(train=40)
    HOLD.touch()
    job = start("generate", case, ranks=2) if own_launcher else start("generate", case, "-n", 2)
    wait_until(some_are_solved)
    psutil.Process(job.pid).children(recursive=True)[-1].parent().kill()
    assert "Traceback" not in job.communicate(timeout=120)[0] and job.returncode
    wait_until(lambda: not FOLDER.is_solving())


def test_a_killed_job_leaves_no_process_even_if_its_launcher_hangs():
    HOLD.touch()
    job = start("generate", script_case(train=40), "-n", 2)
    wait_until(some_are_solved)
    family = psutil.Process(job.pid).children(recursive=True)
    family[0].suspend()  # mpiexec
    job.kill()
    job.communicate(timeout=120)
    wait_until(lambda: all(map(has_ended, family)))


@pytest.mark.parametrize("room", [2000, 9000])
def test_a_full_disk_loses_nothing(room):
    generate(script_case(train=300), "unbroken")
    Path("calls").unlink()
    output = cli(
        "generate",
        "case.toml",
        fails=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "Free some space" in output
    generate("case.toml", ranks=2)
    assert np.array_equal(data(), data("unbroken"))


@given(st.integers(0, 400))
def test_a_journal_cut_anywhere_keeps_its_whole_records(tmp_path_factory, length):
    folder = tmp_path_factory.mktemp("journal")
    writer = JournalWriter(folder, "stamp", None)
    ends = []
    for i in range(8):
        writer.add(np.array([float(i)]), np.zeros(1), np.zeros((1, 1)))
        (path,) = folder.iterdir()
        ends.append(path.stat().st_size)
    os.truncate(path, length)
    assert len(Ledger(folder, "stamp").records) == sum(end <= length for end in ends)


def test_a_kill_during_form_compilation_does_not_poison_the_cache():
    compiler, hold = Path("held-gcc").resolve(), HOLD.resolve()
    compiler.write_text(f'#!/bin/sh\nwhile [ -e "{hold}" ]; do sleep 0.1; done\nexec gcc "$@"\n')
    compiler.chmod(0o755)
    HOLD.touch()
    environment = os.environ | {"XDG_CACHE_HOME": str(Path("cache").resolve()), "CC": str(compiler)}
    job = start("generate", block_case(), "-n", 2, env=environment, start_new_session=True)
    wait_until(lambda: any(Path("cache").rglob("*.c")))
    for process in [*psutil.Process(job.pid).children(recursive=True), job]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    job.communicate()
    assert any(not Path(f"{path}.cached").exists() for path in Path("cache").rglob("*.c"))
    HOLD.unlink()
    cli("generate", "case.toml", "-n", 2, env=environment)
    assert len(data()) == 6
