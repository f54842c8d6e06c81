"""The modes of a learned field, and the derivatives of their amounts at each training solve.

They are added after the solves, from the stored states, to journals of their own.
"""

import hashlib
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from gradfold.pde import SolveError
from gradfold.surrogate.storage import read_arrays, write_arrays
from gradfold.surrogate.toolkit import Array, Indices, Modes

from .folder import RunFolder
from .journal import FAILED, JournalWriter, Ledger

if TYPE_CHECKING:
    from gradfold.pde import AdjointModel


class FieldSlopes:
    """A run folder's. Derivatives belong to the modes for which they were found."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder, self._path = folder, folder / "slopes" / "modes.npz"

    @cached_property
    def modes(self) -> Modes | None:
        """None until `start` has been called."""
        if not self._path.exists():
            return None
        stored = read_arrays(self._path)
        return Modes(stored["mean"], stored["readers"], stored["scales"], int(stored["solves"]))

    def start(self, modes: Modes) -> FieldSlopes:
        """Stores new modes, and drops the derivatives for any earlier ones."""
        for earlier in self._path.parent.glob("*.journal"):
            earlier.unlink()
        write_arrays(self._path, modes._asdict())
        return FieldSlopes(self._folder)

    @cached_property
    def _stamp(self) -> str:
        assert self.modes is not None
        return hashlib.sha256(np.ascontiguousarray(self.modes.readers)).hexdigest()[:16]

    @cached_property
    def journal(self) -> JournalWriter:
        """This process's."""
        return JournalWriter(self._path.parent, self._stamp, None)

    @cached_property
    def _found(self) -> Ledger:
        return Ledger(self._path.parent, self._stamp)

    @cached_property
    def _solves(self) -> Ledger:
        return self._folder.ledger()

    def missing(self, x: Array) -> Array:
        """Those of the points that have not been tried."""
        return np.asarray(x[[record is None for record in self._found.lookup(x)]])

    def add(self, model: AdjointModel, columns: Indices, x: Array) -> Array | None:
        """Finds and stores the derivatives at one solved point; None if they cannot be found."""
        (solve,) = self._solves.lookup(x[None])
        assert solve is not None and self.modes is not None
        state, readers = solve.states[0], self.modes.readers
        try:
            slopes = model.state_slopes(x, state, readers, columns)
        except SolveError as error:
            self.journal.add_failure(x, str(error))
            return None
        self.journal.add(x, readers @ (state - self.modes.mean), slopes)
        return slopes

    def at(self, model: AdjointModel, columns: Indices, x: Array) -> Array | None:
        """(modes, inputs): what is stored, or else what `add` gives."""
        (record,) = self._found.lookup(x[None])
        if record is None:
            return self.add(model, columns, x)
        values = None if record.kind == FAILED else np.frombuffer(record.results, "<f8")
        return None if values is None else values[record.outputs :].reshape(record.outputs, -1)
