"""Takes an expression apart, into fixed patterns in space and their amplitudes."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

import numpy as np

from ..arrays import Array
from .numbers import OPERATIONS
from .syntax import Node

type Patterns = dict[Node, Array]  # a sum: each amplitude, times its pattern at some points

ONE = Node("number", value=1.0)
HIGHEST_POWER = 8


class Inseparable(Exception):
    """An expression does not have the wanted form. Its argument is the part at fault."""


def patterns_of(node: Node, position: Sequence[Patterns]) -> Patterns:
    """With amplitudes that do not depend on the place. `position` is that of the points, by axis.

    Raises `Inseparable` where an input and the position meet inside a function or a divisor.
    """
    ones = np.ones_like(position[0][ONE])
    if node.kind == "number":
        return {ONE: node.value * ones}
    if not node.leaves("axis"):
        return {node: ones}
    if node.kind == "axis":
        return position[int(node.value)]
    parts = [patterns_of(operand, position) for operand in node.operands]
    if all(part.keys() == {ONE} for part in parts):
        with np.errstate(all="ignore"):
            return {ONE: OPERATIONS[node.kind](*(part[ONE] for part in parts))}
    first, last = parts[0], parts[-1]
    exponent = node.operands[-1].value if node.operands[-1].kind == "number" else 0
    match node.kind:
        case "negative":
            return {amplitude: -pattern for amplitude, pattern in first.items()}
        case "+" | "-":
            sign = 1 if node.kind == "+" else -1
            return {
                key: first.get(key, 0 * ones) + sign * last.get(key, 0 * ones)
                for key in first | last
            }
        case "*":
            return _product(first, last)
        case "/" if len(last) == 1:
            ((amplitude, pattern),) = last.items()
            with np.errstate(all="ignore"):
                inverse = ONE if amplitude == ONE else Node("/", (ONE, amplitude))
                return _product(first, {inverse: 1 / pattern})
        case "**" if exponent in range(1, HIGHEST_POWER + 1):
            return reduce(_product, [first] * int(exponent))
    raise Inseparable(node)


def _product(left: Patterns, right: Patterns) -> Patterns:
    total: Patterns = {}
    for (a, first), (b, second) in product(left.items(), right.items()):
        amplitude = b if a == ONE else a if b == ONE else Node("*", (a, b))
        total[amplitude] = total.get(amplitude, 0) + first * second
    return total
