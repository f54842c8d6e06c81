"""LAPACK's banded factorisations, which beat sparse ones on small or condensed systems."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import blas, lapack
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import splu

from ..arrays import Array
from ..errors import SolveError

# Straightening the band pays where rows are dense, as after condensation, and the system is small.
DENSE_ROW, MOST_STRAIGHTENED, STRAIGHTENING_ROUNDS = 30, 10_000, 30
# What moving an entry of the band, and assembling an entry of the matrix, are worth in flops.
SWEEP_FLOPS, ASSEMBLY_FLOPS = 150.0, 30.0
CHEAP_FLOPS = 5e6  # under this, a sparse solver's overhead costs more than the whole banded solve
FULL_SHARE = 0.3  # of the band's entries: with so many in use, sparsity has nothing left to save
BANDED_SPEEDUP = 2.3  # a band wins until it is this many times as wide as a sparse factor's rows
MOST_TRIED_UNKNOWNS, MOST_TRIED_FLOPS = 20_000, 3e9  # past these, a trial factorisation is dear


class Band:
    """A numbering that gathers a sparsity pattern near its diagonal."""

    def __init__(self, pattern: Any) -> None:
        self.size: int = pattern.shape[0]
        self.entries: int = pattern.nnz
        rows = np.repeat(np.arange(self.size), np.diff(pattern.indptr))
        graph = sparse.csr_array((np.ones(pattern.nnz), pattern.indices, pattern.indptr))
        self._graph = graph = graph + graph.T + sparse.eye_array(self.size)
        rank = np.argsort(reverse_cuthill_mckee(graph, symmetric_mode=True))
        self.width: int = self.size
        # Cuthill–McKee's fronts are ragged on dense blocks. Moving each unknown to the middle of
        # its neighbours straightens them.
        dense = pattern.nnz > DENSE_ROW * self.size and self.size < MOST_STRAIGHTENED
        for _ in range(STRAIGHTENING_ROUNDS if dense else 1):
            first = np.minimum.reduceat(rank[graph.indices], graph.indptr[:-1])
            last = np.maximum.reduceat(rank[graph.indices], graph.indptr[:-1])
            if (width := int((rank - first).max())) < self.width:
                self.rank, self.width = rank, width
            rank = np.argsort(np.argsort(first + last + rank, kind="stable"))
        self.order = np.argsort(self.rank)
        self.rows, self.columns = self.rank[rows], self.rank[pattern.indices]

    @property
    def cost(self) -> float:
        """Of a sample, in flops; the second part is what sweeps through memory are worth."""
        return self.size * self.width * (self.width + SWEEP_FLOPS) + ASSEMBLY_FLOPS * self.entries

    @cached_property
    def fill(self) -> float:
        """Entries a row in a sparse factor; taken as infinite where finding out would be dear."""
        if self.size > MOST_TRIED_UNKNOWNS or self.cost > MOST_TRIED_FLOPS:
            return np.inf
        dominant = (self._graph + self.entries * sparse.eye_array(self.size)).tocsc()
        factor = splu(dominant, "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        return float(factor.L.nnz / self.size)

    @property
    def full(self) -> bool:
        """Whether the band is dense enough for banded products to beat sparse ones."""
        return self.entries > FULL_SHARE * self.size * self.width

    @property
    def pays(self) -> bool:
        """From sizes, never from timings: the same case must give the same bits."""
        if self.cost < CHEAP_FLOPS or self.full:
            return True
        return self.width < BANDED_SPEEDUP * self.fill < np.inf


class _Banded:
    """A subclass factors, and gives `_substituted`."""

    def __init__(self, band: Band, terms: Any) -> None:
        self._band, self._terms = band, terms
        places = sparse.csr_array(
            (np.arange(band.entries), (band.rows, band.columns)), (band.size, band.size)
        )
        self._places, self._sparse = places.data, places.astype(float)

    def _substituted(self, columns: Array, transpose: bool) -> Array:
        """The solutions, with both sides in the band's order."""
        raise NotImplementedError

    def solve_rows(self, rows: Array, transpose: bool) -> Array:
        """The solution for each row."""
        columns = np.take(rows, self._band.order, axis=1).T
        return np.take(self._substituted(columns, transpose).T, self._band.rank, axis=1)

    def _keep_sparse(self, weights: Array) -> None:
        """For residuals, once the factor has overwritten the band."""
        self._sparse.data = (weights if self._terms is None else self._terms @ weights)[
            self._places
        ]


