"""At which stages of a transient problem its outputs are read."""

from collections import defaultdict

import numpy as np

from ..arrays import Array
from ..outputs import History
from ..problem import Problem
from .stepping import stages_of

MOST_TIMES = 1000  # of one history
START = -1  # the number that stands for the initial state, among the stages
ON_A_STEP = 1e-9  # of a step: a time this close to a step's end is that end


class Timetable:
    """Each output is a weighted sum of one gauge's readings, or the highest of them.

    Attributes:
        names, gauges: of each output. A history has an output for each time, called NAME@TIME.
        peaks: the outputs that are the highest reading over all stages.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._ends = np.array([stage.end for stage in stages_of(problem.stepping)])
        self.has_history = any(isinstance(each, History) for each in problem.outputs.values())
        self.names: list[str] = []
        self.gauges: list[int] = []
        self.peaks: list[int] = []
        self._peaks_at_start: list[int] = []
        self._shares: dict[int, dict[int, float]] = defaultdict(dict)  # by stage, then by output
        for gauge, (name, output) in enumerate(problem.outputs.items()):
            if not isinstance(output, History):
                self._add(name, gauge, self._ends[-1])
            elif problem.stepping is None:
                raise ValueError(f"output {name!r} has times, and the problem is steady.")
            elif isinstance(output.times, str) and output.times == "max":
                self.peaks.append(len(self.names))
                self._peaks_at_start += self.peaks[-1:] * output.with_start
                self._add(name, gauge, None)
            else:
                size = problem.stepping.step_size
                for step in self._steps(name, output, size):
                    self._add(f"{name}@{step * size:.10g}", gauge, step)

    def _steps(self, name: str, history: History, size: float) -> Array:
        is_all = isinstance(history.times, str) and history.times == "all"
        steps = np.arange(1, self._ends[-1] + 1) if is_all else np.divide(history.times, size)
        if not 1 <= steps.size <= MOST_TIMES:
            raise ValueError(
                f"output {name!r} has {steps.size:,} times, expected 1 to {MOST_TIMES:,}. List "
                "those that you need."
            )
        earliest = 0 if history.with_start else 1
        is_within = steps.min() > earliest - ON_A_STEP and steps.max() < self._ends[-1] + ON_A_STEP
        if not is_within or (np.diff(steps) <= ON_A_STEP).any():
            raise ValueError(
                f"output {name!r} has the times {np.ravel(history.times).tolist()}, expected "
                f"rising ones from {earliest * size:g} to the end of the last step, "
                f"{self._ends[-1] * size:g}."
            )
        return np.asarray(steps)

    def _add(self, name: str, gauge: int, step: float | None) -> None:
        """Between two stages' ends, an output follows a straight line."""
        if step is not None:
            place = float(np.interp(step, [0, *self._ends], np.arange(START, len(self._ends))))
            stage, share = divmod(place + ON_A_STEP, 1)
            share = share - ON_A_STEP if share > 2 * ON_A_STEP else 0.0
            for each, weight in ((int(stage), 1 - share), (int(stage) + 1, share)):
                if weight:
                    self._shares[each][len(self.names)] = weight
        self.names.append(name)
        self.gauges.append(gauge)

    def is_read(self, stage: int) -> bool:
        """Whether any output needs the gauges there."""
        return bool(self.peaks_at(stage)) or stage in self._shares

    def peaks_at(self, stage: int) -> list[int]:
        """Those of the `peaks` for which the reading there counts."""
        return self._peaks_at_start if stage == START else self.peaks

    def shares(self, stage: int) -> Array:
        """The weight of the reading there in each output that is no peak."""
        shares, own = np.zeros(len(self.names)), self._shares.get(stage, {})
        shares[[*own]] = [*own.values()]
        return shares
