"""Finds, and verifies, a problem's matrices and vectors as sums of fixed terms."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from ..adjoint.forms import compile_form, degree_in, derivative
from ..adjoint.general import GeneralEquations
from ..arrays import Array, Indices

# A polynomial probed this far out shows its highest terms free of the lower ones' rounding.
# It is a power of two, so that dividing by it is exact.
FAR = 2.0**100
# An assembly sums many rounded terms: a gap under this share of a part's largest entry is theirs.
ASSEMBLY_ROUNDING = 1e-11
# A matrix whose entries match its transpose's to this share of the largest is symmetric.
ASYMMETRY = 1e-13
# A point drawn from this range has no coincidence by which terms could cancel, and no tiny entry.
GENERIC_RANGE = (0.5, 1.5)

Parts = dict[str, Array]  # flat arrays, by the name of their field in `AffineSystem`


@dataclass(frozen=True)
class AffineSystem:
    """A(θ) w = b(θ) − H(θ) w_before and y = C(θ)·(w, w_before) + c(θ), each part linear in θ.

    θ = (1, x, and the products xᵢxⱼ listed in `pairs`). w is the state off the Dirichlet
    boundary. Each part is sparse, with a column for each θ; matrices list `pattern`'s entries.
    """

    pairs: Indices
    pattern: Any
    operator: Any
    load: Any
    history: Any  # None if steady
    initial: Any  # w before the first step
    readout: Any  # (outputs × states × unknowns, θ); None if an output is not linear
    offset: Any
    boundary: Any  # the whole state where w = 0
    free: Indices  # w's place in the whole state
    symmetric: bool = False
    # Rows (output, i, j, k, v) add v θᵢθⱼ/θₖ to an output: the work of condensed unknowns.
    quotients: Array | None = None

    @property
    def is_saddle_point(self) -> bool:
        """Whether some unknown is absent from its own equation, as a pressure can be."""
        diagonals = [matrix.diagonal() for matrix in self.matrices(self.operator).values()]
        return not np.any(diagonals, axis=0).all()

    def weights(self, x: Array) -> Array:
        """θ at the inputs x."""
        return np.concatenate(([1.0], x, x[self.pairs[:, 0]] * x[self.pairs[:, 1]]))

    def to_inputs(self, by_weights: Array, x: Array) -> Array:
        """The chain rule from θ to x."""
        gradient = by_weights[:, 1 : 1 + len(x)].copy()
        for column, (i, j) in enumerate(self.pairs, start=1 + len(x)):
            gradient[:, i] += by_weights[:, column] * x[j]
            gradient[:, j] += by_weights[:, column] * x[i]
        return gradient

    def matrices(self, terms: Any) -> dict[int, Any]:
        """The non-zero terms of `operator` or `history` as CSR matrices, by index of θ."""
        entries = self.pattern.tocoo()
        found = {}
        for k in np.flatnonzero(np.diff(terms.indptr)):
            part = slice(terms.indptr[k], terms.indptr[k + 1])
            where = (entries.row[terms.indices[part]], entries.col[terms.indices[part]])
            found[int(k)] = sparse.csr_array((terms.data[part], where), shape=self.pattern.shape)
        return found


def expand(equations: GeneralEquations) -> AffineSystem | None:
    """The affine system of these equations, or None if they have none.

    The forms must be polynomials in the inputs, and the expansion must match fresh assemblies.
    """
    if not _is_linear_polynomial(equations):
        return None
    assembler = _Assembler(equations)
    with equations.borrowed():
        expansion = _Polynomial(assembler.parts_at, len(equations.parameters))
        if not expansion.complete():
            return None
    terms = expansion.terms
    system = AffineSystem(
        pairs=np.array(expansion.pairs, dtype=int).reshape(-1, 2),
        pattern=assembler.pattern,
        operator=terms["operator"],
        load=terms["load"],
        history=terms.get("history"),
        initial=terms["initial"],
        readout=terms.get("readout"),
        offset=terms.get("offset"),
        boundary=terms["boundary"],
        free=assembler.free,
    )
    symmetric = all(map(_is_symmetric, system.matrices(system.operator).values()))
    return replace(system, symmetric=symmetric)


def _is_linear_polynomial(equations: GeneralEquations) -> bool:
    """What the forms show without any assembly."""
    ignores_the_clock = equations.autonomous and not equations.has_timed_boundary
    return (
        equations.comm.size == 1
        and equations.linear
        and ignores_the_clock
        and not equations.parameters.motion
        and not equations.fixed.all()
        and degree_in(equations.residual, equations.parameters.terminals) < np.inf
    )


def _is_symmetric(matrix: Any) -> bool:
    return bool(abs(matrix - matrix.T).max() / abs(matrix).max() < ASYMMETRY)


class _Assembler:
    """Assembles each part of an `AffineSystem` at given inputs, on the free unknowns."""

    def __init__(self, equations: GeneralEquations) -> None:
        self._equations, problem = equations, equations.problem
        self.free = np.flatnonzero(~equations.fixed)
        # Numbering the whole matrix's entries shows which of them the free part keeps.
        numbered = equations.pattern.copy()
        numbered.data = np.arange(1.0, numbered.nnz + 1)
        self.pattern = numbered[self.free][:, self.free]
        self.pattern.sort_indices()
        self._kept_entries = self.pattern.data.astype(int) - 1
        self._history_form = None
        if problem.stepping:
            self._history_form = compile_form(derivative(equations.residual, problem.states[1]))

    def parts_at(self, x: Array) -> Parts:
        equations, free = self._equations, self.free
        start = equations.start(x)
        boundary = np.where(equations.fixed, start, 0.0)
        equations.load(boundary, boundary)
        parts = {
            "operator": equations.assemble_matrix(equations.jacobian_form)[self._kept_entries],
            "load": -equations.assemble_residual()[free],
            "initial": start[free],
            "boundary": boundary,
        }
        if self._history_form is not None:
            parts["history"] = equations.assemble_matrix(self._history_form)[self._kept_entries]
        if all(gauge.polynomial for gauge in equations.gauges):
            outputs = equations.read(boundary, boundary)
            parts |= {"readout": outputs.by_states[..., free].ravel(), "offset": outputs.value}
        return parts


class _Polynomial:
    """Each part's coefficients of 1, of each xᵢ, and of the products xᵢxⱼ in `pairs`.

    They are the columns of `terms`, and are found by assembling at chosen inputs.
    """

    def __init__(self, parts_at: Callable[[Array], Parts], inputs: int) -> None:
        """Finds the constant and the linear terms."""
        self._parts_at, self._axes = parts_at, FAR * np.eye(inputs)
        self.pairs: list[tuple[int, int]] = []
        origin = parts_at(np.zeros(inputs))
        self.terms = _as_columns(origin)
        slopes = [
            _as_columns({name: (part - origin[name]) / FAR for name, part in parts_at(x).items()})
            for x in self._axes
        ]
        self._append(slopes)

    def complete(self) -> bool:
        """Adds the products of two inputs that occur. Returns whether that explains everything."""
        generic = np.random.default_rng(0).uniform(*GENERIC_RANGE, len(self._axes))
        if not self._explains(FAR * generic):
            self._add_products(FAR * generic)
        return self._explains(generic) and self._explains(FAR * generic)

    def _add_products(self, far_point: Array) -> None:
        """Takes in one input at a time. One that breaks the fit is a factor of some product."""
        for j in range(1, len(far_point)):
            up_to_j = far_point * (np.arange(len(far_point)) <= j)
            if self._explains(up_to_j):
                continue
            for i in range(j):
                self._add_product_if_it_occurs(i, j)
            if not self._explains(up_to_j):
                return  # no further product of two can mend that

    def _add_product_if_it_occurs(self, i: int, j: int) -> None:
        gaps = self._unexplained(self._axes[i] + self._axes[j])
        if any(gap.any() for gap in gaps.values()):
            self._append([_as_columns({name: gap / FAR**2 for name, gap in gaps.items()})])
            self.pairs.append((i, j))

    def _unexplained(self, x: Array) -> Parts:
        """A fresh assembly less the terms so far, with mere rounding set to zero."""
        weights = np.concatenate(([1.0], x, [x[i] * x[j] for i, j in self.pairs]))
        gaps = {}
        for name, part in self._parts_at(x).items():
            gap = part - self.terms[name] @ weights
            largest = (abs(self.terms[name]) @ weights).max()
            gaps[name] = np.where(np.abs(gap) <= ASSEMBLY_ROUNDING * largest, 0.0, gap)
        return gaps

    def _explains(self, x: Array) -> bool:
        return not any(gap.any() for gap in self._unexplained(x).values())

    def _append(self, new_terms: list[dict[str, Any]]) -> None:
        for name, known in self.terms.items():
            columns = [term[name] for term in new_terms]
            self.terms[name] = sparse.hstack([known, *columns], format="csc")


def _as_columns(parts: Parts) -> dict[str, Any]:
    return {name: sparse.csc_array(part[:, None]) for name, part in parts.items()}
