"""Reduced bases and field predictions."""

import meshio
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import box_mesh, cli, simulator_of, write

from gradfold import cases
from gradfold.cases.cli import options
from gradfold.cases.cli.answers.optimum import _retrained
from gradfold.cases.study import extending
from gradfold.pde import thermal_block
from gradfold.surrogate import (
    ActiveSubspace,
    ErrorBound,
    FieldModel,
    ReducedBasis,
    Samples,
    Uniform,
    fit,
    load,
    with_field,
)

HEAT = """
    [problem]
    kind = "heat"
    mesh = "box.msh"
    stabilise = false
    regions.near = { conductivity = "k1", capacity = 1.0, velocity = ["wind", 0.0] }
    regions.far = { conductivity = "k2", source = 3.0, capacity = 1.0, velocity = ["wind", 0.0] }
    boundaries.x0.temperature = "T"
    boundaries.y1.convection = { coefficient = "h", ambient = "air" }
    [inputs]
    air = { law = "uniform", low = -1, high = 1 }
    h = { law = "log-uniform", low = 0.1, high = 10 }
    k1 = { law = "log-uniform", low = 0.1, high = 10 }
    k2 = { law = "log-uniform", low = 0.1, high = 10 }
    T = { law = "uniform", low = 1, high = 2 }
    wind = { law = "uniform", low = 0.5, high = 2 }
    [outputs]
    inflow.heat_flow = "x0"
    corner.point = [1.0, 0.0]
    [samples]
    train = 18
    test = 200
"""
REDUCED = '[surrogates.reduced]\nmethod = "reduced-basis"\n'


def run(text):
    box_mesh("box.msh", 12)
    return cases.run(write("case.toml", text)), Samples.load("runs/case/test.npz")


@pytest.mark.parametrize(("options", "accuracy"), [("", 1e-4), ("max_size = 6", 0.5)])
def test_the_bound_holds_on_a_non_symmetric_problem(options, accuracy):
    _, test = run(HEAT + REDUCED + options)
    model = load("runs/case/models/reduced.npz")
    miss = np.abs(model.predict(test.x) - test.y)
    assert model.extra(ErrorBound).rigorous and (miss <= model.error_bound(test.x)).all()
    assert np.median(miss / test.y.std(axis=0)) < accuracy
    assert np.median(model.error_bound(test.x) / (miss + 1e-10)) < 1e3

    steps = 1e-6 * np.eye(6)
    x = np.array([0.3, 2, 1, 3, 1.5, 1])
    assert_allclose(
        model.gradient(x)[0].T,
        (model.predict(x + steps) - model.predict(x - steps)) / 2e-6,
        atol=1e-6,
    )


def test_a_case_that_qualifies_gets_one_and_predicts_fields():
    result, test = run(
        HEAT.replace("train = 18", "train = 12").replace('inflow.heat_flow = "x0"', "")
    )
    assert "Using the equations too" in result.report.read_text()
    assert [*result.surrogates] == ["auto", "reduced-basis"]
    np.savez("points.npz", x=test.x[:1])
    cli(
        "predict",
        "runs/case/models/reduced-basis.npz",
        "points.npz",
        "--field",
        "--out",
        "field.vtu",
    )
    simulator = simulator_of(HEAT)
    exact = simulator.model.nodes.values(simulator.model.solve(test.x[0, simulator.columns]).state)
    assert_allclose(meshio.read("field.vtu").point_data["temperature"], exact[:, 0], atol=0.01)


def test_a_wind_that_can_turn_gets_only_an_estimate():
    result, _ = run(HEAT.replace("low = 0.5, high = 2", "low = -0.2, high = 0.1") + REDUCED)
    assert "estimates, not bounds" in result.model().notes[-1]


def test_one_that_does_not_qualify_says_why():
    nonlinear = HEAT.replace('conductivity = "k1"', 'conductivity = { value = "k1", slope = 0.01 }')
    with pytest.raises(ValueError, match="nonlinear in its state"):
        run(nonlinear + REDUCED)
    model = simulator_of(nonlinear).model
    with pytest.raises(ValueError, match="nonlinear in its state"):
        fit(Samples(np.eye(6), np.eye(6)[:, :2]), ReducedBasis(), simulator=model)


def test_greedy_solves_and_teaching():
    text = """
        problem = { kind = "thermal-block", blocks = [2, 2], cells_per_block = 6 }
        inputs.k = { law = "uniform", low = 1, high = 3, size = 4 }
        samples = { train = 60, test = 200, design = "greedy" }
        surrogates.reduced = { method = "reduced-basis", tolerance = 1e-8 }
        surrogates.alone = { method = "polynomial" }
        surrogates.taught = { method = "polynomial", taught = 1000 }
    """
    result, _ = run(text)
    rl2 = {name: each.outputs["u"].rl2 for name, each in result.surrogates.items()}
    assert 10 < result.samples.train < 30
    assert rl2["reduced"] < 1e-5 and rl2["taught"] < rl2["alone"]
    assert [each.uses_equations for each in result.surrogates.values()] == [True, False, True]


