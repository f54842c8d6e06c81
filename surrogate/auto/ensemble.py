"""The neural entrant: short runs pick a recipe, and a mean of networks follows it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from ..arrays import Array, Indices, rms
from ..coordinates import fresh_points
from ..maps.base import batch_of, member
from ..maps.compose import Mean, chain
from ..model import evaluate
from ..threads import side_by_side
from .entry import Entry, Track
from .recipes import FOR_NOISE, OTHER_HABITS, USUAL, Recipe

MOST_JUDGED_ROWS = 4000
TEAM = 4  # networks trained as one batch on a CPU thread


class _Pilot(NamedTuple):
    score: float
    error: float  # of its values, relative to a constant's
    recipe: Recipe


def _pilot(recipe: Recipe, track: Track, rng: Generator) -> _Pilot:
    """A short run, judged on a quarter of the rows by its values and its gradients alike."""
    seen, judge = track.folds % 4 != 0, track.coordinates["fitted"]
    held = track.data[np.flatnonzero(~seen)[:MOST_JUDGED_ROWS]]
    network = member(recipe.trained(track, seen[None], track.budget.pilot_steps, rng), 0)
    with np.errstate(all="ignore"):  # a loser's predictions may overflow
        values, gradients = recipe.whole(network).jacobian(held.x)
        error = rms((values - held.y) / track.data.y.std(axis=0))
        # In bent coordinates no single point decides.
        truth = judge.applied(held)
        score = rms(judge.outputs(values) - truth.y)
        if not np.isnan(held.jac).all():
            score = np.sqrt(score * rms(gradients.swapaxes(0, 1) * judge.stretch(held) - truth.jac))
    # An unusual recipe has to earn its place; the more so against a scaling law's
    # coordinates, which train slower but hold in the rare corners that no short run tests.
    score *= {"logarithmic": 0.5, "the given": 1.0, "fitted": 1.1}[recipe.label]
    score *= 1.0 if recipe.habit.name in ("sparse", "smooth") else 1.1
    return _Pilot(score if np.isfinite(values).all() else np.inf, error, recipe)


def _best_pilot(track: Track) -> _Pilot:
    def best(recipes: list[Recipe], *earlier: _Pilot) -> _Pilot:
        streams = track.context.rng.spawn(len(recipes))
        tasks = [partial(_pilot, r, track, rng) for r, rng in zip(recipes, streams, strict=True)]
        return min([*earlier, *side_by_side(tasks, track.context.device)], key=lambda p: p.score)

    leader = best([Recipe(*named, USUAL) for named in track.coordinates.items()])
    leader = best([replace(leader.recipe, habit=habit) for habit in OTHER_HABITS], leader)
    if leader.error > 0.15 or leader.recipe.habit.value_weight > 1:
        leader = best([replace(leader.recipe, habit=habit) for habit in FOR_NOISE], leader)
    return leader


def ensemble_entry(track: Track, to_beat: float) -> Iterator[Entry]:
    data, device = track.data, track.context.device
    _, error, recipe = _best_pilot(track)
    if error > 10 * to_beat:
        return

    # Each member leaves out one fold, so the mean has seen every row and each row has a judge.
    members = track.folds.max() + 1
    seen = track.folds != np.arange(members)[:, None]
    teams = np.array_split(seen, max(1, members // TEAM) if device == "cpu" else 1)
    steps = int(track.budget.steps * np.clip(np.sqrt(len(data) / 500), 1, 6))
    train = partial(recipe.trained, track, steps=steps, wide=len(data) <= track.budget.wide_up_to)
    streams = track.context.rng.spawn(len(teams))
    tasks = [partial(train, team, rng=rng) for team, rng in zip(teams, streams, strict=True)]
    networks = batch_of(side_by_side(tasks, device), np.concatenate)

    by_member = evaluate(recipe.whole(networks), data.x, lambda f, x: f(x).swapaxes(0, 1))
    misses = by_member[np.arange(len(data)), track.folds] - data.y

    # How the members differ at fresh points takes no solves to see.
    coordinates, marginals = (
        recipe.coordinates,
        data.x if track.marginals is None else track.marginals,
    )
    opinions = networks(coordinates.inputs(fresh_points(marginals, 2000, track.context.rng)))
    kept = _sound_members(opinions)
    misses[~np.isin(track.folds, kept)] = np.nan
    # A member's squared error is the mean's plus the members' variance.
    error = rms(coordinates.outputs(data.y + misses) - coordinates.outputs(data.y), 0)
    share = (rms(opinions[kept].std(axis=0), 0) / (error + 1e-300)) ** 2
    held_out = data.y + np.sqrt(np.clip(1 - share, 0.5, 1.0)) * misses

    name = f"{len(kept)} {recipe.habit.name} networks in {recipe.label} coordinates"
    features = chain(coordinates.inputs, Mean(member(networks, kept)))
    yield Entry(name, features, coordinates.restore, held_out)


def _sound_members(opinions: Array) -> Indices:
    """A network that bent itself round a faulty gradient has spikes that the others lack."""
    dissent = rms(opinions - np.median(opinions, axis=0), (1, 2))
    return np.flatnonzero(dissent <= 2 * np.quantile(dissent, 0.25))
