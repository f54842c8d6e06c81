"""Where a command's result may go: in place of an earlier result of its own, and nothing else.

A table of predictions looks just like a table of real runs. So each result leaves a receipt, the
digest of its name and bytes, in a hidden file beside it.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from gradfold.surrogate.storage import is_stream

from ..spec.digests import digest, file_digest

RECEIPTS = ".gradfold-results"


def _receipt(path: Path, command: str) -> str:
    return digest([command, path.name, file_digest(path)])


def _holds_data(path: Path) -> bool:
    return not is_stream(path) and path.is_file() and path.stat().st_size > 0


def _has_receipt(path: Path, command: str) -> bool:
    receipts = path.with_name(RECEIPTS)
    return receipts.is_file() and _receipt(path, command).encode() in receipts.read_bytes()


@contextmanager
def writing_results(
    paths: Sequence[Path], command: str, sources: Iterable[Path] = ()
) -> Iterator[None]:
    """Refuses at once if a path holds anything but an unchanged result of this command.

    `sources` are the files that the result is made from.
    """
    kept = {source.resolve() for source in sources}
    for path in filter(_holds_data, paths):
        if path.resolve() in kept:
            what = "a file which this command reads, or which the model was made from"
        elif not _has_receipt(path.resolve(), command):
            what = f"not an unchanged result of `gradfold {command}`"
        else:
            continue
        raise ValueError(f"{path} exists, and is {what}. Name another file, or delete this one.")
    before = {path: path.stat().st_ino for path in paths if path.exists()}
    try:
        yield
    finally:  # also for those that were finished before a stop
        for path in filter(_holds_data, paths):
            if path.stat().st_ino != before.get(path) and not _has_receipt(path.resolve(), command):
                with path.resolve().with_name(RECEIPTS).open("a", encoding="utf-8") as receipts:
                    print(_receipt(path.resolve(), command), file=receipts)
