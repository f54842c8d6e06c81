"""Turns a full model's records of its own arithmetic into maps."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arrays import Indices
from ..maps.base import Map
from ..maps.compose import Chain, Join, Linear, chain
from ..maps.formula import Formula, Program


def program_of(trace: Any) -> Program:
    """Without its leaves."""
    return Program(trace.fixed, trace.steps, trace.results)


def formula_at(trace: Any, points: Indices) -> Formula:
    """At some of the points of a trace whose sources are origins and slopes."""
    fixed = tuple(each[points] if np.ndim(each) else each for each in trace.fixed)
    origins, slopes = (
        tuple(each[..., points] for each in part) for part in zip(*trace.sources, strict=True)
    )
    return Formula(Program(fixed, trace.steps, trace.results), origins, slopes, len(points))


def parameter_map(inputs: Any) -> Map:
    """From the inputs and a row of clocks to the parameters, except those that invert a size."""
    trace, mixing = inputs.trace, Linear(inputs.mixing)
    if not trace.results:
        return mixing
    identity = np.eye(len(inputs.mixing) - len(trace.results))
    slopes = tuple(identity[:, [place]] for place in trace.sources)
    expressions = Formula(program_of(trace), (0.0,) * len(slopes), slopes, 1)
    return chain(Join((Chain(), expressions)), mixing)


def with_inverses(sizes: Map, places: Sequence[int], count: int) -> Map:
    """Adds 1 over each size to its place among `count` parameters."""
    division = Program((1.0,), (("divide", (1, 0)),), (2,))
    inverses = Formula(division, (0.0,), (np.eye(len(places)),), len(places))
    placing = np.vstack([np.eye(count), np.eye(count)[[*places]]])
    return chain(Join((Chain(), chain(sizes, inverses))), Linear(placing))
