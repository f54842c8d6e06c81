"""A linear problem as a reduced model sees it: arrays in, and arrays out."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import ufl
from dolfinx import fem
from scipy import sparse

from ..adjoint.forms import compile_form, derivative
from ..adjoint.general import GeneralEquations
from ..adjoint.timetable import START
from ..arrays import Array, Indices
from .coefficients import Coefficient, coefficients_of
from .inputs import traced_inputs
from .nodes import part_dofs


class Timing(NamedTuple):
    """How a transient problem's outputs follow from its gauges.

    Attributes:
        times: the start, then the end of each stage.
        halved: whether each stage goes on from the mean of its two ends.
        shares: (times, outputs), the weight of the reading of each output's gauge.
        peaks: for each output that is the highest reading instead, the first time that counts.
        has_timed_matrix: whether the matrices change from stage to stage.
    """

    times: Array
    halved: tuple[bool, ...]
    gauges: Indices
    shares: Array
    peaks: dict[int, int]
    has_timed_matrix: bool


class LinearEquations:
    """A u + H u_before = f, and readings C (u, u_before) + c. All depend on the parameters z.

    The last entry of z is the time. Raises `Untraceable` if the forms hold what a record cannot.
    With a state to linearise `about`, u is where one Newton step from there leads, and there are
    no readings.
    """

    def __init__(self, general: GeneralEquations, about: Array | None = None) -> None:
        self._about = np.zeros(general.owned) if about is None else about
        self._general, problem = general, general.problem
        self.inputs = traced_inputs(general, np.arange(sum(general.inputs.sizes.values())))
        for reason in self.inputs.unrecorded.values():
            raise reason
        self.reads_outputs = about is None and all(gauge.linear for gauge in general.gauges)
        self.is_fixed, self.part_dofs = general.fixed, part_dofs(general.space)
        self._slopes = [derivative(general.residual, state) for state in problem.states]
        forms = [*self._slopes, general.residual]
        for gauge in general.gauges if self.reads_outputs else ():
            if gauge.form is not None:
                forms += [gauge.form, *(derivative(gauge.form, each) for each in problem.states)]
        self.coefficients: list[Coefficient] = [*coefficients_of(forms, general, self._about)]
        sizes: list[ufl.Form] = [gauge.form for gauge in general.inputs.sized.values()]
        self.size_coefficients: list[Coefficient] = [*coefficients_of(sizes, general, self._about)]

    def reordered(self, columns: Indices) -> LinearEquations:
        """For a caller among whose inputs those of the model have these places."""
        other = copy(self)
        other.inputs = traced_inputs(self._general, columns)
        return other

    @cached_property
    def start(self) -> Any:
        """Sparse (dofs, 1 + parameters): the first state, with its boundary values, from (1, z)."""
        general = self._general
        with general.borrowed():
            origin = general.start(np.zeros(len(general.parameters)))
        clock = sparse.csr_array(general.follows_clock[:, None].astype(float))
        return sparse.hstack([sparse.csr_array(origin[:, None]), general.placement, clock], "csc")

    @cached_property
    def timing(self) -> Timing | None:
        """None if the problem is steady."""
        general, timetable = self._general, self._general.timetable
        if not (stepping := general.problem.stepping):
            return None
        return Timing(
            stepping.step_size * np.array([0, *(stage.end for stage in general.stages)]),
            tuple(stage.halved for stage in general.stages),
            np.array(timetable.gauges),
            np.array([*map(timetable.shares, range(START, len(general.stages)))]),
            {peak: int(peak not in timetable.peaks_at(START)) for peak in timetable.peaks},
            general.changes_in_time(self._slopes),
        )

    @cached_property
    def _matrix_forms(self) -> list[fem.Form]:
        return [*map(compile_form, self._slopes)]

    @contextmanager
    def _at(self, z: Array) -> Iterator[GeneralEquations]:
        """With the states at zero, or at that about which they are linearised."""
        with (general := self._general).borrowed():
            general.parameters.set(z[:-1])
            for state in general.problem.states:
                state.x.array[:] = self._about
            if (stepping := general.problem.stepping) and stepping.time is not None:
                stepping.time.value = z[-1]
            yield general

    def sizes(self, z: Array) -> Array:
        """Of the moving groups whose inverse sizes are parameters."""
        with self._at(z) as general:
            return np.array([gauge.value() for gauge in general.inputs.sized.values()])

    def assembled(self, z: Array) -> tuple[list[Any], Array, Array, Array]:
        """A and any H, with no condition applied; f; C as (gauges, states, dofs); and c."""
        with self._at(z) as general:
            matrices = [general.own_cells_matrix([form]) for form in self._matrix_forms]
            readings = [gauge.read_states() for gauge in general.gauges if self.reads_outputs]
            offsets = np.array([value for value, _ in readings])
            slopes = np.array([by_states for _, by_states in readings])
            shape = len(readings), len(matrices), general.owned
            load = matrices[0] @ self._about - general.assemble_residual()
            return matrices, load, slopes.reshape(shape), offsets
