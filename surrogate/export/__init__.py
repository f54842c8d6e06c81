"""Models for other tools: ONNX files, scikit-learn estimators and torch modules."""

from .estimators import GradfoldRegressor
from .module import SurrogateModule
from .onnx_graph import to_onnx

__all__ = ["GradfoldRegressor", "SurrogateModule", "to_onnx"]
