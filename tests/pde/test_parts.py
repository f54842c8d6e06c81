"""Resistances and thermal stress, and every feature of a part at once."""

import numpy as np
import pytest
from mapped_meshes import mapped_mesh, ring
from numpy.testing import assert_allclose
from parts import ON_TWO_RANKS, assert_gradients, bar, case, solved
from pytest import approx
from support import cli, simulator_of, write

from gradfold import cases
from gradfold.cases.checks.taylor import taylor_orders


def test_a_total_power_crosses_a_contact_resistance():
    bar(2.0)
    problem = """
        regions.all.conductivity = 4
        boundaries = { u0.power = "P", middle.resistance = "R", u1.temperature = 0 }
        """
    read = "hot.max = 'all'\ncool.point = [1.1, 0.5]\nwarm.point = [0.9, 0.3]\nQ.heat_flow = 'u1'"
    y, jac = solved("heat", problem, read, P=3, R=0.5)
    assert y == approx([3 * (0.5 + 2 / 4), 3 * 0.9 / 4, 3 * (0.5 + 1.1 / 4), 3])
    assert jac[:, 1] == approx([3, 0, 3, 0], abs=1e-9)


def test_a_resistance_may_end_inside_the_body():
    mapped_mesh("part.msh", lambda u, v: (2 * u, v), (16, 8), order=1)
    problem = """
        groups.crack = { x = 1, y = [0, 0.5] }
        regions.all.conductivity = 1
        boundaries = { u0.temperature = 1, crack.resistance = "R", u1.temperature = 0 }
        """
    read = """
        inward.heat_flow = "u0"
        outward.heat_flow = "u1"
        before.point = [0.999, 0.8]
        after.point = [1.001, 0.8]
        """
    y, _ = solved("heat", problem, read, R=1e6)
    # A thin wall across half of a channel adds (4/π) ln √2 to its length.
    assert -y[0] == approx(y[1]) == approx(1 / (2 + 4 / np.pi * np.log(np.sqrt(2))), rel=0.03)
    assert y[2] == approx(y[3], abs=0.005)


def test_a_bar_that_cannot_grow_pushes_on_its_walls():
    bar(2.0)
    problem = """
        plane = "stress"
        reference = 20
        regions.all = { conductivity = 1, young = 200, poisson = 0, expansion = 1e-3 }
        groups.pin = { x = 0, y = 0 }
        boundaries.pin.displacement.y = 0
        boundaries.u0 = { temperature = "hot", displacement.x = 0 }
        boundaries.u1 = { temperature = 20, displacement.x = 0 }
        """
    read = """
        T.point = [0.5, 0.5]
        F = { reaction = "u0", component = "x" }
        s = { mean = "all", stress = "xx" }
        """
    y, _ = solved("thermoelastic", problem, read, hot=120)
    assert y == approx([95, 200 * 1e-3 * 50, -200 * 1e-3 * 50], rel=1e-6)


HOT_PART = """
    reference = "cold / 2"
    degree = 1
    time = {{ end = 1, steps = 2, initial = "cold * (1 + x / 9)" }}
    shape.u0 = ["(a - 1) * x", "(a - 1) * y"{z}]
    {own}
    [problem.regions.all]
    conductivity = "1 + x * a"
    capacity = 2
    power = "P * t"
    young = "100 * depth^2"
    poisson = "0.2 + R / 5"
    expansion = 0.01
    density = "P"
    [problem.boundaries]
    u0.temperature = "cold + x * t"
    u1.convection = {{ coefficient = 1, ambient = [[0, 0], [1, "cold"]] }}
    middle.resistance = "R"
    u1.force = ["P", 1{z}]
    v0.displacement = [0, "a / 100"{z}]
    """
HOT_OUTPUTS = """
    hot = {{ max = "all", times = "max" }}
    soft = {{ max = "all", power = 8 }}
    mean = {{ mean = "high", times = "all" }}
    stress = {{ point = [1.1, 0.5{z}], stress = "yy" }}
    peak = {{ von_mises = "high" }}
    force = {{ reaction = "v0", component = "y" }}
    mass = {{ mass = "low" }}
    pitch = {{ frequency = 1 }}
    """
BODIES = {
    "revolved": ("axisymmetric = true", (), ""),
    "solid": ('shape.w1 = [0, 0, "depth - 1"]', (1,), ", 0"),
}


@pytest.mark.parametrize("body", BODIES)
def test_everything_at_once_has_its_gradients_on_curved_cells_and_on_two_ranks(body):
    own, layers, z = BODIES[body]
    mapped_mesh("part.msh", ring((1, 1), (2, 2), 1.0), (2, 2, *layers))
    inputs = {"a": 1.1, "depth": 1.2, "cold": 4, "P": 3, "R": 0.5}
    problem, outputs = HOT_PART.format(own=own, z=z), HOT_OUTPUTS.format(z=z and ", 0.3")
    text = case("thermoelastic", problem, outputs, **inputs) + "\n[samples]\ntrain = 1\ntest = 0"
    cli("generate", write("hot.toml", text), *ON_TWO_RANKS)
    shared, simulator = cases.generate("hot.toml").load(), simulator_of(text)
    y, jac = assert_gradients(simulator, shared.x[0])
    assert (taylor_orders(simulator.evaluate, shared.x[0], 0.1 * shared.x[0]) > 1.8).all()
    assert_allclose(shared.y[0], y, rtol=1e-8)
    assert_allclose(shared.jac[0] / y[:, None], jac / y[:, None], atol=1e-7)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('axisymmetric = true\nboundaries.u0.power = "a"', "a group of no size"),
        ('boundaries.middle.resistance = "a"', "whose two sides differ"),
        ("boundaries.u0.flux = true", "got true, expected a number"),
        ('boundaries.u0.flux = "x"', "uses no input"),
    ],
)
def test_what_has_no_meaning_is_refused(keys, message):
    bar()
    problem = f"regions.all.conductivity = 1\nboundaries.u1.temperature = 0\n{keys}"
    with pytest.raises(ValueError, match=message):
        solved("heat", problem, "T.point = [0.5, 0.3]", a=1)


def test_a_steel_bar_in_si_units_is_solved_whatever_the_scales_of_its_equations():
    mapped_mesh("part.msh", lambda u, v, w: (u, v / 5, w / 5), (10, 2, 2), order=1)
    problem = """
        reference = 20
        regions.all = { conductivity = "k", young = 2e11, poisson = 0.3, expansion = 1.2e-5 }
        boundaries = { u0 = { temperature = 20, displacement = [0, 0, 0] }, u1.power = 100 }
        """
    y, jac = solved("thermoelastic", problem, "T.mean = 'u1'", k=45)
    assert (y[0], jac[0, 0]) == approx((20 + 2500 / 45, -2500 / 45**2), rel=1e-10)
