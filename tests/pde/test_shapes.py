"""Shape inputs: closed forms, gradients, and shapes that cannot be."""

import meshio
import numpy as np
import pytest
import ufl
from dolfinx import fem, mesh
from mapped_meshes import mapped_mesh, ring
from mpi4py import MPI
from numpy.testing import assert_allclose
from parts import BORE, bar, case, solved
from pytest import approx
from support import case_of, simulator_of

from gradfold.cases.report.fields.shapes import draw_extremes
from gradfold.cases.single_solve import solve_at
from gradfold.pde import AdjointModel, Problem, Shape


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
