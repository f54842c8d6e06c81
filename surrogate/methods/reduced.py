"""The reduced basis, as a method."""

from typing import Literal

from pydantic import Field, PositiveFloat

from ..data.laws import Law
from ..data.samples import Samples
from ..maps import marching  # noqa: F401  (so that a model file may hold one)
from ..model import Surrogate
from ..reduced.full_model import FullModel, Limits
from ..settings import Context
from .base import GreedySearch, Method, Needs

MEGABYTES = 100.0
UNREACHABLE = 1e-300  # a tolerance that makes the basis keep every vector


class ReducedBasis(Method):
    """Galerkin projection of the equations on the solves' own states and adjoints.

    Fit it by `fit(samples, ReducedBasis(), inputs=law, simulator=model)`. The equations and the
    outputs must be linear in the state. The surrogate predicts fields too.

    The basis is the smallest whose relative error on held-out solves is under `tolerance`, with at
    most `max_size` vectors. A steady problem's holds the adjoints too, so the outputs' error is the
    product of the primal and the dual one. If it is also affine in its inputs, that error has a
    bound. Any other operator is interpolated by fixed terms, which take at most `megabytes`.
    """

    method: Literal["reduced-basis"] = "reduced-basis"
    coordinates: Literal["standardised"] = "standardised"
    tolerance: PositiveFloat = 1e-5
    max_size: int = Field(default=400, ge=1, le=1000)
    megabytes: PositiveFloat = Field(default=MEGABYTES, exclude_if=lambda size: size == MEGABYTES)

    needs = Needs.VALUES | Needs.STATES | Needs.MATRICES

    @property
    def limits(self) -> Limits:
        """The three settings."""
        return Limits(self.tolerance, self.max_size, self.megabytes)

    def build(
        self, samples: Samples, inputs: Law | None, simulator: FullModel, context: Context
    ) -> Surrogate:
        """Projects the simulator's equations on its solutions at the samples."""
        from ..reduced.basis import reduced_basis  # predicting needs no sparse solver

        return reduced_basis(samples, inputs, simulator, self.method, self.limits)

    def greedy_search(self) -> GreedySearch:
        """With every state in the basis, the bound shows what no solve has covered."""
        return GreedySearch(self.model_copy(update={"tolerance": UNREACHABLE}), self.tolerance)
