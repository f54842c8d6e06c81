"""Arithmetic that was recorded elsewhere, such as a coefficient of a PDE at some points."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..arrays import Tensor, functions_for
from ..storage import Stored
from .base import Map, Pullback

_OPERATORS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
}
# The derivatives by each operand, from the array functions, the result y and the operands.
_SLOPES: dict[str, Any] = {
    "add": lambda xp, y, a, b: (1.0, 1.0),
    "subtract": lambda xp, y, a, b: (1.0, -1.0),
    "multiply": lambda xp, y, a, b: (b, a),
    "divide": lambda xp, y, a, b: (1 / b, -y / b),
    "exp": lambda xp, y, a: (y,),
    "log": lambda xp, y, a: (1 / a,),
    "sqrt": lambda xp, y, a: (0.5 / (y + 1e-300),),
    "sin": lambda xp, y, a: (xp.sin(a + 1.5707963267948966),),
    "tanh": lambda xp, y, a: (1 - y * y,),
    "sign": lambda xp, y, a: (None,),
}


@dataclass(frozen=True)
class Program(Stored, tag="Program"):
    """Values are numbered: the leaves, then the `fixed` ones, then the result of each step.

    A step is one of ten operations, and the numbers of its operands. Each acts entry by entry.
    """

    fixed: tuple[Tensor, ...]
    steps: tuple[tuple[str, tuple[int, ...]], ...]
    results: tuple[int, ...]

    def __post_init__(self) -> None:
        for name in {name for name, _ in self.steps} - _SLOPES.keys():
            raise ValueError(f"a model's formula has the unknown operation {name!r}.")

    def values(self, leaves: Sequence[Tensor], xp: Any) -> list[Tensor]:
        """All of them, by number."""
        values = [*leaves, *self.fixed]
        for name, operands in self.steps:
            compute = _OPERATORS.get(name) or getattr(xp, name)
            values.append(compute(*(values[i] for i in operands)))
        return values

    def pulled_back(self, values: list[Tensor], seeds: Sequence[Tensor], xp: Any) -> dict[int, Any]:
        """From a covector for each result, those of the leaves that have any."""
        first_step = len(values) - len(self.steps)
        fixed = range(first_step - len(self.fixed), first_step)
        covectors: dict[int, Any] = {}

        def add(number: int, covector: Tensor) -> None:
            covectors[number] = covectors[number] + covector if number in covectors else covector

        for number, seed in zip(self.results, seeds, strict=True):
            if number not in fixed:
                add(number, seed)
        for number, (name, operands) in reversed([*enumerate(self.steps, first_step)]):
            if (covector := covectors.pop(number, None)) is None:
                continue
            slopes = _SLOPES[name](xp, values[number], *(values[i] for i in operands))
            for operand, slope in zip(operands, slopes, strict=True):
                if operand not in fixed and slope is not None:
                    add(operand, covector if name == "add" else covector * slope)
        return covectors


@dataclass(frozen=True)
class Formula(Map, tag="Formula"):
    """A program at P points, whose leaf i is origins[i] + x @ slopes[i].

    It gives the first result at every point, then the second, and so on.
    """

    program: Program
    origins: tuple[Tensor, ...]  # each (P,)
    slopes: tuple[Tensor, ...]  # each (d, P)
    points: int

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        xp, program, size = functions_for(x), self.program, self.points
        leaves = [
            x @ slope + origin for origin, slope in zip(self.origins, self.slopes, strict=True)
        ]
        values = program.values(leaves, xp)
        zero = xp.zeros_like(leaves[0] if leaves else x[..., :1])  # a result may be fixed

        def pullback(v: Tensor) -> Tensor:
            seeds = [v[..., i * size : (i + 1) * size] for i in range(len(program.results))]
            by_leaves = program.pulled_back(values, seeds, xp).items()
            nothing = xp.zeros_like(v[..., :1]) + xp.zeros_like(x)
            return sum((covector @ self.slopes[i].mT for i, covector in by_leaves), nothing)

        return xp.join([zero + values[i] for i in program.results]), pullback


@dataclass(frozen=True)
class Highest(Map, tag="Highest"):
    """The greatest entry of x. Entries that tie share its derivative."""

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        xp, top = functions_for(x), x
        while (size := top.shape[-1]) > 1:
            half = (size + 1) // 2
            top = xp.maximum(top[..., :half], top[..., size - half :])
        is_top = 1 - xp.sign(top - x)
        return top, lambda v: v * (is_top / is_top.sum(-1)[..., None])
