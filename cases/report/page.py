"""Gathers a run's findings, and fills in the page."""

from base64 import b64encode
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from gradfold.surrogate import Surrogate, load
from gradfold.surrogate.storage import write_text
from gradfold.surrogate.toolkit import USELESS, Needs

from ..console import cell, law_sentence
from ..narration import counted, percentage
from ..store.metrics import Metrics, Scores
from ..training.fitting import Study
from . import figures
from .fields.predicted import comparisons
from .findings import MOST_DOTS, MOST_OUTPUTS, findings
from .random_fields import field_notes
from .reduction import FeaturePlot, direction_plot, feature_plot
from .summary import comparison, legend, sweep_table

MOST_LEADS = 12
MOST_FAILURES = 50


def write_report(
    study: Study, metrics: Metrics, title: str, command: str, source: str | None
) -> Path:
    """Writes report.html. `command` repeats the run, and `source` is the case file's text."""
    folder, best_name = study.folder, metrics.best_of(metrics.surrogates)
    best, learned = (load(folder.model(name)) for name in (best_name, metrics.best_learned))
    header, groups = comparison(metrics)
    curve = metrics.sweep or metrics.curve
    try:
        answers, refusal = findings(study, best), None
    except ValueError as error:  # nearly every solve fails, which is when the rest is most needed
        answers, refusal = [], str(error)
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {
        "cell": cell,
        "counted": counted,
        "percentage": percentage,
        "image": lambda png: f"data:image/png;base64,{b64encode(png).decode()}",
    }
    page = environment.get_template("report.html").render(
        title=title,
        metrics=metrics,
        best=best,
        leads=_leads(study, best, metrics.surrogates[best_name].outputs),
        learned=metrics.best_learned,
        header=header,
        groups=groups,
        legend=legend(metrics),
        sweep=sweep_table(metrics.sweep) if metrics.sweep else None,
        curve=figures.against_samples(curve) if len({row.samples for row in curve}) > 1 else None,
        outputs=_fit_by_output(study, best, learned),
        fields=_fields(study, metrics),
        answers=answers,
        refusal=refusal,
        law=law_sentence(best),
        designs=[name for name, role in best.labels.roles if role == "design"],
        field_notes=field_notes(folder.path),
        others=_other_features(study, metrics),
        failures=study.failures[:MOST_FAILURES],
        from_table=study.case.data is not None,
        command=command,
        source=source,
        seed=study.case.seed,
        version=version("gradfold"),
    )
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _leads(study: Study, best: Surrogate, scores: dict[str, Scores]) -> list[dict[str, Any]]:
    """Each output's errors of the spread. Test points on which it never varies measure none."""
    leads = []
    for i, name in enumerate(best.output_names[:MOST_LEADS]):
        is_measured = study.test is not None and np.ptp(study.test.y[:, i]) > 0
        measured = scores[name].error_of_spread if is_measured else None
        expected = float(best.expected_error_of_spread[i])
        useless = max(expected, measured or 0.0) > USELESS
        leads.append({"name": name, "measured": measured, "expected": expected, "useless": useless})
    return leads


def _fields(study: Study, metrics: Metrics) -> dict[str, Any] | None:
    """Of the surrogate whose fields are best."""
    if (name := metrics.best_field) is None:
        return None
    model, (x, true) = load(study.folder.model(name)), study.tested_fields()
    return {
        "surrogate": name,
        "note": model.field_model.note,
        "has_times": model.field_model.times is not None,
        "scores": metrics.surrogates[name].fields,
        "tested": len(x),
        "pictures": comparisons(model, x, true),
    }


def _other_features(study: Study, metrics: Metrics) -> dict[str, FeaturePlot]:
    """The first output against the features of the other learned models that have any."""
    shown, plots = (study.test or study.train)[:MOST_DOTS], {}
    for name, entry in [*study.entries.items()][:MOST_OUTPUTS]:
        if name != metrics.best_learned and Needs.MATRICES not in entry.settings.needs:
            plots[name] = feature_plot(load(study.folder.model(name)), shown, 0)
    return {name: plot for name, plot in plots.items() if plot}


def _fit_by_output(study: Study, best: Surrogate, learned: Surrogate) -> list[dict[str, Any]]:
    shown = (study.test or study.train)[:MOST_DOTS]
    predicted, (low, high) = best.values(shown.x), best.interval(shown.x, extrapolate=True)
    names = best.output_names[:MOST_OUTPUTS]
    features = [feature_plot(learned, shown, i) for i in range(len(names))]
    return [
        {
            "name": name,
            "features": features[i],
            "directions": None if features[i] else direction_plot(best, study.train, shown, i),
            "truth": figures.against_truth(
                shown.y[:, i], predicted[:, i], low[:, i], high[:, i], best.labels.titled(name)
            ),
            "covered": 100 * np.mean((low <= shown.y) & (shown.y <= high), axis=0)[i],
        }
        for i, name in enumerate(names)
    ]
