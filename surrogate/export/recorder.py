"""Runs a model's own code on arrays that record each step, from which any format is written."""

from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np

from ..maps.base import convert
from ..model import Surrogate

_BINARY = {
    "add": np.add,
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "matmul": np.matmul,
    "maximum": np.maximum,
    "minimum": np.minimum,
}


class Value:
    """The result of a step: an `operation` on its `operands`, with some `settings`.

    `example` is its value for one point, and so tells its shape. A constant has no other.
    """

    __array_ufunc__ = None  # makes numpy defer to our reflected operators

    def __init__(
        self,
        recorder: Recorder,
        operation: str,
        example: Any,
        operands: Sequence[Value] = (),
        **settings: Any,
    ) -> None:
        self.functions, self.example = recorder, np.asarray(example)
        self.operation, self.operands, self.settings = operation, operands, settings
        self.shape, self.ndim = self.example.shape, self.example.ndim
        self.number = len(recorder.values)
        recorder.values.append(self)

    def _binary(self, operation: str, reflected: bool, other: Any) -> Value:
        return self.functions.binary(operation, *([other, self] if reflected else [self, other]))

    __add__ = __radd__ = partialmethod(_binary, "add", False)
    __mul__ = __rmul__ = partialmethod(_binary, "multiply", False)
    __sub__ = partialmethod(_binary, "subtract", False)
    __rsub__ = partialmethod(_binary, "subtract", True)
    __truediv__ = partialmethod(_binary, "divide", False)
    __rtruediv__ = partialmethod(_binary, "divide", True)
    __matmul__ = partialmethod(_binary, "matmul", False)

    def __neg__(self) -> Value:
        return self.functions.unary("negative", self)

    def swapaxes(self, first: int, second: int) -> Value:
        """As numpy's."""
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.functions.view("transpose", self, lambda a: a.transpose(order), order=order)

    @property
    def mT(self) -> Value:
        """With its last two axes swapped."""
        return self.swapaxes(-1, -2)

    def sum(self, axis: int) -> Value:
        """Along one axis."""
        return self.functions.step("sum", [self], lambda a: a.sum(axis), axis=axis % self.ndim)

    def __getitem__(self, index: Any) -> Value:
        parts = list(index) if isinstance(index, tuple) else [index]
        used = sum(part is not None and part is not ... for part in parts)
        result, axis = self, 0
        for part in parts:
            if part is ...:
                axis += self.ndim - used
            else:
                indexed = result.along(axis, part)
                axis, result = axis + 1 + indexed.ndim - result.ndim - (part is None), indexed
        return result

    def along(self, axis: int, part: Any) -> Value:
        """Indexed on one axis: by None, a slice, or whole numbers."""
        recorder, lead = self.functions, (slice(None),) * axis
        if part is None:
            return recorder.view("unsqueeze", self, lambda a: a[*lead, None], axis=axis)
        if isinstance(part, slice):
            whole = part == slice(None)
            return (
                self
                if whole
                else recorder.view("slice", self, lambda a: a[*lead, part], axis=axis, part=part)
            )
        rows = (
            part
            if isinstance(part, Value)
            else Value(recorder, "constant", np.asarray(part, np.int64))
        )
        return recorder.step(
            "gather", [self, rows], lambda a, i: np.take(a, i.astype(int), axis), axis=axis
        )


