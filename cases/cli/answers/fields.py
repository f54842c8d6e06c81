"""The option by which an answer also writes how the whole solution scatters."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ...console import say, warn
from ...narration import percentage

if TYPE_CHECKING:
    from gradfold.surrogate import FieldModel, Surrogate
    from gradfold.surrogate.toolkit import Array

    from ...store.folder import RunFolder

FIELD_DRAWS = 2000  # which give a deviation to under 2 %

FieldFile = Annotated[
    Path | None,
    Option(metavar="FILE.vtu", help="Write the mean and the standard deviation of each field."),
]


def show_field_errors(field: FieldModel) -> dict[str, Any]:
    """Returns the keys for --json."""
    from gradfold.surrogate.toolkit import USELESS

    when = "" if field.times is None else ", at its worst step"
    for name, of_spread, _ in field.expected:
        error = f"{percentage(of_spread)} of its spread{when}"
        sentence = f"The field {name} has an expected error of {error}."
        if of_spread <= USELESS:
            say(sentence)
        else:
            warn(f"{sentence} Do not use it.")
    if not field.expected:
        say(f"The field has an expected error of {percentage(field.expected_error)} of its size.")
    keys = ("expected_of_spread", "expected_rl2")
    return {"fields": {name: dict(zip(keys, own, strict=True)) for name, *own in field.expected}}


@contextmanager
def field_moments(
    path: Path | None, command: str, model: Surrogate, folder: RunFolder | None
) -> Iterator[Callable[[Array], dict[str, Any]]]:
    """Refuses at once what cannot be written. Yields what writes the moments over some draws."""
    if path is None:
        yield lambda _: {}
        return
    from ...report.fields.predicted import write_moments
    from ...store.receipts import writing_results
    from ...store.sources import sources_of

    if path.suffix.lower() != ".vtu":
        raise ValueError(f"--field is {path}, expected a file such as fields.vtu.")
    field = model.field_model

    def write(draws: Array) -> dict[str, Any]:
        write_moments(model, draws[:: -(-len(draws) // FIELD_DRAWS)], path)
        say(f"Wrote {path}")
        return {"field_file": path} | show_field_errors(field)

    with writing_results([path], command, sources_of(folder)):
        yield write
