"""A `Problem` made callable."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .adjoint.general import GeneralEquations
from .adjoint.loop import Equations, Solution, Watch, march_through, solve_with_adjoint
from .adjoint.requirements import RestrictedProblem
from .affine.condensation import condense
from .affine.equations import AffineEquations
from .affine.expansion import AffineSystem, expand
from .affine.terms import SteadyTerms, steady_terms
from .arrays import Array, Indices
from .errors import SolveError
from .fields.derived import Recipes, recipes_of
from .fields.equations import LinearEquations
from .fields.inputs import TracedInputs, traced_inputs
from .fields.nodes import Nodes
from .fields.sensitivity import state_slopes
from .fields.tracing import Untraceable
from .fields.trajectory import Trajectory
from .problem import Problem


class AdjointModel:
    """x → outputs and their Jacobian, by one solve and one adjoint solve an output.

    Forms, matrices and solvers are built once. Where the problem is linear and affine in its
    inputs, its matrices are assembled once too; `tuned=False` forgoes that. Every method is
    collective on the mesh's communicator.

    >>> from gradfold.pde import thermal_block
    >>> y, jac = thermal_block(blocks=(1, 2), cells_per_block=2).evaluate([[1.0, 2.0]])
    >>> y.round(6).tolist(), jac.round(6).tolist()
    ([[0.75]], [[[-0.5, -0.125]]])
    """

    def __init__(self, problem: Problem, tuned: bool = True) -> None:
        self.problem = problem
        self.general = GeneralEquations(problem)
        self.input_sizes = self.general.inputs.sizes
        self.output_names = tuple(self.general.timetable.names)
        spans = [problem.limits.get(name, (-np.inf, np.inf)) for name in self.input_sizes]
        self.bounds = self._low, self._high = np.repeat(
            spans, list(self.input_sizes.values()), axis=0
        ).T
        stated = problem.requirements if isinstance(problem, RestrictedProblem) else ()
        self.requirements = [requirement for requirement in stated if requirement.inputs]
        self._names = np.repeat(list(self.input_sizes), list(self.input_sizes.values())).tolist()
        self._tuned = tuned

    @cached_property
    def _expansion(self) -> AffineSystem | None:
        return expand(self.general)

    @cached_property
    def _steady_expansion(self) -> AffineSystem | None:
        """If a reduced basis is to be built from it: a saddle point needs a basis for each part."""
        system = None if self.problem.stepping else self._expansion
        if system is None or system.readout is None:
            return None
        return None if system.is_saddle_point and not self.why_not_projectable() else system

    def why_not_reducible(self) -> str | None:
        """Why a reduced basis cannot predict this problem's outputs, or None if it can."""
        if self._steady_expansion:
            return None
        if reason := self.why_not_projectable():
            return reason
        is_linear = all(gauge.linear for gauge in self.general.gauges)
        return None if is_linear else "an output is not linear in the state"

    def why_not_projectable(self) -> str | None:
        """Why the problem has no `linear_equations`, or None if it has."""
        if self.general.comm.size > 1:
            return "each solve is spread over several ranks"
        if not self.general.linear:
            return "the equation is nonlinear in its state"
        if self.general.fixed.all():
            return "boundary conditions fix every unknown"
        try:
            self.linear_equations()
        except Untraceable as part:
            return f"the forms hold {part}, which a reduced model cannot compute"
        return None

    def affine_terms(self, columns: Indices | None = None) -> SteadyTerms | None:
        """The matrices of a steady, affine problem with linear outputs; or else None.

        Here and below, `columns` has the place of each of this model's inputs among the caller's.
        """
        if (system := self._steady_expansion) is None:
            return None
        return steady_terms(system, traced_inputs(self.general, self._order(columns)))

    def can_linearise(self) -> bool:
        """Whether `linear_equations` can be had `about` a state."""
        if self.problem.stepping:
            return False
        try:
            self.linear_equations(about=np.ones(self.unknowns))
        except Untraceable:
            return False
        return True

    def linear_equations(
        self, columns: Indices | None = None, *, about: Array | None = None
    ) -> LinearEquations:
        """What a reduced basis projects, if the problem is linear but has no `affine_terms`.

        For a nonlinear problem, they are those of one Newton step from the state `about`.
        """
        equations = self._linear if about is None else LinearEquations(self.general, about)
        return equations if columns is None else equations.reordered(columns)

    @cached_property
    def _linear(self) -> LinearEquations:
        return LinearEquations(self.general)

    def field_recipes(self, columns: Indices | None = None) -> tuple[Recipes, TracedInputs]:
        """How the derived fields follow from the solution and the parameters, and those from x."""
        nodes, inputs = self.nodes, traced_inputs(self.general, self._order(columns))
        has_state = nodes.places is not None
        return recipes_of(self.general, nodes.reference_nodes, has_state, inputs.unrecorded), inputs

    def state_slopes(
        self, x: Array, state: Array, modes: Array | None = None, columns: Indices | None = None
    ) -> Array:
        """The Jacobian by x of modes @ state, or of the state. It must be the solution at x."""
        order = self._order(columns)
        return state_slopes(self.general, x[order], state, modes)[:, np.argsort(order)]

    def _order(self, columns: Indices | None) -> Indices:
        return np.arange(len(self._names)) if columns is None else columns

    @cached_property
    def _whole(self) -> GeneralEquations | AffineEquations:
        """The fastest equations that keep every unknown."""
        # Multigrid on an elastic body needs whole nodes, which the free unknowns may not be.
        if not self._tuned or self.general.may_need_rigid_modes:
            return self.general
        if self._expansion is None:
            return self.general
        return AffineEquations(self._expansion, self.general)

    @cached_property
    def _fastest(self) -> Equations:
        if isinstance(self._whole, AffineEquations) and not self.general.iterative:
            condensed = condense(self._whole.system)
            if condensed is not self._whole.system:
                return AffineEquations(condensed, self.general)
        return self._whole

    @property
    def path(self) -> str:
        """How a solve is done: "general", "affine" or "condensed"."""
        if self._fastest is self.general:
            return "general"
        return "affine" if self._fastest is self._whole else "condensed"

    @property
    def unknowns(self) -> int:
        """The number of degrees of freedom."""
        return int(self.general.pattern.shape[1])

    @cached_property
    def nodes(self) -> Nodes:
        """The mesh as plain arrays, and the way from unknowns to its nodes. On one rank only."""
        return Nodes(self.general)

    def evaluate(self, x: ArrayLike) -> tuple[Array, Array]:
        """For x of shape (n, d), the outputs (n, q) and their Jacobians (n, q, d).

        Raises `ValueError` for inputs outside the problem's limits, `SolveError` if a solve fails.
        """
        rows = self._checked(x)
        values = np.empty((len(rows), len(self.output_names)))
        jacobians = np.empty((*values.shape, rows.shape[1]))
        for i, row in enumerate(rows):
            try:
                values[i], jacobians[i], *_ = _solve(self._fastest, row)
            except SolveError as error:
                raise SolveError(f"row {i}: {error}" if len(rows) > 1 else str(error)) from None
        return values, jacobians

    def solve(self, x: ArrayLike) -> Solution:
        """One point, with the state and the adjoints on this rank's own dofs."""
        return self._solve_whole(x, None)

    def _solve_whole(self, x: ArrayLike, watch: Watch | None) -> Solution:
        (row,) = self._checked(x)
        solution = _solve(self._whole, row, watch)
        if isinstance(self._whole, GeneralEquations):
            return solution._replace(state=solution.state[: self.general.owned])
        adjoints = np.zeros((len(solution.values), self.general.owned))
        adjoints[:, self._whole.system.free] = solution.adjoints
        return solution._replace(state=self._whole.whole(solution.state), adjoints=adjoints)

    def snapshot(self, x: ArrayLike, for_basis: bool) -> tuple[Solution, Array]:
        """`solve`; and the state, with what a reduced basis needs besides in the rows below.

        That is the adjoints of a steady problem, and a transient one's leading modes in time.
        """
        if for_basis and self.problem.stepping:
            trajectory = Trajectory()
            solution = self._solve_whole(x, self._on_all_dofs(trajectory.add))
            return solution, np.vstack([solution.state, trajectory.modes()])
        solution = self.solve(x)
        has_adjoints = for_basis and not self.why_not_reducible()
        return solution, np.vstack([solution.state, *(solution.adjoints if has_adjoints else ())])

    def replay(self, x: ArrayLike, watch: Watch) -> None:
        """Shows `watch` a transient's first state and that after each stage."""
        (row,) = self._checked(x)
        march_through(self._whole, row, self._on_all_dofs(watch))

    def _on_all_dofs(self, watch: Watch) -> Watch:
        whole = getattr(self._whole, "whole", np.asarray)
        return lambda state: watch(whole(state))

    def snapshots(self, x: ArrayLike, for_basis: bool = True) -> Iterator[Array]:
        """Solves at each row of x, and yields the vectors of its `snapshot`."""
        for row in self._checked(x):
            yield self.snapshot(row, for_basis)[1]

    def _checked(self, x: ArrayLike) -> Array:
        rows: Any = np.array(x, dtype=float, ndmin=2, order="C")
        if rows.ndim != 2 or rows.shape[1] != len(self._low):
            raise ValueError(f"x has shape {np.shape(x)}, expected (n, {len(self._low)}).")
        inside = (rows > self._low) & (rows < self._high)
        if not inside.all():
            row, column = np.argwhere(~inside)[0]
            name = self._names[column]
            raise ValueError(
                f"row {row}, column {column}: {name} is {rows[row, column]:g}, expected a number "
                f"strictly between {self._low[column]:g} and {self._high[column]:g}."
            )
        for row, point in enumerate(
            rows if self.requirements or self.general.parameters.motion else ()
        ):
            if fault := self.fault_at(point):
                raise ValueError(f"row {row}: {fault}")
        return np.asarray(rows)

    def fault_at(self, x: Array) -> str | None:
        """Which of the problem's requirements one point breaks, in words, or None."""
        faults = (r.fault_at(dict(zip(self._names, x, strict=True))) for r in self.requirements)
        return next(filter(None, faults), None) or self.shape_fault_at(x)

    @property
    def shape_inputs(self) -> Indices:
        """The columns of x that move the mesh."""
        columns: Any = motion.columns if (motion := self.general.parameters.motion) else []
        return np.flatnonzero(self.general.inputs.reach[columns].any(axis=0))

    def shape_fault_at(self, x: Array) -> str | None:
        """Where these inputs would turn a cell over, in words; or None."""
        motion = self.general.parameters.motion
        return motion.fault_at(self.general.inputs.untimed(x)[0]) if motion else None


def _solve(equations: Equations, x: Array, watch: Watch | None = None) -> Solution:
    solution = solve_with_adjoint(equations, x, watch)
    if not np.isfinite(solution.values.sum() + solution.jacobian.sum()):
        raise SolveError("an output or its gradient is not finite")
    return solution
