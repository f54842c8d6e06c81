"""Linear maps, and the ways to put maps together."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from ..arrays import Array, Tensor, functions_for
from .base import Map, Pullback


@dataclass(frozen=True)
class Scale(Map, tag="Scale"):
    """y = (x − origin) · factor"""

    origin: Tensor
    factor: Tensor

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        return (x - self.origin) * self.factor, lambda v: v * self.factor

    @classmethod
    def standardising(cls, values: Array) -> Scale:
        """The one that gives each column zero mean and, unless it is constant, unit variance."""
        spread = values.std(axis=0)
        return cls(values.mean(axis=0), 1 / np.where(spread > 0, spread, 1.0))

    def inverse(self) -> Scale:
        """The map from y back to x."""
        return Scale(-self.origin * self.factor, 1 / self.factor)


@dataclass(frozen=True)
class Linear(Map, tag="Linear"):
    """y = x @ matrix + offset"""

    matrix: Tensor
    offset: Tensor = 0.0

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        return x @ self.matrix + self.offset, lambda v: v @ self.matrix.mT

    @classmethod
    def selecting(cls, columns: object, size: int) -> Linear:
        """The one that picks these columns out of `size`."""
        return cls(1.0 * (np.arange(size)[:, None] == np.asarray(columns)))

    def inverse(self) -> Linear:
        """The map from y back to x, for a square matrix."""
        matrix = np.linalg.inv(self.matrix)
        return Linear(matrix, -(self.offset * np.ones(len(matrix))) @ matrix)


@dataclass(frozen=True)
class Chain(Map, tag="Chain"):
    """Applies the steps in order. With none, it is the identity."""

    steps: tuple[Map, ...] = ()

    def __call__(self, x: Tensor) -> Tensor:
        for step in self.steps:
            x = step(x)
        return x

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        pullbacks = []
        for step in self.steps:
            x, pull = step.linearize(x)
            pullbacks.append(pull)

        def pullback(v: Tensor) -> Tensor:
            for pull in reversed(pullbacks):
                v = pull(v)
            return v

        return x, pullback


def chain(*steps: Map) -> Chain:
    """The steps in order as one map, with any chains among them unnested."""
    return Chain(
        tuple(s for step in steps for s in (step.steps if isinstance(step, Chain) else [step]))
    )


@dataclass(frozen=True)
class Join(Map, tag="Join"):
    """Applies every part to x, and lays the results side by side."""

    parts: tuple[Map, ...]

    def __call__(self, x: Tensor) -> Tensor:
        return functions_for(x).join([part(x) for part in self.parts])

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        values, pullbacks = zip(*(part.linearize(x) for part in self.parts), strict=True)
        ends = list(accumulate(value.shape[-1] for value in values))

        def pullback(v: Tensor) -> Tensor:
            spans = zip(pullbacks, [0, *ends], ends, strict=False)
            return sum(pull(v[..., start:end]) for pull, start, end in spans)

        return functions_for(x).join(values), pullback


@dataclass(frozen=True)
class Mean(Map, tag="Mean"):
    """Averages over the leading axis that `inner` adds: an ensemble's members, or nodes of ξ."""

    inner: Map

    def __call__(self, x: Tensor) -> Tensor:
        values = self.inner(x)
        return values.sum(0) / values.shape[0]

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        values, pull = self.inner.linearize(x)
        count, xp = values.shape[0], functions_for(x)
        return (
            values.sum(0) / count,
            lambda v: pull(v[:, None] + xp.zeros_like(values)).sum(1) / count,
        )


@dataclass(frozen=True)
class Augment(Map, tag="Augment"):
    """x (n, d) → (x, ξ) (nodes, n, d + k), for each row ξ of `nodes`."""

    nodes: Tensor

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        xp, nodes = functions_for(x), self.nodes[:, None]
        padded = xp.join([x + xp.zeros_like(nodes[..., :1]), nodes + xp.zeros_like(x[..., :1])])
        return padded, lambda v: v[..., : x.shape[-1]]


def averaged(inner: Map, nodes: Array | None) -> Map:
    """Equation 5: the mean over these values of ξ, if the map takes any."""
    return inner if nodes is None else Mean(chain(Augment(nodes), inner))
