"""Where users run: Windows, Slurm, and file systems without locks."""

import errno
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli, write

from gradfold import cases
from gradfold.surrogate.limits import group_limits

CASE = """
    problem = { kind = "function", name = "u2" }
    inputs.x = { law = "uniform", low = 0, high = 1, size = 2 }
    samples = { train = 50, test = 0 }
    surrogates.line.method = "active-subspace"
"""
STEP = {
    "SLURM_JOB_ID": "7",
    "SLURM_NODELIST": "node1",
    "SLURM_TASKS_PER_NODE": "4",
    "SLURM_NNODES": "1",
}
SHELL = STEP | {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_PTY_PORT": "1"}
# psutil has a module of its own for each system, and only Linux's needs `resource`.
AS_ON_WINDOWS = "import psutil, sys; sys.modules.update(fcntl=None, resource=None)"
WITHOUT_FLOCK = """
    import fcntl
    def flock(*_): raise OSError({}, "no locks")
    fcntl.flock = flock
"""


def with_start_up(code):
    """An environment in which every Python process runs this first."""
    Path("site").mkdir()
    write("site/sitecustomize.py", code)
    return os.environ | {"PYTHONPATH": os.pathsep.join([str(Path("site").resolve()), *sys.path])}


def test_a_study_needs_no_unix_module_and_no_wide_code_page():
    environment = with_start_up(AS_ON_WINDOWS) | {"PYTHONIOENCODING": "cp1252"}
    output = cli("run", write("case.toml", CASE), env=environment)
    assert "─────" in output
    assert "─────" in cli("sensitivity", "case.toml", env=environment)


@pytest.mark.parametrize("error", [errno.ENOSYS, errno.ENOLCK])
def test_without_flock_a_second_job_is_refused_and_a_killed_one_blocks_nothing(error):
    environment = with_start_up(WITHOUT_FLOCK.format(error))
    hold = "from gradfold.cases.store.folder import *\n"
    hold += "with RunFolder(Path('runs/case')).held(): input('held')"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold], env=environment, **pipes) as first:
        assert first.stdout.read(4) == b"held"
        Path("runs/case/.job-of-the-first").mkdir()
        assert "another job" in cli(
            "generate", write("case.toml", CASE), env=environment, fails=True
        )
        assert "another job" in cli(
            "generate", "case.toml", "--shard", "0/2", env=environment, fails=True
        )
        assert Path("runs/case/.job-of-the-first").exists()
        first.kill()
    assert "50 of 50" in cli("generate", "case.toml", "-n", 2, env=environment)


@pytest.mark.parametrize("variables", [STEP, SHELL])
def test_own_ranks_start_inside_an_allocation_that_has_no_srun(variables):
    assert "on 2 ranks" in cli(
        "generate", write("case.toml", CASE), "-n", 2, env=os.environ | variables
    )


def test_a_shell_with_a_terminal_is_no_launch_and_a_later_task_is(monkeypatch):
    ask = [
        sys.executable,
        "-c",
        "from gradfold.cases.generation.launcher import *; exit(launched_ranks())",
    ]
    for name, value in (SHELL | {"PMI_SIZE": "4", "PMI_RANK": "0"}).items():
        monkeypatch.setenv(name, value)
    in_terminal = f"import os, pty; exit(os.waitstatus_to_exitcode(pty.spawn({ask})))"
    quiet = {"stdin": subprocess.DEVNULL, "start_new_session": True}
    assert subprocess.run([sys.executable, "-c", in_terminal], **quiet).returncode == 1
    assert subprocess.run(ask, **quiet).returncode == 4


def test_part_of_a_job_array_can_be_submitted_again():
    write("apptainer", '#!/bin/sh\nshift 2\nexec "$@"\n')
    Path("apptainer").chmod(0o755)

    def task(number, first, last, count):
        array = zip(("ID", "MIN", "MAX", "COUNT"), (number, first, last, count), strict=True)
        variables = {f"SLURM_ARRAY_TASK_{name}": str(value) for name, value in array}
        environment = os.environ | variables | {"PATH": f"{Path.cwd()}:{os.environ['PATH']}"}
        command = ["bash", ROOT / "containers/slurm.sbatch", write("case.toml", CASE)]
        subprocess.run(command, env=environment, check=True)

    task(0, 0, 9, 10)
    task(7, 3, 7, 2)
    assert cases.generate("case.toml", shard="0").sets["train"].solved == 10


@pytest.mark.parametrize(
    ("membership", "folder", "file"),
    [
        ("0::/slurm/job_7/step_0", "", "memory.max"),
        ("3:cpu:/\n4:memory:/slurm/job_7/step_0", "memory", "memory.limit_in_bytes"),
    ],
)
def test_the_memory_limit_of_a_slurm_job_is_found(membership, folder, file):
    step = Path("sys/fs/cgroup", folder, "slurm/job_7/step_0")
    for path in (step, Path("proc/self")):
        path.mkdir(parents=True)
    Path("proc/self/cgroup").write_text(membership)
    (step / file).write_text("max\n")
    (step.parent / file).write_text("4096\n")
    assert np.array_equal([*group_limits(Path())], [4096])
