"""Fields whose modes' amounts are learned, from their values and their derivatives."""

from functools import cached_property

import numpy as np

from ..arrays import Array
from ..data.laws import Law, Uniform
from ..data.samples import Samples
from ..evaluation import evaluate
from ..fitting import fit
from ..maps.base import Map
from ..maps.compose import Join
from ..methods.base import Method
from ..reduced.full_model import Limits, RichModel
from ..reduced.interpolated import Reduction
from ..reduced.snapshots import Snapshots
from ..settings import Context
from .model import FieldModel
from .modes import Modes
from .statistics import with_errors

MOST_MODES = 24  # for a method, to which each is one more output
SAMPLES_A_MODE = 4  # with values alone, later modes would describe these samples and no others


class FieldLearner:
    """Each way to learn gives a model with its errors, on the solves that all of them leave out."""

    def __init__(
        self,
        samples: Samples,
        inputs: Law | None,
        simulator: RichModel,
        context: Context,
        modes: Modes | None,
        derivatives: bool,
    ) -> None:
        self._inputs, self._simulator, self._context = inputs, simulator, context
        self._snapshots = snapshots = Snapshots.of(simulator, samples, for_basis=False)
        self._seen, self._held_out = snapshots.split()
        self._x, self._derivatives = snapshots.samples.x[self._seen], derivatives
        self._modes = modes or Modes.among(self._with_tangents, simulator)

    @cached_property
    def _with_tangents(self) -> Snapshots:
        """They take solves, which a network on given modes has no use for."""
        snapshots = self._snapshots
        return snapshots.with_tangents(self._simulator) if self._derivatives else snapshots

    @cached_property
    def _amounts(self) -> Samples:
        (mean, readers, *_), x = self._modes, self._x
        y = np.empty((len(x), len(readers)))
        jac = np.full((*y.shape, x.shape[1]), np.nan)
        for i, state in enumerate(self._snapshots.states(self._seen)):
            y[i] = readers @ (state - mean)
            slopes = (
                self._simulator.state_slopes(x[i], state, readers) if self._derivatives else None
            )
            jac[i] = np.nan if slopes is None else slopes
        return Samples(x, y, jac)

    @property
    def _data(self) -> str:
        return "values and derivatives" if len(self._amounts.complete) else "values"

    def _judged(self, amplitudes: Map, modes: Array, mean: Array, note: str) -> FieldModel:
        simulator, held_out = self._simulator, self._held_out
        assert simulator.nodes is not None
        field = FieldModel.on(simulator, amplitudes, modes, note, mean)
        true = map(simulator.nodes.values, self._snapshots.states(held_out))
        return with_errors(field, self._snapshots.samples.x[held_out], true)

    def by_network(self) -> FieldModel:
        """All the modes at once."""
        from .network import learned_amounts

        note = (
            f"a neural network for {len(self._modes.readers)} modes, trained on their {self._data}"
        )
        amplitudes = learned_amounts(self._amounts, self._context)
        return self._judged(amplitudes, self._modes.shapes, self._modes.mean, note)

    def by_correction(self, limits: Limits) -> FieldModel:
        """One Newton step from the mean solution is a linear problem, which can be projected.

        The network then learns only what that step leaves.
        """
        from .network import learned_amounts

        (mean, readers, *_), x = self._modes, self._x
        problem, law = (
            self._simulator.linear_equations(about=mean),
            self._inputs or Uniform(*self._snapshots.samples.span),
        )
        step = Reduction(problem, self._with_tangents, law, *limits).smallest()
        read = readers @ step.basis

        def amounts(amplitudes: Map, part: Array) -> Array:
            """(points, modes, 1 + inputs): values, then derivatives."""
            values, pullback = amplitudes.linearize(part)
            slopes = pullback(np.repeat(read[:, None], len(part), axis=1)).swapaxes(0, 1)
            return np.dstack([values @ read.T - readers @ mean, slopes])

        known = np.vstack(
            [
                evaluate(step.amplitudes, part, amounts)
                for part in np.array_split(x, 1 + len(x) // 32)
            ]
        )
        left = Samples(x, self._amounts.y - known[..., 0], self._amounts.jac - known[..., 1:])
        amplitudes = Join((step.amplitudes, learned_amounts(left, self._context)))
        note = (
            "the equations, linearised about the mean solution and projected, and a neural network "
            f"for what that leaves, trained on {self._data}"
        )
        return self._judged(
            amplitudes, np.vstack([step.basis.T, self._modes.shapes]), 0 * mean, note
        )

    def by_method(self, method: Method) -> FieldModel:
        """The leading modes as the outputs of any method. The default one tries the resolvent."""
        amounts, context = self._amounts, self._context
        most = (
            MOST_MODES if len(amounts.complete) else min(MOST_MODES, len(amounts) // SAMPLES_A_MODE)
        )
        amounts = amounts.outputs(range(count := int(np.clip(amounts.y.shape[1], 1, max(most, 1)))))
        seed = int(context.rng.integers(2**62))
        learned = fit(
            amounts,
            method,
            inputs=self._inputs,
            seed=seed,
            device=context.device,
            check_gradients=False,
        )
        note = f"the method {method.method} for {count} modes, trained on their {self._data}"
        return self._judged(learned.whole, self._modes.shapes[:count], self._modes.mean, note)
