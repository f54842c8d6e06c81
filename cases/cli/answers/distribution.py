"""`gradfold uncertainty`: how the outputs scatter, and how likely they are to pass limits."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ...console import say, show_table, warn, watched
from ...narration import chance_in_words, counted
from ..json_answer import AsJson, answering, by_name, records
from ..options import ModelName, Ranks, Seed, assignments, find_model
from .fields import FIELD_DRAWS, FieldFile, field_moments
from .solving import Solves, SolvingCase
from .trust import show_trust, trust_keys

if TYPE_CHECKING:
    from gradfold.surrogate import Surrogate
    from gradfold.surrogate.toolkit import Exceedance, Uncertainty


def uncertainty(
    model: ModelName,
    limit: Annotated[
        list[str] | None,
        Option(
            metavar='"OUTPUT>X"',
            help="Give the chance that an output is over X, or with < under it. Repeatable. "
            "[default: the case's limits]",
        ),
    ] = None,
    where: Annotated[
        list[str] | None, Option(metavar="NAME=X", help="Hold an input at X. Repeatable.")
    ] = None,
    budget: Annotated[
        int | None,
        Option(min=1, max=10_000, help="Let a case spend this many more solves near the limits."),
    ] = None,
    field: FieldFile = None,
    case: SolvingCase = None,
    ranks: Ranks = 1,
    count: Annotated[int | None, Option(help="Random points to draw. More are more exact.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Show how the outputs scatter as the inputs do, and the chance of passing a limit."""
    from gradfold.surrogate import Limit, propagate

    from ...refining import is_settled, settle

    with answering(as_json) as answer, ExitStack() as stack:
        surrogate, folder = find_model(model, with_field=field is not None)
        write_fields = stack.enter_context(field_moments(field, "uncertainty", surrogate, folder))
        limits = [*map(Limit.of, limit or surrogate.labels.limits)]
        held = assignments(where, "--where")

        def assess(fitted: Surrogate) -> Uncertainty:
            with watched("Sampling") as progress:
                return propagate(
                    fitted, limits, count=count, seed=seed, where=held, progress=progress
                )

        if budget is None:
            result, spent = assess(surrogate), 0
        else:
            if not limits:
                raise ValueError('--budget spends solves near a limit. Give one: --limit "y>28".')
            with Solves.named(case, model, folder, ranks).adding("--budget") as add:
                surrogate, result, spent = settle(surrogate, assess, held, add, budget, seed)
            say(f"Added {counted(spent, 'true solve')} near the limits.\n")

        answer["outputs"] = _statistics(surrogate, result)
        answer["limits"] = [
            chance_keys(each) | {"settled": is_settled(each, result.failure_share)}
            for each in result.limits
        ]
        answer["any_limit"] = result.any_limit and _figures(result.any_limit)
        answer |= {"added_solves": spent, "failure_share": result.failure_share}
        answer |= trust_keys(surrogate)

        _show_statistics(surrogate, result)
        for each in (*result.limits, *filter(None, [result.any_limit])):
            show_chance(each, result.failure_share)
        answer |= write_fields(result.points[:FIELD_DRAWS])
        show_trust(
            surrogate,
            result.failure_share,
            "The statistics cover only the inputs that have a solution.",
        )


def _statistics(model: Surrogate, result: Uncertainty) -> dict[str, Any]:
    levels = [f"{level:g}" for level in result.quantiles]
    return records(
        model.output_names,
        mean=result.mean,
        std=result.std,
        median=result.quantiles[0.5],
        quantiles=[by_name(levels, row) for row in zip(*result.quantiles.values(), strict=True)],
    )


def _figures(found: Exceedance) -> dict[str, Any]:
    keys = ("chance", "low", "high", "sampling_error", "beyond_data")
    return {key: getattr(found, key) for key in keys}


def chance_keys(found: Exceedance) -> dict[str, Any]:
    """One limit and its chance, for --json."""
    (limit,) = found.limits
    return {"output": limit.output, "relation": limit.relation, "limit": limit.value} | _figures(
        found
    )


def _show_statistics(model: Surrogate, result: Uncertainty) -> None:
    header = ["output", "mean", "std", *(f"{100 * level:g} %" for level in result.quantiles)]
    titles = map(model.labels.titled, model.output_names)
    show_table(
        header, [*zip(titles, result.mean, result.std, *result.quantiles.values(), strict=True)]
    )
    say("\nstd: the standard deviation. 95 %: the output stays below this with a chance of 95 %.")


def show_chance(found: Exceedance, failure_share: float) -> None:
    """With what limits its worth."""
    say(f"Chance of {found}: {chance_in_words(found.chance, found.low, found.high)}.")
    if failure_share:
        say("  That is where there is a solution. The upper end counts failed solves too.")
    if not found.chance:
        warn(
            f"The model has no point with {found}. That shows only that the model gives it no "
            "chance, and not that it is zero."
        )
    elif found.beyond_data and len(found.limits) == 1:
        warn(
            f"{found} lies BEYOND the training data, so its chance rests on extrapolation. Add "
            "runs near that limit; for a case, `gradfold uncertainty --budget N` does."
        )
