"""Fits and scores each surrogate of a case, redoing only what has changed."""

import hashlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from importlib.util import find_spec

import numpy as np

from gradfold.surrogate import (
    Auto,
    FieldModel,
    Samples,
    Surrogate,
    error_of_spread,
    errors,
    fit,
    fit_many,
    load,
    with_field,
)
from gradfold.surrogate.toolkit import Array, Modes, Needs, field_errors

from ..narration import counted, narrate
from ..spec.digests import digest
from ..spec.schema import MOST_STATES, TESTED_FIELDS, Case
from ..spec.surrogates import PROJECTION, SurrogateSpec
from ..store.folder import RunFolder
from ..store.journal import AT_NODES, FOR_BASIS, WITH_STATE
from ..store.metrics import FailedRow, Metrics, SampleCounts, Scores, SurrogateResult
from ..store.slopes import FieldSlopes
from .data import CaseData
from .stored_solves import BuiltProblem, StoredSolves

LESSON_STREAM = 3  # of the case's seed


@dataclass
class Study(CaseData):
    """A case with its data, ready to fit. `problem` builds its equations, for methods that ask."""

    device: str = "cpu"
    problem: Callable[[], BuiltProblem] | None = None

    @classmethod
    def open(
        cls,
        case: Case,
        folder: RunFolder,
        device: str = "cpu",
        restart: bool = False,
        problem: Callable[[], BuiltProblem] | None = None,
    ) -> Study:
        """Reads the case's table, or the solves that its folder holds."""
        study = cls.read(case, folder, restart)
        study.device, study.problem = device, problem
        return study

    def full_model(self, with_mesh: bool = True) -> StoredSolves:
        """The problem's equations, with the stored states in place of solves."""
        built = self.problem() if self.problem else None
        if built is None or built.model is None:
            raise ValueError("the simulator does not show its equations. Use another method.")
        return StoredSolves(built.model, built.columns, self.ledger, with_mesh)

    @cached_property
    def kept(self) -> bytes | None:
        """The kind of record in which the training solves' solutions are, if they can be used."""
        (first,) = self.ledger.lookup(self.train.x[:1]) if self.case.states != "no" else [None]
        is_usable = first and first.kind in (WITH_STATE, *FOR_BASIS) and find_spec("dolfinx")
        return first.kind if first and is_usable else None

    @cached_property
    def entries(self) -> dict[str, SurrogateSpec]:
        """The case's; or else the default method, with a reduced basis or a field if it can be."""
        if self.case.surrogates:
            return dict(self.case.surrogates)
        if self.kept and self.kept in FOR_BASIS and not self.full_model().why_not_reducible():
            projection = SurrogateSpec(settings=PROJECTION)
            return {"auto": SurrogateSpec(settings=Auto()), PROJECTION.method: projection}
        if self.case.states == "if-affordable":
            reason = self.ledger.declined or "it needs the stored states, and dolfinx"
            narrate(f"No reduced basis: {reason}.")
        return {"auto": SurrogateSpec(settings=Auto(), field=self.kept is not None)}

    @property
    def with_states(self) -> Array:
        """The training points whose states alone are stored."""
        x = self.train.x
        return np.asarray(x[[bool(r and r.kind == WITH_STATE) for r in self.ledger.lookup(x)]])

    def field_slopes(self) -> FieldSlopes | None:
        """For a field that has to be learned, with its modes found; None if it takes no slopes.

        The modes stay while solves are added, until those are twice as many.
        """
        wanted = not self.case.surrogates or any(e.field for e in self.case.surrogates.values())
        if not wanted or self.kept != WITH_STATE:
            return None
        simulator, slopes = self.full_model(), FieldSlopes(self.folder)
        if simulator.model.problem.stepping and not self.case.surrogates:
            return None  # each would take a whole solve, which nobody has asked for
        if slopes.modes and min(len(self.train), MOST_STATES) < 2 * slopes.modes.solves:
            return slopes
        return slopes.start(Modes.of(simulator, self.train))

    def keep_earlier_entries(self) -> None:
        """Adds the folder's other surrogates, as far as they were fitted on the same data."""
        for name, result in Metrics.read(self.folder).surrogates.items():
            entry = SurrogateSpec.model_validate(result.entry) if result.entry else None
            if entry and result.key == self.key(entry, [self.train]):
                self.entries.setdefault(name, entry)

    def fit(
        self, entry: SurrogateSpec, datasets: Sequence[Samples], with_fields: bool = False
    ) -> list[Surrogate]:
        """A model of each dataset. The method is given whatever it declares that it needs."""
        method, seed = entry.settings, self.case.seed
        needs_model = method.needs & (Needs.STATES | Needs.MATRICES)
        simulator = self.full_model(with_mesh=with_fields) if needs_model else None
        # Lessons are values and gradients. They have no states.
        is_taught = entry.taught and Needs.STATES not in method.needs
        teachers = [self._teacher(data) for data in datasets] if is_taught else []
        models = fit_many(
            [self._lessons(teacher, entry.taught) for teacher in teachers] or datasets,
            method,
            inputs=self.law,
            simulator=simulator,
            seed=seed,
            device=self.device,
            failed=self.failure_model,
            check_gradients=False,  # a table's were checked on import
        )
        if teachers:
            models = [_as_taught(*pair) for pair in zip(models, teachers, strict=True)]
        return (
            [self._with_field(m, entry) for m in models] if with_fields and entry.field else models
        )

    def _with_field(self, model: Surrogate, entry: SurrogateSpec) -> Surrogate:
        """A field that the case did not ask for gets a quick effort, and cannot fail the run."""
        is_asked = bool(self.case.surrogates)
        try:
            slopes = self.field_slopes()
            return with_field(
                model,
                self.train,
                replace(self.full_model(), slopes=slopes),
                entry.settings if is_asked else Auto(effort="quick"),
                seed=self.case.seed,
                device=self.device,
                modes=slopes.modes if slopes else None,
                derivatives=is_asked or slopes is not None,
            )
        except ValueError as error:
            if is_asked:
                raise
            narrate(f"No field: {error}")
            return model

    def _teacher(self, data: Samples) -> Surrogate:
        return fit(data, PROJECTION, inputs=self.law, simulator=self.full_model(with_mesh=False))

    def _lessons(self, teacher: Surrogate, count: int) -> Samples:
        x = self.case.law.sample(count, (self.case.seed, LESSON_STREAM))
        names = teacher.input_names, teacher.output_names
        return Samples(x, teacher.values(x), teacher.gradient(x, extrapolate=True), *names)

    def key(self, entry: SurrogateSpec, datasets: Sequence[Samples]) -> str:
        """Changes whenever the fit would."""
        data = hashlib.sha256()
        for samples in datasets:
            for part in (samples.x, samples.y, samples.jac):
                data.update(np.ascontiguousarray(part))
        data.update(np.ascontiguousarray(self.failed))  # without any, this changes nothing
        names = [self.train.input_names, self.train.output_names]
        laws = self.case.model_dump(include={"inputs", "correlations"})
        return digest(
            [
                entry.model_dump(mode="json"),
                self.case.seed,
                names,
                laws,
                data.hexdigest(),
                version("gradfold"),
            ]
        )

    def scores(self, model: Surrogate) -> dict[str, Scores]:
        """By output. All but the expected errors need test samples."""
        columns = {
            "expected_of_spread": model.expected_error_of_spread,
            "expected_rl2": model.expected_error,
        }
        if self.test:
            predicted = model.values(self.test.x)
            columns["error_of_spread"] = error_of_spread(self.test.y, predicted)
            columns |= errors(self.test.y, predicted)._asdict()
        return {
            name: Scores(**{key: float(column[i]) for key, column in columns.items()})
            for i, name in enumerate(model.output_names)
        }

    def tested_fields(self) -> tuple[Array, Iterator[Array]]:
        """The test points whose solutions were kept, and those at the nodes."""
        x = self.test.x[:TESTED_FIELDS] if self.test else self.train.x[:0]
        found = {i: r for i, r in enumerate(self.ledger.lookup(x)) if r and r.kind == AT_NODES}
        return x[[*found]], (record.states for record in found.values())

    def field_scores(self, model: Surrogate) -> dict[str, Scores]:
        """By the name of each field that it predicts."""
        if (field := model.extra(FieldModel)) is None:
            return {}
        x, true = self.tested_fields()
        tested = field_errors(field, x, true) if len(x) > 1 else {}
        return {
            name: Scores(
                expected_of_spread=of_spread,
                expected_rl2=rl2,
                **dict(zip(("error_of_spread", "rl2"), tested.get(name, ()), strict=False)),
            )
            for name, of_spread, rl2 in field.expected
        }


