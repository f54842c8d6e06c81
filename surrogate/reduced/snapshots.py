"""Solutions on the disk, and their leading modes. Memory does not grow with their number."""

import tempfile
import weakref
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, Indices
from ..data.samples import Samples
from .full_model import FullModel, RichModel

MOST_SNAPSHOTS = 1000  # solves; a basis gains nothing from more
MOST_EXTRAS = 1600  # adjoints or modes in time: the work grows with the square of their number
TANGENTS, TANGENT_SOLVES, MOST_TANGENT_NUMBERS = 800, 20, 4e7  # the last is for one solve
FEWEST_SOLVES = 3
HELD_OUT, FEWEST_HELD_OUT, MOST_HELD_OUT = 0.1, 6, 40
BLOCK_BYTES = 2**26
FINEST = 2e-7  # of the leading mode: a Gram matrix resolves none that is smaller

type Blocks = Callable[[], Iterator[Array]]  # each call goes through the same rows of vectors


class Spool:
    """Vectors of one length, in a temporary file."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self.count = self.length = 0

    def add(self, rows: Array) -> None:
        """Appends these vectors."""
        self._file.seek(0, 2)
        self._file.write(np.ascontiguousarray(rows, dtype=float).data)
        self.count, self.length = self.count + len(rows), rows.shape[1]

    def take(self, rows: Indices) -> Array:
        """The vectors with these numbers."""
        found = np.empty((len(rows), self.length))
        for row, vector in zip(rows, found, strict=True):
            self._file.seek(int(row) * vector.nbytes)
            self._file.readinto(vector)
        return found

    def batches(self, rows: Indices) -> list[Indices]:
        """These numbers, in runs whose vectors fit in a block."""
        size = max(1, BLOCK_BYTES // (8 * self.length))
        return [rows[start : start + size] for start in range(0, len(rows), size)]

    def mean(self, rows: Indices) -> Array:
        """Of the vectors with these numbers."""
        return np.asarray(
            sum(self.take(each).sum(axis=0) for each in self.batches(rows)) / len(rows)
        )


def solved_rows(
    simulator: FullModel, samples: Samples, for_basis: bool
) -> Iterator[tuple[int, Array]]:
    """Each sample that has a solution, by its row, with its vectors. There is at least one."""
    offered = enumerate(simulator.snapshots(samples.x, for_basis))
    available = ((row, vectors) for row, vectors in offered if vectors is not None)
    if (first := next(available, None)) is None:
        raise ValueError("the simulator gave no state for any of the samples.")
    yield first
    yield from islice(available, MOST_SNAPSHOTS - 1)


class Snapshots(NamedTuple):
    """The `samples` that have a solution. Each vector has an owner among them, and a rank in that
    solve's vectors, where 0 is the state.
    """

    samples: Samples
    vectors: Spool
    owners: Indices
    ranks: Indices

    @classmethod
    def of(cls, simulator: FullModel, samples: Samples, for_basis: bool) -> Snapshots:
        """Later solves give only their states, once there are enough of the other vectors."""
        spool, rows, counts = Spool(), list[int](), list[int]()
        for row, vectors in solved_rows(simulator, samples, for_basis):
            spool.add(vectors := vectors[: None if spool.count - len(rows) < MOST_EXTRAS else 1])
            rows.append(row)
            counts.append(len(vectors))
        ranks = np.concatenate([*map(np.arange, counts)])
        return cls(samples[rows], spool, np.repeat(np.arange(len(rows)), counts), ranks)

    def with_tangents(self, simulator: RichModel) -> Snapshots:
        """With a few solves' derivatives by each input, which show shapes that few states lack.

        They have the rank 1, and vary about as much in all as the states do.
        """
        spool, x, (seen, _) = self.vectors, self.samples.x, self.split()
        if x.shape[1] * spool.length > MOST_TANGENT_NUMBERS:
            return self
        solves, owners = seen[: np.clip(TANGENTS // x.shape[1], 1, TANGENT_SOLVES)], [*self.owners]
        for solve, state in zip(solves, self.states(solves), strict=True):
            if (slopes := simulator.state_slopes(x[solve], state)) is not None:
                spool.add((slopes * x.std(axis=0)).T * np.sqrt(len(seen) / len(solves)))
                owners += [solve] * x.shape[1]
        ranks = np.pad(self.ranks, (0, len(owners) - len(self.ranks)), constant_values=1)
        return self._replace(owners=np.array(owners), ranks=ranks)

    def split(self) -> tuple[Indices, Indices]:
        """The solves that make a model, and those that measure its error."""
        clusters = self.samples.clusters
        if (count := clusters.max() + 1) < FEWEST_SOLVES:
            raise ValueError(
                f"got samples at {count} distinct points, expected {FEWEST_SOLVES} or more."
            )
        held = int(min(np.clip(HELD_OUT * count, FEWEST_HELD_OUT, MOST_HELD_OUT), count // 3))
        is_held = np.isin(clusters, np.random.default_rng(0).permutation(count)[:held])
        return np.flatnonzero(~is_held), np.flatnonzero(is_held)

    def states(self, solves: Indices) -> Iterator[Array]:
        """Of these solves, one at a time."""
        for row in np.flatnonzero(self.ranks == 0)[solves]:
            yield self.vectors.take(np.array([row]))[0]


def principal(blocks: Blocks, inner: Any = None) -> tuple[Array, Array]:
    """The sizes of the vectors' modes, largest first, and the rows that mix unit modes from them.

    `inner` is the matrix of the inner product. If it is not definite, the plain one serves.
    """
    rows = []
    for i, block in enumerate(blocks()):
        weighted = block.T if inner is None else inner @ block.T
        rows.append(
            np.vstack([*(other @ weighted for other in islice(blocks(), i)), block @ weighted]).T
        )
    count = rows[-1].shape[1]
    gram = np.vstack([np.pad(row, [(0, 0), (0, count - row.shape[1])]) for row in rows])
    squares, mixtures = np.linalg.eigh(gram)
    if inner is not None and -squares[0] >= FINEST * squares[-1]:
        return principal(blocks)
    kept = np.flatnonzero(squares > FINEST**2 * squares[-1])[::-1]
    sizes = np.sqrt(squares[kept])
    return sizes, (mixtures[:, kept] / sizes).T


def mixed(blocks: Blocks, mixtures: Array) -> Array:
    """mixtures @ vectors"""
    total, start = None, 0
    for block in blocks():
        share, start = mixtures[:, start : start + len(block)] @ block, start + len(block)
        total = share if total is None else np.add(total, share, out=total)
    assert total is not None
    return total


def tails(sizes: Array) -> Array:
    """What is left after 0, 1, 2, … of the modes with these sizes, as a share of the whole."""
    left = np.sqrt(np.cumsum(np.append(sizes, 0.0)[::-1] ** 2)[::-1])
    return np.asarray(left / (left[0] + 1e-300))


def needed(sizes: Array, tolerance: float) -> int:
    """How many modes leave no more than this share."""
    return int(np.sum(tails(sizes) > tolerance))
