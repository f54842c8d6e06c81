"""The parts of a case file that several physics share. Importing this needs no dolfinx."""

import math
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    FiniteFloat,
    PositiveFloat,
    SerializerFunctionWrapHandler,
    Tag,
    model_serializer,
    model_validator,
)

from .errors import unknown

ON_AXIS = 1e-9  # of the largest radius of a body of revolution
MOST_CELLS = 20_000_000  # more than one machine can solve on many times over


def _not_boolean(given: Any) -> Any:
    if isinstance(given, bool):
        raise ValueError(f"got {str(given).lower()}, expected a number or an expression")
    return given


# A number, or an expression of the inputs, the time and the position.
Value = Annotated[FiniteFloat, BeforeValidator(_not_boolean)] | str
# The same, or rows of a time and a value.
Load = Annotated[
    Annotated[Value, Tag("<value>")] | Annotated[list[tuple[FiniteFloat, Value]], Tag("<rows>")],
    Discriminator(lambda given: "<rows>" if isinstance(given, list) else "<value>"),
]
Axis = Literal["x", "y", "z"]
# Open intervals in which a `Value` may have to lie.
ANY, POSITIVE = (-math.inf, math.inf), (0.0, math.inf)
# What to make of bodies that touch without sharing nodes.
Touching = Literal["joined", "apart"]


class Section(BaseModel):
    """A table of a case file. It cannot change, and an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


class Selection(Section):
    """Points with each given coordinate at a value or in a range, and on the given plane."""

    x: float | tuple[float, float] | None = None
    y: float | tuple[float, float] | None = None
    z: float | tuple[float, float] | None = None
    normal: list[float] | None = None
    through: list[float] | None = None


class LogNormalField(Section):
    """median · exp(sigma · Z), where Z has unit variance and the input `field` holds its modes."""

    field: str
    length: PositiveFloat
    median: Value = 1.0
    sigma: Value = 1.0
    covariance: Literal["gaussian", "matern", "exponential"] = "matern"


class Output(Section):
    """One quantity, and the options that go with it. A string names a region or a boundary.

    These are the quantities that any field has. A physics adds its own in a subclass.
    """

    options: ClassVar[tuple[str, ...]] = ("power", "times")  # every other key is a quantity

    point: list[float] | None = None
    mean: str | int | None = None
    integral: str | int | None = None
    max: str | int | None = None
    # Makes a peak a smooth maximum, which lies under the true one.
    power: Annotated[float, Field(ge=2, le=1000)] | None = None
    times: list[FiniteFloat] | Literal["all", "max"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        """Only this class knows its keys: the case's schema shows those of the base class."""
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise unknown("key", key, cls.model_fields)
        return given

    @model_validator(mode="after")
    def _one_quantity(self) -> Self:
        if len(self._quantities) != 1:
            *others, last = (key for key in type(self).model_fields if key not in self.options)
            raise ValueError(
                f"expected exactly one of {', '.join(others)} and {last}, "
                f"got {len(self._quantities)}"
            )
        return self

    @model_serializer(mode="wrap")
    def _options_last(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Run folders hold a digest of the keys in this order."""
        keys = dump(self)
        options = {key: keys.pop(key) for key in self.options if key in keys}
        return {**keys, **options}

    @property
    def _quantities(self) -> dict[str, Any]:
        return {key: given for key, given in self if given is not None and key not in self.options}

    @property
    def quantity(self) -> str:
        """The key that says what is read, such as "mean"."""
        return next(iter(self._quantities))

    @property
    def group(self) -> str:
        """The name of the region or the boundary on which it is read."""
        return str(self._quantities[self.quantity])
