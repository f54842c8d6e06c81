"""The paper's errors (section 7), and the error of the spread. All but MSE are in per cent."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .arrays import Array, rms

ROUNDING = 1e-12  # of an output's size, after a solve


class Errors(NamedTuple):
    """One entry an output."""

    mse: Array
    nrmse: Array
    rl2: Array
    rl1: Array


def percent(error: Array, scale: Array) -> Array:
    """0 where both are zero, as for an exactly predicted constant."""
    return np.asarray(100 * error / np.where(error == 0, 1.0, np.maximum(scale, 1e-300)))


def percent_of_spread(error: Array, spread: Array, size: Array) -> Array:
    """0 for a constant that is predicted to rounding, where both are no more than that."""
    return percent(np.where(np.maximum(error, spread) <= ROUNDING * size, 0.0, error), spread)


def errors(true: ArrayLike, predicted: ArrayLike) -> Errors:
    """Each output's mean squared error, and three relative errors in per cent.

    `nrmse` is the root mean square error over the true values' range, and `rl2` the same over their
    root mean square. `rl1` is the mean absolute error over their mean absolute value.

    >>> errors([3.0, 4.0], [3.0, 3.0]).rl2.round(6)
    array([20.])
    """
    y = _columns(true)
    miss = np.reshape(np.asarray(predicted, dtype=float), y.shape) - y
    mse = np.mean(miss**2, axis=0)
    return Errors(
        mse,
        percent_of_spread(np.sqrt(mse), np.ptp(y, axis=0), rms(y, 0)),
        percent(np.sqrt(mse), rms(y, 0)),
        percent(np.mean(np.abs(miss), axis=0), np.mean(np.abs(y), axis=0)),
    )


def error_of_spread(true: ArrayLike, predicted: ArrayLike) -> Array:
    """Each output's root mean square error over its standard deviation, in per cent.

    The best constant scores 100. Unlike RL2, this does not depend on where the output has its zero.

    >>> error_of_spread([273.0, 275.0], [274.0, 274.0])
    array([100.])
    """
    y, error = _columns(true), np.sqrt(errors(true, predicted).mse)
    return percent_of_spread(error, y.std(axis=0), rms(y, 0))


def _columns(values: ArrayLike) -> Array:
    array = np.asarray(values, dtype=float)
    return array.reshape(len(array), -1)
