"""A reduced model of any linear problem, steady or not, whether or not it is affine.

Its unknowns are the amounts of the boundary values' patterns, which the parameters set, and then
those of the basis. Some solves stay out of the basis, to measure the error.
"""

from bisect import bisect_left
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Indices, rms
from ..data.laws import Law
from ..evaluation import evaluate
from ..maps.base import Map
from ..maps.compose import Join, Linear, chain
from ..maps.formula import Highest
from ..maps.galerkin import Galerkin
from ..maps.marching import Marching
from .full_model import LinearProblem, require_as_many
from .interpolation import Interpolant, Survey
from .recorded import parameter_map, with_inverses
from .snapshots import FINEST, Snapshots, needed
from .subspace import Subspace

FIRST_DRAWS, MOST_DRAWS, DRAWS_A_TERM = 400, 3000, 4  # with fewer, modes describe those draws alone
FEW_TERMS = 100
# Shares of their variation that the solutions' modes may leave, from coarse to fine.
LADDER = np.geomspace(1.0, FINEST, 240)
# The outputs' error is of first order in the coefficients' share, and less in the solutions'.
COEFFICIENT_SHARE = 0.25
# Times the tolerance: the finest share that is tried, and the coarsest that serves for a field.
FINEST_SHARE, FIELD_SHARE = 0.1, 100


class SmallSystem(NamedTuple):
    """A reduced model's parts. The whole state is `basis` @ amplitudes, at each of the `times`."""

    outputs: Map | None
    amplitudes: Map
    basis: Array
    times: Array | None
    held_out: Indices  # the solves that it has not seen
    note: str


