"""Whole fields: their derivatives, how they are learned and scored, and the commands."""

import json
import logging
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import meshio
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import box_mesh, cli, simulator_of, write

from gradfold import cases
from gradfold import surrogate as gs
from gradfold.cases.cli.answers.fields import show_field_errors
from gradfold.cases.console import collected_warnings
from gradfold.cases.generation import keeping
from gradfold.cases.spec.loading import read_case
from gradfold.pde.adjoint import general
from gradfold.surrogate.fields.learning import FieldLearner
from gradfold.surrogate.reduced import snapshots
from gradfold.surrogate.toolkit import Context, field_errors

GLOWING = """
    [problem]
    kind = "heat"
    mesh = "box.msh"
    temperature_unit = "kelvin"
    regions.all.conductivity = { field = "z", length = 0.5, median = 60 }
    boundaries.x0.temperature = "hot"
    boundaries.y1.radiation = { emissivity = 0.9, ambient = 300 }
    [inputs]
    z = { law = "normal", size = 8 }
    hot = { law = "uniform", low = 650, high = 750 }
    [outputs]
    corner.point = [1.0, 0.0]
    [samples]
    train = 30
    test = 12
"""
WITH_FIELD = '[surrogates.a]\nmethod = "active-subspace"\nfield = true\n'
COOLING = """
    [problem]
    kind = "heat"
    mesh = "box.msh"
    time = { end = 1, steps = 4, initial = "start" }
    regions.all = { conductivity = { field = "z", length = 1, sigma = 0.5 }, capacity = 4 }
    boundaries.x0.convection = { coefficient = 5, ambient = 0 }
    [inputs]
    z = { law = "normal", size = 2 }
    start = { law = "normal", mean = 100, std = 10 }
    [outputs]
    T = { point = [0, 0], times = "all" }
    [samples]
    train = 12
    test = 6
    [surrogates]
    reduced = { method = "reduced-basis", tolerance = 1e-4 }
    pupil = { method = "active-subspace", taught = 200, n_features = 3 }
"""


@pytest.fixture(autouse=True)
def box():
    box_mesh("box.msh", 8)


@pytest.mark.parametrize("size", [2, 8])
def test_a_states_derivatives_take_no_nonlinear_solve(size, monkeypatch):
    model = simulator_of(GLOWING.replace("size = 8", f"size = {size}")).model
    x = np.where(np.repeat([*model.input_sizes], [*model.input_sizes.values()]) == "hot", 700, 0.4)
    state, steps = model.solve(x).state, 1e-4 * np.diag(x)
    changes = [model.solve(x + h).state - model.solve(x - h).state for h in steps]
    monkeypatch.setattr(general, "solve_nonlinear", None)
    assert_allclose(model.state_slopes(x, state) @ steps, np.transpose(changes) / 2, atol=1e-7)
    modes = np.random.default_rng(0).normal(size=(2, len(state)))
    assert_allclose(model.state_slopes(x, state, modes), modes @ model.state_slopes(x, state))


def test_a_nonlinear_transients_derivatives():
    text = GLOWING.replace(
        "[inputs]",
        "regions.all.capacity = 50\ntime = { end = 1, steps = 2, initial = 500 }\n[inputs]",
    )
    model = simulator_of(text.replace("size = 8", "size = 1")).model
    x = np.array([{"z": 0.4, "hot": 700}[name] for name in model.input_sizes])
    changes = [model.solve(x + h).state - model.solve(x - h).state for h in 1e-4 * np.diag(x)]
    assert_allclose(1e-4 * x * model.state_slopes(x, None), np.transpose(changes) / 2, atol=1e-7)


def test_derivatives_and_then_the_linearised_equations_each_cut_the_error():
    simulator = simulator_of(GLOWING)
    model, law = simulator.model, read_case(Path(write("case.toml", GLOWING))).law
    x, test = (law.sample(n, n)[:, simulator.columns] for n in (30, 20))
    true = [model.nodes.values(model.solve(point).state) for point in test]

    def learner(derivatives):
        context = Context(np.random.default_rng(0), "cpu")
        return FieldLearner(gs.Samples(x, x[:, 0]), None, model, context, None, derivatives)

    informed = learner(True)
    fields = (
        learner(False).by_network(),
        informed.by_network(),
        informed.by_correction(gs.ReducedBasis(megabytes=2).limits),
    )
    errors = [field_errors(field, test, true)["temperature"].of_spread for field in fields]
    assert errors[0] > 2 * errors[1] > 4 * errors[2], errors


def test_a_later_pass_adds_derivatives_on_two_ranks_and_carries_on(caplog):
    caplog.set_level(logging.INFO, "gradfold")
    write("case.toml", GLOWING + WITH_FIELD)
    assert "Differentiating 30 fields on 2 ranks" in cli("generate", "case.toml", "-n", 2)
    journal = max(Path("runs/case/slopes").glob("*.journal"), key=lambda p: p.stat().st_size)
    journal.write_bytes(journal.read_bytes()[:-9])
    solves = {path: path.read_bytes() for path in Path("runs/case/samples").iterdir()}
    result = cases.run("case.toml")
    assert "Differentiating 1 field on" in caplog.text and "Solving" not in caplog.text
    assert solves == {path: path.read_bytes() for path in Path("runs/case/samples").iterdir()}

    scores, model, simulator = result.surrogates["a"].fields, result.model(), simulator_of(GLOWING)
    x = gs.Samples.load("runs/case/test.npz").x
    true = np.array([simulator.solve(point, False)[2][0] for point in x])
    miss = model.field(x).reshape(len(x), -1)[:, simulator.model.nodes.places] - true
    measured = 100 * np.sqrt(np.mean(miss**2) / true.var(axis=0).mean())
    assert [*scores] == ["temperature", "heat flux"]
    assert scores["temperature"].error_of_spread == pytest.approx(measured) and measured < 3
    assert 0.2 < scores["temperature"].expected_of_spread / measured < 5
    assert "temperature: true, predicted and error" in result.report.read_text()


