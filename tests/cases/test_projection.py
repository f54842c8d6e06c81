"""Reduced models of linear problems that are not affine, or not steady, against full solves."""

import numpy as np
import onnxruntime
import pytest
import ufl
from basix.ufl import element, mixed_element
from c_code import assert_c_agrees
from dolfinx import fem, mesh
from hypothesis import assume, given
from hypothesis import strategies as st
from mapped_meshes import mapped_mesh, ring
from mpi4py import MPI
from numpy.testing import assert_allclose
from parts import case
from support import case_of, simulator_of

from gradfold import surrogate as gs
from gradfold.pde import AdjointModel, History, Problem, TimeStepping
from gradfold.pde.expressions.numbers import OPERATIONS
from gradfold.pde.fields import trajectory
from gradfold.pde.fields.tracing import FUNCTIONS, Symbol, Trace
from gradfold.surrogate.export import to_onnx
from gradfold.surrogate.maps.formula import Formula
from gradfold.surrogate.reduced.recorded import program_of

PULSED = """
    time = { end = 2, steps = 6, initial = "start * (1 + x)", scheme = "crank-nicolson" }
    shape.u0 = ["(a - 1) * x", "(a - 1) * y"]
    regions.all = { conductivity = "exp(k * x)", capacity = 3, power = "P * (0.2 < t < 0.9)" }
    boundaries.u0.convection = { coefficient = "k * (1 + t)", ambient = [[0, 0], [1.1, "start"]] }
    boundaries.u1.temperature = "start * (1 + x) + y * t"
    """
PULSED_OUTPUTS = """
    T = { mean = "low", times = [0, 0.25, 2] }
    Q = { heat_flow = "u1", times = "all" }
    peak = { point = [1.2, 0.3], times = "max" }
    """
LOADED = """
    plane = "strain"
    shape.u1 = ["(b - 2) * x / 2", "(b - 2) * y / 2"]
    regions.all = { young = "E * (1 + x)", poisson = "nu", density = 2 }
    boundaries = { v0.displacement = [0, "lift"], u1.force = [1, 0] }
    """
LOADED_OUTPUTS = """
    s = { point = [1.2, 0.3], stress = "yy" }
    u = { mean = "v1", component = "x" }
    m.mass = "all"
    """
PROBLEMS = {
    "pulsed": ("heat", PULSED, PULSED_OUTPUTS, {"a": 1.1, "start": 5, "k": 0.7, "P": 60}),
    "loaded": ("elasticity", LOADED, LOADED_OUTPUTS, {"b": 2, "E": 90, "nu": 0.3, "lift": 0.1}),
}


def reduced_of(model, law, count=16, **settings):
    x = law.sample(count)
    return gs.fit(
        gs.Samples(x, *model.evaluate(x)), gs.ReducedBasis(**settings), inputs=law, simulator=model
    )


def built(kind, problem, outputs, inputs):
    """The model, and the law of its inputs in its own order."""
    text = case(kind, problem, outputs, **inputs)
    simulator = simulator_of(text)
    return simulator.model, gs.Uniform(*np.array(case_of(text).law.bounds)[:, simulator.columns])


@pytest.mark.parametrize("name", PROBLEMS)
def test_outputs_gradients_and_fields_are_the_full_models(name):
    mapped_mesh("part.msh", ring((1, 1), (2, 2)), (4, 6))
    model, law = built(*PROBLEMS[name])
    reduced_of(model, law, tolerance=1e-7).save("reduced.npz")
    reduced, x = gs.load("reduced.npz"), law.sample(5, 1, "random")
    y, jac = model.evaluate(x)
    spread = np.abs(jac * x[:, None]).max(axis=(0, 2))
    assert_allclose(reduced.predict(x) / spread, y / spread, atol=2e-5)
    assert np.abs((reduced.gradient(x) - jac) * x[:, None] / spread[:, None]).max() < 2e-3
    assert "estimates, not bounds" in reduced.notes[1] and not reduced.extra(gs.ErrorBound)

    nodes, state = model.nodes, model.solve(x[0]).state
    points, fields = reduced.fields(x[0])
    exact = {name: nodes.averaged(each) for name, each in nodes.derived(x[0], state).items()}
    assert_allclose(points, nodes.points_at(x[0]), atol=1e-12)
    for key, values in (exact | {nodes.name: nodes.values(state)}).items():
        assert_allclose(fields[key], values, atol=1e-3 * np.abs(values).max())

    assert_c_agrees(reduced, x)
    to_onnx(small := reduced_of(model, law, max_size=5), "reduced.onnx")
    exported = onnxruntime.InferenceSession("reduced.onnx").run(None, {"x": x})
    for theirs, ours in zip(exported, (small.predict(x), small.gradient(x)), strict=True):
        assert_allclose(theirs, ours, rtol=1e-7, atol=1e-9 * np.abs(ours).max())


