"""Shapes, histories, resistances, thermal stress and frequencies: closed forms and gradients."""

import meshio
import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from mapped_meshes import mapped_mesh, ring
from mpi4py import MPI
from numpy.testing import assert_allclose
from parts import case, solved
from pytest import approx
from scipy.special import erf
from support import case_of, cli, simulator_of, write

from gradfold import cases
from gradfold.cases.checks.taylor import taylor_orders
from gradfold.cases.report.fields.shapes import draw_extremes
from gradfold.cases.single_solve import solve_at
from gradfold.pde import AdjointModel, Problem, Shape
from gradfold.pde.adjoint import loop

ON_TWO_RANKS = ("-n", 2, "--ranks-per-solve", 2)
BORE = 'shape.u0 = ["(a - 1) * x", "(a - 1) * y"]\n'


def bar(length=1.0, cells=8, order=1):
    mapped_mesh("part.msh", lambda u, v: (length * u, v), (cells, 2), order)


def assert_gradients(simulator, x):
    """Central differences along each input, whose error is of second order, converge to them."""
    y, jac = simulator.evaluate(x := np.array(x, dtype=float))
    for i, step in enumerate(np.diag(1e-5 * x)):
        change = (simulator.evaluate(x + step)[0] - simulator.evaluate(x - step)[0]) / 2
        assert_allclose(
            jac[:, i] * step[i] / (1e-5 * np.abs(y)), change / (1e-5 * np.abs(y)), 1e-5, 1e-5
        )
    return y, jac


def test_the_heat_through_an_annulus_follows_its_bore():
    mapped_mesh("part.msh", ring((1, 1), (2, 2)), (6, 8))
    problem = BORE + "degree = 2\nregions.all.conductivity = 3\n"
    problem += "boundaries = { u0.temperature = 10, u1.temperature = 0 }"
    y, jac = solved("heat", problem, 'Q.heat_flow = "u1"', a=1.3)
    assert y[0] == approx(np.pi / 2 * 30 / np.log(2 / 1.3), rel=1e-4)
    assert jac[0, 0] == approx(y[0] / (1.3 * np.log(2 / 1.3)), rel=1e-3)


def test_an_insulated_pipe_loses_most_at_its_critical_radius():
    mapped_mesh("part.msh", lambda u, v: (1 + u, v), (16, 1), order=1)
    problem = """
        axisymmetric = true
        shape.u1 = ["b - 2", 0]
        regions.all.conductivity = 5
        boundaries = { u0.temperature = 1, u1.convection = { coefficient = 2, ambient = 0 } }
        """
    y, jac = solved("heat", problem, 'Q.heat_flow = "u1"', b=2.5)
    assert y[0] == approx(2 * np.pi * 5 / (np.log(2.5) + 1), rel=1e-3) and abs(jac[0, 0]) < 0.005


def test_a_tube_under_pressure_and_a_rigid_shift():
    mapped_mesh("part.msh", lambda u, v: (1 + u, v), (24, 1))
    problem = """
        axisymmetric = true
        shape = { u0 = ["a - 1", 0], all = [0, "lift"] }
        regions.all = { young = 100, poisson = 0.3, density = 2 }
        boundaries = { u0.pressure = 3, v0.displacement.y = 0 }
        """
    read = 'hoop = { point = [1, 0.5], stress = "zz" }\nmass.mass = "all"'
    y, jac = solved("elasticity", problem, read, a=1.2, lift=0.3)
    assert y == approx([3 * (4 + 1.44) / (4 - 1.44), 2 * np.pi * (4 - 1.44)], rel=1e-3)
    assert jac[:, 0] == approx([3 * 16 * 1.2 / (4 - 1.44) ** 2, -4 * np.pi * 1.2], rel=1e-3)
    assert np.abs(jac[:, 1]).max() < 1e-8


