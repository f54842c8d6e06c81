"""The weak form of heat transfer."""

from collections.abc import Sequence
from functools import partial, reduce
from math import isqrt
from operator import add
from typing import Any

import numpy as np
import ufl
from dolfinx import fem

from ...adjoint.forms import compile_form
from ...adjoint.stepping import DAMPED_STEPS, MidpointStepping
from ...mesh.domain import Domain, collapsed
from ...mesh.groups import Group
from ...outputs import History
from ...problem import TimeStepping
from ...settings import POSITIVE, LogNormalField, Output
from ..masses import mass_of
from ..unknowns import Unknown
from .interfaces import Interface
from .settings import HeatBoundary, HeatRegion, HeatSettings, LinearInTemperature, Time

STEFAN_BOLTZMANN = 5.670374419e-8  # W/(m² K⁴)
ZERO_CELSIUS = 273.15  # K
ROOM_TEMPERATURE = 300.0  # K; Newton's method cannot start radiation at 0 K, where it has no slope
ON_FACE = 1e-9  # of a cell's size
SINGULAR = 1e-14  # an eigenvalue that is zero but for rounding
# Limits are open intervals, so these reach just past the ends that are allowed.
NOT_NEGATIVE = (-np.finfo(float).tiny, np.inf)
ZERO_TO_ONE = (NOT_NEGATIVE[0], 1 + 1e-12)
UNDER_ABSOLUTE_ZERO = -1e-9  # K


def _indefinite(what: str, entries: list[float]) -> str | None:
    matrix = np.reshape(entries, (isqrt(len(entries)), -1))
    # With a unit diagonal, the test does not depend on how unlike the directions are.
    scales = np.sqrt(np.abs(np.diag(matrix)))
    if scales.all():
        scaled = (matrix + matrix.T) / np.outer(scales, scales)
        if np.linalg.eigvalsh(scaled)[0] > SINGULAR:
            return None
    return (
        f"{what} is {matrix.tolist()}, expected a positive definite matrix: with this one, heat "
        "would not flow from hot to cold in some direction. Make the entries off the diagonal "
        "smaller."
    )


