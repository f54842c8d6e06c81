"""The baseline for solves: value and gradient as one would write them in plain dolfinx.

Forms and two LU problems are built once. Nothing of gradfold's solvers is used.
"""

import numpy as np
import ufl
from dolfinx import fem
from dolfinx.fem.petsc import LinearProblem, NonlinearProblem
from ufl.algorithms import expand_derivatives

from gradfold.pde.adjoint.general import GeneralEquations

LU = {"ksp_type": "preonly", "pc_type": "lu", "ksp_error_if_not_converged": True}
NEWTON = LU | {"snes_rtol": 1e-10, "snes_stol": 1e-10, "snes_error_if_not_converged": True}


class PlainModel:
    """Borrows only the bookkeeping of inputs and outputs, so that both sides do the same job."""

    def __init__(self, problem):
        self.problem, self.books = problem, GeneralEquations(problem)
        state, residual = problem.state, self.books.residual
        space = state.function_space
        jacobian = ufl.derivative(residual, state)
        if self.books.linear:
            load = -expand_derivatives(ufl.replace(residual, {state: fem.Function(space)}))
            self.forward = LinearProblem(
                jacobian, load, u=state, bcs=list(problem.bcs), petsc_options=LU,
                petsc_options_prefix="forward",
            )  # fmt: skip
        else:
            self.forward = NonlinearProblem(
                residual, state, bcs=list(problem.bcs), petsc_options=NEWTON,
                petsc_options_prefix="newton",
            )  # fmt: skip
        fixed = np.flatnonzero(self.books.fixed)
        self.multiplier = fem.Function(space)
        self.adjoint = LinearProblem(
            ufl.adjoint(jacobian), ufl.inner(self.multiplier, ufl.TestFunction(space)) * ufl.dx,
            petsc_options=LU, petsc_options_prefix="adjoint",
        )  # fmt: skip
        self.fixed = fixed
        weighted = ufl.action(residual, self.multiplier)
        self.gradient = self.books.parameters.gradient_of(weighted)
        self.reaction = fem.form(ufl.derivative(weighted, state))
        if problem.stepping:
            self.history = fem.form(ufl.derivative(weighted, problem.stepping.previous))
        self.placement = self.books.placement
        self.boundary_inputs = self.placement[fixed].count_nonzero() > 0

    def evaluate(self, rows):
        values, jacobians = zip(*map(self.solve, rows), strict=True)
        return np.array(values), np.array(jacobians)

    def solve(self, x):
        books = self.books
        z, slopes = (x, None) if books.inputs.is_plain else books.inputs.first(x)
        states = [books.start(z)]
        for step in range(books.steps):
            books.load(states[-1], states[-1], step)
            self.forward.solve()
            states.append(self.problem.state.x.array.copy())
        values, by_states, gradient = books.read(states[-1], states[-2])
        seeds = by_states[:, 0].copy()
        for step in reversed(range(books.steps)):
            books.load(states[step + 1], states[step], step)
            matrix = self.adjoint.A
            matrix.zeroEntries()
            fem.petsc.assemble_matrix(matrix, self.adjoint.a, bcs=self.problem.bcs)
            matrix.assemble()
            for i, seed in enumerate(seeds):
                self.adjoint.b.array[:] = seed
                self.adjoint.b.array[self.fixed] = 0.0
                self.adjoint.solver.solve(self.adjoint.b, self.multiplier.x.petsc_vec)
                gradient[i] -= self.gradient()
                if self.boundary_inputs:
                    reaction = seed - fem.assemble_vector(self.reaction).array
                    gradient[i] += reaction[self.fixed] @ self.placement[self.fixed]
                if self.problem.stepping:
                    seeds[i] = -fem.assemble_vector(self.history).array
                    if step == books.steps - 1:
                        seeds[i] += by_states[i, 1]
        jacobian = books.finish(gradient, seeds)
        return values, jacobian if slopes is None else jacobian @ slopes
