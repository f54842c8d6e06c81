"""One true solve of a case: to look at, or to compare with a model's answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gradfold.pde.toolkit import unknown
from gradfold.surrogate import Surrogate
from gradfold.surrogate.toolkit import Array

from .generation.simulator import Simulator
from .spec.schema import Case
from .store.receipts import writing_results


@dataclass(frozen=True)
class SingleSolve:
    """The outputs `y` at the point `x`, and their gradients `jac`, (outputs, inputs)."""

    simulator: Simulator
    x: Array
    y: Array
    jac: Array

    @property
    def output_names(self) -> list[str]:
        """The problem's own names, or else y1, y2 and so on."""
        return self.simulator.output_names or [f"y{i + 1}" for i in range(len(self.y))]

    def write_fields(self, folder: Path, guarded: bool) -> list[Path]:
        """Writes the solution, if it has a mesh. In a `guarded` folder no user's file is lost."""
        if self.simulator.model is None:
            return []
        from .report.fields.solution import write_solution

        results = [folder / "solution.vtu", folder / "solution.png"] if guarded else []
        with writing_results(results, "solve"):
            return write_solution(self.simulator.model, self.x[self.simulator.columns], folder)


def solve_at(case: Case, values: Mapping[str, float]) -> SingleSolve:
    """Solves with these inputs, and with all others at their medians."""
    simulator, names = Simulator(case), case.input_names
    x = case.law.quantile(np.array([0.5]))
    for name, value in values.items():
        if name in case.held:
            raise ValueError(f"{name} is held at {case.held[name]:g}. Change it in the case file.")
        if name not in names:
            raise unknown("input", name, names)
        x[names.index(name)] = value
    return SingleSolve(simulator, x, *simulator.evaluate(x))


def true_solver(case: Case, model: Surrogate) -> Callable[[Array], Array]:
    """From a point to the model's outputs by the case's solver, in the model's order."""
    advice = "Give the case that it was trained on."
    if tuple(case.input_names) != model.input_names:
        raise ValueError(f"the case has other inputs than the model. {advice}")
    simulator = Simulator(case)

    def solve(x: Array) -> Array:
        y, names = simulator.evaluate(x)[0], simulator.output_names
        if names is None and len(y) == len(model.output_names):
            return y
        if names is None or not {*model.output_names} <= {*names}:
            raise ValueError(f"the case has other outputs than the model. {advice}")
        return np.asarray(y[[names.index(name) for name in model.output_names]])

    return solve
