"""The true solves that an answer may use: to compare with, and to learn from."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ...console import say, show_table, warn
from ...spec.loading import bundled_cases, locate, read_case
from ..json_answer import by_name, records

if TYPE_CHECKING:
    from gradfold.surrogate import Surrogate
    from gradfold.surrogate.toolkit import Array

    from ...refining import AddSolves, Confirmation
    from ...spec.schema import Case
    from ...store.folder import RunFolder

SolvingCase = Annotated[
    str | None,
    Option(
        "--case",
        metavar="CASE",
        help="The case that makes true solves. [default: MODEL, if it is a case]",
    ),
]


@dataclass(frozen=True)
class Solves:
    """A case's name, if there is one; and the run folder that would keep what it adds."""

    name: str | None
    folder: RunFolder | None
    ranks: int

    @classmethod
    def named(
        cls, case: str | None, model: str, folder: RunFolder | None, ranks: int = 1
    ) -> Solves:
        """A script runs only if its case is named: a model or a folder never starts code."""
        name = case or (model if model.endswith(".toml") or model in bundled_cases() else None)
        return cls(name, None if model.lower().endswith(".npz") else folder, ranks)

    @cached_property
    def _case(self) -> Case | None:
        case = read_case(locate(self.name)) if self.name else None
        return case if case and case.problem else None

    def solver(self, model: Surrogate) -> Callable[[Array], Array] | None:
        """From a point to the model's outputs. A table has none."""
        from ...single_solve import true_solver

        return true_solver(self._case, model) if self._case else None

    @property
    def can_add(self) -> bool:
        """Whether the folder is the case's own."""
        from ...spec.identity import changes, identity_of

        if not (self._case and self.folder):
            return False
        return not changes(self.folder.read("run.json")["identity"], identity_of(self._case))

    @contextmanager
    def adding(self, wanted_by: str) -> Iterator[AddSolves]:
        """Yields what adds solves to the run, and trains again."""
        from ...study import extending

        if not (self.name and self.folder and self.can_add):
            raise ValueError(
                f"{wanted_by} adds true solves to a case's run. Give the case as MODEL; or its run "
                "folder, with --case. For an outside solver, see `gradfold suggest --limit`."
            )
        with extending(self.name, self.folder.path, self.ranks) as add:
            yield add


def show_confirmation(model: Surrogate, check: Confirmation, places: list[str]) -> dict[str, Any]:
    """Shows the true solves at the points called `places`. Returns the keys for --json."""
    columns = check.predicted, check.low, check.high, check.solved, check.misses
    rows = [
        [place, model.labels.titled(name), f"{y:.6g}", f"{low:.6g} to {high:.6g}", f"{true:.6g}"]
        + ["OUTSIDE"] * bool(miss)
        + [""] * (not miss)
        for place, *by_point in zip(places, *columns, strict=True)
        for name, y, low, high, true, miss in zip(model.output_names, *by_point, strict=True)
    ]
    say()
    header = ["at", "output", "predicted", "90 % interval", "true solve", ""]
    own = slice(len(places) == 1, None if check.misses.any() else -1)
    show_table(header[own], [row[own] for row in rows])
    if check.holds:
        say("Confirmed: each true value lies within its interval.")
    else:
        warn(f"NOT confirmed: {check.complaint(model.output_names)}. Do not rely on this answer.")
    checks = [
        {
            "inputs": by_name(model.input_names, x),
            "outputs": records(model.output_names, value=y, low=low, high=high, solved=true),
        }
        for x, y, low, high, true in zip(check.x, *columns[:-1], strict=True)
    ]
    return {"confirmed": check.holds, "checks": checks}
