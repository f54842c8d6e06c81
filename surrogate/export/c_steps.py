"""Turns a recorded model into C statements for one point.

All constants lie in the array `c`, all whole numbers in `n`, and all results in the workspace `w`.
A step that only rearranges an array costs nothing: it changes where later steps look.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Solver
from .recorder import Recorder, Value

_FORMULAS = {
    **{
        name: f"{name}({{}})"
        for name in ("exp", "log", "sqrt", "sin", "tanh", "sinh", "cosh", "asinh", "trunc")
    },
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    # The second wins over a NaN, so a place in a table is always a number.
    "maximum": "{0} > {1} ? {0} : {1}",
    "minimum": "{0} < {1} ? {0} : {1}",
    "negative": "-{}",
    "abs": "fabs({})",
    "sign": "({0} > 0) - ({0} < 0)",
}


class CRecorder(Recorder):
    """C has loops, so it factorises with pivots, and a zero need not wait for a shape."""

    def solvers(self, matrices: Any) -> tuple[Solver, Solver]:
        """The factors have one more row, which lists the pivots."""
        factors = self.step("factor", [matrices], lambda a: np.concatenate([a, a[..., :1, :]], -2))

        def solve(transposed: bool, loads: Any) -> Value:
            def compute(packed: Any, columns: Any) -> Any:
                return np.linalg.solve(
                    packed[..., :-1, :].mT if transposed else packed[..., :-1, :], columns
                )

            return self.step("solve", [factors, loads], compute, transposed=transposed)

        return partial(solve, False), partial(solve, True)

    def zeros_like(self, x: Any) -> Any:
        """One zero, seen from everywhere."""
        return self.view("spread", 0.0, lambda a: np.broadcast_to(a, x.shape))


class Slots(NamedTuple):
    """Where an array's entries lie: in `store`, from `start` on, at these numbers.

    `numbers` is a view of 0, 1, 2, …, so numpy keeps track of its strides. `owner` is the number
    of the value whose memory that is.
    """

    store: str
    start: int
    numbers: Any
    owner: int

    def arranged(self, arrange: Callable[[Any], Any]) -> Slots:
        """Seen through a numpy function that returns a view."""
        return self._replace(numbers=arrange(self.numbers))

    def spread(self, shape: Sequence[int]) -> Slots:
        """Broadcast."""
        return self.arranged(lambda a: np.broadcast_to(a, shape))

    @property
    def first(self) -> int:
        """The place in the store of its first entry."""
        return self.start + (int(self.numbers.flat[0]) if self.numbers.size else 0)

    @property
    def strides(self) -> list[int]:
        """In entries."""
        return [step // self.numbers.itemsize for step in self.numbers.strides]


def _loops(shape: Sequence[int], places: Sequence[Slots]) -> tuple[str, list[str]]:
    """The heads of loops over the leading axes, and where each of the arrays then is."""
    axes: list[tuple[int, list[int]]] = []
    for axis, size in enumerate(shape):
        steps = [place.strides[axis] for place in places]
        if axes and axes[-1][1] == [size * step for step in steps]:  # the two run as one
            size *= axes.pop()[0]
        axes += [(size, steps)] * (size != 1)
    heads = "".join(f"EACH(i{i}, {size}) " for i, (size, _) in enumerate(axes))
    offsets = [
        str(place.first)
        + "".join(f" + {steps[k]} * i{i}" for i, (_, steps) in enumerate(axes) if steps[k])
        for k, place in enumerate(places)
    ]
    return heads, offsets


class Statements:
    """Collects the `lines`, their `constants` and `integers`, and the workspace's `size`."""

    def __init__(self, values: Sequence[Value], results: Sequence[Value]) -> None:
        self.lines: list[str] = []
        self.constants: list[Any] = []
        self.integers: list[Any] = []
        self.size = 0
        self._filled = {"c": 0, "n": 0}
        self._places: dict[int, Slots] = {}
        self._taken: dict[int, range] = {}  # by owner
        self._last_use = {result.number: np.inf for result in results}
        for turn, value in reversed([*enumerate(values)]):
            is_view = "arrange" in value.settings
            until = self._last_use[value.number] if is_view else turn
            for operand in value.operands:
                self._last_use[operand.number] = max(self._last_use.get(operand.number, 0), until)
        self._turn = 0

    def add(self, value: Value) -> None:
        """Call it for each of the values, in their order."""
        operands = [self._places[operand.number] for operand in value.operands]
        if value.operation == "input":
            place = Slots("x", 0, np.arange(value.example.size).reshape(value.shape), -1)
        elif value.operation == "constant":
            place = self._stored(value.example)
        elif "arrange" in value.settings:
            place = self._view(value, *operands)
        else:
            place = self._allocated(value)
            getattr(self, f"_{value.operation}", self._entrywise)(value, place, *operands)
        self._places[value.number] = place
        self._taken = {n: own for n, own in self._taken.items() if self._last_use[n] > self._turn}
        self._turn += 1

    def hand_over(self, value: Value, name: str) -> None:
        """Copies a result to the caller's array."""
        numbers = np.arange(value.example.size).reshape(value.shape)
        self._assign(Slots(name, 0, numbers, -1), "{}", self._places[value.number])

    def _stored(self, array: Any) -> Slots:
        store, listed = ("c", self.constants) if array.dtype.kind == "f" else ("n", self.integers)
        listed.append(array.ravel())
        self._filled[store] += array.size
        return Slots(
            store, self._filled[store] - array.size, np.arange(array.size).reshape(array.shape), -1
        )

    def _allocated(self, value: Value) -> Slots:
        """In the first gap that is wide enough."""
        start, size = 0, value.example.size
        for taken in sorted(self._taken.values(), key=lambda own: own.start):
            if taken.start - start >= size:
                break
            start = max(start, taken.stop)
        self._taken[value.number], self.size = (
            range(start, start + size),
            max(self.size, start + size),
        )
        return Slots("w", start, np.arange(size).reshape(value.shape), value.number)

    def _view(self, value: Value, source: Slots) -> Slots:
        seen = source.arranged(value.settings["arrange"])
        if not seen.numbers.size or np.may_share_memory(seen.numbers, source.numbers):
            return seen
        place = self._allocated(value)  # to reshape it took a copy
        self._assign(place.arranged(lambda a: a.reshape(source.numbers.shape)), "{}", source)
        return place

    def _assign(self, target: Slots, formula: str, *sources: Slots, sign: str = "=") -> None:
        places = [target, *(source.spread(target.numbers.shape) for source in sources)]
        heads, offsets = _loops(target.numbers.shape, places)
        entries = [
            f"{place.store}[{offset}]" for place, offset in zip(places, offsets, strict=True)
        ]
        if target.numbers.size:
            self.lines.append(f"{heads}{entries[0]} {sign} {formula.format(*entries[1:])};")

    def _entrywise(self, value: Value, target: Slots, *operands: Slots) -> None:
        self._assign(target, _FORMULAS[value.operation], *operands)

    def _sum(self, value: Value, target: Slots, source: Slots) -> None:
        self._assign(target, "0.0")
        widened = target.arranged(lambda a: np.expand_dims(a, value.settings["axis"]))
        self._assign(widened.spread(source.numbers.shape), "{}", source, sign="+=")

    def _join(self, value: Value, target: Slots, *parts: Slots) -> None:
        axis = value.settings["axis"]
        ends = np.cumsum([part.numbers.shape[axis] for part in parts])
        for part, numbers in zip(parts, np.split(target.numbers, ends[:-1], axis), strict=True):
            self._assign(target._replace(numbers=numbers), "{}", part)

    def _gather(self, value: Value, target: Slots, source: Slots, rows: Slots) -> None:
        axis, length = value.settings["axis"], source.numbers.shape[value.settings["axis"]]
        if not target.numbers.size:
            return
        before, after = (slice(None),) * axis, (None,) * (source.numbers.ndim - axis - 1)
        first_row = source.arranged(lambda a: a[*before, 0, *[None] * rows.numbers.ndim, ...])
        places = [
            target,
            first_row.spread(value.shape),
            rows.arranged(lambda a: a[..., *after]).spread(value.shape),
        ]
        heads, (into, base, row) = _loops(value.shape, places)
        chosen = (
            f"((int){rows.store}[{row}] + {length}) % {length}"
            if (value.operands[1].example < 0).any()
            else f"(int){rows.store}[{row}]"
        )
        self.lines.append(
            f"{heads}w[{into}] = {source.store}[{base} + {source.strides[axis]} * ({chosen})];"
        )

    def _call(self, function: str, target: Slots, operands: Sequence[Slots], *sizes: int) -> None:
        """For each matrix of a batch. An operand is passed with its two strides."""
        batch = target.numbers.shape[:-2]
        places = [target, *(each.spread((*batch, *each.numbers.shape[-2:])) for each in operands)]
        heads, offsets = _loops(batch, places)
        arguments = [f"w + {offsets[0]}"] + [
            f"{place.store} + {offset}, {place.strides[-2]}, {place.strides[-1]}"
            for place, offset in zip(places[1:], offsets[1:], strict=True)
        ]
        if target.numbers.size:
            self.lines.append(f"{heads}{function}({', '.join([*arguments, *map(str, sizes)])});")

    def _matmul(self, value: Value, target: Slots, left: Slots, right: Slots) -> None:
        if left.numbers.size:
            self._call("PRODUCT", target, [left, right], *left.numbers.shape[-2:], value.shape[-1])
        else:  # an empty operand may lie at the target's address
            self._assign(target, "0.0")

    def _factor(self, value: Value, target: Slots, matrices: Slots) -> None:
        self._call("FACTOR", target, [matrices], value.shape[-1])

    def _solve(self, value: Value, target: Slots, factors: Slots, loads: Slots) -> None:
        self._call(
            "SOLVE", target, [factors, loads], *value.shape[-2:], int(value.settings["transposed"])
        )
