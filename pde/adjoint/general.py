"""The general path: assemble at every solve. Linear or not, steady or not, on any communicator."""

from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem

from ..arrays import Array
from ..linalg.rigid import rigid_modes, turns_freely
from ..linalg.solver import LinearSolver
from ..problem import Problem
from .assembly import Assembly
from .forms import (
    assemble_owned,
    compile_form,
    derivative,
    owned_sum,
)
from .newton import solve_nonlinear
from .outputs.choice import make_gauges
from .outputs.gauges import Linearisation
from .tangents import TangentLoads

ITERATIVE_FROM = 40_000  # unknowns, in 3D


class GeneralEquations(Assembly):
    """`Equations` on a problem's forms. States hold ghosts; seeds and adjoints do not."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.gauges, space = make_gauges(problem, self.parameters), self.space
        self._factored = False
        self._elastic: bool | None = None  # judged anew at each point, from its first matrix
        self._multiplier = fem.Function(space)
        self._weighted = ufl.action(self.residual, self._multiplier)
        large = space.mesh.topology.dim == 3 and self.pattern.shape[1] >= ITERATIVE_FROM
        mixed = problem.state.ufl_element().is_mixed
        automatic = problem.solver == "auto" and large and not mixed
        self.iterative = automatic or problem.solver == "iterative"
        gdim = space.mesh.geometry.dim
        nodal_vector = 1 < gdim == space.dofmap.index_map_bs and space.element.interpolation_ident
        self.may_need_rigid_modes = self.iterative and nodal_vector
        self._tangents = TangentLoads(self)

    # The affine path needs none of the next four, so they are compiled on first use.

    @cached_property
    def _solver(self) -> LinearSolver:
        modes = rigid_modes(self._nodes)[:, : self.owned] if self.may_need_rigid_modes else None
        return LinearSolver(
            self.pattern,
            self.comm,
            iterative=self.iterative,
            components=self.space.dofmap.index_map_bs if self.iterative else 1,
            rigid_modes=modes,
            count_pivots=not self.linear,
        )

    @cached_property
    def _residual_gradient(self) -> Any:
        return self.parameters.gradient_of(self._weighted)

    @cached_property
    def _transposed_jacobian(self) -> fem.Form:
        return compile_form(derivative(self._weighted, self.problem.state))

    @cached_property
    def _transposed_history(self) -> fem.Form:
        return compile_form(derivative(self._weighted, self.problem.states[1]))

    @cached_property
    def _nodes(self) -> Array:
        """From their centre: about a far origin, a rotation is nearly a translation."""
        points = self.space.tabulate_dof_coordinates()[:, : self.space.mesh.geometry.dim]
        centre = self.comm.allreduce(points.sum(axis=0)) / self.comm.allreduce(len(points))
        return np.asarray(points - centre)

    def _turns_freely(self) -> bool:
        return turns_freely(self.own_cells_matrix([self.jacobian_form]), self._nodes, self.comm)

    def _factor(self) -> None:
        if not self._factored:
            if self._elastic is None:
                self._elastic = self.may_need_rigid_modes and self._turns_freely()
            self._solver.factor(self.assemble_matrix(self.jacobian_form), self._elastic)
            self._factored = self.linear and self.autonomous

    def solve_free(self, load: Array, transpose: bool = False) -> Array:
        """With the factored Jacobian, for one load or rows of them. Fixed dofs stay at zero."""
        solve = self._solver.solve if load.ndim == 1 else self._solver.solve_rows
        return solve(np.where(self.fixed[: self.owned], 0.0, load), transpose)

    def start(self, x: Array) -> Array:
        """Takes the inputs, and returns the state before the first step."""
        self._factored, self._elastic = False, None
        self._tangents.forget()
        self._guess = self._first_guess(x)
        return self._with_boundary_values(self._guess)

    def retune(self, x: Array) -> None:
        """Takes new values of the parameters that depend on time."""
        self.parameters.set(x)
        self._factored &= not self._has_timed_matrix

    def advance(self, previous: Array, time: float) -> Array:
        """Solves for the state that follows `previous`."""
        self.load(previous, previous, time)
        state = previous
        if self.has_timed_boundary:
            state = self._with_boundary_values(previous)
        if self.linear:
            return state - self.correction(self.residual_at(state))
        # The first guess is smooth, where u₀ jumps to its boundary values.
        state = solve_nonlinear(self, previous if time else self._guess, boundary=state)
        # The factors are of the converged state, to within the last correction.
        self._factored = not self.problem.stepping
        return state

    # With `dot`, `norm` and `fixed`, the next four make this a `Nonlinear`, for Newton's method.

    def residual_at(self, state: Array) -> Array:
        """Loads this state, and assembles the residual there."""
        self.problem.state.x.array[:] = state
        self._factored &= self.linear
        return self.assemble_residual()

    def correction(self, residual: Array, gap: Array | None = None) -> Array:
        """Solves with the Jacobian at the loaded state, for a step of Newton's method."""
        self._factor()
        self._factored |= not self.linear  # until the state moves
        if gap is None:
            return self.with_ghosts(self._solver.solve(residual))
        # dolfinx subtracts F′(g − origin), where g holds the conditions' own values.
        origin = self._with_boundary_values(np.zeros_like(gap)) - gap
        self._vector.array[:] = 0.0
        fem.apply_lifting(self._vector.array, [self.jacobian_form], [[*self.problem.bcs]], [origin])
        return gap + self.with_ghosts(self.solve_free(residual + owned_sum(self._vector)))

    def is_stable(self) -> bool | None:
        """Whether the factored Jacobian is positive definite; None if that is not known."""
        return self._solver.is_definite()

    def noise(self) -> Array:
        """A random vector, the same on each call, with which to disturb a first guess."""
        return self.with_ghosts(np.random.default_rng(self.comm.rank).random(self.owned))

    def read(self, state: Array, previous: Array, time: float = 0.0) -> Linearisation:
        """The gauges and their partial derivatives."""
        self.load(state, previous, time)
        readings = [gauge.read() for gauge in self.gauges]
        return Linearisation(*map(np.array, zip(*readings, strict=True)))

    def retreat(
        self, state: Array, previous: Array, time: float, seeds: Array
    ) -> tuple[Array, Array, Array]:
        """One step's adjoint solve: see `Equations.retreat`."""
        self.load(state, previous, time)
        self._factor()
        adjoints, earlier = self.solve_free(seeds, transpose=True), np.zeros_like(seeds)
        gradient = np.zeros((len(seeds), len(self.parameters)))
        for i, seed in enumerate(seeds):
            self._multiplier.x.array[:] = self.with_ghosts(adjoints[i])
            gradient[i] = -self._residual_gradient()
            if self.boundary_placement is not None:
                reaction = seed - assemble_owned(self._transposed_jacobian, self._vector)
                gradient[i] += reaction @ self.boundary_placement
            if self.problem.stepping:
                earlier[i] = -assemble_owned(self._transposed_history, self._vector)
        return adjoints, gradient, earlier

    def finish(self, gradient: Array, seeds: Array | None = None) -> Array:
        """The Jacobian, from the steps' summed gradients and the seeds of the initial state."""
        if self.problem.stepping and seeds is not None:
            gradient = gradient + seeds @ self.placement
        return self.total(gradient)

    def first_tangents(self, changes: Array) -> Array:
        """How the initial state changes with each row of changes to the parameters."""
        return np.asarray(changes @ self.placement.T)

    def pushed(
        self, state: Array, previous: Array, time: float, tangents: Array, changes: Array
    ) -> Array:
        """One step's tangent solves: see `Equations.pushed`."""
        self.load(state, previous, time)
        self._factor()
        at_boundary, imbalances = self._tangents.imbalances(tangents, changes)
        return at_boundary - self.solve_free(imbalances)
