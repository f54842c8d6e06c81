"""Commands that apply a model, or pass it on."""

from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ..console import aside, say, warn
from .answers.fields import show_field_errors
from .answers.trust import show_trust_aside, trust_keys
from .json_answer import AsJson, answering, by_name, records
from .options import Decimal, Device, Header, ModelName, OutFile, Separator, find_model, number
from .results import emit

if TYPE_CHECKING:
    from gradfold.surrogate import Surrogate
    from gradfold.surrogate.toolkit import Predictions

    from ..tables.table import Table

MOST_NAMED_ROWS = 10


def predict(
    model: ModelName,
    table: Annotated[
        Path, Argument(help="The inputs: a table with a column for each, or an .npz with x.")
    ],
    out: OutFile = None,
    gradients: Annotated[
        bool, Option("--gradients", help="Add the derivative of each output by each input.")
    ] = False,
    interval: Annotated[
        float | None,
        Option(
            metavar="LEVEL",
            help="Add intervals that hold the true value with this chance, such as 0.9.",
        ),
    ] = None,
    field: Annotated[
        bool, Option("--field", help="Write each whole solution as .vtu, for ParaView.")
    ] = False,
    time: Annotated[
        list[str] | None,
        Option(
            metavar="T | all",
            help="The time of a transient's field. Repeatable. [default: the end]",
        ),
    ] = None,
    extrapolate: Annotated[
        bool, Option("--extrapolate", help="Accept points outside the inputs' ranges.")
    ] = False,
    decimal: Decimal = None,
    header: Header = None,
    separator: Separator = None,
    device: Device = "cpu",
    as_json: AsJson = False,
) -> None:
    """Predict the outputs for a table of inputs, whose columns are matched by name."""
    from gradfold.surrogate import OutOfRange
    from gradfold.surrogate.toolkit import Predictions

    from ..store.receipts import writing_results
    from ..store.sources import sources_of
    from ..tables.points import prediction_table, read_points

    with answering(as_json) as answer:
        if interval is not None and not 0 < interval < 1:
            raise ValueError(
                f"--interval is {interval:g}, expected a fraction between 0 and 1, such as 0.9 "
                "for 90 %."
            )
        if time and not field:
            raise ValueError("--time chooses the times of --field. Add that.")
        surrogate, folder = find_model(model, with_field=field)
        given = read_points(table, decimal, header, separator)
        try:
            predicted = Predictions.of(
                surrogate,
                given.matching(surrogate.input_names),
                level=interval,
                gradients=gradients,
                extrapolate=extrapolate,
                device=device,
            )
        except OutOfRange as error:
            raise ValueError(
                f"{given.place(error.row)}: {error.finding} Add --extrapolate if you accept an "
                "unknown error."
            ) from None

        answer |= _prediction_keys(surrogate, predicted) | trust_keys(surrogate)
        sources = [table, *sources_of(folder)]
        if field:
            stem = out or Path(f"{table.stem}.vtu")
            answer |= _write_fields(surrogate, predicted, time or [], stem, sources)
            show_trust_aside(surrogate, most_outputs=0)
        else:
            answer["files"] = [out] if out else []
            with writing_results(answer["files"], "predict", sources):
                if out or not as_json:
                    emit(*prediction_table(surrogate, predicted), out)
            show_trust_aside(surrogate)
        _name_extrapolated_rows(given, predicted.extrapolated.tolist())
        _name_doubtful_rows(given, predicted.doubtful)


def _prediction_keys(model: Surrogate, predicted: Predictions) -> dict[str, Any]:
    """Each figure is a list, with an entry for each point."""
    inputs, outputs = model.input_names, model.output_names
    keys: dict[str, Any] = {
        "inputs": by_name(inputs, predicted.x.T),
        "outputs": by_name(outputs, predicted.y.T),
    }
    if predicted.interval is not None:
        low, high = predicted.interval
        keys["intervals"] = records(outputs, low=low.T, high=high.T)
    if predicted.gradients is not None:
        by_output = predicted.gradients.transpose(1, 2, 0)
        keys["gradients"] = by_name(outputs, (by_name(inputs, slopes) for slopes in by_output))
    if predicted.failure_chance is not None:
        keys["chance_of_failure"] = predicted.failure_chance
    return keys


def _write_fields(
    model: Surrogate, predicted: Predictions, when: list[str], out: Path, sources: list[Path]
) -> dict[str, Any]:
    """Returns the keys for --json."""
    from ..report.fields.predicted import field_paths, series_path, write_fields, write_series
    from ..store.receipts import writing_results

    field = model.field_model
    if [text.lower() for text in when] == ["all"]:
        times = [0.0] if field.times is None else field.times.tolist()
    else:
        times = [number(text, f"--time {text}", "NUMBER, or all") for text in when]
    for time in times:  # refuses before any file is written
        if len(field.steps_around(time)) > 1:
            warn(
                f"The time {time:g} lies between two steps. Its fields are a straight line between "
                "theirs, and the expected errors do not cover that."
            )
    wanted = [*product(predicted.x, times or [None])]
    paths = field_paths(out, len(wanted))
    series = [series_path(paths)] if times else []
    with writing_results([*paths, *series], "predict", sources):
        for (point, moment), path in zip(wanted, paths, strict=True):
            write_fields(model, model.fields(point, moment, extrapolate=True), path)
            say(f"Wrote {path}" + ("" if moment is None else f" (at the time {moment:g})"))
        for path in series:
            write_series(paths, times)
            say(f"Wrote {path}, which gives ParaView their times.")
    return {"files": paths + series, "field_error": field.expected_error} | show_field_errors(field)


def _name_extrapolated_rows(given: Table, rows: list[int]) -> None:
    for row in rows[:MOST_NAMED_ROWS]:
        warn(
            f"{given.place(row)}: this point is OUTSIDE the inputs' ranges. Its error is unknown, "
            "and neither the expected error nor an interval covers it.",
            aside,
        )
    if len(rows) > MOST_NAMED_ROWS:
        warn(
            f"The ranges are also left by {len(rows) - MOST_NAMED_ROWS:,} more of the rows.", aside
        )


def _name_doubtful_rows(given: Table, chances: dict[int, float]) -> None:
    for row, chance in [*chances.items()][:MOST_NAMED_ROWS]:
        warn(
            f"{given.place(row)}: there may be NO SOLUTION. A solve there fails with a chance "
            f"of {100 * chance:.0f} %.",
            aside,
        )
    if len(chances) > MOST_NAMED_ROWS:
        warn(f"The same holds for {len(chances) - MOST_NAMED_ROWS:,} more of the rows.", aside)


def export(
    model: ModelName,
    out: Annotated[Path, Option(help="The file to write: .onnx, .c or .fmu.")] = Path("model.onnx"),
) -> None:
    """Write a model's values and gradients for other programs: as ONNX, as C, or as an FMU."""
    from gradfold.surrogate.export import export
    from gradfold.surrogate.storage import is_stream

    from ..store.receipts import writing_results
    from ..store.sources import sources_of

    surrogate, folder = find_model(model)
    with writing_results([out], "export", sources_of(folder)):
        export(surrogate, out)
    if not is_stream(out):
        say(f"Wrote {out}")
    show_trust_aside(surrogate, most_outputs=0)
