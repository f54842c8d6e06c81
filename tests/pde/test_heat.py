import numpy as np
import pytest
from heat_cases import heat, order_of, solved
from numpy.testing import assert_allclose
from support import assert_taylor, box_mesh, cli, simulator_of, write

from gradfold.cases.spec.loading import BUNDLED
from gradfold.pde import AdjointModel, SolveError
from gradfold.surrogate import Samples


def test_nafems_t4():
    box_mesh("box.msh", 30, (0.6, 1.0))
    problem = """
        degree = 2
        regions.all.conductivity = "k"
        boundaries.y0.temperature = 100.0
        boundaries.x1.convection = { coefficient = 750.0, ambient = 0.0 }
        boundaries.y1.convection = { coefficient = 750.0, ambient = 0.0 }
    """
    assert_allclose(solved(problem, "T.point = [0.6, 0.2]", k=52.0), 18.2538, atol=0.005)


def test_iso_10211_case_2():
    published = {
        (0, 0.0475): 7.1, (0.5, 0.0475): 0.8, (0, 0.0415): 7.9, (0.015, 0.0415): 6.3,
        (0.5, 0.0415): 0.8, (0, 0.0365): 16.4, (0.015, 0.0365): 16.3,
        (0, 0): 16.8, (0.5, 0): 18.3,
    }  # fmt: skip
    problem = f"""
        degree = 2
        regions.concrete.conductivity = "k"
        regions.wood.conductivity = 0.12
        regions.aluminium.conductivity = 230.0
        regions.insulation.conductivity = 0.029
        boundaries.outside.convection = {{ coefficient = {1 / 0.06}, ambient = 0.0 }}
        boundaries.inside.convection = {{ coefficient = {1 / 0.11}, ambient = 20.0 }}
    """
    points = "\n".join(f"T{i}.point = {[*point]}" for i, point in enumerate(published))
    y = solved(problem, f'loss.heat_flow = "outside"\n{points}', BUNDLED / "iso-bridge.msh", k=1.15)
    assert_allclose(y, [9.5, *published.values()], atol=0.1)


@pytest.mark.parametrize(
    ("degree", "triangles", "order"), [(1, True, 2), (1, False, 2), (2, False, 4)]
)
def test_advection_converges_to_its_exact_solution(degree, triangles, order):
    """T = (exp(3x) − 1) / (exp 3 − 1)"""
    problem = f"""
        degree = {degree}
        stabilise = {str(degree == 1).lower()}
        regions.all = {{ conductivity = 1.0, capacity = 1.0, velocity = ["a", 0.0] }}
        boundaries = {{ x0.temperature = 0.0, x1.temperature = 1.0 }}
    """
    errors = []
    for cells in (8, 16):
        box_mesh("box.msh", cells, triangles=triangles)
        errors.append(solved(problem, 'T.mean = "all"', a=3.0).item() - (1 / 3 - 1 / np.expm1(3)))
    assert abs(order_of(errors) - order) < 0.2


def test_fast_flow_does_not_oscillate():
    box_mesh("box.msh", 8)
    problem = """
        regions.all = { conductivity = 1.0, capacity = 1.0, velocity = ["a", 0.0] }
        boundaries = { x0.temperature = 0.0, x1.temperature = 1.0 }
    """
    assert (
        np.abs(solved(problem, "p.point = [0.625, 0.5]\nq.point = [0.75, 0.5]", a=500.0)).max()
        < 0.05
    )


def coupled(law, diagonal="1.0"):
    box_mesh("box.msh", 2)
    problem = f"""
        regions.all.conductivity = [[{diagonal}, "k"], ["k", 1.0]]
        boundaries = {{ x0.temperature = 1.0, x1.temperature = 0.0 }}
    """
    return simulator_of(heat(problem, 'flow.heat_flow = "x1"') + f"k = {{ {law} }}")


@pytest.mark.parametrize(
    ("law", "diagonal"),
    [
        ('law = "uniform", low = 1.0, high = 2.0', 1.0),
        ('law = "uniform", low = -1.2, high = 0.0', 1.0),
        ('law = "normal", mean = 0.0, std = 0.5', 1.0),
        ('law = "uniform", low = 0.0, high = 2e-10', 1e-20),
    ],
)
def test_ranges_that_hold_an_indefinite_conductivity_are_refused(law, diagonal):
    with pytest.raises(ValueError, match=r"at k = .*all.conductivity .* positive definite"):
        coupled(law, diagonal)


