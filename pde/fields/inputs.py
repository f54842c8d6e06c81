"""The way from a model's inputs to its problem's parameters, as a record."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..adjoint.assembly import Assembly
from ..arrays import Array, Indices
from ..expressions.algebra import ONE
from ..expressions.numbers import value_of
from ..expressions.syntax import Node
from ..expressions.timeline import Timeline, switches_of
from .tracing import FUNCTIONS, Symbol, Trace, Untraceable


class TracedInputs(NamedTuple):
    """z = (v, the trace's results) @ mixing, where v is the inputs and then a row of `clocks`.

    The last entry of z is the time. Those that `sized` lists stay zero: each is 1 over a size.

    Attributes:
        clocks: what depends on time alone: a row for the start, and one for each stage.
        trace: its sources are the places of its leaves in v.
        unrecorded: for each parameter that a record cannot hold, the reason. Those stay zero too.
    """

    size: int  # of the inputs
    clocks: Array
    trace: Trace
    mixing: Array
    sized: Indices
    unrecorded: dict[int, Untraceable]


def traced_inputs(assembly: Assembly, columns: Indices) -> TracedInputs:
    """`columns` has the place in v of each of the model's inputs."""
    inputs, stepping = assembly.inputs, assembly.problem.stepping
    clocks: list[Array] = []

    def clock(values: Any) -> Any:
        if np.ptp(values) == 0:
            return values[0]
        clocks.append(values)
        return Symbol(source=len(columns) + len(clocks) - 1)

    named = {name: Symbol(source=int(columns[i])) for name, i in inputs.columns.items()}
    tracer = _Tracer(named, inputs.duration or ONE, clock)
    results, unrecorded = {}, {}
    for row, each in inputs.dependents.items():
        try:
            is_timed = inputs.timed[row]
            results[row] = (
                tracer.mean(*inputs.over_steps(row)) if is_timed else tracer.at(each.node, {})
            )
        except Untraceable as reason:
            unrecorded[row] = reason
    if stepping and stepping.time is not None:
        ends = np.array([0, *(stage.start + 1 for stage in assembly.stages)])
        results[len(assembly.parameters)] = clock(stepping.step_size * ends)

    count = len(columns) + len(clocks)
    mixing = np.zeros((count + len(results), len(assembly.parameters) + 1))
    mixing[columns, :-1] = inputs.copying.T
    mixing[count + np.arange(len(results)), np.array([*results], dtype=int)] = 1.0
    table = np.array(clocks).T.reshape(1 + len(assembly.stages), len(clocks))
    sized = np.array([*inputs.sized], dtype=int)
    return TracedInputs(
        len(columns), table, Trace.of([*results.values()]), mixing, sized, unrecorded
    )


class _Tracer(NamedTuple):
    """`clock` turns a value for the start and for each stage into a symbol."""

    inputs: dict[str, Symbol]
    duration: Node
    clock: Callable[[Any], Any]

    def mean(self, node: Node, starts: Array, ends: Array) -> Any:
        """As `Timeline.means` gives it; and at the start, the value at that instant."""
        gaps = [gap for gap, _ in switches_of(node)]
        if gaps and any(each.leaves("input") for each in [self.duration, *gaps]):
            raise Untraceable("a switch whose time an input moves")
        timeline = Timeline({}, value_of(self.duration, {}) if gaps else 1.0)
        middles, weights = (each[0].real.T for each in timeline.pieces(node, starts, ends))
        firsts = np.eye(len(weights))[:, :1]
        pieces = zip(np.pad(middles, [(0, 0), (1, 0)]), np.hstack([firsts, weights]), strict=True)
        return sum(
            self.clock(weight) * self.at(node, {"time": middle, "end": np.append(0, ends)})
            for middle, weight in pieces
        )

    def at(self, node: Node, shares: dict[str, Array]) -> Any:
        """`shares` of the duration give each kind of time."""
        if node.kind == "number":
            return np.float64(node.value)
        if node.kind == "input":
            return self.inputs[node.value]
        if not node.leaves("input") and not self.duration.leaves("input"):
            end = value_of(self.duration, {})
            times = {(kind, "t"): end * each for kind, each in shares.items()}
            return self.clock(np.atleast_1d(value_of(node, times)))
        if node.kind in shares:
            return self.at(self.duration, {}) * self.clock(shares[node.kind])
        operation = _table if node.kind == "table" else FUNCTIONS.get(node.kind)
        if operation is None:
            raise Untraceable(f"{node.kind} of a time that an input changes")
        return operation(*(self.at(operand, shares) for operand in node.operands))


def _table(time: Any, *rows: Any) -> Any:
    total = rows[1]
    for start, low, end, high in zip(rows[::2], rows[1::2], rows[2::2], rows[3::2], strict=False):
        share = FUNCTIONS["min"](FUNCTIONS["max"]((time - start) / (end - start), 0.0), 1.0)
        total = total + share * (high - low)
    return total
