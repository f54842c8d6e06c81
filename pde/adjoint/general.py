"""The general path: assemble at every solve. Linear or not, steady or not, on any communicator."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, la
from scipy import sparse

from ..arrays import Array
from ..linalg.rigid import rigid_modes, turns_freely
from ..linalg.solver import LinearSolver
from ..problem import Problem
from .forms import (
    assemble_owned,
    compile_form,
    degree_in,
    derivative,
    owned_sum,
    with_fixed_quadrature,
)
from .input_map import InputMap
from .newton import solve_nonlinear
from .outputs.choice import make_gauges
from .outputs.gauges import Linearisation
from .parameters import Parameters
from .stepping import stages_of
from .tangents import Tangents
from .timetable import Timetable

ITERATIVE_FROM = 40_000  # unknowns, in 3D


class GeneralEquations:
    """`Equations` on a problem's forms. States hold ghosts; seeds and adjoints do not."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.parameters = Parameters(problem)
        self.inputs, self.timetable = InputMap(problem, self.parameters), Timetable(problem)
        self.stages = stages_of(problem.stepping)
        self.steps = len(self.stages)
        self.space = space = problem.state.function_space
        self.comm = space.mesh.comm
        self.owned = space.dofmap.index_map.size_local * space.dofmap.index_map_bs
        self._clock = clock = problem.stepping.time if problem.stepping else None
        self._written = [state.x.array for state in problem.states] + self.parameters.arrays
        self._written += [] if clock is None else [clock.value]
        self._as_given = [state.x.array.copy() for state in problem.states]
        self.gauges = make_gauges(problem, self.parameters)
        self._factored = False
        self._elastic: bool | None = None  # judged anew at each point, from its first matrix
        self._vector = fem.create_vector(space)

        self.residual = residual = with_fixed_quadrature(problem.residual)
        self.linear = degree_in(residual, problem.states) <= 1
        self.autonomous = clock is None or clock not in residual.constants()
        self._residual_form = compile_form(residual)
        jacobian = derivative(residual, problem.state)
        self.jacobian_form = compile_form(jacobian)
        timed = self.parameters.terminals_of(self.inputs.timed)
        self._has_timed_matrix = bool(timed) and degree_in(jacobian, timed) > 0
        self._matrix = fem.create_matrix(self.jacobian_form, la.BlockMode.expanded)
        rows = self._matrix.indptr[: self.owned + 1]
        columns = self._matrix.index_map(1).local_to_global(self._matrix.indices[: rows[-1]])
        shape = (self.owned, self._matrix.index_map(1).size_global)
        self.pattern = sparse.csr_array((np.ones(rows[-1]), columns, rows), shape=shape)

        self._multiplier = fem.Function(space)
        self._weighted = ufl.action(residual, self._multiplier)
        self.fixed = np.zeros(len(problem.state.x.array), dtype=bool)
        for bc in problem.bcs:
            self.fixed[bc.dof_indices()[0]] = True
        self._timed = self._timed_dofs()
        timed_dofs = int(self._timed.sum())
        if timed and self.boundary_placement is not None:
            timed_dofs += self.boundary_placement[:, self.inputs.timed].count_nonzero()
        self.has_timed_boundary = bool(self.comm.allreduce(timed_dofs))

        large = space.mesh.topology.dim == 3 and shape[1] >= ITERATIVE_FROM
        mixed = problem.state.ufl_element().is_mixed
        automatic = problem.solver == "auto" and large and not mixed
        self.iterative = automatic or problem.solver == "iterative"
        gdim = space.mesh.geometry.dim
        nodal_vector = 1 < gdim == space.dofmap.index_map_bs and space.element.interpolation_ident
        self.may_need_rigid_modes = self.iterative and nodal_vector
        self._tangents = Tangents(self)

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

    def own_cells_matrix(self, forms: Iterable[fem.Form]) -> Any:
        """The forms' sum over this rank's cells, as a scipy matrix. No condition is applied."""
        self._matrix.set_value(0.0)
        for form in forms:
            fem.assemble_matrix(self._matrix, form)
        entries = (self._matrix.data, self._matrix.indices, self._matrix.indptr)
        size = len(self.fixed)
        # Columns past `size` await other ranks' cells, and are empty.
        shape = (size, max(size, self._matrix.indices.max(initial=0) + 1))
        return sparse.csr_array(entries, shape=shape, copy=True)[:, :size]

    def _turns_freely(self) -> bool:
        return turns_freely(self.own_cells_matrix([self.jacobian_form]), self._nodes, self.comm)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """On leaving, the problem's Functions and Constants are as they were."""
        saved = [array.copy() for array in self._written]
        try:
            yield
        finally:
            for array, values in zip(self._written, saved, strict=True):
                array[...] = values

    def _with_boundary_values(self, state: Array) -> Array:
        state = state.copy()
        for bc in self.problem.bcs:
            bc.set(state)
        return state

    def _timed_dofs(self) -> Any:
        """Those whose boundary value is the clock."""
        if self._clock is None:
            return np.zeros_like(self.fixed)
        with self.borrowed():
            self._clock.value = 0.0
            early = self._with_boundary_values(self._as_given[0])
            self._clock.value = 1.0
            return self._with_boundary_values(self._as_given[0]) > early

    @cached_property
    def placement(self) -> Any:
        """∂u₀/∂x, sparse: how inputs enter boundary values and the initial state."""
        inputs = len(self.parameters)
        step = 2.0**100  # u₀ is affine in x; so long a step leaves no rounding in the slope

        def initial(x: Array) -> Array:
            return self._with_boundary_values(self._first_guess(x))[: self.owned]

        with self.borrowed():
            origin = initial(np.zeros(inputs))
            slopes = [
                sparse.csr_array([(initial(x) - origin) / step]) for x in step * np.eye(inputs)
            ]
        return sparse.vstack(slopes).T.tocsr()

    def _first_guess(self, x: Array) -> Array:
        """Wind the problem back to its start, at these inputs. Boundary values are not yet in."""
        for function, values in zip(self.problem.states, self._as_given, strict=True):
            function.x.array[:] = values
        if self._clock is not None:
            self._clock.value = 0.0
        self.parameters.set(x)
        state = self.problem.state.x.array
        if not (stepping := self.problem.stepping):
            return np.zeros_like(state) if self.linear else np.array(state)
        if isinstance(stepping.initial, fem.Constant):
            return np.resize(stepping.initial.value, len(state)).astype(float)
        return np.array(stepping.initial.x.array)

    def load(self, state: Array, previous: Array, time: float = 0.0) -> None:
        """Put states into the forms. `time` is that of `previous`, in steps."""
        self.problem.state.x.array[:] = state
        if stepping := self.problem.stepping:
            stepping.previous.x.array[:] = previous
            if stepping.time is not None:
                stepping.time.value = (time + 1) * stepping.step_size

    def assemble_residual(self) -> Array:
        """At the loaded state, with zeros at fixed dofs. This rank's own entries."""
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
            if self._elastic is None:
                self._elastic = self.may_need_rigid_modes and self._turns_freely()
            self._solver.factor(self.assemble_matrix(self.jacobian_form), self._elastic)
            self._factored = self.linear and self.autonomous

    def solve_free(self, load: Array, transpose: bool = False) -> Array:
        """With the factored Jacobian, on this rank's own dofs. The fixed ones stay at zero."""
        return self._solver.solve(np.where(self.fixed[: self.owned], 0.0, load), transpose)

    def with_ghosts(self, owned: Array) -> Array:
        """With the values of other ranks' dofs after this rank's own. Collective."""
        if self.comm.size == 1:
            return owned
        self._vector.array[: self.owned] = owned
        self._vector.scatter_forward()
        return np.array(self._vector.array)

    def dot(self, left: Array, right: Array) -> float:
        """The inner product over all ranks. Collective."""
        share = left[: self.owned] @ right[: self.owned]
        return float(share if self.comm.size == 1 else self.comm.allreduce(share))

    def norm(self, vector: Array) -> float:
        """The Euclidean norm over all ranks. Collective."""
        return float(np.sqrt(self.dot(vector, vector)))

    @cached_property
    def boundary_placement(self) -> Any:
        """None, on every rank, where no input is a boundary value."""
        rows = sparse.diags_array(self.fixed[: self.owned].astype(float)) @ self.placement
        return rows if self.comm.allreduce(rows.count_nonzero()) else None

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
        adjoints, earlier = np.zeros_like(seeds), np.zeros_like(seeds)
        gradient = np.zeros((len(seeds), len(self.parameters)))
        for i, seed in enumerate(seeds):
            adjoints[i] = self.solve_free(seed, transpose=True)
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

    def total(self, shares: Array) -> Array:
        """The sum over the ranks."""
        return np.asarray(self.comm.allreduce(shares))

    def first_tangents(self, changes: Array) -> Array:
        """How the initial state changes with each row of changes to the parameters."""
        return np.asarray(changes @ self.placement.T)

    def pushed(
        self, state: Array, previous: Array, time: float, tangents: Array, changes: Array
    ) -> Array:
        """One step's tangent solves: see `Equations.pushed`."""
        self.load(state, previous, time)
        self._factor()
        return self._tangents.pushed(tangents, changes)
