"""Features of the inputs themselves: the paper's section 5.2."""

from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeFloat, field_validator

from ..arrays import Array, Tensor
from ..data.samples import Samples
from ..maps.compose import Linear, chain
from ..maps.flow import Flow, InverseFlow
from ..profiles import FOLDS
from ..settings import Context
from ..training.losses import feature_space_loss, mean_square, with_probes
from ..trust.doubts import CommitteeMember
from .base import Features, Fit, Needs
from .flows import FlowMethod
from .neural import JacobianUse


class Autoencoder(FlowMethod):
    """Learns g for u(x) = x. Fit it to `Samples(x, x)`; then `encode` and `decode`.

    With the feature-space loss the decoder is the conditional mean E[x | g], fitted as a profile.
    With zero padding it is φ⁻¹(z, 0), trained on E‖x − φ⁻¹(g(x), 0)‖² (equation 29).
    Source: Verdière, Prieur and Zahm (2023), section 5.2.
    """

    method: Literal["autoencoder"] = "autoencoder"
    loss: Literal["feature-space", "zero-padding"] = "feature-space"
    penalty: NonNegativeFloat = 1e-2
    coordinates: Literal["gaussian", "standardised"] = "standardised"
    augment: Literal[0] = 0

    needs = Needs.VALUES

    @field_validator("loss", mode="before")
    @classmethod
    def _not_in_input_space(cls, loss: Any) -> Any:
        if loss == "input-space":
            raise ValueError(
                "for u(x) = x the input-space loss is d − m whatever g is, so it cannot train an "
                'autoencoder. Use "feature-space" or "zero-padding"'
            )
        return loss

    @property
    def jacobian_use(self) -> JacobianUse:
        """For u(x) = x, the gradients are the unit covectors."""
        return "probed" if self.loss == "feature-space" else "none"

    def gradients(self, data: Samples) -> Array:
        """None but those, which `losses` adds."""
        return np.empty((0, *data.x.shape))

    def losses(self, model: Flow, x: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of each model of a batch, and the weighted penalty to add to it."""
        if self.loss == "zero-padding":
            return mean_square((InverseFlow(model)(model(x)) - x)[None]), 0.0
        loss, divergence = feature_space_loss(
            model, x, with_probes(x, gradients)[0] / x.shape[-1] ** 0.5
        )
        return loss, self.penalty * divergence / x.shape[-1]

    def train(
        self, datasets: list[Samples], marginals: Array | None, context: Context
    ) -> list[Fit]:
        """One fit for each standardised dataset."""
        if self.loss == "feature-space":
            return super().train(datasets, marginals, context)
        return [self._zero_padded(data, context) for data in datasets]

    def _zero_padded(self, data: Samples, context: Context) -> Fit:
        inputs = data.x.shape[1]
        # Declared laws standardise x and the data standardise y, so they may differ by a scaling.
        lifted = np.column_stack([data.x, np.ones(len(data))])
        rescaling = np.linalg.lstsq(lifted, data.y)[0]
        same = data.y.shape == data.x.shape and np.allclose(lifted @ rescaling, data.y, atol=1e-6)
        if not same or not self.n_features < inputs:
            raise ValueError(
                "zero padding decodes to the inputs: it expects Samples(x, x), "
                "and fewer features than inputs."
            )
        seen = data.folds(FOLDS, context.rng) != 0
        whole, partial = (
            features.map for features in self.learn_all([data, data[seen]], None, context)
        )
        assert isinstance(whole, Flow) and isinstance(partial, Flow)
        rescale = Linear(rescaling[:-1], rescaling[-1])
        other = chain(partial, InverseFlow(partial), rescale)
        held_out = np.where(seen[:, None], np.nan, other(data.x))
        return Fit(
            Features(whole),
            chain(InverseFlow(whole), rescale),
            held_out,
            committee=(CommitteeMember(other),),
        )
