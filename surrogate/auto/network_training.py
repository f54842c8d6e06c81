"""Trains a batch of networks on values and gradients. Each is the h of the paper's equation 24."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Array, Tensor, functions_for, rms
from ..data.samples import Samples
from ..maps.base import Map, batch_of
from ..maps.compose import Chain, Linear, chain
from ..maps.network import Network, SoftMaximum
from ..methods.subspace import principal_directions
from ..training.optimiser import MOST_BATCH_ROWS, Schedule, Training
from .candidate import TrainingData
from .transforms.family import Coordinates

# Wider layers fit more, and cost more at every step and every prediction.
FIRST_WIDTH, SECOND_WIDTH = 96, 48
LEARNING_RATE = 0.04
MANY_ROWS = 1500  # from here on the second layer is twice as wide, and the learning rate half
BATCHES_AN_EPOCH, SMALLEST_BATCH, STEP_GROWTH = 8, 256, 0.3
PARTS = 10  # of a sum whose logarithm is learned; more follow a sum of more terms, at more cost
PENALTY_DIVISOR_FOR_VALUES = 10  # without gradients there is less misfit to set against penalties
MISFIT_SMOOTHING, WEIGHT_SMOOTHING = 1e-10, 1e-5  # round off |·| at 0, where it has no derivative

# Each active direction is scaled by this power of its eigenvalue: at 0 all would count alike, and
# at 0.5 in proportion to their slopes. Those scaled to almost nothing are dropped.
ROTATION_POWER, LEAST_SCALE, MOST_DIRECTIONS = 0.25, 1e-2, 64
SPARE_ROWS = 5  # beyond the number of inputs, so that no direction looks flat for lack of rows
FLAT = 1e-5  # of the mean variance of the gradient: along such a direction it counts as constant


class Hyperparameters(NamedTuple):
    """loss = log(value_weight · value misfit + gradient misfit) + penalties / samples"""

    description: str = ""  # for a model's notes: how these differ from the default
    value_weight: float = 0.4
    decay: float = 0.2  # on all squared weights
    sparsity: float = 1.5  # on the first layer's absolute weights: few inputs to each unit
    gain: float = 1.0  # on the inputs
    rotated: bool = False  # onto the active directions


DEFAULT = Hyperparameters()
SMOOTH = Hyperparameters("extra smoothing", decay=1.0)
ALTERNATIVES = (
    SMOOTH,
    Hyperparameters("little smoothing", decay=0.05, sparsity=0.1, gain=2.0),
    Hyperparameters("more weight on the values", value_weight=30.0, decay=2.0, sparsity=0.3),
    Hyperparameters("the inputs rotated to the steepest directions", sparsity=0.5, rotated=True),
)
# Tried only if more weight on the values helps, or if the trial runs leave much unexplained.
FOR_NOISE = (
    Hyperparameters("little weight on the gradients", value_weight=1000.0, decay=1.0, sparsity=1.0),
    Hyperparameters("strong smoothing", value_weight=0.1, decay=1.0, sparsity=4.0),
)


class _Projection(NamedTuple):
    """What the gradients show before any training."""

    matrix: Array | None  # goes before the networks
    known_slopes: Array  # (inputs, outputs): the linear part, which the networks need not learn

    def folded_into(self, networks: Network, members: int) -> Network:
        """The same function with no separate first step, so that predictions skip it."""
        if self.matrix is None:
            return networks
        first, *others = networks.weights
        skip = np.zeros((members, 1, networks.weights[-1].shape[-1])) + self.known_slopes
        if networks.skip is not None:
            skip = skip + self.matrix @ networks.skip
        return replace(networks, weights=(self.matrix @ first, *others), skip=skip)


@dataclass(frozen=True)
class NetworkSetup:
    """The coordinates that networks learn in, and their hyperparameters."""

    coordinates_name: str
    coordinates: Coordinates
    hyperparameters: Hyperparameters

    def trained(
        self, training: TrainingData, seen: Array, steps: int, rng: Generator, wide: bool = False
    ) -> Map:
        """A batch of networks in these coordinates. `seen` (members, n) marks each one's rows."""
        data = self.coordinates.applied(training.samples)
        projection = _projection(data.jac[data.complete], self.hyperparameters.rotated)
        front = [] if projection.matrix is None else [Linear(projection.matrix)]
        # Where the output is learned as its logarithm, it is taken for a sum of positive parts.
        head = [SoftMaximum(unit)] if (unit := self.coordinates.log_unit) else []

        has_many_rows = len(data) >= MANY_ROWS
        sizes = [
            data.x.shape[1] if projection.matrix is None else projection.matrix.shape[1],
            2 * FIRST_WIDTH if wide else FIRST_WIDTH,
            2 * SECOND_WIDTH if has_many_rows else SECOND_WIDTH,
            PARTS if head else data.y.shape[1],
        ]
        skip, gain = None if head else np.zeros((sizes[0], sizes[-1])), self.hyperparameters.gain
        networks = batch_of([Network.random(sizes, "softplus", rng, gain, skip) for _ in seen])

        has_gradients = not np.isnan(data.jac).all()
        objective = partial(self._objective, len(front), len(data), has_gradients)
        rows = _training_rows(data, seen, projection.known_slopes)
        schedule = (
            _in_batches(steps, len(data)) if has_many_rows else Schedule(steps, LEARNING_RATE)
        )
        start = chain(*front, networks, *head)
        result = Training(start, objective, rows, schedule, rng, training.context.device).run()
        return chain(projection.folded_into(result.steps[len(front)], len(seen)), *head)

    def whole(self, network: Map) -> Map:
        """From the canonical inputs, through this network, to the canonical outputs."""
        return chain(self.coordinates.inputs, network, self.coordinates.restore)

    def _objective(
        self, position: int, count: int, has_gradients: bool, model: Chain, *rows: Tensor
    ) -> Tensor:
        """Each member's loss. The networks are at this `position` in the chain."""
        x, y, seen, jac, gradient_weights = rows
        xp, network = functions_for(x), model.steps[position]
        assert isinstance(network, Network)
        values, gradients = model.jacobian(x) if has_gradients else (model(x), None)
        squares = self.hyperparameters.value_weight * (values - y).square().sum(-1)
        if has_gradients:
            squares = squares + ((gradients - jac) * gradient_weights).square().sum((0, -1))
        # Each sample's misfit counts by its norm, not its square, so hard ones do not rule.
        misfit = (seen[..., 0] * xp.sqrt(squares + MISFIT_SMOOTHING)).mean(-1)
        penalty = self._penalty(network)
        divisor = count if has_gradients else count * PENALTY_DIVISOR_FOR_VALUES
        return 2 * xp.log(misfit) + penalty / divisor

    def _penalty(self, network: Network) -> Tensor:
        settings, first = self.hyperparameters, network.weights[0]
        absolute = functions_for(first).sqrt(first * first + WEIGHT_SMOOTHING).sum((1, 2))
        for_sparsity = settings.sparsity * absolute
        squared = sum((weights * weights).sum((1, 2)) for weights in network.weights)
        return for_sparsity + settings.decay / settings.gain**2 * squared


