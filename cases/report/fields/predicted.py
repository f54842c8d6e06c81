"""A model's predictions of the whole solution: as files for ParaView, and beside the truth."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from gradfold.pde.toolkit import MeshData
from gradfold.surrogate import Surrogate
from gradfold.surrogate.storage import write_text
from gradfold.surrogate.toolkit import Array, NodalFields

from ..drawing import canvas, png, write_vtu
from .views import Painting, magnitudes

MOST_FIELDS = 1000
MOST_PICTURED, MOST_PICTURED_CELLS = 3, 500_000


def field_paths(out: Path, count: int) -> list[Path]:
    """A file for each of `count` fields, numbered so that ParaView opens them as one series."""
    if count > MOST_FIELDS:
        raise ValueError(
            f"got {count:,} fields; --field writes a file for each, up to {MOST_FIELDS:,}."
        )
    stem = out.with_suffix("") if out.suffix else out / "field"
    numbers = [f"-{i + 1:04}" for i in range(count)] if count > 1 else [""]
    return [stem.with_name(f"{stem.name}{number}.vtu") for number in numbers]


def series_path(paths: Sequence[Path]) -> Path:
    """The file that gives these `field_paths` their times."""
    stem = paths[0].stem if len(paths) == 1 else paths[0].stem.rpartition("-")[0]
    return paths[0].with_name(f"{stem}.pvd")


def write_series(paths: Sequence[Path], times: Sequence[float]) -> None:
    """ParaView's collection of these files: all the times of one row, then those of the next."""
    root = ElementTree.Element("VTKFile", type="Collection", version="0.1")
    collection = ElementTree.SubElement(root, "Collection")
    for number, path in enumerate(paths):
        row, moment = divmod(number, len(times))
        place = {"timestep": str(times[moment]), "part": str(row), "file": path.name}
        ElementTree.SubElement(collection, "DataSet", place)
    write_text(series_path(paths), ElementTree.tostring(root, encoding="unicode"))


def write_fields(model: Surrogate, found: NodalFields, path: Path) -> None:
    """On the model's mesh, with its nodes in their places."""
    mesh = model.field_model
    write_vtu(path, found.points, mesh.cell_type, mesh.cells, found.fields, {})


def write_moments(model: Surrogate, x: Array, path: Path) -> None:
    """The mean and the standard deviation of each field over these points."""
    mean, deviation = model.field_moments(x, extrapolate=True)
    named = {f"mean of {name}": values for name, values in mean.fields.items()}
    named |= {f"deviation of {name}": values for name, values in deviation.fields.items()}
    write_fields(model, NodalFields(mean.points, named), path)


def comparisons(model: Surrogate, x: Array, true: Iterable[Array]) -> list[dict[str, Any]]:
    """Pictures of each field at the test point whose error is the median one."""
    field = model.field_model
    if not len(x) or "line" in field.cell_type or len(field.cells) > MOST_PICTURED_CELLS:
        return []
    solutions = [*true]
    errors = [np.linalg.norm(field(p[None])[0] - u) for p, u in zip(x, solutions, strict=True)]
    typical = np.argsort(errors)[len(x) // 2]
    exact = field.named(x[typical], solutions[typical])
    ours = model.fields(x[typical], extrapolate=True)
    mesh = MeshData(exact.points, field.cell_type, field.cells)
    return [
        {"name": name, "picture": _side_by_side(mesh, exact.fields[name], ours.fields[name])}
        for name, *_ in field.expected[:MOST_PICTURED]
    ]


def _side_by_side(mesh: MeshData, true: Array, predicted: Array) -> bytes:
    """A vector is shown by its length, and so is its error."""
    sizes, errors = magnitudes(np.array([true, predicted])), magnitudes(predicted - true)
    focus = int(np.abs(errors)[mesh.cells].max(axis=1).argmax())
    paintings = [
        Painting("true", sizes[0], False, focus, lowest=sizes.min(), highest=sizes.max()),
        Painting("predicted", sizes[1], False, focus, lowest=sizes.min(), highest=sizes.max()),
        Painting("error", errors, False, focus, signed=true.shape[1] == 1),
    ]
    with canvas(12, 3.4) as figure:
        for part, painting in zip(
            figure.subfigures(1, 3, squeeze=False)[0], paintings, strict=True
        ):
            painting.draw(part, mesh, columns=2)
        return png(figure)
