"""Records arithmetic as plain data, so that it can be repeated where there is no dolfinx.

A record holds ten operations. Every other function is written here in terms of those.
"""

import operator
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import count
from typing import Any, NamedTuple

import numpy as np

PRIMITIVES = ("add", "subtract", "multiply", "divide", "exp", "log", "sqrt", "sin", "tanh", "sign")
HIGHEST_PRODUCT = 16  # a whole power up to this is a product, so its base may be negative
ATAN_HALVINGS, ATAN_TERMS = 4, 8  # the angle is then under 0.1, and the series exact to rounding
ERF_REACH, ERF_TERMS = 6.0, 110  # past 6 it is 1, and up to there the series is exact to rounding

_serials = count()


class Untraceable(Exception):
    """Names what a record cannot hold."""


class Symbol(np.lib.mixins.NDArrayOperatorsMixin):
    """A value that depends on the inputs. A leaf has a `source`; any other, an operation."""

    def __init__(self, operation: str = "", operands: Sequence[Any] = (), source: Any = None):
        self.operation, self.operands, self.source = operation, operands, source
        self.serial = next(_serials)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any) -> Any:
        name, first, last = ufunc.__name__, operands[0], operands[-1]
        if name == "negative":
            return -1.0 * first
        if name == "absolute":
            return first * np.sign(first)
        if name == "multiply" and (_is(first, 0) or _is(last, 0)):
            return 0.0
        if name == "divide" and _is(first, 0):
            return 0.0
        if _is(last, {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}.get(name)):
            return first
        if _is(first, {"add": 0, "multiply": 1}.get(name)):
            return last
        assert name in PRIMITIVES, name
        return Symbol(name, operands)


def _is(operand: Any, number: int | None) -> bool:
    return not isinstance(operand, Symbol) and bool(np.all(operand == number))


class Trace(NamedTuple):
    """Values are numbered: the leaves, then the `fixed` arrays, then the result of each step.

    A step is an operation and the numbers of its operands. `sources` are those of the leaves.
    """

    sources: tuple[Any, ...]
    fixed: tuple[Any, ...]
    steps: tuple[tuple[str, tuple[int, ...]], ...]
    results: tuple[int, ...]

    @classmethod
    def of(cls, results: Sequence[Any]) -> Trace:
        """All that these values depend on."""
        found, waiting = {}, [*results]
        while waiting:
            if id(value := waiting.pop()) not in found:
                found[id(value)] = value
                waiting += getattr(value, "operands", ())
        fixed = [value for value in found.values() if not isinstance(value, Symbol)]
        symbols = [value for value in found.values() if isinstance(value, Symbol)]
        symbols.sort(key=lambda symbol: symbol.serial)
        leaves = [symbol for symbol in symbols if not symbol.operands]
        steps = [symbol for symbol in symbols if symbol.operands]
        number = {id(value): i for i, value in enumerate([*leaves, *fixed, *steps])}
        return cls(
            tuple(leaf.source for leaf in leaves),
            tuple(value if np.ndim(value) else float(value) for value in fixed),
            tuple((s.operation, tuple(number[id(each)] for each in s.operands)) for s in steps),
            tuple(number[id(value)] for value in results),
        )


def is_positive(gap: Any) -> Any:
    """1 or 0."""
    side = np.sign(gap)
    return (side * side + side) / 2


def choose(condition: Any, if_one: Any, if_zero: Any) -> Any:
    """Both branches must be finite."""
    return condition * if_one + (1 - condition) * if_zero


def _power(base: Any, exponent: Any) -> Any:
    is_whole = isinstance(exponent, float) and exponent.is_integer()
    if is_whole and abs(exponent) <= HIGHEST_PRODUCT:
        product: Any = reduce(operator.mul, [base] * int(abs(exponent)), 1.0)
        return product if exponent >= 0 else 1 / product
    return np.exp(exponent * np.log(base))


def _larger(a: Any, b: Any) -> Any:
    return choose(is_positive(a - b), a, b)


def _smaller(a: Any, b: Any) -> Any:
    return choose(is_positive(a - b), b, a)


def _cos(x: Any) -> Any:
    return np.sin(x + np.pi / 2)


def _cosh(x: Any) -> Any:
    return (np.exp(x) + np.exp(-x)) / 2


def _atan(x: Any) -> Any:
    for _ in range(ATAN_HALVINGS):
        x = x / (1 + np.sqrt(1 + x * x))
    series, square = 0.0, x * x
    for k in reversed(range(ATAN_TERMS)):
        series = 1 / (2 * k + 1) - square * series
    return 2**ATAN_HALVINGS * x * series


def _atan2(y: Any, x: Any) -> Any:
    """Left of the axis by symmetry, where the formula of the half angle would cancel."""
    on_right = 2 * _atan(y / (np.sqrt(x * x + y * y) + abs(x)))
    return choose(is_positive(-x), (1 - 2 * is_positive(-y)) * np.pi - on_right, on_right)


def _erf(x: Any) -> Any:
    x = _smaller(_larger(x, -ERF_REACH), ERF_REACH)
    series, square = 1.0, x * x
    for k in range(ERF_TERMS, 0, -1):
        series = 1 + series * square * (2 / (2 * k + 1))
    return 2 / np.sqrt(np.pi) * x * np.exp(-square) * series


# By their names in a case's expressions. Each takes symbols and numbers alike.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": _power,
    "negative": operator.neg,
    "<": lambda a, b: is_positive(b - a),
    ">": lambda a, b: is_positive(a - b),
    "<=": lambda a, b: 1 - is_positive(a - b),
    ">=": lambda a, b: 1 - is_positive(b - a),
    **{name: getattr(np, name) for name in ("exp", "log", "sin", "sqrt", "tanh")},
    "abs": abs,
    "acos": lambda x: _atan2(np.sqrt(1 - x * x), x),
    "asin": lambda x: _atan2(x, np.sqrt(1 - x * x)),
    "atan": _atan,
    "atan2": _atan2,
    "cos": _cos,
    "cosh": _cosh,
    "erf": _erf,
    "log10": lambda x: np.log(x) / np.log(10),
    "max": _larger,
    "min": _smaller,
    "sinh": lambda x: np.tanh(x) * _cosh(x),
    "tan": lambda x: np.sin(x) / _cos(x),
}
