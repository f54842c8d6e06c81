"""Sequential Monte Carlo: particles of the prior are weighted, resampled and moved, in stages."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from ...arrays import Array
from ...data.laws import normal
from ..scatter import Progress
from ..tails.proposal import effective_count, resampled
from .likelihood import Explanation, Likelihood
from .moves import GaussNewton, Hamiltonian, Hop, Move, Tempered, moved

ISLANDS = 16  # never exchange particles, so that their differences show the sampler's error
KEPT_SHARE = 0.5  # of the particles' effective count, through each stage's weights
PROBES, CURVATURE_POINTS, MOST_TUNINGS = 48, 24, 6
LONG_JUMP = 0.5  # a mean square, in variances: past it, no other kind of move is worth a trial
MOST_MOVES, MOST_LAST_MOVES = 8, 30
FEW_INPUTS = 10  # with more, hardly a hop between modes is taken
HOPS, LAST_HOPS = 2, 16
FORGOTTEN = 0.3  # the correlation with the start at which moves may stop
SLOWING = 1.03  # or the growth in one move of the squared distance from it
UNLIKELY = 0.0027  # the chance of missing by three standard deviations
HOPELESS = 5  # times the χ² that is so unlikely: by then the particles are at the nearest miss
MOST_STAGES = 300


@dataclass(frozen=True)
class Population:
    """The particles, island by island, at the `power` of the likelihood that was reached.

    Unless the measurements `can_be_met`, that power may be under 1: as if their noise were larger.
    """

    particles: Explanation
    power: float
    can_be_met: bool
    mover: Mover

    def multiplied(self, generations: int, progress: Progress) -> Population:
        """Thoroughly mixed, and with the places that each particle then goes on to.

        Those cost far less than its way here. A population that only scouts is spared all this.
        """
        found = [self.mover.mixed(self.particles, self.power, is_last=self.power == 1)]
        for i in range(1, generations):
            progress(i / generations)
            found.append(self.mover.mixed(found[-1], self.power, is_last=False))
        parts = (np.stack(part, axis=1) for part in zip(*found, strict=True))
        return replace(self, particles=Explanation(*(p.reshape(-1, *p.shape[2:]) for p in parts)))


def tempered(
    likelihood: Likelihood, prior: Array, rng: Generator, progress: Progress
) -> Population:
    """From draws of the `prior`, in the space of normals, to draws of the posterior."""
    particles, power = likelihood.at(prior), 0.0
    mover = Mover(likelihood, np.maximum(1 / prior.var(axis=0), 1.0), rng)
    most_misfit = normal.radius(likelihood.freedom, UNLIKELY) ** 2
    first_power = None
    for _ in range(MOST_STAGES):
        rise = _rise(particles.log_likelihood, 1 - power)
        particles = _resampled(particles, rise, rng)
        power = 1.0 if rise == 1 - power else power + rise
        particles = mover.mixed(particles, power, is_last=False)
        first_power = first_power or power
        progress(1 - np.log(power) / (np.log(first_power) or 1.0))
        misfit = power * likelihood.chi_square(particles.gaps).min()
        if power == 1 or misfit > HOPELESS * most_misfit:
            return Population(particles, power, bool(misfit <= most_misfit), mover)
    raise ValueError(
        f"the measurements are too sharp to follow in {MOST_STAGES} stages. Give their noise."
    )


def _weights(log_likelihood: Array, rise: float) -> Array:
    return np.asarray(np.exp(rise * (log_likelihood - log_likelihood.max())))


def _rise(log_likelihood: Array, most: float) -> float:
    """The largest rise of the power that keeps enough of the particles, by bisection."""
    wanted = KEPT_SHARE * np.isfinite(log_likelihood).sum()
    if effective_count(_weights(log_likelihood, most)) >= wanted:
        return most
    low, high = np.log(most) - 100, np.log(most)
    for _ in range(20):
        is_enough = effective_count(_weights(log_likelihood, np.exp((low + high) / 2))) >= wanted
        low, high = ((low + high) / 2, high) if is_enough else (low, (low + high) / 2)
    return float(np.exp(low))


def _resampled(particles: Explanation, rise: float, rng: Generator) -> Explanation:
    chosen = []
    for island in np.split(np.arange(len(particles.normals)), ISLANDS):
        log_likelihood = particles.log_likelihood[island]
        if not np.isfinite(log_likelihood).any():
            raise ValueError(
                "solves fail, or may fail, nearly everywhere within these bounds, so there may be "
                "no solution. Narrow the inputs' ranges to where they succeed."
            )
        chosen.append(resampled(island, _weights(log_likelihood, rise), len(island), rng))
    return particles.rows(np.concatenate(chosen))


class Mover:
    """At each stage a few particles try the kinds of move. All then take the one that goes
    farthest for its cost.
    """

    def __init__(self, likelihood: Likelihood, prior_precisions: Array, rng: Generator) -> None:
        self._likelihood, self._prior_precisions, self._rng = likelihood, prior_precisions, rng
        self._steps = {Hamiltonian: 0.7, GaussNewton: 0.5}
        self._move_power = 0.0

    def mixed(self, particles: Explanation, power: float, is_last: bool) -> Explanation:
        """Moved until they have forgotten where they started, or get no farther from there."""
        target = Tempered(self._likelihood, power)
        if self._likelihood.size <= FEW_INPUTS:
            hop = Hop(target, particles.normals)
            for _ in range(LAST_HOPS if is_last else HOPS):
                particles = moved(target, hop, particles, 1.0, self._rng)[0]
        if power != self._move_power:
            self._move, self._move_power = self._best_move(target, particles), power
        move, start, distance = self._move, particles, 0.0
        for _ in range(MOST_LAST_MOVES if is_last else MOST_MOVES):
            particles = self._moved(target, move, particles)
            # Only the likelihood decides the next stage's weights.
            memory = _correlations(start.log_likelihood[:, None], particles.log_likelihood[:, None])
            by_input = _correlations(start.normals, particles.normals)
            earlier, distance = distance, 1 - by_input.max()
            has_spread = distance > 1 - FORGOTTEN or distance < SLOWING * earlier
            if memory < FORGOTTEN and (has_spread or not is_last):
                break
        return particles

    def _moved(self, target: Tempered, move: Move, points: Explanation) -> Explanation:
        kind = type(move)
        points, self._steps[kind] = moved(target, move, points, self._steps[kind], self._rng)
        return points

    def _best_move(self, target: Tempered, particles: Explanation) -> Move:
        probes = particles.rows(self._rng.permutation(len(particles.normals))[:PROBES])
        scale = particles.normals.std(axis=0) + 1e-300

        def pace(move: Move) -> float:
            for _ in range(MOST_TUNINGS):
                step = self._steps[type(move)]
                jumps = (self._moved(target, move, probes).normals - probes.normals) / scale
                if self._steps[type(move)] > step / 1.5:
                    break
            return float(np.mean(jumps**2) / move.cost(step))

        usual = Hamiltonian(target, probes.rows(slice(CURVATURE_POINTS)), self._prior_precisions)
        usual_pace = pace(usual)
        if usual_pace * usual.cost(self._steps[Hamiltonian]) > LONG_JUMP:
            return usual
        return local if pace(local := GaussNewton(target)) > usual_pace else usual


def _correlations(before: Array, after: Array) -> Array:
    """Of each column."""
    before, after = before - before.mean(axis=0), after - after.mean(axis=0)
    sizes = np.linalg.norm(before, axis=0) * np.linalg.norm(after, axis=0)
    return np.asarray(np.sum(before * after, axis=0) / (sizes + 1e-300))
