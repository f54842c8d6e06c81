"""What a reduced model asks of the full one. `gradfold.pde.AdjointModel` answers all of it.

All that passes is plain data. `gradfold.pde.fields` describes the records that are typed `Any`.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol, runtime_checkable

from ..arrays import Array, Indices, Mask


class Limits(NamedTuple):
    """How accurate a reduced model is to be, and how large it may be: see `ReducedBasis`."""

    tolerance: float
    max_size: int
    megabytes: float


class NodalMesh(Protocol):
    """A mesh in meshio's conventions, with the name and the parts of the state on it."""

    name: str
    points: Array
    cell_type: str
    cells: Indices
    parts: tuple[tuple[str, int], ...]

    @property
    def places(self) -> Indices | None:
        """Of the dofs among the flattened `values`; None if some dof is no value at a node."""

    @property
    def part_dofs(self) -> list[Indices]:
        """The dofs of each part of a mixed state, or else all of them."""

    def values(self, dofs: Array) -> Array:
        """(nodes, components), for the state with these dofs."""


class AffineTerms(Protocol):
    """Σθₖ matrices[k] w = θ @ load, and y = θ @ readout @ w + θ @ offset."""

    @property
    def inputs(self) -> Any:
        """The record of how the parameters z follow from x; None if they are x."""

    @property
    def factors(self) -> Indices:
        """(θ, 2). Each θₖ is the product of these two entries of (1, z)."""

    @property
    def matrices(self) -> dict[int, Any]:
        """A scipy CSR matrix for each k that has one."""

    @property
    def load(self) -> Array:
        """(θ, unknowns)"""

    @property
    def readout(self) -> Array:
        """(outputs, θ, unknowns)"""

    @property
    def offset(self) -> Array:
        """(θ, outputs)"""

    @property
    def boundary(self) -> Any:
        """A scipy CSC matrix (dofs, θ): the whole state where w = 0."""

    @property
    def free(self) -> Indices:
        """The place of w among the dofs."""


class LinearProblem(Protocol):
    """A u + H u_before = f, and readings C (u, u_before) + c, at any parameters z.

    Attributes:
        inputs: the record of how z follows from x and the time.
        coefficients: records of functions of z, in which all that is assembled is linear.
        size_coefficients: the same for `sizes`.
    """

    inputs: Any
    coefficients: list[Any]
    size_coefficients: list[Any]
    is_fixed: Mask
    reads_outputs: bool

    @property
    def start(self) -> Any:
        """Sparse (dofs, 1 + parameters): the first state, with its boundary values, from (1, z)."""

    @property
    def part_dofs(self) -> list[Indices]:
        """The dofs of each part of a mixed state, or else all of them."""

    @property
    def timing(self) -> Any:
        """The stages, and how the outputs follow from the readings; None if it is steady."""

    def sizes(self, z: Array) -> Array:
        """Of the moving groups whose inverse sizes are parameters."""

    def assembled(self, z: Array) -> tuple[list[Any], Array, Array, Array]:
        """A and any H, with no condition applied; f; C as (readings, states, dofs); and c."""


@runtime_checkable
class FullModel(Protocol):
    """A simulator that shows its states and its matrices."""

    @property
    def nodes(self) -> NodalMesh | None:
        """The mesh on which to predict fields. With None, only outputs are predicted."""

    def affine_terms(self) -> AffineTerms | None:
        """The equations, if they are steady and affine, and the outputs linear."""

    def snapshots(self, x: Array, for_basis: bool = True) -> Iterable[Array | None]:
        """For each row of x, the state's dofs; and in the rows below, what a basis needs besides.

        That is each output's adjoint, or a transient's modes. None stands for a missing solution.
        """


class RichModel(FullModel, Protocol):
    """What is asked only of a simulator that has `nodes`, or no `affine_terms`."""

    def why_not_reducible(self) -> str | None:
        """Why a reduced basis cannot predict the outputs, or None if it can."""

    def why_not_projectable(self) -> str | None:
        """Why the problem has no `linear_equations`, or None if it has."""

    def can_linearise(self) -> bool:
        """Whether `linear_equations` can be had `about` a state."""

    def linear_equations(self, *, about: Array | None = None) -> LinearProblem:
        """Of a projectable problem; or of one Newton step of a nonlinear one, from this state."""

    def field_recipes(self) -> tuple[Any, Any]:
        """Records of how derived fields follow from the solution and z, and how z does from x."""

    def replay(self, x: Array, watch: Callable[[Array], None]) -> None:
        """Solves a transient again, and shows `watch` its state at each of the timing's times."""

    def state_slopes(self, x: Array, state: Array, modes: Array | None = None) -> Array | None:
        """The Jacobian by x of modes @ state, or of the state itself; None if there is none."""


def require_as_many(what: str, of_samples: int, of_simulator: int) -> None:
    """Refuses samples with another number of inputs, or of outputs, than the simulator has."""
    if of_samples != of_simulator:
        raise ValueError(
            f"the samples have {of_samples} {what}(s), and the simulator has {of_simulator}. "
            "Give the simulator that made these samples."
        )
