"""Gives each name in an expression its meaning."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ..errors import unknown
from ..settings import Load
from .numbers import breakdown, value_of
from .syntax import COMPARISONS, Node, parse

TIME = Node("time", value="t")


@dataclass(frozen=True)
class Names:
    """`inputs` has the size of each that varies, and `held` the value of each that does not."""

    inputs: Mapping[str, int]
    held: Mapping[str, float]
    dimension: int
    has_time: bool

    def tree(self, given: Load, what: str) -> Node:
        """With leaves of the kinds "number", "input", "time" and "axis". Raises `ValueError`."""
        if isinstance(given, list):
            return self._table(given, what)
        if not isinstance(given, str):
            return Node("number", value=float(given))
        if given in self.inputs or given in self.held:  # whatever characters the name has
            return self._bound(Node("name", (), given, what, given, (0, len(given))))
        return self._bound(parse(given, what))

    def _table(self, rows: list[tuple[float, float | str]], what: str) -> Node:
        if not self.has_time:
            raise ValueError(f"{what} is a table over time, and the problem has no `time`.")
        if len(rows) < 2 or any(later[0] <= row[0] for row, later in pairwise(rows)):
            raise ValueError(f"{what}: expected two or more rows [time, value], at rising times.")
        cells = [self.tree(cell, what) for row in rows for cell in row]
        for cell in cells:
            if cell.leaves("axis"):
                raise ValueError(cell.fault("a table's values cannot depend on the position."))
        return Node("table", (TIME, *cells), None, what, what, (0, len(what)))

    def _bound(self, node: Node) -> Node:
        if node.kind == "name":
            return self._named(node)
        node = replace(node, operands=tuple(map(self._bound, node.operands)))
        if node.kind == "/" and node.operands[1] == Node("number", value=0.0):
            raise ValueError(node.fault("this divides by zero."))
        if all(operand.kind == "number" for operand in node.operands):
            if fault := breakdown(node, {}):
                raise ValueError(fault)
            return replace(node, kind="number", operands=(), value=float(value_of(node, {})))
        return self._differentiable(node) if node.leaves("input") else node

    def _named(self, node: Node) -> Node:
        name, axes = node.value, [*"xyz"[: self.dimension]]
        if self.inputs.get(name, 1) != 1:
            raise ValueError(f"{node.what} takes one number, and input {name!r} is a vector.")
        if name in self.inputs:
            return replace(node, kind="input")
        if name in self.held or name == "pi":
            return replace(node, kind="number", value=float(self.held.get(name, np.pi)))
        if name in axes:
            return replace(node, kind="axis", value=axes.index(name))
        if name == "t" and self.has_time:
            return replace(node, kind="time")
        if name in ("t", "y", "z"):
            lack = "the problem has no `time`" if name == "t" else f"the mesh is {self.dimension}D"
            raise ValueError(node.fault(f"there is no input {name!r}, and {lack}."))
        raise ValueError(node.fault(str(unknown("input", name, [*self.inputs, *self.held]))))

    def _differentiable(self, node: Node) -> Node:
        """A jump that an input moves has no slope at any one point, yet changes the result."""
        if node.kind in ("floor", "mod"):
            raise ValueError(node.fault(f"{node.kind} of an input has no gradient. Hold it fixed."))
        if node.kind in COMPARISONS and node.leaves("axis"):
            raise ValueError(
                node.fault(
                    "an input cannot move a jump across the mesh, as the gradient would miss that. "
                    "Use a smooth step such as tanh, or a shape input."
                )
            )
        return node
