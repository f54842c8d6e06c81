"""The neural entrant: equation 24's h as a mean of networks, trained on values and gradients."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Tensor, functions_for, rms
from ..coordinates import fresh_points
from ..maps.base import Map, batch_of, member
from ..maps.compose import Chain, Linear, Mean, chain
from ..maps.network import Network, SoftMaximum
from ..methods.subspace import principal_directions
from ..model import evaluate
from ..optimiser import Schedule, Training
from .entry import Entry, Track
from .warps import Coordinates

MOST_JUDGED_ROWS = 4000
PARTS = 10


class Habit(NamedTuple):
    """loss = log(value_weight · value misfit + gradient misfit) + penalties / samples"""

    name: str
    value_weight: float = 0.4
    decay: float = 0.2  # on all squared weights
    sparsity: float = 1.5  # on the first layer's absolute weights: few inputs to each unit
    gain: float = 1.0  # on the inputs
    rotated: bool = False  # onto the active directions


USUAL = Habit("sparse")
OTHER_HABITS = (
    Habit("lightly regularised", decay=0.05, sparsity=0.1, gain=2.0),
    Habit("value-weighted", value_weight=30.0, decay=2.0, sparsity=0.3),
    Habit("rotated", sparsity=0.5, rotated=True),
)
# Tried only if value-weighted wins, or if the pilots leave much unexplained.
FOR_NOISE = (
    Habit("nearly gradient-free", value_weight=1000.0, decay=1.0, sparsity=1.0),
    Habit("strongly regularised", value_weight=0.1, decay=1.0, sparsity=4.0),
)


@dataclass(frozen=True)
class _Recipe:
    label: str
    coordinates: Coordinates
    habit: Habit

    def _front(self, jac: Array) -> tuple[Array | None, Array]:
        """A matrix to put before the networks, and the slopes that are known without them."""
        outputs, d = jac.shape[1:]
        known = np.zeros((d, outputs))
        if len(jac) and self.habit.rotated:
            values, vectors = principal_directions(jac)
            stretch = (values / (values[0] + 1e-300)) ** 0.25
            return (vectors * stretch)[:, : min(64, np.sum(stretch > 1e-2))], known
        if len(jac) > d + 5:
            # Along a direction in which the gradient never varies, the output is exactly linear.
            values, vectors = principal_directions(jac - jac.mean(axis=0))
            flat = vectors[:, values < 1e-5 * values.mean()]
            if 0 < flat.shape[1] < d:
                return np.eye(d) - flat @ flat.T, flat @ flat.T @ jac.mean(axis=0).T
        return None, known

    def trained(self, track: Track, seen: Array, steps: int, wide: bool = False) -> Map:
        """A batch of networks on the bent inputs; `seen` (members, n) says which rows each gets."""
        data, habit, rng = self.coordinates.applied(track.data), self.habit, track.context.rng
        (count, d), outputs = data.x.shape, data.y.shape[1]
        matrix, known = self._front(data.jac[data.complete])
        # Where the output is learned as its logarithm, it is taken for a sum of positive parts.
        head = [SoftMaximum(unit)] if (unit := self.coordinates.log_unit) else []
        front, width = ([], d) if matrix is None else ([Linear(matrix)], matrix.shape[1])
        sizes = [width, 192 if wide else 96, 48 if count < 1500 else 96, PARTS if head else outputs]
        skip = None if head else np.zeros((width, outputs))
        networks = batch_of(
            [Network.random(sizes, "softplus", rng, habit.gain, skip) for _ in seen]
        )
        has_gradients = not np.isnan(data.jac).all()
        steepness = rms(data.jac) * np.sqrt(d) + 1e-30

        def objective(
            model: Chain, x: Tensor, y: Tensor, seen: Tensor, jac: Tensor, weight: Tensor
        ) -> Tensor:
            xp, network = functions_for(x), model.steps[len(front)]
            assert isinstance(network, Network)
            values, gradients = model.jacobian(x) if has_gradients else (model(x), None)
            misfit = habit.value_weight * (values - y).square().sum(-1)
            if has_gradients:
                misfit = misfit + ((gradients - jac) * weight).square().sum((0, -1))
            # Each sample's misfit counts by its norm, not its square, so hard ones do not rule.
            misfit = (seen[..., 0] * xp.sqrt(misfit + 1e-10)).mean(-1)
            first = network.weights[0]
            penalty = habit.sparsity * xp.sqrt(first * first + 1e-5).sum((1, 2))
            penalty = penalty + habit.decay / habit.gain**2 * sum(
                (w * w).sum((1, 2)) for w in network.weights
            )
            return 2 * xp.log(misfit) + penalty / (count * (1 if has_gradients else 10))

        jac = (data.jac - known.T).swapaxes(0, 1)[:, None]
        rows = (
            data.x,
            data.y - data.x @ known,
            seen[..., None],
            np.nan_to_num(jac),
            ~np.isnan(jac) / steepness,
        )
        schedule = Schedule(steps, 0.04 if count < 1500 else 0.02)
        training = Training(
            chain(*front, networks, *head), objective, rows, schedule, rng, track.context.device
        )
        result: Network = training.run().steps[len(front)]
        if matrix is not None:  # folded in, so that predictions skip it
            linear = (
                np.zeros((len(seen), 1, sizes[-1]))
                + known
                + (0.0 if head else matrix @ result.skip)
            )
            result = replace(
                result, weights=(matrix @ result.weights[0], *result.weights[1:]), skip=linear
            )
        return chain(result, *head)

    def whole(self, network: Map) -> Map:
        return chain(self.coordinates.inputs, network, self.coordinates.restore)


class _Pilots:
    """Short runs, judged on a quarter of the rows by their values and their gradients alike."""

    def __init__(self, track: Track) -> None:
        self._track, self._seen = track, track.folds % 4 != 0
        self._judge = track.coordinates["fitted"]
        self._held = track.data[np.flatnonzero(~self._seen)[:MOST_JUDGED_ROWS]]
        self.results: list[tuple[float, float, _Recipe]] = []

    def run(self, recipe: _Recipe) -> None:
        track, held = self._track, self._held
        network = member(recipe.trained(track, self._seen[None], track.budget.pilot_steps), 0)
        values, gradients = recipe.whole(network).jacobian(held.x)
        error = rms((values - held.y) / track.data.y.std(axis=0))
        # In bent coordinates no single point decides.
        truth, stretch = self._judge.applied(held), self._judge.stretch(held)
        score = rms(self._judge.outputs(values) - truth.y)
        if not np.isnan(held.jac).all():
            score = np.sqrt(score * rms(gradients.swapaxes(0, 1) * stretch - truth.jac))
        # A later recipe has to earn its place; the more so against a scaling law's coordinates,
        # which are slower to train but hold in the rare corners that no short run tests.
        handicap = 1.1 if self.results else 1.0
        handicap *= 0.5 if recipe.label == "logarithmic" else 1.0
        self.results.append((np.nan_to_num(handicap * score, nan=np.inf), error, recipe))

    @property
    def best(self) -> tuple[float, float, _Recipe]:
        return min(self.results, key=lambda result: result[0])


def ensemble_entry(track: Track, to_beat: float) -> Iterator[Entry]:
    data, pilots = track.data, _Pilots(track)
    for label in sorted(track.coordinates, key=["logarithmic", "the given", "fitted"].index):
        pilots.run(_Recipe(label, track.coordinates[label], USUAL))
    for habit in OTHER_HABITS:
        pilots.run(replace(pilots.best[2], habit=habit))
    for habit in (
        FOR_NOISE if pilots.best[1] > 0.15 or pilots.best[2].habit.value_weight > 1 else ()
    ):
        pilots.run(replace(pilots.best[2], habit=habit))
    _, error, recipe = pilots.best
    if error > 10 * to_beat:
        return

    # Each member leaves out one fold, so the mean has seen every row and each row has a judge.
    members = track.folds.max() + 1
    seen = track.folds != np.arange(members)[:, None]
    steps = int(track.budget.steps * np.clip(np.sqrt(len(data) / 500), 1, 6))
    networks = recipe.trained(track, seen, steps, wide=len(data) <= track.budget.wide_up_to)
    by_member = evaluate(recipe.whole(networks), data.x, lambda f, x: f(x).swapaxes(0, 1))
    misses = by_member[np.arange(len(data)), track.folds] - data.y
    held_out = data.y + _gain_from_averaging(recipe, networks, misses, track) * misses
    name = f"{members} {recipe.habit.name} networks in {recipe.label} coordinates"
    yield Entry(
        name, chain(recipe.coordinates.inputs, Mean(networks)), recipe.coordinates.restore, held_out
    )


def _gain_from_averaging(recipe: _Recipe, networks: Map, misses: Array, track: Track) -> Array:
    """A member's squared error is the mean's plus the members' variance, which needs no solves."""
    data, coordinates = track.data, recipe.coordinates
    fresh = fresh_points(
        data.x if track.marginals is None else track.marginals, 1000, track.context.rng
    )
    spread = rms(networks(coordinates.inputs(fresh)).std(axis=0), 0)
    error = rms(coordinates.outputs(data.y + misses) - coordinates.outputs(data.y), 0)
    return np.asarray(np.sqrt(np.clip(1 - (spread / (error + 1e-300)) ** 2, 0.5, 1.0)))
