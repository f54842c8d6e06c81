"""Solves with a matrix whose pattern is fixed and whose entries change. Every solve is checked."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache, cached_property
from itertools import count
from typing import Any, Protocol

import numpy as np
from mpi4py import MPI
from petsc4py import PETSc
from scipy import sparse

from ..arrays import Array
from ..errors import SolveError
from .banded import Band, BandedCholesky, BandedLU

# Sound solves leave residuals near rounding; a singular system leaves one near 1.
RESIDUAL_LIMIT = 1e-5
UNPIVOTED_RESIDUAL_LIMIT = 1e-9  # without pivoting, a larger one shows that a pivot was tiny
SYMMETRY_ROUNDING = 1e-13  # of the diagonal: by this much, assembly can part mirrored entries
KRYLOV_TOLERANCE = 1e-11  # so that the error is far under what a Taylor test can see
MOST_KRYLOV_STEPS = 500  # multigrid that suits the matrix takes tens

_prefixes = (f"gradfold{i}_" for i in count())


class _Method(Protocol):
    def factor(self, weights: Array) -> None: ...

    def solve(self, rhs: Array, transpose: bool) -> tuple[Array, float]:
        """The solution, and the squared norm of its residual."""

    def solve_rows(self, rows: Array, transpose: bool) -> Array:
        """The solution for each row."""


class _Petsc:
    def __init__(self, solver: LinearSolver, options: dict[str, Any], symmetric: bool) -> None:
        self._solver, self._symmetric = solver, symmetric
        self._unpivoted = options.get("pc_factor_mat_solver_type") == "petsc"
        self._prefix = next(_prefixes)
        # They stay in the database: multigrid reads some at each set-up.
        for name, value in options.items():
            PETSc.Options(self._prefix)[name] = value
        self._ksp: Any = None

    def _set_up(self) -> None:
        self._ksp = PETSc.KSP().create(self._solver.comm)
        self._ksp.setOperators(self._solver.matrix)
        self._ksp.setOptionsPrefix(self._prefix)
        self._ksp.setFromOptions()
        self._rhs, self._solution = self._solver.matrix.createVecs()
        self._misfit = self._rhs.duplicate()

    def is_definite(self) -> bool:
        """Of the symmetric matrix last solved with."""
        preconditioner = self._ksp.getPC()
        if preconditioner.getType() != "cholesky":
            return bool(self._ksp.getType() == "cg")  # which stops at negative curvature
        package, factors = preconditioner.getFactorSolverType(), preconditioner.getFactorMatrix()
        if package == "cholmod":
            return True  # it stops at a negative pivot
        negative = factors.getMumpsInfog(12) if package == "mumps" else factors.getInertia()[0]
        return not negative

    def factor(self, weights: Array) -> None:
        if self._ksp is None:
            self._set_up()
        self._solver.fill_matrix(weights)

    def solve(self, rhs: Array, transpose: bool) -> tuple[Array, float]:
        matrix = self._solver.matrix
        solve, multiply = (self._ksp.solve, matrix.mult)
        if transpose and not self._symmetric:
            solve, multiply = (self._ksp.solveTranspose, matrix.multTranspose)
        self._rhs.array[:] = rhs
        solved = False
        with suppress(PETSc.Error):
            solve(self._rhs, self._solution)
            solved = self._ksp.getConvergedReason() > 0
        if not solved:
            # A failed solver stays failed, and would spoil the next matrix.
            self._ksp.destroy()
            self._ksp = None
            raise SolveError("PETSc found the matrix singular, or did not converge")
        multiply(self._solution, self._misfit)
        self._misfit.axpy(-1.0, self._rhs)
        misfit = self._misfit.norm()
        if self._unpivoted and misfit > UNPIVOTED_RESIDUAL_LIMIT * self._rhs.norm():
            raise SolveError("the matrix needs pivoting")
        return self._solution.array.copy(), misfit**2

    def solve_rows(self, rows: Array, transpose: bool) -> Array:
        if self._ksp.getType() != "preonly" or self._solver.comm.size > 1:
            return np.array([self.solve(row, transpose)[0] for row in rows])
        loads, solutions = np.array(rows, order="C"), np.empty(rows.shape)
        blocks = [
            PETSc.Mat().createDense(rows.shape[::-1], array=each.ravel(), comm=MPI.COMM_SELF)
            for each in (loads, solutions)
        ]
        is_transposed = transpose and not self._symmetric
        (self._ksp.matSolveTranspose if is_transposed else self._ksp.matSolve)(*blocks)
        for block in blocks:
            block.destroy()
        return solutions


class LinearSolver:
    """Tries the methods that suit the matrix, fastest first. Collective.

    Args:
        pattern: CSR; this rank's rows, with global column numbers.
        terms: the entries are `terms @ weights`. Without it, they are the weights.
        symmetric: None finds out for each matrix.
        iterative: try multigrid before a factorisation.
        components: unknowns at each node, which multigrid coarsens together.
        rigid_modes: (modes, rows), the near null space of the matrices that are elastic.
        count_pivots: prepare for `is_definite`.
    """

    def __init__(
        self,
        pattern: Any,
        comm: Any = MPI.COMM_SELF,
        *,
        terms: Any = None,
        symmetric: bool | None = None,
        iterative: bool = False,
        components: int = 1,
        rigid_modes: Array | None = None,
        count_pivots: bool = False,
    ) -> None:
        self.comm, self._pattern, self._terms = comm, pattern, terms
        self._symmetric, self._iterative, self._rigid_modes = symmetric, iterative, rigid_modes
        self._components, self._count_pivots = components, count_pivots
        self._serial = comm.size == 1
        self._band = Band(pattern) if self._serial and not iterative else None
        self._candidates = cache(self._list_candidates)

    def factor(self, weights: Array, elastic: bool = False) -> None:
        """Take a new matrix. It is `elastic` if the rigid modes cost it next to no energy."""
        finite = np.isfinite(weights).all()
        if not (finite if self._serial else self.comm.allreduce(finite, op=MPI.LAND)):
            raise SolveError("the matrix is not finite")
        self._weights = weights
        if self._rigid_modes is not None:
            self.matrix.setNearNullSpace(self._near_null_spaces[elastic])
        symmetric = self._is_symmetric(weights) if self._symmetric is None else self._symmetric
        self._untried = list(self._candidates(symmetric, elastic))
        self._method: _Method | None = None
        self._last_symmetric = symmetric

    def is_definite(self) -> bool | None:
        """Whether the matrix last solved with is positive definite; None if not symmetric."""
        if not self._last_symmetric:
            return None
        if isinstance(self._method, _Petsc):
            return self._method.is_definite()
        return isinstance(self._method, BandedCholesky)

    def solve(self, rhs: Array, transpose: bool = False) -> Array:
        """Solves with the factored matrix or its transpose. Raises `SolveError`. Collective."""
        scale = rhs @ rhs if self._serial else self.comm.allreduce(rhs @ rhs)
        if not np.isfinite(scale):
            raise SolveError("the right-hand side is not finite")
        while True:
            if self._method is None and not self._untried:
                raise SolveError("the matrix is singular")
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
                self._method = None
                if not self._untried:
                    raise

    def solve_rows(self, rows: Array, transpose: bool = False) -> Array:
        """`solve` for each row, with one pass over the factors. Collective.

        The longest row's residual is checked. It vouches for the factors, and so for the others.
        """
        sizes = np.einsum("ij,ij->i", rows, rows)
        longest = (sizes if self._serial else self.comm.allreduce(sizes)).argmax()
        solutions, others = np.empty_like(rows), np.arange(len(rows)) != longest
        solutions[longest] = self.solve(rows[longest], transpose)
        if others.any():
            assert self._method is not None
            solutions[others] = self._method.solve_rows(rows[others], transpose)
        return solutions

    def _list_candidates(self, symmetric: bool, elastic: bool) -> list[Callable[[], _Method]]:
        """Each value of `elastic` has its own solvers, as multigrid keeps its first modes."""
        band = self._band
        if band is not None and band.pays:
            kinds = [BandedCholesky, BandedLU] if symmetric else [BandedLU]
            return [cache(lambda kind=kind: kind(band, self._terms)) for kind in kinds]
        settings = [_factorisation("lu", "mumps")]
        if symmetric:
            settings.insert(0, _cholesky(self._serial, self._count_pivots))
        if band is not None and band.fill < (35 if symmetric else 60):
            # On so thin a factor, PETSc's own plain loops beat the libraries' dense blocks.
            plain = _factorisation("cholesky" if symmetric else "lu", "petsc")
            settings.insert(0, plain | {"pc_factor_mat_ordering_type": "amd"})
        if self._iterative:
            settings.insert(0, _multigrid(symmetric, nodal=self._components > 1))
        return [cache(lambda options=o: _Petsc(self, options, symmetric)) for o in settings]

    def _is_symmetric(self, data: Array) -> bool:
        if self._serial:
            mirror, diagonal = self._mirror
            gaps = data - data.take(mirror)
            return not gaps.any() or bool(
                np.all(np.abs(gaps) <= SYMMETRY_ROUNDING * np.abs(data).take(diagonal))
            )
        # The mirror entries lie on other ranks, so compare Az with Aᵀz for one fixed z.
        self.fill_matrix(data)
        probe, forward = self.matrix.createVecs()
        probe.array[:] = np.cos(np.arange(self._pattern.shape[0]) + 0.5 * self.comm.rank)
        backward = forward.duplicate()
        self.matrix.mult(probe, forward)
        self.matrix.multTranspose(probe, backward)
        gap, scale = forward.array - backward.array, self.matrix.getDiagonal().array
        return bool(
            self.comm.allreduce(
                np.all(np.abs(gap) <= SYMMETRY_ROUNDING * np.abs(scale)), op=MPI.LAND
            )
        )

    @cached_property
    def _mirror(self) -> tuple[Any, Any]:
        """For each entry, the place of its transpose, and of its row's diagonal."""
        pattern = self._pattern
        places = sparse.csr_array((np.arange(pattern.nnz), pattern.indices, pattern.indptr))
        return places.T.tocsr().data, places.diagonal().repeat(np.diff(pattern.indptr))

    @cached_property
    def matrix(self) -> Any:
        """The PETSc matrix, with the pattern's entries."""
        rows = self._pattern.shape[0]
        first = sum(self.comm.allgather(rows)[: self.comm.rank])
        matrix = PETSc.Mat().create(self.comm)
        matrix.setSizes(((rows, None), (rows, None)), bsize=self._components)
        matrix.setType("aij")
        row_numbers = np.repeat(np.arange(first, first + rows), np.diff(self._pattern.indptr))
        matrix.setPreallocationCOO(
            row_numbers.astype(PETSc.IntType), self._pattern.indices.astype(PETSc.IntType)
        )
        return matrix

    @cached_property
    def _near_null_spaces(self) -> dict[bool, Any]:
        """By whether the matrix is elastic: all rigid modes, or the translations alone."""
        assert self._rigid_modes is not None
        gram = self.comm.allreduce(self._rigid_modes @ self._rigid_modes.T)
        modes = np.linalg.solve(np.linalg.cholesky(gram), self._rigid_modes)
        vectors = [self.matrix.createVecRight() for _ in modes]
        for vector, mode in zip(vectors, modes, strict=True):
            vector.array[:] = mode
        return {
            elastic: PETSc.NullSpace().create(vectors=chosen, comm=self.comm)
            for elastic, chosen in ((True, vectors), (False, vectors[: self._components]))
        }

    def fill_matrix(self, weights: Array) -> None:
        """Gives `matrix` the entries that belong to these weights."""
        data = weights if self._terms is None else self._terms @ weights
        self.matrix.setValuesCOO(data, PETSc.InsertMode.INSERT_VALUES)


