"""Picks a format by a file's ending."""

from pathlib import Path

from ..model import Surrogate
from ..storage import PathLike, is_stream


def export(model: Surrogate, path: PathLike) -> None:
    """Writes `.onnx`, `.c` or `.fmu`, by the ending. A pipe or a device with none gets ONNX."""
    ending = Path(path).suffix.lower() or ".onnx" * is_stream(Path(path))
    if ending == ".onnx":
        from .onnx_file import to_onnx as write
    elif ending == ".c":
        from .c_file import to_c as write
    elif ending == ".fmu":
        from .fmu_file import to_fmu as write
    else:
        raise ValueError(f"the file is {path}, expected one that ends in .onnx, .c or .fmu.")
    write(model, path)