class BandedCholesky(_Banded):
    """For symmetric positive definite matrices."""

    def __init__(self, band: Band, terms: Any) -> None:
        super().__init__(band, terms)
        (kept,) = np.nonzero(band.rows >= band.columns)
        slots = band.columns[kept] * band.width + band.rows[kept]  # in LAPACK's storage
        shape = (band.size * (band.width + 1), band.entries)
        self._assembly = sparse.csc_array((np.ones(len(kept)), (slots, kept)), shape=shape)
        if terms is not None:
            self._assembly = (self._assembly @ terms).tocsc()

    def factor(self, weights: Array) -> None:
        """Factors the matrix that has these weights on its terms."""
        self._matrix = (self._assembly @ weights).reshape(self._band.size, -1).T
        hollow = not self._band.full
        if hollow:
            self._keep_sparse(weights)
        self._factor, info = lapack.dpbtrf(self._matrix, lower=1, overwrite_ab=hollow)
        if info:
            raise SolveError("the matrix is not positive definite")

    def _substituted(self, columns: Array, transpose: bool) -> Array:
        return np.asarray(lapack.dpbtrs(self._factor, columns, lower=1)[0])

    def solve(self, rhs: Array, transpose: bool) -> tuple[Array, float]:
        """The solution, and the squared norm of its residual."""
        band = self._band
        rhs = rhs[band.order]
        solution = self._substituted(rhs, transpose)
        if band.full:
            misfit = blas.dsbmv(band.width, 1.0, self._matrix, solution, lower=1) - rhs
        else:
            misfit = self._sparse @ solution - rhs
        return solution[band.rank], float(misfit @ misfit)


class BandedLU(_Banded):
    """For any regular matrix, with partial pivoting.

    It is first scaled to a diagonal near 1. Otherwise pivots go by the equations' units, and a
    temperature beside a stress in pascals loses half of its digits.
    """

    def __init__(self, band: Band, terms: Any) -> None:
        super().__init__(band, terms)
        self._rows, self._columns = band.rows[self._places], band.columns[self._places]
        self._slots = (3 * self._columns + 2) * band.width + self._rows  # in LAPACK's storage

    def factor(self, weights: Array) -> None:
        """Factors the matrix that has these weights on its terms."""
        band = self._band
        self._keep_sparse(weights)
        # Powers of two, which round nothing.
        self._scales = scales = np.ldexp(1.0, -(np.frexp(self._sparse.diagonal())[1] // 2))
        storage = np.zeros(band.size * (3 * band.width + 1))
        storage[self._slots] = self._sparse.data * scales[self._rows] * scales[self._columns]
        self._factor, self._pivots, info = lapack.dgbtrf(
            storage.reshape(band.size, -1).T, band.width, band.width, overwrite_ab=1
        )
        if info:
            raise SolveError("the matrix is singular")

    def _substituted(self, columns: Array, transpose: bool) -> Array:
        width, scaled = self._band.width, (self._scales * columns.T).T
        found = lapack.dgbtrs(
            self._factor, width, width, scaled, self._pivots, trans=int(transpose)
        )
        return np.asarray(self._scales * found[0].T).T

    def solve(self, rhs: Array, transpose: bool) -> tuple[Array, float]:
        """The solution, and the squared norm of its residual."""
        band = self._band
        rhs = rhs[band.order]
        solution = self._substituted(rhs, transpose)
        misfit = (self._sparse.T if transpose else self._sparse) @ solution - rhs
        return solution[band.rank], float(misfit @ misfit)
