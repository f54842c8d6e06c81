"""An expression's mean over each time step, however its jumps and corners fall within the steps.

A step is cut wherever the expression switches, and each piece is taken at its middle. Times are
shares of the whole run. Values have a leading axis of complex steps, so that a switch that an input
moves carries its derivative along.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array
from .numbers import value_of
from .syntax import COMPARISONS, Node

SAMPLES_A_STEP = 16  # a condition that comes and goes between two of them is missed
HALVINGS = 52  # of a bracket, after which it is as narrow as rounding allows
MOST_PIECES = 1_000_000
# Of the run: a switch this near to a step's end lies on it, and is seen from this far beyond.
NEAR = 1e-12
SLOPE_STEP = 1e-20  # imaginary


def at_step_end(node: Node) -> Node:
    """With the time at the step's end, except in a jump that an input moves, which is averaged."""
    if node.kind == "time":
        return replace(node, kind="end")
    if node.kind in COMPARISONS and node.leaves("input"):
        return node
    return replace(node, operands=tuple(map(at_step_end, node.operands)))


def switches_of(node: Node) -> Iterator[tuple[Node, bool]]:
    """Inner ones first: gaps at whose zeros it jumps or bends; or at whole values, if marked."""
    for part in reversed([*node]):
        if not part.leaves("time"):
            continue
        if part.kind in (*COMPARISONS, "max", "min"):
            yield Node("-", part.operands), False
        elif part.kind in ("abs", "floor"):
            yield part.operands[0], part.kind == "floor"
        elif part.kind == "mod":
            yield Node("/", part.operands), True
        elif part.kind == "table":
            yield from ((Node("-", (part.operands[0], row)), False) for row in part.operands[1::2])


class Pieces(NamedTuple):
    """Of each step: their middles, and their shares of the step. Each is (·, steps, pieces)."""

    middles: Any
    weights: Any


class Timeline(NamedTuple):
    """`known` has each input and `duration` the run's, as (complex steps, 1, 1) or as numbers."""

    known: Mapping[Any, Any]
    duration: Any

    def means(self, node: Node, starts: Array, ends: Array) -> Any:
        """(·, steps)"""
        middles, weights = self.pieces(node, starts, ends)
        times = {("time", "t"): middles, ("end", "t"): ends[:, None]}
        values = value_of(node, {**self.known, **{k: self.duration * s for k, s in times.items()}})
        return np.sum(weights * values, axis=-1)

    def pieces(self, node: Node, starts: Array, ends: Array) -> Pieces:
        """Steps with fewer switches than others end in pieces of no length."""
        cuts = self._cuts(node, len(starts))
        first, last = (np.searchsorted(cuts[0].real, each + NEAR) for each in (starts, ends))
        chosen = first[:, None] + np.arange(np.max(last - first))
        if chosen.size > MOST_PIECES:
            raise ValueError(node.fault("this switches too often within a time step."))
        inner = cuts[:, np.minimum(chosen, cuts.shape[1] - 1)]
        rim = np.zeros((len(cuts), 1, 1))
        starts, ends = starts[:, None] + rim, ends[:, None] + rim
        edges = np.concatenate([starts, np.where(chosen < last[:, None], inner, ends), ends], -1)
        lengths = np.diff(edges)
        # A piece that has no length yet grows with an input lies beyond its switch.
        middles = edges[..., :-1] + lengths / 2 + NEAR * (np.abs(lengths.real) < 2 * NEAR)
        return Pieces(middles, lengths / (ends - starts))

    def _at(self, node: Node, shares: Any) -> Any:
        """(·, shares), for shares that are one row or have a row for each complex step."""
        times = self.duration * np.atleast_2d(shares)[:, None]
        return (value_of(node, {**self.known, ("time", "t"): times}) + 0 * times)[:, 0]

    def _cuts(self, node: Node, steps: int) -> Any:
        """(·, switches), in order."""
        plain = {key: np.ravel(value)[0].real for key, value in self.known.items()}
        real = Timeline(plain, np.ravel(self.duration)[0].real)
        cuts = np.empty((max(map(np.size, [self.duration, *self.known.values()])), 0), complex)
        for gap, is_periodic in switches_of(node):
            roots = real._crossings(gap, is_periodic, cuts[0].real, steps)
            # One Newton step from a real root gives its imaginary part.
            slopes = real._at(gap, roots + 1j * SLOPE_STEP).imag / SLOPE_STEP
            shifts = -np.imag(self._at(gap, roots)) / np.where(slopes == 0, np.inf, slopes)
            cuts = np.hstack([cuts, np.broadcast_to(roots + 1j * shifts, (len(cuts), len(roots)))])
            cuts = cuts[:, np.argsort(cuts[0].real, kind="stable")]
        return cuts

    def _crossings(self, gap: Node, is_periodic: bool, cuts: Array, steps: int) -> Array:
        """Where the gap passes zero, or a whole number, without jumping there at a known cut."""
        even = np.linspace(0, 1, SAMPLES_A_STEP * steps + 1) + NEAR / 2
        samples = np.sort(np.concatenate([even, cuts - NEAR / 4, cuts + NEAR / 4]))
        values = np.nan_to_num(self._at(gap, samples)[0])
        bands = np.floor(values) if is_periodic else -1.0 * (values <= 0)
        is_smooth = np.searchsorted(cuts, samples[:-1]) == np.searchsorted(cuts, samples[1:])
        counts = np.abs(np.diff(bands)) * is_smooth
        if counts.sum() > MOST_PIECES:
            raise ValueError(next(p for p in gap if p.text).fault("this switches too often."))
        which = np.repeat(np.arange(len(counts)), counts.astype(int))
        rank = np.arange(len(which)) - np.searchsorted(which, which)
        levels = np.minimum(bands[which], bands[which + 1]) + 1 + rank
        low, high = samples[which], samples[which + 1]
        is_rising = bands[which + 1] > bands[which]
        for _ in range(HALVINGS if len(which) else 0):
            middle = (low + high) / 2
            is_past = (self._at(gap, middle)[0] > levels) == is_rising
            low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
        return np.asarray(low)
