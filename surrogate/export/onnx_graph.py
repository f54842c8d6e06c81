"""Writes a surrogate as ONNX, by running its own code on arrays that record each step."""

import json
from collections.abc import Callable, Sequence
from functools import partialmethod
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..arrays import Solver
from ..maps.base import convert
from ..model import Surrogate
from ..storage import PathLike, replacing
from ..trust.failures import failure_share
from .elimination import HouseholderQR

OPSET, IR_VERSION = 17, 8


class _Value:
    """A tensor of the graph. `example` is its value for one point, and so tells its shape."""

    __array_ufunc__ = None  # makes numpy defer to our reflected operators

    def __init__(self, graph: _Graph, name: str, example: Any) -> None:
        self.functions, self.name, self.example = graph, name, np.asarray(example)
        self.shape, self.ndim = self.example.shape, self.example.ndim

    def _binary(self, kind: str, compute: Any, reflected: bool, other: Any) -> _Value:
        return self.functions.node(kind, [other, self] if reflected else [self, other], compute)

    __add__ = __radd__ = partialmethod(_binary, "Add", np.add, False)
    __mul__ = __rmul__ = partialmethod(_binary, "Mul", np.multiply, False)
    __sub__ = partialmethod(_binary, "Sub", np.subtract, False)
    __rsub__ = partialmethod(_binary, "Sub", np.subtract, True)
    __truediv__ = partialmethod(_binary, "Div", np.divide, False)
    __rtruediv__ = partialmethod(_binary, "Div", np.divide, True)
    __matmul__ = partialmethod(_binary, "MatMul", np.matmul, False)

    def __neg__(self) -> _Value:
        return self.functions.node("Neg", [self], np.negative)

    def swapaxes(self, first: int, second: int) -> _Value:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        node = self.functions.node
        swapped = node("Transpose", [self], lambda a: a.transpose(order), perm=order)
        # This changes nothing. Without it, onnxruntime merges the Transpose with a MatMul that
        # follows, into an operator that it has only for float32, and cannot open the file.
        return node("Reshape", [swapped], np.asarray, [[0] * self.ndim])

    @property
    def mT(self) -> _Value:
        return self.swapaxes(-1, -2)

    def sum(self, axis: int) -> _Value:
        axis %= self.ndim  # given no points, onnxruntime ignores a negative axis
        return self.functions.node("ReduceSum", [self], lambda a: a.sum(axis), [[axis]], keepdims=0)

    def __getitem__(self, index: Any) -> _Value:
        parts = list(index) if isinstance(index, tuple) else [index]
        used = sum(part is not None and part is not ... for part in parts)
        result, axis = self, 0
        for part in parts:
            if part is ...:
                axis += self.ndim - used
            else:
                indexed = result._along(axis, part)
                axis, result = axis + 1 + indexed.ndim - result.ndim - (part is None), indexed
        return result

    def _along(self, axis: int, part: Any) -> _Value:
        node, lead = self.functions.node, (slice(None),) * axis
        if part is None:
            return node("Unsqueeze", [self], lambda a: a[*lead, None], [[axis]])
        if isinstance(part, slice):
            limits = [[part.start or 0], [2**62 if part.stop is None else part.stop], [axis]]
            return (
                self
                if part == slice(None)
                else node("Slice", [self], lambda a: a[*lead, part], limits)
            )
        rows = (
            self.functions.cast(part, np.int64)
            if isinstance(part, _Value)
            else self.functions.constant(part, np.int64)
        )
        return node("Gather", [self, rows], lambda a, i: np.take(a, i, axis), axis=axis)


