"""Where the next solves would help most."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array, Indices
from ..calibration import nearest_distance
from ..maps.base import Map, member
from ..maps.compose import Chain, Join, Mean, chain
from ..maps.network import Network
from ..model import Surrogate, evaluate

# Past these, an optimal design costs more than it is likely to save.
MOST_DESIGNED_POINTS, MOST_DESIGNED_INPUTS = 200, 50


def suggest(
    model: Surrogate, count: int, *, known: ArrayLike | None = None, seed: int = 0
) -> Array:
    """`count` new points, (count, d). `known` lists any that were tried since the fit.

    Candidates are drawn from the input laws, so they lie where errors count. If the model has
    an ensemble of networks, those are taken that would most reduce its mean variance; otherwise,
    those where it is steep and far from data.
    """
    if not 1 <= count <= 10_000:
        raise ValueError(f"count is {count}, expected 1 to 10,000.")
    assert model.calibration is not None
    anchors = model.calibration.anchors
    if known is not None:
        tried = model.input_map(model.checked(known, extrapolate=True))
        anchors = np.vstack([anchors, tried[_distances(tried, anchors) > 1e-6]])

    def draw(each: int) -> Array:
        return model.law.sample(each * max(count, 40), (seed, len(anchors)), "random")

    affordable = count <= MOST_DESIGNED_POINTS and anchors.shape[1] <= MOST_DESIGNED_INPUTS
    ensembles = [*_ensembles(model.feature_map, Chain())] if affordable else []
    candidates = draw(20 if ensembles else 4)
    if not ensembles:
        return np.asarray(candidates[_remote_and_steep(model, candidates, anchors, count)])
    points, chosen = model.input_map(candidates), np.zeros(0, dtype=int)
    for (front, networks), share in zip(
        ensembles, np.array_split(range(count), len(ensembles)), strict=True
    ):
        # What a unit of the networks' output is worth in the model's, at each candidate.
        slopes = evaluate(
            chain(front, networks), points, lambda f, x: f.jacobian(x)[1].swapaxes(0, 1)
        )
        worth = np.linalg.norm(
            model.steepness(candidates) / (model.calibration.spread + 1e-300), axis=1
        )
        worth /= np.linalg.norm(slopes, axis=(1, 2)) + 1e-12
        units = (_hidden_units(networks, front(part)) for part in (anchors, points))
        chosen = _least_variance(next(units), next(units), worth, len(share), chosen)
    return np.asarray(candidates[chosen])


def _distances(points: Array, anchors: Array) -> Array:
    parts = np.array_split(points, 1 + len(points) // 256)
    return np.concatenate([nearest_distance(part, anchors) for part in parts])


def _remote_and_steep(model: Surrogate, candidates: Array, anchors: Array, count: int) -> list[int]:
    assert model.calibration is not None
    points = model.input_map(candidates)
    steepness = np.hypot(1, model.steepness(candidates) / model.calibration.slope_floor)
    # Outputs count by how wrong they are.
    weight = np.linalg.norm(steepness * (model.expected_error + 1e-100), axis=1)
    distance, chosen = _distances(points, anchors), []
    for _ in range(count):
        chosen.append(int(np.argmax(weight * distance**2)))
        distance = np.minimum(distance, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return chosen


def _ensembles(inner: Map, front: Map) -> Iterator[tuple[Map, Mean]]:
    """Each mean of networks within a map, with the map that leads up to it."""
    if isinstance(inner, Mean):
        yield front, inner
    for part in inner.parts if isinstance(inner, Join) else ():
        yield from _ensembles(part, front)
    for i, step in enumerate(inner.steps if isinstance(inner, Chain) else ()):
        yield from _ensembles(step, chain(front, *chain(inner).steps[:i]))


def _hidden_units(ensemble: Mean, z: Array) -> Array:
    """The values, then the gradients, of the units that carry most: (n, 1 + d, units)."""
    batch, found = chain(ensemble.inner).steps[0], []
    assert isinstance(batch, Network)
    for network in (member(batch, i) for i in range(min(4, len(batch.weights[0])))):
        for depth, onward in enumerate(network.weights[1:], start=1):
            strongest = np.eye(len(onward))[:, np.argsort(-np.linalg.norm(onward, axis=1))[:48]]
            weights, biases = (*network.weights[:depth], strongest), (*network.biases[:depth], 0.0)
            units = Network(weights, biases, network.activation)
            gradients = evaluate(units, z, lambda f, x: f.jacobian(x)[1].transpose(1, 2, 0))
            found.append(np.concatenate([units(z)[:, None], gradients], axis=1))
    return np.concatenate(found, axis=2)


def _least_variance(
    seen: Array, candidates: Array, worth: Array, count: int, chosen: Indices
) -> Indices:
    """Greedy A-optimal design for a linear model on the units, which observes gradients too."""
    rows = np.vstack([*seen, *candidates[chosen]])
    covariance = np.linalg.inv(rows.T @ rows + 1e-2 * np.eye(rows.shape[1]))
    targets, noise = candidates[:, 0] * worth[:, None], np.eye(seen.shape[1])
    interest, total = targets.T @ targets, len(chosen) + count
    while len(chosen) < total:
        flat = candidates.reshape(-1, len(covariance)) @ covariance
        reach, effect = (part.reshape(candidates.shape) for part in (flat, flat @ interest))
        gains = np.einsum(
            "nii->n", np.linalg.solve(reach @ candidates.mT + noise, effect @ reach.mT)
        )
        gains[chosen] = -np.inf
        # Several at a time: the best few are seldom alike.
        best = np.argsort(-gains)[: min(1 + count // 12, total - len(chosen))]
        for rows in candidates[best]:
            pull = rows @ covariance
            covariance = covariance - pull.T @ np.linalg.solve(pull @ rows.T + noise, pull)
        chosen = np.append(chosen, best)
    return chosen
