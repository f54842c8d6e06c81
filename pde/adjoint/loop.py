"""The adjoint method and its forward twin, written once for every way of assembling."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from math import isqrt
from typing import NamedTuple, Protocol

import numpy as np

from ..arrays import Array
from .input_map import InputMap
from .outputs.gauges import Linearisation
from .stepping import Stage
from .timetable import START, Timetable

type Watch = Callable[[Array], None]

KEPT_BYTES = 2**28  # of states; a longer run keeps only some, and solves again from those
# From a halved stage's two ends, to those of a whole step that ends at its middle at the same rate.
HALF_STEP = np.array([[0.5, 0.5], [-0.5, 1.5]])


class Equations(Protocol):
    """F(uₖ, uₖ₋₁; z) = 0 for each stage k, with the parameters z. A steady problem is one stage."""

    stages: list[Stage]
    inputs: InputMap
    timetable: Timetable

    def borrowed(self) -> AbstractContextManager[None]:
        """Holds a solve. On leaving, the problem's Functions and Constants are as they were."""

    def start(self, z: Array) -> Array:
        """Take the parameters; return u₀."""

    def retune(self, z: Array) -> None:
        """Take new values of those parameters that depend on time."""

    def advance(self, previous: Array, time: float) -> Array:
        """Solve for uₖ. `time` is that of `previous`, in steps."""

    def read(self, state: Array, previous: Array, time: float) -> Linearisation:
        """The gauges J at one step."""

    def retreat(
        self, state: Array, previous: Array, time: float, seeds: Array
    ) -> tuple[Array, Array, Array]:
        """From seeds dJ/duₖ, solve (∂F/∂uₖ)ᵀλ = seeds. Return λ, −λᵀ∂F/∂z and −λᵀ∂F/∂uₖ₋₁."""

    def finish(self, gradient: Array, seeds: Array | None = None) -> Array:
        """The Jacobian by z, from the steps' summed gradients and any dJ/du₀."""

    def first_tangents(self, changes: Array) -> Array:
        """du₀ for each row of changes dz."""

    def pushed(
        self, state: Array, previous: Array, time: float, tangents: Array, changes: Array
    ) -> Array:
        """duₖ, from the tangents duₖ₋₁ and the changes dz."""

    def total(self, shares: Array) -> Array:
        """The sum over the ranks."""


class Solution(NamedTuple):
    """What one solve and its adjoint solves give."""

    values: Array  # (outputs,)
    jacobian: Array  # (outputs, inputs)
    state: Array  # at the last step
    adjoints: Array  # (outputs, unknowns), at the last step; zero if tangents took their place


class _Step(NamedTuple):
    number: int
    state: Array
    previous: Array


def solve_with_adjoint(equations: Equations, x: Array, watch: Watch | None = None) -> Solution:
    """The outputs and their derivatives by x: by a solve for each output, or for each input.

    `watch` is shown the first state, and that after each stage.
    """
    with equations.borrowed():
        run, timetable = TimeLoop(equations, x, watch), equations.timetable
        if timetable.has_history and len(x) < len(timetable.names):
            return _by_tangents(run)
        if len(equations.stages) > 1 or timetable.has_history or run.is_timed:
            return _by_adjoints(run)
        return _in_one_stage(run)


