"""What is kept of each training solve's solution, for reduced bases and fields."""

from typing import NamedTuple, Self

from gradfold.pde.toolkit import most_modes_in_time

from ..spec.schema import MOST_STATES, TESTED_FIELDS, Case
from ..store import journal
from .simulator import Simulator

# The budget of a case that names no surrogates. Sizes stand in for times, so that the same case
# gives the same models on any machine.
MOST_BYTES = 2 * 10**9
MOST_UNKNOWNS, MOST_AFFINE_UNKNOWNS = 50_000, 200_000


class Keeping(NamedTuple):
    """The `kind` of record, the bytes that all those take, and why no reduced basis can serve."""

    kind: bytes
    size: int
    obstacle: str | None

    @classmethod
    def of(cls, case: Case, simulator: Simulator) -> Self:
        """For what the case asks. Where that cannot be, `require` says so."""
        if (model := simulator.model) is None:
            return cls(journal.STATE_DECLINED, 0, "the simulator does not show its equations")
        if model.general.comm.size > 1:
            return cls(journal.STATE_DECLINED, 0, "each solve is spread over several ranks")
        is_unasked, stepping = case.states == "if-affordable", model.problem.stepping
        too_large = cls(
            journal.STATE_DECLINED, 0, "on a run this large it is built only if you name it"
        )
        if is_unasked and (model.general.iterative or model.unknowns > MOST_AFFINE_UNKNOWNS):
            return too_large
        if is_unasked and model.unknowns > MOST_UNKNOWNS and model.affine_terms() is None:
            return too_large

        obstacle = model.why_not_reducible()
        modes = min(stepping.steps + 1, most_modes_in_time(model.unknowns)) if stepping else 0
        kind, vectors = journal.WITH_MODES, 1 + modes
        if not (obstacle or stepping):
            kind, vectors = journal.WITH_ADJOINTS, 1 + len(model.output_names)
        elif model.why_not_projectable():
            kind, vectors = journal.WITH_STATE, 1
        samples = case.samples
        solves = min(samples.train, MOST_STATES) + case.solve_count - samples.train - samples.test
        size = 8 * model.unknowns * (vectors * solves + min(samples.test, TESTED_FIELDS))
        if is_unasked and size > MOST_BYTES:
            return too_large
        return cls(kind, size * (case.states != "no"), obstacle)

    def require(self, case: Case) -> None:
        """Refuses a case that names a surrogate which cannot serve it."""
        if case.states == "state" and self.kind == journal.STATE_DECLINED:
            raise ValueError("field predictions need a Problem, solved on one rank.")
        if case.states == "both" and self.obstacle:
            raise ValueError(
                f"a reduced basis cannot serve this case: {self.obstacle}. Use another method; "
                "with field = true it learns the whole solution too."
            )