class Recorder:
    """The functions of `arrays.Numpy`. A format adds `solvers`, and may replace others."""

    def __init__(self) -> None:
        self.values: list[Value] = []
        self._constants: dict[Any, Value] = {}

    def record(self, model: Surrogate) -> tuple[Value, Value]:
        """The outputs (n, q) and their Jacobian (n, q, d), from a step called "input"."""
        whole = convert(model.whole, lambda a, _: self.constant(a) if a.dtype.kind == "f" else a)
        with np.errstate(all="ignore"):
            y, gradients = whole.jacobian(Value(self, "input", model.span.mean(axis=0)[None]))
        return y, gradients.swapaxes(0, 1)

    def needed_for(self, *results: Value) -> list[Value]:
        """In an order in which they can be computed."""
        needed = {result.number for result in results}
        for value in reversed(self.values):
            if value.number in needed:
                needed.update(operand.number for operand in value.operands)
        return [self.values[number] for number in sorted(needed)]

    def constant(self, given: Any) -> Value:
        """One for each number, and for each array."""
        key = ("array", id(given)) if isinstance(given, np.ndarray) else float(given)
        if key not in self._constants:
            self._constants[key] = Value(self, "constant", np.asarray(given, float), source=given)
        return self._constants[key]

    def step(
        self, operation: str, given: Sequence[Any], compute: Callable[..., Any], **settings: Any
    ) -> Value:
        """`compute` does in numpy what the operation does."""
        operands = [each if isinstance(each, Value) else self.constant(each) for each in given]
        example = compute(*(operand.example for operand in operands))
        return Value(self, operation, example, operands, **settings)

    def view(self, operation: str, x: Any, arrange: Callable[[Any], Any], **settings: Any) -> Value:
        """A step that only picks or rearranges entries."""
        return self.step(operation, [x], arrange, arrange=arrange, **settings)

    def unary(self, operation: str, x: Any) -> Value:
        """By numpy's name."""
        return self.step(operation, [x], getattr(np, operation))

    def binary(self, operation: str, a: Any, b: Any) -> Value:
        """By numpy's name."""
        return self.step(operation, [a, b], _BINARY[operation])

    exp, log, sqrt = (
        partialmethod(unary, "exp"),
        partialmethod(unary, "log"),
        partialmethod(unary, "sqrt"),
    )
    sin, tanh = partialmethod(unary, "sin"), partialmethod(unary, "tanh")
    sinh, cosh, asinh = (
        partialmethod(unary, "sinh"),
        partialmethod(unary, "cosh"),
        partialmethod(unary, "asinh"),
    )
    abs, sign = partialmethod(unary, "abs"), partialmethod(unary, "sign")
    floor_index, maximum = partialmethod(unary, "trunc"), partialmethod(binary, "maximum")

    def sigmoid(self, x: Any) -> Any:
        """See `arrays.Numpy`, as for all that follow."""
        return 1.0 / (1.0 + self.exp(self.binary("minimum", -x, 700.0)))

    def softplus(self, x: Any) -> Any:
        return self.maximum(x, 0.0) + self.log(1.0 + self.exp(-self.abs(x)))

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        return self.binary("minimum", self.maximum(x, low), high)

    def zeros_like(self, x: Any) -> Any:
        return 0.0 * x

    def join(self, parts: Sequence[Any], axis: int = -1) -> Any:
        return self.step(
            "join", parts, lambda *a: np.concatenate(a, axis), axis=axis % parts[0].ndim
        )

    def stack(self, parts: Sequence[Any], axis: int) -> Any:
        return self.join([part.along(axis % (part.ndim + 1), None) for part in parts], axis)

    def split(self, x: Any, at: int) -> Any:
        return x[..., :at], x[..., at:]

    def flatten(self, x: Any) -> Any:
        return self._reshaped(x, x.ndim - 2, [x.shape[-2] * x.shape[-1]])

    def unflatten(self, x: Any, shape: Sequence[int]) -> Any:
        return self._reshaped(x, x.ndim - 1, [*shape])

    def _reshaped(self, x: Any, kept: int, last: list[int]) -> Value:
        return self.view(
            "reshape", x, lambda a: a.reshape(*a.shape[:kept], *last), kept=kept, last=last
        )

    def solvers(self, matrices: Any) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
        raise NotImplementedError

    def solve(self, matrices: Any, loads: Any) -> Any:
        return self.solvers(matrices)[0](loads)

    def identity(self, size: int, like: Any) -> Any:
        if (key := ("identity", size)) not in self._constants:
            self._constants[key] = Value(self, "constant", np.eye(size))
        return self._constants[key]
