"""A small linear system that is stepped through time, in place of a large one."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from ..arrays import Tensor, functions_for
from .base import Map, Pullback

FROM_MEMORY = 20  # products that one costs if its matrix is a point's own, and so not in the cache


class _Moment(NamedTuple):
    """The start, or a stage. Each array has a row for each point."""

    solved: Tensor
    before: Tensor
    is_halved: bool

    @property
    def state(self) -> Tensor:
        """What the next stage starts from."""
        return (self.solved + self.before) / 2 if self.is_halved else self.solved

    @property
    def ends(self) -> list[Tensor]:
        """Those of a whole step that ends in `state`, at this stage's rate of change."""
        if not self.is_halved:
            return [self.solved, self.before]
        return [self.state, 1.5 * self.before - 0.5 * self.solved]


@dataclass(frozen=True)
class Marching(Map, tag="Marching"):
    """A(θ) w + H(θ) w_before = b(θ) at each stage, with θ = weights(x, that stage's clocks).

    It gives the readings C(θ) (w, w_before) + c(θ) at the start and after each stage, one time
    after the other. Without a readout it gives the states, and has no pullback.

    Attributes:
        clocks: (1 + stages, ·), or None if θ is the same at all times.
        halved: whether each stage goes on from the mean of its two ends.
        is_retuned: whether A and H differ from stage to stage.
        matrices: (θ, N, 2N), with A and H side by side. load, initial: (θ, N).
        readout: (θ, readings, 2N). offset: (θ, readings).
    """

    weights: Map
    clocks: Tensor
    halved: tuple[bool, ...]
    is_retuned: bool
    matrices: Tensor
    load: Tensor
    initial: Tensor
    readout: Tensor = None
    offset: Tensor = None

    @property
    def products(self) -> int:
        """What changes in time is computed anew at each stage."""
        stages, size = len(self.halved), self.load.shape[-1]
        tuning = self.matrices.size + 4 * size**3
        loading = super().products - self.matrices.size
        return int(
            stages * FROM_MEMORY * 2 * size**2
            + tuning * (stages if self.is_retuned else 1)
            + loading * (1 if self.clocks is None else stages)
        )

    def __call__(self, x: Tensor) -> Tensor:
        run = _March(self, x)
        return run.xp.join([run.result(time, each) for time, each in enumerate(run.moments())])

    def linearize(self, x: Tensor) -> tuple[Tensor, Pullback]:
        run = _March(self, x)
        moments = [*run.moments()]
        y = run.xp.join([run.result(time, each) for time, each in enumerate(moments)])
        return y, lambda v: run.pulled_back(moments, v)


class _March:
    """One run from the points x. Times are numbered from 0, the start."""

    def __init__(self, system: Marching, x: Tensor) -> None:
        self._system, self._x, self.xp = system, x, functions_for(x)
        self._weights_at = lru_cache(1)(self._weights)
        self._matrices_at, self._readout_at = (
            lru_cache(1)(self._matrices),
            lru_cache(1)(self._readout),
        )

    def _clock(self, time: int) -> int:
        return 0 if self._system.clocks is None else time

    def _weights(self, time: int) -> tuple[Tensor, Pullback]:
        x, clocks, weights = self._x, self._system.clocks, self._system.weights
        if clocks is None:
            return weights.linearize(x)
        now = self.xp.zeros_like(x[..., :1]) + clocks[time : time + 1]
        return weights.linearize(self.xp.join([x, now]))

    def _theta(self, time: int) -> Tensor:
        return self._weights_at(self._clock(time))[0]

    def _combined(self, terms: Tensor, time: int) -> Tensor:
        return self.xp.unflatten(self._theta(time) @ self.xp.flatten(terms), terms.shape[1:])

    def _matrices(self, time: int) -> tuple[Tensor, Tensor]:
        """A⁻¹ and H. With the inverse, a stage costs two products."""
        xp, size = self.xp, self._system.load.shape[-1]
        operator, history = xp.split(self._combined(self._system.matrices, time), size)
        return xp.solve(operator, xp.zeros_like(operator) + xp.identity(size, operator)), history

    def _step(self, time: int) -> tuple[Tensor, Tensor]:
        return self._matrices_at(time if self._system.is_retuned else 1)

    def _readout(self, time: int) -> Tensor:
        return self._combined(self._system.readout, time)

    def moments(self) -> Iterator[_Moment]:
        state = self._theta(0) @ self._system.initial
        yield _Moment(state, state, False)
        for time, is_halved in enumerate(self._system.halved, start=1):
            inverse, history = self._step(time)
            load = self._theta(time) @ self._system.load - _times(history, state)
            yield (moment := _Moment(_times(inverse, load), state, is_halved))
            state = moment.state

    def result(self, time: int, moment: _Moment) -> Tensor:
        if self._system.readout is None:
            return moment.state
        linear = _times(self._readout_at(self._clock(time)), self.xp.join(moment.ends))
        return linear + self._theta(time) @ self._system.offset

    def pulled_back(self, moments: list[_Moment], v: Tensor) -> Tensor:
        """The adjoint method on the small system. Inside, arrays are (points, covectors, ·)."""
        system, xp, v = self._system, self.xp, v.swapaxes(0, 1)
        count, size = system.offset.shape[-1], system.load.shape[-1]
        by_state: Any = 0.0
        by_theta: Any = 0.0
        by_x: Any = 0.0
        for time, moment in reversed([*enumerate(moments)]):
            seed = v[..., time * count : (time + 1) * count]
            by_theta = by_theta + seed @ self._by_term(system.readout, moment.ends)
            by_theta = by_theta + seed @ system.offset.mT
            now, earlier = xp.split(seed @ self._readout_at(self._clock(time)), size)
            now = now + by_state
            if moment.is_halved:
                now, earlier = (now - earlier) / 2, now / 2 + 1.5 * earlier
            if time:
                inverse, history = self._step(time)
                adjoint = now @ inverse
                forces = self._by_term(system.matrices, [moment.solved, moment.before])
                by_theta = by_theta + adjoint @ system.load.mT - adjoint @ forces
                by_state = earlier - adjoint @ history
            else:
                by_theta = by_theta + (now + earlier) @ system.initial.mT
            if system.clocks is not None or not time:
                by_inputs = self._weights_at(self._clock(time))[1](by_theta.swapaxes(0, 1))
                by_x, by_theta = by_x + by_inputs[..., : self._x.shape[-1]], 0.0
        return by_x

    def _by_term(self, terms: Tensor, ends: list[Tensor]) -> Tensor:
        """(points, rows, θ): each term's product with the two states."""
        return (self.xp.join(ends) @ terms.mT).swapaxes(0, 1).mT


def _times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None])[..., 0]
