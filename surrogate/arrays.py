"""The few array functions that maps use, for numpy, for torch and for ONNX tracing.

A map is written once against these. Prediction then needs no torch, training gets autograd, and
export records the very same steps.
"""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Tensor = Any  # an array of any of the three kinds
Solver = Callable[[Tensor], Tensor]  # from right-hand sides (…, N, columns) to solutions


class Numpy:
    """The functions for numpy arrays. Those for torch and for ONNX have the same names."""

    exp, log, sqrt, tanh = np.exp, np.log, np.sqrt, np.tanh
    sinh, cosh, asinh = np.sinh, np.cosh, np.arcsinh
    abs, sign, sin, maximum = np.abs, np.sign, np.sin, np.maximum
    zeros_like, stack = staticmethod(np.zeros_like), staticmethod(np.stack)
    solve = staticmethod(np.linalg.solve)

    def sigmoid(self, x: Tensor) -> Tensor:
        """1 / (1 + exp(−x)), without overflow."""
        return 0.5 + 0.5 * np.tanh(0.5 * x)

    def softplus(self, x: Tensor) -> Tensor:
        """log(1 + exp(x)), without overflow."""
        tail = np.minimum(x, 36.0)  # beyond it, softplus is the identity to rounding
        np.exp(tail, out=tail)
        tail += 1.0
        np.log(tail, out=tail)
        return np.maximum(tail, x, out=tail)

    def clip(self, x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """x, kept within [low, high]."""
        return np.minimum(np.maximum(x, low), high)

    def join(self, parts: Sequence[Tensor], axis: int = -1) -> Tensor:
        """The parts, side by side along an axis."""
        return np.concatenate(parts, axis=axis)

    def split(self, x: Tensor, at: int) -> Sequence[Tensor]:
        """The entries of the last axis before this position, and those from it on."""
        return x[..., :at], x[..., at:]

    def flatten(self, x: Tensor) -> Tensor:
        """Merge the last two axes."""
        return x.reshape(*x.shape[:-2], x.shape[-2] * x.shape[-1])

    def unflatten(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        """Split the last axis into axes of this shape."""
        return x.reshape(*x.shape[:-1], *shape)

    def solvers(self, matrices: Tensor) -> tuple[Solver, Solver]:
        """For A (…, N, N) and for Aᵀ. An exported model factorises A once for both."""
        return partial(self.solve, matrices), partial(self.solve, matrices.mT)

    def floor_index(self, x: Tensor) -> Tensor:
        """For x ≥ 0."""
        return x.astype(np.intp)

    def identity(self, size: int, like: Tensor) -> Tensor:
        """The identity matrix, as the same kind of array as `like`."""
        return np.eye(size)


@cache
def _torch_functions() -> Any:
    import torch

    class Torch(Numpy):
        def __init__(self) -> None:
            shared = "exp log sqrt tanh sinh cosh asinh abs sign sigmoid clip zeros_like stack"
            shared += " sin maximum"
            vars(self).update({name: getattr(torch, name) for name in shared.split()})
            vars(self).update(softplus=torch.nn.functional.softplus, solve=torch.linalg.solve)

        def join(self, parts: Sequence[Tensor], axis: int = -1) -> Tensor:
            return torch.cat(list(parts), dim=axis)

        def split(self, x: Tensor, at: int) -> Sequence[Tensor]:
            return torch.split_with_sizes(x, [at, x.shape[-1] - at], dim=-1)

        def floor_index(self, x: Tensor) -> Tensor:
            return x.long()

        def identity(self, size: int, like: Tensor) -> Tensor:
            return torch.eye(size, dtype=like.dtype, device=like.device)

    return Torch()


_NUMPY = Numpy()


def functions_for(x: Tensor) -> Any:
    """The set of functions that goes with this kind of array."""
    if isinstance(x, np.ndarray):
        return _NUMPY
    return getattr(x, "functions", None) or _torch_functions()


def merged(array: Array) -> Array:
    """With its leading axes as one: (…, m) becomes (n, m)."""
    return array.reshape(-1, array.shape[-1])


def rms(values: Array, axis: int | tuple[int, ...] | None = None) -> Any:
    """Root mean square of the entries that are not NaN; 0 if there are none."""
    count = np.maximum(np.sum(~np.isnan(values), axis=axis), 1)
    return np.sqrt(np.nansum(np.square(values), axis=axis) / count)
