"""What each release stored still opens, whole. Never change the files in formats/.

answers.npz holds what that release itself answered, under "the model's file:the question".
"""

import json
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from c_code import assert_c_agrees
from numpy.testing import assert_allclose
from support import ROOT, cli, write

from gradfold.cases import generate, run, train
from gradfold.cases.spec.identity import changes, identity_of
from gradfold.cases.spec.loading import read_case
from gradfold.surrogate import Samples, load
from gradfold.surrogate.storage import Format, Stored, read_tree, write_tree

RELEASED = ROOT / "tests/formats/version-1"
MODELS = sorted(str(path.relative_to(RELEASED)) for path in RELEASED.glob("**/models/*.npz"))
RELEASED_TAGS = """
    Augment Beta BoxCox Calibration Chain CouplingLayer ErrorBound FieldModel Flow Galerkin
    Independent InverseFlow Join Kernel Linear LogNormal LogUniform Mean Monomials Network Normal
    Perturbed Polynomial Scale SoftMaximum Spectrum Squash Surrogate Table Triangular
    TruncatedNormal Uniform Warp
"""


@pytest.fixture
def log(caplog):
    caplog.set_level("INFO", "gradfold")
    return caplog


def copied(name):
    shutil.copytree(RELEASED / name, ".", dirs_exist_ok=True)


def edit(file, old, new):
    assert old in Path(file).read_text()
    write(file, Path(file).read_text().replace(old, new))


def test_every_released_kind_has_a_fixture():
    trees = "".join(str(np.load(RELEASED / name)["tree"]) for name in MODELS)
    assert set(re.findall(r'"kind": "(\w+)"', trees)) == set(RELEASED_TAGS.split())


@pytest.mark.parametrize("name", MODELS)
def test_models_answer_what_they_did(name):
    with np.load(RELEASED / "answers.npz") as file:
        answers = {key.partition(":")[2]: file[key] for key in file if key.startswith(f"{name}:")}
    x = answers.pop("x")
    load(RELEASED / name).save("again.npz")
    assert_c_agrees(load("again.npz"), x)
    for model in (load(RELEASED / name), load("again.npz")):
        for question, expected in answers.items():
            answer = getattr(model, question)
            tolerance = 1e-9 * np.abs(expected).max()
            assert_allclose(answer(x) if callable(answer) else answer, expected, atol=tolerance)


@pytest.mark.parametrize("name", [".", "heat", "elasticity", "script"])
def test_a_run_folder_keeps_its_solves_and_takes_more(name, log):
    copied(name)
    before = Samples.load("run/train.npz")
    Path("run/train.npz").unlink()
    edit("case.toml", f"train = {len(before)}", f"train = {len(before) + 2}")
    generate("case.toml", "run")
    assert "Solving 2 samples" in log.text
    assert np.array_equal(Samples.load("run/train.npz").jac[:-2], before.jac)


def test_a_reduced_basis_is_built_again_from_the_stored_states(log):
    copied("heat")
    edit("case.toml", '"reduced-basis"', '"reduced-basis", tolerance = 1e-9')
    run("case.toml", "run")
    assert "Training reduced" in log.text and "Solving" not in log.text
    test = Samples.load("run/test.npz")
    assert_allclose(load("run/models/reduced.npz").predict(test.x), test.y, rtol=1e-7)


def test_released_models_are_still_up_to_date(log):
    copied("heat")
    assert train("case.toml", "run").best == "reduced"
    assert log.text.count("is up to date") == 2


def test_a_tables_folder_takes_another_method(log):
    copied("table")
    train("runs.csv", "run", train=11, method="eigen")
    assert "line is up to date" in log.text and "Training eigen" in log.text


@pytest.mark.parametrize("more", [0, 2])
def test_samples_of_a_misread_mesh_open_but_are_never_taken_for_new_ones(more):
    copied("misread")
    journals = {path: path.read_bytes() for path in Path("run/samples").iterdir()}
    assert "expected error" in cli("status", "run")
    edit("case.toml", "train = 8", f"train = {8 + more}")
    with pytest.raises(ValueError, match="has changed"):
        generate("case.toml", "run")
    assert journals == {path: path.read_bytes() for path in Path("run/samples").iterdir()}


def test_smooth_peaks_do_not_mix_with_true_ones(log):
    copied("peak")
    edit("case.toml", "train = 8", "train = 9")
    with pytest.raises(ValueError, match=r"outputs\.peak\.power, which was 32"):
        generate("case.toml", "run")
    edit("case.toml", 'max = "all"', 'max = "all", power = 32')
    generate("case.toml", "run")
    assert "Solving 1 sample on" in log.text


def test_a_setting_that_a_folder_predates_has_its_default():
    stored = json.loads((RELEASED / "heat/run/run.json").read_text())["identity"]
    today = identity_of(read_case(RELEASED / "heat/case.toml"))
    del stored["problem"]["stabilise"], stored["problem"]["regions"]["far"]["source"]
    assert changes(stored, today) == []
    stored["problem"]["stabilise"] = False
    assert changes(stored, today) == ["problem.stabilise"]


def test_files_of_a_newer_release_say_upgrade():
    copied("table")
    for name, opening in (("run/train.npz", Samples.load), ("run/models/line.npz", load)):
        np.savez(name, **dict(np.load(name)) | {"format_version": 99})
        with pytest.raises(ValueError, match="Upgrade gradfold"):
            opening(name)
    np.savez("new.npz", tree='{"kind": "Novelty"}')
    with pytest.raises(ValueError, match=r"'Novelty'.*upgrade gradfold"):
        load("new.npz")
    edit("run/run.json", '"format_version": 1', '"format_version": 99')
    assert "Upgrade gradfold" in cli("status", "run", fails=True)


def test_upgrades_run_from_the_stored_version_on():
    kind = Format((lambda old: old | {"a": 1}, lambda old: old | {"b": 2}))
    assert kind.upgraded({"format_version": 2}, "file") == {"format_version": 2, "b": 2}
    assert {"a", "b"} < kind.upgraded({"format_version": 1}, "file").keys()


def test_a_stored_class_goes_by_its_tag():
    @dataclass
    class Renamed(Stored, tag="Original"):
        size: int

    write_tree("part.npz", Renamed(3))
    assert "Renamed" not in str(np.load("part.npz")["tree"])
    assert read_tree("part.npz") == Renamed(3)
    with pytest.raises(TypeError, match="belongs to Scale"):
        type("Other", (Stored,), {}, tag="Scale")