def _as_taught(model: Surrogate, teacher: Surrogate) -> Surrogate:
    """A pupil was judged against its teacher, whose own error comes on top."""
    assert model.error_model is not None
    judged = model.error_model.widened(np.hypot(model.expected_rmse, teacher.expected_rmse))
    return replace(model, error_model=judged, notes=(*model.notes, "Taught by a reduced basis."))


def train(study: Study) -> Metrics:
    """Writes the models and metrics.json; returns the latter."""
    folder, metrics = study.folder, Metrics.read(study.folder)
    labels = study.case.labels(study.train.input_names, study.train.output_names)
    for name, entry in [*study.entries.items()]:
        key, earlier = study.key(entry, [study.train]), metrics.surrogates.get(name)
        if earlier and earlier.key == key and (model := _stored(folder, name)):
            narrate(f"{name} is up to date.")
            seconds = earlier.seconds
            if model.labels != labels:
                replace(model, labels=labels).save(folder.model(name))
        else:
            try:
                model, seconds = _timed_fit(study, name)
            except ValueError as error:
                if study.case.surrogates or not entry.reduces:
                    raise
                narrate(f"No reduced basis: {error}")  # which nobody has asked for
                del study.entries[name]
                continue
            # Forgotten first: if we are killed here, the old key must not vouch for the new file.
            metrics.surrogates = {n: r for n, r in metrics.surrogates.items() if n != name}
            metrics.write(folder)
            replace(model, labels=labels).save(folder.model(name))
        metrics.surrogates[name] = SurrogateResult(
            key=key,
            method=model.method,
            seconds=seconds,
            entry=entry.model_dump(mode="json"),
            uses_equations=entry.reduces,
            notes=[*model.notes],
            outputs=study.scores(model),
            fields=study.field_scores(model),
        )
        metrics.write(folder)
    metrics.surrogates = {name: metrics.surrogates[name] for name in study.entries}
    metrics.samples = SampleCounts(
        train=len(study.train), test=len(study.test or ()), failed=len(study.failures)
    )
    metrics.failed_rows = [
        FailedRow(file=failure.set, line=failure.row, reason=failure.reason)
        for failure in study.failed_rows
    ]
    metrics.best = metrics.best_of(study.entries)
    metrics.write(folder)
    return metrics


def _timed_fit(study: Study, name: str) -> tuple[Surrogate, float]:
    entry = study.entries[name]
    label = name if name == entry.settings.method else f"{name} ({entry.settings.method})"
    narrate(f"Training {label} on {counted(len(study.train), 'sample')}.")
    started = time.perf_counter()
    try:
        (model,) = study.fit(entry, [study.train], with_fields=True)
    except ValueError as error:
        raise ValueError(f"surrogate {name!r}: {error}") from error
    return model, time.perf_counter() - started


def _stored(folder: RunFolder, name: str) -> Surrogate | None:
    try:
        return load(folder.model(name))
    except OSError, ValueError:
        return None
