"""Evaluates a UFL expression at points that are not known when it is compiled.

dolfinx compiles an expression for fixed points of the reference cell. But any expression is a plain
formula of ingredients that are polynomials in the reference coordinates, on curved cells too: the
functions, their gradients by those coordinates, the position and the cell's Jacobian. So their
values at fixed points give them exactly at any other, and the formula is compiled by itself.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from dolfinx import mesh as meshes
from mpi4py import MPI
from ufl import classes
from ufl.algorithms import expand_derivatives, extract_coefficients

from ...arrays import Array
from ..forms import form_cache

_BATCH = 4096  # points a call: enough to hide the call's cost
_INGREDIENTS = (classes.Grad, classes.Coefficient, classes.Constant, classes.GeometricQuantity)


def compile_expression(expression: Any, points: Array, comm: Any) -> Any:
    """For these points of the reference cell. Collective."""
    with form_cache(comm, "expressions") as options:
        return fem.Expression(expression, points, comm, jit_options=options)


class Pointwise:
    """A scalar expression as a function of `ingredients`: a UFL vector, of at most `degree`."""

    def __init__(self, expression: Any, mesh: Any) -> None:
        expression = expand_derivatives(expression)
        domain = mesh.ufl_domain()
        elements = [function.ufl_element() for function in extract_coefficients(expression)]
        self.degree = max(
            int(e.embedded_superdegree) for e in [*elements, domain.ufl_coordinate_element()]
        )
        jacobian = ufl.Jacobian(domain)
        found = [*dict.fromkeys(_ingredients_of(expression, set()))]
        gradients = [node for node in found if isinstance(node, classes.Grad)]
        polynomials = {node: node for node in found + [jacobian] * bool(gradients)}
        polynomials |= {node: ufl.dot(node, jacobian) for node in gradients}
        self.ingredients = ufl.as_vector(
            [p[index] for p in polynomials.values() for index in np.ndindex(p.ufl_shape)]
        )

        # The formula runs on a line of cells, each of which holds the ingredients of one point.
        self._line = meshes.create_unit_interval(MPI.COMM_SELF, _BATCH)
        space = fem.functionspace(self._line, ("DG", 0, self.ingredients.ufl_shape))
        given = fem.Function(space)
        self._given = given.x.array.reshape(_BATCH, -1)
        self._cells = np.argsort(space.dofmap.list[:, 0]).astype(np.int32)

        variable = ufl.variable(given)
        entries = (variable[i] for i in range(len(self.ingredients)))
        stand_ins = {node: _tensor(entries, p.ufl_shape) for node, p in polynomials.items()}
        for node in gradients:
            stand_ins[node] = ufl.dot(stand_ins[node], _left_inverse(stand_ins[jacobian]))
        formula = ufl.replace(expression, stand_ins)
        # Slopes that are plain numbers would name no mesh, so the value goes along with them.
        with_slopes = ufl.as_vector([formula, *ufl.diff(formula, variable)])
        self._value, self._with_slopes = (
            compile_expression(each, np.array([[0.5]]), MPI.COMM_SELF)
            for each in (formula, with_slopes)
        )

    def values(self, ingredients: Array) -> Array:
        """(..., ingredients) → (...)"""
        rows = ingredients.reshape(-1, ingredients.shape[-1])
        batches = [
            self._run(self._value, rows[i : i + _BATCH]) for i in range(0, len(rows), _BATCH)
        ]
        return np.concatenate(batches).reshape(ingredients.shape[:-1])

    def slopes(self, ingredients: Array) -> Array:
        """The derivatives by the ingredients, at one point."""
        return self._run(self._with_slopes, ingredients[None])[1:]

    def _run(self, compiled: Any, rows: Array) -> Array:
        self._given[: len(rows)] = rows
        return np.asarray(compiled.eval(self._line, self._cells[: len(rows)])).ravel()


def _ingredients_of(node: Any, seen: set[Any]) -> Iterator[Any]:
    if isinstance(node, _INGREDIENTS):
        yield node
    elif node not in seen:
        seen.add(node)
        for operand in node.ufl_operands:
            yield from _ingredients_of(operand, seen)


def _tensor(entries: Iterator[Any], shape: tuple[int, ...]) -> Any:
    """Takes as many entries as fill the shape."""
    if not shape:
        return next(entries)
    return ufl.as_tensor([_tensor(entries, shape[1:]) for _ in range(shape[0])])


def _left_inverse(matrix: Any) -> Any:
    rows, columns = matrix.ufl_shape
    return ufl.inv(matrix) if rows == columns else ufl.inv(matrix.T * matrix) * matrix.T
