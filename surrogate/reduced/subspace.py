"""The subspace in which a linear problem is solved again, from the solves' own vectors."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.sparse.linalg import splu

from ..arrays import Array, Indices
from .full_model import LinearProblem
from .snapshots import FINEST, Snapshots, mixed, needed, principal, tails

MOST_ANCHORS = 9  # means that get a vector each; the adjoints of more outputs share theirs


class _PartModes:
    """Of one part of the state, on its free dofs.

    Vectors come in families: the states, and each output's adjoints. The families' means are the
    anchors. What is left of each family counts alike, however small it is beside its mean.
    """

    def __init__(
        self, snapshots: Snapshots, rows: Indices, families: Indices, dofs: Indices, operator: Any
    ) -> None:
        self._spool, self._rows, self.dofs = snapshots.vectors, rows, dofs
        ranks, names = snapshots.ranks[rows], np.unique(families)
        means = [self._spool.mean(rows[ranks == name])[dofs] for name in names[:MOST_ANCHORS]]
        self.anchors = _independent(np.array(means if len(names) <= MOST_ANCHORS else means[:1]))

        inner = operator[dofs][:, dofs]
        inner = (inner + inner.T) / 2
        self._factors = np.ones(self._spool.count)
        left = np.concatenate([np.sum(block * block, axis=1) for block in self._blocks()])
        whole = np.concatenate([np.sum(b * b, axis=1) for b in self._blocks(is_whole=True)])
        spread, size = (np.sqrt(np.bincount(families, each)[families]) for each in (left, whole))
        shares = np.where(families > 0, 1 / np.sqrt(max(len(names) - 1, 1)), 1.0)
        self._factors[rows] = np.where(spread > FINEST**2 * size, shares / (spread + 1e-300), 0.0)
        self.is_multiplier = not inner.count_nonzero()  # such as an incompressible flow's pressure
        self.sizes, self._mixtures = principal(self._blocks, None if self.is_multiplier else inner)

    def _blocks(self, is_whole: bool = False) -> Iterator[Array]:
        for batch in self._spool.batches(self._rows):
            block = self._spool.take(batch)[:, self.dofs]
            if not is_whole:
                block -= (block @ self.anchors.T) @ self.anchors
            block *= self._factors[batch, None]
            yield block

    def modes(self, count: int) -> Array:
        return mixed(self._blocks, self._mixtures[:count])


def _independent(vectors: Array) -> Array:
    """An orthonormal basis of the rows' span."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    _, sizes, rows = np.linalg.svd(vectors / (lengths + 1e-300), full_matrices=False)
    return np.asarray(rows[sizes > FINEST**2 * 1e3])


class Subspace:
    """Each part of a mixed state has vectors of its own, as its equations have their own units.

    The solutions all meet a multiplier's constraint, so their modes leave it undetermined. Each of
    its vectors therefore comes with its supremizer: the other parts' response to it.
    """

    def __init__(
        self, problem: LinearProblem, snapshots: Snapshots, solves: Indices, operator: Any
    ) -> None:
        """From these of the solves. Modes are the best in the energy of the `operator`."""
        (rows,) = np.nonzero(np.isin(snapshots.owners, solves))
        families = snapshots.ranks[rows] * (problem.timing is None)
        of_part = partial(_PartModes, snapshots, rows, families, operator=operator)
        free = [dofs[~problem.is_fixed[dofs]] for dofs in problem.part_dofs]
        self._parts, self._operator = [of_part(dofs) for dofs in free if len(dofs)], operator

    def size(self, tolerance: float) -> int:
        """How many vectors leave no more than this share of how the solutions vary."""
        return sum(
            (1 + part.is_multiplier) * (len(part.anchors) + needed(part.sizes, tolerance))
            for part in self._parts
        )

    def basis(self, size: int) -> Array:
        """(dofs, size). The first `size(tolerance)` columns serve for each larger tolerance."""
        gains = [
            np.append(np.full(len(part.anchors), 2.0), tails(part.sizes)[:-1])
            for part in self._parts
        ]
        owners = np.repeat(np.arange(len(gains)), [*map(len, gains)])
        owners = owners[np.argsort(-np.concatenate(gains), kind="stable")]
        is_multiplier = np.array([part.is_multiplier for part in self._parts])
        widths = 1 + is_multiplier[owners]
        places = np.cumsum(widths) - 1  # of each vector, which its supremizer precedes
        owners, places = owners[places < size], places[places < size]
        basis = np.zeros((self._operator.shape[0], places[-1] + 1))
        for i, part in enumerate(self._parts):
            columns = places[owners == i]
            anchors = part.anchors[: len(columns)]
            for column, vector in zip(
                columns, [*anchors, *part.modes(len(columns) - len(anchors))], strict=True
            ):
                basis[part.dofs, column] = vector
        if len(paired := places[is_multiplier[owners]]):
            others = np.concatenate([part.dofs for part in self._parts if not part.is_multiplier])
            rows = self._operator[others]
            responses = splu(rows[:, others].tocsc()).solve(rows @ basis[:, paired])
            basis[others[:, None], paired - 1] = responses
        # With a unit diagonal, the small system is well scaled whatever the parts' units.
        diagonal = np.abs(np.einsum("ij,ij->j", basis, self._operator @ basis))
        basis /= np.sqrt(np.where(diagonal > 0, diagonal, np.einsum("ij,ij->j", basis, basis)))
        return basis
