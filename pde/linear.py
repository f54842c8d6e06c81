"""Solves with a matrix whose pattern is fixed and whose entries change. Every solve is checked."""

from collections.abc import Callable
from functools import cache, cached_property
from itertools import count
from typing import Any, Protocol

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc
from scipy import sparse

from .arrays import Array
from .banded import Band, BandedCholesky, BandedLU
from .errors import SolveError

# Sound solves leave residuals near rounding; a singular system leaves one near 1.
RESIDUAL_LIMIT = 1e-5

_prefixes = (f"gradfold{i}_" for i in count())


class _Method(Protocol):
    def factor(self, weights: Array) -> None: ...

    def solve(self, rhs: Array, transpose: bool) -> tuple[Array, float]:
        """The solution, and the squared norm of its residual."""


class _Petsc:
    def __init__(self, solver: "LinearSolver", options: dict[str, Any], symmetric: bool) -> None:
        self._solver, self._symmetric = solver, symmetric
        self._unpivoted = options.get("pc_factor_mat_solver_type") == "petsc"
        self._ksp = PETSc.KSP().create(solver.comm)
        self._ksp.setOperators(solver.matrix)
        prefix = next(_prefixes)
        self._ksp.setOptionsPrefix(prefix)
        # They stay in the database: multigrid reads some at each set-up.
        for name, value in options.items():
            PETSc.Options(prefix)[name] = value
        self._ksp.setFromOptions()
        self._ksp.setErrorIfNotConverged(True)
        self._rhs, self._solution = solver.matrix.createVecs()
        self._misfit = self._rhs.duplicate()

    def factor(self, weights: Array) -> None:
        self._solver.fill_matrix(weights)

    def solve(self, rhs: Array, transpose: bool) -> tuple[Array, float]:
        matrix = self._solver.matrix
        solve, multiply = (self._ksp.solve, matrix.mult)
        if transpose and not self._symmetric:
            solve, multiply = (self._ksp.solveTranspose, matrix.multTranspose)
        self._rhs.array[:] = rhs
        try:
            solve(self._rhs, self._solution)
        except PETSc.Error as error:
            raise SolveError("PETSc found the matrix singular, or did not converge") from error
        multiply(self._solution, self._misfit)
        self._misfit.axpy(-1.0, self._rhs)
        misfit = self._misfit.norm()
        if self._unpivoted and misfit > 1e-9 * self._rhs.norm():
            raise SolveError("the matrix needs pivoting")
        return self._solution.array.copy(), misfit**2