class TimeLoop:
    """One solve from start to end. `slopes` is ∂z/∂x at the present stage, or None if z is x."""

    def __init__(self, equations: Equations, x: Array, watch: Watch | None = None) -> None:
        self.equations, self._x, inputs = equations, x, equations.inputs
        self.slopes: Array | None
        self._z, self.slopes = (x, None) if inputs.is_plain else inputs.first(x)
        self.is_timed = not inputs.is_plain and bool(inputs.timed.any())
        self.first = equations.start(self._z)
        self._watch, self._reached = watch, 0  # a stage that is solved again is not shown again
        if watch:
            watch(self.first)

    def tune(self, stage: Stage | None) -> None:
        if self.is_timed and self.slopes is not None:
            self.equations.inputs.retime(self._x, stage, self._z, self.slopes)
            self.equations.retune(self._z)

    def march(self, previous: Array, numbers: range) -> Iterator[_Step]:
        for number in numbers:
            self.tune(stage := self.equations.stages[number])
            state = self.equations.advance(previous, stage.start)
            yield _Step(number, state, previous)
            previous = stage.handed_on(state, previous)
            if self._watch and number == self._reached:
                self._watch(previous)
                self._reached += 1

    def with_tangents(self) -> Iterator[tuple[_Step, Array, Array]]:
        """The start and each step, with the derivatives by x of its state and of the one before."""
        equations = self.equations
        changes = np.eye(len(self._x)) if self.slopes is None else self.slopes.T
        before = equations.first_tangents(changes)
        yield self.start, before, before
        for step in self.march(self.first, range(len(equations.stages))):
            stage = equations.stages[step.number]
            tangents = equations.pushed(step.state, step.previous, stage.start, before, changes)
            yield step, tangents, before
            before = stage.handed_on(tangents, before)

    @property
    def start(self) -> _Step:
        return _Step(START, self.first, self.first)

    def read(self, step: _Step) -> Linearisation:
        """Of each gauge, with slopes by the step's state and by the one before."""
        stage = Stage(START) if step.number == START else self.equations.stages[step.number]
        ends = step.state, step.previous
        if stage.halved:
            ends = tuple(np.tensordot(HALF_STEP, ends, 1))
        values, by_states, by_inputs = self.equations.read(ends[0], ends[1], stage.start)
        if stage.halved:
            by_states = np.einsum("ij,gin->gjn", HALF_STEP, by_states)
        return Linearisation(values, by_states, by_inputs)

    def jacobian(self, gradient: Array, seeds: Array | None = None) -> Array:
        by_parameters = self.equations.finish(gradient, seeds)
        return by_parameters if self.slopes is None else by_parameters @ self.slopes


def _in_one_stage(run: TimeLoop) -> Solution:
    equations = run.equations
    state = equations.advance(run.first, 0)
    values, by_states, gradient = equations.read(state, run.first, 0)
    adjoints, share, seeds = equations.retreat(state, run.first, 0, by_states[:, 0])
    if by_states.shape[1] == 2:
        seeds = seeds + by_states[:, 1]
    return Solution(values, run.jacobian(gradient + share, seeds), state, adjoints)


class _Tally:
    """Gathers the outputs' values from the readings, and the stage at which each peak lies."""

    def __init__(self, timetable: Timetable) -> None:
        self._timetable, count = timetable, len(timetable.names)
        self.values, self._peak_stages = np.zeros(count), np.full(count, np.nan)
        self.values[timetable.peaks] = -np.inf

    def add(self, stage: int, readings: Array) -> tuple[Array, Array]:
        """Returns the reading's weight in each output, and the factor on what came before."""
        readings, shares = readings[self._timetable.gauges], self._timetable.shares(stage)
        is_higher, peaks = np.zeros(len(shares), dtype=bool), self._timetable.peaks_at(stage)
        is_higher[peaks] = (~(readings <= self.values) & ~np.isnan(self.values))[peaks]
        self.values = np.where(is_higher, readings, self.values + shares * readings)
        self._peak_stages[is_higher] = stage
        return shares + is_higher, np.where(is_higher, 0.0, 1.0)

    def shares(self, stage: int) -> Array:
        """The final weight of that stage's reading in each output."""
        return np.asarray(self._timetable.shares(stage) + (self._peak_stages == stage))


def _by_tangents(run: TimeLoop) -> Solution:
    equations, timetable = run.equations, run.equations.timetable
    tally, gauges = _Tally(timetable), timetable.gauges
    jacobian = np.zeros((len(gauges), 1))
    for step, tangents, before in run.with_tangents():
        if timetable.is_read(step.number):
            values, by_states, by_inputs = run.read(step)
            through_states = by_states[:, 0] @ tangents.T + by_states[:, 1] @ before.T
            slopes = equations.total(through_states) + run.jacobian(by_inputs)
            shares, kept = tally.add(step.number, values)
            jacobian = kept[:, None] * jacobian + shares[:, None] * slopes[gauges]
    return Solution(tally.values, jacobian, step.state, np.zeros((len(gauges), before.shape[1])))


