"""Whole jobs, from a case or a table to answers."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import meshio
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import cli, write
from typer.testing import CliRunner

from gradfold.cases import run, train
from gradfold.cases.cli.main import app
from gradfold.cases.errors import describe
from gradfold.cases.tables.table import read_table
from gradfold.surrogate import Samples, load

BLOCK = """
    problem = { kind = "thermal-block", blocks = [2, 2], cells_per_block = 4 }
    inputs.k = { law = "uniform", low = 1, high = 3, size = 4 }
    samples = { train = 16, test = 50 }
    surrogates.line = { method = "active-subspace" }
    surrogates.flow = { method = "coupling-flow", augment = 2, steps = 100 }
"""


def gradfold(*arguments, fails=False):
    """As `cli`, but in this process."""
    result = CliRunner().invoke(app, [*map(str, arguments)])
    assert isinstance(result.exception, ValueError if fails else type(None)), result.exception
    return result.output + (describe(result.exception) if fails else "")


def metrics(name="case"):
    return json.loads(Path(f"runs/{name}/metrics.json").read_text())


def test_a_run_from_case_file_to_answers():
    output = cli("run", write("case.toml", BLOCK), "-n", 2)
    assert re.search(r"MSE +NRMSE % +RL2 % +RL1 %.*time", output) and "\x1b" not in output
    with np.load("runs/case/test.npz") as test:
        assert test["jac"].shape == (50, 1, 4) and test["format_version"] == 1
        miss = load("runs/case/models/flow.npz").predict(test["x"]) - test["y"]
    assert_allclose(metrics()["surrogates"]["flow"]["outputs"]["u"]["mse"], np.mean(miss**2))

    output = gradfold(
        "run", write("case.toml", BLOCK.replace('"active-subspace"', '"eigen", degree = 3'))
    )
    assert "flow is up to date" in output and "Training line" in output and "Solving" not in output

    write("points.csv", "K_4;k_3;k_2;k_1\n1,5;2;2,5;3\n")
    gradfold(
        "predict",
        "runs/case/models/flow.npz",
        "points.csv",
        "--out",
        "y.csv",
        "--gradients",
        "--interval",
        0.9,
    )
    model, x = load("runs/case/models/flow.npz"), [3, 2.5, 2, 1.5]
    expected = [model.predict(x).item(), model.interval(x)[1].item(), model.gradient(x)[0, 0, 1]]
    assert_allclose(read_table(Path("y.csv")).matching(["u", "u_high", "du/dk_2"])[0], expected)
    write("points.csv", "k_1,k_2,k_3,k_4\n1,1,1,1\n1,1,1,4\n")
    assert "line 3 (data row 2): k_4 is 4" in gradfold(
        "predict", "case.toml", "points.csv", fails=True
    )
    write("points.csv", "k_1,k_2,k_3,k_4\n1,1,1,1\n")
    assert "which this command reads" in gradfold(
        "predict", "case.toml", "points.csv", "--out", "points.csv", fails=True
    )

    # With every conductivity at 3, u = 1/3.
    assert re.search(
        r"true solve\n.*\nu .* 0\.333333", gradfold("optimise", "case.toml", "--minimise", "u")
    )
    assert "true solve" not in gradfold("calibrate", "runs/case", "--measured", "u=0.5")
    assert "Chance of u > 0.5" in gradfold("uncertainty", "runs/case", "--limit", "u=0.5")
    assert len(gradfold("suggest", "runs/case", "-n", 3).splitlines()) == 1 + 3 + 1

    shutil.rmtree("runs/case/samples")  # as when only the results are copied from a cluster
    assert "flow is up to date" in gradfold("train", "case.toml")

    write("case.toml", BLOCK.replace("high = 3", "high = 9"))
    assert "case.toml is not what the models" in gradfold("uncertainty", "case.toml", fails=True)
    assert "case.toml is not what the models" in gradfold("status", "case.toml")
    assert "expected error" in gradfold("uncertainty", "runs/case")


@pytest.fixture
def trained_table():
    gradfold("init", "data")
    gradfold("train", "data.csv", "--method", "eigen")


@pytest.mark.usefixtures("trained_table")
def test_a_result_replaces_only_an_earlier_result():
    for _ in range(2):
        gradfold("suggest", "runs/data", "--out", "next.csv")
    for options in (["--gradients"], []):
        gradfold("predict", "runs/data", "next.csv", "--out", "solved.csv", *options)
    kept = {name: Path(name).read_bytes() for name in ("data.csv", "data.toml", "solved.csv")}
    for command in (
        "predict runs/data next.csv --out data.csv",
        "predict runs/data next.csv --out runs/data/train.npz",
        "suggest runs/data --out solved.csv",
        "export runs/data --out data.toml",
    ):
        assert "Name another file" in gradfold(*command.split(), fails=True)
    assert kept == {name: Path(name).read_bytes() for name in kept}


@pytest.mark.usefixtures("trained_table")
def test_a_tables_folder_gathers_its_methods_and_no_other_table():
    assert "eigen is up to date" in gradfold("train", "data.csv", "--method", "active-subspace")
    assert metrics("data")["best"] == "eigen"
    gradfold("train", "data.csv", "--method", "active-subspace", "--train", 40)
    assert [*metrics("data")["surrogates"]] == ["active-subspace"]
    write("data.csv", Path("data.csv").read_text().replace("lift", "drag"))
    assert "is not what the models" in gradfold("sensitivity", "data.csv", fails=True)
    assert "changed: outputs" in gradfold("train", "data.csv", fails=True)


@pytest.mark.usefixtures("trained_table")
def test_questions_stay_near_the_data_and_keep_every_condition():
    write("far.csv", "angle,camber,mach\n0.1,0.02,0.9\n")
    assert "far outside the training" in gradfold("predict", "runs/data", "far.csv", fails=True)
    best = ["optimise", "runs/data", "--maximise", "lift", "--where"]
    assert "far outside the training" in gradfold(*best, "mach=0.95", fails=True)
    assert re.search(r"mach +0\.3\n", gradfold(*best, "mach<=0.3", "--where", "Mach<=0.5"))
    both = gradfold("uncertainty", "runs/data", "--limit", "lift=1", "--limit", "lift=2")
    assert "lift > 1" in both and "lift > 2" in both


def test_until_adds_solves_up_to_its_budget():
    case = write("case.toml", BLOCK.rsplit("surrogates", 1)[0])
    result = run(case, until="0.001%", budget=30)
    assert result.target_met is False and result.samples.train == 30
    result = run(case, until="99%")
    assert result.target_met is True and len(Samples.load("runs/case/train.npz")) == 30


def test_a_sweep_reports_mean_and_deviation():
    text = (
        BLOCK.rsplit("surrogates", 1)[0]
        + "sweep = { train = [8, 12], n_features = [1, 2], repeats = 3 }"
    )
    assert gradfold("run", write("case.toml", text)).count("±") == 4 * 7
    assert all(len({*row["rl2"]}) == 3 for row in metrics()["sweep"])


def test_a_table_of_the_paper_is_rebuilt_and_resumed(monkeypatch):
    from gradfold.cases.generation.ranks import Resources
    from gradfold.cases.paper import reproduction

    monkeypatch.setattr(reproduction, "TABLES", {"table-2": reproduction.TABLES["table-2"][4:5]})
    reproduction.reproduce("table-2", 2, Path("out"), Resources(), "cpu")
    first = Path("out/table-2.md").read_text()
    assert "| PFM | RL2 |" in first and "| 16.2 | yes |" in first
    monkeypatch.setattr("gradfold.cases.training.fitting.Study.fit", None)
    reproduction.reproduce("Table 2", 2, Path("out"), Resources(), "cpu")
    assert Path("out/table-2.md").read_text() == first


def test_solve_writes_fields_whose_sensitivities_add_up():
    gradfold("solve", write("case.toml", BLOCK), "--at", "k_1=2.0")
    fields = meshio.read("runs/case/solution.vtu")
    assert_allclose(fields.point_data["state"], (1 - fields.points[:, 1]) / 2, atol=1e-12)
    assert_allclose(fields.cell_data["d u / d conductivity, per volume"][0], -0.25)
    assert Path("runs/case/solution.png").exists()


def hostile_table():
    x = np.random.default_rng(0).random((30, 2))
    rows = np.column_stack([x, x[:, 0] + x[:, 1] ** 2, np.ones(30), 2 * x[:, 1]])
    np.savetxt(
        "runs.csv",
        rows,
        delimiter=",",
        comments="",
        header="=1+1,$\\bad$,<script>,d<script>/d=1+1,d<script>/d$\\bad$",
    )


def test_a_table_trains_and_answers_without_the_solver():
    hostile_table()
    Path("site").mkdir()
    write(
        "site/sitecustomize.py",
        "import sys; sys.modules.update(dolfinx=None, mpi4py=None, petsc4py=None)",
    )
    bare = {"env": os.environ | {"PYTHONPATH": "site"}}
    cli("train", "runs.csv", "--train", 20, **bare)
    assert metrics("runs")["surrogates"]["auto"]["outputs"]["<script>"]["rl2"] < 1e-3
    assert "<script" not in Path("runs/runs/report.html").read_text()
    assert cli("predict", "runs/runs", "runs.csv", **bare).startswith("'=1+1,")
    assert "expected error" in cli("sensitivity", "runs/runs", **bare)
    cli("export", "runs/runs", **bare)
    assert "conda-forge" in cli("generate", "thermal-block", fails=True, **bare)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("width", [500, 1400])
def test_the_report_in_a_browser(width):
    hostile_table()
    train("runs.csv")
    probe = """<script>addEventListener("load", () => { document.title = JSON.stringify([
        [...document.images].filter(image => image.naturalWidth).length, document.scripts.length,
        document.documentElement.scrollWidth <= innerWidth,
        performance.getEntriesByType("resource").length,
        document.querySelector("#verdict").innerText.startsWith("<" + "script> is predicted")
    ]) })</script>"""
    page = Path(write("page.html", Path("runs/runs/report.html").read_text() + probe)).resolve()
    quiet = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update disable-sync"
    )
    flags = [f"--{flag}" for flag in quiet.split() + ["no-sandbox"] * (os.geteuid() == 0)]
    command = [
        "chromium",
        *flags,
        "--user-data-dir=profile",
        f"--window-size={width},900",
        "--dump-dom",
        page.as_uri(),
    ]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    assert json.loads(re.search("<title>(.*)</title>", dom)[1]) == [4, 1, True, 0, True]


@pytest.mark.skipif(sys.platform != "linux", reason="address-space limits")
def test_what_cannot_fit_in_memory_is_refused_at_once():
    import resource

    text = (
        'problem = { kind = "function", name = "u2" }\nsamples.train = 1_000_000\n'
        'inputs.x = { law = "normal", size = 500 }'
    )
    output = cli(
        "run",
        write("case.toml", text),
        fails=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31)),
    )
    assert "GiB of memory" in output and not Path("runs").exists()
