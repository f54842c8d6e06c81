"""The weak form of linear elasticity, and what is read from it."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import ufl
from dolfinx import fem

from ...mesh.domain import Domain
from ...mesh.groups import Group
from ...outputs import Frequency, PointValue, Vibration
from ...settings import ON_AXIS, LogNormalField, Value
from ..masses import density_of, mass_of
from ..supports import require_support
from ..unknowns import Unknown, unknowns
from .settings import ElasticBoundary, ElasticOutput, ElasticRegion, ElasticSettings

# Up to this Poisson's ratio, degree 1 errs on a bent beam by at most four times what it does at
# 0.3. At 0.49 that is up to 17 times, and near 0.5 the answer has nothing to do with the beam.
LOCKS_ABOVE = 0.45
STABLE_POISSON = (-1.0, 0.5)  # outside, the shear or the bulk modulus is negative
LAME_RATIOS = {
    "stress": ("1 / (1 + v)", "v / (1 - v^2)"),
    "other": ("1 / (1 + v)", "v / ((1 + v) * (1 - 2 * v))"),
}
UNDER_THE_ROOT = 1e-100  # keeps the von Mises stress differentiable where there is no stress
# The order in which ParaView takes a symmetric tensor.
VOIGT = {"xx": (0, 0), "yy": (1, 1), "zz": (2, 2), "xy": (0, 1), "yz": (1, 2), "xz": (0, 2)}


class _Material(NamedTuple):
    cells: Group
    dx: Any
    young: Any
    shear: Any  # 2μ / E
    dilatation: Any  # λ / E


class ElasticForms:
    """The weak form of a structure on its domain, term by term.

    `warming` gives a region's temperature above its stress-free one, where that is solved for.
    """

    def __init__(
        self,
        settings: ElasticSettings,
        domain: Domain,
        displacement: Unknown,
        warming: Callable[[str], Any] | None = None,
    ) -> None:
        self.settings, self.domain, self._warming = settings, domain, warming
        if (settings.plane is None) == (domain.dimension == 2 and not domain.is_revolved):
            raise ValueError(
                'a 2D mesh needs plane = "stress" or "strain", or axisymmetric = true. A 3D mesh '
                "takes neither."
            )
        self._field, self.test = displacement, displacement.test
        self._materials: dict[str, _Material] = {}
        self._stiffness: list[Any] = []
        self._loads: list[Any] = []
        self._stresses: list[tuple[Any, Any]] = []  # for each region, its indicator and its stress
        self.bcs: list[Any] = []
        self._held: list[dict[str, Group]] = [{} for _ in range(domain.dimension)]  # by axis
        for name, group in domain.data.materials(list(settings.regions)).items():
            with domain.on(group):
                self._add_region(name, settings.regions[name], group)
        for name, boundary in settings.boundaries.items():
            with domain.on(group := domain.data.boundary(name)):
                self._add_boundary(name, boundary, group)
        self._require_support()
        self.bcs += self._on_axis(displacement.space)
        self.residual = sum(self._stiffness) - sum(self._loads)

    @property
    def derived(self) -> dict[str, Any]:
        """The fields to view beside the displacement."""
        components = ufl.as_vector([*map(self._stress_called, VOIGT)])
        fields = {"von Mises stress": self._stress_called("von_mises"), "stress": components}
        if any(isinstance(r.young, LogNormalField) for r in self.settings.regions.values()):
            pairs = zip(self._stresses, self._materials.values(), strict=True)
            fields["Young's modulus"] = sum(inside * own.young for (inside, _), own in pairs)
        return fields

    def _stress_called(self, name: str) -> Any:
        if name != "von_mises":
            return sum(inside * stress[VOIGT[name]] for inside, stress in self._stresses)
        deviators = [(inside, ufl.dev(stress)) for inside, stress in self._stresses]
        squared = sum(inside * 1.5 * ufl.inner(part, part) for inside, part in deviators)
        return ufl.sqrt(squared + UNDER_THE_ROOT)

    def _strain(self, u: Any) -> Any:
        """3 × 3. In a body of revolution, zz is the hoop strain."""
        strain, across = ufl.sym(ufl.grad(u)), 0
        if self.domain.is_revolved:
            radius, least = ufl.SpatialCoordinate(self.domain.mesh)[0], self._least_radius
            is_off_axis = ufl.conditional(radius > least, 1.0, 0.0)  # on it, u / r is 0 / 0
            across = is_off_axis * u[0] / ufl.max_value(radius, least)
            across += (1 - is_off_axis) * strain[0, 0]
        if self.domain.dimension == 2:
            return ufl.as_matrix([[*strain[0, :], 0], [*strain[1, :], 0], [0, 0, across]])
        return strain

    @property
    def _least_radius(self) -> float:
        return float(ON_AXIS * self.domain.data.points[:, 0].max())

    def _stress(self, u: Any, material: _Material, swelling: Any = None) -> Any:
        """3 × 3, also for a plane problem. `swelling` is a strain that causes no stress."""
        strain, stressed = self._strain(u), ufl.Identity(3)
        if self.settings.plane == "stress":
            stressed = ufl.diag(ufl.as_vector([1, 1, 0]))
        if swelling is not None:
            strain -= swelling * stressed
        of_volume = material.dilatation * ufl.tr(strain) * stressed
        return material.young * (material.shear * strain + of_volume)

    def _lame_ratios(self, poisson: Value, what: str) -> list[Any]:
        """2μ and λ over Young's modulus. Each is a parameter, so the forms stay affine."""
        formulas = LAME_RATIOS["stress" if self.settings.plane == "stress" else "other"]
        return self.domain.values.functions_of(poisson, what, STABLE_POISSON, formulas)

    def _work(self, stress: Any, v: Any) -> Any:
        size, gradient = self.domain.dimension, ufl.grad(v)
        work = sum(stress[i, j] * gradient[i, j] for i, j in np.ndindex(size, size))
        return work + stress[2, 2] * self._strain(v)[2, 2] if self.domain.is_revolved else work

    def _add_region(self, name: str, region: ElasticRegion, group: Group) -> None:
        domain = self.domain
        self._materials[name] = material = _Material(
            group,
            domain.measure(group, name),
            domain.positive(region.young, f"{name}.young"),
            *self._lame_ratios(region.poisson, f"{name}.poisson"),
        )
        if self.settings.degree == 1 and self.settings.plane != "stress":
            domain.values.require([region.poisson], f"{name}.poisson", partial(_locks, name))
        stress = self._stress(self._field.value, material, self._swelling(name, region))
        self._stiffness.append(self._work(stress, self.test) * material.dx)
        if region.body_force:
            force = domain.vector(region.body_force, f"{name}.body_force")
            self._loads.append(ufl.dot(force, self.test) * material.dx)
        self._stresses.append((domain.indicator(group), stress))

    def _swelling(self, name: str, region: ElasticRegion) -> Any:
        if not self._warming and (region.expansion is None) != (region.temperature is None):
            raise ValueError(
                f"region {name!r} needs both an expansion and a temperature, or neither."
            )
        if region.expansion is None:
            return None
        expansion = self.domain.value(region.expansion, f"{name}.expansion")
        if self._warming:
            return expansion * self._warming(name)
        return expansion * self.domain.value(region.temperature or 0.0, f"{name}.temperature")

    def _add_boundary(self, name: str, boundary: ElasticBoundary, group: Group) -> None:
        domain, tractions = self.domain, []
        for axis, value in _held_components(domain, name, boundary).items():
            along = self._field.space.sub(axis)
            self.bcs.append(domain.fixed(value, f"{name}.displacement", along, group))
            self._held[axis][name] = group
        if boundary.traction:
            tractions.append(domain.vector(boundary.traction, f"{name}.traction"))
        if boundary.pressure is not None:
            pressure = domain.value(boundary.pressure, f"{name}.pressure")
            tractions.append(-pressure * ufl.FacetNormal(domain.mesh))
        if boundary.force:
            what = f"{name}.force"
            force = [
                domain.values.uniform(f, what) for f in domain.components(boundary.force, what)
            ]
            tractions.append(ufl.as_vector(force) * domain.per_size(domain.measure(group, name)))
        self._loads += [
            ufl.dot(each, self.test) * domain.measure(group, name) for each in tractions
        ]

    def _on_axis(self, space: Any) -> list[Any]:
        """A body of revolution cannot open along its axis."""
        if not (is_on := self.domain.on_axis).any():
            return []
        axis = Group.of(self.domain.data.spanned_by(is_on))
        return [fem.dirichletbc(0.0, self.domain.dofs(space.sub(0), axis), space.sub(0))]

    def _require_support(self) -> None:
        fixed = np.zeros(self.domain.data.points.shape, dtype=bool)
        fixed[:, 0] = self.domain.is_revolved  # a ring resists widening
        for axis, groups in enumerate(self._held):
            self.domain.fixed_once(groups, {})
            for group in groups.values():
                fixed[group.nodes, axis] = True
        require_support(self.domain.data, fixed)

    def output(self, name: str, output: ElasticOutput) -> Any:
        """What reads an entry of `[outputs]`."""
        domain, what = self.domain, f"output {name!r}"
        if output.frequency:
            return Frequency(self._vibration, output.frequency)
        if output.quantity == "mass":
            return mass_of(domain, self.settings.regions, output.group)
        if output.quantity == "von_mises":
            return domain.peak(self._stress_called("von_mises"), output)
        if output.quantity == "compliance":
            if not self._loads:
                raise ValueError(f"{what}: this problem has no loads.")
            return ufl.action(sum(self._loads), self._field.state)
        if output.stress and output.point is not None:
            return domain.at_point(self._stress_called(output.stress), output.point, what)
        if output.stress:
            return domain.over_group(output, self._stress_called(output.stress))
        axis = _axis(domain, output.component, what)
        if output.quantity == "reaction":
            return self._reaction(output.group, axis, what)
        if output.point is not None:
            return PointValue(output.point, self._field.offset + axis)
        return domain.over_group(output, self._field.value[axis])

    def _reaction(self, name: str, axis: int, what: str) -> Any:
        """The force that the residual lacks where it is held. Supports share a common node."""
        domain, along = self.domain, self._field.space.sub(axis)
        support, weight = domain.data.boundary(name), fem.Function(self._field.state.function_space)
        parts = [group.shared_with(support) for group in self._held[axis].values()]
        if not any(len(part.nodes) for part in parts):
            raise ValueError(
                f"{what}: nothing holds {name!r} along {'xyz'[axis]}, so it has no reaction."
            )
        sharers = np.zeros(len(weight.x.array))
        for group, part in zip(self._held[axis].values(), parts, strict=True):
            sharers[domain.dofs(along, group)] += 1
            weight.x.array[domain.dofs(along, part)] += 1
        weight.x.array[:] /= np.maximum(sharers, 1)
        return ufl.action(self.residual, weight)

    @cached_property
    def _vibration(self) -> Vibration:
        """About the unstressed shape: neither loads nor temperatures stiffen it."""
        domain = self.domain
        (mode,) = unknowns(domain.mesh, self.settings.degree, {"mode": (domain.dimension,)})
        u, v, space = ufl.TrialFunction(mode.space), mode.test, mode.space
        materials = self._materials.items()
        stiffness = sum(self._work(self._stress(u, m), v) * m.dx for _, m in materials)
        densities = {
            n: density_of(domain, n, self.settings.regions[n], m.cells) for n, m in materials
        }
        mass = sum(densities[name] * ufl.dot(u, v) * m.dx for name, m in materials)
        held = [
            fem.dirichletbc(0.0, domain.dofs(space.sub(axis), group), space.sub(axis))
            for axis, groups in enumerate(self._held)
            for group in groups.values()
        ]
        return Vibration(stiffness, mass, held + self._on_axis(space))


def _locks(region: str, given: list[float]) -> str | None:
    (poisson,) = given
    if poisson <= LOCKS_ABOVE:
        return None
    return (
        f"{region}.poisson is {poisson:g}, and above {LOCKS_ABOVE} elements of degree 1 lock: "
        "they come out far too stiff. Use degree = 2."
    )


def _axis(domain: Domain, component: str | None, what: str) -> int:
    axes = [*"xyz"[: domain.dimension]]
    if component not in axes:
        raise ValueError(f"{what} has component {component!r}, expected one of {', '.join(axes)}.")
    return axes.index(component)


def _held_components(domain: Domain, name: str, boundary: ElasticBoundary) -> dict[int, Value]:
    given, what = boundary.displacement, f"{name}.displacement"
    if isinstance(given, list):
        return dict(enumerate(domain.components(given, what)))
    return {_axis(domain, axis, what): value for axis, value in (given or {}).items()}
