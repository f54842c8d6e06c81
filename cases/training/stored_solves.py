"""A case's full model, in which the stored states stand in for solves."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from gradfold.pde import SolveError
from gradfold.surrogate.toolkit import AffineTerms, Array, Indices, LinearProblem, NodalMesh

from ..spec.schema import MOST_STATES
from ..store.journal import FOR_BASIS, WITH_STATE, Ledger
from ..store.slopes import FieldSlopes

if TYPE_CHECKING:
    from gradfold.pde import AdjointModel


class BuiltProblem(Protocol):
    """A case's problem, and for each of its inputs the case's column."""

    @property
    def model(self) -> AdjointModel | None:
        """None if the simulator does not show its equations."""

    @property
    def columns(self) -> Indices:
        """The model's inputs are the case's, in another order."""


@dataclass(frozen=True)
class StoredSolves:
    """A `RichModel` that solves no steady problem again. Its inputs are in the case's order."""

    model: AdjointModel
    columns: Indices
    ledger: Ledger
    with_mesh: bool = True
    slopes: FieldSlopes | None = None

    @property
    def nodes(self) -> NodalMesh | None:
        """None where no field is wanted."""
        return self.model.nodes if self.with_mesh else None

    def why_not_reducible(self) -> str | None:
        """The model's answer."""
        return self.model.why_not_reducible()

    def why_not_projectable(self) -> str | None:
        """The model's answer, unless the solves kept too little."""
        is_kept = any(record.kind in FOR_BASIS for record in self.ledger.records.values())
        return self.model.why_not_projectable() if is_kept else "only the states are stored"

    def affine_terms(self) -> AffineTerms | None:
        """The model's."""
        return self.model.affine_terms(self.columns)

    def can_linearise(self) -> bool:
        """The model's answer."""
        return self.model.can_linearise()

    def linear_equations(self, *, about: Array | None = None) -> LinearProblem:
        """The model's."""
        return self.model.linear_equations(self.columns, about=about)

    def field_recipes(self) -> tuple[Any, Any]:
        """The model's."""
        return self.model.field_recipes(self.columns)

    def replay(self, x: Array, watch: Callable[[Array], None]) -> None:
        """The model's."""
        self.model.replay(x[self.columns], watch)

    def state_slopes(self, x: Array, state: Array, modes: Array | None = None) -> Array | None:
        """From the folder, if they are for its modes."""
        if self.slopes and self.slopes.modes and modes is self.slopes.modes.readers:
            return self.slopes.at(self.model, self.columns, x)
        with suppress(SolveError):
            return self.model.state_slopes(x, state, modes, self.columns)
        return None

    def snapshots(self, x: Array, for_basis: bool = True) -> Iterator[Array | None]:
        """From the journals, which must have the solutions of most of these points."""
        kinds = FOR_BASIS if for_basis else (WITH_STATE, *FOR_BASIS)
        records = [r if r and r.kind in kinds else None for r in self.ledger.lookup(x)]
        if sum(record is not None for record in records) <= min(len(x), MOST_STATES) // 2:
            raise ValueError(
                "the solves' states are not stored. Run `gradfold generate` for this case."
            )
        vectors = slice(None if for_basis else 1)
        return (None if record is None else record.states[vectors] for record in records)
