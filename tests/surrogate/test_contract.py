"""What every method promises."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from c_code import assert_c_agrees
from numpy.testing import assert_allclose
from scipy import sparse
from support import samples_of

from gradfold import surrogate as gs
from gradfold.surrogate.export import SurrogateModule, to_onnx
from gradfold.surrogate.toolkit import Needs

FEW = {"steps": 100, "start_steps": 3}
MORE = FEW | {"steps": 200}
METHODS = {
    "auto": gs.Auto(effort="quick"),
    "resolvent": gs.Resolvent(effort="quick"),
    "active-subspace": gs.ActiveSubspace(),
    "polynomial": gs.PolynomialFeatures(),
    "eigen": gs.Eigen(degree=3, profile="kernel"),
    "eigen, plain": gs.Eigen(degree=2, basis="total-degree", formulation="plain", iterations=3),
    "tree": gs.Tree(degree=2),
    "tensor tree": gs.Tree(network="tensor", degree=2, steps=5),
    "flow": gs.CouplingFlow(augment=1, starts=2, **FEW),
    "feature-space flow": gs.CouplingFlow(loss="feature-space", augment=1, **MORE),
    "volume-preserving flow": gs.CouplingFlow(
        coupling="volume-preserving", profile="polynomial", **FEW
    ),
    "single-coordinate flow": gs.CouplingFlow(
        coupling="single-coordinate",
        permutation="random",
        profile=gs.NetworkProfile(steps=200),
        **FEW,
    ),
    "nll": gs.LevelSet(**FEW),
    "drills": gs.Drills(**FEW),
    "additive": gs.Additive(**FEW),
    "joint h1": gs.Joint(steps=200),
    "joint l2": gs.Joint(loss="l2", feature_map="flow", steps=200),
    # Its features rebuild the inputs and never see an output, so independent inputs need one each.
    "autoencoder": gs.Autoencoder(n_features=3, steps=25, start_steps=3),
    "reduced basis": gs.ReducedBasis(max_size=4),
}
LOW, HIGH = np.array([1.0, -300.0, 0.001]), np.array([2.0, 500.0, 0.004])
LAW = gs.Uniform(LOW, HIGH)


def formula(x):
    """Mostly of one curved feature, since the methods learn one by default."""
    a, b, c = ((x - LOW) / (HIGH - LOW)).T
    feature = a + b * (0.5 + 0.5 * c)
    return np.column_stack([np.exp(feature + 0.1 * c), 1e3 * np.sin(feature - 0.5) / (9 + b)])


DATA = samples_of(formula, LAW, 30)
POINTS = LAW.sample(7, 1, "random")
every_method = pytest.mark.parametrize("name", METHODS)


class Rod:
    """A full model in plain arrays: (K + Σ zᵢDᵢ) w = 1, where z runs over [0, 1] as x does from
    `low` to `high`. The outputs are `gain` times the mean of w, and times its middle value.
    """

    nodes, size = None, 15

    def __init__(self, low, high, gain=(1.0, 1e3)):
        size, inputs = self.size, len(low)
        second_difference = 2 * np.eye(size) - np.eye(size, k=1) - np.eye(size, k=-1)
        stretches = np.arange(size) * inputs // size
        sinks = [np.diag(0.2 * (stretches == i)) / (high[i] - low[i]) for i in range(inputs)]
        self.parts = np.array([second_difference - np.tensordot(low, sinks, 1), *sinks])
        rows = np.array([np.full(size, 1 / size), np.eye(size)[size // 2]])
        self.rows = np.array(gain)[:, None] * rows[: len(gain)]

    def matrices(self, x):
        return self.parts[0] + np.tensordot(x, self.parts[1:], 1)

    def outputs(self, x):
        return np.linalg.solve(self.matrices(x), np.ones(self.size)) @ self.rows.T

    def snapshots(self, x, for_basis=True):
        return np.linalg.solve(self.matrices(x), np.vstack([np.ones(self.size), self.rows]).T).mT

    def affine_terms(self):
        count = len(self.parts)
        constant = np.eye(count)[:, :1]
        return SimpleNamespace(
            inputs=None,
            factors=np.column_stack([np.arange(count), np.zeros(count, int)]),
            matrices=dict(enumerate(map(sparse.csr_array, self.parts))),
            load=constant * np.ones(self.size),
            readout=constant * self.rows[:, None],
            offset=np.zeros((count, len(self.rows))),
            free=np.arange(self.size),
        )


def projects(name):
    return Needs.MATRICES in METHODS[name].needs


def problem(name):
    """The truth, its samples, and the simulator: each method gets what it needs."""
    if not projects(name):
        return formula, DATA, None
    rod = Rod(LOW, HIGH)
    return rod.outputs, samples_of(rod.outputs, LAW, 30), rod


@cache
def fitted(name):
    _, data, simulator = problem(name)
    return gs.fit(data, METHODS[name], inputs=LAW, simulator=simulator)


def assert_close(ours, theirs, tolerance):
    """Relative to each column's size."""
    scale = np.abs(theirs).max(axis=0) + 1e-300
    assert_allclose(ours / scale, theirs / scale, atol=tolerance)


