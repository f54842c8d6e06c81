"""Each input's fair share of an output's variance, which holds for dependent inputs too."""

from dataclasses import dataclass

import numpy as np

from ..arrays import Array, Indices, Mask
from ..data.designs import unit_design
from ..data.laws import normal
from ..data.laws.dependence import Mixture
from ..model import Surrogate
from ..trust.failures import failure_share, require_solvable, solvable
from .scatter import Progress, part_of, unwatched
from .sensitivity import SCRAMBLES, with_interval

PREDICTIONS, FEWEST_POINTS = 2**18, 8192  # few inputs can afford more points
ORDERS = 64  # of the inputs, in each scramble
MOST_DEPENDENT = 300  # inputs in one group; the work grows with the fourth power


@dataclass(frozen=True)
class ShapleyEffects:
    """`effects` is (outputs, inputs), and each row sums to 1.

    The 95 % `interval`, (2, outputs, inputs), covers the sampling of the surrogate. Its own error,
    `surrogate_error` (RL2 in per cent), comes on top. The `failure_share` of the law is left out.
    """

    effects: Array
    interval: Array
    surrogate_error: Array
    failure_share: float


def shapley_effects(
    model: Surrogate, count: int | None = None, seed: int = 0, *, progress: Progress = unwatched
) -> ShapleyEffects:
    """The variance that learning an input removes, as a mean over the orders of learning them.

    It takes `count` · (d + 1) predictions. The estimator is Goda's (2021), with conditional draws.

    >>> from gradfold.surrogate import ActiveSubspace, Normal, Samples, fit
    >>> x = Normal(dim=2).sample(30)
    >>> samples = Samples(x, x @ [1.0, 2.0], np.tile([1.0, 2.0], (30, 1)))
    >>> shapley_effects(fit(samples, ActiveSubspace(), inputs=Normal(dim=2))).effects.round(2)
    array([[0.2, 0.8]])
    """
    if count is None:
        count = max(FEWEST_POINTS, 2 ** int(np.log2(PREDICTIONS / (len(model.input_names) + 1))))
        count = model.affordable(count, len(model.input_names) + 1)
    if count < 64:
        raise ValueError(f"count is {count}, expected at least 64.")
    for mixture in model.law.dependence.mixtures:
        if len(mixture.columns) > MOST_DEPENDENT:
            raise ValueError(
                f"{len(mixture.columns)} inputs depend on each other, and Shapley effects take at "
                f"most {MOST_DEPENDENT}. Describe them by fewer, independent modes."
            )
    estimates = [
        _effects(model, count // SCRAMBLES, (seed, i), part_of(progress, i, SCRAMBLES))
        for i in range(SCRAMBLES)
    ]
    effects, interval = with_interval(np.array(estimates))
    return ShapleyEffects(effects, interval, model.expected_error, failure_share(model))


def _effects(model: Surrogate, count: int, seed: tuple[int, int], progress: Progress) -> Array:
    """Each point's twin learns its inputs one by one, and draws the others given those."""
    law, dependence = model.law, model.law.dependence
    size, inputs = dependence.normals, len(law)
    # Neighbouring dimensions of a Sobol sequence are the best spread.
    normals = normal.quantile(unit_design("sobol", count, 2 * size, seed))
    target, twin_normals = dependence.scores(normals[:, ::2]), normals[:, 1::2]
    twin, turns = dependence.scores(twin_normals), _turns(inputs, count, seed)

    def predicted(scores: Array) -> tuple[Array, Mask]:
        return model.values(x := law.from_scores(scores)), solvable(model, x)

    (goal, goal_solves), (before, solved_before) = predicted(target), predicted(twin)
    gains, counts = np.zeros((inputs, goal.shape[1])), np.zeros(inputs)
    for turn in range(inputs):
        progress(turn / inputs)
        learned, is_known = np.argmax(turns == turn, axis=1), turns <= turn
        twin = np.where(is_known, target, twin)
        for mixture, selector in zip(
            dependence.mixtures, dependence.selectors(twin_normals), strict=True
        ):
            rows = np.flatnonzero(np.isin(learned, mixture.columns))
            own = np.ix_(rows, mixture.columns)
            twin[own] = _given(
                mixture, is_known[own], target[own], twin_normals[own], selector[rows]
            )
        after, solved_after = predicted(twin)
        counted = goal_solves & solved_before & solved_after
        # Half of the squared gap to the goal is the variance that is left.
        gain = ((before - goal) ** 2 - (after - goal) ** 2) / 2
        np.add.at(gains, learned[counted], gain[counted])
        np.add.at(counts, learned[counted], 1)
        before, solved_before = after, solved_after
    require_solvable(int(counts.min()), 1, count)
    gains /= counts[:, None]
    return np.asarray((gains / (gains.sum(axis=0) + 1e-300)).T)


def _turns(inputs: int, count: int, seed: tuple[int, int]) -> Indices:
    """(count, inputs): when each is learned. Every order has its reverse, and a run of points."""
    ranks = unit_design("sobol", ORDERS // 2, inputs, (*seed, 1)).argsort(axis=1).argsort(axis=1)
    orders = np.stack([ranks, inputs - 1 - ranks], axis=1).reshape(ORDERS, inputs)
    return np.asarray(orders[np.arange(count) * min(ORDERS, count) // count])


def _given(
    mixture: Mixture, is_known: Mask, target: Array, normals: Array, selector: Array
) -> Array:
    """The target's scores where they are known, and elsewhere draws given those."""
    scores = target.copy()
    patterns, which = np.unique(is_known, axis=0, return_inverse=True)
    for i, known in enumerate(patterns):
        if not known.all():
            rows = np.flatnonzero(which == i)
            rest = mixture.given(known, target[rows][:, known])
            components = rest.components(selector[rows])
            scores[np.ix_(rows, ~known)] = rest.scores(normals[rows][:, ~known], components)
    return scores
