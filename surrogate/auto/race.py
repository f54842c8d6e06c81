"""Races the entrants on held-out folds, and blends the best."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

import numpy as np

from ..arrays import Array, rms
from ..maps.compose import Join, Linear, chain
from ..methods.base import Features, Fit, Method
from ..samples import Samples
from ..settings import Context
from .entry import BUDGETS, Entry, Track
from .structured import structured_entries
from .warps import candidate_coordinates, canonical

MOST_SEPARATE_OUTPUTS = 4
# An error this far under a constant's is near what the data's own rounding allows.
GOOD_ENOUGH = 3e-4


class Auto(Method):
    """Learns monotone coordinates, then races polynomial features, Gaussian processes on values
    and gradients, and an ensemble of networks. `model.notes` says what won, and by how much.

    Up to four outputs are each fitted on their own; more share their networks.
    """

    method: Literal["auto"] = "auto"
    coordinates: Literal["standardised"] = "standardised"
    effort: Literal["quick", "normal", "thorough"] = "normal"

    needs_gradients = False

    def train_one(self, data: Samples, marginals: Array | None, context: Context) -> Fit:
        count = data.y.shape[1]
        groups = [[i] for i in range(count)] if count <= MOST_SEPARATE_OUTPUTS else [range(count)]
        seed = context.rng.integers(2**62)  # the same for each, so that their order does not matter
        contexts = (Context(np.random.default_rng(seed), context.device) for _ in groups)
        fits = [
            self._race(data.outputs(g), marginals, c) for g, c in zip(groups, contexts, strict=True)
        ]
        if len(fits) == 1:
            return fits[0]
        widths = [fit.features.map(data.x[:1]).shape[1] for fit in fits]
        own = np.split(np.arange(sum(widths)), np.cumsum(widths)[:-1])
        profiles = (
            chain(Linear.selecting(c, sum(widths)), f.profile)
            for c, f in zip(own, fits, strict=True)
        )
        notes = tuple(note for fit in fits for note in fit.features.notes)
        features = Features(Join(tuple(fit.features.map for fit in fits)), notes=notes)
        return Fit(features, Join(tuple(profiles)), np.hstack([fit.held_out for fit in fits]))

    def _race(self, given: Samples, marginals: Array | None, context: Context) -> Fit:
        exact, inward, outward = canonical(given, marginals)
        data = Samples(_rounded(exact.x), _rounded(exact.y), _rounded(exact.jac))
        budget = BUDGETS[self.effort]
        track = Track(
            data,
            exact,
            None if marginals is None else _rounded(inward(marginals)),
            data.folds(budget.members, context.rng),
            candidate_coordinates(data, budget.likelihood_calls),
            budget,
            context,
        )
        entries = sorted(_entries(track), key=lambda entry: entry.error(data))
        winner = _blended(entries, data)
        count = winner.features(data.x[:1]).shape[1]
        label = given.output_names[0] if data.y.shape[1] == 1 else "all outputs"
        standings = {entry.name: entry.error(data) for entry in reversed(entries)}
        notes = (
            f"{label}: chose {winner.name}, with {count} feature{'s' * (count > 1)}.",
            f"{label}: held-out errors over the output's spread were "
            + "; ".join(
                f"{100 * standings[name]:.3g} % ({name})"
                for name in sorted(standings, key=standings.__getitem__)
            )
            + ".",
        )
        back = outward.inverse()
        features = Features(chain(inward, winner.features), notes=notes)
        return Fit(features, chain(winner.profile, back), back(winner.held_out))


def _rounded(values: Array) -> Array:
    """Training would magnify a change of units, which moves the last bits. So drop those."""
    step = 2.0 ** np.maximum(np.frexp(values)[1] - 30, -44)
    return np.asarray(np.round(values / step) * step)


def _entries(track: Track) -> list[Entry]:
    """From the cheapest to the dearest, for as long as there is something to gain."""
    from .ensemble import ensemble_entry
    from .process import kernel_entries

    entries = [_constant(track)]

    def best() -> float:
        return min(entry.error(track.data) for entry in entries)

    def enter(newcomers: Iterator[Entry]) -> None:
        with suppress(np.linalg.LinAlgError):  # an entrant that breaks down has lost
            while best() > GOOD_ENOUGH and (entry := next(newcomers, None)):
                if not np.isnan(entry.held_out).all() and np.isfinite(entry.error(track.data)):
                    entries.append(entry)

    with np.errstate(over="ignore"):  # a loser's predictions may overflow
        enter(structured_entries(track))
        enter(kernel_entries(track))
        enter(ensemble_entry(track, to_beat=best()))
    return entries


def _constant(track: Track) -> Entry:
    x, y = track.data.x, track.data.y
    held_out = np.empty_like(y)
    for fold in np.unique(track.folds):
        held_out[track.folds == fold] = y[track.folds != fold].mean(axis=0)
    flat = Linear(np.zeros((1, y.shape[1])), y.mean(axis=0))
    return Entry("a constant", Linear(np.ones((x.shape[1], 1))), flat, held_out)


def _blended(entries: list[Entry], data: Samples) -> Entry:
    """The leader, or its average with those close behind if that validates clearly better."""
    from scipy.optimize import nnls

    leader = entries[0]
    close = [entry for entry in entries[:3] if entry.error(data) < 2 * leader.error(data)]
    misses = np.stack([(entry.held_out - data.y) / data.y.std(axis=0) for entry in close], axis=-1)
    misses = misses.reshape(-1, len(close))
    misses = misses[~np.isnan(misses).any(axis=1)]
    if len(close) == 1 or len(misses) < 10:
        return leader
    # Rows on which all entrants miss badly would otherwise decide alone.
    size = np.mean(misses**2, axis=1, keepdims=True)
    misses /= np.sqrt(size + 4 * np.median(size) + 1e-300)
    misses /= rms(misses, 0).min() + 1e-300
    # Least squares on the simplex, leaning to equal weights because the residuals are few.
    ridge = np.sqrt(2.0) * np.eye(len(close))
    system = np.vstack([misses, ridge, np.full(len(close), 1e3)])
    weights = nnls(system, np.eye(1, len(system), len(system) - 1)[0] * 1e3)[0]
    weights = np.where(weights > 0.1, weights, 0.0)
    weights /= weights.sum()
    if rms(misses @ weights) > 0.98:
        return close[int(np.argmin(rms(misses, 0)))]
    kept = [(weight, entry) for weight, entry in zip(weights, close, strict=True) if weight]
    average = np.vstack([weight * np.eye(data.y.shape[1]) for weight, _ in kept])
    return Entry(
        "a blend of " + " and ".join(f"{entry.name} ({weight:.0%})" for weight, entry in kept),
        chain(
            Join(tuple(chain(entry.features, entry.profile) for _, entry in kept)), Linear(average)
        ),
        chain(),
        sum(weight * entry.held_out for weight, entry in kept),
    )
