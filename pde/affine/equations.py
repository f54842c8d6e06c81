"""The affine path: a solve from matrices that were assembled once."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
from scipy import sparse

from ..adjoint.general import GeneralEquations
from ..adjoint.outputs.gauges import Linearisation
from ..arrays import Array
from ..errors import SolveError
from ..linalg.solver import LinearSolver
from .expansion import AffineSystem


class _Terms:
    """Matrices Aₖ, stacked without their empty rows so that one product gives every Aₖw."""

    def __init__(self, matrices: dict[int, Any], count: int) -> None:
        rows = [np.flatnonzero(np.diff(matrix.indptr)) for matrix in matrices.values()]
        self._stack = sparse.vstack([m[r] for m, r in zip(matrices.values(), rows, strict=True)])
        self._rows = np.concatenate(rows)
        self._terms = np.repeat(list(matrices), [len(r) for r in rows])
        self._count, self._size = count, self._stack.shape[1]

    def combined(self, weights: Array) -> Any:
        """ΣθₖAₖ for each row θ of the weights, one below the other."""
        which, entries = np.nonzero(factors := weights[:, self._terms])
        places = which * self._size + self._rows[entries], entries
        shape = len(weights) * self._size, len(self._rows)
        return sparse.csr_array((factors[which, entries], places), shape) @ self._stack

    def pair(self, adjoints: Array, state: Array) -> Array:
        """λᵀAₖw, for each λ and k."""
        products = self._stack @ state
        return np.array(
            [np.bincount(self._terms, a[self._rows] * products, self._count) for a in adjoints]
        )


def _dense_if_small(matrix: Any) -> Any:
    """Under this size, scipy's overhead on a sparse product outweighs the zeros."""
    return matrix.toarray() if np.prod(matrix.shape) < 30_000 else matrix


