"""Models for other tools: ONNX, C and FMU files, scikit-learn estimators and torch modules.

Each of those libraries takes long to load, so each name is imported when it is first used.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .c_file import to_c
    from .estimators import GradfoldRegressor
    from .fmu_file import to_fmu
    from .formats import export
    from .module import SurrogateModule
    from .onnx_file import to_onnx

__all__ = ["GradfoldRegressor", "SurrogateModule", "export", "to_c", "to_fmu", "to_onnx"]
_HOMES = {
    "GradfoldRegressor": "estimators",
    "SurrogateModule": "module",
    "export": "formats",
    "to_c": "c_file",
    "to_fmu": "fmu_file",
    "to_onnx": "onnx_file",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f".{_HOMES[name]}", __name__), name)
