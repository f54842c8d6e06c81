"""Builds a reduced basis, and its error bound, from plain arrays."""

import itertools
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from ..arrays import Array, Indices, rms
from ..data.coordinates import quadrature_points
from ..data.laws import Law, Uniform
from ..data.samples import Samples
from ..evaluation import evaluate
from ..limits import require_memory
from ..maps.base import Map
from ..maps.compose import Chain, Scale, chain
from ..maps.galerkin import ErrorBound, Galerkin
from ..model import Surrogate
from ..trust.judging import judged

FOLDS = 10  # so that a fold's basis has nearly all the snapshots
SIZES_TRIED = 24  # in even ratios, from one vector to all of them


@dataclass(frozen=True)
class FullSystem:
    """Σθₖ matrices[k] w = θ @ load, and y = θ @ readout @ w + θ @ offset, with θ = weights(x)."""

    weights: Map
    matrices: dict[int, Any]
    load: Array  # (θ, unknowns)
    readout: Array  # (outputs, θ, unknowns)
    offset: Array  # (θ, outputs)

    def projected(self, basis: Array) -> Galerkin:
        """The small system, for a basis (unknowns, N)."""
        parts = []
        for matrix in self.matrices.values():
            rows = np.flatnonzero(np.diff(matrix.indptr))
            parts.append(basis[rows].T @ (matrix[rows] @ basis))
        terms = np.array([*self.matrices])
        return Galerkin(
            terms, np.array(parts), self.load @ basis, self.readout @ basis, self.offset
        )


def _restricted(system: Galerkin, basis: Array) -> Galerkin:
    return replace(
        system,
        operator=basis.T @ system.operator @ basis,
        load=system.load @ basis,
        readout=system.readout @ basis,
    )


def _root(matrix: Any) -> tuple[Any, Any] | None:
    """W with WᵀW = matrix, and the factorisation; None unless the matrix is positive definite."""
    try:
        factor = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    except RuntimeError:
        return None
    upper = factor.U.tocsr()
    if (upper.diagonal() <= 0).any() or (factor.perm_r != factor.perm_c).any():
        return None
    return (sparse.diags_array(upper.diagonal() ** -0.5) @ upper)[:, factor.perm_c], factor


class _Energy:
    """The norm of the operator's symmetric part at a reference point, if that is a norm."""

    def __init__(self, equations: FullSystem, reference: Array) -> None:
        self._matrices = [*equations.matrices.values()]
        self.reference = equations.weights(reference[None])[0, [*equations.matrices]]
        self._parts = [
            t * (a + a.T) / 2 for t, a in zip(self.reference, self._matrices, strict=True)
        ]
        self.matrix = sum(self._parts[1:], self._parts[0])
        found = _root(self.matrix)
        self.is_norm = found is not None
        found = found or _root(sparse.eye_array(self.matrix.shape[0]))
        assert found is not None
        self.root, self._factor = found

    def from_coordinates(self, coordinates: Array) -> Array:
        return np.asarray(self._factor.solve(self.root.T @ coordinates))

    def dual_coordinates(self, functionals: Array) -> Array:
        return np.asarray(self.root @ self._factor.solve(functionals))

    @cached_property
    def symmetric(self) -> bool:
        return all(abs(a - a.T).max() <= 1e-13 * abs(a).max() for a in self._matrices)

    def coercive_terms(self) -> tuple[list[int], bool]:
        """The terms that add energy, and whether they are all that have any."""
        good, complete = [], True
        for k, (part, whole) in enumerate(zip(self._parts, self._matrices, strict=True)):
            if abs(whole + whole.T).max() <= 1e-13 * abs(whole).max():
                continue
            rows = np.flatnonzero(np.diff(whole.indptr))
            shifted = (part + sparse.diags_array(1e-12 * self.matrix.diagonal())).tocsr()
            if self.reference[k] and _root(shifted[rows][:, rows]):
                good.append(k)
            else:
                complete = False
        return good, complete


class Reduced(NamedTuple):
    """A reduced model, with the parts from which its field is made."""

    model: Surrogate
    basis: Array  # (unknowns, N)
    system: Galerkin
    held_out_state: Callable[[int], Array]  # of a row, by a basis that has not seen it


def reduce(
    equations: FullSystem,
    samples: Samples,
    snapshots: Array,
    inputs: Law | None,
    name: str,
    tolerance: float,
    max_size: int,
) -> Reduced:
    """The smallest basis whose cross-validated error is under `tolerance`, as a model `name`.

    `snapshots` (samples, 1 + outputs, unknowns) holds each state, then its adjoints.
    """
    require_memory(5 * snapshots.size, "this reduced basis", "Use fewer samples or a coarser mesh.")
    law = inputs or Uniform(*samples.span)
    energy = _Energy(equations, law.quantile(np.array([0.5])))
    vectors, owners = _distinct(snapshots)
    coordinates = energy.root @ vectors.T
    span, coordinates = _leading(coordinates / np.linalg.norm(coordinates, axis=0), 2 * max_size)
    basis = energy.from_coordinates(span)
    full, theta = equations.projected(basis), equations.weights(samples.x)

    folds = samples.folds(FOLDS, np.random.default_rng(0))
    spans = {f: _leading(coordinates[:, folds[owners] != f], max_size)[0] for f in np.unique(folds)}
    by_fold = {fold: _restricted(full, span) for fold, span in spans.items()}

    def held_out(size: int) -> Array:
        predictions = np.empty_like(samples.y)
        for fold, system in by_fold.items():
            predictions[folds == fold] = evaluate(_truncated(system, size), theta[folds == fold])
        return predictions

    def is_enough(size: int) -> bool:
        return bool(np.all(rms(held_out(size) - samples.y, 0) <= tolerance * rms(samples.y, 0)))

    largest = min(max_size, basis.shape[1])
    ladder = np.unique(np.geomspace(1, largest, SIZES_TRIED).round().astype(int)).tolist()
    size = ladder[min(bisect_left(ladder, True, key=is_enough), len(ladder) - 1)]
    widest, basis, system = basis, basis[:, :size], _truncated(full, size)

    def held_out_state(row: int) -> Array:
        own = replace(_truncated(by_fold[folds[row]], size), readout=None)
        return np.asarray(widest @ (spans[folds[row]][:, :size] @ own(theta[[row]])[0]))

    notes = [f"{size} basis vectors, from {len(vectors)} states and adjoints."]
    bound = _bound(equations, energy, basis, system, snapshots) if energy.is_norm else None
    if bound and bound.rigorous:
        notes.append("Every term of the operator adds energy, so the error bound is rigorous.")
    else:
        notes.append(
            "It could not be shown that every term of the operator adds energy, so errors are "
            "estimates, not bounds."
        )
    model = as_surrogate(chain(equations.weights, system), samples, inputs, name, notes)
    model = replace(model, extras=(bound,) if bound else ())
    return Reduced(judged(model, samples, held_out(size)), basis, system, held_out_state)