def march_through(equations: Equations, x: Array, watch: Watch) -> None:
    """Only the states, which `watch` is shown."""
    with equations.borrowed():
        run = TimeLoop(equations, x, watch)
        deque(run.march(run.first, range(len(equations.stages))), maxlen=0)


def last_tangents(equations: Equations, x: Array) -> Array:
    """The last state's derivative by each input: (inputs, unknowns)."""
    return deque(TimeLoop(equations, x).with_tangents(), maxlen=1)[0][1]


def _by_adjoints(run: TimeLoop) -> Solution:
    equations, timetable = run.equations, run.equations.timetable
    count, tally = len(equations.stages), _Tally(timetable)
    # Ranks must agree on when to solve again, so the states' size is that on all of them.
    fitting = int(KEPT_BYTES / equations.total(np.array(run.first.nbytes)))
    length = max(fitting, isqrt(count), 1)
    restarts: dict[int, Array] = {}
    if timetable.is_read(START):
        last_read = START, run.read(run.start)
        tally.add(START, last_read[1].value)
    for step in run.march(run.first, range(count)):
        if step.number % length == 0:
            restarts[step.number], kept = step.previous, []
        kept.append(step)
        if timetable.is_read(step.number):
            last_read = step.number, run.read(step)
            tally.add(step.number, last_read[1].value)

    sweep, last_state = _Sweep(run, tally, *last_read), step.state
    for start, previous in reversed(restarts.items()):
        if start + length < count:
            kept = [*run.march(previous, range(start, start + length))]
        while kept:
            sweep.retreat(kept.pop())
    return Solution(tally.values, sweep.jacobian(), last_state, sweep.last_adjoints)


class _Sweep:
    """Goes backward in time. An output joins in at the last stage at which it is read."""

    def __init__(
        self, run: TimeLoop, tally: _Tally, last_stage: int, reading: Linearisation
    ) -> None:
        self._run, self._tally, self._readings = run, tally, {last_stage: reading}
        count = len(tally.values)
        self._seeds = np.zeros((count, reading.by_states.shape[2]))
        self._gradient = np.zeros((count, reading.by_inputs.shape[1]))
        self._has_joined = np.zeros(count, dtype=bool)
        self._earlier_parts: list[Array] = []
        self.last_adjoints = np.zeros_like(self._seeds)

    def retreat(self, step: _Step) -> None:
        run, equations = self._run, self._run.equations
        run.tune(stage := equations.stages[step.number])
        # `direct` is what the state before gives to the outputs other than through this solve.
        direct = self._seeds * (0.5 if stage.halved else 0.0)
        seeds = self._seeds - direct
        if read := self._take_reading(step):
            seeds, direct = seeds + read[0], direct + read[1]
        if (rows := self._has_joined).any():
            adjoints, share, earlier = equations.retreat(*step[1:], stage.start, seeds[rows])
            self._gradient[rows] += share
            direct[rows] += earlier
            if stage is equations.stages[-1]:
                self.last_adjoints[rows] = adjoints
        self._seeds = direct
        if run.is_timed:  # the next stage has another ∂z/∂x
            self._earlier_parts = [sum(self._earlier_parts, run.jacobian(self._gradient))]
            self._gradient = np.zeros_like(self._gradient)

    def _take_reading(self, step: _Step) -> list[Array]:
        """Adds its direct share to the gradient. Returns the seeds of its two states, if any."""
        if not (shares := self._tally.shares(step.number)).any():
            return []
        _, by_states, by_inputs = self._readings.get(step.number) or self._run.read(step)
        gauges, weights = self._run.equations.timetable.gauges, shares[:, None]
        self._gradient += weights * by_inputs[gauges]
        self._has_joined |= shares != 0
        return [weights * by_states[gauges, i] for i in range(2)]

    def jacobian(self) -> Array:
        self._run.tune(None)
        self._seeds = sum(self._take_reading(self._run.start), self._seeds)
        return sum(self._earlier_parts, self._run.jacobian(self._gradient, self._seeds))
