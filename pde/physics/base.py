"""What a physics provides. The rest of gradfold knows a physics by these two classes alone."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import Field, PrivateAttr

from ..problem import Problem, Solver
from ..settings import ON_AXIS, Output, Section, Selection, Touching, Value

if TYPE_CHECKING:
    from ..mesh.domain import Domain

HIGHEST_DEGREE = 4  # of the finite elements; each degree compiles and solves several times slower
Degree = Annotated[int, Field(ge=1, le=HIGHEST_DEGREE)]


class Physics(Section):
    """The `[problem]` table of a built-in problem, which can build the `Problem` that it states.

    A subclass has a field `kind`, a `Literal` with the name by which case files ask for it. Its
    module must import without dolfinx, so it takes `ufl` and `fem` from `gradfold.pde.lazy`.
    """

    # What an entry of `[outputs]` may say. None means that the problem brings its own outputs.
    output_type: ClassVar[type[Output] | None] = None
    # If False, the problem takes the case's inputs in their order, whatever their names.
    inputs_by_name: ClassVar[bool] = True

    @abstractmethod
    def build(self, outputs: Mapping[str, Any], inputs: Mapping[str, int], comm: Any) -> Problem:
        """`outputs` are of `output_type`, and `inputs` has each input's size. Collective."""

    @abstractmethod
    def refined(self) -> Self:
        """The same problem on a finer discretisation, from which to estimate this one's error."""

    @property
    def is_finest(self) -> bool:
        """Whether a series of refinements should end here."""
        return False

    def holding(self, held: Mapping[str, float]) -> Self:
        """The same problem, with these inputs held at these values."""
        raise ValueError(f"this kind of problem cannot hold the input {next(iter(held))!r} fixed.")

    def check_inputs(self, inputs: Mapping[str, int]) -> None:
        """Raises `ValueError` if the settings alone show that inputs of these sizes cannot fit."""


class MeshProblem(Physics):
    """A physics on a user's mesh, whose outputs the case file lists."""

    output_type: ClassVar[type[Output] | None] = Output

    mesh: str
    degree: Degree = 1
    groups: dict[str, Selection | list[Selection]] = Field(default_factory=dict)
    solver: Solver = "auto"
    touching: Touching | None = None
    axisymmetric: bool | None = None
    shape: dict[str, list[Value]] | None = None
    _held: Mapping[str, float] = PrivateAttr({})

    def holding(self, held: Mapping[str, float]) -> Self:
        """The same problem, with these inputs held at these values."""
        problem = self.model_copy()
        problem._held = held
        return problem

    def domain(self, inputs: Mapping[str, int], comm: Any) -> Domain:
        """Reads the mesh, and hands it to dolfinx with its motion. Collective."""
        from ..expressions.names import Names
        from ..mesh.domain import Domain
        from ..mesh.reading import read_mesh
        from .shapes import add_shape

        data = read_mesh(Path(self.mesh), self.touching).with_selections(self.groups)
        radii = data.points[:, 0]
        if self.axisymmetric and (data.dimension != 2 or radii.min() < -ON_AXIS * radii.max()):
            raise ValueError(
                "axisymmetric needs a 2D mesh at x ≥ 0, where x is the radius and y the axis. This "
                f"one is {data.dimension}D, and starts at x = {radii.min():g}."
            )
        has_time = getattr(self, "time", None) is not None
        names = Names(inputs, self._held, data.dimension, has_time)
        domain = Domain(data, self.degree, names, comm, bool(self.axisymmetric))
        if self.shape:
            regions = data.materials([*getattr(self, "regions", ["all"])])
            faces = [*map(data.boundary, getattr(self, "boundaries", ()))]
            add_shape(domain, self.shape, [*regions.values()], faces)
        return domain

    def refined(self) -> Self:
        """One degree higher, which refines curved meshes as well as straight ones."""
        return self.model_copy(update={"degree": self.degree + 1})

    @property
    def is_finest(self) -> bool:
        """Whether the degree is the highest that a case may ask for."""
        return self.degree >= HIGHEST_DEGREE
