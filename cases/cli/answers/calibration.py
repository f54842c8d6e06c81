"""`gradfold calibrate`: what measurements say of the inputs."""

from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ...console import say, show_table, warn, watched
from ..json_answer import AsJson, answering, by_name, records
from ..options import Decimal, Header, ModelName, Seed, Separator, assignments, find_model
from ..results import emit
from .fields import FieldFile, field_moments
from .solving import Solves, SolvingCase, show_confirmation
from .trust import show_trust, trust_keys
from .where import Where, limits_in

if TYPE_CHECKING:
    from gradfold.surrogate import Surrogate
    from gradfold.surrogate.toolkit import Calibrated

STRONG, MOST_PAIRS = 0.5, 10  # the correlations that are worth a line
MOST_MODE_INPUTS = 8
FEWEST_EFFECTIVE, MOST_R_HAT = 100, 1.1


def calibrate(
    model: ModelName,
    measured: Annotated[
        list[str],
        Option(metavar="OUTPUT=X | FILE", help="A measured value, repeatable; or a table of them."),
    ],
    noise: Annotated[
        list[str] | None,
        Option(
            metavar="[OUTPUT=]STD",
            help="The standard deviation of one output's measurements, or of all. "
            "[default: estimated]",
        ),
    ] = None,
    where: Where = None,
    out: Annotated[
        Path | None, Option(help="Write the draws to this table, and their pair plot beside it.")
    ] = None,
    field: FieldFile = None,
    case: SolvingCase = None,
    decimal: Decimal = None,
    header: Header = None,
    separator: Separator = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find which inputs explain measured outputs, and how likely each is (the posterior)."""
    from gradfold.surrogate import calibrate
    from gradfold.surrogate.toolkit import Conditions

    from ...refining import Confirmation
    from ...store.receipts import writing_results
    from ...store.sources import sources_of

    with answering(as_json) as answer, ExitStack() as stack:
        surrogate, folder = find_model(model, with_field=field is not None, for_search=True)
        write_fields = stack.enter_context(field_moments(field, "calibrate", surrogate, folder))
        conditions = Conditions.of(surrogate, limits_in(where))
        if conditions.on_outputs:
            raise ValueError(
                f"--where limits the output {', '.join(conditions.on_outputs)}, and calibrate "
                "expects it to name an input. Give an output's value with --measured."
            )
        tables = [Path(text) for text in measured if "=" not in text or Path(text).is_file()]
        values, deviations = _measurements(
            surrogate, measured, tables, (decimal, header, separator)
        )
        deviations |= _noise(surrogate, noise or [], values)
        answer["files"] = files = _files(out)
        with writing_results(files, "calibrate", [*tables, *sources_of(folder)]):
            with watched("Drawing") as progress:
                found = calibrate(
                    surrogate,
                    values,
                    noise=deviations,
                    bounds=conditions.on_inputs,
                    seed=seed,
                    progress=progress,
                )
            _write(surrogate, found, files)
        answer |= _keys(surrogate, found) | trust_keys(surrogate)
        _show(surrogate, found, settings=[*values])
        if solve := Solves.named(case, model, folder).solver(surrogate):
            check = Confirmation.of(surrogate, found.x[None], solve)
            answer |= show_confirmation(surrogate, check, ["the likeliest inputs"])
            for name, solved in zip(surrogate.output_names, check.solved[0], strict=True):
                answer["outputs"][name]["solved"] = solved
        for path in files:
            say(f"Wrote {path}")
        answer |= write_fields(found.draws)
        show_trust(surrogate, found.failure_share, "The search kept to where solves succeed.")


def _measurements(
    model: Surrogate, measured: list[str], tables: list[Path], reading: tuple[Any, Any, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    from ...tables.measurements import read_measurements

    if not tables:
        repeats: dict[str, list[float]] = {}
        for text in measured:
            ((name, value),) = assignments([text], "--measured").items()
            repeats.setdefault(model.output_names[model.output_index(name)], []).append(value)
        return repeats, {}
    if len(measured) > 1 or not tables[0].is_file():
        raise ValueError(
            f"got '--measured {tables[0]}', expected NAME=NUMBER for each value, or else one table "
            "that exists."
        )
    return read_measurements(tables[0], model.input_names, model.output_names, *reading)


def _noise(model: Surrogate, noise: list[str], measured: dict[str, Any]) -> dict[str, float]:
    """A bare number is for every measured output that has none of its own."""
    from gradfold.surrogate.toolkit import histories

    given = assignments([text if "=" in text else f"*={text}" for text in noise], "--noise")
    of_all = given.pop("*", None)
    outputs = [name for name in model.output_names if name in measured and of_all is not None]
    own: dict[str, float] = {}
    for name, value in given.items():
        if curve := histories(model.output_names).get(name):
            own |= dict.fromkeys(curve.keys() & measured.keys(), value)
        else:
            own[model.output_names[model.output_index(name)]] = value
    return dict.fromkeys(outputs, of_all or 0.0) | own


def _files(out: Path | None) -> list[Path]:
    from gradfold.surrogate.storage import is_stream

    if out and out.suffix.lower() == ".png":
        raise ValueError(
            f"--out is {out}, expected a table such as draws.csv. The plot goes beside it."
        )
    return [] if out is None else [out] if is_stream(out) else [out, out.with_suffix(".png")]


def _write(model: Surrogate, found: Calibrated, files: list[Path]) -> None:
    for path in files[:1]:
        emit(model.input_names, found.draws, path)
    for path in files[1:]:
        from ...report.posterior import draw_pairs

        draw_pairs(model, found, path)


def _keys(model: Surrogate, found: Calibrated) -> dict[str, Any]:
    names, (low, median, high) = model.input_names, found.quantiles([0.05, 0.5, 0.95])
    figures = {"mean": found.mean, "std": found.std, "median": median, "low": low, "high": high}
    return {
        "explained": found.explained,
        "misfit": found.misfit,
        "inputs": records(names, **figures, likeliest=found.x, sampling_error=found.sampling_error),
        "outputs": records(model.output_names, value=found.y, low=found.low, high=found.high),
        "modes": [
            {"weight": mode.weight, "inputs": records(names, mean=mode.mean, std=mode.std)}
            for mode in found.modes
        ],
        "correlations": by_name(names, (by_name(names, row) for row in found.correlation)),
        "noise": found.noise,
        "effective_draws": found.effective_draws,
        "r_hat": found.r_hat,
        "failure_share": found.failure_share,
    }


def _show(model: Surrogate, found: Calibrated, settings: list[str]) -> None:
    """The inputs among `settings` came with the measurements, and are left out."""
    if not found.explained:
        warn(
            "These measurements CANNOT be explained: NO inputs explain them that their laws "
            f"allow. The closest miss them by {found.misfit:,.1f} standard deviations"
            + (", and lie far outside those laws" if found.misfit < 1 else "")
            + ". Check the measurements, their noise and the inputs' laws. The figures below show "
            "only where the model comes closest.\n"
        )
    elif len(found.modes) > 1:
        _show_modes(model, found)
    columns = found.mean, found.std, *found.quantiles([0.05, 0.5, 0.95])
    rows = [
        [model.labels.titled(name), f"{mean:.6g}", std, *(f"{end:.5g}" for end in ends)]
        for name, mean, std, *ends in zip(model.input_names, *columns, strict=True)
        if name not in settings
    ]
    show_table(["input", "mean", "standard deviation", "5 %", "median", "95 %"], rows)
    say()
    _show_correlations(model, found)
    _show_noise(model, found)
    worth = min(float(f"{found.effective_draws:.2g}"), len(found.draws))
    say(
        f"The {len(found.draws):,} draws are worth about {worth:,.0f} "
        f"independent ones (R-hat {found.r_hat:.2f}; over {MOST_R_HAT} would be poor)."
    )
    if found.explained and (found.effective_draws < FEWEST_EFFECTIVE or found.r_hat > MOST_R_HAT):
        warn(
            "The sampler has NOT converged, so these figures are rough. A noise that is not too "
            "small, or narrower laws, would help."
        )


def _show_modes(model: Surrogate, found: Calibrated) -> None:
    warn(
        f"The measurements allow {len(found.modes)} separate solutions. The mean over all of them "
        "may itself be none."
    )
    apart = [
        max(m.mean[i] for m in found.modes) - min(m.mean[i] for m in found.modes)
        for i in range(len(found.x))
    ]
    telling = sorted(range(len(apart)), key=lambda i: -apart[i] / (found.modes[0].std[i] + 1e-300))
    shown = sorted(i for i in telling[:MOST_MODE_INPUTS] if found.sought[i])
    rows = [
        [
            number,
            f"{100 * mode.weight:.0f} %",
            *(f"{mode.mean[i]:.5g} ± {mode.std[i]:.2g}" for i in shown),
        ]
        for number, mode in enumerate(found.modes, start=1)
    ]
    titles = [model.labels.titled(model.input_names[i]) for i in shown]
    show_table(["solution", "chance", *titles], rows)
    say()


def _show_correlations(model: Surrogate, found: Calibrated) -> None:
    names, matrix = model.input_names, found.correlation
    pairs = [(matrix[i, j], names[j], names[i]) for i in range(len(names)) for j in range(i)]
    pairs.sort(key=lambda pair: -abs(pair[0]))
    for value, first, second in pairs[:MOST_PAIRS]:
        if abs(value) >= STRONG:
            say(f"{first} and {second} are tied: their correlation is {value:.3f}.")


def _show_noise(model: Surrogate, found: Calibrated) -> None:
    by_size: dict[str, list[str]] = {}
    for name, noise in found.noise.items():
        by_size.setdefault(
            f"{noise:.3g} {model.labels.unit(name)}".strip() if noise else "", []
        ).append(name)
    for size, names in by_size.items():
        if size:
            say(f"Estimated noise of {', '.join(names)}: {size}.")
        else:
            warn(
                f"The measurements of {', '.join(names)} are taken as EXACT, since there are too "
                "few to estimate their noise. Give it with --noise."
            )
