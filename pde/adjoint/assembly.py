"""A problem's forms, assembled at given states and parameters. Nothing here solves."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, la
from scipy import sparse

from ..arrays import Array, Indices
from ..problem import Problem
from .forms import (
    as_scipy,
    assemble_owned,
    compile_form,
    degree_in,
    derivative,
    summed,
    with_fixed_quadrature,
)
from .input_map import InputMap
from .parameters import Parameters
from .stepping import stages_of
from .timetable import Timetable


class Assembly:
    """Collective. States hold ghosts, and assembled vectors do not."""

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
        self._vector = fem.create_vector(space)

        self.residual = residual = with_fixed_quadrature(problem.residual)
        self.linear = degree_in(residual, problem.states) <= 1
        self.autonomous = clock is None or clock not in residual.constants()
        self._residual_form = compile_form(residual)
        jacobian = derivative(residual, problem.state)
        self.jacobian_form = compile_form(jacobian)
        self._has_timed_matrix = self.changes_in_time([jacobian])
        self._matrix = fem.create_matrix(self.jacobian_form, la.BlockMode.expanded)
        rows = self._matrix.indptr[: self.owned + 1]
        columns = self._matrix.index_map(1).local_to_global(self._matrix.indices[: rows[-1]])
        shape = (self.owned, self._matrix.index_map(1).size_global)
        self.pattern = sparse.csr_array((np.ones(rows[-1]), columns, rows), shape=shape)

        self.fixed = np.zeros(len(problem.state.x.array), dtype=bool)
        for bc in problem.bcs:
            self.fixed[bc.dof_indices()[0]] = True
        self.follows_clock = self._timed_dofs()
        timed_dofs = int(self.follows_clock.sum())
        if self.inputs.timed.any() and self.boundary_placement is not None:
            timed_dofs += self.boundary_placement[:, self.inputs.timed].count_nonzero()
        self.has_timed_boundary = bool(self.comm.allreduce(timed_dofs))

    def changes_in_time(self, forms: Iterable[ufl.Form]) -> bool:
        """Whether any of these holds the clock, or a parameter that depends on time."""
        timed = self.parameters.terminals_of(self.inputs.timed)
        timed += [] if self._clock is None else [self._clock]
        return bool(timed) and any(degree_in(form, timed) for form in forms)

    def dependence(self, terminal: Any) -> tuple[Array, Indices, Array]:
        """`Parameters.dependence`, with the clock as one more parameter after the others."""
        if terminal is not None and terminal is self._clock:
            return np.zeros(1), np.array([len(self.parameters)]), np.ones((1, 1))
        return self.parameters.dependence(terminal)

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

    def own_cells_matrix(self, forms: Iterable[fem.Form]) -> Any:
        """The forms' sum over this rank's cells, as a scipy matrix. No condition is applied."""
        self._matrix.set_value(0.0)
        for form in forms:
            fem.assemble_matrix(self._matrix, form)
        return as_scipy(self._matrix, len(self.fixed), len(self.fixed))

    def with_ghosts(self, owned: Array) -> Array:
        """With the values of other ranks' dofs after this rank's own. Collective."""
        if self.comm.size == 1:
            return owned
        self._vector.array[: self.owned] = owned
        self._vector.scatter_forward()
        return np.array(self._vector.array)

    def dot(self, left: Array, right: Array) -> float:
        """The inner product over all ranks. Collective."""
        return float(self.total(left[: self.owned] @ right[: self.owned]))

    def norm(self, vector: Array) -> float:
        """The Euclidean norm over all ranks. Collective."""
        return float(np.sqrt(self.dot(vector, vector)))

    @cached_property
    def boundary_placement(self) -> Any:
        """None, on every rank, where no input is a boundary value."""
        rows = sparse.diags_array(self.fixed[: self.owned].astype(float)) @ self.placement
        return rows if self.comm.allreduce(rows.count_nonzero()) else None

    def total(self, shares: Array) -> Array:
        """The sum over the ranks."""
        return np.asarray(summed(self.comm, shares))
