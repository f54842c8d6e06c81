"""A mesh as it is drawn: flat, from one corner, or cut open; and a quantity painted on it."""

from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.collections import PolyCollection

from gradfold.pde.toolkit import MeshData, row_keys
from gradfold.surrogate.toolkit import Array, Indices

TOWARDS_EYE = np.array([0.5, -0.7, 0.5]) / np.linalg.norm([0.5, -0.7, 0.5])
TOWARDS_LIGHT = np.array([0.2, -0.55, 0.81])
OFF_CENTRE = 1e-3  # of a cell's size, so that a cut meets no node
MARK = {"marker": "o", "markersize": 11, "fillstyle": "none", "color": "#e6194b", "zorder": 5}


class View:
    """Polygons in the plane of the page. Each lies in the cell that is its `owner`."""

    polygons: Array  # (faces, corners, 2)
    owners: Indices
    projection: Array  # (3, 2), from space to the page
    light: Array | float = 1.0

    def at_faces(self, at_nodes: Array) -> Array:
        """The mean over each polygon."""
        raise NotImplementedError

    def paint(self, axes: Any, colours: Any, edges: bool = False) -> None:
        """`colours` has RGBA for each face."""
        shaded = np.array(colours)
        shaded[:, :3] *= np.reshape(self.light, (-1, 1))
        outline = "#00000040" if edges else shaded
        axes.add_collection(
            PolyCollection([*self.polygons], facecolors=shaded, edgecolors=outline, linewidths=0.25)
        )
        axes.autoscale_view()
        axes.set_aspect("equal")
        axes.set_axis_off()


class Outside(View):
    """A 2D mesh's cells, or a 3D one's outer faces as seen from one corner."""

    def __init__(self, mesh: MeshData) -> None:
        self.faces, self.owners = mesh.corners, np.arange(len(mesh.cells))
        self.projection = np.eye(3)[:, :2]
        if mesh.dimension == 3:
            facets = mesh.cells[:, mesh.shape.facets].reshape(-1, len(mesh.shape.facets[0]))
            (outside,) = np.nonzero(np.isin(row_keys(facets), row_keys(mesh.exterior)))
            across = np.cross([0, 0, 1], TOWARDS_EYE) / np.hypot(*TOWARDS_EYE[:2])
            self.projection = np.column_stack([across, np.cross(TOWARDS_EYE, across)])
            outside = outside[np.argsort(mesh.points[facets[outside]].mean(axis=1) @ TOWARDS_EYE)]
            self.faces, self.owners = facets[outside], outside // len(mesh.shape.facets)
            edges = mesh.points[self.faces[:, 1:3]] - mesh.points[self.faces[:, :1]]
            normals = np.cross(edges[:, 0], edges[:, 1])
            self.light = 0.6 + 0.4 * np.abs(normals @ TOWARDS_LIGHT) / np.linalg.norm(
                normals, axis=1
            )
        self.flat = mesh.points @ self.projection[: mesh.points.shape[1]]
        self.polygons = self.flat[self.faces]

    def at_faces(self, at_nodes: Array) -> Array:
        """The mean over each polygon."""
        return np.asarray(at_nodes[self.faces].mean(axis=1))


class Cut(View):
    """The section of a 3D mesh by the plane on which this `axis` has this `level`."""

    def __init__(self, mesh: MeshData, axis: int, level: float) -> None:
        self.projection = np.delete(np.eye(3), axis, axis=1)
        heights = mesh.points[:, axis] - level
        is_over = heights[mesh.corners] > 0
        self.owners = np.flatnonzero(is_over.any(axis=1) & ~is_over.all(axis=1))
        edges = mesh.cells[self.owners][:, mesh.shape.edges]  # (cells, edges, 2 ends)
        is_crossed = (heights[edges[..., 0]] > 0) != (heights[edges[..., 1]] > 0)
        # An edge that the plane misses stands in for one that it crosses, as a repeated corner.
        first = np.take_along_axis(edges, is_crossed.argmax(axis=1)[:, None, None], axis=1)
        self._edges = np.where(is_crossed[..., None], edges, first)
        self._shares = heights[self._edges[..., ::-1]] / np.diff(heights[self._edges]) * [1, -1]
        corners = np.einsum("cek,cekx->cex", self._shares, mesh.points[self._edges])
        corners = corners @ self.projection
        offsets = corners - corners.mean(axis=1, keepdims=True)
        turn = np.argsort(np.arctan2(offsets[..., 1], offsets[..., 0]), axis=1)
        self.polygons = np.take_along_axis(corners, turn[..., None], axis=1)

    def at_faces(self, at_nodes: Array) -> Array:
        """The mean over each polygon."""
        return np.asarray(np.sum(self._shares * at_nodes[self._edges], axis=2).mean(axis=1))


