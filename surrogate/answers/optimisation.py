"""The inputs that make an output least, or that explain measurements."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass

import numpy as np

from ..arrays import Array
from ..laws import Uniform
from ..model import Surrogate

Range = tuple[float | None, float | None]


@dataclass(frozen=True)
class Optimum:
    """`low` and `high` are the surrogate's 90 % interval for the outputs `y` at `x`."""

    x: Array
    y: Array
    low: Array
    high: Array
    surrogate_error: Array


@dataclass(frozen=True)
class Calibrated(Optimum):
    """`std` is how well the measurements and the input laws together fix each input."""

    std: Array
    misfit: float  # root mean square, in standard deviations: well over 1 means no inputs fit


def _range(name: str, limits: Range) -> Range:
    if not isinstance(limits, Sized) or len(limits) != 2:
        raise ValueError(f"got {limits!r} for {name}, expected (low, high); either may be None.")
    return limits


class _Search:
    """The model on the unit cube over the search's bounds, with outputs of unit spread."""

    def __init__(self, model: Surrogate, bounds: Mapping[str, Range] | None, seed: int) -> None:
        self.model = model
        # An unbounded input is searched as far as the training data reach.
        low, high = np.where(
            np.isfinite(model.law.bounds).all(axis=0), model.law.bounds, model.span
        )
        for name, limits in (bounds or {}).items():
            i, (least, most) = model.input_index(name), _range(name, limits)
            low[i], high[i] = low[i] if least is None else least, high[i] if most is None else most
            if low[i] > high[i]:
                raise ValueError(
                    f"{name} is bounded from {low[i]:g} to {high[i]:g}; expected low ≤ high."
                )
        try:
            model.checked([low, high], near_data=True)
        except ValueError as error:
            fault = str(error).partition(": ")[2].partition(" Ask to")[0]
            raise ValueError(f"a bound on {fault} Search where the model was trained.") from None
        self.low, self.high, self.width = low, high, high - low
        self.candidates = Uniform(0, 1, len(low)).sample(4096, seed, "random")
        self.predictions = model.predict(self.point(self.candidates))
        self.spread = self.predictions.std(axis=0) + 1e-300

    def point(self, unit: Array) -> Array:
        return np.asarray(np.clip(self.low + unit * self.width, self.low, self.high))

    def values(self, unit: Array) -> Array:
        return np.asarray(self.model.predict(self.point(unit))[0])

    def slopes(self, unit: Array) -> Array:
        return np.asarray(self.model.gradient(self.point(unit))[0] * self.width)

    def best(self, scores: Array, count: int) -> Array:
        return np.asarray(self.candidates[np.argsort(scores)[:count]])

    def describe(self, unit: Array) -> tuple[Array, Array, Array, Array, Array]:
        low, high = self.model.interval(self.point(unit))
        return self.point(unit), self.values(unit), low[0], high[0], self.model.expected_error


def optimise(
    model: Surrogate,
    output: str | None = None,
    *,
    maximise: bool = False,
    constraints: Mapping[str, Range] | None = None,
    bounds: Mapping[str, Range] | None = None,
    starts: int = 16,
    seed: int = 0,
) -> Optimum:
    """SLSQP from the best of many random points. `constraints` bound outputs; `bounds`, inputs."""
    from scipy.optimize import minimize

    search, index = _Search(model, bounds, seed), model.output_index(output)
    goal = np.eye(len(model.output_names))[index] * (-1 if maximise else 1) / search.spread
    # Each constraint is row · y ≥ floor.
    sides = [
        (sign * np.eye(len(goal))[i] / search.spread, sign * limit / search.spread[i])
        for i, limits in (
            (model.output_index(n), _range(n, r)) for n, r in (constraints or {}).items()
        )
        for sign, limit in zip((1, -1), limits, strict=True)
        if limit is not None
    ]
    rows, floors = (
        np.reshape([row for row, _ in sides], (-1, len(goal))),
        np.array([floor for _, floor in sides]),
    )

    def violation(y: Array) -> Array:
        return np.asarray(np.maximum(floors - y @ rows.T, 0).sum(axis=-1))

    inequality = {
        "type": "ineq",
        "fun": lambda u: rows @ search.values(u) - floors,
        "jac": lambda u: rows @ search.slopes(u),
    }
    scores = search.predictions @ goal + 10 * violation(search.predictions)
    results = [
        minimize(
            lambda u: (goal @ search.values(u), goal @ search.slopes(u)),
            start,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(start),
            constraints=[inequality] * bool(sides),
            options={"ftol": 1e-12, "maxiter": 300},
        )
        for start in search.best(scores, starts)
    ]
    if not (
        feasible := [result for result in results if violation(search.values(result.x)) < 1e-6]
    ):
        nearest = min(
            (search.values(result.x) for result in results), key=lambda y: float(violation(y))
        )
        found = ", ".join(
            f"{name} = {value:.4g}" for name, value in zip(model.output_names, nearest, strict=True)
        )
        raise ValueError(
            f"found no inputs that meet the constraints; the nearest give {found}. Relax them."
        )
    return Optimum(*search.describe(min(feasible, key=lambda result: result.fun).x))


def calibrate(
    model: Surrogate,
    measured: Mapping[str, float],
    *,
    noise: Mapping[str, float] | None = None,
    bounds: Mapping[str, Range] | None = None,
    starts: int = 16,
    seed: int = 0,
) -> Calibrated:
    """The likeliest inputs, given measured outputs with standard deviations `noise`.

    The surrogate's error adds to the noise. Inputs that the measurements leave open stay near
    the middle of their laws, and keep a large `std`.
    """
    from scipy.optimize import least_squares

    if not measured:
        raise ValueError("expected at least one measured output.")
    search, indices = _Search(model, bounds, seed), [model.output_index(name) for name in measured]
    deviation = np.zeros(len(model.output_names))
    for name, value in (noise or {}).items():
        deviation[model.output_index(name)] = value
    sigma = np.sqrt(deviation**2 + model.expected_rmse**2 + (1e-5 * search.spread) ** 2)[indices]
    target = np.array([*measured.values()])
    typical = model.law.quantile(np.linspace(0.005, 0.995, 100)[:, None])
    prior_weight = search.width / typical.std(axis=0)
    prior_mean = (typical.mean(axis=0) - search.low) / np.where(search.width > 0, search.width, 1.0)

    def residuals(unit: Array) -> Array:
        return np.concatenate(
            [(search.values(unit)[indices] - target) / sigma, (unit - prior_mean) * prior_weight]
        )

    def jacobian(unit: Array) -> Array:
        return np.vstack([search.slopes(unit)[indices] / sigma[:, None], np.diag(prior_weight)])

    scores = np.sum(((search.predictions[:, indices] - target) / sigma) ** 2, axis=1)
    results = [
        least_squares(residuals, start, jacobian, (0, 1), max_nfev=200)
        for start in search.best(scores, starts)
    ]
    best = min(results, key=lambda result: result.cost)
    information = jacobian(best.x).T @ jacobian(best.x) + np.diag(search.width == 0)
    std = np.sqrt(np.diag(np.linalg.inv(information))) * search.width
    misfit = float(np.sqrt(np.mean(residuals(best.x)[: len(target)] ** 2)))
    return Calibrated(*search.describe(best.x), std=std, misfit=misfit)