class Reduction:
    """The largest model that the budget allows. Each smaller one is a leading part of it."""

    def __init__(
        self,
        problem: LinearProblem,
        snapshots: Snapshots,
        law: Law,
        tolerance: float,
        max_size: int,
        megabytes: float,
    ) -> None:
        self._problem, self._samples, self._law = problem, snapshots.samples, law
        require_as_many("input", self._samples.x.shape[1], problem.inputs.size)
        self._tolerance, self._rng = tolerance, np.random.default_rng(0)
        self._parameters = parameter_map(problem.inputs)
        self._add_inverse_sizes()
        seen, self._held_out = snapshots.split()
        middle = self._parameters_at(law.quantile(np.array([0.5]))[None], np.array([-1]))
        self._subspace = Subspace(problem, snapshots, seen, problem.assembled(middle[0])[0][0])

        start = problem.start
        fixed_part = (start.multiply(problem.is_fixed[:, None])).tocsc()
        fixed_part.eliminate_zeros()
        self._lifted = np.flatnonzero(np.diff(fixed_part.indptr))  # places in (1, z)
        self._choose_finest(max_size, 1e6 * megabytes / 8)
        basis = self._subspace.basis(min(self._subspace.size(self._finest), max_size))
        self._trial = np.hstack([fixed_part[:, self._lifted].toarray(), basis])

    def _parameters_at(self, x: Array, times: Indices) -> Array:
        with np.errstate(all="ignore"):
            return evaluate(self._parameters, np.hstack([x, self._problem.inputs.clocks[times]]))

    def _draws(self, count: int) -> Array:
        x = self._law.sample(count, int(self._rng.integers(2**62)), "random")
        times = np.arange(count) % len(self._problem.inputs.clocks)
        z = self._parameters_at(x, self._rng.permutation(len(self._problem.inputs.clocks))[times])
        return np.asarray(z[np.isfinite(z).all(axis=1)])

    def _add_inverse_sizes(self) -> None:
        """A total is spread over a group whose size may move, and is itself interpolated."""
        problem = self._problem
        if len(places := problem.inputs.sized):
            survey = Survey(problem.size_coefficients, self._draws, FIRST_DRAWS)
            count = min(len(survey.sizes), FEW_TERMS)
            fitted = Interpolant.of(problem.sizes, survey, count, self._draws, places[:0])
            sizes = chain(fitted.weights(), Linear(fitted.terms))
            inverses = with_inverses(sizes, places, problem.inputs.mixing.shape[1])
            self._parameters = chain(self._parameters, inverses)

    def _terms(self, share: float) -> int:
        return needed(self._survey.sizes, COEFFICIENT_SHARE * share)

    def _choose_finest(self, max_size: int, most_numbers: float) -> None:
        """With as many draws of the coefficients as that many terms call for."""
        matrices, draws = 2 if self._problem.timing else 1, FIRST_DRAWS

        def is_too_large(share: float) -> bool:
            size, terms = self._subspace.size(share), 1 + self._terms(share)
            numbers = matrices * terms * (size + len(self._lifted)) ** 2
            return size > max_size or numbers > most_numbers or DRAWS_A_TERM * terms > MOST_DRAWS

        while True:
            self._survey = Survey(self._problem.coefficients, self._draws, draws)
            shares = LADDER[min(FINEST_SHARE * self._tolerance, 1.0) <= LADDER]
            self._finest = shares[max(bisect_left(shares, True, key=is_too_large) - 1, 0)]
            wanted = DRAWS_A_TERM * self._terms(self._finest)
            if wanted <= draws or draws == MOST_DRAWS:
                return
            draws = min(3 * wanted, MOST_DRAWS)

    def _projected(self, z: Array) -> Array:
        """(1, z); then a row for each unknown and each reading: the matrices, and the constant."""
        matrices, load, readout, offset = self._problem.assembled(z)
        trial, lifts = self._trial, len(self._lifted)
        of_lifts = np.eye(lifts, len(matrices) * trial.shape[1] + 1)
        of_lifts[:, -1] = np.append(1.0, z)[self._lifted]
        test = trial[:, lifts:].T
        of_basis = np.column_stack([*(test @ (matrix @ trial) for matrix in matrices), test @ load])
        readings = (readout @ trial).reshape(len(offset), of_basis.shape[1] - 1)
        rows = np.vstack([of_lifts, of_basis, np.column_stack([readings, offset])])
        return np.concatenate([[1.0], z, rows.ravel()])

    @cached_property
    def _fitted(self) -> Interpolant:
        placed = np.flatnonzero(np.diff(self._problem.start.indptr)[1:])
        count = self._terms(self._finest)
        return Interpolant.of(self._projected, self._survey, count, self._draws, placed)

    def _system(self, share: float) -> SmallSystem:
        problem, fitted, timing = self._problem, self._fitted, self._problem.timing
        whole, matrices = self._trial.shape[1], 2 if timing else 1
        size = min(len(self._lifted) + self._subspace.size(share), whole)
        count = min(fitted.exact + self._terms(share), len(fitted.terms))
        if needed(self._survey.sizes, FINEST) <= self._terms(self._finest) <= FEW_TERMS:
            count = len(fitted.terms)  # they are few, and exact
        parameters, rows = np.hsplit(fitted.terms[:count], [problem.start.shape[1]])
        rows = rows.reshape(count, -1, matrices * whole + 1)
        columns = (np.arange(size) + whole * np.arange(matrices)[:, None]).ravel()
        operator, readout = (
            part.take(columns, axis=2) for part in (rows[:, :size], rows[:, whole:])
        )
        load, offset = rows[:, :size, -1].copy(), rows[:, whole:, -1].copy()

        weights, basis = chain(self._parameters, fitted.weights(count)), self._trial[:, :size]
        note = f"{size - len(self._lifted)} basis vectors, and {count} terms for the operator."
        if timing is None:
            state = Galerkin(np.arange(count), operator, load)
            outputs = replace(state, readout=readout.swapaxes(0, 1).copy(), offset=offset)
            maps = chain(weights, outputs), chain(weights, state)
        else:
            clocks = problem.inputs.clocks if problem.inputs.clocks.size else None
            initial = parameters @ self._first_state(basis).T
            states = Marching(
                weights, clocks, timing.halved, timing.has_timed_matrix, operator, load, initial
            )
            readings = replace(states, readout=readout, offset=offset)
            maps = chain(readings, _outputs(timing, offset.shape[1])), chain(states)
        of_outputs = maps[0] if problem.reads_outputs else None
        return SmallSystem(
            of_outputs, maps[1], basis, timing and timing.times, self._held_out, note
        )

    def _first_state(self, basis: Array) -> Array:
        """(unknowns, 1 + parameters): its best fit in the basis."""
        inner, first = basis.T @ basis, (self._problem.start.T @ basis).T
        scale = np.sqrt(inner.diagonal())[:, None]
        fit = np.linalg.solve(inner / scale / scale.T, first / scale) / scale
        fit[: len(self._lifted)] = np.eye(fit.shape[1])[self._lifted]
        return np.asarray(fit)

    def smallest(self) -> SmallSystem:
        """The smallest whose outputs are within the tolerance on the held-out solves."""
        test = self._samples[self._held_out]

        def is_enough(share: float) -> bool:
            if (outputs := self._system(share).outputs) is None:
                return True
            errors = rms(evaluate(outputs, test.x) - test.y, 0)
            return bool(np.all(errors <= self._tolerance * rms(self._samples.y, 0)))

        shares = LADDER[(self._finest < LADDER) & (FIELD_SHARE * self._tolerance >= LADDER)]
        return self._system([*shares, self._finest][bisect_left(shares, True, key=is_enough)])


def _outputs(timing: Any, gauges: int) -> Map:
    """From the readings at all times."""
    times, count = timing.shares.shape
    if not gauges:
        return chain()
    sums = np.zeros((times, gauges, count))
    sums[:, timing.gauges, np.arange(count)] = timing.shares
    linear = Linear(sums.reshape(-1, count))
    if not timing.peaks:
        return linear
    peaks = [
        chain(
            Linear.selecting(
                gauges * np.arange(first, times) + timing.gauges[peak], times * gauges
            ),
            Highest(),
        )
        for peak, first in timing.peaks.items()
    ]
    placing = np.vstack([np.eye(count), np.eye(count)[[*timing.peaks]]])
    return chain(Join((linear, *peaks)), Linear(placing))
