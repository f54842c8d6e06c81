"""`gradfold sensitivity`: which inputs matter."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ...console import say, show_table, watched
from ..json_answer import AsJson, answering, by_name, records
from ..options import ModelName, Seed, find_model
from .trust import show_trust, trust_keys

if TYPE_CHECKING:
    from gradfold.surrogate import Samples, Surrogate

    from ...store.folder import RunFolder

Figures = dict[str, dict[str, Any]]  # of one output: by the kind of figure, then by input

SHAPLEY = """
Shapley: the input's fair share of the output's variance. The shares sum to 1.
The 95 % intervals cover the sampling of the surrogate; raise --count to narrow them."""
INDICES = """\
first order: the share of the variance that the input causes by itself (its Sobol index).
total: that share, with all that the input causes together with others. Near 0, it can be fixed."""
DEPENDENT = """\
Some inputs depend on each other, so there are no Sobol indices. Such inputs share what they
explain, and one can have a share only because it tells of another."""
SLOPES = """\
mean slope: the mean of d output / d input over the training runs, with no surrogate involved.
scaled squared slope: the mean of its square, times the input's variance over the output's."""


def sensitivity(
    model: ModelName,
    count: Annotated[
        int | None,
        Option(min=64, max=2**22, help="Random points to average over. More are more exact."),
    ] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Show which inputs matter: each one's share of each output's variance."""
    from gradfold.surrogate import derivative_measures, shapley_effects, sobol_indices

    with answering(as_json) as answer:
        surrogate, folder = find_model(model)
        with watched("Shapley effects") as progress:
            shapley = shapley_effects(surrogate, count, seed, progress=progress)
        # Each array is indexed by output, then by input.
        arrays = {
            "shapley": shapley.effects,
            "shapley_interval": shapley.interval.transpose(1, 2, 0),
        }
        if surrogate.law.is_independent:
            with watched("Sobol indices") as progress:
                indices = sobol_indices(surrogate, count, seed, progress=progress)
            arrays |= {
                "first": indices.first,
                "total": indices.total,
                "first_interval": indices.first_interval.transpose(1, 2, 0),
                "total_interval": indices.total_interval.transpose(1, 2, 0),
            }
        if samples := _runs_with_gradients(surrogate, folder):
            measures = derivative_measures(samples, surrogate.inputs)
            arrays |= {"mean_slope": measures.mean, "scaled_squared_slope": measures.scaled}
        named = {
            kind: [by_name(surrogate.input_names, row) for row in array.tolist()]
            for kind, array in arrays.items()
        }
        outputs = records(surrogate.output_names, **named)
        answer |= {"outputs": outputs, "failure_share": shapley.failure_share}
        answer |= trust_keys(surrogate)

        for i, (output, figures) in enumerate(outputs.items()):
            say(f"\n{output}:" if i else f"{output}:")
            _show_figures(figures)
        say(SHAPLEY)
        say(INDICES if surrogate.law.is_independent else DEPENDENT)
        if samples:
            say(SLOPES)
        show_trust(
            surrogate,
            shapley.failure_share,
            "The indices compare only points that have a solution. Leaving the others out can tie "
            "the inputs to each other, so take the indices as a guide.",
        )


def _runs_with_gradients(model: Surrogate, folder: RunFolder | None) -> Samples | None:
    """The folder's training runs, if they are this model's and some have whole gradients."""
    from gradfold.surrogate import Samples

    if not folder or not (folder / "train.npz").exists():
        return None
    samples = Samples.load(folder / "train.npz")
    same = (samples.input_names, samples.output_names) == (model.input_names, model.output_names)
    return samples if same and len(samples.complete) else None


def _show_figures(figures: Figures) -> None:
    """The input that matters most comes first."""
    shares = {"shapley": "Shapley", "first": "first order", "total": "total"}
    shares = {kind: title for kind, title in shares.items() if kind in figures}
    slopes = [kind for kind in ("mean_slope", "scaled_squared_slope") if kind in figures]
    rows = [
        [
            name,
            *(
                cell
                for kind in shares
                for cell in _index(figures[kind][name], figures[f"{kind}_interval"][name])
            ),
            *(figures[kind][name] for kind in slopes),
        ]
        for name in sorted(figures["shapley"], key=figures["shapley"].__getitem__, reverse=True)
    ]
    header = [cell for title in shares.values() for cell in (title, "95 % interval")]
    show_table(["input", *header, *(kind.replace("_", " ") for kind in slopes)], rows)


def _index(value: float, interval: Iterable[float]) -> tuple[float, str]:
    return round(value, 4), "{:.3f} to {:.3f}".format(*interval)
