"""The few shapes of which a problem's solutions are nearly sums."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..arrays import Array
from ..data.samples import Samples
from ..reduced.full_model import RichModel
from ..reduced.snapshots import Snapshots, mixed, needed, principal

MOST_MODES, MOST_NUMBERS = 100, 2e7  # each is one more function to learn, and a vector to store
NEGLIGIBLE = 2e-4  # of the solutions' spread: the modes that together hold less are dropped


class Modes(NamedTuple):
    """A state u has the amounts readers @ (u − mean), and is mean + amounts @ `shapes`.

    `scales` give each part of a mixed state a spread of 1. `solves` is how many there were.
    """

    mean: Array
    readers: Array
    scales: Array
    solves: int

    @property
    def shapes(self) -> Array:
        """(modes, dofs)"""
        return np.asarray(self.readers * self.scales**2)

    @classmethod
    def of(cls, simulator: RichModel, samples: Samples) -> Modes:
        """From the states at the samples, and some of their derivatives."""
        return cls.among(
            Snapshots.of(simulator, samples, False).with_tangents(simulator), simulator
        )

    @classmethod
    def among(cls, snapshots: Snapshots, simulator: RichModel) -> Modes:
        """The held-out solves play no part, so that they can measure what the modes miss."""
        assert simulator.nodes is not None
        spool, (seen, _) = snapshots.vectors, snapshots.split()
        mean, scales = spool.mean(seen), np.ones(spool.length)
        variance = sum((state - mean) ** 2 for state in snapshots.states(seen)) / len(seen)
        for dofs in simulator.nodes.part_dofs:
            scales[dofs] = np.sqrt(np.sum(np.take(variance, dofs))) or 1.0

        def blocks() -> Iterator[Array]:
            for rows in spool.batches(np.flatnonzero(np.isin(snapshots.owners, seen))):
                yield (spool.take(rows) - np.outer(snapshots.ranks[rows] == 0, mean)) / scales

        sizes, mixtures = principal(blocks)
        if not len(sizes):
            raise ValueError(
                "the solution is the same in every sample, so there is no field to learn."
            )
        count = min(needed(sizes, NEGLIGIBLE), MOST_MODES, max(1, int(MOST_NUMBERS / spool.length)))
        return cls(mean, mixed(blocks, mixtures[:count]) / scales, scales, len(snapshots.samples))
