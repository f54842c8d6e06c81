"""Arguments that several commands share."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from gradfold.surrogate import Surrogate
    from gradfold.surrogate.arrays import Array

    from ..folder import RunFolder

CaseName = Annotated[
    str, Argument(metavar="CASE", help="A TOML case file, or a bundled case's name.")
]
ModelName = Annotated[
    str,
    Argument(metavar="MODEL", help="A model file; or a run folder or a case, for its best model."),
]
Folder = Annotated[Path | None, Option("--out", help="The run folder. [default: runs/NAME]")]
OutFile = Annotated[
    Path | None, Option("--out", help="The file to write. [default: standard output]")
]
Ranks = Annotated[int, Option("-n", "--ranks", min=1, help="MPI ranks to solve on.")]
Device = Annotated[str, Option(help='"cpu" or "cuda".')]
Seed = Annotated[int, Option(min=0)]
Restart = Annotated[
    bool, Option("--restart", help="Move what the folder holds into a subfolder, and start afresh.")
]


def find_folder(name: str, out: Path | None = None) -> "RunFolder":
    """A run folder, given itself or by its case or table."""
    from ..folder import RunFolder
    from ..loading import locate

    if out is None and (Path(name) / "run.json").exists():
        return RunFolder(Path(name))
    folder = RunFolder(out) if out else RunFolder.of(locate(name), None)
    if not (folder / "run.json").exists():
        raise ValueError(
            f"{folder.path} holds no run. Use `gradfold run` first, or name the run's folder."
        )
    return folder


def find_model(name: str) -> tuple["Surrogate", "RunFolder | None"]:
    """The model; and its run folder, if it is in one."""
    from gradfold.surrogate import load

    from ..folder import RunFolder

    path = Path(name)
    if path.suffix.lower() == ".npz":
        models = path.resolve().parent
        in_run = models.name == "models" and (models.parent / "run.json").exists()
        return load(path), RunFolder(models.parent) if in_run else None
    folder = find_folder(name)
    if not (best := folder.read("metrics.json").get("best")):
        raise ValueError(f"{folder.path} has no trained model. Use `gradfold train` first.")
    return load(folder.model(best)), folder


def assignments(given: Sequence[str] | None, option: str) -> dict[str, float]:
    """NAME=NUMBER, for each."""
    found = {}
    for text in given or ():
        name, _, value = text.rpartition("=")
        found[name.strip()] = number(
            value if name else text + "=?", f"{option} {text}", "NAME=NUMBER"
        )
    return found


def number(text: str, whole: str, form: str) -> float:
    try:
        if abs(value := float(text)) < float("inf"):
            return value
    except ValueError:
        pass
    raise ValueError(f"got {whole!r}, expected the form {form}, with a decimal point.")


def emit(header: Sequence[str], values: "Array", out: Path | None) -> None:
    from gradfold.surrogate.archive import replacing, write_arrays

    from ..tables import write_table

    if out is None:
        write_table(sys.stdout.buffer, header, values)
    elif out.suffix.lower() == ".npz":
        write_arrays(out, {"columns": [*header], "values": values})
    else:
        with replacing(out) as file:
            write_table(file, header, values)


def refuse_to_overwrite(out: Path | None, *sources: str | Path) -> None:
    for source in map(Path, sources):
        if out and out.exists() and source.exists() and out.samefile(source):
            raise ValueError(f"--out is {out}, which this command reads. Name another file.")