def assert_learned(predict, truth, law):
    """At fresh points, each output's error is under half that of the best constant."""
    fresh = samples_of(truth, law, 200, seed=2, design="random")
    error = np.sqrt(np.mean((predict(fresh.x) - fresh.y) ** 2, axis=0)) / fresh.y.std(axis=0)
    assert (error < 0.5).all(), f"the errors are {error} of a constant's"


@pytest.mark.parametrize("constant", [[True, True], [True, False], [False, True]])
def test_a_constant_breaks_the_contract(constant):
    def predict(x):
        return np.where(constant, DATA.y.mean(axis=0), formula(x))

    with pytest.raises(AssertionError, match="of a constant's"):
        assert_learned(predict, formula, LAW)


@every_method
def test_a_fitted_model(name):
    model, (truth, data, _) = fitted(name), problem(name)
    assert_learned(model.predict, truth, LAW)
    y, jac = model.predict(POINTS), model.gradient(POINTS)
    assert y.shape == (7, 2) and jac.shape == (7, 2, 3) and len(model.features(POINTS)) == 7

    steps = 1e-5 * np.diag(HIGH - LOW)
    differences = [(model.predict(POINTS + h) - model.predict(POINTS - h)) / 2e-5 for h in steps]
    spread = data.y.std(axis=0)[:, None]
    assert_allclose(jac * (HIGH - LOW) / spread, np.stack(differences, axis=2) / spread, atol=1e-3)

    low, high = model.interval(POINTS)
    assert (low < y).all() and (y < high).all() and (model.expected_error > 0).all()
    assert np.isfinite(model.gradient([LOW, HIGH])).all()
    assert np.isfinite(model.gradient([2 * LOW - HIGH, 2 * HIGH - LOW], extrapolate=True)).all()

    model.save("model.npz")
    loaded = gs.load("model.npz")
    assert np.array_equal(loaded.gradient(POINTS), jac) and loaded.notes == model.notes
    assert np.array_equal(loaded.interval(POINTS), (low, high))

    to_onnx(model, "model.onnx")
    exported = onnxruntime.InferenceSession("model.onnx").run(["y", "jac"], {"x": POINTS})
    assert_close(exported[0], y, 1e-7)
    assert_close(exported[1], jac, 1e-6)
    assert_c_agrees(model, POINTS)

    # Autograd is an independent derivative of the closed-form pullbacks.
    x = torch.tensor(POINTS, requires_grad=True)
    values = SurrogateModule(model).float()(x)
    by_autograd = [
        torch.autograd.grad(column.sum(), x, retain_graph=True)[0] for column in values.T
    ]
    assert_close(values.detach().numpy(), y, 1e-7)
    assert_close(torch.stack(by_autograd, dim=1).numpy(), jac, 1e-6)


@every_method
def test_the_same_seed_gives_the_same_model_in_any_units(name):
    expected, (truth, data, simulator) = fitted(name).predict(POINTS), problem(name)
    again = gs.fit(data, METHODS[name], inputs=LAW, simulator=simulator)
    assert np.array_equal(again.predict(POINTS), expected)

    factor, shift = np.array([1e3, 0.3048, 1e-6]), np.array([273.15, 0, 0])
    gain = np.array([1e-9, 7.0])
    converted = gs.Samples(
        data.x * factor + shift, data.y * gain, data.jac * gain[:, None] / factor
    )
    low, high = LOW * factor + shift, HIGH * factor + shift
    simulator = simulator and Rod(low, high, gain * [1.0, 1e3])
    model = gs.fit(converted, METHODS[name], inputs=gs.Uniform(low, high), simulator=simulator)
    assert_close(model.predict(POINTS * factor + shift) / gain, expected, 1e-4)
    assert_learned(lambda x: model.predict(x * factor + shift) / gain, truth, LAW)


@every_method
def test_one_input_and_no_declared_law(name):
    def growth(x):
        return np.exp(x[:, 0])

    rod = Rod([0.0], [1.0], [1.0]) if projects(name) else None
    truth = rod.outputs if rod else growth
    data = samples_of(truth, gs.Uniform(0, 1), 20)
    method = gs.Autoencoder(**FEW) if name == "autoencoder" else METHODS[name]
    model = gs.fit(data, method, simulator=rod)
    assert model.gradient([[0.5]]).shape == (1, 1, 1)
    assert_learned(model.predict, truth, gs.Uniform(data.x.min(), data.x.max()))
