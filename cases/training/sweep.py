"""Each surrogate on repeated training sets, for several sample counts and numbers of features."""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from gradfold.surrogate import Samples, Surrogate
from gradfold.surrogate.toolkit import Array

from ..narration import counted, narrate
from ..spec.surrogates import SurrogateSpec
from ..store.metrics import Metrics, RepeatedFits, Scores
from ..store.plan import solved, stored_plan, sweep_set
from .fitting import Study

CURVE_SECONDS = 60  # a model slower than this is not refitted for the report's learning curve
CURVE_FROM = 1.0  # per cent of the spread: with a smaller error, nobody asks for more solves
FEWEST_ON_CURVE = 10  # samples; the error of a fit on fewer is mostly chance
VARIANCE_POINTS = 1000  # each costs 100 predictions


def _variants(entry: SurrogateSpec, counts: list[int]) -> Iterator[SurrogateSpec]:
    if not counts or "n_features" not in type(entry.settings).model_fields:
        yield entry
        return
    for count in counts:
        yield entry.model_copy(
            update={"settings": entry.settings.model_copy(update={"n_features": count})}
        )


def _averaged(scores: Iterable[Scores]) -> dict[str, float]:
    """Over the outputs."""
    by_output = [each.as_json() for each in scores]
    return {key: float(np.mean([each[key] for each in by_output])) for key in by_output[0]}


def _measures(study: Study, model: Surrogate) -> dict[str, float]:
    measures = _averaged(study.scores(model).values())
    if study.test and model.nodes is not None:
        x: Array = study.test.x[:VARIANCE_POINTS]
        measures["max_variance"] = float(model.variance(x).max())
    return measures


def repeated(study: Study, entry: SurrogateSpec, datasets: list[Samples]) -> dict[str, list[float]]:
    """Each measure on each training set. Kept in the folder, so that a stopped sweep carries on."""
    key = study.key(entry, [*datasets, *filter(None, [study.test])])
    if key not in (done := study.folder.read("sweep.json")):
        started = time.perf_counter()
        models = study.fit(entry, datasets)
        seconds = (time.perf_counter() - started) / len(models)
        measures = [_measures(study, model) | {"seconds": seconds} for model in models]
        done[key] = {name: [each[name] for each in measures] for name in measures[0]}
        study.folder.write("sweep.json", done)
    result: dict[str, list[float]] = done[key]
    return result


def training_sets(study: Study, count: int, repeats: int) -> list[Samples]:
    """The sweep's solved sets of this size."""
    plan = stored_plan(study.folder)
    sets = [
        solved(plan[sweep_set(count, r)], study.ledger, study.case.input_names)
        for r in range(repeats)
    ]
    return [study.posed(samples) for samples in sets if samples]


def sweep(study: Study) -> list[RepeatedFits]:
    """A row for each sample count, surrogate and number of features."""
    settings, rows = study.case.sweep, []
    assert settings is not None
    for count, (name, entry) in product(
        settings.train or [study.case.samples.train], study.entries.items()
    ):
        for variant in _variants(entry, settings.n_features):
            features = getattr(variant.settings, "n_features", None)
            of_features = f", {counted(features, 'feature')}" if features else ""
            narrate(f"Sweep: {name}, {count} samples{of_features}")
            results = repeated(study, variant, training_sets(study, count, settings.repeats))
            labels = {"surrogate": name, "samples": count, "features": features}
            row = labels | {"uses_equations": entry.reduces} | results
            rows.append(RepeatedFits.model_validate(row))
    return rows


def learning_curve(study: Study, metrics: Metrics) -> list[RepeatedFits]:
    """The best model that saw only data, refitted on half of the samples if it needs more."""
    name = metrics.best_learned
    result, entry, count = metrics.surrogates[name], study.entries[name], len(study.train)
    least = metrics.surrogates[metrics.best_of(metrics.surrogates)].expected
    if result.seconds > CURVE_SECONDS or entry.taught or least < CURVE_FROM:
        return []
    narrate("Refitting on fewer samples, to show in the report what more would gain.")
    # Shuffled, as a table's rows may be sorted.
    order, by_size = np.random.default_rng(0).permutation(count), {}
    entry = entry.model_copy(update={"field": False})
    if (size := count // 2) >= FEWEST_ON_CURVE:
        with suppress(ValueError):  # a part may lack what the whole has, such as gradients
            by_size[size] = repeated(study, entry, [study.train[order[:size]]])
    by_size[count] = {key: [mean] for key, mean in _averaged(result.outputs.values()).items()}
    return [
        RepeatedFits.model_validate({"surrogate": name, "samples": size} | measures)
        for size, measures in by_size.items()
    ]