class AffineEquations:
    """`Equations` on an `AffineSystem`. States are w; gradients are by θ until `finish`."""

    def __init__(self, system: AffineSystem, general: GeneralEquations) -> None:
        self.system, self._general, self.stages = system, general, general.stages
        self.inputs, self.timetable = general.inputs, general.timetable
        count = system.operator.shape[1]
        self._size = size = system.pattern.shape[0]
        self._operator = _Terms(system.matrices(system.operator), count)
        self._load, self._initial = _dense_if_small(system.load), _dense_if_small(system.initial)
        if system.history is not None:
            self._history_terms = _Terms(system.matrices(system.history), count)
            self._history = system.pattern.copy()
            self._matrix_terms = np.diff(system.operator.indptr + system.history.indptr) > 0
            self._changes: tuple[bytes | None, Any] = None, None  # of the matrices, for tangents
        if system.readout is not None:
            self._offset = system.offset.toarray()
            self._readout = _dense_if_small(system.readout)
            width = size * len(general.problem.states)
            rows = system.readout.tocsr()
            self._by_output = [
                _dense_if_small(rows[start : start + width].T)
                for start in range(0, rows.shape[0], width)
            ]
        if system.quotients is not None:
            self._quotient_indices = system.quotients[:, :4].T.astype(int)
        iterative = general.iterative and system.quotients is None
        self._solver = LinearSolver(
            system.pattern, terms=system.operator, symmetric=system.symmetric, iterative=iterative
        )

    def borrowed(self) -> AbstractContextManager[None]:
        """Holds a solve. The problem's Functions are needed only for outputs read from forms."""
        return self._general.borrowed() if self.system.readout is None else nullcontext()

    def whole(self, state: Array) -> Array:
        """The state on every dof, at the current inputs. Not for a condensed system."""
        values: Array = self.system.boundary @ self._weights
        values[self.system.free] = state
        return values

    def start(self, x: Array) -> Array:
        """Takes the inputs, and returns the state before the first step."""
        self._x, self._weights = x, self.system.weights(x)
        self._solver.factor(self._weights)
        self._forcing = np.asarray(self._load @ self._weights)
        if self.system.history is None:
            return self._forcing  # a steady problem never reads u₀
        self._history.data = self.system.history @ self._weights
        return np.asarray(self._initial @ self._weights)

    def retune(self, x: Array) -> None:
        """Takes new values of the parameters that depend on time."""
        earlier, self._x, self._weights = self._weights, x, self.system.weights(x)
        self._forcing = np.asarray(self._load @ self._weights)
        if np.diff(self.system.operator.indptr)[earlier != self._weights].any():
            self._solver.factor(self._weights)
        if np.diff(self.system.history.indptr)[earlier != self._weights].any():
            self._history.data = self.system.history @ self._weights

    def advance(self, previous: Array, time: float) -> Array:
        """Solves for the state that follows `previous`."""
        if self.system.history is None:
            return self._solver.solve(self._forcing)
        return self._solver.solve(self._forcing - self._history @ previous)

    def read(self, state: Array, previous: Array, time: float = 0.0) -> Linearisation:
        """The gauges and their partial derivatives."""
        if self.system.readout is None:
            return self._read_from_forms(state, previous, time)
        states = state if self.system.history is None else np.concatenate((state, previous))
        gradient = np.array([terms @ states for terms in self._by_output]) + self._offset
        values = gradient @ self._weights
        if self.system.quotients is not None:
            self._add_quotients(values, gradient, self.system.quotients[:, 4])
        slopes = (self._readout @ self._weights).reshape(len(values), -1, self._size)
        return Linearisation(values, slopes, gradient)

    def _add_quotients(self, values: Array, gradient: Array, factors: Array) -> None:
        output, i, j, k = self._quotient_indices
        left, right, divisor = self._weights[self._quotient_indices[1:]]
        if not divisor.all():
            raise SolveError("a coefficient is zero, so the matrix is singular")
        factors = factors / divisor
        work = factors * left * right
        np.add.at(values, output, work)
        np.add.at(gradient, (output, i), factors * right)
        np.add.at(gradient, (output, j), factors * left)
        np.subtract.at(gradient, (output, k), work / divisor)

    def _read_from_forms(self, state: Array, previous: Array, time: float) -> Linearisation:
        self._general.parameters.set(self._x)
        values, by_states, by_inputs = self._general.read(
            self.whole(state), self.whole(previous), time
        )
        gradient = by_states.sum(axis=1) @ self.system.boundary
        gradient[:, 1 : 1 + len(self._x)] += by_inputs
        return Linearisation(values, by_states[..., self.system.free], gradient)

    def retreat(
        self, state: Array, previous: Array, time: float, seeds: Array
    ) -> tuple[Array, Array, Array]:
        """One step's adjoint solve: see `Equations.retreat`."""
        adjoints = np.array([self._solver.solve(seed, transpose=True) for seed in seeds])
        gradient = adjoints @ self._load - self._operator.pair(adjoints, state)
        if self.system.history is None:
            return adjoints, gradient, seeds
        gradient -= self._history_terms.pair(adjoints, previous)
        return adjoints, gradient, -adjoints @ self._history

    def finish(self, gradient: Array, seeds: Array | None = None) -> Array:
        """The Jacobian, from the steps' summed gradients and the seeds of the initial state."""
        if self.system.history is not None and seeds is not None:
            gradient = gradient + seeds @ self._initial
        return self.system.to_inputs(gradient, self._x)

    def total(self, shares: Array) -> Array:
        """There is only one rank."""
        return shares

    def _of_weights(self, changes: Array) -> Array:
        return np.asarray(changes @ self.system.to_inputs(np.eye(len(self._weights)), self._x).T)

    def first_tangents(self, changes: Array) -> Array:
        """How the initial state changes with each row of changes to the parameters."""
        return np.asarray(self._of_weights(changes) @ self._initial.T)

    def pushed(
        self, state: Array, previous: Array, time: float, tangents: Array, changes: Array
    ) -> Array:
        """One step's tangent solves: see `Equations.pushed`."""
        weights = self._of_weights(changes)
        if self._changes[0] != (key := weights[:, self._matrix_terms].tobytes()):
            parts = [terms.combined(weights) for terms in (self._operator, self._history_terms)]
            self._changes = key, sparse.hstack(parts, format="csr")
        loads = weights @ self._load.T - np.array([self._history @ each for each in tangents])
        loads -= (self._changes[1] @ np.concatenate((state, previous))).reshape(loads.shape)
        return self._solver.solve_rows(loads)