def test_a_random_field_has_an_honest_estimate_at_a_size_that_its_budget_sets():
    mapped_mesh("part.msh", lambda u, v: (u, v), (14, 14), order=1)
    model = simulator_of("""
        [problem]
        kind = "heat"
        mesh = "part.msh"
        regions.all.conductivity = { field = "z", length = 0.4 }
        boundaries = { u0.temperature = 1, u1.temperature = 0 }
        [inputs]
        z = { law = "normal", size = 12 }
        [outputs]
        Q.heat_flow = "u1"
        """).model
    law = gs.Normal(dim=12)
    reduced, x = reduced_of(model, law, 80, megabytes=3), law.sample(100, 1, "random")
    error = gs.errors(model.evaluate(x)[0], reduced.predict(x)).rl2[0]
    assert error < 0.1 and 0.2 < reduced.expected_error[0] / error < 5
    assert 2e6 < reduced.whole.steps[-1].operator.nbytes <= 3.1e6


def test_an_uncertain_poisson_ratio_is_affine_and_has_a_bound():
    mapped_mesh("part.msh", lambda u, v: (3 * u, v), (6, 2), order=1)
    problem = """
        plane = "strain"
        regions.all = { young = "E", poisson = "nu" }
        boundaries = { u0.displacement = [0, 0], u1.traction = [0, -1] }
        """
    model, _ = built(
        "elasticity", problem, 'u = { point = [3, 1], component = "y" }', {"E": 9, "nu": 0.3}
    )
    law = gs.Uniform(
        *np.transpose([{"E": (5, 20), "nu": (0.1, 0.45)}[n] for n in model.input_sizes])
    )
    reduced, x = reduced_of(model, law, max_size=3), law.sample(50, 1, "random")
    miss = np.abs(reduced.predict(x) - model.evaluate(x)[0])
    assert model.path != "general" and reduced.extra(gs.ErrorBound).rigorous
    assert miss.any() and (miss <= reduced.error_bound(x)).all()


def test_a_decaying_sine_in_ufl_has_its_closed_form_at_every_time():
    line = mesh.create_unit_interval(MPI.COMM_SELF, 16)
    space = fem.functionspace(line, ("Lagrange", 2))
    u, before, start, v = *(fem.Function(space) for _ in range(3)), ufl.TestFunction(space)
    start.interpolate(lambda x: np.cos(np.pi * x[0]))
    k, t = fem.Constant(line, 1.0), fem.Constant(line, 0.0)
    residual = ((u - before) / 0.1 * v + ufl.exp(k) * t * u.dx(0) * v.dx(0)) * ufl.dx
    outputs = {"y": History(2 * u * start * ufl.dx, "all")}
    model = AdjointModel(
        Problem(residual, u, {"k": k}, outputs, stepping=TimeStepping(before, 5, start, t, 0.1))
    )
    reduced = reduced_of(model, gs.Uniform(-1, 1), 6)
    decay = np.cumprod(1 / (1 + 0.1 * np.exp(0.3) * np.arange(1, 6) / 10 * np.pi**2))
    assert_allclose(reduced.predict([0.3])[0], decay, rtol=1e-4)
    wave = np.cos(np.pi * reduced.extra(gs.FieldModel).points[:, 0])
    for time, height in [(0, 1), (0.25, decay[1:3].mean()), (None, decay[-1])]:
        assert_allclose(reduced.field([0.3], time)[0, :, 0], height * wave, atol=1e-4)
    with pytest.raises(ValueError, match=r"from 0 to 0\.5"):
        reduced.field([0.3], 0.6)


def test_a_switch_that_an_input_moves_is_declined_by_name():
    mapped_mesh("part.msh", lambda u, v: (u, v), (2, 2), order=1)
    problem = """
        time = { end = 2, steps = 4, initial = 0 }
        regions.all = { conductivity = 1, capacity = 1, source = "t < a" }
        """
    model, law = built("heat", problem, "T.mean = 'all'", {"a": 1.2})
    with pytest.raises(ValueError, match="a switch whose time an input moves"):
        reduced_of(model, law)


