"""What a case file may say."""

import re
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self, Union

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    TypeAdapter,
    ValidationInfo,
    field_validator,
    model_validator,
)

from gradfold.pde.toolkit import Output, Physics, Section, all_physics
from gradfold.surrogate import Surrogate
from gradfold.surrogate.toolkit import (
    Convention,
    Design,
    Labels,
    Law,
    Needs,
    check_sizes,
    histories,
    require_memory,
)

from .digests import digest
from .functions import FunctionName
from .inputs import AnyInput, Correlation, entries_of, joint_law
from .labels import OutputLabel, with_labels
from .surrogates import Count, SurrogateSpec

MOST_STATES = 1000  # solves of a set whose solutions are kept; a basis gains nothing from more
TESTED_FIELDS = 50  # test solves whose solutions are kept; each has thousands of nodes to judge by


class Script(Section):
    """`python` = "file.py:build". `files` lists what else it reads, so that changes are noticed."""

    kind: Literal["python"] = "python"
    python: str
    arguments: dict[str, Any] = {}
    files: list[str] = []

    @property
    def target(self) -> tuple[str, str]:
        """The script's path, and the function's name."""
        path, _, function = self.python.rpartition(":")
        return path, function

    @model_validator(mode="after")
    def _names_a_function(self) -> Self:
        if not self.target[0] or not self.target[1].isidentifier():
            raise ValueError(f'python is {self.python!r}, expected "file.py:function"')
        return self


class Function(Section):
    """A test function with exact gradients, which stands in for a solver."""

    kind: Literal["function"] = "function"
    name: FunctionName


class Manifold(Section):
    """A quadratic manifold in `size` dimensions, for autoencoders. The inputs span it."""

    kind: Literal["quadratic-manifold"] = "quadratic-manifold"
    size: Annotated[int, Field(ge=2, le=1000)]


class Sampling(Section):
    """The `[samples]` table: how many points to solve, and how to spread them."""

    train: Count = 200
    test: Count = 200
    design: Literal[Design, "greedy"] = "latin-hypercube"
    table: str | None = None


class Data(Section):
    """Results made elsewhere. Columns are named, or matched by patterns such as "x*"."""

    file: str
    values: str | None = None
    derivatives: str | None = None
    inputs: list[str] | None = None
    outputs: list[str] | None = None
    gradients: list[str] | None = None
    train: PositiveInt | None = None
    test: str | None = None
    decimal: Literal[".", ","] | None = None
    header: Annotated[int, Field(ge=0, strict=True)] | None = None
    separator: str | None = None
    sheet: str | None = None
    doubtful: Literal["keep", "skip"] | None = None
    failed: list[float] = []
    real: list[float] = []
    convention: Convention = "raw"
    log_inputs: list[str] | None = None
    gradient_scale: float = 1.0
    check_gradients: bool = True


class Sweep(Section):
    """The `[sweep]` table: repeats every fit for several sizes and numbers of features."""

    train: list[Annotated[Count, Field(ge=5)]] = []
    n_features: list[PositiveInt] = []
    repeats: Annotated[int, Field(ge=1, le=1000)] = 5


def _file_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .+-]{0,99}", name):
        raise ValueError("a surrogate's name is also its file's: use letters, digits, _, - and .")
    return name


def _with_kind(problem: Any) -> Any:
    return (
        {"kind": "python"} | problem
        if isinstance(problem, dict) and "python" in problem
        else problem
    )


if TYPE_CHECKING:
    AnyProblem = Physics | Script | Function | Manifold
else:
    AnyProblem = Union[(*all_physics(), Script, Function, Manifold)]


def _output_type(problem: AnyProblem | None) -> type[Output] | None:
    return problem.output_type if isinstance(problem, Physics) else None


