"""The nonlinear field problem, after O'Leary-Roseberry et al. A case's `python` can name it."""

import numpy as np
import ufl
from dolfinx import fem, mesh
from mpi4py import MPI

from gradfold.pde import Field, Problem
from gradfold.pde.mesh.data import MeshData
from gradfold.pde.mesh.random_field import Expansion
from gradfold.pde.settings import LogNormalField

MODES, LENGTH = 100, 0.25  # of the Matérn field m, whose mean is −1 and whose deviation is 1


def reaction(cells=63):
    """−∇·(eᵐ∇u) + u³ = f on the unit square, with u = 0 at the bottom and 1 on top."""
    square = mesh.create_unit_square(MPI.COMM_SELF, cells, cells)
    space = fem.functionspace(square, ("Lagrange", 1))
    u, v = fem.Function(space, name="u"), ufl.TestFunction(space)
    m, source = fem.Function(space), fem.Function(space)
    places = space.tabulate_dof_coordinates()[:, :2]
    for i, j in np.ndindex(5, 5):
        squared = np.sum((places - (0.25 + np.array([i, j]) / 8)) ** 2, axis=1)
        source.x.array[:] += (-1) ** (i + j) * 0.25 * np.exp(-squared / 0.01) / (0.02 * np.pi)
    m.x.array[:], u.x.array[:] = -1.0, places[:, 1]
    data = MeshData(places, "triangle", np.array(space.dofmap.list))
    modes = Expansion(data, LogNormalField(field="m", length=LENGTH), MODES).at(places)
    dx = ufl.dx(metadata={"quadrature_degree": 4})
    residual = (ufl.exp(m) * ufl.dot(ufl.grad(u), ufl.grad(v)) + (u**3 - source) * v) * dx
    bcs = [
        fem.dirichletbc(
            level, np.flatnonzero(np.isclose(places[:, 1], level)).astype(np.int32), space
        )
        for level in (0.0, 1.0)
    ]
    return Problem(residual, u, {"m": Field(m, modes)}, {"mean": u * dx}, bcs)
