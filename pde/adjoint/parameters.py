"""Writes an input vector into the forms' coefficients, and differentiates forms by it."""

from collections.abc import Callable
from typing import Any

import basix.ufl
import numpy as np
import ufl
from dolfinx import fem
from scipy import sparse
from ufl.algorithms import extract_type
from ufl.algorithms.map_integrands import map_integrands

from ..arrays import Array, Indices, Mask
from ..problem import Field, Problem, Shape
from .forms import compile_form, derivative
from .shape import Motion

MANY_MODES = 8  # to assemble a matrix costs as much as to assemble so many vectors


class Parameters:
    """The problem's parameters, laid end to end as one vector x."""

    def __init__(self, problem: Problem) -> None:
        self.sizes: dict[str, int] = {}
        self._constants: list[tuple[fem.Constant, slice]] = []
        self._fields: list[tuple[Field, slice]] = []
        shapes: list[tuple[Array, slice]] = []
        self._mesh = mesh = problem.state.function_space.mesh
        self.comm, self.current = mesh.comm, np.empty(0)
        for name, parameter in problem.parameters.items():
            if isinstance(parameter, Shape):
                shapes.append((parameter.modes, self._reserve(name, np.shape(parameter.modes)[-1])))
            elif isinstance(parameter, Field):
                self._fields.append((parameter, self._reserve(name, parameter.modes.shape[1])))
            elif isinstance(parameter, fem.Constant):
                self._constants.append((parameter, self._reserve(name, parameter.value.size)))
            else:
                raise ValueError(
                    f"parameter {name!r} is a {type(parameter).__name__}, expected a dolfinx "
                    "Constant, a Field(function, modes) or a Shape."
                )
        self.motion = None
        if shapes:
            modes, columns = zip(*shapes, strict=True)
            is_revolved = any(getattr(p, "is_revolved", False) for p in problem.parameters.values())
            self.motion = Motion(mesh, modes, np.r_[columns], is_revolved)
        clock = problem.stepping.time if problem.stepping else None
        if any(constant is clock for constant, _ in self._constants):
            raise ValueError("the time cannot be a parameter too: each step sets it.")
        self._bases = {f.function: f.function.x.array.copy() for f, _ in self._fields}
        # A field that is the state, or the one before, sets where a solve starts and no more.
        self._coefficients = [f for f in self._bases if not any(f is s for s in problem.states)]
        self.terminals = [*self._coefficients, *(constant for constant, _ in self._constants)]

        # UFL differentiates by Functions only, so one that is constant in space stands in.
        self._columns = np.array(
            [i for _, columns in self._constants for i in range(columns.start, columns.stop)], int
        )
        self._stand_in = None
        if self._constants:
            element = basix.ufl.real_element(mesh.basix_cell(), (len(self._columns),))
            self._stand_in = fem.Function(fem.functionspace(mesh, element))

    def _reserve(self, name: str, size: int) -> slice:
        start = len(self)
        self.sizes[name] = size
        return slice(start, start + size)

    def __len__(self) -> int:
        return sum(self.sizes.values())

    @property
    def arrays(self) -> list[Array]:
        """All the arrays that `set` writes into."""
        functions = [*self._bases] if self._stand_in is None else [*self._bases, self._stand_in]
        arrays = [f.x.array for f in functions] + [c.value for c, _ in self._constants]
        return [*arrays, self.motion.nodes] if self.motion else arrays

    @property
    def wide_fields(self) -> list[tuple[Field, slice]]:
        """The coefficients that have many modes, with their columns."""
        coefficients = [
            (f, own) for f, own in self._fields if any(f.function is c for c in self._coefficients)
        ]
        return [(field, own) for field, own in coefficients if field.modes.shape[1] >= MANY_MODES]

    def set(self, x: Array) -> None:
        """Writes x into the Constants and the fields, and moves the mesh."""
        self.current = x.copy()
        if self.motion:
            self.motion.nodes[:] = self.motion.nodes_at(x)
        for constant, columns in self._constants:
            constant.value = x[columns].reshape(constant.ufl_shape)
        if self._stand_in is not None:
            self._stand_in.x.array[:] = x[self._columns]
        for function, base in self._bases.items():
            function.x.array[:] = base
        for field, columns in self._fields:
            field.function.x.array[:] += field.modes @ x[columns]

    def gradient_of(self, form: ufl.Form) -> Callable[[], Array]:
        """Compile ∂form/∂x for a scalar form. A call assembles this rank's share of it."""
        by_field = {f: d for f in self._coefficients if not (d := derivative(form, f)).empty()}
        field_forms = {function: compile_form(d) for function, d in by_field.items()}
        constant_form = None
        if self._stand_in is not None:
            by_constants = derivative(ufl.replace(form, self._replacements()), self._stand_in)
            if extract_type(by_constants, ufl.classes.Conditional):
                # FFCx fails on a conditional of two test components unless a literal 0 occurs too.
                one = ufl.conditional(ufl.eq(self._stand_in[0], self._stand_in[0]), 1, 0)
                by_constants = map_integrands(lambda integrand: one * integrand, by_constants)
            constant_form = None if by_constants.empty() else compile_form(by_constants)

        by_shape = self.motion.gradient_of(form) if self.motion else None

        def assemble() -> Array:
            gradient = np.zeros(len(self))
            if self.motion and by_shape:
                gradient[self.motion.columns] = by_shape()
            if constant_form is not None:
                gradient[self._columns] = fem.assemble_vector(constant_form).array
            dofs = {f: fem.assemble_vector(compiled).array for f, compiled in field_forms.items()}
            for field, columns in self._fields:
                if field.function in dofs:
                    gradient[columns] = _on_modes(dofs[field.function], field.modes)
            return gradient

        return assemble

    def change_of(self, form: ufl.Form, also: ufl.Form) -> Callable[[Array], list[fem.Form]]:
        """Compile a form's derivative. A call gives forms that sum to it along dx, plus `also`."""
        changes = {f: fem.Function(f.function_space) for f in self._coefficients}
        total = sum((derivative(form, f, change) for f, change in changes.items()), also)
        if (stand_in := self._stand_in) is not None:
            changes[stand_in] = fem.Function(stand_in.function_space)
            total += derivative(
                ufl.replace(form, self._replacements()), stand_in, changes[stand_in]
            )
        compiled = [] if total.empty() else [compile_form(total)]
        by_shape = self.motion.change_of(form) if self.motion else None

        def along(dx: Array) -> list[fem.Form]:
            for change in changes.values():
                change.x.array[:] = 0.0
            for field, columns in self._fields:
                if field.function in changes:
                    changes[field.function].x.array[:] += field.modes @ dx[columns]
            if stand_in is not None:
                changes[stand_in].x.array[:] = dx[self._columns]
            return compiled + (by_shape(dx) if by_shape else [])

        return along

    def dependence(self, terminal: Any) -> tuple[Array, Indices, Array]:
        """The entries of a Constant or a Function, as base + modes @ x[columns]: those three.

        None stands for the mesh, whose entries are its nodes' coordinates.
        """
        if terminal is None and self.motion:
            return self.motion.dependence
        if terminal is None:
            base = self._mesh.geometry.x[:, : self._mesh.geometry.dim].ravel()
        elif isinstance(terminal, fem.Constant):
            for constant, own in self._constants:
                if constant is terminal:
                    return np.zeros(own.stop - own.start), np.r_[own], np.eye(own.stop - own.start)
            base = np.ravel(terminal.value)
        else:
            base = self._bases.get(terminal, terminal.x.array)
        fields = [(field.modes, own) for field, own in self._fields if field.function is terminal]
        modes = [each.toarray() if sparse.issparse(each) else each for each, _ in fields]
        columns = np.r_[:0, *(own for _, own in fields)]
        return np.array(base), columns, np.hstack([np.empty((len(base), 0)), *modes])

    def terminals_of(self, chosen: Mask) -> list[Any]:
        """The Constants and Functions that these columns of x write into."""
        fields = [field.function for field, columns in self._fields if chosen[columns].any()]
        return fields + [constant for constant, columns in self._constants if chosen[columns].any()]

    def _replacements(self) -> dict[fem.Constant, Any]:
        assert self._stand_in is not None
        components = (self._stand_in[i] for i in range(len(self._columns)))
        replacements = {}
        for constant, _ in self._constants:
            entries = np.empty(constant.ufl_shape, dtype=object)
            for index in np.ndindex(entries.shape):
                entries[index] = next(components)
            replacements[constant] = (
                ufl.as_tensor(entries.tolist()) if entries.ndim else entries.item()
            )
        return replacements


def _on_modes(slopes: Array, modes: Any) -> Array:
    """`slopes @ modes`. An output on a boundary touches few dofs, and so few rows of the modes."""
    if isinstance(modes, np.ndarray) and len(touched := np.flatnonzero(slopes)) < len(slopes) / 8:
        return np.asarray(slopes[touched] @ modes[touched])
    return np.asarray(slopes @ modes)
