"""What `generate`, `train` and `run` return: a run folder's contents, as typed objects."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from gradfold.pde.toolkit import unknown
from gradfold.surrogate import Samples, Surrogate, load

from ..failure import Failure
from .folder import RunFolder
from .journal import FAILED, Ledger
from .metrics import Metrics, SampleCounts, SurrogateResult
from .plan import Plan, failures, stored_plan


@dataclass(frozen=True)
class SetCounts:
    """How far one set of points is: wanted = solved + failed + waiting."""

    wanted: int
    solved: int
    failed: int
    waiting: int


@dataclass(frozen=True)
class GenerationResult:
    """The solves in a run folder.

    Attributes:
        sets: the counts for "train", "test" and each set of a sweep.
        failures: each failed solve, with its inputs and the reason.
    """

    folder: Path
    input_names: tuple[str, ...]
    sets: dict[str, SetCounts]
    failures: tuple[Failure, ...] = field(repr=False)

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        """As the folder stands now."""
        return cls.of(folder, stored_plan(folder), folder.ledger())

    @classmethod
    def of(cls, folder: RunFolder, plan: Plan, ledger: Ledger) -> Self:
        """From the folder's plan and its solves, which have been read already."""
        sets = {}
        for name, points in plan.items():
            kinds = [record and record.kind for record in ledger.lookup(points)]
            failed, waiting = kinds.count(FAILED), kinds.count(None)
            sets[name] = SetCounts(len(points), len(points) - failed - waiting, failed, waiting)
        names = tuple(folder.read("run.json").get("input_names", ()))
        return cls(folder.path.absolute(), names, sets, tuple(failures(plan, ledger)))

    def load(self, name: str = "train") -> Samples:
        """The solved samples of "train" or "test"."""
        if name not in ("train", "test"):
            raise unknown("set", name, ["train", "test"])
        if waiting := sum(counts.waiting for counts in self.sets.values()):
            raise ValueError(f"{waiting:,} samples are not solved yet. Run the other shards first.")
        if not self.sets[name].solved:
            raise ValueError(f"{self.folder} has no {name} samples. Raise samples.{name}.")
        return Samples.load(self.folder / f"{name}.npz")

    def as_json(self) -> dict[str, Any]:
        """What `gradfold generate --json` prints."""
        return {
            "folder": str(self.folder),
            "sets": {name: asdict(counts) for name, counts in self.sets.items()},
            "failures": _failures_as_json(self.failures, self.input_names),
        }


@dataclass(frozen=True, repr=False)
class TrainingResult:
    """The surrogates in a run folder.

    Attributes:
        best: the name of the surrogate that expects the least error.
        metrics: all of metrics.json, with the rows of a sweep.
        failures: each failed solve, or each failed row of a table.
        target_met: whether `until` was reached within the budget; None without `until`.
    """

    folder: Path
    input_names: tuple[str, ...]
    best: str
    metrics: Metrics
    failures: tuple[Failure, ...]
    target_met: bool | None = None

    @classmethod
    def read(
        cls, folder: RunFolder, input_names: Sequence[str], failures: Sequence[Failure]
    ) -> Self:
        """Of a folder whose training has ended."""
        metrics = Metrics.read(folder)
        assert metrics.best is not None
        return cls(folder.path.absolute(), (*input_names,), metrics.best, metrics, (*failures,))

    def __repr__(self) -> str:
        return f"TrainingResult({self.folder}: {[*self.surrogates]}, best={self.best!r})"

    @property
    def samples(self) -> SampleCounts:
        """The counts `train`, `test` and `failed`."""
        return self.metrics.samples

    @property
    def surrogates(self) -> dict[str, SurrogateResult]:
        """By name. `surrogates[NAME].outputs[OUTPUT]` has the errors."""
        return self.metrics.surrogates

    @property
    def report(self) -> Path:
        """The HTML page."""
        return self.folder / "report.html"

    def model_file(self, name: str | None = None) -> Path:
        """Where the best surrogate is saved, or the one with this name."""
        if name is not None and name not in self.surrogates:
            raise unknown("surrogate", name, self.surrogates)
        return RunFolder(self.folder).model(name or self.best)

    def model(self, name: str | None = None) -> Surrogate:
        """Loads the best surrogate, or the one with this name."""
        return load(self.model_file(name))

    def as_json(self) -> dict[str, Any]:
        """What `gradfold run --json` and `gradfold train --json` print."""
        shown = {"method", "seconds", "uses_equations", "notes", "outputs", "fields"}
        return {
            "folder": str(self.folder),
            "report": str(self.report),
            "best": self.best,
            "samples": self.samples.as_json(),
            "surrogates": {
                name: {"file": str(self.model_file(name))} | result.model_dump(include=shown)
                for name, result in self.surrogates.items()
            },
            "sweep": [row.as_json() for row in self.metrics.sweep],
            "failures": _failures_as_json(self.failures, self.input_names),
            "target_met": self.target_met,
        }


def _failures_as_json(failures: Sequence[Failure], names: Sequence[str]) -> list[dict[str, Any]]:
    return [
        {
            "set": failure.set,
            "row": failure.row,
            "reason": failure.reason,
            "inputs": dict(zip(names, failure.x, strict=True)),
        }
        for failure in failures
    ]
