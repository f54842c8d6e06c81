"""Locks between processes, on any system and any file system."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, SoftFileLock, Timeout

LONGEST_WAIT, POLL = 900.0, 0.003  # seconds
_NO_LOCKS = (errno.ENOLCK, errno.EOPNOTSUPP)  # filelock itself knows only ENOSYS


class Locked(ValueError):
    """Another process holds the lock at `path`."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"another job holds {path}. If none is running, delete that file.")
        self.path = path


@contextmanager
def locked(path: Path, wait: float = LONGEST_WAIT) -> Iterator[None]:
    """The kernel drops the lock when its holder dies. Where it has no locks, as on some clusters,
    the file's existence is the lock, and one left by a process on this machine is seen to be stale.
    """
    for kind in (FileLock, SoftFileLock):
        try:
            held = kind(path).acquire(wait, POLL)
            break
        except Timeout:
            raise Locked(path) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS or kind is SoftFileLock:
                raise
            path = path.with_name(f"{path.name}.soft")
    with held:
        yield
