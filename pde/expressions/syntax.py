"""From the text of an expression to its tree."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any

from ..errors import unknown

MOST_CHARACTERS, DEEPEST = 500, 40
# By name, how many arguments each takes.
FUNCTIONS = dict.fromkeys(
    "abs acos asin atan cos cosh erf exp floor log log10 sin sinh sqrt tan tanh".split(),  # noqa: SIM905
    1,
) | dict.fromkeys(("atan2", "max", "min", "mod"), 2)
COMPARISONS = ("<", "<=", ">", ">=")
_TOKEN = re.compile(r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|\w+|\*\*|[<>]=|\S")


@dataclass(frozen=True)
class Node:
    """An operation `kind` on its `operands`; or a leaf, which has a `value`.

    It was read from the characters `span` of the `text`, which is the value of the key `what`.
    """

    kind: str
    operands: tuple[Node, ...] = ()
    value: Any = None
    what: str = field(default="", compare=False)
    text: str = field(default="", compare=False)
    span: tuple[int, int] = field(default=(0, 0), compare=False)

    @cached_property
    def _parts(self) -> tuple[Node, ...]:
        return tuple(part for operand in self.operands for part in operand)

    def __iter__(self) -> Iterator[Node]:
        return iter((self, *self._parts))

    def __str__(self) -> str:
        return self.text[slice(*self.span)]

    def leaves(self, kind: str) -> list[Any]:
        """The values of those of this kind, once each."""
        return [*dict.fromkeys(node.value for node in self if node.kind == kind)]

    def fault(self, problem: str) -> str:
        """A message that points at this part of the text."""
        start, end = self.span
        marks = " " * start + "^" * max(end - start, 1)
        return f"{self.what}: {problem}\n    {self.text}\n    {marks}"


def evaluate(
    node: Node, leaf: Callable[[Node], Any], operations: Mapping[str, Callable[..., Any]]
) -> Any:
    """In whatever algebra the `operations` belong to."""
    if not node.operands:
        return leaf(node)
    return operations[node.kind](*(evaluate(each, leaf, operations) for each in node.operands))


def parse(text: str, what: str) -> Node:
    """Its leaves are of the kinds "number" and "name". Raises `ValueError`."""
    if len(text) > MOST_CHARACTERS:
        raise ValueError(f"{what} has {len(text)} characters, expected at most {MOST_CHARACTERS}.")
    parser = _Parser(re.sub(r"\s", " ", text).replace("\N{MINUS SIGN}", "-"), what)
    tree = parser.comparison()
    parser.expect("", "an operator such as *")
    return tree


class _Parser:
    """By recursive descent. Each method reads operators that bind tighter than the last one's."""

    def __init__(self, text: str, what: str) -> None:
        self._text, self._what, self._depth, self._end = text, what, 0, 0
        self._tokens = [(m[0], m.start()) for m in _TOKEN.finditer(text)] + [("", len(text))]

    def _node(self, kind: str, start: int, *operands: Node, value: Any = None) -> Node:
        return Node(kind, operands, value, self._what, self._text, (start, self._end))

    def _take(self, *wanted: str) -> str | None:
        """The next token, if it is one of these."""
        token, start = self._tokens[0]
        if token not in wanted:
            return None
        self._tokens, self._end = self._tokens[1:] or self._tokens, start + len(token)
        return token

    def _refusal(self, problem: str) -> ValueError:
        token, start = self._tokens[0]
        place = Node("", (), None, self._what, self._text, (start, start + len(token)))
        return ValueError(place.fault(problem))

    def _unexpected(self, wanted: str) -> ValueError:
        token = self._tokens[0][0]
        return self._refusal(f"got {repr(token) if token else 'the end'}, expected {wanted}.")

    def expect(self, token: str, wanted: str) -> None:
        if self._take(token) is None:
            raise self._unexpected(wanted)

    def comparison(self) -> Node:
        """In a chain such as 1 < t < 2, all must hold."""
        start, left, tests = self._tokens[0][1], self._sum(), []
        while relation := self._take(*COMPARISONS):
            tests.append(self._node(relation, left.span[0], left, left := self._sum()))
        return reduce(lambda a, b: self._node("*", start, a, b), tests) if tests else left

    def _chain(self, read: Callable[[], Node], *operators: str) -> Node:
        start, tree = self._tokens[0][1], read()
        while operator := self._take(*operators):
            tree = self._node(operator, start, tree, read())
        return tree

    def _sum(self) -> Node:
        return self._chain(lambda: self._chain(self._signed, "*", "/"), "+", "-")

    def _signed(self) -> Node:
        start, self._depth = self._tokens[0][1], self._depth + 1
        if self._depth > DEEPEST:
            raise self._refusal(f"it is nested over {DEEPEST} deep.")
        if sign := self._take("-", "+"):
            tree = self._signed()
            tree = self._node("negative", start, tree) if sign == "-" else tree
        else:
            tree = self._atom()
            if self._take("**", "^"):
                tree = self._node("**", start, tree, self._signed())
        self._depth -= 1
        return tree

    def _atom(self) -> Node:
        token, start = self._tokens[0]
        if self._take("("):
            tree = self.comparison()
            self.expect(")", "an operator or )")
            return tree
        if re.fullmatch(r"[0-9.][0-9.eE+-]*", token) and token != ".":
            self._take(token)
            return self._node("number", start, value=float(token))
        if not re.fullmatch(r"\w+", token):
            raise self._unexpected("a number, a name or (")
        if self._tokens[1][0] == "(":
            return self._call(token, start)
        self._take(token)
        return self._node("name", start, value=token)

    def _call(self, name: str, start: int) -> Node:
        if name not in FUNCTIONS:
            raise self._refusal(str(unknown("function", name, FUNCTIONS)))
        self._take(name)
        self._take("(")
        arguments = [self.comparison()]
        while self._take(","):
            arguments.append(self.comparison())
        self.expect(")", "an operator, a comma or )")
        call = self._node(name, start, *arguments)
        if len(arguments) != FUNCTIONS[name]:
            raise ValueError(call.fault(f"{name} takes {FUNCTIONS[name]} argument(s)."))
        return call
