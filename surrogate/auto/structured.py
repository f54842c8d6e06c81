"""The cheap entrants: polynomial features, which win by orders of magnitude where they fit."""

from collections.abc import Iterator

import numpy as np

from ..arrays import Array
from ..coordinates import transformed
from ..losses import input_space_loss
from ..maps.compose import chain
from ..methods.base import TwoStep, unit_gradients
from ..methods.polynomial import Eigen
from ..methods.tree import Tree
from ..profiles import PolynomialProfile
from ..samples import Samples
from .entry import Entry, Track

MOST_TERMS = 1200
MOST_ROWS = 2000
# Past this share of unexplained gradient, a polynomial feature has never won.
HOPELESS = 0.02


def structured_entries(track: Track) -> Iterator[Entry]:
    if len(track.data.complete) < 10:
        return
    for label, coordinates in track.coordinates.items():
        rows = np.arange(0, len(track.data), -(-len(track.data) // MOST_ROWS))
        data = coordinates.applied(track.data[rows])
        marginals = None if track.marginals is None else coordinates.inputs(track.marginals)
        for method in _promising(data, marginals, track):
            # The features do not depend on how the output is bent, but the profile does.
            unbent = transformed(track.data[rows], coordinates.inputs, chain())
            versions = [(data, coordinates.restore)] + [(unbent, chain())] * bool(coordinates.output_bend)
            for version, restore in versions:
                (fit,) = method.train([version], marginals, track.context)
                held_out = np.full_like(track.data.y, np.nan)
                held_out[rows] = restore(fit.held_out)
                features, profile = chain(coordinates.inputs, fit.features.map), chain(fit.profile, restore)
                yield Entry(f"{_describe(method)} in {label} coordinates", features, profile, held_out)


def _describe(method: TwoStep) -> str:
    if isinstance(method, Eigen):
        return f"{method.basis} polynomial of degree {method.degree}"
    return "tree of polynomials"


def _promising(data: Samples, marginals: Array | None, track: Track) -> list[TwoStep]:
    """The settings that best explain held-out gradients, which is far cheaper than a whole fit."""
    whole = data[data.complete]
    held = whole.folds(5, track.context.rng) == 0
    train, test = whole[~held], whole[held]
    count, d = train.x.shape
    room = min(MOST_TERMS, 0.7 * count * max(d - 1, 1))

    def loss(method: TwoStep) -> float:
        g = method.learn(train, marginals, track.context).map
        return float(input_space_loss(g, test.x, unit_gradients(test)))

    def best(features: int) -> tuple[float, TwoStep]:
        found: tuple[float, TwoStep] = (np.inf, Eigen())
        ladders = {
            "additive": {p: d * p for p in (1, 2, 3, 5, 8, 11, 14, 17)},
            "total-degree": {2: d * (d + 3) / 2, 3: d * (d * d + 6 * d + 11) / 6},
        }
        for basis, ladder in ladders.items():
            misses = 0
            for degree in (p for p, terms in ladder.items() if terms * features**2 <= room):
                settings = {"basis": basis, "degree": degree, "n_features": features}
                method = Eigen.model_validate(settings | {"iterations": 3 * features})
                # A larger basis has to earn its place.
                if (value := loss(method)) < 0.8 * found[0]:
                    found, misses = (value, method), 0
                elif (misses := misses + 1) == 2:
                    break
                if found[0] < 1e-16:
                    return found
        return found

    chosen = [best(1)]
    if chosen[0][0] > 1e-8 and d > 3 and (pair := best(2))[0] < 0.01 * chosen[0][0]:
        chosen.append(pair)
    if chosen[-1][0] > 1e-8 and 2 < d <= track.budget.tree_inputs and data.y.shape[1] == 1:
        tree = Tree(profile=PolynomialProfile(), validation=2)
        if (value := loss(tree)) < 0.1 * chosen[0][0]:
            chosen.append((value, tree))
    return [method for value, method in chosen if value < HOPELESS]