def test_fields_in_time_and_their_moments_from_the_commands():
    output = cli("run", write("case.toml", COOLING))
    assert "temperature (field)" in output and "heat flux (field)" in output
    metrics = json.loads(Path("runs/case/metrics.json").read_text())["surrogates"]
    assert metrics["reduced"]["fields"]["temperature"]["error_of_spread"] < 0.1
    assert metrics["pupil"]["uses_equations"] and not metrics["pupil"]["fields"]

    # If rounding passed for a coefficient, the model would have poles at a few points.
    model, simulator = gs.load("runs/case/models/reduced.npz"), simulator_of(COOLING)
    x = model.law.sample(20_000, 5, "random")
    for point in x[np.argsort(np.abs(model.gradient(x)).max(axis=(1, 2)))[-3:]]:
        assert_allclose(model.predict(point)[0], simulator.evaluate(point)[0], rtol=0.01)

    write("one.csv", "z_1,z_2,start\n0,0,90\n")
    cli("predict", "case.toml", "one.csv", "--field", "--time", "all")
    first, last = (meshio.read(f"one-{i:04}.vtu") for i in (1, 5))
    series = ElementTree.parse("one.pvd").findall(".//DataSet")
    assert [(each.get("timestep"), each.get("file")) for each in series[::4]] == [
        ("0.0", "one-0001.vtu"),
        ("1.0", "one-0005.vtu"),
    ]
    corner = np.flatnonzero(~first.points.any(axis=1))[0]
    assert_allclose(first.point_data["temperature"], 90, rtol=1e-4)
    assert_allclose(last.point_data["conductivity"], 1)
    exact = simulator_of(COOLING).evaluate(np.array([0, 0, 90.0]))[0]
    assert last.point_data["temperature"][corner] == pytest.approx(exact[-1], rel=1e-3)
    between = cli("predict", "case.toml", "one.csv", "--field", "--time", 0.3, "--out", "b.vtu")
    assert "0.3 lies between two steps" in between
    assert "from 0 to 1" in cli(
        "predict", "case.toml", "one.csv", "--field", "--time", 2, fails=True
    )

    held = ["--where", "z_1=0", "--where", "z_2=0"]
    cli("uncertainty", "case.toml", *held, "--count", 2000, "--field", "prior.vtu")
    prior = meshio.read("prior.vtu").point_data
    assert_allclose(prior["mean of temperature"], last.point_data["temperature"] / 0.9, rtol=2e-3)
    assert_allclose(prior["deviation of temperature"], prior["mean of temperature"] / 10, rtol=0.01)
    assert_allclose(prior["deviation of conductivity"], 0, atol=1e-12)

    cli(
        "calibrate", "case.toml", "--measured", "T@1=25", "--noise", 0.5, "--field", "posterior.vtu"
    )
    posterior = meshio.read("posterior.vtu").point_data
    assert posterior["mean of temperature"][corner] == pytest.approx(25, abs=0.15)
    assert posterior["deviation of temperature"][corner] == pytest.approx(0.5, abs=0.1)
    assert posterior["deviation of conductivity"].min() > 0.05


def test_the_default_keeps_what_its_budget_allows(monkeypatch):
    def kept(text):
        return keeping.Keeping.of(read_case(Path(write("case.toml", text))), simulator_of(text))

    unnamed = COOLING.partition("[surrogates]")[0]
    assert (kept(unnamed).kind, kept(GLOWING).kind) == (b"T", b"S")
    assert kept(GLOWING).size == 8 * 81 * (30 + 12)
    monkeypatch.setattr(keeping, "MOST_BYTES", 1000)
    assert (kept(unnamed).kind, kept(COOLING).kind) == (b"D", b"T")


def test_modes_come_out_the_same_from_many_small_blocks(monkeypatch):
    monkeypatch.setattr(snapshots, "BLOCK_BYTES", 8 * 40 * 3)
    vectors, spool = np.random.default_rng(0).normal(size=(11, 40)), snapshots.Spool()
    spool.add(vectors)

    def blocks():
        return map(spool.take, spool.batches(np.arange(11)))

    sizes, mixtures = snapshots.principal(blocks)
    _, expected, modes = np.linalg.svd(vectors, full_matrices=False)
    assert len([*blocks()]) == 4
    assert_allclose(sizes, expected)
    assert_allclose(np.abs(snapshots.mixed(blocks, mixtures) @ modes.T), np.eye(11), atol=1e-10)


@pytest.mark.parametrize(("error", "is_useless"), [(3.0, False), (150.0, True), (np.nan, True)])
def test_a_useless_field_is_warned_of(error, is_useless):
    field = SimpleNamespace(times=None, expected=[("pressure", error, 1.0)])
    with collected_warnings() as warnings:
        show_field_errors(field)
    assert any("Do not use it" in text for text in warnings) == is_useless
