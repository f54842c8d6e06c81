"""Sets a run folder up for a case: whose samples it holds, and which points it is to solve."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from gradfold.surrogate.storage import write_arrays
from gradfold.surrogate.toolkit import Array, Range

from ..spec.digests import digest
from ..spec.identity import changes
from ..spec.schema import Case
from ..tables.table import read_table
from .folder import RunFolder
from .journal import FAILED
from .plan import Plan, drawn_points, stored_plan, sweep_set

GREEDY_START = 10  # solves: enough for a first basis, whose bound then chooses the rest
_CONTENTS = (
    "run.json design.npz samples slopes train.npz test.npz mesh.npz models metrics.json "
    "sweep.json report.html"
)


def prepare(case: Case, identity: dict[str, Any], folder: RunFolder, restart: bool = False) -> Plan:
    """Adopts the folder for the case, and draws the points that it does not have yet."""
    with folder.setting_up():  # shards start together
        adopt(folder, identity, restart)
        (folder / "samples").mkdir(exist_ok=True)
        return _make_plan(case, folder)


def adopt(folder: RunFolder, identity: dict[str, Any], restart: bool = False) -> None:
    """Gives the folder to the case with this identity, if that loses nothing."""
    stored = folder.read("run.json")
    changed = changes(stored["identity"], identity) if stored else []
    if stored and not changed and not restart:
        return
    present = [name for name in _CONTENTS.split() if (folder / name).exists()]
    solved = any(record.kind != FAILED for record in folder.ledger().records.values())
    # A table's train.npz is only a copy of the table.
    gathered = "train.npz" in present and "problem" in stored.get("identity", {})
    if solved or gathered or "models" in present or (present and not stored):
        if not restart:
            what = (
                f"results of another case (changed: {', '.join(changed[:6])})"
                if stored
                else f"a {present[0]} from elsewhere"
            )
            raise ValueError(
                f"{folder.path} holds {what}. Give another --out; or add --restart, which "
                "moves them into a subfolder and starts afresh."
            )
        aside = next(p for i in itertools.count(1) if not (p := folder / f"previous-{i}").exists())
        aside.mkdir()
        # run.json goes last: until then, the old case owns the folder.
        for name in reversed(present):
            (folder / name).rename(aside / name)
    for name in ("design.npz", "mesh.npz", "train.npz", "test.npz"):
        (folder / name).unlink(missing_ok=True)
    folder.write("run.json", {"identity": identity, "stamp": digest(identity)})


def _make_plan(case: Case, folder: RunFolder) -> Plan:
    """Points once drawn stay: a larger count adds to them, and a smaller one takes their start."""
    stored = drawn_points(folder)
    before = dict(stored)
    law, sampling = case.law, case.samples
    design = "latin-hypercube" if sampling.design == "greedy" else sampling.design

    def grow(name: str, count: int, kind: str, *stream: int) -> None:
        kept = stored.setdefault(name, np.empty((0, len(law))))
        if count > len(kept):
            more = law.sample(count - len(kept), (case.seed, *stream), kind, after=kept)  # type: ignore[arg-type]
            stored[name] = np.vstack([kept, more])

    counts = {"train": sampling.train, "test": sampling.test}
    if sampling.table:
        stored["table"] = _own_design(Path(sampling.table), case)
        counts = {"table": len(stored["table"]), "test": sampling.test}
    else:
        if sampling.design == "greedy":  # the rest are chosen as the solves come in
            counts["train"] = min(sampling.train, GREEDY_START)
        grow("train", counts["train"], design, 0)
    grow("test", sampling.test, "random", 1)
    for count in case.sweep.train or [sampling.train] if case.sweep else ():
        for repeat in range(case.sweep.repeats if case.sweep else 0):
            grow(sweep_set(count, repeat), count, design, 2, count, repeat)
            counts[sweep_set(count, repeat)] = count
    if stored.keys() != before.keys() or any(
        not np.array_equal(stored[k], before[k]) for k in before
    ):
        write_arrays(folder / "design.npz", stored)
    run = folder.read("run.json")
    if (updated := run | {"counts": counts, "input_names": case.input_names}) != run:
        folder.write("run.json", updated)
    return stored_plan(folder)


def _own_design(path: Path, case: Case) -> Array:
    points = read_table(path).matching(case.input_names)
    Range.declared(case.law).require(
        points, case.input_names, f"Correct {path}, or the input's law."
    )
    return points