def layers():
    """Two layers in series, whose temperature is linear in each: u = (1/k₁ + 1/k₂) / 2."""
    model, x = thermal_block(blocks=(1, 2), cells_per_block=2), Uniform(1, 3, dim=2).sample(16)
    return model, Samples(x, *model.evaluate(x))


@pytest.mark.parametrize("law", [Uniform(1, 3, dim=2), None])
def test_a_basis_from_an_adjoint_model_gives_the_closed_form(law):
    model, samples = layers()
    reduced = fit(samples, ReducedBasis(), inputs=law, simulator=model, failed=[[3.0, 3.0]])
    k, height = np.array([1.5, 2.0]), reduced.extra(FieldModel).points[:, 1]
    assert_allclose(reduced.predict(k), np.mean(1 / k), rtol=1e-10)
    assert_allclose(reduced.gradient(k)[0, 0], -0.5 / k**2, rtol=1e-9)
    exact = np.interp(height, [0, 0.5, 1], [np.mean(1 / k), 0.5 / k[1], 0])
    assert_allclose(reduced.field(k)[0, :, 0], exact, atol=1e-10)
    assert reduced.inputs is law and "fail" in reduced.caveats[-1]


def test_a_learned_model_is_given_a_field():
    model, samples = layers()
    learned = with_field(fit(samples, ActiveSubspace()), samples, model)
    exact = model.nodes.values(model.solve([1.5, 2.0]).state)
    assert_allclose(learned.field([1.5, 2.0])[0], exact, atol=1e-8)


def test_a_basis_refuses_samples_that_are_not_the_simulators():
    model, samples = layers()
    for data, simulator, message in [
        (samples, None, "Give simulator="),
        (samples, model.evaluate, "Give simulator="),
        (samples[:1], model, "2 distinct points"),
        (Samples(samples.x[:, :1], samples.y), model, "1 input"),
        (Samples(samples.x, 1.01 * samples.y), model, "where a sample has"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(data, ReducedBasis(), inputs=Uniform(1, 3, data.x.shape[1]), simulator=simulator)


def test_stored_states_give_what_fresh_solves_give(monkeypatch):
    box_mesh("box.msh", 12)
    solves, simulator = cases.generate(write("case.toml", HEAT + REDUCED)), simulator_of(HEAT)
    train, x, columns = solves.load(), solves.load("test").x[:9], simulator.columns
    law = Uniform(*train.span[:, columns])
    reordered = Samples(train.x[:, columns], train.y)
    fresh = fit(reordered, ReducedBasis(tolerance=1e-9), inputs=law, simulator=simulator.model)
    monkeypatch.setattr(type(simulator.model), "solve", None)
    stored = cases.train("case.toml").model()
    assert_allclose(stored.field(x), fresh.field(x[:, columns], extrapolate=True), atol=0.01)


@pytest.mark.parametrize(("enough", "method"), [(100, "active-subspace"), (0, "reduced-basis")])
def test_a_search_takes_a_light_model_only_if_it_is_accurate_enough(enough, method, monkeypatch):
    text = """
        problem = { kind = "thermal-block", blocks = [2, 1], cells_per_block = 2 }
        inputs.k = { law = "uniform", low = 1, high = 2, size = 2 }
        samples = { train = 20, test = 0 }
        surrogates = { a.method = "active-subspace", b.method = "reduced-basis" }
    """
    cases.run(write("case.toml", text))
    monkeypatch.setattr(options, "FAR_HEAVIER", 0)
    monkeypatch.setattr(options, "ENOUGH_FOR_A_SEARCH", enough)
    assert options.find_model("case.toml")[0].method == "reduced-basis"
    assert options.find_model("case.toml", for_search=True)[0].method == method
    with extending("case.toml", "runs/case") as add:
        assert _retrained("case.toml", add, np.array([[1.5, 1.5]])).method == method


def test_an_affine_form_with_jumps_between_cells_still_gets_a_reduced_basis():
    script = """
        import ufl
        from dolfinx import fem, mesh
        from gradfold.pde import Problem

        def build(comm):
            line = mesh.create_unit_interval(comm, 8)
            space = fem.functionspace(line, ("DG", 0))
            u, v, k = fem.Function(space), ufl.TestFunction(space), fem.Constant(line, 1.0)
            exchange = k * ufl.jump(u) * ufl.jump(v) * ufl.dS
            residual = exchange + u * v * ufl.ds - v * ufl.dx
            return Problem(residual, u, {"k": k}, {"mean": u * ufl.dx})
    """
    text = """
        problem.python = "cells.py:build"
        inputs.k = { law = "uniform", low = 1, high = 9 }
        samples = { train = 12, test = 5 }
        surrogates.reduced.method = "reduced-basis"
    """
    write("cells.py", script)
    assert cases.run(write("case.toml", text)).surrogates["reduced"].outputs["mean"].rl2 < 1e-6
