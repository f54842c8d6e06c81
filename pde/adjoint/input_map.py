"""From a model's inputs x to its problem's parameters z, where expressions stand between them."""

from itertools import accumulate
from typing import Any

import numpy as np

from ..arrays import Array, Mask
from ..errors import unknown
from ..expressions.algebra import ONE
from ..expressions.numbers import value_of
from ..expressions.syntax import Node
from ..expressions.timeline import Timeline, at_step_end
from ..problem import NO_INPUT, Problem
from .outputs.gauges import FormGauge
from .parameters import Parameters
from .requirements import Dependent, RestrictedProblem
from .stepping import Stage, stages_of

STEP = 1e-30  # imaginary, so that a derivative loses no digit


class InputMap:
    """With no expressions it `is_plain`, and z is x.

    Attributes:
        sizes, columns: of each input, and where it starts in x.
        copying: (parameters, inputs), for the parameters that are inputs themselves.
        dependents: by its place in z, the expression that sets a parameter.
        sized: by its place in z, what measures the group of whose size a parameter is the inverse.
    """

    def __init__(self, problem: Problem, parameters: Parameters) -> None:
        self._parameters, self._steps = (
            parameters,
            problem.stepping.steps if problem.stepping else 1,
        )
        self._stages = {stage: i for i, stage in enumerate(stages_of(problem.stepping))}
        self._means: tuple[bytes, Any] = b"", None  # of the timed parameters, at the latest x
        stated = problem if isinstance(problem, RestrictedProblem) else None
        dependents, inverses = (stated.dependents, stated.inverse_sizes) if stated else ({}, {})
        self.duration = stated.duration if stated else None
        own = _columns(parameters.sizes)
        self.dependents: dict[int, Dependent] = {
            own[name] + i: each for name in dependents for i, each in enumerate(dependents[name])
        }
        self.sized = {own[n]: FormGauge(inverses[n], problem, parameters) for n in inverses}

        plain = {
            n: size for n, size in parameters.sizes.items() if n not in {*dependents, *inverses}
        }
        named = (name for each in self.dependents.values() for name in self._inputs_of(each))
        self.sizes = plain | {name: 1 for name in named if name not in plain}
        if not self.sizes:
            raise ValueError(NO_INPUT)
        for name in problem.limits.keys() - self.sizes.keys():
            raise unknown("parameter to limit", name, self.sizes)
        self.columns = _columns(self.sizes)
        self.is_plain = not (dependents or inverses)
        self.copying = np.zeros((len(parameters), sum(self.sizes.values())))
        for name, size in plain.items():
            self.copying[own[name] + np.arange(size), self.columns[name] + np.arange(size)] = 1
        self.timed: Mask = np.zeros(len(parameters), dtype=bool)
        for row, each in self.dependents.items():
            self.timed[row] = bool(each.node.leaves("time"))

    def _inputs_of(self, dependent: Dependent) -> list[str]:
        is_timed = self.duration is not None and dependent.node.leaves("time")
        of_time = self.duration.leaves("input") if self.duration and is_timed else []
        return [*dependent.node.leaves("input"), *of_time]

    @property
    def reach(self) -> Mask:
        """(parameters, inputs): which of the inputs each parameter's expression names."""
        reach = self.copying > 0
        for row, each in self.dependents.items():
            reach[row, [self.columns[name] for name in self._inputs_of(each)]] = True
        return reach

    def first(self, x: Array) -> tuple[Array, Array]:
        """z and ∂z/∂x at the start. With a shape, this moves the mesh. Collective."""
        z, slopes = self.untimed(x)
        for row, gauge in self.sized.items():
            self._parameters.set(z)
            size, _, by_parameters = gauge.read()
            z[row] = 1 / size
            slopes[row] = -self._parameters.comm.allreduce(by_parameters) @ slopes / size**2
        return z, slopes

    def untimed(self, x: Array) -> tuple[Array, Array]:
        """As `first`, without the sizes of groups."""
        z, slopes = self.copying @ x, self.copying.copy()
        self._write(x, [*self.dependents], z, slopes)
        return z, slopes

    def retime(self, x: Array, stage: Stage | None, z: Array, slopes: Array) -> None:
        """Brings those that depend on time to this stage; None stands for the start."""
        rows = np.flatnonzero(self.timed).tolist()
        if stage is None or not rows:
            return self._write(x, rows, z, slopes)
        if self._means[0] != x.tobytes():
            known = self._stepped(x)
            timeline = Timeline(known, value_of(self.duration or ONE, known))
            means = [timeline.means(*self.over_steps(row)) for row in rows]
            self._means = x.tobytes(), np.array(means)
        values = self._means[1][..., self._stages[stage]]
        z[rows], slopes[rows] = values[:, 0].real, values.imag / STEP
        return None

    def over_steps(self, row: int) -> tuple[Node, Array, Array]:
        """A timed parameter is the mean of this, from each stage's start to its end in the run."""
        node, is_mean = self.dependents[row]
        starts = np.array([stage.start for stage in self._stages], dtype=float)
        ends = np.array([stage.end for stage in self._stages]) if is_mean else starts + 1
        return node if is_mean else at_step_end(node), starts / self._steps, ends / self._steps

    def _stepped(self, x: Array) -> dict[Any, Any]:
        """Each input, with an imaginary step in the one whose derivative each row is for."""
        stepped = x[:, None] + 1j * STEP * np.eye(len(x))
        return {("input", name): stepped[i, :, None, None] for name, i in self.columns.items()}

    def _write(self, x: Array, rows: list[int], z: Array, slopes: Array) -> None:
        """At the start."""
        known = self._stepped(x) | {("time", "t"): np.float64(0.0)}
        for row in rows:
            values = np.ravel(value_of(self.dependents[row].node, known))
            z[row], slopes[row] = values[0].real, values.imag / STEP


def _columns(sizes: dict[str, int]) -> dict[str, int]:
    """Where each starts, if they are laid end to end."""
    return dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
