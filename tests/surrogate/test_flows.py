"""The paper's sections 3 to 6, against autograd and dense linear algebra."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import samples_of

from gradfold import surrogate as gs
from gradfold.surrogate.maps.base import batch_of, learned_arrays, member
from gradfold.surrogate.maps.compose import Chain, Linear, Scale
from gradfold.surrogate.maps.flow import Flow, InverseFlow
from gradfold.surrogate.maps.network import Network, Perturbed
from gradfold.surrogate.methods.base import Features
from gradfold.surrogate.methods.flows import FlowShape
from gradfold.surrogate.methods.flows.false_minima import calls_for
from gradfold.surrogate.settings import Context
from gradfold.surrogate.training.devices import on_device
from gradfold.surrogate.training.losses import (
    feature_space_loss,
    input_space_loss,
    level_set_loss,
    signed_input_space_loss,
)
from gradfold.surrogate.training.optimiser import Schedule, Training

shapes = st.builds(
    FlowShape,
    layers=st.integers(1, 4),
    coupling=st.sampled_from(["affine", "volume-preserving", "single-coordinate"]),
    permutation=st.sampled_from(["swap", "random"]),
    near_identity=st.just(False),
)


def autograd_jacobians(function, x):
    moved = on_device(function, torch.device("cpu"))
    return np.array(
        [torch.autograd.functional.jacobian(moved, torch.tensor(row[None]))[0, :, 0] for row in x]
    )


@given(shapes, st.integers(2, 7), st.integers(0, 99))
def test_inverse_determinant_and_jacobians(shape, size, seed):
    rng = np.random.default_rng(seed)
    flow, x, v = (
        shape.flow(size, size, rng),
        rng.normal(size=(3, size)),
        rng.normal(size=(1, 3, size)),
    )
    jacobians = autograd_jacobians(flow, x)
    z, log_det, moved = flow.transport(x, v)
    assert_allclose(InverseFlow(flow)(z), x, atol=1e-10)
    assert_allclose(flow.jacobian(x)[1].swapaxes(0, 1), jacobians, atol=1e-10)
    assert_allclose(
        InverseFlow(flow).jacobian(z)[1].swapaxes(0, 1), np.linalg.inv(jacobians), atol=1e-10
    )
    assert_allclose(log_det, np.linalg.slogdet(jacobians)[1], atol=1e-10)
    assert_allclose(moved[0], np.linalg.solve(jacobians.mT, v[0, ..., None])[..., 0], atol=1e-10)
    assert shape.coupling != "volume-preserving" or not log_det.any()


def test_the_paper_counts_as_many_parameters():
    flow = FlowShape(layers=4).flow(20, 1, np.random.default_rng(0))
    assert sum(array.size for array in learned_arrays(flow)) == 1680


@given(shapes, st.integers(3, 6), st.integers(1, 2), st.integers(0, 99))
def test_propositions_6_and_7(shape, size, m, seed):
    rng = np.random.default_rng(seed)
    flow, x, gradient = shape.flow(size, m, rng), rng.normal(size=(1, size)), rng.normal(size=size)
    (jacobian,) = autograd_jacobians(Flow(flow.layers, size), x)
    inverse, g = np.linalg.inv(jacobian), jacobian[:m].T

    def distance(metric):
        rest = gradient - g @ np.linalg.solve(g.T @ metric @ g, g.T @ metric @ gradient)
        return rest @ metric @ rest

    arguments = flow, x, gradient[None, None]
    in_input, in_feature = input_space_loss(*arguments), feature_space_loss(*arguments)[0]
    unit_columns = inverse / np.linalg.norm(inverse, axis=0)
    assert_allclose(in_input, distance(np.eye(size)))
    assert_allclose(in_feature, distance(inverse @ inverse.T))
    assert_allclose(level_set_loss(*arguments)[0], distance(unit_columns @ unit_columns.T))
    most, least = np.linalg.svd(jacobian)[1][[0, -1]]
    assert in_input / most**2 <= in_feature * (1 + 1e-9) and in_feature <= in_input / least**2 * (
        1 + 1e-9
    )


@given(st.integers(1, 3), st.integers(0, 99))
def test_proposition_9(m, seed):
    rng = np.random.default_rng(seed)
    h, x, gradient = (
        Network.random([4, 5, m], "tanh", rng),
        rng.normal(size=(1, 4 + m)),
        rng.normal(size=4),
    )
    g, padded = Perturbed(h, 4, noise=1.0), np.pad(gradient, (0, m))
    (dh,) = autograd_jacobians(h, x[:, :4])
    expected = gradient @ gradient - gradient @ dh.T @ np.linalg.solve(
        np.eye(m) + dh @ dh.T, dh @ gradient
    )
    assert_allclose(input_space_loss(g, x, padded[None, None]), expected)
    phi = np.vstack([g.jacobian(x)[1][:, 0], np.eye(4, 4 + m)])
    assert_allclose(np.sum(np.linalg.solve(phi.T, padded)[m:] ** 2), gradient @ gradient)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("loss", ["input-space", "feature-space"])
@given(shapes, st.integers(4, 7), st.integers(1, 3), st.integers(1, 2), st.integers(0, 99))
def test_closed_form_derivatives_are_autograds(loss, signed, shape, size, m, outputs, seed):
    rng = np.random.default_rng(seed)
    flows = batch_of([shape.flow(size, m, rng) for _ in range(2)])
    arguments = (
        Chain((Scale(0.0, rng.uniform(0.5, 1, size)), flows)),
        rng.normal(size=(2, 5, size)),
        rng.normal(size=(m if signed else outputs, 2, 5, size)),
    )
    model, x, gradients = on_device(arguments, torch.device("cpu"))
    weights = [array.requires_grad_() for array in learned_arrays(model)]
    if loss == "input-space":
        expected = (signed_input_space_loss if signed else input_space_loss)(model, x, gradients)
    else:
        scale, flow = model.steps
        misfit, divergence = feature_space_loss(flow, scale(x), gradients, signed)
        expected = misfit + 0.3 * divergence
    found = sum(gs.CouplingFlow(loss=loss, penalty=0.3).losses(model, x, gradients, signed))
    assert_allclose(found.detach(), expected.detach(), rtol=1e-8)
    shares = torch.tensor([1.0, -2.0], dtype=x.dtype)
    ours, theirs = (
        torch.autograd.grad(total @ shares, weights, materialize_grads=True)
        for total in (found, expected)
    )
    for one, other in zip(ours, theirs, strict=True):
        assert_allclose(one, other, rtol=1e-6, atol=1e-8)


def test_a_batch_trains_as_its_members_would_alone():
    rng = np.random.default_rng(0)
    flows = [FlowShape().flow(4, 1, rng) for _ in range(3)]
    x, gradients = rng.normal(size=(3, 20, 4)), rng.normal(size=(1, 3, 20, 4))

    def trained(chosen):
        rows = x[chosen], gradients[:, chosen]
        return Training(
            batch_of(flows[chosen]), input_space_loss, rows, Schedule(10, 0.01, "adam"), rng
        ).run()

    assert_allclose(
        member(trained(slice(3)), 1)(x[1]), member(trained(slice(1, 2)), 0)(x[1]), atol=1e-4
    )


def test_a_flow_learns_what_no_subspace_can():
    law = gs.Uniform(0, 1, dim=6)
    data, test = (
        samples_of(lambda x: np.sin(np.sum(x * x, axis=1)), law, n, n) for n in (150, 500)
    )
    flow, subspace = (
        gs.fit(data, method, inputs=law)
        for method in (gs.CouplingFlow(augment=2), gs.ActiveSubspace())
    )
    error = gs.errors(test.y, flow.predict(test.x))
    assert error.rl2 < 2 and gs.errors(test.y, subspace.predict(test.x)).rl2 > 10
    assert 0 < flow.variance(test.x).mean() < error.mse and not subspace.variance(test.x).any()


def radial(x):
    return np.sin(np.sum(x * x, axis=1))


def products(x):
    return x[:, 0] * x[:, 1] + x[:, 2] * x[:, 3]


def errors_on(function, inputs, samples, sets=3, **settings):
    """Of a flow on each of some training sets, over the error of a constant."""
    law = gs.Uniform(-1, 1, dim=inputs)
    datasets = [samples_of(function, law, samples, seed) for seed in range(sets)]
    models = gs.fit_many(datasets, gs.CouplingFlow(validation=0, **settings), inputs=law)
    x = law.sample(500, 99, "random")
    return np.array([np.std(m.predict(x)[:, 0] - function(x)) for m in models]) / function(x).std()


def test_a_guided_start_finds_a_feature_with_a_critical_point():
    assert errors_on(radial, 6, 250, augment=2, repair=False).max() < 0.1


def test_a_guided_start_serves_the_feature_space_loss_too():
    # This loss needs a larger flow here. At the default size, rounding decides the outcome.
    settings = {"loss": "feature-space", "layers": 6, "width": 8, "augment": 2, "repair": False}
    assert errors_on(radial, 6, 250, **settings).max() < 0.3
    assert errors_on(radial, 6, 250, guide="none", **settings).mean() > 0.3


def test_the_output_guides_where_no_sum_of_polynomials_does():
    assert errors_on(products, 4, 200, augment=2, repair=False).max() < 0.1


@pytest.mark.parametrize(("function", "inputs"), [(radial, 6), (products, 4)])
def test_false_minima_are_repaired(function, inputs):
    settings = {"guide": "none", "starts": 1, "augment": 2}
    assert errors_on(function, inputs, 250, repair=False, **settings).max() > 0.4
    assert errors_on(function, inputs, 250, **settings).max() < 0.1


def test_a_short_start_does_not_shorten_the_repair():
    assert errors_on(products, 4, 200, 1, augment=2, start_steps=3, steps=200).max() < 0.2


def test_a_short_start_on_one_input_does_not_fold():
    errors = errors_on(lambda x: np.sin(2 * x[:, 0]), 1, 30, 6, augment=2, start_steps=3, steps=100)
    assert errors.max() < 0.02


@pytest.mark.parametrize("guide", ["polynomial", "output"])
def test_the_values_tell_a_folded_feature_from_a_true_one(guide):
    x = np.random.default_rng(0).normal(size=(200, 3))
    along = np.array([[0.6], [0.8], [0.0]])
    data = gs.Samples(x, x @ along, np.tile(along.T, (200, 1)))
    true, folded = Linear(along), Chain((Linear(along), Square()))
    assert input_space_loss(folded, x, data.jac.swapaxes(0, 1)) < 1e-12  # the loss cannot tell
    assert calls_for(guide, Features(folded), data, 1)
    assert not calls_for(guide, Features(true), data, 1)


class Square:
    def __call__(self, x):
        return x * x

    def linearize(self, x):
        return x * x, lambda v: 2 * x * v


@pytest.mark.parametrize("loss", ["input-space", "feature-space"])
def test_weight_decay_leaves_no_dependence_on_xi(loss):
    law = gs.Uniform(0, 1, dim=6)
    data = samples_of(radial, law, 100)
    method = gs.CouplingFlow(loss=loss, augment=2, validation=0, steps=100)
    model = gs.fit(data, method, inputs=law)
    assert model.variance(data.x).max() < 1e-9  # as in the paper's table 5
    assert len(model.nodes) == 1  # so a prediction takes one pass


def test_the_published_settings_run():
    data = samples_of(lambda x: x[:, 0] * x[:, 1], gs.Uniform(1, 2, dim=2), 20)
    short = {
        "start_steps": 3,
        "steps": 3,
        "profile": gs.NetworkProfile(steps=300, optimiser="adam", gradients=False),
    }
    model, x = (
        gs.fit(data, gs.CouplingFlow.as_published(**short)),
        1 + np.random.default_rng(0).random((500, 2)),
    )
    error = gs.errors(x[:, 0] * x[:, 1], model.predict(x)).rl2
    assert error < 15 and model.expected_error > error / 2  # a constant has 27


@pytest.mark.parametrize("loss", ["feature-space", "zero-padding"])
def test_autoencoders_unbend_a_parabola(loss):
    t = np.linspace(-1, 1, 60)
    x = np.column_stack([t, t**2])
    model = gs.fit(gs.Samples(x, x), gs.Autoencoder(loss=loss, width=6, steps=400))
    assert np.sqrt(np.mean((model.decode(model.encode(x)) - x) ** 2)) < 0.03  # a line leaves 0.2


def test_an_autoencoder_refuses_the_input_space_loss():
    with pytest.raises(ValueError, match="d − m whatever g is"):
        gs.Autoencoder(loss="input-space")


def test_random_probes_stand_in_for_the_jacobian_of_many_inputs():
    law, slope = gs.Uniform(-1, 1, dim=70), np.random.default_rng(0).normal(size=70) / 8
    x, new = law.sample(150), law.sample(200, 1)
    samples = gs.Samples(x, np.tanh(x @ slope), slope / np.cosh(x @ slope)[:, None] ** 2)
    model = gs.fit(samples, gs.Drills(steps=200, starts=1), inputs=law)
    assert abs(np.corrcoef(model.features(new)[:, 0], new @ slope)[0, 1]) > 0.95


def test_an_autoencoders_probes_give_its_exact_loss_on_average(monkeypatch):
    method, rng = gs.Autoencoder(), np.random.default_rng(0)
    x, model = rng.normal(size=(200, 70)), batch_of([method.start(70, rng)])

    def loss():
        context = Context(np.random.default_rng(1), "cpu")
        training = method.descent(
            method.losses, model, x[None], np.empty((0, 1, *x.shape)), context, 1
        )
        training._draw()
        return training.losses()

    probed = loss()
    monkeypatch.setattr("gradfold.surrogate.training.losses.MOST_EXACT_INPUTS", 70)
    assert loss() != probed and loss() == pytest.approx(probed, abs=0.003)
