"""A plume: −∇·(κ∇c) + w·∇c + kc = s on the unit square, with clean air coming in at the left."""

from typing import Any

import numpy as np
import ufl
from dolfinx import fem, mesh
from ufl import dot, dx, grad

from gradfold.pde import PointValue, Problem


def build(comm: Any, refine: int = 0) -> Problem:
    """Make the mesh on `comm`. With `refine`, `gradfold check` can estimate the mesh's error."""
    square = mesh.create_unit_square(comm, 20 * 2**refine, 20 * 2**refine)
    space = fem.functionspace(square, ("Lagrange", 2))
    c, v = fem.Function(space, name="concentration"), ufl.TestFunction(space)

    diffusivity, decay = fem.Constant(square, 1.0), fem.Constant(square, 1.0)
    wind = fem.Constant(square, [1.0, 0.0])
    s = ufl.SpatialCoordinate(square)
    source = 100 * ufl.exp(-100 * ((s[0] - 0.25) ** 2 + (s[1] - 0.5) ** 2))
    inflow = fem.locate_dofs_geometrical(space, lambda s: np.isclose(s[0], 0.0))

    transport = diffusivity * dot(grad(c), grad(v)) + dot(wind, grad(c)) * v
    return Problem(
        residual=(transport + (decay * c - source) * v) * dx,
        state=c,
        parameters={"diffusivity": diffusivity, "wind": wind, "decay": decay},
        outputs={"total": c * dx, "sensor": PointValue([0.8, 0.6])},
        bcs=[fem.dirichletbc(0.0, inflow, space)],
        limits={"diffusivity": (0.0, np.inf)},
    )
