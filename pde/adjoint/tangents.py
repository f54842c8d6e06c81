"""The loads of the general path's tangent solves."""

from functools import cached_property
from typing import Any

import numpy as np
import ufl
from dolfinx import fem, la
from scipy import sparse

from ..arrays import Array
from .assembly import Assembly
from .forms import as_scipy, compile_form, derivative, owned_sum
from .loop import KEPT_BYTES

FEWEST_STEPS = 16  # to assemble a matrix costs as much as to assemble several vectors
BYTES_AN_ENTRY = 12  # of a sparse matrix


class TangentLoads:
    """The right of (∂F/∂uₖ) duₖ = −(∂F/∂uₖ₋₁) duₖ₋₁ − (∂F/∂z) dz, for several changes dz.

    It is assembled anew for each step and each change. But where F is linear and
    its matrices stay the same, their derivatives are assembled once a solve, and only multiplied.
    """

    def __init__(self, assembly: Assembly) -> None:
        self._assembly, self._states = assembly, assembly.problem.states
        self._vector = fem.create_vector(assembly.space)
        self._slopes = [derivative(assembly.residual, state) for state in self._states]
        is_timed = not assembly.autonomous or assembly.changes_in_time(self._slopes)
        self._keeps_matrices = assembly.linear and not is_timed and assembly.steps >= FEWEST_STEPS
        self.forget()

    def forget(self) -> None:
        """Drops what was assembled for the last solve."""
        self._matrices: tuple[Any, list[Any]] | None = None
        self._loads: tuple[bytes, Array] = (b"", np.empty(0))

    def imbalances(self, earlier: Array, changes: Array) -> tuple[Array, Array]:
        """From rows of duₖ₋₁ and of dz: duₖ on the fixed dofs, and dF if the others stay."""
        assembly = self._assembly
        tangents = np.zeros((len(changes), assembly.owned))
        if assembly.boundary_placement is not None:
            tangents += changes @ assembly.boundary_placement.T
        known = [tangents, earlier][: len(self._states)]
        known_parts = np.hstack([np.array([*map(assembly.with_ghosts, rows)]) for rows in known])
        size = BYTES_AN_ENTRY * len(self._states) * assembly.total(np.array(assembly.pattern.nnz))
        if self._keeps_matrices and size * (1 + len(changes)) <= KEPT_BYTES:
            shares = self._by_products(known_parts, changes)
        else:
            through_fields, changes = self._through_wide_fields(changes)
            shares = through_fields + np.array(
                [*map(self._assembled, known_parts, changes, strict=True)]
            )
        return tangents, np.array([*map(self._summed, shares)])

    @cached_property
    def _wide_fields(self) -> list[tuple[fem.Form, Any, Any, slice]]:
        """For each field with many modes: ∂F/∂field, its matrix, the modes and their columns."""
        found = []
        for field, columns in self._assembly.parameters.wide_fields:
            if not (slope := derivative(self._assembly.residual, field.function)).empty():
                matrix = fem.create_matrix(form := compile_form(slope), la.BlockMode.expanded)
                found.append((form, matrix, field.modes, columns))
        return found

    def _through_wide_fields(self, changes: Array) -> tuple[Any, Array]:
        """One matrix serves all of a field's modes. Returns their shares, and the other changes."""
        shares, others = 0.0, changes.copy()
        for form, matrix, modes, columns in self._wide_fields:
            matrix.set_value(0.0)
            fem.assemble_matrix(matrix, form)
            slope = as_scipy(matrix, len(self._vector.array), modes.shape[0])
            shares = shares + (slope @ (modes @ changes[:, columns].T)).T
            others[:, columns] = 0.0
        return shares, others

    def _summed(self, share: Array) -> Array:
        self._vector.array[:] = share
        return owned_sum(self._vector)

    @cached_property
    def _residual_change(self) -> tuple[list[fem.Function], Any]:
        """Changes to the states, and what gives the forms of the residual's change with them."""
        assembly = self._assembly
        directions = [fem.Function(assembly.space) for _ in self._states]
        parts = [
            derivative(assembly.residual, *p) for p in zip(self._states, directions, strict=True)
        ]
        by_states = sum(parts[assembly.boundary_placement is None :], ufl.Form([]))
        return directions, assembly.parameters.change_of(assembly.residual, by_states)

    def _assembled(self, of_states: Array, change: Array) -> Array:
        """This rank's share of the residual's change, on its own dofs and its ghosts."""
        directions, forms_along = self._residual_change
        share = np.zeros(len(self._vector.array))
        if not (of_states.any() or change.any()):
            return share
        for direction, values in zip(directions, np.split(of_states, len(directions)), strict=True):
            direction.x.array[:] = values
        for form in forms_along(change):
            fem.assemble_vector(share, form)
        return share

    @cached_property
    def _matrix_forms(self) -> tuple[list[fem.Form], list[Any]]:
        """∂F/∂u for each state, and what gives the forms of its change."""
        change_of = self._assembly.parameters.change_of
        return [*map(compile_form, self._slopes)], [
            change_of(s, ufl.Form([])) for s in self._slopes
        ]

    def _by_products(self, of_states: Array, changes: Array) -> Array:
        """What `_assembled` gives, for every change."""
        assembly, (forms, changing) = self._assembly, self._matrix_forms
        if self._matrices is None:
            self._matrices = (
                sparse.hstack([assembly.own_cells_matrix([form]) for form in forms], "csr"),
                [
                    sparse.hstack(
                        [assembly.own_cells_matrix(along(dz)) for along in changing], "csr"
                    )
                    for dz in changes
                ],
            )
        states = np.concatenate([state.x.array for state in self._states])
        if self._loads[0] != (key := assembly.parameters.current.tobytes() + changes.tobytes()):
            zero = np.zeros_like(states)
            for state in self._states:
                state.x.array[:] = 0.0
            self._loads = key, np.array([self._assembled(zero, change) for change in changes])
            for state, values in zip(self._states, np.split(states, 2), strict=True):
                state.x.array[:] = values
        matrix, matrix_changes = self._matrices
        through_matrices = np.array([change @ states for change in matrix_changes])
        return np.asarray(self._loads[1] + through_matrices + (matrix @ of_states.T).T)
