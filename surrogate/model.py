"""A fitted model, and all that it can be asked."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from dataclasses import field as stored_field
from functools import cached_property
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, Mask, Tensor
from .data.coordinates import inverted
from .data.labels import Labels, Limit, Role
from .data.laws import Law
from .data.laws.estimation import law_of_rows
from .data.points import as_rows, index_of
from .evaluation import evaluate
from .fields.model import FieldModel, NodalFields
from .fields.statistics import moments_over
from .maps.base import Map
from .maps.compose import Augment, averaged, chain
from .maps.galerkin import ErrorBound
from .storage import PathLike, Stored, read_model, write_tree
from .trust.doubts import covered_range
from .trust.error_model import ErrorModel
from .trust.failures import Failures
from .trust.intervals import Intervals, gradient_norms
from .trust.ranges import Range, require_together
from .trust.wording import caveats, verdicts

__all__ = ["Surrogate", "index_of", "load"]

AFFORDABLE_PRODUCTS = 2e11
FEWEST_DRAWS = 128
VARIANCE_DRAWS = 100  # of ξ, which give a standard deviation to about 7 %


@dataclass(frozen=True, repr=False)
class Surrogate(Stored, tag="Surrogate"):
    """u(x) ≈ f(g(x)), in the user's units. `fit` makes one, and `load` reads one.

    Each method takes x of shape (n, d), or (d,) for one point. A point outside the declared
    inputs, or with none far outside the data, is refused unless `extrapolate` is set.

    Attributes:
        input_map, feature_map, profile, output_map: the four steps from x to u. The middle two are
            g and f, and the outer two change the units.
        nodes: if g also takes artificial random inputs ξ, the values of them over which
            predictions average (the paper's equation 5).
        inputs: the declared laws, if any.
        span: (2, d), the lowest and the highest training input.
        notes: what the method chose, and why.
        table_law: with no declared laws, the one that the training rows follow.
    """

    input_map: Map
    feature_map: Map
    profile: Map
    output_map: Map
    nodes: Array | None
    input_names: tuple[str, ...]
    output_names: tuple[str, ...]
    inputs: Law | None
    span: Array
    method: str
    notes: tuple[str, ...] = ()
    error_model: ErrorModel | None = stored_field(default=None, metadata={"key": "calibration"})
    extras: tuple[Stored, ...] = ()
    table_law: Law | None = None
    labels: Labels = stored_field(default_factory=Labels)

    def __repr__(self) -> str:
        return f"Surrogate({self.method}: {len(self.input_names)} inputs → {self.output_names})"

    @cached_property
    def whole(self) -> Map:
        """From x to u, unchecked."""
        inner = averaged(chain(self.feature_map, self.profile), self.nodes)
        return chain(self.input_map, inner, self.output_map)

    def predict(self, x: ArrayLike, *, extrapolate: bool = False, device: str = "cpu") -> Array:
        """The outputs, (n, outputs). Near failed solves, it gives a `NoSolutionWarning`."""
        rows = self.checked(x, extrapolate)
        if self._failures:
            self._failures.warn_near(rows)
        return evaluate(self.whole, rows, device=device)

    def values(self, x: Array) -> Array:
        """`predict`, for an array (n, d) that needs no check and no warning."""
        return evaluate(self.whole, x)

    def affordable(self, count: int, predictions_each: int = 1) -> int:
        """So many draws; or for a large model, the power of two that takes some ten seconds."""
        most = AFFORDABLE_PRODUCTS / max(self.whole.products, 1) / predictions_each
        return min(count, max(FEWEST_DRAWS, 2 ** int(np.log2(most))))

    @cached_property
    def _failures(self) -> Failures | None:
        return self.extra(Failures)

    def failure_chance(self, x: ArrayLike) -> Array:
        """The chance that a solve at each point would fail, from those that did: (n,)."""
        rows = self.checked(x, extrapolate=True)
        return self._failures.chance(rows) if self._failures else np.zeros(len(rows))

    def gradient(self, x: ArrayLike, *, extrapolate: bool = False, device: str = "cpu") -> Array:
        """The derivative of each output by each input: (n, outputs, inputs)."""
        return evaluate(self.whole, self.checked(x, extrapolate), _jacobian, device)

    def features(self, x: ArrayLike, *, extrapolate: bool = False) -> Array:
        """The features g(x), which are all that the outputs depend on: (n, features)."""
        encoder = chain(self.input_map, averaged(self.feature_map, self.nodes))
        return evaluate(encoder, self.checked(x, extrapolate))

    encode = features

    def decode(self, z: ArrayLike) -> Array:
        """The profile f(z), which takes features to outputs: (n, outputs)."""
        count = self.features(self.span.mean(axis=0), extrapolate=True).shape[1]
        rows = as_rows(z, "z", [str(column) for column in range(count)])
        return evaluate(chain(self.profile, self.output_map), rows)

    def variance(self, x: ArrayLike, *, extrapolate: bool = False) -> Array:
        """Of f(g(x, ξ)) over 100 draws of ξ: (n, outputs). Zero without augmentation."""
        if self.nodes is None:
            return np.zeros_like(self.values(self.checked(x, extrapolate)))
        shape = VARIANCE_DRAWS, self.nodes.shape[1]
        draws = Augment(np.random.default_rng(0).normal(size=shape))
        whole = chain(self.input_map, draws, self.feature_map, self.profile, self.output_map)
        return evaluate(whole, self.checked(x, extrapolate), lambda f, x: f(x).var(0, ddof=1))

    def interval(
        self, x: ArrayLike, level: float = 0.9, *, extrapolate: bool = False
    ) -> tuple[Array, Array]:
        """Lower and upper ends, each (n, outputs), that hold the true value with this chance.

        A certified reduced basis gives its bound, which holds at any level. Where a solve would
        more likely fail than not, the ends are infinite.
        """
        if not 0 < level < 1:
            raise ValueError(f"level is {level}, expected a fraction such as 0.9.")
        return self._intervals.ends(self.checked(x, extrapolate), level)

    def standard_error(self, x: Array) -> Array:
        """That of a normal law with the same 90 % interval: (n, outputs)."""
        low, high = self.interval(x, extrapolate=True)
        return np.asarray((high - low) / (2 * NormalDist().inv_cdf(0.95)))

    def example_errors(self, x: Array) -> Array:
        """How its errors may run from point to point and output to output, up to their size."""
        committee, y = self._errors.committee, self.values(x)
        return committee.deviations(x, y) if committee else np.zeros_like(y)

    def in_gaps(self, x: Array) -> Mask:
        """Which points are farther from the training runs than validation has tested."""
        coverage = self._errors.coverage
        return coverage.gap(self.input_map(x))[0] > 0 if coverage else np.zeros(len(x), dtype=bool)

    @cached_property
    def _intervals(self) -> Intervals:
        covered = covered_range(self.inputs, self.span, len(self._errors.anchors))
        bound, failures = self.extra(ErrorBound), self._failures
        return Intervals(
            self.whole, self.input_map, self._errors, self.span, covered, bound, failures
        )

    def error_bound(self, x: ArrayLike, *, extrapolate: bool = False) -> Array:
        """Of a reduced basis: (n, outputs). `extra(ErrorBound).rigorous` says if it is proven."""
        if (bound := self.extra(ErrorBound)) is None:
            raise ValueError(
                "only a reduced basis of a steady, affine and coercive problem has a bound. Use "
                "interval."
            )
        return evaluate(self.whole, self.checked(x, extrapolate), lambda _, part: bound(part))

    def field(self, x: ArrayLike, time: float | None = None, *, extrapolate: bool = False) -> Array:
        """The whole solution, (n, nodes, components), on the mesh of `extra(FieldModel)`.

        A transient's is that at the end, unless a `time` is given.
        """
        return self.field_model(self.checked(x, extrapolate), time)

    def fields(
        self, point: ArrayLike, time: float | None = None, *, extrapolate: bool = False
    ) -> NodalFields:
        """At one point: the nodes' places, and by name the solution and what follows from it."""
        if len(x := self.checked(point, extrapolate)) != 1:
            raise ValueError(f"got {len(x)} points, expected one.")
        return next(self.field_model.all_fields(x, time))

    def field_moments(
        self, x: ArrayLike, time: float | None = None, *, extrapolate: bool = False
    ) -> tuple[NodalFields, NodalFields]:
        """The mean and the standard deviation of `fields`, over these points."""
        return moments_over(self.field_model, self.checked(x, extrapolate), time)

    @property
    def field_model(self) -> FieldModel:
        """`extra(FieldModel)`, but a model that has none is refused."""
        if (field := self.extra(FieldModel)) is None:
            raise ValueError(
                "this model predicts outputs only. Use a reduced basis, or train it with field = "
                "true."
            )
        return field

    def steepness(self, x: Array) -> Array:
        """Each output's gradient norm in the coordinates it was learned in: (n, outputs)."""
        return gradient_norms(self.whole, self.input_map, x)

    @property
    def _errors(self) -> ErrorModel:
        assert self.error_model is not None, "fit estimates the error of every model"
        return self.error_model

    @property
    def expected_error(self) -> Array:
        """Each output's RL2, estimated without a test set.

        RL2 is the root mean square error over the output's own root mean square, in per cent.
        """
        return self._errors.rl2

    @property
    def expected_error_of_spread(self) -> Array:
        """The error over each output's standard deviation, in per cent: a constant has 100."""
        return self._errors.of_spread

    @property
    def expected_rmse(self) -> Array:
        """The expected error as a root mean square, in each output's units."""
        return self._errors.rmse

    @property
    def spread(self) -> Array:
        """Each output's standard deviation over the training runs."""
        return self._errors.spread

    @property
    def output_range(self) -> Array:
        """(2, outputs): the lowest and the highest value of the training runs."""
        if coverage := self._errors.coverage:
            return coverage.outputs
        y = self.values(self._training_inputs)
        return np.array([y.min(axis=0), y.max(axis=0)])

    @property
    def _training_inputs(self) -> Array:
        """Up to 1,000 of them. The error model holds them in the coordinates of the learning."""
        return inverted(self.input_map, self._errors.anchors, self.span)

    def input_index(self, name: str) -> int:
        """The column of the input with this name."""
        return index_of(name, self.input_names, "input")

    def output_index(self, name: str | None) -> int:
        """The column of the output with this name. None stands for the only output."""
        if name is None and len(self.output_names) == 1:
            return 0
        return index_of(name, self.output_names, "output")

    @property
    def verdict(self) -> tuple[str, ...]:
        """A sentence on each output's error."""
        return verdicts(self._errors, self.output_names)

    @property
    def caveats(self) -> tuple[str, ...]:
        """Sentences on training rows that the model cannot fit, and on where solves fail."""
        known = caveats(self._errors, self.input_names, self.output_names)
        return (*known, self._failures.sentence) if self._failures else known

    @cached_property
    def law(self) -> Law:
        """The inputs' joint law: the declared one, or else that of the training rows."""
        return self.inputs or self.table_law or law_of_rows(self._training_inputs)

    @property
    def box(self) -> Array:
        """(2, d): each input's declared range; where it has none, that of the training data."""
        if self.inputs is None:
            return self.span.copy()
        return np.where(np.isfinite(self.inputs.bounds).all(axis=0), self.inputs.bounds, self.span)

    @property
    def is_design(self) -> Mask:
        """Which inputs the user chooses. The others are uncertain."""
        roles = dict(self.labels.roles)
        by_law = zip(self.input_names, self.law.is_range, strict=True)
        return np.array([roles[n] == "design" if n in roles else usual for n, usual in by_law])

    def labelled(
        self,
        *,
        roles: Mapping[str, Role] | None = None,
        units: Mapping[str, str] | None = None,
        limits: Iterable[Limit | str] = (),
    ) -> Surrogate:
        """A copy that also knows these inputs' roles, these units, and these limits on outputs."""
        given = Labels.of(self.input_names, self.output_names, roles or {}, units or {}, limits)
        return replace(self, labels=self.labels | given)

    def extra[Extra: Stored](self, kind: type[Extra]) -> Extra | None:
        """What some methods add: a `Spectrum`, an `ErrorBound` or a `FieldModel`."""
        return next((extra for extra in self.extras if isinstance(extra, kind)), None)

    @cached_property
    def _range(self) -> Range:
        return Range.answered(self.inputs, self.span)

    def checked(self, x: ArrayLike, extrapolate: bool = False) -> Array:
        """x as an array (n, d). Raises `OutOfRange` for a point that the model cannot speak for."""
        rows = as_rows(x, "x", self.input_names)
        if not extrapolate:
            advice = "Ask to extrapolate if you accept an unknown error."
            self._range.require(rows, self.input_names, advice)
            if law := self.inputs or self.table_law:
                require_together(law, rows, self.input_names, advice)
        return rows

    def save(self, path: PathLike) -> None:
        """Writes the model as one .npz file, whole or not at all. `load` reads it."""
        write_tree(path, self)


def load(path: PathLike) -> Surrogate:
    """Reads a model that `Surrogate.save` wrote. The file holds no code, and none is run."""
    return read_model(path, Surrogate)


def _jacobian(function: Map, x: Tensor) -> Tensor:
    return function.jacobian(x)[1].swapaxes(0, 1)
