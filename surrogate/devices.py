"""Moves maps between numpy and torch's devices. Models themselves always hold numpy arrays."""

from typing import Any, TypeVar

import numpy as np
import torch

from .maps.base import convert

T = TypeVar("T")


def torch_device(name: str) -> torch.device:
    if name != "cpu" and not (name.startswith("cuda") and torch.cuda.is_available()):
        raise ValueError(
            f"device is {name!r}, but torch {torch.__version__} offers "
            + ('"cpu" and "cuda".' if torch.cuda.is_available() else 'only "cpu" here.')
            + " A GPU needs a CUDA build of torch."
        )
    return torch.device(name)


def on_device(tree: T, device: torch.device, dtype: torch.dtype = torch.float64) -> T:
    def move(array: Any, _: bool) -> torch.Tensor:
        kind = torch.long if array.dtype.kind in "iu" else dtype
        return torch.tensor(np.ascontiguousarray(array), dtype=kind, device=device)

    return convert(tree, move)


def to_numpy(tree: T) -> T:
    def move(tensor: Any, _: bool) -> Any:
        return (tensor.double() if tensor.is_floating_point() else tensor).detach().cpu().numpy()

    return convert(tree, move)
