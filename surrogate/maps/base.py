"""A map is a function that can pull covectors back through itself, in closed form."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ..arrays import Tensor, functions_for
from ..storage import Stored

Pullback = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Map(Stored):
    """x (…, n, d) → y (…, n, m). Its pullback takes v (c, …, n, m) to vᵀ∂y/∂x (c, …, n, d).

    Learned arrays may carry a leading axis, which makes the map a batch of independent ones.
    """

    learned: ClassVar[tuple[str, ...]] = ()

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        """y at x, and the pullback there. This is the one method that a new map must define."""
        raise NotImplementedError

    def __call__(self, x: Tensor) -> Tensor:
        return self.linearize(x)[0]

    def jacobian(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """y, and the gradient of each of its components: (m, …, n, d)."""
        y, pullback = self.linearize(x)
        return y, pullback(unit_covectors(y))

    @property
    def products(self) -> int:
        """Roughly what one point costs: by default, a multiplication for each number held."""
        return sum(_products(getattr(self, each.name)) for each in fields(self))


def _products(part: Any) -> int:
    if isinstance(part, tuple):
        return sum(map(_products, part))
    return part.products if isinstance(part, Map) else getattr(part, "size", 0)


def unit_covectors(y: Tensor) -> Tensor:
    """For each component of y, the covector whose pullback is that component's gradient."""
    xp, size = functions_for(y), y.shape[-1]
    if size == 1:
        return (xp.zeros_like(y) + 1.0)[None]
    return xp.zeros_like(y) + xp.identity(size, y)[(slice(None), *[None] * (y.ndim - 1))]


def convert[T](tree: T, change: Callable[[Any, bool], Any], learned: bool = False) -> T:
    """A copy of nested maps with `change(array, is it learned)` in place of every array."""
    result: Any = tree
    if is_dataclass(tree) and not isinstance(tree, type):
        names = getattr(tree, "learned", ())
        parts = {
            f.name: convert(getattr(tree, f.name), change, f.name in names) for f in fields(tree)
        }
        result = replace(tree, **parts)
    elif isinstance(tree, tuple):
        result = tuple(convert(part, change, learned) for part in tree)
    elif hasattr(tree, "shape") and not isinstance(tree, np.generic):
        result = change(tree, learned)
    return result  # type: ignore[no-any-return]


def learned_arrays(tree: Any) -> list[Tensor]:
    """The arrays of nested maps that training changes, in a fixed order."""
    found: list[Tensor] = []
    convert(tree, lambda array, learned: found.append(array) if learned else None)
    return found


def with_learned[T](tree: T, arrays: Iterator[Tensor]) -> T:
    """A copy of nested maps with these in place of its `learned_arrays`."""
    return convert(tree, lambda array, learned: next(arrays) if learned else array)


def member[T](tree: T, index: Any) -> T:
    """One map of a batch; or, with several indices, a smaller batch."""
    return convert(tree, lambda array, learned: array[index] if learned else array)


def batch_of[T](trees: list[T], join: Any = np.stack) -> T:
    """Maps of one shape as a batch; or, by `np.concatenate`, batches as one."""
    return with_learned(trees[0], map(join, zip(*map(learned_arrays, trees), strict=True)))