@pytest.mark.parametrize("name", FUNCTIONS)
@given(st.floats(0.01, 0.99), st.floats(1.01, 7), st.booleans(), st.booleans())
def test_a_recorded_function_has_the_value_and_the_slope_of_the_real_one(name, a, b, flip, swap):
    is_binary = name in ("+", "-", "*", "/", "**", "<", "<=", ">", ">=", "atan2", "max", "min")
    is_signed = name not in ("**", "log", "log10", "sqrt")
    x = np.array([b, -a] if swap and is_signed and name not in ("acos", "asin") else [a, b])
    x = (-x if flip and is_signed else x)[: 1 + is_binary]
    assume(name != "tan" or abs(np.cos(x[0])) > 1e-3)  # away from its poles
    trace = Trace.of([FUNCTIONS[name](*(Symbol(source=i) for i in range(len(x))))])
    slopes = tuple(np.eye(len(x))[:, [i]] for i in trace.sources)
    y, jac = Formula(program_of(trace), (0.0,) * len(x), slopes, 1).jacobian(x[None])
    stepped = OPERATIONS[name](*(x[:, None] + 1e-30j * np.eye(len(x))))
    assert_allclose(y[0, 0], np.real(stepped[0]), rtol=1e-11, atol=1e-14)
    assert_allclose(jac[0, 0], np.imag(stepped) / 1e-30, rtol=1e-9, atol=1e-12)


LASER = """
    time = { end = 1, steps = 40, initial = 0 }
    regions.all = { conductivity = "k", capacity = 1, source = "Q * exp(-(x - 8 * t)^2 / 0.05)" }
    """


@pytest.mark.parametrize(("most_modes", "bound"), [(16, 100), (trajectory.MOST_MODES, 0.1)])
def test_a_fields_expected_error_holds_at_every_time(most_modes, bound, monkeypatch):
    """With few modes, as on a large mesh, only the last time is fitted well."""
    monkeypatch.setattr(trajectory, "MOST_MODES", most_modes)
    mapped_mesh("part.msh", lambda u, v: (8 * u, v), (64, 1), order=1)
    model, law = built("heat", LASER, "T.mean = 'all'", {"Q": 9, "k": 0.02})
    reduced, x = reduced_of(model, law), law.sample(6, 1, "random")
    expected = reduced.field_model.expected_error
    assert reduced.whole.products > 40 * len(reduced.field_model.modes) ** 2  # for each step
    for steps in (10, 25):
        shorter = LASER.replace("1, steps = 40", f"{steps / 40}, steps = {steps}")
        earlier, _ = built("heat", shorter, "T.mean = 'all'", {"Q": 9, "k": 0.02})
        true = np.array([earlier.nodes.values(earlier.solve(point).state) for point in x])
        error = 100 * np.linalg.norm(reduced.field(x, steps / 40) - true) / np.linalg.norm(true)
        assert error < min(3 * expected, bound)


@pytest.mark.parametrize(
    ("region", "fields"),
    [
        ('conductivity = "k", source = "t < a"', ["temperature", "heat flux"]),
        ('conductivity = "k + (t < a)", source = "x"', ["temperature"]),
    ],
)
def test_what_cannot_be_recorded_costs_only_the_fields_that_need_it(region, fields):
    mapped_mesh("part.msh", lambda u, v: (u, v), (3, 2), order=1)
    problem = f"""
        time = {{ end = 2, steps = 4, initial = 0 }}
        regions.all = {{ capacity = 1, {region} }}
        boundaries.u0.temperature = 0
        """
    model, law = built("heat", problem, "T.mean = 'all'", {"a": 1.2, "k": 1})
    samples = gs.Samples(x := law.sample(20), *model.evaluate(x))
    plain = gs.fit(samples, gs.ActiveSubspace(), inputs=law)
    found, state = gs.with_field(plain, samples, model).fields(x[0]).fields, model.solve(x[0]).state
    exact = {name: model.nodes.averaged(v) for name, v in model.nodes.derived(x[0], state).items()}
    exact["temperature"] = model.nodes.values(state)
    assert [*found] == fields
    for name, values in found.items():
        assert_allclose(values, exact[name], atol=0.01 * np.abs(exact[name]).max())


