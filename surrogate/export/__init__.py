"""Models for other tools: ONNX files, scikit-learn estimators and torch modules.

Each of those libraries takes long to load, so each name is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .estimators import GradfoldRegressor
    from .module import SurrogateModule
    from .onnx_graph import to_onnx

__all__ = ["GradfoldRegressor", "SurrogateModule", "to_onnx"]
_HOMES = {"GradfoldRegressor": "estimators", "SurrogateModule": "module", "to_onnx": "onnx_graph"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
