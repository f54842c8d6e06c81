"""Models that solve a small linear system at each point: their exports."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from c_code import assert_c_agrees
from numpy.testing import assert_allclose
from onnx.reference import ReferenceEvaluator
from support import samples_of

from gradfold import surrogate as gs
from gradfold.surrogate.arrays import functions_for
from gradfold.surrogate.export import SurrogateModule, to_onnx
from gradfold.surrogate.export.elimination import HouseholderQR
from gradfold.surrogate.maps.base import Map
from gradfold.surrogate.maps.compose import Chain, Join, Linear
from gradfold.surrogate.maps.galerkin import Galerkin
from gradfold.surrogate.maps.monotone import Power

LAW = gs.Uniform(0.1, 10.0, dim=3)
POINTS = LAW.sample(5, 1, "random")
TERMS = np.array([0, 2, 3, 4])  # of θ = (1, x₁, and a power of each input)


def definite(size, rng):
    factors = rng.normal(size=(len(TERMS), size, size))
    return factors @ factors.mT / size


def non_symmetric(size, rng):
    flow = rng.normal(size=(len(TERMS), size, size))
    return definite(size, rng) + 3 * (flow - flow.mT)


def saddle_point(size, rng):
    """The first third of the unknowns are reactions, which prescribe the last third."""
    held = size // 3
    operator = np.pad(definite(size - held, rng), [(0, 0), (held, 0), (held, 0)])
    operator[0, :held, -held:] = operator[0, -held:, :held] = np.eye(held)
    return operator


def system_of(kind, size, outputs=2):
    rng = np.random.default_rng(size)
    load, readout, offset = (
        rng.normal(size=shape) for shape in [(5, size), (outputs, 5, size), (5, outputs)]
    )
    return Galerkin(TERMS, kind(size, rng), load, readout, offset)


@cache
def any_model():
    samples = samples_of(lambda x: x[:, :1] + x[:, 1:2] * x[:, 2:], LAW, 12)
    return gs.fit(samples, gs.Eigen(degree=1, iterations=0), inputs=LAW)


def model_of(system):
    affine = Linear(np.array([[0.0, 1.0], [0.0, 0.0], [0.0, 0.0]]), np.array([1.0, 0.0]))
    # The second input comes near its zero, where θ levels off. The third lies below its own.
    zero, width = np.array([0.0, 0.05, 11.0]), np.array([1e-3, 0.5, -1e-2])
    powers = Power(zero, width, np.array([1.0, -1.0, 0.5]), np.array([7.0, -2.0, 3.0]))
    steps = {"input_map": Join((affine, powers)), "profile": Chain(), "output_map": Chain()}
    return replace(any_model(), feature_map=system, **steps)


def exported(model, x=POINTS):
    to_onnx(model, "model.onnx")
    return onnxruntime.InferenceSession("model.onnx").run(["y", "jac"], {"x": x})


def assert_close(ours, theirs, tolerance):
    assert ours.shape == theirs.shape
    assert_allclose(ours, theirs, rtol=0, atol=tolerance * np.abs(theirs).max())


def assert_solves(matrices, tolerance):
    """Recovers known solutions, with the matrices and with their transposes."""
    known = np.random.default_rng(0).normal(size=(*matrices.shape[:-1], 2))
    factors = HouseholderQR(matrices)
    assert_close(factors.solve(matrices @ known), known, tolerance)
    assert_close(factors.solve_transposed(matrices.mT @ known), known, tolerance)


@pytest.mark.parametrize("kind", [definite, non_symmetric, saddle_point])
def test_the_elimination_solves_large_systems(kind):
    assert_solves(system_of(kind, 140).matrices(np.tile(POINTS, 2)[:, :5]), 1e-12)


@pytest.mark.parametrize(
    "matrix",
    [
        [[-2.0]],
        np.eye(3),  # a reflection towards the head would be 0 / 0
        -np.eye(3),
        np.eye(4)[::-1],  # the head has no sign
        [[1e-20, 1.0], [1.0, 1.0]],  # Gauss's elimination fails without a pivot
        1e200 * np.array([[1.0, 2.0], [3.0, 4.0]]),  # squares overflow
    ],
)
def test_the_elimination_needs_no_pivots(matrix):
    assert_solves(np.array(matrix)[None], 1e-14)


def test_the_elimination_takes_equations_in_any_units():
    matrix, known = saddle_point(12, np.random.default_rng(0)).sum(0), np.ones((12, 1))
    matrix *= np.geomspace(1e-12, 1e12, 12)[:, None]
    assert_close(HouseholderQR(matrix).solve(matrix @ known), known, 1e-12)


@pytest.mark.parametrize(
    "system",
    [
        system_of(definite, 1),
        system_of(definite, 2, outputs=1),
        system_of(non_symmetric, 20),
        system_of(saddle_point, 21, outputs=3),
        replace(system_of(saddle_point, 6), readout=None, offset=None),
    ],
    ids=["one unknown", "one output", "non-symmetric", "saddle point", "the state"],
)
def test_exports_agree_with_numpy_and_autograd(system):
    model = model_of(system)
    y, jac = model.predict(POINTS), model.gradient(POINTS)
    values, gradients = exported(model)
    assert_close(values, y, 1e-11)
    assert_close(gradients, jac, 1e-11)
    assert_c_agrees(model, POINTS)

    module, x = SurrogateModule(model), torch.tensor(POINTS)
    by_autograd = torch.autograd.functional.jacobian(lambda x: module(x).sum(0), x)
    assert_close(module(x).numpy(), y, 1e-8)
    assert_close(by_autograd.swapaxes(0, 1).numpy(), jac, 1e-8)


@dataclass(frozen=True)
class Solving(Map):
    """A user's map, y = (B + x₁I)⁻¹x, which multiplies by a transpose of its own result."""

    matrix: np.ndarray

    def linearize(self, x):
        xp = functions_for(x)
        matrices = self.matrix + x[:, :1, None] * xp.identity(3, x)
        y = xp.solve(matrices, x[..., None])

        def pullback(v):
            adjoints = xp.solve(matrices.mT, v[..., None])
            return adjoints[..., 0] - (adjoints.mT @ y)[..., 0] * xp.identity(3, x)[0]

        return y[..., 0], pullback


def test_a_map_of_your_own_may_solve():
    matrix = non_symmetric(3, np.random.default_rng(0))[0]
    model = replace(model_of(Solving(matrix)), input_map=Chain())
    values, gradients = exported(model)
    assert_close(values @ matrix.T + POINTS[:, :1] * values, POINTS, 1e-13)
    assert_close(gradients, model.gradient(POINTS), 1e-12)


def test_no_points_give_no_results():
    values, gradients = exported(model_of(system_of(definite, 4)), POINTS[:0])
    assert values.shape == (0, 2) and gradients.shape == (0, 2, 3)


def test_the_file_is_standard_onnx():
    model = model_of(system_of(saddle_point, 6))
    to_onnx(model, "model.onnx")
    onnx.checker.check_model("model.onnx", full_check=True)
    gradients = ReferenceEvaluator("model.onnx").run(["jac"], {"x": POINTS})[0]
    assert_close(gradients, model.gradient(POINTS), 1e-11)


def test_each_unknown_adds_the_same_number_of_steps():
    def steps(size):
        to_onnx(model_of(system_of(definite, size)), "model.onnx")
        return len(onnx.load("model.onnx").graph.node)

    small, middle, large = map(steps, [4, 14, 24])
    assert large - middle == middle - small