def rising(derived):
    """u = a t."""
    line = mesh.create_unit_interval(MPI.COMM_SELF, 3)
    space = fem.functionspace(line, ("Lagrange", 1))
    u, before, v = fem.Function(space), fem.Function(space), ufl.TestFunction(space)
    a, t, start = (fem.Constant(line, 0.0) for _ in range(3))
    residual = (((u - before) / 0.25 - a) * v + t * u.dx(0) * v.dx(0)) * ufl.dx
    stepping, fields = TimeStepping(before, 4, start, t, 0.25), {"f": derived(u, before, t)}
    return Problem(residual, u, {"a": a}, {"y": u * ufl.dx}, stepping=stepping, derived=fields)


def test_a_derived_field_follows_the_clock_and_a_straight_line_between_steps():
    model = AdjointModel(rising(lambda u, _, t: t * u))
    assert_allclose(model.nodes.derived(np.array([2.0]), model.solve([2.0]).state)["f"], 2)
    reduced = reduced_of(model, gs.Uniform(1, 3), 6)
    between = 0.8 * 2 * 0.25**2 + 0.2 * 2 * 0.5**2
    assert_allclose(reduced.fields([2.0], 0.3).fields["f"], between)
    assert_allclose(reduced.field_moments([[1.5], [2.5]], 0.3)[0].fields["f"], between)


def test_a_derived_field_cannot_use_the_step_before():
    with pytest.raises(ValueError, match="'f' uses the state of the step before"):
        rising(lambda u, before, _: u - before)


@pytest.mark.parametrize("is_affine", [False, True])
def test_a_saddle_points_pressure_is_determined(is_affine):
    square = mesh.create_unit_square(MPI.COMM_SELF, 8, 8)
    elements = [element("P", "triangle", 2, shape=(2,)), element("P", "triangle", 1)]
    space = fem.functionspace(square, mixed_element(elements))
    state, (v, q), x = fem.Function(space), ufl.TestFunctions(space), ufl.SpatialCoordinate(square)
    (u, p), a, b = ufl.split(state), fem.Constant(square, 1.0), fem.Constant(square, 1.0)
    viscosity = 1 + a * x[0] if is_affine else ufl.exp(a * x[0])
    viscous = viscosity * ufl.inner(ufl.grad(u), ufl.grad(v)) + b * ufl.dot(u, v)
    residual = (viscous - p * ufl.div(v) - q * ufl.div(u) - x[1] * v[0]) * ufl.dx
    velocities = space.sub(0).collapse()[0]
    walls = fem.locate_dofs_geometrical((space.sub(0), velocities), lambda x: x[1] % 1 == 0)
    held = [fem.dirichletbc(fem.Function(velocities), walls, space.sub(0))]
    model = AdjointModel(Problem(residual, state, {"a": a, "b": b}, {"y": u[0] * ufl.dx}, held))
    found = reduced_of(model, gs.Uniform(1, 2, dim=2), 20).field([1.3, 1.7])[0]
    true = model.nodes.values(model.solve([1.3, 1.7]).state)
    assert (np.abs(found - true).max(axis=0) < 1e-3 * np.abs(true).max(axis=0)).all()


def test_a_power_of_a_coordinate_is_finite_where_that_is_zero():
    square = mesh.create_unit_square(MPI.COMM_SELF, 14, 14)
    space = fem.functionspace(square, ("Lagrange", 1))
    u, v, a = fem.Function(space), ufl.TestFunction(space), fem.Constant(square, 1.0)
    k = 1 + ufl.SpatialCoordinate(square)[1] ** a
    residual = (k * u - 1) * v * ufl.dx
    model = AdjointModel(Problem(residual, u, {"a": a}, {"y": u * ufl.dx}, derived={"k": k}))
    points, fields = reduced_of(model, gs.Uniform(1, 2), 8).fields([1.5])
    assert_allclose(fields["k"][:, 0], 1 + np.abs(points[:, 1]) ** 1.5)


def test_an_output_that_varies_only_by_rounding_is_not_called_useless():
    mapped_mesh("part.msh", lambda u, v: (u, v), (5, 3), order=1)
    problem = """
        regions.all = { conductivity = "exp(k * x)", source = 1 }
        boundaries.u0.temperature = 20.1
        """
    model, law = built("heat", problem, "T.mean = 'all'\nheld.mean = 'u0'", {"k": 1})
    reduced, x = reduced_of(model, law), law.sample(9, 1)
    assert reduced.expected_error_of_spread[1] < 1e-6 and "Do not use" not in reduced.verdict[1]
    assert gs.error_of_spread(model.evaluate(x)[0], reduced.predict(x))[1] < 1e-6
