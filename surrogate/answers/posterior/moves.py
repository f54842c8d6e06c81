"""Markov moves that keep a tempered posterior: the normal law times a power of the likelihood."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.random import Generator

from ...arrays import Array, merged
from .likelihood import Explanation, Likelihood

TRAJECTORY, MOST_LEAPS = 1.5, 16  # a quarter period takes a normal law to an independent point
JITTER = (0.4, 1.3)  # on each particle's step, as parts of the posterior differ in stiffness


@dataclass(frozen=True)
class Tempered:
    """The law to keep. The likelihood has this `power`, from 0 to 1."""

    likelihood: Likelihood
    power: float

    def log_density(self, points: Explanation) -> Array:
        """But for a constant."""
        return np.asarray(self.power * points.log_likelihood - np.sum(points.normals**2, 1) / 2)

    def whitened_jacobians(self, points: Explanation) -> Array:
        """J, such that I + JᵀJ is the Gauss–Newton curvature at each point."""
        jacobians = self.likelihood.jacobians(points.normals, points.gaps)
        return np.asarray(np.sqrt(self.power * points.precisions)[..., None] * jacobians)


class Move(Protocol):
    """`step` is at most 1, and suits the law if about `acceptance` of the proposals are taken."""

    acceptance: float

    def cost(self, step: float) -> float:
        """In gradients of the likelihood."""

    def proposed(
        self, points: Explanation, step: float, rng: Generator
    ) -> tuple[Explanation, Array]:
        """New points, and the logarithm of how much likelier the way back is than the way there."""


def moved(
    target: Tempered, move: Move, points: Explanation, step: float, rng: Generator
) -> tuple[Explanation, float]:
    """By Metropolis's rule; with the step to take next."""
    with np.errstate(all="ignore"):  # a proposal that overflows is not taken
        new, log_ratio = move.proposed(points, step, rng)
        log_odds = target.log_density(new) - target.log_density(points) + log_ratio
    is_taken = np.log(rng.random(len(log_odds))) < log_odds
    next_step = step * np.exp(2 * (is_taken.mean() - move.acceptance))
    return new.where(is_taken, points), min(next_step, 1.0)


class Hamiltonian:
    """Leapfrog trajectories, scaled by the mean curvature. They suit many inputs."""

    acceptance = 0.7

    def __init__(self, target: Tempered, sample: Explanation, prior_precisions: Array) -> None:
        self._target = target
        jacobians = merged(target.whitened_jacobians(sample))
        curvature = np.diag(prior_precisions) + jacobians.T @ jacobians / len(sample.normals)
        stiffnesses, axes = np.linalg.eigh(curvature)
        self._root = axes / np.sqrt(np.maximum(stiffnesses, 1.0))

    def cost(self, step: float) -> float:
        """A gradient for each leap, and one to start."""
        return min(np.ceil(TRAJECTORY / step), MOST_LEAPS) + 1

    def _force(self, normals: Array) -> Array:
        slopes = self._target.power * self._target.likelihood.slopes(normals) - normals
        return np.asarray(slopes @ self._root)

    def proposed(
        self, points: Explanation, step: float, rng: Generator
    ) -> tuple[Explanation, Array]:
        """The ends of the trajectories, and the kinetic energy that each has lost."""
        normals = points.normals
        steps = step * rng.uniform(*JITTER, size=(len(normals), 1))
        momenta = first = rng.normal(size=normals.shape)
        force = self._force(normals)
        for _ in range(int(self.cost(step)) - 1):
            momenta = momenta + steps / 2 * force
            normals = np.clip(normals + steps * momenta @ self._root.T, -1e3, 1e3)
            force = self._force(normals)
            momenta = momenta + steps / 2 * force
        return self._target.likelihood.at(normals), np.sum(first**2 - momenta**2, axis=1) / 2


class Hop:
    """By the difference between two other particles, which can carry one from mode to mode."""

    acceptance = 0.0

    def __init__(self, target: Tempered, others: Array) -> None:
        self._likelihood, self._others = target.likelihood, others

    def cost(self, step: float) -> float:
        """One prediction."""
        return 0.5

    def proposed(
        self, points: Explanation, step: float, rng: Generator
    ) -> tuple[Explanation, Array]:
        """The way back is just as likely."""
        first, second = rng.choice(self._others, (2, len(points.normals)))
        return self._likelihood.at(points.normals + first - second), np.zeros(len(first))


class GaussNewton:
    """Langevin steps, scaled by each point's own curvature. They follow a thin, bent ridge.

    The curvature is I / step² + JᵀJ, so a small step is short along the ridge but not across it.
    """

    acceptance = 0.4

    def __init__(self, target: Tempered) -> None:
        self._target, size = target, target.likelihood.size
        self._time = min(1.0, 1.6 / size ** (1 / 3))

    def cost(self, step: float) -> float:
        """Two Jacobians."""
        likelihood = self._target.likelihood
        return 2 * min(likelihood.size, len(likelihood.readings.means))

    def proposed(
        self, points: Explanation, step: float, rng: Generator
    ) -> tuple[Explanation, Array]:
        """A draw from each point's local normal law."""
        steps = step * rng.uniform(*JITTER, size=(len(points.normals), 1))
        here = _LocalLaw(self._target, points, steps, self._time)
        new = self._target.likelihood.at(here.draw(rng))
        there = _LocalLaw(self._target, new, steps, self._time)
        return new, there.log_density(points.normals) - here.log_density(new.normals)


class _LocalLaw:
    """Normal, with the covariance time · steps² · (I + JᵀJ)⁻¹, where J includes the steps."""

    def __init__(self, target: Tempered, points: Explanation, steps: Array, time: float) -> None:
        jacobians = target.whitened_jacobians(points)
        gaps = np.sqrt(target.power * points.precisions) * points.gaps
        uphill = -np.einsum("nr,nrd->nd", gaps, jacobians) - points.normals
        _, singular, self._axes = np.linalg.svd(steps[..., None] * jacobians, full_matrices=False)
        self._stiffness, self._scale = 1 + singular**2, np.sqrt(time) * steps
        self._mean = points.normals + self._scale**2 / 2 * self._powered(uphill, -1)

    def _powered(self, vectors: Array, power: float) -> Array:
        """Times this power of I + JᵀJ."""
        along = np.einsum("nrd,nd->nr", self._axes, vectors) * (self._stiffness**power - 1)
        return np.asarray(vectors + np.einsum("nr,nrd->nd", along, self._axes))

    def draw(self, rng: Generator) -> Array:
        noise = self._powered(rng.normal(size=self._mean.shape), -0.5)
        return np.asarray(self._mean + self._scale * noise)

    def log_density(self, normals: Array) -> Array:
        whitened = self._powered((normals - self._mean) / self._scale, 0.5)
        return np.asarray(np.log(self._stiffness).sum(axis=1) - np.sum(whitened**2, axis=1)) / 2
