"""metrics.json: how well each surrogate of a run folder does."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, ValidationError

from .folder import RunFolder

FILE = "metrics.json"


class _Part(BaseModel):
    # A key that a later release has added survives when this one writes the file again.
    model_config = ConfigDict(extra="allow", defer_build=True)

    def as_json(self) -> dict[str, Any]:
        """The keys that were given a value, as the file holds them."""
        return self.model_dump(exclude_unset=True)


class Scores(_Part):
    """One output's errors. All but `mse` are in per cent.

    The two expected errors are the model's own estimates; the others need test points, and are
    None without. A file of the first release has neither error of the spread.
    """

    expected_of_spread: float | None = None
    expected_rl2: float
    error_of_spread: float | None = None
    mse: float | None = None
    nrmse: float | None = None
    rl2: float | None = None
    rl1: float | None = None


class SurrogateResult(_Part):
    """One trained surrogate. `key` changes whenever the fit would; `entry` has its settings."""

    key: str
    method: str
    seconds: float
    entry: dict[str, Any] | None = None
    uses_equations: bool
    notes: list[str]
    outputs: dict[str, Scores]
    fields: dict[str, Scores] = {}

    @property
    def expected(self) -> float:
        """The expected error in per cent of the spread, averaged over the outputs.

        It ranks the models: no test point chooses the best, and neither does an output's zero.
        """
        known = [scores.expected_of_spread for scores in self.outputs.values()]
        return float(np.mean(np.array(known, dtype=float)))


class SampleCounts(_Part):
    """How many samples trained and tested the models, and how many runs failed."""

    train: int = 0
    test: int = 0
    failed: int = 0


class FailedRow(_Part):
    """A line of a table that holds a failed run."""

    file: str
    line: int
    reason: str


class RepeatedFits(_Part):
    """A row of a sweep or of a learning curve. Each list has a number for each training set."""

    surrogate: str
    samples: int
    features: int | None = None
    uses_equations: bool = False
    expected_of_spread: list[float] | None = None
    expected_rl2: list[float]
    error_of_spread: list[float] | None = None
    mse: list[float] | None = None
    nrmse: list[float] | None = None
    rl2: list[float] | None = None
    rl1: list[float] | None = None
    max_variance: list[float] | None = None
    seconds: list[float] | None = None


class Metrics(_Part):
    """The whole file. `best` is None until every surrogate has been trained once.

    `sources` has a digest of each file that the models were made from, by its path from the folder.
    `settings` is one of all that the case said, but for its labels.
    """

    surrogates: dict[str, SurrogateResult] = {}
    samples: SampleCounts = SampleCounts()
    failed_rows: list[FailedRow] = []
    best: str | None = None
    sources: dict[str, str] = {}
    settings: str | None = None
    sweep: list[RepeatedFits] = []
    curve: list[RepeatedFits] = []

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """Empty if nothing has been trained."""
        try:
            return cls.model_validate(folder.read(FILE))
        except ValidationError:
            raise folder.damaged(FILE) from None

    def write(self, folder: RunFolder) -> None:
        """Replaces the folder's file."""
        folder.write(FILE, self.as_json())

    def best_of(self, names: Iterable[str]) -> str:
        """The surrogate that expects the least error."""
        return min(names, key=lambda name: self.surrogates[name].expected)

    @property
    def best_field(self) -> str | None:
        """The surrogate that expects the least error in its fields, if any has them."""
        errors = {
            name: max(each.expected_of_spread or 0.0 for each in result.fields.values())
            for name, result in self.surrogates.items()
            if result.fields
        }
        return min(errors, key=errors.__getitem__, default=None)

    @property
    def best_learned(self) -> str:
        """The best surrogate that saw only data, if there is one."""
        learned = [name for name, result in self.surrogates.items() if not result.uses_equations]
        return self.best_of(learned or self.surrogates)
