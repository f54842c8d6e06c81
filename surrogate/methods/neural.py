"""Feature maps that are trained by gradient descent on a Poincaré loss."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveInt

from ..arrays import Array, Tensor, functions_for
from ..data.samples import Samples
from ..maps.base import Map, batch_of, learned_arrays, member
from ..settings import Context, Trained
from ..training.losses import probe_count
from .base import Features, TwoStep, unit_gradients

if TYPE_CHECKING:
    from ..training.optimiser import Training

# From a batch of models, x and gradients, to each model's loss and the penalty to add to it.
Losses = Callable[[Any, Tensor, Tensor], tuple[Tensor, Tensor]]

type JacobianUse = Literal["none", "exact", "probed"]


def squared_weights(model: Any) -> Tensor:
    """For each model of a batch."""
    arrays = learned_arrays(model)
    xp = functions_for(arrays[0])
    flat = xp.join([xp.flatten(array) for array in arrays])
    return (flat * flat).sum(-1)


def stacked(
    datasets: list[Samples], gradients_of: Callable[[Samples], Array]
) -> tuple[Array, Array]:
    """x (sets, n, d) and gradients (…, sets, n, d). A shorter set repeats its first rows."""
    count = max(map(len, datasets))
    chosen = [(data, np.arange(count) % len(data)) for data in datasets]
    x = np.stack([data.x[rows] for data, rows in chosen])
    return x, np.stack([gradients_of(data)[:, rows] for data, rows in chosen], axis=1)


class Descent(TwoStep, Trained):
    """All starts, on all training sets, run as one batch.

    With several `starts`, each takes `start_steps`, and the best then takes `steps`. Few samples
    leave more false minima and make starts cheap, so the default is 800 / samples, from 1 to 8.
    `weight_decay` is over the number of samples, beside the logarithm of the loss.
    """

    starts: PositiveInt | None = None
    start_steps: PositiveInt = 100
    weight_decay: NonNegativeFloat = 0.0

    @property
    def jacobian_use(self) -> JacobianUse:
        """Whether the loss takes the model's whole Jacobian, and if so whether `with_probes`."""
        return "none"

    def augmentation(self, inputs: int) -> int:
        """How many artificial random inputs ξ the model takes after x."""
        return 0

    def start(self, size: int, rng: np.random.Generator) -> Any:
        """A random model on `size` variables."""
        raise NotImplementedError

    def losses(self, model: Any, x: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """The Poincaré loss, and the weighted penalty to add to it."""
        raise NotImplementedError

    def feature_map(self, model: Any, inputs: int) -> Map:
        """The feature map g within a trained model of so many inputs."""
        assert isinstance(model, Map)
        return model

    def gradients(self, data: Samples) -> Array:
        """The ∇u that the loss takes: (outputs, n, inputs)."""
        return unit_gradients(data)

    def usual_starts(self, samples: int) -> int:
        """How many starts there are on each training set, where `starts` does not say."""
        return min(8, max(1, 800 // samples))

    def prepared(self, models: Any, datasets: list[Samples], starts: int, context: Context) -> Any:
        """What becomes of the random models, `starts` for each dataset, before they train."""
        return models

    def learn_all(
        self, datasets: list[Samples], marginals: Array | None, context: Context
    ) -> list[Features]:
        """The feature map of each standardised dataset."""
        x, gradients = stacked(datasets, self.gradients)
        sets, count, inputs = x.shape
        k, starts = self.augmentation(inputs), self.starts or self.usual_starts(count)

        models = batch_of([self.start(inputs + k, context.rng) for _ in range(sets * starts)])
        models = self.prepared(models, datasets, starts, context)
        if starts > 1:
            rows = x.repeat(starts, axis=0), gradients.repeat(starts, axis=1)
            trial = self.descent(self.losses, models, *rows, context, self.start_steps)
            models = trial.run()
            best = trial.losses().reshape(sets, starts).argmin(axis=1)
            models = member(models, best + starts * np.arange(sets))
        models = self.descent(self.losses, models, x, gradients, context, self.steps).run()
        return [Features(self.feature_map(member(models, i), inputs), k) for i in range(sets)]

    def descent(
        self, losses: Losses, models: Any, x: Array, gradients: Array, context: Context, steps: int
    ) -> Training:
        """A run on these losses, not yet started. It appends ξ to x, and zeros to the gradients."""
        count, inputs = x.shape[-2:]
        k = self.augmentation(inputs)
        size = inputs + k
        probes = probe_count(size) if self.jacobian_use == "probed" else 0

        def objective(model: Any, x: Tensor, gradients: Tensor, *noise: Tensor) -> Tensor:
            xp = functions_for(x)
            if k:
                x = xp.join([x, noise[0][:, :k].expand(*x.shape[:-1], k)])
            if probes:
                signs = xp.unflatten(noise[0][:, k:], (probes, size)).sign().swapaxes(0, 1)
                gradients = xp.join([gradients, signs[:, None] / probes**0.5 + xp.zeros_like(x)], 0)
            loss, penalty = losses(model, x, gradients)
            if self.optimiser == "adam":
                total = loss + penalty
            else:  # the same direction, at a size that does not fade as the loss falls
                total = xp.log(loss + 1e-12) + penalty / (loss.detach() + 1e-12)
            if self.weight_decay:
                total = total + self.weight_decay / count * squared_weights(model)
            return total

        rows = x, np.pad(gradients, [(0, 0)] * 3 + [(0, k)])
        is_whole = self.jacobian_use != "none"
        covectors = (probes or size) if is_whole else max(len(gradients), self.n_features)
        return self.training(
            models, objective, rows, context, k + probes * size, steps, size * covectors
        )