def as_surrogate(
    outputs: Map, samples: Samples, inputs: Law | None, name: str, notes: Sequence[str]
) -> Surrogate:
    """A map from the inputs to the outputs, in the user's units. Its error is not yet judged."""
    scale = Scale.standardising(quadrature_points(inputs or Uniform(*samples.span)))
    return Surrogate(
        input_map=scale,
        feature_map=chain(scale.inverse(), outputs),
        profile=Chain(),
        output_map=Chain(),
        nodes=None,
        input_names=samples.input_names,
        output_names=samples.output_names,
        inputs=inputs,
        span=samples.span,
        method=name,
        notes=tuple(notes),
    )


def _truncated(system: Galerkin, size: int) -> Galerkin:
    assert system.readout is not None
    operator = np.ascontiguousarray(system.operator[:, :size, :size])
    return replace(
        system, operator=operator, load=system.load[:, :size], readout=system.readout[..., :size]
    )


def _distinct(snapshots: Array) -> tuple[Array, Indices]:
    """The states, and the adjoints that are no multiples of them; and whose each is."""
    lengths = np.linalg.norm(snapshots, axis=2)
    cosines = np.einsum("nk,nik->ni", snapshots[:, 0], snapshots) / (
        lengths * lengths[:, :1] + 1e-300
    )
    kept = np.abs(cosines) < 1 - 1e-14
    kept[:, 0] = True
    kept &= lengths > 0
    return snapshots[kept], np.nonzero(kept)[0]


def _leading(columns: Array, most: int) -> tuple[Array, Array]:
    """An orthonormal basis of their span, most telling first, and their coordinates in it."""
    left, sizes, right = np.linalg.svd(columns, full_matrices=False)
    count = min(most, int(np.sum(sizes > 1e-11 * sizes[0])))
    return left[:, :count], sizes[:count, None] * right[:count]


def _bound(
    equations: FullSystem, energy: _Energy, basis: Array, system: Galerkin, snapshots: Array
) -> ErrorBound:
    matrices = [*equations.matrices.values()]
    sources = [equations.load, *equations.readout]
    blocks = itertools.chain(
        (source.T for source in sources),
        (matrix @ basis for matrix in matrices),
        (matrix.T @ basis for matrix in matrices if not energy.symmetric),
    )
    parts = _in_common_basis(map(energy.dual_coordinates, blocks))
    forces = np.vstack(parts[len(sources) : len(sources) + len(matrices)])
    backward = None if energy.symmetric else np.vstack(parts[-len(matrices) :])
    coercive, rigorous = energy.coercive_terms()
    # Each entry of the matrix is known to one rounding, which moves y by up to ε|λ|ᵀ|A||w|.
    pulls = abs(energy.matrix) @ np.abs(snapshots[:, 0]).T
    rounding = (
        100
        * np.finfo(float).eps
        * np.einsum("nqk,kn->nq", np.abs(snapshots[:, 1:]), pulls).max(axis=0)
    )
    return ErrorBound(
        equations.weights, system, energy.reference, np.array(coercive, dtype=int), rigorous,
        forces, backward, parts[0], np.array(parts[1 : len(sources)]), rounding,
    )  # fmt: skip


def _in_common_basis(blocks: Iterable[Array]) -> list[Array]:
    """For each column, a row: its coordinates in one orthonormal basis, then the norm left over."""
    basis, found, columns = None, [], 0
    for block in blocks:
        basis = np.empty((len(block), 0)) if basis is None else basis
        lengths = np.linalg.norm(block, axis=0) + 1e-300
        rest = block / lengths
        rest -= basis @ (basis.T @ rest)
        if np.linalg.norm(rest) > 1e-9:
            left, sizes, _ = np.linalg.svd(rest, full_matrices=False)
            new = left[:, sizes > 1e-10]
            basis = np.hstack([basis, np.linalg.qr(new - basis @ (basis.T @ new))[0]])
        columns += block.shape[1]
        require_memory(3 * columns * basis.shape[1], "the error bound", "Lower max_size.")
        inside = basis.T @ block
        found.append((inside.T, np.linalg.norm(block - basis @ inside, axis=0)))
    rank = found[-1][0].shape[1]
    return [
        np.column_stack([np.pad(c, [(0, 0), (0, rank - c.shape[1])]), rest]) for c, rest in found
    ]
