"""Pictures of meshes, and files for ParaView."""

import io
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import matplotlib
import meshio
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from gradfold.pde.toolkit import MeshData, row_keys
from gradfold.surrogate.storage import replacing
from gradfold.surrogate.toolkit import Array, Indices

from .fields.views import Outside

STYLE: Any = {
    "text.parse_math": False,  # users' names stay text
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(
        color=[
            "#1f5f9f",
            "#d9772b",
            "#3a8f5c",
            "#9a4f9e",
            "#b8383d",
            "#6b6b6b",
            "#c9a400",
            "#2aa5b5",
        ]
    ),
    "font.size": 10,
    "legend.frameon": False,
}


@contextmanager
def canvas(width: float = 5.2, height: float = 3.7) -> Iterator[Figure]:
    """A figure of this size in inches, in the report's style."""
    with matplotlib.rc_context(STYLE):
        yield Figure((width, height), dpi=130, layout="constrained")


def png(figure: Figure) -> bytes:
    """The figure as a PNG file's bytes, the same on every run."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", metadata={"Software": None})
    return buffer.getvalue()


def save_picture(figure: Figure, path: Path) -> None:
    """Writes the figure as a PNG file, whole or not at all."""
    with replacing(path) as file:
        file.write(png(figure))


def draw_groups(mesh: MeshData, path: Path) -> None:
    """Saves a picture of the mesh's regions, beside one of its boundaries."""
    view = Outside(mesh)
    with canvas(11, 4.5) as figure:
        for axes, is_region in zip(figure.subplots(1, 2), (True, False), strict=True):
            colours = np.full((len(view.faces), 4), [0.9, 0.9, 0.9, 1.0])
            groups = [
                (name, g)
                for (name, d), g in mesh.groups.items()
                if (d == mesh.dimension) == is_region
            ]
            for i, (name, group) in enumerate(groups[:40]):
                colour = matplotlib.colormaps["tab10" if len(groups) <= 10 else "tab20"](i % 20)
                axes.plot([], [], "s", color=colour, label=f" {name}")
                if group.dimension >= 2:
                    shown = mesh.corners[view.owners] if is_region else view.faces
                    colours[np.isin(row_keys(shown), row_keys(group.corners))] = colour
                elif group.dimension == 1:
                    axes.add_collection(
                        LineCollection(
                            [*view.flat[group.corners]], colors=[colour], linewidths=3, zorder=3
                        )
                    )
                else:
                    axes.scatter(*view.flat[group.corners[:, 0]].T, color=colour, zorder=4)
            view.paint(axes, colours, edges=len(view.faces) < 20_000)
            axes.set_title("Regions" if is_region else "Boundaries")
            if groups:
                axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), ncols=1 + len(groups) // 20)
        save_picture(figure, path)


def write_vtu(
    path: Path,
    points: Array,
    cell_type: str,
    cells: Indices,
    at_nodes: Mapping[str, Array],
    by_cell: Mapping[str, Array],
) -> None:
    """Writes a mesh for ParaView, with named arrays at its nodes and in its cells."""

    def for_paraview(values: Array) -> Array:
        """It takes only three components for a vector."""
        return np.pad(values, [(0, 0), (0, 1)]) if values.shape[1] == 2 else values.squeeze()

    # meshio writes names into the XML as they are.
    point_data = {escape(name): for_paraview(values) for name, values in at_nodes.items()}
    cell_data = {escape(name): [values] for name, values in by_cell.items()}
    with TemporaryDirectory() as scratch, replacing(path) as file:
        written = Path(scratch) / "mesh.vtu"
        meshio.vtu.write(written, meshio.Mesh(points, [(cell_type, cells)], point_data, cell_data))
        file.write(written.read_bytes())
