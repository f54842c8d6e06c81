"""From a model's inputs x to its problem's parameters z, where expressions stand between them."""

from itertools import accumulate

import numpy as np

from ..arrays import Array, Mask
from ..errors import unknown
from ..expressions.algebra import Polynomial, polynomial_of
from ..expressions.numbers import INSTANT, value_of
from ..problem import Problem
from .outputs.gauges import FormGauge
from .parameters import Parameters
from .requirements import Dependent, RestrictedProblem
from .stepping import Stage

STEP = 1e-30  # imaginary, so that a derivative loses no digit


class InputMap:
    """`sizes` are those of the inputs. With no expressions it `is_plain`, and z is x."""

    def __init__(self, problem: Problem, parameters: Parameters) -> None:
        self._parameters, self._steps = (
            parameters,
            problem.stepping.steps if problem.stepping else 1,
        )
        stated = problem if isinstance(problem, RestrictedProblem) else None
        dependents, inverses = (stated.dependents, stated.inverse_sizes) if stated else ({}, {})
        self._duration = stated.duration if stated else None
        own = _columns(parameters.sizes)
        self._dependents: dict[int, Dependent] = {
            own[name] + i: each for name in dependents for i, each in enumerate(dependents[name])
        }
        self._inverses = {own[n]: FormGauge(inverses[n], problem, parameters) for n in inverses}

        plain = {
            n: size for n, size in parameters.sizes.items() if n not in {*dependents, *inverses}
        }
        named = (name for each in self._dependents.values() for name in self._inputs_of(each))
        self.sizes = plain | {name: 1 for name in named if name not in plain}
        for name in problem.limits.keys() - self.sizes.keys():
            raise unknown("parameter to limit", name, self.sizes)
        self._columns = _columns(self.sizes)
        self.is_plain = not (dependents or inverses)
        self._copying = np.zeros((len(parameters), sum(self.sizes.values())))
        for name, size in plain.items():
            self._copying[own[name] + np.arange(size), self._columns[name] + np.arange(size)] = 1
        self.timed: Mask = np.zeros(len(parameters), dtype=bool)
        for row, each in self._dependents.items():
            self.timed[row] = bool(each.node.leaves("time"))

    def _inputs_of(self, dependent: Dependent) -> list[str]:
        is_timed = self._duration is not None and dependent.node.leaves("time")
        of_time = self._duration.leaves("input") if self._duration and is_timed else []
        return [*dependent.node.leaves("input"), *of_time]

    @property
    def reach(self) -> Mask:
        """(parameters, inputs): which of the inputs each parameter's expression names."""
        reach = self._copying > 0
        for row, each in self._dependents.items():
            reach[row, [self._columns[name] for name in self._inputs_of(each)]] = True
        return reach

    def first(self, x: Array) -> tuple[Array, Array]:
        """z and ∂z/∂x at the start. With a shape, this moves the mesh. Collective."""
        z, slopes = self.untimed(x)
        for row, gauge in self._inverses.items():
            self._parameters.set(z)
            size, _, by_parameters = gauge.read()
            z[row] = 1 / size
            slopes[row] = -self._parameters.comm.allreduce(by_parameters) @ slopes / size**2
        return z, slopes

    def untimed(self, x: Array) -> tuple[Array, Array]:
        """As `first`, without the sizes of groups."""
        z, slopes = self._copying @ x, self._copying.copy()
        self._write(x, None, [*self._dependents], z, slopes)
        return z, slopes

    def retime(self, x: Array, stage: Stage | None, z: Array, slopes: Array) -> None:
        """Brings those that depend on time to this stage; None stands for the start."""
        self._write(x, stage, np.flatnonzero(self.timed).tolist(), z, slopes)

    def _write(
        self, x: Array, stage: Stage | None, rows: list[int], z: Array, slopes: Array
    ) -> None:
        stepped = x[:, None, None] + 1j * STEP * np.eye(len(x))[..., None]
        known = {("input", name): stepped[i] for name, i in self._columns.items()}
        window = np.zeros((len(x), 3))
        for row in rows:
            node, is_mean = self._dependents[row]
            if self._duration and self.timed[row]:
                shares = _window(stage, is_mean) / self._steps
                known["time", "t"] = value_of(self._duration, known) * shares + 0 * stepped[0]
            values = (value_of(node, known) + window)[:, INSTANT]
            z[row], slopes[row] = values[0].real, values.imag / STEP

    def polynomials(self) -> list[Polynomial | None]:
        """Each parameter as one of the inputs, where it is one."""
        return [
            polynomial_of(self._dependents[row].node, self._columns)
            if row in self._dependents
            else {(int(copied.argmax()),): 1.0}
            for row, copied in enumerate(self._copying)
        ]


def _columns(sizes: dict[str, int]) -> dict[str, int]:
    """Where each starts, if they are laid end to end."""
    return dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))


def _window(stage: Stage | None, is_mean: bool) -> Array:
    """A stage's start, the instant at which a value is taken, and its end; all in steps."""
    if stage is None:
        return np.zeros(3)
    if is_mean:
        return np.linspace(stage.start, stage.end, 3)
    return np.array([stage.start, stage.start + 1, stage.start + 1], dtype=float)
