"""The report's first part: how each output scatters, which inputs drive it, and where."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gradfold.surrogate import Surrogate, propagate, shapley_effects
from gradfold.surrogate.storage import read_arrays
from gradfold.surrogate.toolkit import Exceedance, Uncertainty, histories

from ..narration import chance_in_words
from ..training.fitting import Study
from . import figures

MOST_OUTPUTS = 6
MOST_CELLS = 500_000
MOST_DOTS = 2000
DRAWS, SHAPLEY_PREDICTIONS = 2**14, 100_000
SHARE_OF_TIME = 4  # a large model's draws get one part in so many of the usual time
MOST_DRIVERS, DRIVING = 3, 0.05  # inputs that a sentence names, and their least share


def findings(study: Study, model: Surrogate) -> list[dict[str, Any]]:
    """For each output. Those with limits come first, and only the first few get figures."""
    solved, labels, names = (
        (study.test or study.train)[:MOST_DOTS],
        model.labels,
        model.output_names,
    )
    count = 2 ** int(np.log2(np.clip(SHAPLEY_PREDICTIONS / (1 + len(model.law)), 128, 8192)))
    shapley = shapley_effects(model, model.affordable(count, SHARE_OF_TIME * (1 + len(model.law))))
    scatter = propagate(model, labels.limits, count=model.affordable(DRAWS, SHARE_OF_TIME))
    path = study.folder / "mesh.npz"
    mesh = read_arrays(path) if path.exists() else {}
    limited = {limit.output for limit in labels.limits}
    found: list[dict[str, Any]] = []
    curves = {
        [*own][int(scatter.mean[[*map(names.index, own)]].argmax())]: (curve, own)
        for curve, own in histories(names).items()
    }
    # A history is shown once: as a curve, and by the time at which its mean is highest.
    hidden = {name for _, own in curves.values() for name in own} - curves.keys()
    shown = (i for i, name in enumerate(names) if name not in hidden)
    for i in sorted(shown, key=lambda i: names[i] not in limited):
        name, effects = names[i], shapley.effects[i]
        chances = [each for each in scatter.limits if each.limits[0].output == name]
        leading = np.argsort(-effects)[:MOST_DRIVERS]
        finding = {
            "name": name,
            "unit": labels.unit(name),
            "mean": scatter.mean[i],
            "std": scatter.std[i],
            "range": (scatter.quantiles[0.05][i], scatter.quantiles[0.95][i]),
            "chances": [_chance(each, labels.unit(name)) for each in chances],
            "drivers": [
                (model.input_names[j], effects[j]) for j in leading if effects[j] > DRIVING
            ],
            "figures": None,
        }
        if len(found) < MOST_OUTPUTS:
            limits = [each.limits[0] for each in chances]
            finding["figures"] = {
                "distribution": figures.distribution(
                    scatter.draws[:, i], solved.y[:, i], labels.titled(name), limits
                ),
                "effects": figures.sensitivities(shapley, i, model.input_names),
                "history": _history(model, scatter, *curves[name]) if name in curves else None,
                "mesh": figures.on_mesh(mesh, effects) if _worth_drawing(mesh) else None,
            }
        found.append(finding)
    return found


def _history(model: Surrogate, scatter: Uncertainty, curve: str, times: dict[str, float]) -> bytes:
    bands = {level: y[[*map(model.output_index, times)]] for level, y in scatter.quantiles.items()}
    unit = model.labels.unit(next(iter(times)))
    return figures.history([*times.values()], bands, f"{curve} ({unit})" if unit else curve)


def _chance(found: Exceedance, unit: str) -> dict[str, Any]:
    return {
        "event": f"{found} {unit}".strip(),
        "words": chance_in_words(found.chance, found.low, found.high),
        "beyond_data": found.beyond_data,
    }


def _worth_drawing(mesh: Mapping[str, Any]) -> bool:
    # A run whose solves were shared between ranks stores no cells.
    has_regions = "regions" in mesh and len(np.unique(mesh["regions"][:, 1])) > 1
    return has_regions and "line" not in str(mesh["cell_type"]) and len(mesh["cells"]) <= MOST_CELLS