class HeatForms:
    """The weak form of a heat problem on its domain, term by term.

    The first of the `fields` is continuous. Each other one is the jump across a resistance: it
    lives on that face, and adds to the temperature in the cells on one side.
    """

    def __init__(self, settings: HeatSettings, domain: Domain, fields: Sequence[Unknown]) -> None:
        self.settings, self.domain, boundaries = settings, domain, settings.boundaries
        self._main, self.space = fields[0], fields[0].space
        self.to_kelvin = ZERO_CELSIUS if settings.temperature_unit == "celsius" else 0.0
        groups = {name: domain.data.boundary(name) for name in boundaries}
        faces = [name for name in groups if boundaries[name].resistance is not None]
        self._jumps = {
            name: (Interface.of(domain.data, groups[name], name), field)
            for name, field in zip(faces, fields[1:], strict=True)
        }
        self.at_end, self.test, before = self._main.value, self._main.test, self._main.before
        for interface, jump in self._jumps.values():
            side = domain.indicator(interface.side)
            self.at_end, self.test = self.at_end + side * jump.value, self.test + side * jump.test
            before = before + side * jump.before
        self._conductivities: dict[str, Any] = {}

        # `temperature` is where a time step evaluates the equation, and `rate` is ∂T/∂t.
        self.temperature, self.rate, self.stepping = self.at_end, 0.0, None
        if settings.time:
            self.stepping = self._stepping(settings.time, before)

        self.fixed = {n: g for n, g in groups.items() if boundaries[n].temperature is not None}
        self.natural = {n: g for n, g in groups.items() if boundaries[n].has_flow}
        domain.fixed_once(self.fixed, self.natural)
        self._require_anchor()
        self.bcs = [
            domain.fixed(value, f"{name}.temperature", self.space, groups[name])
            for name, boundary in boundaries.items()
            if (value := boundary.temperature) is not None
        ] + [self._off_its_face(*each) for each in self._jumps.values()]
        self.outflows = {name: self._outflow(name, boundaries[name]) for name in self.natural}
        self.materials = domain.data.materials(list(settings.regions))
        self.balances = {}
        for name, group in self.materials.items():
            with domain.on(group, is_mean=True):
                self.balances[name] = self._balance(name, settings.regions[name])
        self._crossings = {name: self._crossing(name) for name in self._jumps}
        across = [flux * self._jumps[n][1].test * ds for n, (flux, ds) in self._crossings.items()]
        self.residual = sum(across, self._residual_on(self.materials, self.natural))
        self._main.state.x.array[collapsed(self.space)[1]] = self._first_guess()

    @property
    def derived(self) -> dict[str, Any]:
        """The fields to view beside the state."""
        domain, gradient = self.domain, ufl.grad(self.at_end)
        by_region = [
            (domain.indicator(self.materials[n]), k) for n, k in self._conductivities.items()
        ]
        fields = {"temperature": self.at_end} if self._jumps else {}
        fields["heat flux"] = -reduce(add, (inside * (k * gradient) for inside, k in by_region))
        if any(isinstance(r.conductivity, LogNormalField) for r in self.settings.regions.values()):
            means = (
                inside * (ufl.tr(k) / len(gradient) if k.ufl_shape else k)
                for inside, k in by_region
            )
            fields["conductivity"] = sum(means)
        # Crank–Nicolson takes a conductivity at the step's middle, and these are at its end.
        to_end = {self.stepping.previous: self._main.state} if self.stepping else {}
        return {name: ufl.replace(field, to_end) for name, field in fields.items()}

    def _stepping(self, time: Time, before: Any) -> TimeStepping:
        domain, main, kind, steps = self.domain, self._main, TimeStepping, time.steps
        if time.scheme == "crank-nicolson":
            kind, steps = MidpointStepping, max(steps, DAMPED_STEPS + 1)
            self.temperature = (self.at_end + before) / 2
        duration = domain.values.names.tree(time.end, "time.end")
        if duration.leaves("time"):
            raise ValueError(duration.fault("the end cannot depend on the time."))
        domain.values.duration = duration
        end = domain.values.uniform(time.end, "time.end", POSITIVE)
        self.rate = (self.at_end - before) * steps / end
        whole, what = main.state.function_space, "time.initial"
        if whole is self.space and not domain.values.names.tree(time.initial, what).leaves("axis"):
            initial = domain.value(time.initial, what)
        else:
            initial = domain.everywhere(time.initial, what, self.space, whole)
        size = duration.value / steps if duration.kind == "number" else 1.0
        return kind(main.previous, steps, initial, step_size=size)

    def timed(self, read: Any, output: Output) -> Any:
        """As a history, if the output has times."""
        duration = self.domain.values.duration
        if output.times not in (None, "max") and duration and duration.kind != "number":
            raise ValueError("outputs at given times need a time.end that no input changes.")
        with_start = output.quantity != "heat_flow" and getattr(output, "is_thermal", True)
        return read if output.times is None else History(read, output.times, with_start)

    def _off_its_face(self, interface: Interface, jump: Unknown) -> Any:
        """A jump is zero there, on the face's rim, and where the temperature is fixed."""
        closed = [interface.rim] * bool(len(interface.rim.corners)) + [*self.fixed.values()]
        free = self.domain.dofs(jump.space, interface.face)
        for group in closed:
            free = np.setdiff1d(free, self.domain.dofs(jump.space, group))
        return fem.dirichletbc(0.0, np.setdiff1d(collapsed(jump.space)[1], free), jump.space)

    def _crossing(self, name: str) -> tuple[Any, Any]:
        """The flux across a resistance, and the measure of its face."""
        (interface, jump), given = self._jumps[name], self.settings.boundaries[name].resistance
        assert given is not None
        is_midpoint = isinstance(self.stepping, MidpointStepping)
        with self.domain.on(interface.face, is_mean=True):
            (conductance,) = self.domain.values.functions_of(
                given, f"{name}.resistance", POSITIVE, ["1 / v"]
            )
        flux = conductance * ((jump.value + jump.before) / 2 if is_midpoint else jump.value)
        return flux, self.domain.inner_measure(interface.face, interface.side)

    def _spread(self, name: str, group: Group, power: Any) -> Any:
        """A total, over each unit of the group's volume or area."""
        domain = self.domain
        total = domain.values.uniform(power, f"{name}.power")
        return total * domain.per_size(domain.measure(group, name))

    def _residual_on(self, regions: dict[str, Group], boundaries: dict[str, Group]) -> Any:
        measure = self.domain.measure
        inside = [self.balances[name] * measure(group, name) for name, group in regions.items()]
        edges = [
            self.outflows[name] * self.test * measure(g, name) for name, g in boundaries.items()
        ]
        return sum(inside + edges)

    def _conductivity(self, name: str, region: HeatRegion) -> Any:
        domain, given, what = self.domain, region.conductivity, f"{name}.conductivity"
        if isinstance(given, LinearInTemperature):
            rise = self.temperature - domain.value(given.reference, what)
            factor = 1 + domain.value(given.slope, what) * rise
            # The root of a negative number stops a solve that needs a negative conductivity.
            return domain.positive(given.value, what) * ufl.sqrt(factor) ** 2
        if not isinstance(given, list):
            return domain.positive(given, what)
        rows: Any = domain.components(given, what)
        if not isinstance(rows[0], list):
            return ufl.diag(domain.vector(rows, what, POSITIVE))
        for i, row in enumerate(rows):
            domain.value(domain.components(row, what)[i], what, POSITIVE)
        entries = [entry for row in rows for entry in row]
        domain.values.require(entries, what, partial(_indefinite, what))
        return ufl.as_matrix([list(domain.vector(row, what)) for row in rows])

    def _balance(self, name: str, region: HeatRegion) -> Any:
        domain, temperature, v = self.domain, self.temperature, self.test
        k = self._conductivities[name] = self._conductivity(name, region)
        gain = -domain.value(region.source, f"{name}.source")
        if region.power is not None:
            gain -= self._spread(name, self.materials[name], region.power)
        if region.capacity is not None:
            capacity = domain.value(region.capacity, f"{name}.capacity", POSITIVE)
            gain += capacity * self.rate
        if not region.velocity:
            return ufl.dot(k * ufl.grad(temperature), ufl.grad(v)) + gain * v
        flow = capacity * domain.vector(region.velocity, f"{name}.velocity")
        gain += ufl.dot(flow, ufl.grad(temperature))
        balance = ufl.dot(k * ufl.grad(temperature), ufl.grad(v)) + gain * v
        if not self.settings.stabilise:
            return balance
        strong_residual = gain - ufl.div(k * ufl.grad(temperature))
        if domain.is_revolved:
            radius = ufl.SpatialCoordinate(domain.mesh)[0]
            strong_residual -= (k * ufl.grad(temperature))[0] / radius
        return balance + self._upwinding(k, flow) * strong_residual * ufl.dot(flow, ufl.grad(v))

    def _upwinding(self, k: Any, flow: Any) -> Any:
        """The weight τ of streamline upwinding (SUPG), which keeps fast flows from oscillating."""
        domain = self.domain
        size = fem.Function(fem.functionspace(domain.mesh, ("DG", 0)))
        cells = np.arange(len(size.x.array), dtype=np.int32)
        size.x.array[size.function_space.dofmap.list[:, 0]] = (
            domain.mesh.h(domain.dimension, cells) / self.settings.degree
        )
        mean_k = ufl.tr(k) / domain.dimension if k.ufl_shape else k
        # On linear elements in 1D, τ then has the right limits for fast and for slow flows.
        return 1 / ufl.sqrt(4 * ufl.dot(flow, flow) / size**2 + (12 * mean_k / size**2) ** 2)

    def _outflow(self, name: str, boundary: HeatBoundary) -> Any:
        with self.domain.on(self.natural[name], is_mean=True):
            return sum(self._outflows(name, boundary))

    def _outflows(self, name: str, boundary: HeatBoundary) -> list[Any]:
        value, terms = self.domain.value, []
        if boundary.power is not None:
            terms.append(-self._spread(name, self.natural[name], boundary.power))
        if boundary.flux is not None:
            terms.append(-value(boundary.flux, f"{name}.flux"))
        if convection := boundary.convection:
            what = f"{name}.convection"
            excess = self.temperature - value(convection.ambient, what)
            terms.append(value(convection.coefficient, what, NOT_NEGATIVE) * excess)
        if radiation := boundary.radiation:
            what = f"{name}.radiation"
            emissivity = value(radiation.emissivity, what, ZERO_TO_ONE)
            ambient = (
                value(radiation.ambient, what, (UNDER_ABSOLUTE_ZERO - self.to_kelvin, np.inf))
                + self.to_kelvin
            )
            surface = self.temperature + self.to_kelvin
            # Odd in the temperature, so that Newton's method finds no root below absolute zero.
            terms.append(STEFAN_BOLTZMANN * emissivity * (surface**3 * abs(surface) - ambient**4))
        return terms

    def _first_guess(self) -> float:
        if any(boundary.radiation for boundary in self.settings.boundaries.values()):
            return ROOM_TEMPERATURE - self.to_kelvin
        laws = [region.conductivity for region in self.settings.regions.values()]
        references = [law.reference for law in laws if isinstance(law, LinearInTemperature)]
        return next((value for value in references if not isinstance(value, str)), 0.0)

    def _require_anchor(self) -> None:
        """Each piece of a steady problem needs something that sets its temperature level."""
        data, anchored = self.domain.data, set()
        for name, group in (self.fixed | self.natural).items():
            boundary = self.settings.boundaries[name]
            convects = boundary.convection and boundary.convection.coefficient
            if (
                name in self.fixed
                or convects
                or (boundary.radiation and boundary.radiation.emissivity)
            ):
                anchored |= set(
                    data.parts[group.nodes if name in self.fixed else group.corners].flat
                )
        if not self.settings.time and (loose := set(data.parts) - anchored):
            point = data.points[np.argmax(data.parts == min(loose))].tolist()
            raise ValueError(
                f"the temperature has no unique solution: the part of the mesh at {point} has only "
                "insulated and flux boundaries. Give it a temperature, convection or radiation."
            )

    def _require_one_side(self, name: str, point: Sequence[float]) -> None:
        for face, (_, jump) in self._jumps.items():
            on_face = fem.Function(self._main.state.function_space)
            free = self.domain.dofs(jump.space, self._jumps[face][0].face)
            on_face.x.array[free] = 1.0
            share = ufl.replace(
                self.domain.at_point(jump.value, point, f"output {name!r}"), {jump.state: on_face}
            )
            if (
                abs(self.domain.mesh.comm.allreduce(fem.assemble_scalar(compile_form(share))) - 1)
                < ON_FACE
            ):
                raise ValueError(
                    f"output {name!r} lies on {face!r}, whose two sides differ in temperature. "
                    "Move the point a little to one side."
                )

    def output(self, name: str, output: Output) -> Any:
        """What reads an entry of `[outputs]`."""
        if output.quantity == "mass":
            return mass_of(self.domain, self.settings.regions, output.group)
        if output.point is not None and self._jumps:
            self._require_one_side(name, output.point)
            return self.domain.at_point(self.at_end, output.point, f"output {name!r}")
        if output.quantity != "heat_flow":
            return self.domain.output(output, self.at_end)
        through = self.domain.data.boundary(output.group)

        parts = {
            name: part
            for name, group in self.natural.items()
            if len((part := group.shared_with(through)).corners)
        }
        flows = [
            self.outflows[name] * self.domain.measure(part, name) for name, part in parts.items()
        ]
        # At a fixed temperature the flow is what the residual lacks. Boundaries share a corner.
        weight = fem.Function(self._main.state.function_space)
        sharers = np.zeros(len(weight.x.array))
        for group in self.fixed.values():
            sharers[self.domain.dofs(self.space, group)] += 1
            weight.x.array[self.domain.dofs(self.space, group.shared_with(through))] += 1
        if any(len(group.shared_with(through).nodes) for group in self.fixed.values()):
            weight.x.array[:] /= np.maximum(sharers, 1)
            # Only cells at the boundary count, and assembling just those is far quicker.
            touching = {
                name: group._replace(corners=group.corners[beside])
                for name, group in self.materials.items()
                if (beside := np.isin(group.corners, through.nodes).any(axis=1)).any()
            }
            flows.append(-ufl.action(self._residual_on(touching, self.natural), weight))
        if not flows:  # insulated
            return self.domain.value(0.0, name) * self.domain.measure(through, output.group)
        return sum(flows)