def test_no_point_with_an_indefinite_conductivity_is_solved():
    simulator = coupled('law = "normal", mean = 0.0, std = 0.1')
    assert_allclose(simulator.evaluate(np.zeros(1))[0], 1.0)
    for solve in (simulator.evaluate, lambda x: simulator.solve(x, for_basis=False)):
        with pytest.raises(SolveError, match="positive definite"):
            solve(np.array([1.5]))
    with pytest.raises(ValueError, match=r"row 1: at k = -1, all\.conductivity"):
        simulator.model.evaluate([[0.5], [-1.0]])


def test_radiation_and_a_varying_conductivity_match_closed_forms():
    box_mesh("box.msh", 8)
    problem = """
        degree = 2
        temperature_unit = "celsius"
        regions.all.conductivity = { value = 10.0, slope = 0.002 }
        boundaries = { x0.flux = "q", x1.radiation = { emissivity = 0.8, ambient = 20.0 } }
    """
    hot, cold = solved(problem, 'hot.mean = "x0"\ncold.mean = "x1"', q=2000.0)
    assert_allclose(0.8 * 5.670374419e-8 * ((cold + 273.15) ** 4 - 293.15**4), 2000)
    assert_allclose(10 * (hot - cold + 0.001 * (hot**2 - cold**2)), 2000)  # Kirchhoff's transform


def test_a_conductivity_that_turns_negative_fails():
    box_mesh("box.msh", 4)
    problem = """
        regions.all.conductivity = { value = 1.0, slope = -0.1 }
        boundaries = { x0.temperature = "T", x1.temperature = 0.0 }
    """
    with pytest.raises(SolveError):
        solved(problem, 'average.mean = "all"', T=50.0)


def test_the_smooth_maximum_follows_units_and_nears_the_true_one():
    box_mesh("box.msh", 16)
    problem = (
        'degree = 2\nregions.all = { conductivity = 1.0, source = "s" }\n'
        'boundaries.x0.temperature = "T"'
    )
    outputs = 'usual = { max = "all", power = 32 }\nsharp = { max = "all", power = 400 }'
    usual, sharp = solved(problem, outputs, s=2.0, T=1.0)
    assert 1.99 < usual < sharp < 2 and sharp > 1.999
    assert_allclose(solved(problem, outputs, s=2.0, T=274.15), [usual + 273.15, sharp + 273.15])


