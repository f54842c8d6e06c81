"""Writes a surrogate as ONNX, in the operators that runtimes offer for doubles."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from ..arrays import Solver
from ..model import Surrogate
from ..storage import PathLike, replacing
from ..trust.failures import failure_share
from .elimination import HouseholderQR
from .recorder import Recorder, Value

OPSET, IR_VERSION = 17, 8
_OPERATORS = {
    **{name: name.title() for name in ("abs", "add", "exp", "log", "sign", "sin", "sqrt", "tanh")},
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "negative": "Neg",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
}


class _OnnxRecorder(Recorder):
    """Spells out what ONNX lacks."""

    def cosh(self, x: Any) -> Any:
        return 0.5 * (self.exp(x) + self.exp(-x))

    def sinh(self, x: Any) -> Any:
        return self.tanh(x) * self.cosh(x)  # a difference of exponentials loses small values

    def asinh(self, x: Any) -> Any:
        return self.sign(x) * self.log(self.abs(x) + self.sqrt(x * x + 1.0))

    def solvers(self, matrices: Any) -> tuple[Solver, Solver]:
        factors = HouseholderQR(matrices)
        return factors.solve, factors.solve_transposed


class _Graph:
    """Each method adds to it, and returns the name of the result."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._names: dict[int, str] = {}
        self._integers: dict[tuple[int, ...], str] = {}

    def add(self, value: Value) -> str:
        operands = [self._names[operand.number] for operand in value.operands]
        return self._names.setdefault(
            value.number, self._computed(value, operands, **value.settings)
        )

    def _constant(self, array: Any) -> str:
        self.constants.append(numpy_helper.from_array(array, name := f"c{len(self.constants)}"))
        return name

    def _listed(self, *numbers: int) -> str:
        """Axes, limits or a shape. An elimination uses the same few thousands of times."""
        if numbers not in self._integers:
            self._integers[numbers] = self._constant(np.array(numbers, dtype=np.int64))
        return self._integers[numbers]

    def node(self, kind: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        name = name or f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **attributes))
        return name

    def _computed(self, value: Value, operands: list[str], axis: int = 0, **settings: Any) -> str:
        node, listed = self.node, self._listed
        match value.operation:
            case "input":
                return "x"
            case "constant":
                return self._constant(value.example)
            case "transpose":
                # The Reshape changes nothing. Without it, onnxruntime merges the Transpose with a
                # MatMul that follows, into an operator that it has only for float32.
                swapped = node("Transpose", *operands, perm=settings["order"])
                return node("Reshape", swapped, listed(*[0] * value.ndim))
            case "reshape":  # 0 keeps an axis as it is
                return node(
                    "Reshape", *operands, listed(*[0] * settings["kept"], *settings["last"])
                )
            case "unsqueeze":
                return node("Unsqueeze", *operands, listed(axis))
            case "slice":
                start, stop = settings["part"].start or 0, settings["part"].stop
                return node(
                    "Slice",
                    *operands,
                    listed(start),
                    listed(2**62 if stop is None else stop),
                    listed(axis),
                )
            case "gather":
                return node(
                    "Gather",
                    operands[0],
                    node("Cast", operands[1], to=TensorProto.INT64),
                    axis=axis,
                )
            case "trunc":
                return node(
                    "Cast", node("Cast", *operands, to=TensorProto.INT64), to=TensorProto.DOUBLE
                )
            case "sum":
                return node("ReduceSum", *operands, listed(axis), keepdims=0)
            case "join":
                return node("Concat", *operands, axis=axis)
        return node(_OPERATORS[value.operation], *operands)


def to_onnx(model: Surrogate, path: PathLike) -> None:
    """The graph takes x (n, d) and gives y (n, q) and jac (n, q, d), all float64, in the user's
    units. It does not check x against the bounds; its metadata hold them, the names, and the
    share of the input law where solves fail.
    """
    recorder, graph = _OnnxRecorder(), _Graph()
    results = dict(zip(("y", "jac"), recorder.record(model), strict=True))
    names = {value.number: graph.add(value) for value in recorder.needed_for(*results.values())}
    for name, value in results.items():
        graph.node("Identity", names[value.number], name=name)

    def declare(name: str, shape: Sequence[int]) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["n", *shape])

    body = helper.make_graph(
        graph.nodes,
        "gradfold",
        [declare("x", [len(model.input_names)])],
        [declare(name, value.shape[1:]) for name, value in results.items()],
        graph.constants,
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
