"""`gradfold optimise`: the best design."""

from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from ...console import say, show_table, warn, watched
from ..json_answer import AsJson, answering, records
from ..options import ModelName, Ranks, Seed, find_model
from .distribution import chance_keys, show_chance
from .solving import Solves, SolvingCase, show_confirmation
from .trust import show_trust, trust_keys
from .where import Where, limits_in

if TYPE_CHECKING:
    from gradfold.surrogate import Surrogate
    from gradfold.surrogate.toolkit import Array, Optimum, Role

    from ...refining import AddSolves, Confirmation

DOUBTFUL = 2  # times the chance that a limit may have: past it, its interval is too wide to sign


def optimise(
    model: ModelName,
    minimise: Annotated[
        str | None, Option(metavar="OUTPUT", help="The output whose mean to make least.")
    ] = None,
    maximise: Annotated[
        str | None, Option(metavar="OUTPUT", help="The output whose mean to make greatest.")
    ] = None,
    where: Where = None,
    reliability: Annotated[
        float, Option(help="The chance with which each limit must hold over the uncertain inputs.")
    ] = 0.95,
    design: Annotated[
        list[str] | None, Option(metavar="NAME", help="Choose this input too. Repeatable.")
    ] = None,
    uncertain: Annotated[
        list[str] | None, Option(metavar="NAME", help="Let this input scatter. Repeatable.")
    ] = None,
    case: SolvingCase = None,
    ranks: Ranks = 1,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Find the design that makes an output least or greatest, and keeps limits reliably."""
    from gradfold.surrogate import optimise
    from gradfold.surrogate.toolkit import Conditions

    from ...refining import confirm

    if bool(minimise) == bool(maximise):
        raise ValueError("expected one of --minimise OUTPUT and --maximise OUTPUT.")
    roles = _roles(design or [], uncertain or [])
    with answering(as_json) as answer:
        surrogate, folder = find_model(model, for_search=True)
        conditions = Conditions.of(surrogate, limits_in(where)).with_own_limits(surrogate)

        def search(fitted: Surrogate) -> Optimum:
            with watched("Searching") as progress:
                return optimise(
                    fitted.labelled(roles=roles),
                    minimise or maximise,
                    maximise=bool(maximise),
                    constraints=conditions.on_outputs,
                    bounds=conditions.on_inputs,
                    reliability=reliability,
                    seed=seed,
                    progress=progress,
                )

        solves, check = Solves.named(case, model, folder, ranks), None
        if (solve := solves.solver(surrogate)) is None:
            found = search(surrogate)
        else:
            with solves.adding("optimise") if solves.can_add else nullcontext() as add:
                retrain = partial(_retrained, model, add) if add else None
                surrogate, found, check = confirm(surrogate, search, solve, retrain)
        answer |= _show_design(surrogate, found) | _show_outputs(surrogate, found, check)
        _show_limits(found, reliability)
        answer |= {"limits": [*map(chance_keys, found.limits)], "confirmed": None}
        if check:
            places = ["the medians", *(f"the critical point of {each}" for each in found.limits)]
            answer |= show_confirmation(surrogate, check, places)
        answer |= {"failure_share": found.failure_share, **trust_keys(surrogate)}
        show_trust(surrogate, found.failure_share, "The search kept to where solves succeed.")


def _retrained(name: str, add: AddSolves, points: Array) -> Surrogate:
    """The model to search with, once these solves are added."""
    add(points)
    return find_model(name, for_search=True)[0]


def _roles(design: list[str], uncertain: list[str]) -> dict[str, Role]:
    for name in {*map(str.casefold, design)} & {*map(str.casefold, uncertain)}:
        raise ValueError(f"{name} is named by both --design and --uncertain. Drop one.")
    roles: dict[str, Role] = dict.fromkeys(design, "design")
    return roles | dict.fromkeys(uncertain, "uncertain")


def _show_design(model: Surrogate, found: Optimum) -> dict[str, Any]:
    each = [*zip(model.input_names, found.x, found.chosen, strict=True)]
    inputs = {name: x for name, x, is_chosen in each if is_chosen}
    scattering = [name for name in model.input_names if name not in inputs]
    show_table(
        ["input", "value"], [[model.labels.titled(n), f"{x:.6g}"] for n, x in inputs.items()]
    )
    if scattering:
        say(f"Uncertain, and so not chosen: {', '.join(scattering)}.")
    return {"inputs": inputs, "uncertain": scattering}


def _show_outputs(model: Surrogate, found: Optimum, check: Confirmation | None) -> dict[str, Any]:
    columns = {"value": found.y, "std": found.std, "low": found.low, "high": found.high}
    is_certain = found.chosen.all()
    if not (check and is_certain):  # the true solve's table has the same figures
        rows = [
            [model.labels.titled(name), f"{y:.6g}", f"{low:.6g} to {high:.6g}", std]
            for name, y, std, low, high in zip(model.output_names, *columns.values(), strict=True)
        ]
        header = ["output", "predicted" if is_certain else "mean", "90 % interval", "std"]
        say()
        own = slice(3 if is_certain else 4)
        show_table(header[own], [row[own] for row in rows])
    if check:
        columns["solved"] = check.solved[0]
    return {"outputs": records(model.output_names, **columns)}


def _show_limits(found: Optimum, reliability: float) -> None:
    if found.limits:
        say(f"\nEach limit is to hold with a chance of {100 * reliability:.10g} %.")
    for each in found.limits:
        if each.high < (1 - reliability) / DOUBTFUL:
            say(f"Chance of {each}: under {100 * each.high:.2g} %.")
            continue
        show_chance(each, 0.0)
        if each.high > DOUBTFUL * (1 - reliability):
            warn(
                f"Within the model's error, the chance of {each} may be over {DOUBTFUL} times that "
                "allowed. Settle it by `gradfold uncertainty` with --where and --budget."
            )
