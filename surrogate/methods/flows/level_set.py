"""Nonlinear level-set learning, which the paper compares its flows with."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveInt

from ...arrays import Tensor
from ...maps.flow import Flow
from ...training.losses import level_set_loss
from ..neural import JacobianUse
from .shape import FlowMethod


class LevelSet(FlowMethod):
    """Nonlinear level-set learning (NLL): E Σᵢ₌ₘ₊₁ (Jᵢ·∇u / ‖Jᵢ‖)² + `penalty` · E(det J − 1)².

    Jᵢ are the columns of J = ∇φ⁻¹. The loss also vanishes if they all turn parallel, which
    `skew_penalty` · E log(∏‖Jᵢ‖ / det J) prevents.
    Source: Zhang et al. (2019), as the paper's equation 21.
    """

    method: Literal["nll"] = "nll"
    penalty: NonNegativeFloat = 1e-3
    skew_penalty: NonNegativeFloat = 1e-2
    weight_decay: NonNegativeFloat = 0.1
    steps: PositiveInt = 500

    @property
    def jacobian_use(self) -> JacobianUse:
        """The lengths of its columns. Probes would raise the error by half."""
        return "exact"

    def losses(self, model: Flow, x: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of each model of a batch, and the weighted penalty to add to it."""
        loss, volume_change, skew = level_set_loss(model, x, gradients)
        return loss, self.penalty * volume_change + self.skew_penalty * skew
