"""An expression's value in numpy. With a complex step, the same functions give its derivative."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .syntax import COMPARISONS, Node, evaluate

ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "**": operator.pow,
    "negative": operator.neg,
}
_RELATIONS = dict(
    zip(COMPARISONS, (operator.lt, operator.le, operator.gt, operator.ge), strict=True)
)


def _erf(x: Any) -> Any:
    from scipy.special import erf

    return erf(x)


def _atan2(y: Any, x: Any) -> Any:
    angle = np.arctan2(np.real(y), np.real(x))
    if not np.iscomplexobj(x + y):
        return angle
    return angle + 1j * np.imag(np.conj(x) * y) / np.real(x**2 + y**2)


def _table(time: Any, *rows: Any) -> Any:
    """`rows` are a time, its value, the next time, and so on. Beyond its ends it stays level."""
    times, values = rows[::2], rows[1::2]
    total = values[0] + 0 * time
    for i in range(1, len(times)):
        share = (time - times[i - 1]) / (times[i] - times[i - 1])
        share = np.where(np.real(share) < 0, 0, np.where(np.real(share) > 1, 1, share))
        total = total + share * (values[i] - values[i - 1])
    return total


OPERATIONS: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **{name: getattr(np, name) for name in ("acos", "asin", "atan", "cos", "cosh", "exp", "log")},
    **{name: getattr(np, name) for name in ("log10", "sin", "sinh", "sqrt", "tan", "tanh")},
    **{
        name: lambda a, b, holds=holds: 1.0 * holds(np.real(a), np.real(b))
        for name, holds in _RELATIONS.items()
    },
    "abs": lambda x: x * np.sign(np.real(x)),
    "atan2": _atan2,
    "erf": _erf,
    "floor": lambda x: np.floor(np.real(x)),
    "mod": lambda a, b: a - b * np.floor(np.real(a) / np.real(b)),
    "max": lambda a, b: np.where(np.real(a) > np.real(b), a, b),
    "min": lambda a, b: np.where(np.real(a) < np.real(b), a, b),
    "table": _table,
}


def value_of(node: Node, known: Mapping[Any, Any]) -> Any:
    """`known` has the value of each leaf but the numbers, by its kind and value."""

    def leaf(node: Node) -> Any:
        return np.float64(node.value) if node.kind == "number" else known[node.kind, node.value]

    with np.errstate(all="ignore"):
        return evaluate(node, leaf, OPERATIONS)


def breakdown(node: Node, known: Mapping[Any, Any]) -> str | None:
    """A message on the innermost part that has no finite value, if there is one."""
    if np.isfinite(value_of(node, known)).all() and not any(each.kind == "/" for each in node):
        return None
    for part in reversed([*node]):
        if not np.isfinite(value_of(part, known)).all():
            is_division = part.kind == "/" and not np.all(value_of(part.operands[1], known))
            problem = "this divides by zero." if is_division else "this has no finite value."
            return str(part.fault(problem))
    return None