class _Graph:
    """The functions of `arrays.Numpy`, in the operators that runtimes offer for doubles."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._integers: dict[tuple[int, ...], _Value] = {}

    def constant(self, value: Any, dtype: Any = float) -> _Value:
        array, name = np.asarray(value, dtype=dtype), f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(array, name))
        return _Value(self, name, array)

    def integers(self, values: Sequence[int]) -> _Value:
        """Axes, limits or a shape. An elimination uses the same few thousands of times."""
        if (key := tuple(values)) not in self._integers:
            self._integers[key] = self.constant(key, np.int64)
        return self._integers[key]

    def node(
        self,
        kind: str,
        inputs: Sequence[Any],
        compute: Callable[..., Any],
        integers: Sequence[Any] = (),
        **attributes: Any,
    ) -> _Value:
        values = [given if isinstance(given, _Value) else self.constant(given) for given in inputs]
        names = [value.name for value in [*values, *map(self.integers, integers)]]
        self.nodes.append(
            helper.make_node(kind, names, [name := f"v{len(self.nodes)}"], **attributes)
        )
        return _Value(self, name, compute(*(value.example for value in values)))

    def _unary(self, kind: str, compute: Any, x: Any) -> Any:
        return self.node(kind, [x], compute)

    exp = partialmethod(_unary, "Exp", np.exp)
    log = partialmethod(_unary, "Log", np.log)
    sqrt = partialmethod(_unary, "Sqrt", np.sqrt)
    tanh = partialmethod(_unary, "Tanh", np.tanh)
    abs = partialmethod(_unary, "Abs", np.abs)
    sin = partialmethod(_unary, "Sin", np.sin)
    sign = partialmethod(_unary, "Sign", np.sign)

    def cast(self, x: _Value, dtype: Any) -> _Value:
        return self.node(
            "Cast",
            [x],
            lambda a: a.astype(dtype),
            to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)),
        )

    def cosh(self, x: Any) -> Any:
        return 0.5 * (self.exp(x) + self.exp(-x))

    def sinh(self, x: Any) -> Any:
        return self.tanh(x) * self.cosh(x)  # a difference of exponentials loses small values

    def asinh(self, x: Any) -> Any:
        return self.sign(x) * self.log(self.abs(x) + self.sqrt(x * x + 1.0))

    def sigmoid(self, x: Any) -> Any:
        return 0.5 + 0.5 * self.tanh(0.5 * x)

    def softplus(self, x: Any) -> Any:
        return 0.5 * (x + self.abs(x)) + self.log(1.0 + self.exp(-self.abs(x)))

    def maximum(self, a: Any, b: Any) -> Any:
        return self.node("Max", [a, b], np.maximum)

    def clip(self, x: Any, low: Any, high: Any) -> Any:
        return self.node("Min", [self.maximum(x, low), high], np.minimum)

    def zeros_like(self, x: Any) -> Any:
        return 0.0 * x

    def join(self, parts: Sequence[Any], axis: int = -1) -> Any:
        return self.node("Concat", parts, lambda *a: np.concatenate(a, axis), axis=axis)

    def stack(self, parts: Sequence[Any], axis: int) -> Any:
        return self.join([part._along(axis % (part.ndim + 1), None) for part in parts], axis)

    def split(self, x: Any, at: int) -> Any:
        return x[..., :at], x[..., at:]

    def flatten(self, x: Any) -> Any:
        shape = [0] * (x.ndim - 2) + [x.shape[-2] * x.shape[-1]]  # 0 keeps an axis as it is
        return self.node("Reshape", [x], lambda a: a.reshape(*a.shape[:-2], -1), [shape])

    def unflatten(self, x: Any, shape: Sequence[int]) -> Any:
        whole = [0] * (x.ndim - 1) + [*shape]
        return self.node("Reshape", [x], lambda a: a.reshape(*a.shape[:-1], *shape), [whole])

    def floor_index(self, x: Any) -> Any:
        return self.cast(self.cast(x, np.int64), float)

    def solvers(self, matrices: Any) -> tuple[Solver, Solver]:
        factors = HouseholderQR(matrices)
        return factors.solve, factors.solve_transposed

    def solve(self, matrices: Any, loads: Any) -> Any:
        return self.solvers(matrices)[0](loads)

    def identity(self, size: int, like: Any) -> Any:
        return self.constant(np.eye(size))


def to_onnx(model: Surrogate, path: PathLike) -> None:
    """The graph takes x (n, d) and gives y (n, q) and jac (n, q, d), all float64, in the user's
    units. It does not check x against the bounds; its metadata hold them, the names, and the
    share of the input law where solves fail.
    """
    graph = _Graph()
    whole = convert(model.whole, lambda a, _: graph.constant(a) if a.dtype.kind == "f" else a)
    y, gradients = whole.jacobian(_Value(graph, "x", model.span.mean(axis=0)[None]))
    results = {"y": y, "jac": gradients.swapaxes(0, 1)}
    graph.nodes += [
        helper.make_node("Identity", [value.name], [name]) for name, value in results.items()
    ]

    def declare(name: str, shape: Sequence[int]) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["n", *shape])

    used = {name for node in graph.nodes for name in node.input}
    body = helper.make_graph(
        graph.nodes,
        "gradfold",
        [declare("x", [len(model.input_names)])],
        [declare(name, value.shape[1:]) for name, value in results.items()],
        [constant for constant in graph.constants if constant.name in used],
    )
    proto = helper.make_model(
        body,
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="gradfold",
    )
    facts = {
        "inputs": model.input_names,
        "outputs": model.output_names,
        "bounds": np.nan_to_num(model.inputs.bounds if model.inputs else model.span).tolist(),
        "expected_rl2_percent": model.expected_error.tolist(),
        "failure_share": failure_share(model),
    }
    helper.set_model_props(proto, {key: json.dumps(value) for key, value in facts.items()})
    with replacing(path) as file:
        file.write(proto.SerializeToString())
