"""A parametrised PDE, as the user states it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

if TYPE_CHECKING:
    import ufl
    from dolfinx import fem

    from .outputs import AnyOutput

Solver = Literal["auto", "direct", "iterative"]
NO_INPUT = "the problem uses no input. It needs at least one parameter: name an input in a value."


@dataclass(frozen=True)
class Field:
    """A coefficient that is linear in its inputs z: dofs = dofs as given + modes @ z.

    `modes` is dense or sparse, with a row for each local dof (ghosts too) and a column for
    each input.
    """

    function: fem.Function
    modes: Any


@dataclass(frozen=True)
class Shape:
    """A motion of the mesh that is linear in its inputs z: nodes = nodes as given + modes @ z.

    `modes` is (nodes, axes, inputs), for the rows of `mesh.geometry.x`. Fields, point outputs and
    the values of boundary conditions move with the material. If the mesh `is_revolved` about
    x = 0, no node may cross that axis.
    """

    modes: Any
    is_revolved: bool = False

    @classmethod
    def of(cls, mesh: Any, *displacements: Callable[[Any], Any]) -> Self:
        """Each takes the coordinates (3, nodes), and gives one input's move along each axis."""
        points = mesh.geometry.x.T
        modes = [np.broadcast_arrays(*move(points), points[0])[:-1] for move in displacements]
        return cls(np.array(modes, dtype=float).T)


@dataclass(frozen=True)
class TimeStepping:
    """Makes the residual one time step, from `previous` to the state. Outputs are read at the end,
    unless they are a `History`.

    `initial` is a Constant (it may be a parameter) or a Function. If the forms depend on time,
    give its Constant as `time`: it is set to the end of each step, a multiple of `step_size`.
    """

    previous: fem.Function
    steps: int
    initial: fem.Constant | fem.Function
    time: fem.Constant | None = None
    step_size: float = 1.0


@dataclass(frozen=True)
class Problem:
    """Find the state u with residual(u; v) = 0 for all v, then read the outputs.

    Attributes:
        residual: a UFL form, linear in its test function.
        state: the unknown. Its values at construction start every Newton iteration.
        parameters: the inputs, by name. A Constant gives one input for each of its components,
            and may be the value of a boundary condition. A `Shape` moves the mesh.
        outputs: by name, a scalar UFL form, a `PointValue`, a `Maximum`, a `SmoothMax` or a
            `Frequency`; or the `History` of one.
        bcs: dolfinx Dirichlet conditions.
        limits: for a parameter, the open interval in which the problem makes sense.
        stepping: makes the problem transient.
        solver: "auto" is direct, except for large 3D problems.
        derived: by name, UFL expressions of the state to view beside it, such as a stress.
    """

    residual: ufl.Form
    state: fem.Function
    parameters: Mapping[str, fem.Constant | Field | Shape]
    outputs: Mapping[str, AnyOutput]
    bcs: Sequence[fem.DirichletBC] = ()
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    stepping: TimeStepping | None = None
    solver: Solver = "auto"
    derived: Mapping[str, ufl.core.expr.Expr] = field(default_factory=dict)

    def __post_init__(self) -> None:
        from ufl.algorithms import extract_coefficients

        if (count := len(self.residual.arguments())) != 1:
            raise ValueError(
                f"the residual has {count} arguments, expected a test function alone. "
                "Write it with the state, not with a TrialFunction."
            )
        if self.state not in self.residual.coefficients():
            raise ValueError("the state does not appear in the residual; it must be the unknown.")
        if not self.parameters:
            raise ValueError(NO_INPUT)
        if not self.outputs:
            raise ValueError("a problem needs at least one output.")
        for name, expression in self.derived.items():
            if self.stepping and self.stepping.previous in extract_coefficients(expression):
                raise ValueError(
                    f"the derived field {name!r} uses the state of the step before, which is not "
                    "kept. Write it with the state alone, or make it an output."
                )

    @property
    def states(self) -> list[fem.Function]:
        """The state, then that of the step before if there is one."""
        return [self.state, self.stepping.previous] if self.stepping else [self.state]
