"""Evaluates a case's problem, with the inputs in the case's order. Solving a PDE starts here."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gradfold.pde import Problem, SolveError
from gradfold.surrogate.toolkit import Array

from ..spec.schema import Case
from .building import build
from .ranges import check_ranges, columns_of
from .scripts import evaluate_outside

if TYPE_CHECKING:
    from gradfold.pde import AdjointModel


class Simulator:
    """A case's problem, ready to solve. Collective on `comm`; None means this process alone.

    `model` is None for a simulator that does not show its equations.
    """

    def __init__(self, case: Case, comm: Any = None) -> None:
        built = build(case, comm)
        self._built, self._names = built, case.input_names
        self.noisy = bool(getattr(built, "noisy", False))
        self.model: AdjointModel | None = (
            built if isinstance(getattr(built, "problem", None), Problem) else None
        )
        self.output_names: list[str] | None = [*getattr(built, "output_names", ())] or None
        # For each of the model's inputs, the case's column.
        self.columns = np.arange(len(case.law))
        if self.model:
            if self.model.general.comm.size != (size := comm.size if comm else 1):
                raise ValueError(
                    f"the mesh is spread over {self.model.general.comm.size} rank(s), and a solve "
                    f"has {size}. Let the script's function take `comm`, and make the mesh on that."
                )
            self.columns = columns_of(case, self.model)
            check_ranges(case, self.model, self.columns)
        self._restore = np.argsort(self.columns)

    def evaluate(self, x: Array) -> tuple[Array, Array]:
        """At one point: y (q,) and jac (q, d). A failure of the solve is a `SolveError`."""
        if self.model:
            values, jacobians = self.model.evaluate(self._ordered(x))
            return values[0], jacobians[0][:, self._restore]
        return evaluate_outside(self._built, x)

    def solve(self, x: Array, for_basis: bool) -> tuple[Array, Array, Array]:
        """What `evaluate` gives, to the bit; then the state, over what else a basis needs."""
        assert self.model is not None
        solution, vectors = self.model.snapshot(self._ordered(x), for_basis)
        if self.model.path == "condensed":  # which keeps no state, and rounds differently
            return *self.evaluate(x), vectors
        return solution.values, solution.jacobian[:, self._restore], vectors

    def _ordered(self, x: Array) -> Array:
        """As the model takes it. An unbounded law can stray past the problem's limits."""
        assert self.model is not None
        low, high = self.model.bounds
        ordered: Array = x[self.columns]
        if not ((ordered > low) & (ordered < high)).all():
            i = np.argmin((ordered > low) & (ordered < high))
            raise SolveError(
                f"{self._names[self.columns[i]]} is {ordered[i]:g}, expected a number strictly "
                f"between {low[i]:.3g} and {high[i]:.3g}"
            )
        if fault := self.model.fault_at(ordered):
            raise SolveError(fault)
        return ordered
