"""UFL expressions at chosen places in the mesh, as records of scalar arithmetic."""

from collections.abc import Callable
from typing import Any, NamedTuple

import basix
import numpy as np
import ufl
from ffcx.ir.analysis.graph import build_scalar_graph
from ffcx.ir.analysis.modified_terminals import analyse_modified_terminal, is_modified_terminal
from ffcx.ir.elementtables import get_modified_terminal_element
from ufl import classes
from ufl.algorithms.apply_algebra_lowering import apply_algebra_lowering
from ufl.algorithms.apply_derivatives import apply_derivatives
from ufl.algorithms.apply_function_pullbacks import apply_function_pullbacks
from ufl.algorithms.apply_geometry_lowering import apply_geometry_lowering
from ufl.algorithms.remove_complex_nodes import remove_complex_nodes
from ufl.corealg.traversal import unique_post_traversal

from ..arrays import Array, Indices
from .tracing import FUNCTIONS, Untraceable, choose

_SIGNS = {"sum": "+", "product": "*", "division": "/", "power": "**", "ln": "log"}
_SIGNS |= {"lt": "<", "gt": ">", "le": "<=", "ge": ">=", "max_value": "max", "min_value": "min"}
# By UFL's names.
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **FUNCTIONS,
    **{name: FUNCTIONS[sign] for name, sign in _SIGNS.items()},
    "conditional": choose,
    "eq": lambda a, b: 1 - abs(np.sign(a - b)),
    "ne": lambda a, b: abs(np.sign(a - b)),
    "and_condition": lambda a, b: a * b,
    "or_condition": lambda a, b: a + b - a * b,
    "not_condition": lambda a: 1 - a,
}
TABLE_ROUNDING = 1e-13
GEOMETRY = (classes.SpatialCoordinate, classes.Jacobian)


def on_reference_cell(expression: Any) -> list[Any]:
    """Each component, by scalar operations on reference values, the position and its Jacobian."""
    kept = (classes.Jacobian, classes.CellDiameter)
    expression = apply_function_pullbacks(apply_derivatives(apply_algebra_lowering(expression)))
    for _ in range(2):  # derivatives of the geometry bring more of it
        expression = apply_derivatives(apply_geometry_lowering(expression, kept))
    expression = remove_complex_nodes(expression)
    parts = [
        expression[index] if index else expression for index in np.ndindex(expression.ufl_shape)
    ]
    nodes = (build_scalar_graph(part).nodes.values() for part in parts)
    return [next(node["expression"] for node in each if node.get("target")) for each in nodes]


def terminals_in(scalar: Any) -> list[Any]:
    """Each terminal, with its component and its derivatives, as FFCx describes it."""
    nodes = (node["expression"] for node in build_scalar_graph(scalar).nodes.values())
    return [analyse_modified_terminal(node) for node in nodes if is_modified_terminal(node)]


def traced(scalars: list[Any], leaf: Callable[[Any], Any]) -> list[Any]:
    """Evaluates them, where `leaf` gives each of `terminals_in` a symbol, a number or an array."""
    values: dict[Any, Any] = {}
    for scalar in scalars:
        for node in unique_post_traversal(scalar):
            if isinstance(node, classes.Restricted):
                raise Untraceable("an integral over the facets between cells")
        graph = build_scalar_graph(scalar).nodes.values()
        for node in (each["expression"] for each in graph if each["expression"] not in values):
            if isinstance(node, classes.ScalarValue | classes.Zero):
                values[node] = np.float64(float(node))
            elif is_modified_terminal(node):
                values[node] = leaf(analyse_modified_terminal(node))
            elif operation := _OPERATIONS.get(node._ufl_handler_name_):
                with np.errstate(all="ignore"):
                    values[node] = operation(*(values[each] for each in node.ufl_operands))
            else:
                raise Untraceable(type(node).__name__)
    return [values[scalar] for scalar in scalars]


class Stencil(NamedTuple):
    """A terminal's value in a cell is a weighted sum of its function's entries there.

    `dofs` is (cells, k), and `weights` (points, k). The geometry's entries are its nodes' places.
    """

    dofs: Indices
    weights: Array

    @classmethod
    def of(cls, terminal: Any, mesh: Any, cells: Indices, points: Array) -> Stencil:
        """Of a function or of the geometry, at these points of the reference cell."""
        element, _, derivatives, component = get_modified_terminal_element(terminal)
        scalar, offset, stride = element.get_component_element(component)
        table = scalar.tabulate(sum(derivatives), points)[basix.index(*derivatives)]
        # At a node, rounding would put a coordinate under 0, and its root would be NaN.
        table = np.where(np.abs(table - table.round()) < TABLE_ROUNDING, table.round(), table)
        if isinstance(terminal.terminal, GEOMETRY):
            listed, block = mesh.geometry.dofmaps[0], mesh.geometry.dim
        else:
            dofmap = terminal.terminal.function_space.dofmap
            listed, block = dofmap.list, dofmap.bs
        node, within = np.divmod(offset + stride * np.arange(table.shape[1]), block)
        return cls((listed[cells][:, node] * block + within).astype(np.int32), table)


def of_reference_cell(terminal: Any, mesh: Any, cells: Indices, facets: Indices) -> Any:
    """A terminal that no input changes, in these cells and on these of their facets."""
    shape, kind = mesh.basix_cell(), type(terminal.terminal)
    if kind is classes.QuadratureWeight:
        return 1.0
    if kind is classes.CellDiameter:
        return mesh.h(mesh.topology.dim, cells.astype(np.int32))
    if kind is classes.ReferenceCellVolume:
        return basix.cell.volume(shape)
    by_facet: Any = {
        classes.CellFacetJacobian: basix.cell.facet_jacobians,
        classes.ReferenceNormal: basix.cell.facet_outward_normals,
        classes.ReferenceFacetVolume: basix.cell.facet_reference_volumes,
    }.get(kind)
    if by_facet is None:
        raise Untraceable(kind.__name__)
    return by_facet(shape)[facets, *terminal.component]


def is_constant(terminal: Any) -> bool:
    """Whether it is a component of a UFL Constant."""
    return isinstance(terminal.terminal, ufl.Constant)