LINEAR = """
    regions.near = { conductivity = [["k", 0.2], [0.2, 2.0]], source = "s", capacity = "c" }
    regions.far = { conductivity = ["k2", 1.0], capacity = 1.0 }
    boundaries.x0.temperature = "T"
    boundaries.y0.temperature = 0.5
    boundaries.y1.flux = "q"
    boundaries.x1.convection = { coefficient = "h", ambient = "air" }
"""
NONLINEAR = """
    temperature_unit = "kelvin"
    regions.near.conductivity = { value = "k", slope = "slope", reference = "ref" }
    regions.near.source = "s"
    regions.near.capacity = "c"
    regions.near.velocity = ["a", 1.0]
    regions.far.conductivity = { field = "z", length = 0.5, median = "k2", sigma = "sigma" }
    regions.far.capacity = 1.0
    boundaries.x0.temperature = "T"
    boundaries.y0.temperature = 300.0
    boundaries.y1.flux = "q"
    boundaries.x1.convection = { coefficient = "h", ambient = "air" }
    boundaries.x1.radiation = { emissivity = "e", ambient = "air" }
"""
TIME = 'time = { end = "end", steps = 3, initial = "start", scheme = "crank-nicolson" }\n'
FLOWS = "\n".join(f'{side}.heat_flow = "{side}"' for side in ("x0", "y0", "y1", "x1"))
OUTPUTS = FLOWS + '\npoint.point = [0.3, 0.6]\nmean.mean = "far"\nedge.integral = "x1"'
SMALL = {"k": 1.5, "s": 3.0, "c": 2.0, "k2": 0.7, "T": 2.0, "q": 1.0, "h": 4.0, "air": 0.3}
HOT = SMALL | {
    "T": 400.0,
    "air": 280.0,
    "slope": 1e-3,
    "ref": 300.0,
    "a": 2.0,
    "z": 0.8,
    "sigma": 0.5,
    "e": 0.6,
}
KINDS = {
    "linear": (LINEAR, OUTPUTS, SMALL, "affine"),
    "maximum": (LINEAR, 'peak.max = "far"', SMALL, "affine"),
    "transient": (TIME.replace('"end"', "0.3") + LINEAR, OUTPUTS, SMALL | {"start": 1.0}, "affine"),
    "nonlinear": (NONLINEAR, OUTPUTS + '\npeak.max = "far"', HOT, "general"),
    "nonlinear transient": (
        TIME + NONLINEAR,
        'x0.heat_flow = "x0"',
        HOT | {"end": 0.2, "start": 350.0},
        "general",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_every_input_and_output_passes_the_taylor_test_on_one_and_two_ranks(kind):
    problem, outputs, inputs, path = KINDS[kind]
    box_mesh("box.msh", 6, triangles=True)
    text = (
        heat(problem, outputs, **inputs)
        + '[samples]\ntrain = 2\ntest = 0\n[surrogates.a]\nmethod = "auto"'
    )
    simulator = simulator_of(text)
    assert simulator.model.path == path
    assert_taylor(simulator.evaluate, [*inputs.values()])

    # Two ranks take the general path, so this also holds the affine one to it.
    cli("generate", write("case.toml", text), "-n", 2, "--ranks-per-solve", 2)
    shared = Samples.load("runs/case/train.npz")
    for x, y, jac in zip(shared.x, shared.y, shared.jac, strict=True):
        serial = simulator.evaluate(x)
        assert_allclose(y, serial[0], rtol=1e-9)
        assert_allclose(jac * x, serial[1] * x, atol=1e-8 * np.abs(y).max())


@pytest.mark.parametrize(
    ("problem", "inputs"),
    [
        (LINEAR, SMALL),
        (
            NONLINEAR.replace('regions.near.velocity = ["a", 1.0]', ""),
            {k: v for k, v in HOT.items() if k != "a"},
        ),
    ],
)
def test_heat_flows_balance(problem, inputs):
    box_mesh("box.msh", 6, triangles=True)
    *sides, whole = solved(problem, FLOWS + '\nall.heat_flow = "boundary"', **inputs)
    assert_allclose([sum(sides), whole], inputs["s"] / 2, rtol=1e-8)


def test_large_3d_problems_get_multigrid(monkeypatch):
    box_mesh("box.msh", 6, (1.0, 1.0, 1.0))
    text = heat(
        'regions.all = { conductivity = "k", source = 1.0 }\nboundaries.z0.temperature = 0.0',
        'T.mean = "z1"',
        k=2.0,
    )
    monkeypatch.setattr("gradfold.pde.adjoint.general.ITERATIVE_FROM", 300)
    model = AdjointModel(simulator_of(text).model.problem)
    assert model.general.iterative
    assert_allclose(
        np.concatenate([part.ravel() for part in model.evaluate([2.0])]), [0.25, -0.125], rtol=1e-8
    )


@pytest.mark.parametrize(
    ("problem", "message"),
    [
        ('regions.all.conductivity = "k"\nboundaries.x0.flux = 1.0', "no unique solution"),
        ('regions.near.conductivity = "k"\nboundaries.x0.temperature = 1.0', "has no material"),
        (
            (
                'regions = { near.conductivity = "k", all.conductivity = 1.0 }\n'
                "boundaries.x0.temperature = 1.0"
            ),
            "both 'near' and 'all'",
        ),
        (
            'regions.Naer.conductivity = "k"\nboundaries.x0.temperature = 1.0',
            "Did you mean 'near'.*far",
        ),
        (
            'regions.all.conductivity = [[1.0, 2.0], [2.0, 1.0]]\nboundaries.x0.temperature = "k"',
            "all.conductivity .* positive definite",
        ),
        ('regions.all.conductivity = "kk"\nboundaries.x0.temperature = 1.0', "no input 'kk'"),
        (
            'regions.all.conductivity = -1.0\nboundaries.x0.temperature = "k"',
            "all.conductivity is -1",
        ),
        (
            (
                'regions.all.conductivity = "k"\n'
                "boundaries = { x0.temperature = 1.0, boundary.flux = 1.0 }"
            ),
            "overlap",
        ),
        (
            "regions.all.conductivity = 1.0\nboundaries.x0.temperature = 1.0",
            "at least one parameter|not used",
        ),
    ],
)
def test_faulty_problems_are_refused_by_name(problem, message):
    box_mesh("box.msh", 2)
    with pytest.raises(ValueError, match=message):
        solved(problem, 'T.mean = "all"', k=1.0)
