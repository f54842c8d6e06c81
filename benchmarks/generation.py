"""Generation under kills, over long runs, on cheap samples, and with two ranks to a solve."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import meshio
import numpy as np
import psutil
from common import gradfold, header, row, run_parts, timed, write_case
from meshes import grid, ticks

from gradfold.surrogate import Samples

BLOCK = """
problem = {{ kind = "thermal-block", cells_per_block = {} }}
inputs.k = {{ law = "uniform", low = 0.1, high = 10, size = 16 }}
samples = {{ train = {}, test = 0 }}
surrogates.best.method = "auto"
"""


def start(case, folder, ranks):
    command = [
        sys.executable,
        "-m",
        "gradfold.cases",
        "generate",
        case,
        "--out",
        folder,
        "-n",
        str(ranks),
    ]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def kills(count=20):
    """kill -9, at random moments from start-up on, of the whole job or of one of its processes."""
    rng, landed = np.random.default_rng(0), 0
    with tempfile.TemporaryDirectory() as folder:
        case = write_case(folder, BLOCK.format(24, 25_000))
        gradfold("generate", case, "--out", f"{folder}/unbroken", "-n", 2)
        for _ in range(count):
            job = start(case, f"{folder}/broken", rng.integers(1, 4))
            time.sleep(rng.uniform(0.1, 2.2))
            landed += job.poll() is None
            with suppress(psutil.NoSuchProcess):
                family = [job, *job.children(recursive=True)]
                for process in (
                    family if rng.random() < 0.5 else [family[rng.integers(len(family))]]
                ):
                    process.kill()
            job.wait(timeout=30)
        gradfold("generate", case, "--out", f"{folder}/broken", "-n", 2)
        a, b = (Samples.load(f"{folder}/{name}/train.npz") for name in ("unbroken", "broken"))
    header("kills of a running job", "samples", "identical to an unbroken run, bit for bit")
    row(
        landed,
        f"{len(b):,}",
        all(np.array_equal(getattr(a, n), getattr(b, n)) for n in ("x", "y", "jac")),
    )


def memory():
    header("20,000 solves", "rank's memory after a quarter (MB)", "at the end (MB)")
    with tempfile.TemporaryDirectory() as folder:
        gradfold("init", "darcy", folder)
        general = Path(folder, "darcy.toml")
        general.write_text(
            general.read_text()
            .replace("size = 100", "size = 10")
            .replace("test = 1000", "test = 19700")
        )
        for name, case in (
            ("condensed path", write_case(folder, BLOCK.format(16, 20_000))),
            ("general path", general),
        ):
            job, sizes = start(case, f"{folder}/{name}", 1), []
            while job.poll() is None:
                with suppress(psutil.Error, IndexError):
                    sizes.append(job.children()[0].memory_info().rss / 1e6)
                time.sleep(0.05)
            sizes = sizes[: int(0.93 * len(sizes))]  # not its last moments, as it unloads
            row(name, sizes[len(sizes) // 4], sizes[-1])


def overhead(count=100_000):
    script = "class Free:\n    def evaluate(self, x):\n        return x[:, 0], x\n"
    text = BLOCK.format(1, count).replace(
        '{ kind = "thermal-block", cells_per_block = 1 }', '{ python = "free.py:Free" }'
    )
    header("100,000 free samples", "whole command (ms a sample)", "files")
    for ranks in (1, 2):
        with tempfile.TemporaryDirectory() as folder:
            seconds = timed(
                gradfold,
                "generate",
                write_case(folder, text, free=script),
                "--out",
                f"{folder}/run",
                "-n",
                ranks,
            )[1]
            row(f"{ranks} rank(s)", 1e3 * seconds / count, len([*Path(folder, "run").rglob("*")]))


def shared_solves(cells=59):
    text = """
    [problem]
    kind = "heat"
    mesh = "cube.msh"
    regions = { near = { conductivity = "a", source = 1.0 }, far.conductivity = "b" }
    boundaries = { top.temperature = 0.0, side.convection = { coefficient = "h", ambient = 1.0 } }
    [inputs]
    a = { law = "uniform", low = 0.1, high = 10 }
    b = { law = "uniform", low = 0.1, high = 10 }
    h = { law = "uniform", low = 0.1, high = 10 }
    [outputs]
    mean.mean = "far"
    flow.heat_flow = "top"
    [samples]
    train = 3
    test = 0
    [surrogates.best]
    method = "auto"
    """
    mesh = grid(
        [ticks([0, 1], cells)] * 3,
        lambda x, y, z: "near" if x + y < 1 else "far",
        lambda x, y, z: "top" if z == 1 else "side" if x == 0 else None,
    )
    with tempfile.TemporaryDirectory() as folder:
        meshio.gmsh.write(f"{folder}/cube.msh", mesh, "2.2")
        case = write_case(folder, text)
        for k in (1, 2):
            gradfold("generate", case, "--out", f"{folder}/{k}", "-n", k, "--ranks-per-solve", k)
        one, two = (Samples.load(f"{folder}/{k}/train.npz") for k in (1, 2))
    header("unknowns, on 1 and 2 ranks a solve", "values differ by", "gradients differ by")
    gaps = (np.abs(a - b).max() / np.abs(a).max() for a, b in ((one.y, two.y), (one.jac, two.jac)))
    row(f"{len(mesh.points):,}", *gaps)


if __name__ == "__main__":
    run_parts([kills, memory, overhead, shared_solves])
