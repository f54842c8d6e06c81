"""One network for all the amounts of a field's modes, trained on their values and derivatives.

After O'Leary-Roseberry et al.'s derivative-informed neural operators.
"""

from functools import partial

import numpy as np

from ..arrays import Array, Tensor, functions_for, rms
from ..data.conventions import evener_in_logs
from ..data.coordinates import transformed
from ..data.samples import Samples
from ..maps.base import Map, batch_of, member
from ..maps.compose import Chain, Linear, Scale, chain
from ..maps.formula import Formula, Program
from ..maps.network import Network
from ..methods.subspace import principal_directions
from ..settings import Context
from ..training.optimiser import Schedule, Training

STEPS, LEARNING_RATE, BATCH_ROWS = 1000, 0.015, 50
NARROWEST, WIDEST = (
    48,
    192,
)  # the first layer has four units a mode, and the second two thirds of that
MIXTURES = 12  # random ones of the modes, whose gradients stand for all in each step
VALUE_WEIGHT = 0.3  # beside the derivatives, of which there are far more
DECAY = 0.05  # on the squared weights, if there are only values
# Inputs are scaled by this power of their eigenvalues, and modes by this power of their sizes.
INPUT_POWER, OUTPUT_POWER = 0.25, 0.5
INPUT_NORM = 2.0


def _coordinates(x: Array) -> Map:
    """Standardised, after the logarithm of those inputs that are spread more evenly so."""
    is_logged = 1.0 * np.isin(np.arange(x.shape[1]), evener_in_logs(x))
    steps: tuple[Map, ...] = ()
    if is_logged.any():
        sum_of_both = Program((), (("log", (0,)), ("add", (1, 2))), (3,))
        slopes = np.diag(is_logged), np.diag(1 - is_logged)
        steps = (Formula(sum_of_both, (1 - is_logged, 0.0), slopes, len(is_logged)),)
    return chain(*steps, Scale.standardising(chain(*steps)(x)))


def learned_amounts(amounts: Samples, context: Context) -> Map:
    """From the inputs to the amounts. An error counts alike in any mode, whatever its size."""
    coordinates = _coordinates(amounts.x)
    unit = Scale(amounts.y.mean(axis=0), np.array(1 / np.linalg.norm(amounts.y.std(axis=0))))
    data = transformed(amounts, coordinates, unit)
    (count, inputs), modes, known = data.x.shape, data.y.shape[1], data.complete

    # The mean slope is known from the start, and the rest tells which directions matter.
    sizes, slope, inward = data.y.std(axis=0), np.zeros((inputs, modes)), np.eye(inputs)
    if len(known):
        slope, sizes = (
            data.jac[known].mean(axis=0).T,
            rms(data.jac[known], (0, 2)) * np.sqrt(inputs),
        )
        eigenvalues, directions = principal_directions(data.jac[known])
        inward = directions * (eigenvalues / eigenvalues[0]) ** INPUT_POWER
    inward *= INPUT_NORM / np.linalg.norm(inward)
    outward = Scale(np.zeros(modes), sizes.max() * (sizes / sizes.max()) ** OUTPUT_POWER)

    width = int(np.clip(4 * modes, NARROWEST, WIDEST))
    layers, skip = [inputs, width, 2 * width // 3, modes], np.zeros((inputs, modes))
    network = batch_of([Network.random(layers, "softplus", context.rng, skip=skip)])
    has_slopes = np.isin(np.arange(count), known)[:, None].astype(float)
    rows = (
        data.x,
        data.y - data.x @ slope,
        np.nan_to_num(data.jac - slope.T).swapaxes(0, 1),
        has_slopes,
    )
    training = Training(
        chain(Linear(inward), network, outward),
        partial(_loss, 0.0 if len(known) else DECAY / count),
        rows,
        Schedule(STEPS, LEARNING_RATE, batch_rows=BATCH_ROWS, in_epochs=True),
        context.rng,
        context.device,
        noise=MIXTURES * modes if len(known) else 0,
    )
    trained = member(training.run().steps[1], 0)
    weights, scale = list(trained.weights), outward.factor
    weights[0], weights[-1] = inward @ weights[0], weights[-1] * scale
    biases = (*trained.biases[:-1], trained.biases[-1] * scale)
    whole = Network(tuple(weights), biases, "softplus", inward @ trained.skip * scale + slope)
    return chain(coordinates, whole, unit.inverse())


def _loss(decay: float, model: Chain, *rows: Tensor) -> Tensor:
    """The logarithm of the mean norm of the samples' misfits, so that no hard one rules."""
    x, y, jac, has_slopes, *noise = rows
    xp, (values, pullback), network = functions_for(x), model.linearize(x), model.steps[1]
    squares = VALUE_WEIGHT * (values - y).square().sum(-1)
    if noise:
        mixtures = xp.unflatten(noise[0], (MIXTURES, y.shape[-1]))
        wanted = (mixtures @ jac.swapaxes(0, 1)).swapaxes(0, 1)
        misses = pullback(mixtures.swapaxes(0, 1)[:, None]) - wanted[:, None]
        squares = squares + (has_slopes * misses).square().sum((0, -1)) / MIXTURES
    assert isinstance(network, Network)
    penalty = decay * sum(each.square().sum((1, 2)) for each in network.weights) if decay else 0.0
    return 2 * xp.log(xp.sqrt(squares + 1e-12).mean(-1)) + penalty