def test_stretching_divides_frequencies_even_where_two_meet():
    mapped_mesh("part.msh", lambda u, v, w: (4 * u, v, w), (4, 2, 2), order=1)
    problem = """
        degree = 1
        shape.all = ["(s - 1) * x", "(s - 1) * y", "(s - 1) * z"]
        regions.all = { young = 100, poisson = 0.3, density = 2 }
        boundaries.u0.displacement = [0, 0, 0]
        """
    y, jac = solved(
        "elasticity", problem, "\n".join(f"f{i}.frequency = {i}" for i in (1, 2, 3)), s=1.2
    )
    assert y[0] == approx(y[1], rel=1e-9) and y[2] > 2 * y[1]
    assert jac[:, 0] == approx(-y / 1.2, rel=1e-7)


def test_shapes_that_cannot_be_are_refused_before_any_solve():
    mapped_mesh("part.msh", ring((1, 1), (2, 2)), (6, 8))
    rest = "regions.all.conductivity = 3\nboundaries = { u0.flux = 1, u1.temperature = 0 }"
    with pytest.raises(ValueError, match=r"at a = 1\.659, .* turns over .* as far as a = 1\.6"):
        simulator_of(case("heat", BORE + rest, "T.max = 'all'", a=1.58))
    with pytest.raises(ValueError, match="'u0' would tear away"):
        simulator_of(case("heat", 'shape.u0 = ["a", 0]\n' + rest, "T.max = 'all'", a=0.1))


def test_the_solution_and_the_extremes_are_drawn_on_the_moved_mesh(tmp_path):
    bar()
    problem = """
        shape.u1 = ["L - 1", 0]
        regions.all.conductivity = 1
        boundaries.boundary.temperature = "x"
        """
    stated = case_of(case("heat", problem, "T.mean = 'all'", L=1.5))
    solve_at(stated, {}).write_fields(tmp_path, guarded=False)
    written = meshio.read("solution.vtu")
    assert written.points[:, 0].max() == approx(1.5)
    assert_allclose(written.point_data["temperature"], written.points[:, 0], atol=1e-12)
    draw_extremes(stated, tmp_path / "shapes.png")
    assert (tmp_path / "shapes.png").stat().st_size > 5000


def test_a_problem_in_ufl_takes_a_shape():
    line = mesh.create_unit_interval(MPI.COMM_SELF, 4)
    space = fem.functionspace(line, ("Lagrange", 2))
    u, v = fem.Function(space), ufl.TestFunction(space)
    ends = fem.dirichletbc(0.0, fem.locate_dofs_geometrical(space, lambda x: x[0] < 1e-9), space)
    residual, stretch = (u.dx(0) * v.dx(0) - v) * ufl.dx, Shape.of(line, lambda x: [x[0]])
    model = AdjointModel(Problem(residual, u, {"stretch": stretch}, {"total": u * ufl.dx}, [ends]))
    assert np.ravel(np.hstack([*map(np.ravel, model.evaluate([[0.5]]))])) == approx(
        [1.5**3 / 3, 1.5**2]
    )
    assert line.geometry.x.max() == 1
    with pytest.raises(ValueError, match="turns over"):
        model.evaluate([[-1.5]])
    with pytest.raises(ValueError, match="cannot use CellDiameter"):
        AdjointModel(
            Problem(residual, u, {"s": stretch}, {"y": ufl.CellDiameter(line) * u * ufl.dx})
        )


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


def test_a_bore_that_a_shape_opens_is_free_and_cannot_cross_the_axis():
    mapped_mesh("part.msh", lambda u, v: (u, v), (16, 1))
    problem = """
        axisymmetric = true
        shape.u0 = ["a", 0]
        regions.all = { young = 100, poisson = 0 }
        boundaries = { u0.pressure = 1, v0.displacement.y = 0 }
        """
    read = 'u = { point = [0, 0.5], component = "x" }'
    assert solved("elasticity", problem, read, a=0.4)[0] == approx([0.004 * 1.16 / 0.84], rel=1e-3)
    with pytest.raises(ValueError, match="crosses the axis"):
        solved("elasticity", problem, read, a=-0.1)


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
