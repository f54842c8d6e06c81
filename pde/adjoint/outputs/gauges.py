"""What reads an output, with its partial derivatives by the state and the inputs."""

from typing import Any, NamedTuple

import numpy as np
import ufl
from dolfinx import fem

from ...arrays import Array
from ...problem import Problem
from ..forms import (
    assemble_owned,
    compile_form,
    degree_in,
    derivative,
    owned_sum,
    summed,
    with_fixed_quadrature,
)
from ..parameters import Parameters


class Linearisation(NamedTuple):
    """An output's value and partial derivatives; for several outputs, stacked along axis 0."""

    value: Array
    by_states: Array  # (states, owned dofs): the state, then the one before
    by_inputs: Array  # this rank's share


class Gauge:
    """Reads an output at the problem's current state and parameters. Collective."""

    linear = False  # in the states
    polynomial = False  # linear in the states, and a polynomial in the inputs
    form: Any = None  # if that is what it reads
    place: Array | None = None  # where a peak was at the last reading
    rounding = 0.0  # by how much a peak's values could differ then, and still be tied

    def read(self) -> Linearisation:
        """The output now."""
        raise NotImplementedError

    def read_states(self) -> tuple[float, Array]:
        """The output now, and its derivatives by the states alone."""
        value, by_states, _ = self.read()
        return float(value), by_states


class FormGauge(Gauge):
    """Reads a scalar form."""

    def __init__(self, form: ufl.Form, problem: Problem, parameters: Parameters) -> None:
        self.form = form = with_fixed_quadrature(form)
        self._comm = problem.state.function_space.mesh.comm
        self._value = compile_form(form)
        slopes = [derivative(form, state) for state in problem.states]
        self._slopes = [None if slope.empty() else compile_form(slope) for slope in slopes]
        self._gradient = parameters.gradient_of(form)
        self._vector = fem.create_vector(problem.state.function_space)
        self._zero = owned_sum(self._vector)
        self.linear = degree_in(form, problem.states) <= 1
        self.polynomial = self.linear and degree_in(form, parameters.terminals) < np.inf

    def value(self) -> float:
        """The output at the current state and parameters."""
        return float(summed(self._comm, fem.assemble_scalar(self._value)))

    def _by_states(self) -> Array:
        return np.array(
            [assemble_owned(s, self._vector) if s else self._zero for s in self._slopes]
        )

    def read_states(self) -> tuple[float, Array]:
        """The output now, and its derivatives by the states alone."""
        return self.value(), self._by_states()

    def read(self) -> Linearisation:
        """The output at the current state and parameters."""
        return self.as_tangent_of(self.value())

    def as_tangent_of(self, value: float) -> Linearisation:
        """The reading of an output that has this value, and the same derivatives as the form."""
        return Linearisation(np.array(value), self._by_states(), self._gradient())