class Case(Section):
    """A whole case file."""

    seed: NonNegativeInt = 0
    problem: (
        Annotated[AnyProblem, Field(discriminator="kind"), BeforeValidator(_with_kind)] | None
    ) = None
    data: Data | None = None
    inputs: dict[str, AnyInput] = {}
    held: dict[str, FiniteFloat] = Field({}, exclude_if=lambda values: not values)
    correlations: list[Correlation] = Field([], exclude_if=lambda listed: not listed)
    outputs: dict[str, SerializeAsAny[OutputLabel]] = {}
    samples: Sampling = Sampling()
    surrogates: dict[Annotated[str, AfterValidator(_file_name)], SurrogateSpec] = {}
    sweep: Sweep | None = None

    @model_validator(mode="before")
    @classmethod
    def _with_held_inputs_apart(cls, document: Any) -> Any:
        """An entry of `[inputs]` that is a plain number is held at it."""
        inputs = document.get("inputs") if isinstance(document, dict) else None
        if not isinstance(inputs, dict):
            return document
        held = {name: given for name, given in inputs.items() if type(given) in (int, float)}
        varied = {name: given for name, given in inputs.items() if name not in held}
        return document | {"inputs": varied, "held": held} if held else document

    @field_validator("outputs", mode="before")
    @classmethod
    def _as_the_physics_reads_them(cls, outputs: Any, so_far: ValidationInfo) -> Any:
        if not outputs or "problem" not in so_far.data:  # a faulty [problem] has its own error
            return {}
        if output_type := _output_type(so_far.data["problem"]):
            return TypeAdapter(dict[str, with_labels(output_type)]).validate_python(outputs)  # type: ignore[misc, arg-type]
        for keys in outputs.values() if isinstance(outputs, dict) else ():
            if isinstance(keys, dict) and keys.keys() - OutputLabel.model_fields:
                raise ValueError(
                    "this kind of case brings its own outputs. [outputs] can only give them the "
                    f"keys {', '.join(OutputLabel.model_fields)}"
                )
        return outputs

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.problem is None) == (self.data is None):
            raise ValueError("expected either a [problem] to solve or [data] to read")
        if _output_type(self.problem) and not self.outputs:
            raise ValueError('this problem needs [outputs], such as average = { mean = "all" }')
        if self.held and not isinstance(self.problem, Physics | Script):
            raise ValueError(f"inputs.{next(iter(self.held))}: this kind of case needs a law there")
        if self.correlations:
            self.law  # noqa: B018  (building it checks them)
        if self.data:
            if self.sweep or any(Needs.STATES in entry.needs for entry in self.surrogates.values()):
                raise ValueError("sweeps, reduced bases and fields need a [problem], not [data]")
            return self
        self._check_inputs()
        self._check_sizes()
        return self

    def _check_inputs(self) -> None:
        if not self.inputs:
            raise ValueError(
                'expected [inputs], such as k = { law = "uniform", low = 1, high = 2 }'
            )
        for name in self.outputs.keys() & self.input_names:
            raise ValueError(f"{name!r} names both an input and an output. Rename one")
        if isinstance(self.problem, Physics):
            self.problem.check_inputs(self.input_sizes)

    def _check_sizes(self) -> None:
        count, inputs = self.solve_count, len(self.law)
        check_sizes(count, inputs)
        require_memory(8 * count * inputs, "this many samples", "Ask for fewer.")
        for name, entry in (
            self.surrogates.items() if not isinstance(self.problem, Manifold) else ()
        ):
            if (features := getattr(entry.settings, "n_features", 1)) > inputs:
                raise ValueError(
                    f"surrogates.{name}.n_features is {features}, expected at most the {inputs} "
                    "inputs"
                )

    @property
    def solve_count(self) -> int:
        """The solves for training, for testing and for a sweep, together."""
        count = self.samples.train + self.samples.test
        if self.sweep:
            count += self.sweep.repeats * sum(self.sweep.train or [self.samples.train])
        return count

    @cached_property
    def law(self) -> Law:
        """The joint law of all the inputs, in the file's order."""
        return joint_law(self.inputs, self.correlations)

    @property
    def input_sizes(self) -> dict[str, int]:
        """How many numbers each input holds."""
        return {name: len(given.distribution) for name, given in self.inputs.items()}

    @property
    def input_names(self) -> list[str]:
        """A vector's entries are numbered from 1."""
        return [name for names in entries_of(self.inputs).values() for name in names]

    @property
    def digest(self) -> str:
        """Of all that the case says, but for its labels."""
        said = self.model_dump(mode="json", exclude={"outputs"})
        read = [(name, keys) for name, each in self.outputs.items() if (keys := each.model_dump())]
        return digest([said, read, self.input_names])

    def labels(self, inputs: tuple[str, ...], outputs: tuple[str, ...]) -> Labels:
        """The roles, units and limits that it states, for a model with these names."""
        given = [
            (entry, self.inputs[name])
            for name, entries in entries_of(self.inputs).items()
            for entry in entries
        ]
        roles = {name: each.role for name, each in given if each.role}
        units = {name: each.unit for name, each in given if each.unit}
        curves = {name: histories(outputs).get(name, {name: 0.0}) for name in self.outputs}
        read = [(own, each) for name, each in self.outputs.items() for own in curves[name]]
        units |= {name: each.unit for name, each in read if each.unit}
        limits = [limit for name, each in read for limit in each.limits(name)]
        return Labels.of(inputs, outputs, roles, units, limits)

    def labelled(self, model: Surrogate) -> Surrogate:
        """The model, with the case's present labels."""
        return replace(model, labels=self.labels(model.input_names, model.output_names))

    @property
    def states(self) -> Literal["no", "state", "both", "if-affordable"]:
        """What to keep of each training solve: nothing; enough for a field; enough for a reduced
        basis; or the most that a default budget allows.
        """
        if self.samples.design == "greedy" or any(e.reduces for e in self.surrogates.values()):
            return "both"
        if any(Needs.STATES in entry.needs for entry in self.surrogates.values()):
            return "state"
        solves = not isinstance(self.problem, Function | Manifold | None)
        return "if-affordable" if solves and not self.surrogates else "no"