def coordinates(mesh: MeshData, place: Array) -> list[str]:
    """To a thousandth of the part's size."""
    decimals = 3 - int(np.floor(np.log10(np.ptp(mesh.points, axis=0).max())))
    return [f"{round(each, decimals) + 0.0:g}" for each in place[: mesh.dimension].tolist()]


def magnitudes(values: Array) -> Array:
    """A scalar, or a vector's length."""
    return np.asarray(values[..., 0] if values.shape[-1] == 1 else np.linalg.norm(values, axis=-1))


class Painting(NamedTuple):
    """A quantity by node or by cell. A 3D part is cut open through the cell in `focus`.

    `peak` is a place to mark.
    """

    title: str
    values: Array
    is_by_cell: bool
    focus: int
    signed: bool = False
    peak: Array | None = None
    highest: float = -np.inf  # if the scale is to reach beyond the values
    lowest: float = np.inf

    @classmethod
    def of_cells(cls, title: str, mesh: MeshData, values: Array, signed: bool = False) -> Painting:
        """With the focus amid the cells that have the largest size. NaN is left grey."""
        sizes = np.nan_to_num(np.abs(values))
        largest = np.flatnonzero(sizes >= (1 - 1e-9) * sizes.max())
        centres = mesh.points[mesh.corners[largest]].mean(axis=1)
        focus = largest[np.linalg.norm(centres - centres.mean(axis=0), axis=1).argmin()]
        return cls(title, values, True, int(focus), signed)

    def draw(self, figure: Any, mesh: MeshData, columns: int = 4) -> None:
        """On a figure of its own. In 3D there are four pictures, in so many columns."""
        views: dict[str, View] = {"": Outside(mesh)}
        if mesh.dimension == 3:
            corners = mesh.points[mesh.corners[self.focus]]
            place = corners.mean(axis=0) + OFF_CENTRE * np.ptp(corners, axis=0)
            views = {"outside": views[""]} | {
                f"cut at {name} = {coordinates(mesh, place)[i]}": Cut(mesh, i, place[i])
                for i, name in enumerate("xyz")
            }
        low, high = (
            min(np.nanmin(self.values), self.lowest),
            max(np.nanmax(self.values), self.highest),
        )
        reach = max(-low, high)
        norm = matplotlib.colors.Normalize(*((-reach, reach) if self.signed else (low, high)))
        colours = matplotlib.colormaps["RdBu_r" if self.signed else "viridis"]
        scale = matplotlib.cm.ScalarMappable(norm, colours.with_extremes(bad="#dddddd"))
        columns = min(columns, len(views))
        grid = figure.subplots(len(views) // columns, columns, squeeze=False).ravel()
        for axes, (name, view) in zip(grid, views.items(), strict=True):
            shown = self.values[view.owners] if self.is_by_cell else view.at_faces(self.values)
            view.paint(
                axes,
                scale.to_rgba(shown),
                edges=self.signed and self.is_by_cell and len(shown) < 2000,
            )
            axes.set_title(name, fontsize="small")
            if self.peak is not None:
                axes.plot(*self.peak @ view.projection, markeredgewidth=2, clip_on=False, **MARK)
        figure.colorbar(scale, ax=grid, shrink=0.8)
        figure.suptitle(self.title, fontsize="medium")
