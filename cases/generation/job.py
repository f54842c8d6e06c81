"""One job's to-do list, which its ranks share through the run folder.

Ranks take work under a file lock, not from a master rank: so all of them solve, and none waits
for another's solve to end.
"""

import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from gradfold.pde.toolkit import locked

GIVE_UP_AFTER = 8  # failures, with no solve yet that succeeded
ERROR_MARK = "gradfold-error: "  # starts the line in which a rank tells why it ended
_COUNTS = struct.Struct("<qqq")


class Counts(NamedTuple):
    """How many of a job's points have been taken, solved, and tried in vain."""

    taken: int = 0
    solved: int = 0
    failed: int = 0


class Orders(NamedTuple):
    """Stored as JSON beside `points.npy`."""

    case: str
    stamp: str
    ranks_per_solve: int
    with_states: int  # this many of the points, from the first, keep their solutions
    at_nodes: int  # this many of the next keep their values at the nodes
    proven: bool  # some solve has succeeded before
    witness: list[list[float]]  # x and y of an earlier solve, and y's spread; or nothing
    differentiates: bool = False  # the points are solved, and their fields' derivatives are wanted


@dataclass(frozen=True)
class Job:
    """The temporary folder through which a job's ranks share its points."""

    path: Path

    def counts(self) -> Counts:
        """The tally so far."""
        return self.report(0, 0, 0)

    def report(self, solved: int, failed: int, wanted: int) -> Counts:
        """Adds to the tally, and takes the `wanted` points from `taken` on."""
        path = self.path / "counts"
        with locked(self.path / "counting"), path.open("r+b" if path.exists() else "w+b") as file:
            stored = file.read()
            taken, before, lost = _COUNTS.unpack(stored) if stored else Counts()
            if solved or failed or wanted:
                file.seek(0)
                file.write(_COUNTS.pack(taken + wanted, before + solved, lost + failed))
        return Counts(taken, before + solved, lost + failed)

    def first_to_fail(self) -> bool:
        """True for one rank only, which then tells the user why the job ended."""
        try:
            (self.path / "error").touch(exist_ok=False)
        except FileExistsError:
            return False
        except OSError:  # a full disk must still be reported
            pass
        return True
