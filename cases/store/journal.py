"""Append-only files of finished solves. Each process writes its own, so none can spoil another's.

A file is a run of frames: the payload's length and CRC-32, then the payload. A write that was cut
short fails its check, and is not read. docs/formats.md has the payloads.
"""

import json
import os
import secrets
import struct
import time
import weakref
import zlib
from collections.abc import Iterator, Sequence
from io import FileIO
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gradfold.surrogate.storage import Format

JOURNAL = Format((lambda header: header,))  # version 2 only added kinds of record
SYNC_EVERY = 1.0  # seconds; a killed process loses nothing, a failed machine about this much
_FRAME = struct.Struct("<QI")
_RECORD = struct.Struct("<cII")  # kind, inputs, outputs
HEADER, FAILED, SOLVED = b"H", b"F", b"V"
# With what was kept of the solution: the state; the adjoints too; nothing, as it could not serve.
WITH_STATE, WITH_ADJOINTS, STATE_DECLINED = b"S", b"A", b"D"
# With an array that starts with its number of rows: the state and its modes in time, or its values
# at the nodes.
WITH_MODES, AT_NODES = b"T", b"N"
FOR_BASIS = (WITH_ADJOINTS, WITH_MODES)

Array = np.typing.NDArray[np.float64]


class Record(NamedTuple):
    """One solve. `results` has the bytes of y and of the Jacobian, or the reason for a failure.

    What is kept of the solution stays on the disk: in a file, from an offset, so many bytes.
    """

    kind: bytes
    outputs: int
    results: bytes
    kept: tuple[Path, int, int]

    @property
    def reason(self) -> str:
        """Why a failed solve failed."""
        return self.results.decode()

    @property
    def states(self) -> Array:
        """The state and any other vectors, as rows; or its values, with a row for each node."""
        path, offset, size = self.kept
        values = np.fromfile(path, "<f8", size // 8, offset=offset)
        if self.kind in (WITH_MODES, AT_NODES):
            return values[1:].reshape(int(values[0]), -1)
        return values.reshape(1 + self.outputs * (self.kind == WITH_ADJOINTS), -1)


def key_of(x: Array) -> bytes:
    """The bytes by which a point is stored and found."""
    return x.astype("<f8", copy=False).tobytes()


class JournalWriter:
    """One process's journal. The file is made when the first record is added."""

    def __init__(
        self,
        folder: Path,
        stamp: str,
        output_names: Sequence[str] | None,
        declined: str | None = None,
    ) -> None:
        self._path = folder / f"{stamp}-{time.time_ns():x}-{secrets.token_hex(4)}.journal"
        header = JOURNAL.stamped(
            {"outputs": output_names and [*output_names], "declined": declined}
        )
        self._unwritten = _frame(HEADER + json.dumps(header).encode())
        self._file: FileIO | None = None
        self._synced = time.monotonic()

    def add(
        self, x: Array, y: Array, jac: Array, kind: bytes = SOLVED, kept: Array | None = None
    ) -> None:
        """Appends a solve, with the rows that are kept of its solution."""
        count = [np.array(len(kept))] if kept is not None and kind in (WITH_MODES, AT_NODES) else []
        parts = [y, jac, *count, *([] if kept is None else [kept])]
        self._append(kind, x, len(y), b"".join(map(key_of, parts)))

    def add_failure(self, x: Array, reason: str) -> None:
        """Appends a solve that failed."""
        self._append(FAILED, x, 0, reason.encode(errors="replace"))

    def _append(self, kind: bytes, x: Array, outputs: int, rest: bytes) -> None:
        if self._file is None:
            self._file = self._path.open("xb", buffering=0)
            weakref.finalize(self, self._file.close)
        data = self._unwritten + _frame(_RECORD.pack(kind, len(x), outputs) + key_of(x) + rest)
        self._unwritten = b""
        while data:
            data = data[self._file.write(data) :]
        if time.monotonic() > self._synced + SYNC_EVERY:
            self.sync()

    def sync(self) -> None:
        """Waits until what was added is on the disk."""
        if self._file is not None:
            os.fsync(self._file)
        self._synced = time.monotonic()


def _frame(payload: bytes) -> bytes:
    return _FRAME.pack(len(payload), zlib.crc32(payload)) + payload


def _payloads(path: Path) -> Iterator[tuple[int, bytes]]:
    """Each with the place in the file at which it ends."""
    end, size = 0, path.stat().st_size
    with path.open("rb") as file:
        while end + _FRAME.size <= size:
            length, checksum = _FRAME.unpack(file.read(_FRAME.size))
            end += _FRAME.size + length
            if not length or end > size or zlib.crc32(payload := file.read(length)) != checksum:
                return
            yield end, payload


class Ledger:
    """Every record in a folder, by the bytes of its inputs. The fullest record of a point wins."""

    _RANKING = (FAILED, SOLVED, STATE_DECLINED, AT_NODES, WITH_STATE, WITH_MODES, WITH_ADJOINTS)

    def __init__(self, folder: Path, stamp: str) -> None:
        self.paths = sorted(folder.glob(f"{stamp}-*.journal"))
        self.records: dict[bytes, Record] = {}
        self.output_names: list[str] | None = None
        self.declined: str | None = None  # why no states were kept
        for path in self.paths:
            for end, payload in _payloads(path):
                if payload[:1] == HEADER:
                    header = JOURNAL.upgraded(json.loads(payload[1:]), path)
                    self.output_names = header["outputs"]
                    self.declined = header["declined"] or self.declined
                    continue
                kind, inputs, outputs = _RECORD.unpack_from(payload)
                start = _RECORD.size + 8 * inputs
                known = self.records.get(key := payload[_RECORD.size : start])
                if known is None or self._RANKING.index(kind) >= self._RANKING.index(known.kind):
                    results = payload[
                        start : start + 8 * outputs * (1 + inputs) if outputs else None
                    ]
                    size = len(payload) - start - len(results)
                    self.records[key] = Record(kind, outputs, results, (path, end - size, size))

    def lookup(self, x: Array) -> list[Record | None]:
        """The record of each row of x, or None where it has not been tried."""
        return [self.records.get(key_of(row)) for row in x]

    def frames(self) -> Iterator[bytes]:
        """All the journals as one."""
        return (_frame(payload) for path in self.paths for _, payload in _payloads(path))
