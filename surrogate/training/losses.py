"""The Poincaré losses. Gradients are (outputs, …, n, d); a loss is one number for each model."""

from ..arrays import Tensor, functions_for
from ..maps.base import Map, unit_covectors
from ..maps.flow import Flow

# A loss that needs a whole Jacobian costs d² a sample. Past so many inputs, it is estimated from a
# few random mixtures of the Jacobian's rows, drawn anew at each step.
MOST_EXACT_INPUTS, PROBES = 64, 12


def mean_square(vectors: Tensor) -> Tensor:
    """E‖·‖²_F, from (components, …, n, d)."""
    return (vectors * vectors).sum((0, -1)).mean(-1)


def orthonormal(feature_gradients: Tensor) -> list[Tensor]:
    """Gram–Schmidt at every sample: a basis of range(∇gᵀ)."""
    basis: list[Tensor] = []
    for gradient in feature_gradients:
        gradient = project_out(basis, gradient)
        basis.append(gradient * ((gradient * gradient).sum(-1)[..., None] + 1e-24) ** -0.5)
    return basis


def project_out(basis: list[Tensor], vectors: Tensor) -> Tensor:
    """The vectors, less their components along an orthonormal basis."""
    for unit in basis:
        vectors = vectors - (vectors * unit).sum(-1)[..., None] * unit
    return vectors


def input_space_loss(g: Map, x: Tensor, gradients: Tensor) -> Tensor:
    """Equations 9 and 25: E‖∇u − Π∇u‖², where Π projects on the features' gradients."""
    return mean_square(project_out(orthonormal(g.jacobian(x)[1]), gradients))


def signed_input_space_loss(g: Map, x: Tensor, wanted: Tensor) -> Tensor:
    """E‖∇g − ∇h‖², for the gradients ∇h of as many other features."""
    return mean_square(g.jacobian(x)[1] - wanted)


def feature_space_loss(
    flow: Flow, x: Tensor, gradients: Tensor, signed: bool = False
) -> tuple[Tensor, Tensor]:
    """The two parts of equations 18 and 27: E‖(∇φ⁻ᵀ∇u)⊥‖², and KL(φ(X) ‖ N) up to a constant.

    If `signed`, the gradients are those of other features h, and the first is Σⱼ E‖∇φ⁻ᵀ∇hⱼ − eⱼ‖².
    """
    z, log_det, moved = flow.transport(x, gradients)
    divergence = (0.5 * (z * z).sum(-1) - log_det).mean(-1)
    rest = moved - unit_covectors(z)[: flow.features] if signed else moved[..., flow.features :]
    return mean_square(rest), divergence


def with_units(x: Tensor, gradients: Tensor) -> Tensor:
    """The gradients, followed by the unit covectors."""
    return functions_for(x).join([gradients, unit_covectors(x)], 0)


def probe_count(inputs: int) -> int:
    """How many random covectors stand for the unit ones; 0 if there are few of those."""
    return PROBES if inputs > MOST_EXACT_INPUTS else 0


def with_probes(x: Tensor, gradients: Tensor) -> tuple[Tensor, int]:
    """The gradients, then covectors whose squares sum to the identity; and the gradients' count.

    Training appends any random ones to the gradients, anew at each step.
    """
    if probes := probe_count(x.shape[-1]):
        return gradients, len(gradients) - probes
    return with_units(x, gradients), len(gradients)


def level_set_misfit(moved: Tensor, outputs: int, features: int) -> Tensor:
    """Equation 21, from Jᵀ times each gradient, and then each unit covector or probe."""
    along, columns = moved[:outputs, ..., features:], moved[outputs:, ..., features:]
    return mean_square(along / functions_for(moved).sqrt((columns * columns).sum(0)))


def level_set_loss(flow: Flow, x: Tensor, gradients: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Equation 21; its penalty E(det J − 1)²; and the columns' skew, E log(∏‖Jᵢ‖ / det J)."""
    xp, outputs = functions_for(x), len(gradients)
    _, log_det, moved = flow.transport(x, with_units(x, gradients))
    volume_change, columns = ((xp.exp(-log_det) - 1.0) ** 2).mean(-1), moved[outputs:]
    skew = (0.5 * xp.log((columns * columns).sum(0)).sum(-1) + log_det).mean(-1)
    return level_set_misfit(moved, outputs, flow.features), volume_change, skew
