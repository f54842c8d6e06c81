"""Arguments that several commands share."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

if TYPE_CHECKING:
    from gradfold.surrogate import Surrogate

    from ..store.folder import RunFolder

CaseName = Annotated[
    str, Argument(metavar="CASE", help="A TOML case file, or a bundled case's name.")
]
FAR_HEAVIER = 10  # times the products that one prediction takes
ENOUGH_FOR_A_SEARCH = 0.1  # per cent of the spread

ModelName = Annotated[
    str,
    Argument(metavar="MODEL", help="A model file; or a run folder or a case, for its best model."),
]
Folder = Annotated[Path | None, Option("--out", help="The run folder. [default: runs/NAME]")]
OutFile = Annotated[
    Path | None, Option("--out", help="The file to write. [default: standard output]")
]
Ranks = Annotated[int, Option("-n", "--ranks", min=1, help="How many processes (MPI ranks) solve.")]
Device = Annotated[str, Option(help='Where to compute: "cpu", or "cuda" for a GPU.')]
Seed = Annotated[int, Option(min=0, help="Another seed draws other random points.")]
Restart = Annotated[
    bool, Option("--restart", help="Move what the folder holds into a subfolder, and start afresh.")
]
Header = Annotated[
    int | None,
    Option(min=0, metavar="LINE", help="The line of a table that names its columns; 0 for none."),
]
Separator = Annotated[
    str | None, Option(help="What stands between a table's cells: one character, tab or space.")
]
Decimal = Annotated[str | None, Option(help="The decimal mark, where the file leaves it open.")]


def _is_run(name: str | Path) -> bool:
    return Path(name, "run.json").exists()


def find_folder(name: str, out: Path | None = None) -> RunFolder:
    """A run folder, given itself or by its case or table."""
    from ..spec.loading import locate
    from ..store.folder import RunFolder

    if out is None and _is_run(name):
        return RunFolder(Path(name))
    folder = RunFolder(out) if out else RunFolder.of(locate(name), None)
    if not (folder / "run.json").exists():
        raise ValueError(
            f"{folder.path} holds no run. Use `gradfold run` first, or name the run's folder."
        )
    return folder


def why_stale(folder: RunFolder, name: str) -> str | None:
    """A case's name stands for its present text. A folder's name stands for what it holds."""
    from ..spec.loading import locate
    from ..store.sources import changed_since_training

    if _is_run(name) or not (changed := changed_since_training(folder, locate(name))):
        return None
    return (
        f"{changed} is not what the models in {folder.path} were trained from. Run or train it "
        f"again; or name {folder.path}, to use them as they are."
    )


def find_model(
    name: str, with_field: bool = False, for_search: bool = False
) -> tuple[Surrogate, RunFolder | None]:
    """The model; and its run folder, if it is in one. A folder can lend it its best field.

    A search makes millions of predictions, so it takes a light model if that is accurate enough.
    """
    from gradfold.surrogate import FieldModel, load

    from ..console import say
    from ..spec.loading import locate, read_case
    from ..store.folder import RunFolder
    from ..store.metrics import Metrics

    path = Path(name)
    if path.suffix.lower() == ".npz":
        models = path.resolve().parent
        in_run = models.name == "models" and _is_run(models.parent)
        return load(path), RunFolder(models.parent) if in_run else None
    folder = find_folder(name)
    if not (best := (metrics := Metrics.read(folder)).best):
        raise ValueError(f"{folder.path} has no trained model. Use `gradfold train` first.")
    if staleness := why_stale(folder, name):
        raise ValueError(staleness)
    model = load(folder.model(best))
    if for_search and (learned := metrics.best_learned) != best:
        light = load(folder.model(learned))
        is_far_lighter = FAR_HEAVIER * light.whole.products < model.whole.products
        if is_far_lighter and light.expected_error_of_spread.max() < ENOUGH_FOR_A_SEARCH:
            heavy = folder.model(best)
            say(f"Using {learned}, which is accurate enough and far quicker than {heavy}.")
            model, best = light, learned
    if with_field and (other := metrics.best_field) and other != best:
        field = load(folder.model(other)).extra(FieldModel)
        model = replace(model, extras=(*filter(None, [field]), *model.extras))
    if not _is_run(name) and (source := locate(name)).suffix.lower() == ".toml":
        model = read_case(source).labelled(model)
    return model, folder


def assignments(given: Sequence[str] | None, option: str) -> dict[str, float]:
    """The names and numbers in each use of an `option` of the form NAME=NUMBER."""
    found = {}
    for text in given or ():
        name, _, value = map(str.strip, text.rpartition("="))
        if name in found:
            raise ValueError(f"{option} names {name} twice, expected one value for each.")
        found[name] = number(value if name else "", f"{option} {text}", "NAME=NUMBER")
    return found


def number(text: str, whole: str, form: str) -> float:
    """The finite number in `text`. An error quotes the `whole` option, and the `form` it needs."""
    try:
        if abs(value := float(text)) < float("inf"):
            return value
    except ValueError:
        pass
    raise ValueError(f"got {whole!r}, expected the form {form}, with a decimal point.")
