"""Empirical interpolation: a few functions of the parameters, in which a problem is nearly linear.

The problem's coefficients are computed at many points for many parameters. Their leading modes
can be told from a few of those points, and the modes' amounts are the weights θ. Whatever is
assembled from the coefficients is then fitted as a sum of fixed terms, each times a weight.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import qr, solve_triangular

from ..arrays import Array, Indices
from ..evaluation import evaluate
from ..maps.base import Map
from ..maps.compose import Chain, Join, Linear, chain
from .recorded import formula_at
from .snapshots import FINEST, mixed, principal

CONSTANT = 1e-11  # of a coefficient: if it varies by less, that is rounding
NUDGE, NOISE = 1e-13, 1e-6  # so small a change of the parameters may cause this share of a spread
SPARE_POINTS = 0.5  # for each mode: with them a least-squares fit is nearly as good as all points
ASSEMBLIES_A_TERM, SPARE_ASSEMBLIES = 2.5, 60
ASSEMBLIES_A_BLOCK = 32

type Draws = Callable[[int], Array]  # so many rows of parameters, new ones at each call


class Survey:
    """The coefficients at all their points, for `count` draws; and the `sizes` of their modes."""

    def __init__(self, coefficients: Sequence[Any], draws: Draws, count: int) -> None:
        self._traces, z = [each.trace for each in coefficients], draws(count)
        sizes = [len(trace.sources[0][0]) for trace in self._traces]
        formulas = [
            formula_at(t, np.arange(size)) for t, size in zip(self._traces, sizes, strict=True)
        ]
        with np.errstate(all="ignore"):
            values, nudged = (
                np.hstack([z[:, :0], *(evaluate(formula, each) for formula in formulas)])
                for each in (z, z * (1 + NUDGE))
            )
            noise = np.fmax.reduce(np.abs(nudged - values), axis=0)
        is_usable = np.isfinite(values).mean(axis=0) > 0.5
        values = np.where(is_usable, values, 0.0)[np.isfinite(values[:, is_usable]).all(axis=1)]
        self._mean, spread = values.mean(axis=0), values.std(axis=0)
        # Terms that cancel leave rounding, which would pass for a coefficient of its own.
        is_smooth = noise < NOISE * spread
        (self._varying,) = np.nonzero(is_smooth & (spread > CONSTANT * np.abs(self._mean)))
        self._starts = np.cumsum([0, *sizes])
        integral = np.repeat(np.arange(len(sizes)), sizes)[self._varying]
        importance = np.array([each.importance for each in coefficients])[integral]
        self._factors = (
            importance / np.sqrt(np.bincount(integral)[integral]) / spread[self._varying]
        )
        self._scaled = (values - self._mean)[:, self._varying] * self._factors
        self.sizes, self._mixtures = principal(lambda: iter([self._scaled]))

    def amounts(self, count: int) -> Map:
        """From the parameters to the amounts of so many leading modes, by way of few points."""
        modes = mixed(lambda: iter([self._scaled]), self._mixtures[:count])
        chosen = qr(modes, mode="r", pivoting=True)[1][:count]
        others = np.setdiff1d(np.arange(modes.shape[1]), chosen)
        spare = np.random.default_rng(0).permutation(others)[: int(SPARE_POINTS * count)]
        chosen = np.sort(np.concatenate([chosen, spare]))
        columns = self._varying[chosen]
        formulas = tuple(
            formula_at(trace, own - start)
            for trace, start, end in zip(self._traces, self._starts, self._starts[1:], strict=False)
            if len(own := columns[(start <= columns) & (columns < end)])
        )
        matrix = self._factors[chosen, None] * np.linalg.pinv(modes[:, chosen])
        return chain(Join(formulas), Linear(matrix, -self._mean[columns] @ matrix))


class Interpolant(NamedTuple):
    """assemble(z) ≈ weights(z) @ terms. With only the first few terms, it is their best fit.

    The first `exact` weights stand for a constant and for chosen parameters.
    """

    features: Map
    mixing: Linear
    terms: Array
    exact: int

    @classmethod
    def of(
        cls,
        assemble: Callable[[Array], Array],
        survey: Survey,
        count: int,
        draws: Draws,
        parameters: Indices,
    ) -> Interpolant:
        """With `count` modes of the coefficients, after these `parameters` themselves."""
        z = draws(int(ASSEMBLIES_A_TERM * (count + len(parameters))) + SPARE_ASSEMBLIES)
        own = Linear.selecting(parameters, z.shape[1])
        features = Join((own, survey.amounts(count))) if count else own
        with np.errstate(all="ignore"):
            values = evaluate(features, z)
        z, values = (each[np.isfinite(values).all(axis=1)] for each in (z, values))
        mean = values.mean(axis=0)
        columns = np.column_stack([np.ones(len(z)), values - mean])
        # A parameter that is itself a coefficient would count twice.
        triangle = np.abs(np.linalg.qr(columns, mode="r").diagonal())
        sizes = np.linalg.norm(columns, axis=0) + FINEST * np.sqrt(len(z)) * np.append(0, abs(mean))
        (kept,) = np.nonzero(triangle > FINEST * sizes)
        orthonormal, triangle = np.linalg.qr(columns[:, kept])
        matrix = np.zeros((columns.shape[1], len(kept)))
        matrix[kept] = solve_triangular(triangle, np.eye(len(kept)))
        batches = np.array_split(z, -(-len(z) // ASSEMBLIES_A_BLOCK))
        terms = mixed(
            lambda: (np.array([*map(assemble, batch)]) for batch in batches), orthonormal.T
        )
        mixing = Linear(matrix[1:], matrix[0] - mean @ matrix[1:])
        return cls(features, mixing, terms, int(np.sum(kept <= len(parameters))))

    def weights(self, count: int | None = None) -> Chain:
        """The first so many."""
        matrix, offset = self.mixing.matrix[:, :count], self.mixing.offset[:count]
        return chain(self.features, Linear(np.ascontiguousarray(matrix), offset))
