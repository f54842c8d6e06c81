"""What each format version wrote still opens, whole. Never change the files in formats/."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, cli

from gradfold.surrogate import Samples, errors, load


@pytest.fixture(params=sorted((ROOT / "tests/formats").iterdir()), ids=lambda path: path.name)
def stored(request):
    return Path(shutil.copytree(request.param, "stored"))


def test_models_predict_what_they_did(stored):
    test = Samples.load(stored / "run/test.npz")
    for name, result in json.loads((stored / "run/metrics.json").read_text())["surrogates"].items():
        model = load(stored / f"run/models/{name}.npz")
        assert errors(test.y, model.predict(test.x)).rl2 == pytest.approx(
            result["outputs"]["u"]["rl2"], rel=1e-5, abs=1e-9
        )
        assert np.isfinite(model.interval(test.x)).all()


def test_a_run_folder_needs_no_solve_again(stored):
    before = Samples.load(stored / "run/train.npz")
    (stored / "run/train.npz").unlink()
    assert "Solving" not in cli("generate", stored / "case.toml", "--out", stored / "run")
    assert np.array_equal(Samples.load(stored / "run/train.npz").jac, before.jac)
