"""Predicts a whole solution, as a sum of fixed modes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ..arrays import Array, Indices
from ..evaluation import evaluate
from ..limits import require_memory
from ..maps.base import Map
from ..reduced.full_model import RichModel
from ..storage import Stored
from .derived import DerivedFields

POSITION = ""  # the name of the derived field that gives the nodes' places on a moving mesh
POINTS_A_BLOCK = 16
SAME_TIME = 1e-9  # of the last


class NodalFields(NamedTuple):
    """The nodes' places (nodes, 3), and each field there by its name: (nodes, components)."""

    points: Array
    fields: dict[str, Array]


@dataclass(frozen=True)
class FieldModel(Stored, tag="FieldModel"):
    """values = mean + amplitudes(x) @ modes, at the nodes of a mesh in meshio's conventions.

    Attributes:
        modes: (amplitudes, nodes, components).
        expected_error: in per cent of the solution's root mean square, for its worst part.
        parts: the name and the number of components of each part of a mixed state.
        times: if it has any, the amplitudes are those at each, one time after the other.
        expected: for each field by its name, the errors in per cent of its spread and as RL2.
            With `times`, they are those of the worst time.
        note: what kind of model it is.
    """

    name: str
    points: Array
    cell_type: str
    cells: Indices
    amplitudes: Map
    modes: Array
    mean: Array
    expected_error: float
    parts: tuple[tuple[str, int], ...] = ()
    times: Array | None = None
    derived: DerivedFields | None = None
    expected: tuple[tuple[str, float, float], ...] = ()
    note: str = ""

    @classmethod
    def on(
        cls,
        simulator: RichModel,
        amplitudes: Map,
        modes: Array,
        note: str,
        mean: Array | None = None,
        times: Array | None = None,
    ) -> FieldModel:
        """From modes and a mean that are given as dofs of the state. Its error is not yet known."""
        mesh = simulator.nodes
        assert mesh is not None
        at_nodes = mesh.values(np.zeros(modes.shape[1]) if mean is None else mean)
        nodal_modes = np.empty((len(modes), *at_nodes.shape))
        for nodal, mode in zip(nodal_modes, modes, strict=True):
            nodal[:] = mesh.values(mode)
        derived = DerivedFields.of(*simulator.field_recipes(), mesh.places)
        shape = mesh.name, mesh.points, mesh.cell_type, mesh.cells
        extras = tuple(mesh.parts), times, derived if derived.parts else None
        return cls(*shape, amplitudes, nodal_modes, at_nodes, 0.0, *extras, note=note)

    def __call__(self, x: Array, time: float | None = None) -> Array:
        """(n, nodes, components), at the end or at this time."""
        require_memory(2 * len(x) * self.mean.size, "these fields", "Ask for fewer at a time.")
        return self.from_amounts(self.amounts(x, time))

    def amounts(self, x: Array, time: float | None = None) -> Array:
        """Of each mode: (n, modes). Between two times they follow a straight line."""
        weights = self._weights_of(time)
        return evaluate(
            self.amplitudes, x, lambda f, x: weights @ f(x).reshape(len(x), len(weights), -1)
        )

    def from_amounts(self, amounts: Array) -> Array:
        """The solution that has these amounts of the modes."""
        return np.asarray(self.mean + np.tensordot(amounts, self.modes, axes=1))

    def _weights_of(self, time: float | None) -> Array:
        if self.times is None:
            if time is not None:
                raise ValueError(
                    "this model has no fields in time. Only a reduced basis of a linear transient "
                    "problem does."
                )
            return np.ones(1)
        end = self.times[-1]
        if time is not None and not 0 <= time <= end * (1 + SAME_TIME):
            raise ValueError(f"the time is {time:g}, expected one from 0 to {end:g}.")
        place = np.interp(end if time is None else time, self.times, np.arange(len(self.times)))
        return np.asarray(np.maximum(1 - np.abs(np.arange(len(self.times)) - place), 0))

    @property
    def state_parts(self) -> Sequence[tuple[str, int]]:
        """`parts`, also for a file that lacks them."""
        return self.parts or [(self.name, self.mean.shape[1])]

    def solutions(self, x: Array, time: float | None = None) -> Iterator[Array]:
        """That at each point, with only a few in memory at once."""
        amounts = self.amounts(x, time)
        for start in range(0, len(x), POINTS_A_BLOCK):
            yield from self.from_amounts(amounts[start : start + POINTS_A_BLOCK])

    def steps_around(self, time: float | None) -> dict[float | None, float]:
        """The times of the one or two steps that make up a field at this one, with their shares."""
        weights = self._weights_of(time)
        if time is None or self.times is None or weights.max() > 1 - SAME_TIME * len(weights):
            return {time: 1.0}
        return {float(self.times[i]): float(weights[i]) for i in np.flatnonzero(weights)}

    def all_fields(self, x: Array, time: float | None = None) -> Iterator[NodalFields]:
        """Of each point. Between two steps, each field follows its own straight line."""
        shares = self.steps_around(time)
        by_step = (self.solutions(x, step) for step in shares)
        for point, *solutions in zip(x, *by_step, strict=True):
            ends = [self.named(point, *pair) for pair in zip(solutions, shares, strict=True)]
            if len(ends) == 1:
                yield ends[0]
                continue
            fields = {
                name: np.average([end.fields[name] for end in ends], 0, [*shares.values()])
                for name in ends[0].fields
            }
            yield NodalFields(ends[0].points, fields)

    def named(self, x: Array, values: Array, time: float | None = None) -> NodalFields:
        """The parts of one point's solution at a step, and the fields that follow from it."""
        fields, points = by_part(values, self.state_parts), self.points
        if self.derived:
            moment = -1 if time is None else int(self._weights_of(time).argmax())
            fields |= by_part(self.derived(x, values, self.cells, moment), self.derived.parts)
        if (moved := fields.pop(POSITION, None)) is not None:
            points = np.pad(moved, [(0, 0), (0, points.shape[1] - moved.shape[1])])
        return NodalFields(points, fields)


def by_part(values: Array, parts: Sequence[tuple[str, int]]) -> dict[str, Array]:
    """(nodes, components), cut into parts with these names and numbers of components."""
    names, sizes = zip(*parts, strict=True)
    return dict(zip(names, np.hsplit(values, np.cumsum(sizes)[:-1]), strict=True))
