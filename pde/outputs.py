"""The outputs that are not plain forms."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import ufl
    from dolfinx import fem

    from .arrays import Indices


@dataclass(frozen=True)
class PointValue:
    """One component of the state at a point, which must lie in the body or on its boundary."""

    point: Sequence[float]
    component: int = 0


@dataclass(frozen=True)
class Maximum:
    """The greatest value of a scalar expression, over `cells` or the whole mesh.

    The expression must be smooth within each cell, and may jump between cells, as a stress does.
    The gradient is that of the expression at the peak's place. Where two places tie, the maximum
    has a kink, and the gradient is that of the place in the cell that comes first in the mesh.
    """

    expression: ufl.core.expr.Expr
    cells: Indices | None = None


@dataclass(frozen=True)
class SmoothMax:
    """A differentiable maximum of a scalar expression e, over `cells` or the whole mesh.

    With c the mean of e and v = max(e − c, 0), it is c + ∫vᵖ⁺¹ / ∫vᵖ. That lies under the true
    maximum, far under if the peak is narrow. It rises with `power`, and follows any change of
    e's unit or zero.
    """

    expression: ufl.core.expr.Expr
    cells: Indices | None = None
    power: float = 32.0


@dataclass(frozen=True, eq=False)
class Vibration:
    """Free vibration: Kφ = ω²Mφ, for two symmetric bilinear forms, with φ = 0 where `bcs` hold."""

    stiffness: ufl.Form
    mass: ufl.Form
    bcs: Sequence[fem.DirichletBC] = ()


@dataclass(frozen=True)
class Frequency:
    """The natural frequency ω/2π with this number, counted from the lowest, which is 1.

    Where two modes have the same frequency, each gets the mean of their gradients.
    """

    vibration: Vibration
    number: int = 1


@dataclass(frozen=True)
class History:
    """An output at these times, at "all" the steps, or its "max" over them.

    Each time makes an output, NAME@TIME. Between two steps the value is interpolated.
    `with_start` says that the output has a meaning in the initial state, as a temperature has and
    a flow has not. The time 0 may then be listed, and counts towards the "max".
    """

    output: ufl.Form | PointValue | Maximum | SmoothMax | Frequency
    times: Sequence[float] | Literal["all", "max"]
    with_start: bool = False


type AnyOutput = ufl.Form | PointValue | Maximum | SmoothMax | Frequency | History
