"""A transient's error at the times at which it is largest. Only last states are stored, so a few
held-out solves are made again.
"""

from itertools import count

import numpy as np

from ..arrays import Array, Indices
from ..fields.model import FieldModel, by_part
from ..fields.statistics import with_errors
from .full_model import NodalMesh, RichModel

MOST_REPLAYS = 8


def at_worst_times(
    field: FieldModel, x: Array, simulator: RichModel, mesh: NodalMesh
) -> FieldModel:
    """Expecting no less error than it has at the points x, at each part's worst time."""
    assert field.times is not None
    x, times = x[:MOST_REPLAYS], field.times
    squares = sum(_squared_errors(field, point, simulator, mesh) for point in x)
    moments = np.unique(np.argmax(squares, axis=0))
    states = [_states_at(moments, point, simulator) for point in x]
    for moment, true in zip(moments, zip(*states, strict=True), strict=True):
        field = with_errors(field, x, map(mesh.values, true), time=float(times[moment]))
    return field


def _squared_errors(field: FieldModel, x: Array, simulator: RichModel, mesh: NodalMesh) -> Array:
    """(times, parts)"""
    amounts, found = iter(field.amplitudes(x[None]).reshape(-1, len(field.modes))), []

    def compare(state: Array) -> None:
        miss = field.from_amounts(next(amounts)) - mesh.values(state)
        found.append([np.sum(part**2) for part in by_part(miss, field.state_parts).values()])

    simulator.replay(x, compare)
    return np.array(found)


def _states_at(moments: Indices, x: Array, simulator: RichModel) -> list[Array]:
    clock, found = count(), []

    def keep(state: Array) -> None:
        if next(clock) in moments:
            found.append(state.copy())

    simulator.replay(x, keep)
    return found
