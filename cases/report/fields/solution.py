"""One solve's fields, for ParaView and as a picture."""

from pathlib import Path

import numpy as np

from gradfold.pde import AdjointModel, Field, Shape
from gradfold.pde.toolkit import MeshData
from gradfold.surrogate.toolkit import Array, by_part

from ..drawing import canvas, save_picture, write_vtu
from .views import Outside, Painting, coordinates, magnitudes

MOST_SENSITIVITIES = 24  # parameters; each compiles a form, and adds an array for every output
MOST_PAINTINGS = 3


def write_solution(model: AdjointModel, x: Array, folder: Path) -> list[Path]:
    """Solves at x, and returns the files that it wrote."""
    solution, nodes = model.solve(x), model.nodes
    pairs = zip(model.output_names, solution.adjoints, strict=True)
    adjoints = {name: own for name, own in pairs if own.any() or not model.problem.stepping}
    points = nodes.points_at(x)
    at_nodes = by_part(nodes.values(solution.state), nodes.parts)
    derived = nodes.derived(x, solution.state)
    at_nodes |= {name: nodes.averaged(values) for name, values in derived.items()}
    for output, adjoint in adjoints.items():
        for part, values in by_part(nodes.values(adjoint), nodes.parts).items():
            which = f", {part}" if len(nodes.parts) > 1 else ""
            at_nodes[f"adjoint of {output}{which}"] = values
    # A transient problem's last adjoint is no measure of the whole history's sensitivity.
    parameters = {} if model.problem.stepping else model.problem.parameters
    steady = {n: each for n, each in parameters.items() if not isinstance(each, Shape)}
    names = sorted(steady, key=lambda name: not isinstance(steady[name], Field))[
        :MOST_SENSITIVITIES
    ]
    by_cell = {
        f"d {output} / d {name}, per volume": density
        for output, adjoint in adjoints.items()
        for name in names
        if (density := nodes.sensitivity(x, name, solution.state, adjoint)).any()
    }
    write_vtu(folder / "solution.vtu", points, nodes.cell_type, nodes.cells, at_nodes, by_cell)
    mesh = MeshData(points, nodes.cell_type, nodes.cells)
    if mesh.dimension == 1:
        return [folder / "solution.vtu"]

    # A stress matters more than the displacement that it comes from.
    state = nodes.parts[0][0]
    leading = {name: values for name, values in derived.items() if values.shape[2] == 1}
    if not any(map(state.startswith, leading)):  # else a derived field is the whole of it
        leading[state] = at_nodes[state][nodes.cells]
    paintings = [_with_peak(name, mesh, values, at_nodes[name]) for name, values in leading.items()]
    paintings += [
        Painting.of_cells(name, mesh, v, signed=True) for name, v in [*by_cell.items()][:1]
    ]
    _draw(mesh, paintings[:MOST_PAINTINGS], folder / "solution.png")
    return [folder / "solution.vtu", folder / "solution.png"]


def _with_peak(name: str, mesh: MeshData, in_cells: Array, at_nodes: Array) -> Painting:
    """`in_cells` has each cell's own values at its nodes, whose peak no averaging has lowered."""
    cell, node = np.unravel_index(magnitudes(in_cells).argmax(), in_cells.shape[:2])
    peak, highest = mesh.points[mesh.cells[cell, node]], float(magnitudes(in_cells)[cell, node])
    place = ", ".join(coordinates(mesh, peak))
    title = f"{name}: the highest at a node is {highest:.5g}, at ({place})"
    return Painting(title, magnitudes(at_nodes), False, int(cell), peak=peak, highest=highest)


def _draw(mesh: MeshData, paintings: list[Painting], path: Path) -> None:
    is_wide = mesh.dimension == 3 or np.divide(*np.ptp(Outside(mesh).flat, axis=0)) > 2
    count = len(paintings)
    size = (13 if mesh.dimension == 3 else 9, 3.2 * count) if is_wide else (5.5 * count, 4.6)
    with canvas(*size) as figure:
        parts = figure.subfigures(*((count, 1) if is_wide else (1, count)), squeeze=False)
        for part, painting in zip(parts.ravel(), paintings, strict=True):
            painting.draw(part, mesh)
        save_picture(figure, path)
