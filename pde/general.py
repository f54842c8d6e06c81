"""The general path: assemble at every solve. Linear or not, steady or not, on any communicator."""

from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, la
from scipy import sparse

from .arrays import Array
from .errors import SolveError
from .forms import (
    assemble_owned,
    compile_form,
    degree_in,
    derivative,
    owned_sum,
    with_fixed_quadrature,
)
from .linear import LinearSolver
from .outputs import Reading, make_gauge
from .parameters import Parameters
from .problem import Problem
from .rigid import rigid_modes

ITERATIVE_FROM = 40_000  # unknowns, in 3D
NEWTON_STEPS = 60


class GeneralEquations:
    """`Equations` on a problem's forms. States hold ghosts; seeds and adjoints do not."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.parameters = Parameters(problem)
        self.steps = problem.stepping.steps if problem.stepping else 1
        self.space = space = problem.state.function_space
        self.comm = space.mesh.comm
        self.owned = space.dofmap.index_map.size_local * space.dofmap.index_map_bs
        self.gauges = [make_gauge(name, problem, self.parameters) for name in problem.outputs]
        self._factored = False
        self._guess = problem.state.x.array.copy()
        self._vector = fem.create_vector(space)

        self.residual = residual = with_fixed_quadrature(problem.residual)
        self.linear = degree_in(residual, problem.states) <= 1
        clock = problem.stepping.time if problem.stepping else None
        self.autonomous = clock is None or clock not in residual.constants()
        self._residual_form = compile_form(residual)
        self.jacobian_form = compile_form(derivative(residual, problem.state))
        self._matrix = fem.create_matrix(self.jacobian_form, la.BlockMode.expanded)
        rows = self._matrix.indptr[: self.owned + 1]
        columns = self._matrix.index_map(1).local_to_global(self._matrix.indices[: rows[-1]])
        shape = (self.owned, self._matrix.index_map(1).size_global)
        self.pattern = sparse.csr_array((np.ones(rows[-1]), columns, rows), shape=shape)

        self._multiplier = fem.Function(space)
        self._weighted = ufl.action(residual, self._multiplier)
        self.fixed = np.zeros(len(self._guess), dtype=bool)
        for bc in problem.bcs:
            self.fixed[bc.dof_indices()[0]] = True

        large = space.mesh.topology.dim == 3 and shape[1] >= ITERATIVE_FROM
        mixed = problem.state.ufl_element().is_mixed
        automatic = problem.solver == "auto" and large and not mixed
        self.iterative = automatic or problem.solver == "iterative"

    # The tuned path needs none of the next four, so they are compiled on first use.

    @cached_property
    def _solver(self) -> LinearSolver:
        return LinearSolver(
            self.pattern, self.comm, iterative=self.iterative, rigid_modes=self.rigid_modes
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

    @property
    def rigid_modes(self) -> Array | None:
        gdim = self.space.mesh.geometry.dim
        if not self.iterative or gdim == 1 or self.space.dofmap.index_map_bs != gdim:
            return None
        return rigid_modes(self.space.tabulate_dof_coordinates()[: self.owned // gdim, :gdim])

    @cached_property
    def placement(self) -> Any:
        """∂u₀/∂x, sparse: how inputs enter boundary values and the initial state."""
        inputs = len(self.parameters)
        step = 2.0**100  # u₀ is affine in x; so long a step leaves no rounding in the slope
        origin = self._initial_state(np.zeros(inputs))[: self.owned]
        slopes = [
            sparse.csr_array([(self._initial_state(x)[: self.owned] - origin) / step])
            for x in step * np.eye(inputs)
        ]
        return sparse.vstack(slopes).T.tocsr()

    def _initial_state(self, x: Array) -> Array:
        self.parameters.set(x)
        state: Array = self._guess.copy()
        if stepping := self.problem.stepping:
            if isinstance(stepping.initial, fem.Constant):
                state[:] = np.resize(stepping.initial.value, len(state))
            else:
                state[:] = stepping.initial.x.array
        elif self.linear:
            state[:] = 0.0
        for bc in self.problem.bcs:
            bc.set(state)
        return state

    def load(self, state: Array, previous: Array, step: int = 0) -> None:
        """Put states into the forms."""
        self.problem.state.x.array[:] = state
        if stepping := self.problem.stepping:
            stepping.previous.x.array[:] = previous
            if stepping.time is not None:
                stepping.time.value = (step + 1) * stepping.step_size

    def assemble_residual(self) -> Array:
        residual = assemble_owned(self._residual_form, self._vector)
        residual[self.fixed[: self.owned]] = 0.0
        return residual

    def assemble_matrix(self, form: fem.Form) -> Array:
        """The entries, in the order of `pattern`."""
        self._matrix.set_value(0.0)
        fem.assemble_matrix(self._matrix, form, bcs=self.problem.bcs)
        if self.comm.size > 1:  # on one rank it moves nothing, yet takes as long as assembly
            self._matrix.scatter_reverse()
        return np.array(self._matrix.data[: self.pattern.nnz])

    def _factor(self) -> None:
        if not self._factored:
            self._solver.factor(self.assemble_matrix(self.jacobian_form))
            self._factored = self.linear and self.autonomous

    def _with_ghosts(self, owned: Array) -> Array:
        if self.comm.size == 1:
            return owned
        self._vector.array[: self.owned] = owned
        self._vector.scatter_forward()
        return np.array(self._vector.array)

    def _norm(self, vector: Array) -> float:
        square = vector[: self.owned] @ vector[: self.owned]
        return float(np.sqrt(square if self.comm.size == 1 else self.comm.allreduce(square)))

    @cached_property
    def _boundary_placement(self) -> Any:
        """None, on every rank, where no input is a boundary value."""
        rows = sparse.diags_array(self.fixed[: self.owned].astype(float)) @ self.placement
        return rows if self.comm.allreduce(rows.count_nonzero()) else None

    def start(self, x: Array) -> Array:
        self._boundary_placement  # noqa: B018  (probing it overwrites the parameters)
        self._factored = False
        return self._initial_state(x)

    def advance(self, previous: Array, step: int) -> Array:
        """Newton's method with backtracking; one exact step if the residual is linear."""
        state = previous
        if not self.linear and self.problem.bcs and not self.problem.stepping:
            state = self._spread_boundary_values(previous)
        self.load(state, previous, step)
        residual = self.assemble_residual()
        for _ in range(NEWTON_STEPS):
            self._factor()
            change = self._with_ghosts(self._solver.solve(residual))
            if self.linear or self._norm(change) <= 1e-10 * self._norm(state):
                # The factors are of the converged state, to within this last change.
                self._factored |= not self.problem.stepping
                return state - change
            before = self._norm(residual)
            # Near the solution the residual is rounding, and need not fall.
            close = self._norm(change) <= 1e-6 * self._norm(state)
            for length in 0.5 ** np.arange(30):
                self.load(state - length * change, previous, step)
                residual = self.assemble_residual()
                if close or self._norm(residual) < (1 - 1e-4 * length) * before:
                    break
            else:
                raise SolveError(f"Newton's method stalled at a residual of {before:.2e}")
            state = state - length * change
        raise SolveError(f"Newton's method did not converge in {NEWTON_STEPS} steps")

    def _spread_boundary_values(self, start: Array) -> Array:
        """A Newton step from the smooth guess, which spares later ones a jump at the boundary."""
        if not self._norm(start - self._guess):
            return start
        self.load(self._guess, self._guess)
        self._factor()
        self._vector.array[:] = 0.0
        fem.assemble_vector(self._vector.array, self._residual_form)
        bcs = list(self.problem.bcs)
        fem.apply_lifting(self._vector.array, [self.jacobian_form], [bcs], [self._guess], -1.0)
        residual = np.where(self.fixed[: self.owned], 0.0, owned_sum(self._vector))
        return start - self._with_ghosts(self._solver.solve(residual))

    def read(self, state: Array, previous: Array) -> Reading:
        self.load(state, previous, self.steps - 1)
        readings = [gauge.read() for gauge in self.gauges]
        return Reading(*map(np.array, zip(*readings, strict=True)))

    def retreat(
        self, state: Array, previous: Array, step: int, seeds: Array
    ) -> tuple[Array, Array, Array]:
        self.load(state, previous, step)
        self._factor()
        adjoints, earlier = np.zeros_like(seeds), np.zeros_like(seeds)
        gradient = np.zeros((len(seeds), len(self.parameters)))
        for i, seed in enumerate(seeds):
            free_seed = np.where(self.fixed[: self.owned], 0.0, seed)
            adjoints[i] = self._solver.solve(free_seed, transpose=True)
            self._multiplier.x.array[:] = self._with_ghosts(adjoints[i])
            gradient[i] = -self._residual_gradient()
            if self._boundary_placement is not None:
                reaction = seed - assemble_owned(self._transposed_jacobian, self._vector)
                gradient[i] += reaction @ self._boundary_placement
            if self.problem.stepping:
                earlier[i] = -assemble_owned(self._transposed_history, self._vector)
        return adjoints, gradient, earlier

    def finish(self, gradient: Array, seeds: Array) -> Array:
        if self.problem.stepping:
            gradient = gradient + seeds @ self.placement
        return np.asarray(self.comm.allreduce(gradient))