class LinearSolver:
    """Tries the methods that suit the matrix, fastest first. Collective.

    Args:
        pattern: CSR; this rank's rows, with global column numbers.
        terms: the entries are `terms @ weights`. Without it, they are the weights.
        symmetric: None finds out for each matrix.
        iterative: try multigrid before a factorisation.
        rigid_modes: (modes, rows), the near null space of an elastic body.
    """

    def __init__(
        self,
        pattern: Any,
        comm: Any = MPI.COMM_SELF,
        *,
        terms: Any = None,
        symmetric: bool | None = None,
        iterative: bool = False,
        rigid_modes: Array | None = None,
    ) -> None:
        self.comm, self._pattern, self._terms = comm, pattern, terms
        self._symmetric, self._iterative, self._rigid_modes = symmetric, iterative, rigid_modes
        self._serial = comm.size == 1
        self._band = Band(pattern) if self._serial and not iterative else None
        self._candidates = cache(self._list_candidates)

    def factor(self, weights: Array) -> None:
        self._weights = weights
        symmetric = self._is_symmetric(weights) if self._symmetric is None else self._symmetric
        self._untried = list(self._candidates(symmetric))
        self._method: _Method | None = None

    def solve(self, rhs: Array, transpose: bool = False) -> Array:
        scale = rhs @ rhs if self._serial else self.comm.allreduce(rhs @ rhs)
        if not np.isfinite(scale):
            raise SolveError("the right-hand side is not finite")
        while True:
            try:
                if self._method is None:
                    self._method = self._untried.pop(0)()
                    self._method.factor(self._weights)
                solution, misfit = self._method.solve(rhs, transpose)
                if misfit <= RESIDUAL_LIMIT**2 * scale:
                    return solution
                raise SolveError(
                    f"the linear solve left a relative residual of {np.sqrt(misfit / scale):.1e}; "
                    "the matrix is singular or nearly so"
                )
            except SolveError:
                if not self._untried:
                    raise
                self._method = None

    def _list_candidates(self, symmetric: bool) -> list[Callable[[], _Method]]:
        band = self._band
        if band is not None and band.pays:
            kinds = [BandedCholesky, BandedLU] if symmetric else [BandedLU]
            return [cache(lambda kind=kind: kind(band, self._terms)) for kind in kinds]
        settings = [_factorisation("lu", "mumps")]
        if symmetric:
            settings.insert(0, _factorisation("cholesky", "cholmod" if self._serial else "mumps"))
        if band is not None and band.fill < (35 if symmetric else 60):
            # On so thin a factor, PETSc's own plain loops beat the libraries' dense blocks.
            plain = _factorisation("cholesky" if symmetric else "lu", "petsc")
            settings.insert(0, plain | {"pc_factor_mat_ordering_type": "amd"})
        if self._iterative:
            settings.insert(0, _multigrid(symmetric, elastic=self._rigid_modes is not None))
        return [cache(lambda options=o: _Petsc(self, options, symmetric)) for o in settings]

    def _is_symmetric(self, data: Array) -> bool:
        if self._serial:
            mirror, diagonal = self._mirror
            return bool(np.all(np.abs(data - data[mirror]) <= 1e-13 * np.abs(data)[diagonal]))
        # The mirror entries lie on other ranks, so compare Az with Aᵀz for one fixed z.
        self.fill_matrix(data)
        probe, forward = self.matrix.createVecs()
        probe.array[:] = np.cos(np.arange(self._pattern.shape[0]) + 0.5 * self.comm.rank)
        backward = forward.duplicate()
        self.matrix.mult(probe, forward)
        self.matrix.multTranspose(probe, backward)
        gap, scale = forward.array - backward.array, self.matrix.getDiagonal().array
        return bool(self.comm.allreduce(np.all(np.abs(gap) <= 1e-13 * np.abs(scale)), op=MPI.LAND))

    @cached_property
    def _mirror(self) -> tuple[Any, Any]:
        """For each entry, the place of its transpose, and of its row's diagonal."""
        pattern = self._pattern
        places = sparse.csr_array((np.arange(pattern.nnz), pattern.indices, pattern.indptr))
        return places.T.tocsr().data, places.diagonal().repeat(np.diff(pattern.indptr))

    @cached_property
    def matrix(self) -> Any:
        rows = self._pattern.shape[0]
        first = sum(self.comm.allgather(rows)[: self.comm.rank])
        matrix = PETSc.Mat().create(self.comm)
        block = 1 if self._rigid_modes is None else {3: 2, 6: 3}[len(self._rigid_modes)]
        matrix.setSizes(((rows, None), (rows, None)), bsize=block)
        matrix.setType("aij")
        row_numbers = np.repeat(np.arange(first, first + rows), np.diff(self._pattern.indptr))
        matrix.setPreallocationCOO(
            row_numbers.astype(PETSc.IntType), self._pattern.indices.astype(PETSc.IntType)
        )
        if self._rigid_modes is not None:
            gram = self.comm.allreduce(self._rigid_modes @ self._rigid_modes.T)
            modes = np.linalg.solve(np.linalg.cholesky(gram), self._rigid_modes)
            vectors = [matrix.createVecRight() for _ in modes]
            for vector, mode in zip(vectors, modes, strict=True):
                vector.array[:] = mode
            matrix.setNearNullSpace(PETSc.NullSpace().create(vectors=vectors, comm=self.comm))
        return matrix

    def fill_matrix(self, weights: Array) -> None:
        data = weights if self._terms is None else self._terms @ weights
        self.matrix.setValuesCOO(data, PETSc.InsertMode.INSERT_VALUES)


def _factorisation(kind: str, package: str) -> dict[str, Any]:
    return {"ksp_type": "preonly", "pc_type": kind, "pc_factor_mat_solver_type": package}


def _multigrid(symmetric: bool, elastic: bool) -> dict[str, Any]:
    krylov = {"ksp_type": "cg" if symmetric else "gmres", "ksp_rtol": 1e-11, "ksp_max_it": 500}
    if elastic:
        # Reused interpolation would make a sample depend on the one solved before it.
        return krylov | {"pc_type": "gamg", "pc_gamg_reuse_interpolation": False}
    return krylov | {
        "pc_type": "hypre",
        "pc_hypre_boomeramg_strong_threshold": 0.5,
        "pc_hypre_boomeramg_coarsen_type": "HMIS",
        "pc_hypre_boomeramg_interp_type": "ext+i",
        "pc_hypre_boomeramg_P_max": 4,
    }
