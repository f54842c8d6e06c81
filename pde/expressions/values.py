"""Turns a case's values into the Constants, UFL expressions and nodal fields of its forms.

Each part of an expression that does not depend on the position is a Constant of its own, which a
`Dependent` sets. So the forms stay as simple, and as affine, as with plain inputs.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from scipy import sparse

from ..adjoint.requirements import Dependent, Requirement
from ..arrays import Array, Indices
from ..problem import Field, Shape
from ..settings import ANY, Load, Value
from .algebra import ONE, Inseparable, Patterns, patterns_of
from .names import Names
from .numbers import ARITHMETIC, breakdown, value_of
from .syntax import Node, evaluate, parse

MOST_PLACES, MOST_TIMES = 64, 65  # at which an expression is tried before a solve


def _step(relation: Any) -> Callable[[Any, Any], Any]:
    return lambda a, b: ufl.conditional(relation(a, b), 1.0, 0.0)


_IN_UFL: dict[str, Callable[..., Any]] = {
    **ARITHMETIC,
    **{
        name: getattr(ufl, name) for name in ("acos", "asin", "atan", "atan2", "cos", "cosh", "erf")
    },
    **{name: getattr(ufl, name) for name in ("exp", "sin", "sinh", "sqrt", "tan", "tanh")},
    "**": lambda a, b: a ** (int(b) if isinstance(b, float) and b.is_integer() else b),
    "abs": abs,
    "log": ufl.ln,
    "log10": lambda x: ufl.ln(x) / np.log(10),
    "max": ufl.max_value,
    "min": ufl.min_value,
    "<": _step(ufl.lt),
    "<=": _step(ufl.le),
    ">": _step(ufl.gt),
    ">=": _step(ufl.ge),
}


def _factors(node: Node) -> list[Node]:
    return [f for each in node.operands for f in _factors(each)] if node.kind == "*" else [node]


class Values:
    """Gathers the `parameters` that the values need, and what sets and limits them."""

    def __init__(self, mesh: Any, names: Names, places: Array) -> None:
        self.mesh, self.names = mesh, names
        self.parameters: dict[str, fem.Constant | Field | Shape] = {}
        self.dependents: dict[str, list[Dependent]] = {}
        self.limits: dict[str, tuple[float, float]] = {}
        self.requirements: list[Requirement] = []
        self.duration: Node | None = None  # of a transient problem
        self._places, self._is_mean = places, False
        self._constants: dict[Dependent, fem.Constant] = {}

    @contextmanager
    def at(self, places: Array, is_mean: bool = False) -> Iterator[None]:
        """Within it, values hold at these places; and over a whole time step if `is_mean`."""
        earlier = self._places, self._is_mean
        self._places, self._is_mean = places[:: 1 + len(places) // MOST_PLACES], is_mean
        yield
        self._places, self._is_mean = earlier

    def value(self, given: Load, what: str, limits: tuple[float, float] = ANY) -> Any:
        """A UFL scalar. Numbers are Constants too, so that changing one compiles nothing."""
        tree = self._checked(given, what, limits)
        return fem.Constant(self.mesh, tree.value) if tree.kind == "number" else self._in_ufl(tree)

    def uniform(self, given: Load, what: str, limits: tuple[float, float] = ANY) -> Any:
        """A Constant, for a value that cannot vary from place to place."""
        if (tree := self.names.tree(given, what)).leaves("axis"):
            raise ValueError(tree.fault("this is one number, and cannot depend on the position."))
        return self.value(given, what, limits)

    def functions_of(
        self, given: Value, what: str, limits: tuple[float, float], formulas: Sequence[str]
    ) -> list[Any]:
        """Formulas in one value v, as expressions of their own: a form is affine in those."""
        argument = self._checked(given, what, limits)

        def bound(node: Node) -> Node:
            if node.kind == "name":
                return argument
            return replace(
                argument,
                kind=node.kind,
                operands=tuple(map(bound, node.operands)),
                value=node.value,
            )

        trees = [bound(parse(formula, what)) for formula in formulas]
        if argument.kind == "number":
            return [fem.Constant(self.mesh, value_of(tree, {})) for tree in trees]
        return [*map(self._in_ufl, trees)]

    def _checked(self, given: Load, what: str, limits: tuple[float, float]) -> Node:
        def outside(numbers: list[float]) -> str | None:
            if limits[0] < numbers[0] < limits[1]:
                return None
            ends = f"{limits[0]:.3g} and {limits[1]:.3g}"
            return f"{what} is {numbers[0]:g}, expected it between {ends}."

        tree = self.names.tree(given, what)
        if tree.kind == "input":
            low, high = self.limits.get(tree.value, ANY)
            self.limits[tree.value] = max(low, limits[0]), min(high, limits[1])
        elif tree.kind != "number":
            self._require([tree], outside if limits != ANY else None)
        elif fault := outside([tree.value]):
            raise ValueError(fault)
        return tree

    def require(
        self, given: Sequence[Value], what: str, fault: Callable[[list[float]], str | None]
    ) -> None:
        """`fault` takes a number for each of `given`, and says what is wrong with them, or None."""
        self._require([self.names.tree(each, what) for each in given], fault)

    def _require(
        self, trees: list[Node], fault: Callable[[list[float]], str | None] | None
    ) -> None:
        timing = [self.duration] if self.duration and any(t.leaves("time") for t in trees) else []
        inputs = [*dict.fromkeys(name for t in trees + timing for name in t.leaves("input"))]
        known: dict[Any, Any] = {("axis", i): x[:, None] for i, x in enumerate(self._places.T)}
        divisors = [
            part
            for part in (part for tree in trees for part in tree if part.kind == "/")
            if not (part.operands[1].leaves("axis") or part.operands[1].leaves("time"))
        ]
        signs: dict[Node, float] = {}

        def any_fault(numbers: list[float]) -> str | None:
            known.update(
                {("input", n): np.float64(v) for n, v in zip(inputs, numbers, strict=True)}
            )
            for duration in timing:
                shares = (np.arange(MOST_TIMES) + 0.5) / MOST_TIMES
                known["time", "t"] = value_of(duration, known) * shares
            if broken := next(filter(None, (breakdown(tree, known) for tree in trees)), None):
                return broken
            for part in divisors:
                sign = np.sign(value_of(part.operands[1], known))
                if signs.setdefault(part, sign) != sign:
                    return part.fault("this divides by zero somewhere within the inputs' ranges.")
            if fault is None:
                return None
            columns = np.broadcast_arrays(*(value_of(tree, known) for tree in trees))
            rows = np.column_stack([column.ravel() for column in columns])
            rows = (
                np.unique(rows, axis=0) if len(trees) > 1 else np.array([rows.min(0), rows.max(0)])
            )
            return next(filter(None, map(fault, rows.tolist())), None)

        self.requirements.append(Requirement(inputs, any_fault))

    def _in_ufl(self, tree: Node) -> Any:
        def whole_parts(node: Node) -> Node:
            """With a leaf in place of each largest part that does not depend on the position."""
            if node.kind in ("number", "axis"):
                return node
            if not node.leaves("axis"):
                return Node("constant", value=node)
            if node.kind == "*":  # a product of switches has another mean than their means'
                uniform = [each for each in _factors(node) if not each.leaves("axis")]
                if sum(bool(each.leaves("time")) for each in uniform) > 1:
                    placed = [whole_parts(each) for each in _factors(node) if each.leaves("axis")]
                    joined = reduce(lambda *pair: replace(node, operands=pair), uniform)
                    return reduce(lambda *pair: Node("*", pair), placed, whole_parts(joined))
            if node.kind not in _IN_UFL:
                raise ValueError(node.fault(f"{node.kind} cannot take the position."))
            return Node(node.kind, tuple(map(whole_parts, node.operands)))

        def leaf(node: Node) -> Any:
            if node.kind == "axis":
                return ufl.SpatialCoordinate(self.mesh)[node.value]
            return node.value if node.kind == "number" else self._constant(node.value)

        return evaluate(whole_parts(tree), leaf, _IN_UFL)

    def _constant(self, node: Node) -> Any:
        if node.kind == "input":
            constant = self.parameters.setdefault(node.value, fem.Constant(self.mesh, 1.0))
            if isinstance(constant, Field):
                raise ValueError(f"{node.what} takes one number, and {node.value!r} is a field.")
            return constant
        if (dependent := self._dependent(node)) not in self._constants:
            self._constants[dependent] = fem.Constant(self.mesh, 1.0)
            self.add(f"({node})", self._constants[dependent], [node])
        return self._constants[dependent]

    def _dependent(self, node: Node) -> Dependent:
        return Dependent(node, self._is_mean and bool(node.leaves("time")))

    def add(self, name: str, parameter: Any, amplitudes: Sequence[Node]) -> None:
        """A parameter whose entries are these expressions."""
        while name in self.parameters or name in self.names.inputs:
            name += "′"
        self.parameters[name] = parameter
        self.dependents[name] = [*map(self._dependent, amplitudes)]

    def patterns(self, given: Load, what: str, position: Sequence[Patterns]) -> Patterns:
        """The value at some points, as fixed patterns that the inputs and the time scale."""
        tree = self.names.tree(given, what)
        if tree.kind != "number":
            self._require([tree], None)
        try:
            patterns = patterns_of(tree, position)
        except Inseparable as error:
            raise ValueError(
                error.args[0].fault(
                    "here the position may meet the inputs and the time only in sums of products, "
                    "such as a * sin(x) + b. On a boundary that moves, it depends on the inputs."
                )
            ) from None
        if not self.mesh.comm.allreduce(all(np.isfinite(p).all() for p in patterns.values()), min):
            raise ValueError(tree.fault("this has no finite value at some node of the group."))
        return patterns

    def fill(self, function: fem.Function, dofs: Indices, patterns: Patterns, what: str) -> None:
        """Makes these entries of the function follow the patterns."""
        function.x.array[dofs] = patterns.get(ONE, 0.0)
        if varying := {key: pattern for key, pattern in patterns.items() if key != ONE}:
            modes = np.zeros((len(function.x.array), len(varying)))
            modes[dofs] = np.column_stack([*varying.values()])
            self.add(what, Field(function, sparse.csr_array(modes)), [*varying])
