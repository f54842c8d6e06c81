"""Loads in time and histories: energies, closed forms and gradients."""

import numpy as np
import pytest
from mapped_meshes import mapped_mesh, ring
from numpy.testing import assert_allclose
from parts import BORE, ON_TWO_RANKS, assert_gradients, bar, case, solved
from pytest import approx
from scipy.special import erf
from support import cli, simulator_of, write

from gradfold import cases
from gradfold.pde.adjoint import loop

PULSE = """
    time = {{ end = 4, steps = 16, initial = "start", scheme = "{}" }}
    regions.all = {{ conductivity = "k", capacity = 3, power = "P * (t < until)" }}
    """


@pytest.mark.parametrize("scheme", ["backward-euler", "crank-nicolson"])
def test_a_pulse_delivers_its_energy_and_its_length_has_a_gradient(scheme):
    bar(2.0)
    read = "T = { mean = 'all', times = [0.25, 0.6, 4] }\npeak = { mean = 'all', times = 'max' }"
    simulator = simulator_of(case("heat", PULSE.format(scheme), read, start=5, k=1, P=6, until=1.6))
    y, jac = simulator.evaluate(np.array([5, 1, 6, 1.6]))
    assert simulator.output_names == ["T@0.25", "T@0.6", "T@4", "peak"]
    assert simulator.model.path == "affine" and y == approx(5 + np.array([0.25, 0.6, 1.6, 1.6]))
    assert jac[2] == approx([1, 0, 1.6 / 6, 1], abs=1e-9)


def test_a_table_in_time_heats_a_half_space():
    bar(6.0, 60)
    problem = """
        time = { end = 1, steps = 50, initial = 0, scheme = "crank-nicolson" }
        regions.all = { conductivity = 1, capacity = 1 }
        boundaries.u0.temperature = [[0, 0], [2, "2 * rate"]]
        """
    y, _ = solved("heat", problem, "T = { point = [0.5, 0], times = 'all' }", rate=3)
    t = np.arange(1, 51) / 50
    eta = 0.25 / np.sqrt(t)
    ramp = (1 + 2 * eta**2) * (1 - erf(eta)) - 2 * eta * np.exp(-(eta**2)) / np.sqrt(np.pi)
    assert_allclose(y, 3 * t * ramp, atol=0.003)


@pytest.mark.parametrize("tuned", [True, False])
def test_tangents_adjoints_and_checkpoints_agree(tuned, monkeypatch):
    bar(2.0)
    problem = (
        PULSE.format("crank-nicolson")
        + """
        boundaries.u0.convection = { coefficient = "k^2 * (1 + t)", ambient = "start" }
        boundaries.u1.temperature = "start * y"
        """
    )
    inputs = {"start": 5, "k": 1.1, "P": 6, "until": 1.6}

    def built(times):
        read = f"""
            Q = {{ heat_flow = "u1", times = {times} }}
            peak = {{ point = [1, 1], times = "max" }}
            """
        simulator = simulator_of(case("heat", problem, read, **inputs))
        simulator.model._tuned = tuned
        return simulator

    y, jac = assert_gradients(built("'all'"), [*inputs.values()])
    few = built("[0.25, 2]")
    for limit in (loop.KEPT_BYTES, 1):
        monkeypatch.setattr(loop, "KEPT_BYTES", limit)
        for mine, theirs in zip(few.evaluate(np.array([*inputs.values()])), (y, jac), strict=True):
            assert_allclose(mine, theirs[[0, 7, -1]], rtol=1e-8, atol=1e-10)


def test_a_long_history_of_a_moving_part_has_its_gradients_on_two_ranks():
    """Its tangents come from matrices that are assembled once a solve."""
    mapped_mesh("part.msh", ring((1, 1), (2, 2)), (2, 2))
    problem = BORE + PULSE.format("crank-nicolson") + 'boundaries.u1.temperature = "start * y"'
    inputs = {"a": 1.1, "start": 5, "k": 1.1, "P": 6, "until": 1.6}
    text = case("heat", problem, "T = { mean = 'low', times = 'all' }", **inputs)
    cli("generate", write("long.toml", text + "\n[samples]\ntrain = 1\ntest = 0"), *ON_TWO_RANKS)
    shared = cases.generate("long.toml").load()
    assert_allclose(shared.jac[0], assert_gradients(simulator_of(text), shared.x[0])[1], atol=1e-8)


@pytest.mark.parametrize(
    ("power", "a", "energy", "slope"),
    [
        ('"10 * (a < t < a + 0.2)"', 2.3, 2, 0),
        ('"10 * (a < t < a + 0.2)"', 2.0, 2, 0),
        ('"10 * (t < a)"', 2.0, 20, 10),
        ('"10 * (abs(t - 2.5) < a)"', 1e-4, 2e-3, 20),
        ('"10 * (mod(t, 2) < a / 2)"', 1.4, 14, 10),
        ('"10 * (mod(t, 0.01) < a / 1000)"', 2, 8, 4),
        ('"10 * a * (t < 0.4)"', 2, 8, 4),
        ('"max(0, 1 - abs(t - 1.3) / a)"', 0.2, 0.2, 1),
        ('"a * floor(3 * t)"', 2, 44, 22),
        ('[[0, 0], [0.1, "a"], [0.2, 0]]', 2, 0.2, 0.1),
    ],
)
def test_a_load_delivers_its_energy_wherever_it_switches(power, a, energy, slope):
    bar()
    problem = f"""
        time = {{ end = 4, steps = 4, initial = 0 }}
        regions.all = {{ conductivity = 1, capacity = 1, power = {power} }}
        """
    y, jac = solved("heat", problem, "e.mean = 'all'", a=a)
    assert (y[0], jac[0, 0]) == approx((energy, slope), abs=1e-8)


def test_switches_hold_their_place_in_time_and_in_a_product_with_the_position():
    bar()
    problem = """
        time = { end = "a", steps = 4, initial = 0 }
        regions.all = { conductivity = 1, capacity = 1, source = "20 * x * (t > 0.9) * (t < 0.95)" }
        """
    y, jac = solved("heat", problem, "e.mean = 'all'", a=2)
    assert (y[0], jac[0, 0]) == approx((0.5, 0), abs=1e-8)


@pytest.mark.parametrize("times", ["[0]", "[0, 0.5, 1]"])
def test_the_peak_of_a_body_that_cools_is_its_start(times):
    bar()
    problem = """
        time = { end = 4, steps = 4, initial = "start" }
        regions.all = { conductivity = 1, capacity = 1, source = "-q" }
        """
    read = f"peak = {{ mean = 'all', times = 'max' }}\nT = {{ mean = 'all', times = {times} }}"
    y, jac = solved("heat", problem, read, start=200, q=3)
    assert y == approx([200, 200, 198.5, 197][: len(y)])
    assert_allclose(jac, [[1, 0], [1, 0], [1, -0.5], [1, -1]][: len(y)], atol=1e-9)
