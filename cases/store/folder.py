"""The run folder: its files, whose samples it holds, and who may write to it."""

import json
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gradfold.pde.toolkit import Locked, locked
from gradfold.surrogate.storage import Format, PathLike, replacing, write_text

from .journal import Ledger

MOST_JOURNALS = 100  # more files than this slow every command on a cluster's file system
BRIEFLY = 0.1  # seconds to wait for a job's lock, in which a stale one is also cleared
# Version 1 did not say which solver its samples had been confirmed with.
_RUN = Format((lambda run: run | {"confirmed": None},))
_RESULTS = Format()


def _format_of(name: str) -> Format:
    return _RUN if name == "run.json" else _RESULTS


@dataclass(frozen=True)
class RunFolder:
    """The folder of one study. `folder / name` is the path of a file in it."""

    path: Path

    @classmethod
    def of(cls, source: Path, out: PathLike | None) -> RunFolder:
        """`out`; or by default, runs/ and the name of the case or the table."""
        return cls(Path(out) if out else Path("runs") / source.stem)

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def model(self, name: str) -> Path:
        """The file of the surrogate with this name."""
        return self / "models" / f"{name}.npz"

    def read(self, name: str) -> dict[str, Any]:
        """A JSON file; empty if it is not there."""
        if not (self / name).exists():
            return {}
        try:
            content: dict[str, Any] = json.loads((self / name).read_bytes())
            int(content["format_version"])
        except ValueError, KeyError, TypeError:
            raise self.damaged(name) from None
        return _format_of(name).upgraded(content, self / name)

    def damaged(self, name: str) -> ValueError:
        """The error for a file that cannot be understood."""
        return ValueError(
            f"{self / name} is damaged, or not gradfold's. Restore it, or use another --out."
        )

    def write(self, name: str, content: dict[str, Any]) -> None:
        """Replaces a JSON file, whole or not at all."""
        write_text(self / name, json.dumps(_format_of(name).stamped(content), indent=1))

    def ledger(self) -> Ledger:
        """Reads every solve that is stored."""
        return Ledger(self / "samples", self.read("run.json").get("stamp", ""))

    @contextmanager
    def held(self, shard: str | None = None) -> Iterator[None]:
        """For one job; or for any number of shards, each once."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
        except (FileExistsError, NotADirectoryError, PermissionError) as error:
            raise ValueError(
                f"{self.path} cannot be a run folder: {error.strerror}. Give another --out."
            ) from None
        with ExitStack() as stack:
            own = f"shard-{shard.replace('/', '-of-')}" if shard else "job"
            try:
                with self.setting_up():  # so that no two jobs look at each other at once
                    stack.enter_context(locked(self / ".locks" / own, BRIEFLY))
                    others = self.path.glob(".locks/job*" if shard else ".locks/shard-*")
                    for name in {path.name.removesuffix(".soft") for path in others}:
                        with locked(self / ".locks" / name, BRIEFLY):
                            pass
            except Locked as error:
                raise ValueError(
                    f"another job is using {self.path}. Wait for it (`gradfold status` shows its "
                    f"progress), or give another --out. If none is running, delete {error.path}."
                ) from None
            if not shard:
                self._sweep()
            yield

    def setting_up(self) -> AbstractContextManager[None]:
        """For changes to the files that shards share."""
        return locked(self / ".locks" / "setup")

    def is_solving(self) -> bool:
        """A job's own folder shows it without touching the lock, which a starting job may want."""
        try:
            for alive in self.path.glob(".job-*/alive*"):
                with locked(alive.with_name("alive"), BRIEFLY):
                    pass
        except Locked, PermissionError:
            return True
        return False

    def _sweep(self) -> None:
        """Removes what killed jobs left half-written."""
        for job in self.path.glob(".job-*"):
            shutil.rmtree(job, ignore_errors=True)
        for folder in (self.path, self / "models", self / "samples", self / "slopes"):
            for partial in folder.glob(".*.partial"):
                partial.unlink()

    def compact(self, ledger: Ledger) -> None:
        """Joins many journals into one. Needs the folder held by one job."""
        if len(ledger.paths) > MOST_JOURNALS:
            with replacing(ledger.paths[-1]) as file:
                file.writelines(ledger.frames())
            for path in ledger.paths[:-1]:
                path.unlink()