def _factorisation(kind: str, package: str) -> dict[str, Any]:
    return {"ksp_type": "preonly", "pc_type": kind, "pc_factor_mat_solver_type": package}


def _cholesky(serial: bool, count_pivots: bool) -> dict[str, Any]:
    if serial:
        # Left alone, CHOLMOD may take an LDLᵀ that passes over negative pivots.
        strict = {"mat_cholmod_factor": "supernodal"} if count_pivots else {}
        return _factorisation("cholesky", "cholmod") | {"mat_cholmod_print": 0} | strict
    # Left alone, MUMPS does not count the pivots of its last block.
    return _factorisation("cholesky", "mumps") | ({"mat_mumps_icntl_13": 1} if count_pivots else {})


def _multigrid(symmetric: bool, nodal: bool) -> dict[str, Any]:
    krylov = {
        "ksp_type": "cg" if symmetric else "gmres",
        "ksp_rtol": KRYLOV_TOLERANCE,
        "ksp_max_it": MOST_KRYLOV_STEPS,
    }
    if nodal:  # aggregating whole nodes was 1.5 to 3 times as fast as hypre on vector diffusion
        # Reused interpolation would make a sample depend on the one solved before it.
        return krylov | {"pc_type": "gamg", "pc_gamg_reuse_interpolation": False}
    return krylov | {
        "pc_type": "hypre",
        "pc_hypre_boomeramg_strong_threshold": 0.5,
        "pc_hypre_boomeramg_coarsen_type": "HMIS",
        "pc_hypre_boomeramg_interp_type": "ext+i",
        "pc_hypre_boomeramg_P_max": 4,
    }
