"""Feature maps that are ordinary networks."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from ..arrays import Tensor
from ..maps.base import Map
from ..maps.compose import Linear, chain
from ..maps.network import Activation, Network, Perturbed
from ..training.losses import input_space_loss, level_set_misfit, mean_square, with_probes
from .neural import Descent, JacobianUse


class Additive(Descent):
    """g(x, ξ) = h(x) + ξ for any network h, trained on the input-space loss (proposition 9).

    That loss falls without end as h grows, so h is learned in units of 1 / `noise`.
    Source: Verdière, Prieur and Zahm (2023), equation 24.
    """

    method: Literal["additive"] = "additive"
    hidden: tuple[PositiveInt, ...] = (48, 48)
    activation: Activation = "softplus"
    noise: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.3
    learning_rate: PositiveFloat = 0.01

    def augmentation(self, inputs: int) -> int:
        """How many artificial random inputs ξ the model takes after x."""
        return self.n_features

    def start(self, size: int, rng: np.random.Generator) -> Perturbed:
        """A random model on `size` variables, for training to start from."""
        inputs = size - self.n_features
        network = Network.random([inputs, *self.hidden, self.n_features], self.activation, rng)
        return Perturbed(network, inputs, self.noise)

    def losses(self, model: Map, x: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of each model of a batch, and the weighted penalty to add to it."""
        return input_space_loss(model, x, gradients), 0.0


class Drills(Descent):
    """DRiLLS: the NLL loss on a pair of networks that are only trained to invert each other.

    J is the decoder's Jacobian, and `penalty` weighs E‖x − decoder(encoder(x))‖² / d.
    Source: Teng et al. (2021), as described in the paper's section 3.3.
    """

    method: Literal["drills"] = "drills"
    hidden: tuple[PositiveInt, ...] = (64,)
    coordinates: Literal["gaussian", "standardised"] = "gaussian"
    penalty: NonNegativeFloat = 1.0
    weight_decay: NonNegativeFloat = 0.1
    steps: PositiveInt = 500

    @property
    def jacobian_use(self) -> JacobianUse:
        """The lengths of its columns."""
        return "probed"

    def start(self, size: int, rng: np.random.Generator) -> tuple[Network, ...]:
        """A random model on `size` variables, for training to start from."""
        sizes = [size, *self.hidden, size]
        return tuple(Network.random(sizes, "tanh", rng, skip=np.eye(size)) for _ in range(2))

    def losses(
        self, model: tuple[Network, ...], x: Tensor, gradients: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The loss of each model of a batch, and the weighted penalty to add to it."""
        encoder, decoder = model
        restored, pullback = decoder.linearize(encoder(x))
        covectors, outputs = with_probes(x, gradients)
        # Part of the loss, not a penalty beside it: the first term alone can be driven to zero.
        irreversible = mean_square((restored - x)[None]) / x.shape[-1]
        misfit = level_set_misfit(pullback(covectors), outputs, self.n_features)
        return misfit + self.penalty * irreversible, 0.0

    def feature_map(self, model: tuple[Network, ...], inputs: int) -> Map:
        """The feature map g within a trained model of so many inputs."""
        return chain(model[0], Linear.selecting(range(self.n_features), inputs))
