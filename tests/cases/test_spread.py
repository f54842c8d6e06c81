"""Runs stop, rank and report by the error over the output's standard deviation."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ROOT, write
from typer.testing import CliRunner

from gradfold.cases.cli.main import app
from gradfold.cases.report.summary import sweep_table
from gradfold.cases.spec.loading import read_case
from gradfold.cases.store.folder import RunFolder
from gradfold.cases.store.metrics import Metrics
from gradfold.cases.training.fitting import Study
from gradfold.surrogate import Samples, load

SIMULATORS = """
    import numpy as np

    class Rough:
        output_names = ("T",)

        def __init__(self, zero):
            self.zero = zero

        def evaluate(self, x):
            rates = 1.5 * np.arange(1, 9)
            waves, slopes = np.sin(rates * x), rates * np.cos(rates * x)
            return self.zero + waves.sum(1)[:, None], slopes[:, None]

    class Fragile:
        output_names = ("T",)

        def evaluate(self, x):
            if (x[:, 0] > 0.5).any():
                raise RuntimeError("diverged")
            return np.sin(3 * x).sum(1)[:, None], 3 * np.cos(3 * x)[:, None]
"""


def gradfold(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def lead(folder):
    verdict = Path(folder, "report.html").read_text().split('id="verdict"')[1].split("</p>")[0]
    return " ".join(re.sub("<.*?>", "", verdict).split())


def test_until_does_in_kelvin_as_in_celsius():
    write("simulators.py", SIMULATORS)
    rounds, scores = [], []
    for name, zero in (("celsius", 0.0), ("kelvin", 273.15)):
        text = f"""
            problem = {{ python = "simulators.py:Rough", arguments = {{ zero = {zero} }} }}
            inputs.x = {{ law = "uniform", low = -1, high = 1, size = 8 }}
            samples = {{ train = 20, test = 100 }}
            surrogates.line.method = "active-subspace"
        """
        said = gradfold("run", write(f"{name}.toml", text), "--until", "1%", "--budget", 22)
        assert "1 % is NOT met" in said and "no better than a constant" in lead(f"runs/{name}")
        rounds.append(re.findall("With .*", said))
        scores.append(metrics(f"runs/{name}")["surrogates"]["line"]["outputs"]["T"])
    assert rounds[0] == rounds[1] and len(rounds[0]) == 2
    assert lead("runs/celsius") == lead("runs/kelvin")
    for key in ("error_of_spread", "expected_of_spread"):
        assert_allclose(scores[1][key], scores[0][key], rtol=0.01)
    assert scores[1]["rl2"] < 1 < 80 < scores[1]["error_of_spread"]
    expected = re.search(r"expected error (\d+) % of the spread", gradfold("status", "runs/kelvin"))
    assert_allclose(float(expected[1]), scores[1]["expected_of_spread"], rtol=0.05)


def test_an_output_far_from_zero_counts_in_the_choice_of_the_best():
    def result(temperature, flux):
        outputs = {
            "T": {"expected_of_spread": temperature, "expected_rl2": temperature / 300},
            "q": {"expected_of_spread": flux, "expected_rl2": flux},
        }
        common = {"key": "", "method": "auto", "seconds": 1, "notes": [], "uses_equations": False}
        return common | {"outputs": outputs}

    assert Metrics(surrogates={"a": result(95, 1), "b": result(2, 2)}).best_learned == "b"


def test_until_counts_failed_solves_and_only_the_training_ones_shape_the_model():
    write("simulators.py", SIMULATORS)
    text = """
        problem.python = "simulators.py:Fragile"
        inputs.x = { law = "uniform", low = -1, high = 1, size = 2 }
        samples = { train = 20, test = 40 }
        surrogates.line.method = "active-subspace"
    """
    said = gradfold("run", write("case.toml", text), "--until", "0.01%", "--budget", 24)
    assert "With 15 solves (and 5 that failed)" in said and "budget of 24 solves is spent" in said
    study = Study.open(read_case(Path("case.toml")), RunFolder(Path("runs/case")))
    assert len(study.failed) == 24 - len(study.train) < len(study.failures)
    caveat = load("runs/case/models/line.npz").caveats[-1]
    assert "fail" in caveat
    for shown in (said, gradfold("status", "runs/case"), Path("runs/case/report.html").read_text()):
        assert caveat in shown.replace("&#39;", "'")


@pytest.mark.parametrize(("keys", "rows"), [("train = 12", [2]), ('test = "more.csv"', [2, 17])])
def test_a_tables_failed_test_rows_shape_no_model(keys, rows):
    x = np.random.default_rng(0).random((40, 2))
    table = np.column_stack([x, x.sum(axis=1)])
    table[[2, 17, 25], 2] = np.nan
    for name, part in (("runs.csv", table[:20]), ("more.csv", table[20:])):
        np.savetxt(name, part, delimiter=",", header="a,b,y", comments="")
    text = f'data = {{ file = "runs.csv", inputs = ["a", "b"], outputs = ["y"], {keys} }}'
    study = Study.open(read_case(Path(write("case.toml", text))), RunFolder(Path()))
    assert np.array_equal(study.failed, x[rows])


def test_the_report_is_written_when_nearly_every_run_fails():
    x = np.random.default_rng(0).random((400, 2))
    x[:5], x[5:10] = 0.02 * x[:5], 1 - 0.02 * x[5:10]  # only two small corners succeed
    y = np.where(np.arange(400) < 10, x.sum(axis=1), np.nan)
    table = np.column_stack([x, y, np.ones_like(x)])
    np.savetxt("runs.csv", table, delimiter=",", header="a,b,y,dy/da,dy/db", comments="")
    gradfold("train", "runs.csv", "--method", "active-subspace")
    page = Path("runs/runs/report.html").read_text()
    assert "too few to answer from" in page and "Failed solves" in page


def test_a_released_folder_gains_the_errors_of_the_spread_without_a_refit():
    shutil.copytree(ROOT / "tests/formats/version-1/table", ".", dirs_exist_ok=True)
    train, test = Samples.load("run/train.npz"), Samples.load("run/test.npz")
    old = metrics("run")["surrogates"]["line"]["outputs"]["y"]
    expected = old["expected_rl2"] * np.sqrt(np.mean(train.y**2)) / train.y.std()
    assert f"expected error {expected:.2g} % of the spread" in gradfold("status", "run")
    assert "line is up to date" in gradfold("train", "case.toml", "--out", "run")
    new = metrics("run")["surrogates"]["line"]["outputs"]["y"]
    assert_allclose(new["expected_of_spread"], expected)
    assert_allclose(new["error_of_spread"], 100 * np.sqrt(old["mse"]) / test.y.std())


def test_a_released_sweep_is_kept_beside_new_rows():
    text = """
        problem = { kind = "function", name = "u2" }
        inputs.x = { law = "uniform", low = 0, high = 1, size = 2 }
        samples = { train = 10, test = 20 }
        surrogates.line.method = "active-subspace"
        sweep = { train = [8], repeats = 2 }
    """
    gradfold("run", write("case.toml", text))
    stored = Path("runs/case/sweep.json")
    stored.write_text(re.sub(r'"\w+_of_spread": \[.*?\],', "", stored.read_text(), flags=re.S))
    gradfold("run", write("case.toml", text.replace("[8]", "[8, 12]")))
    header, (old, new) = sweep_table(Metrics.read(RunFolder(Path("runs/case"))).sweep)
    column = header.index("error, % of spread")
    assert old[column] is None and "±" in new[column] and "±" in old[header.index("RL2 %")]
    assert "Error against sample count" in Path("runs/case/report.html").read_text()


@pytest.mark.parametrize(("name", "has_features"), [("subspace", True), ("auto", False)])
def test_the_report_plots_features_only_where_the_model_has_some(name, has_features):
    shutil.copytree(ROOT / "tests/formats/version-1", ".", dirs_exist_ok=True)
    lines = Path("case.toml").read_text().splitlines()
    kept = [line for line in lines if "method" not in line or line.startswith(name)]
    said = gradfold("train", write("case.toml", "\n".join(kept)), "--out", "run")
    assert f"{name} is up to date" in said
    page = Path("run/report.html").read_text()
    assert ("against the features" in page) == has_features
    assert ("against its leading direction" in page) != has_features


@pytest.mark.parametrize(("high", "has_curve"), [(2.0, True), (1.001, False)])
def test_only_a_model_that_needs_more_samples_gets_a_learning_curve(high, has_curve):
    text = f"""
        problem = {{ kind = "function", name = "u2" }}
        inputs.x = {{ law = "uniform", low = 1, high = {high}, size = 2 }}
        samples = {{ train = 30, test = 20 }}
        surrogates.line.method = "active-subspace"
    """
    gradfold("run", write("case.toml", text))
    assert ("Error against sample count" in Path("runs/case/report.html").read_text()) == has_curve