def _in_batches(steps: int, count: int) -> Schedule:
    """More steps on smaller batches reach the same error sooner."""
    rows = int(np.clip(count / BATCHES_AN_EPOCH, SMALLEST_BATCH, MOST_BATCH_ROWS))
    steps = int(steps * (MOST_BATCH_ROWS / rows) ** STEP_GROWTH)
    return Schedule(steps, LEARNING_RATE / 2, batch_rows=rows, in_epochs=True)


def _projection(jac: Array, rotated: bool) -> _Projection:
    """Onto the active directions if `rotated`; else away from those that need no network."""
    outputs, d = jac.shape[1:]
    no_slopes = np.zeros((d, outputs))
    if len(jac) and rotated:
        eigenvalues, directions = principal_directions(jac)
        scales = (eigenvalues / (eigenvalues[0] + 1e-300)) ** ROTATION_POWER
        kept = np.clip(np.sum(scales > LEAST_SCALE), 1, MOST_DIRECTIONS)
        return _Projection((directions * scales)[:, :kept], no_slopes)
    if len(jac) > d + SPARE_ROWS:
        # Along a direction in which the gradient never varies, the output is exactly linear.
        variances, directions = principal_directions(jac - jac.mean(axis=0))
        flat = directions[:, variances < FLAT * variances.mean()]
        if 0 < flat.shape[1] < d:
            onto_flat = flat @ flat.T
            return _Projection(np.eye(d) - onto_flat, onto_flat @ jac.mean(axis=0).T)
    return _Projection(None, no_slopes)


def _training_rows(data: Samples, seen: Array, known_slopes: Array) -> tuple[Array, ...]:
    """What the objective takes, less the known linear part. A missing derivative has weight 0."""
    gradient_norm = rms(data.jac) * np.sqrt(data.x.shape[1]) + 1e-30
    y = data.y - data.x @ known_slopes
    jac = (data.jac - known_slopes.T).swapaxes(0, 1)[:, None]
    return data.x, y, seen[..., None], np.nan_to_num(jac), ~np.isnan(jac) / gradient_norm
