"""The one training loop. Starts, folds and training sets run through it as one batch."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch

from ..arrays import Array, Tensor
from ..maps.base import learned_arrays, with_learned
from .devices import on_device, to_numpy, torch_device
from .threads import one_thread

Objective = Callable[..., Tensor]

FEWEST_BATCH_ROWS, MOST_BATCH_ROWS = 32, 1024
BATCH_NUMBERS = 2**18  # in one of a model's intermediate arrays
THREADS_FROM_ROWS, THREADS_FROM_NUMBERS = 6000, 400_000  # over all the models of a batch
REFRESH_EVERY = 20
WARM_UP_STEPS = 3  # on a side stream, before a CUDA graph can be captured
MOMENTUM, MEMORY = 0.95, 0.99


class _Soap:
    """Adam in the eigenbasis of Shampoo's preconditioner (Vyas et al.), for a stack of matrices.

    With the optimiser "adam" it is plain Adam.
    """

    def __init__(self, weights: Tensor, schedule: Schedule) -> None:
        rotate = schedule.optimiser == "soap"
        self.weights = weights
        self.decays = (MOMENTUM, schedule.memory) if rotate else (0.9, 0.999)
        self.mean, self.square = torch.zeros_like(weights), torch.zeros_like(weights)
        # Side 0 acts on rows and side 1 on columns. A long side costs more than it gives.
        self.sides = [
            s
            for s, size in enumerate(weights.shape[1:])
            if rotate and 1 < size <= schedule.longest_side
        ]
        eyes = {s: torch.eye(weights.shape[1 + s], device=weights.device) for s in self.sides}
        self.bases = {s: eye.repeat(len(weights), 1, 1) for s, eye in eyes.items()}
        self.grams = {s: torch.zeros_like(basis) for s, basis in self.bases.items()}

    def _rotated(self, matrices: Tensor, back: bool = False) -> Tensor:
        for side, basis in self.bases.items():
            basis = basis.mT if back != (side == 0) else basis
            matrices = basis @ matrices if side == 0 else matrices @ basis
        return matrices

    def step(self, gradient: Tensor, rate: Tensor) -> None:
        for side, gram in self.grams.items():
            left = gradient if side == 0 else gradient.mT
            gram.baddbmm_(left, left.mT, beta=0.95, alpha=0.05)
        gradient = self._rotated(gradient)
        self.mean.lerp_(gradient, 1 - self.decays[0])
        self.square.lerp_(gradient * gradient, 1 - self.decays[1])
        update = self._rotated(self.mean / self.square.sqrt().add_(1e-10), back=True)
        self.weights.addcmul_(update, rate, value=-1)

    def refresh(self, first: bool) -> None:
        """Move the bases on by one QR step, carrying Adam's moments along."""
        mean = self._rotated(self.mean, back=True)
        for side, gram in self.grams.items():
            scale = gram.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-30
            gram = gram / scale + 1e-6 * torch.eye(gram.shape[1], device=gram.device)
            if first:
                basis = torch.linalg.eigh(gram.double())[1].flip(2)
            else:
                moved = gram @ self.bases[side]
                order = (
                    (self.bases[side] * moved).sum(1).argsort(dim=1, descending=True, stable=True)
                )
                basis = torch.linalg.qr(moved.take_along_dim(order[:, None], 2))[0]
                along = order[:, :, None] if side == 0 else order[:, None]
                self.square.copy_(self.square.take_along_dim(along, 1 + side))
            self.bases[side].copy_(basis)
        self.mean.copy_(self._rotated(mean))


@dataclass(frozen=True)
class Schedule:
    """How many steps a training takes, at what learning rate, and by which optimiser."""

    steps: int
    learning_rate: float
    optimiser: Literal["soap", "adam"] = "soap"
    memory: float = MEMORY  # of SOAP's squared gradients
    longest_side: int = 256  # of a matrix, for SOAP to precondition it
    batch_rows: int | None = None  # by default, as many as stay in cache
    in_epochs: bool = False  # every row is drawn before any is drawn again, which leaves less noise

    def rate(self, step: int) -> float:
        """SOAP warms up, then falls to zero over the second half. Adam is constant."""
        if self.optimiser == "adam":
            return self.learning_rate
        return self.learning_rate * min(1.0, (step + 1) / 20, 2 * (1 - step / self.steps))


class Training:
    """Minimises `objective(model, *rows)`, which gives one loss for each model of a batch.

    Every learned array of `model` is (batch, rows, columns). Each of `rows` has its samples
    along axis −2; large sets are drawn in minibatches, which are smaller if the objective carries
    many numbers for each sample (`row_size`). With `noise` = k, the objective also gets a fresh
    standard normal (samples, k) at each step.
    """

    def __init__(
        self,
        model: Any,
        objective: Objective,
        rows: Sequence[Array],
        schedule: Schedule,
        rng: np.random.Generator,
        device: str = "cpu",
        noise: int = 0,
        row_size: int = 1,
    ) -> None:
        self._device = torch_device(device)
        self._objective, self._schedule, self._row_size = objective, schedule, row_size
        self._model = on_device(model, self._device, torch.float32)
        self._random = torch.Generator(self._device).manual_seed(int(rng.integers(2**62)))
        self.rows: list[Tensor] = list(on_device(tuple(rows), self._device, torch.float32))
        count = rows[0].shape[-2]
        most = int(np.clip(BATCH_NUMBERS // row_size, FEWEST_BATCH_ROWS, MOST_BATCH_ROWS))
        most = schedule.batch_rows or most
        self._batch = self.rows if count <= most else [r[..., :most, :].clone() for r in self.rows]
        self._noise = [self.rows[0].new_zeros(min(count, most), noise)] if noise else []
        self._rate = self.rows[0].new_zeros(())
        self._waiting = self.rows[0].new_zeros(0, dtype=torch.long)  # the rest of an epoch

        # Arrays of one shape are optimised as one tensor: the cost is in the number of operations.
        arrays = learned_arrays(self._model)
        self._size = len(arrays[0])
        self._groups: dict[Any, list[int]] = defaultdict(list)
        for position, array in enumerate(arrays):
            self._groups[array.shape].append(position)
        self._stacks: list[Tensor] = [
            torch.cat([arrays[i] for i in group]).requires_grad_()
            for group in self._groups.values()
        ]
        self._steppers = [_Soap(stack.detach(), schedule) for stack in self._stacks]
        self._graph: Any = None

    def _current(self) -> Any:
        placed = {
            position: array
            for group, stack in zip(self._groups.values(), self._stacks, strict=True)
            for position, array in zip(
                group, stack.split(self._size) if len(group) > 1 else [stack], strict=True
            )
        }
        return with_learned(self._model, (placed[i] for i in range(len(placed))))

    def _losses(self) -> Tensor:
        return self._objective(self._current(), *self._batch, *self._noise)

    def _step(self) -> None:
        gradients = torch.autograd.grad(self._losses().sum(), self._stacks, materialize_grads=True)
        for stepper, gradient in zip(self._steppers, gradients, strict=True):
            stepper.step(gradient.nan_to_num(0.0, 0.0, 0.0).clamp_(-1e6, 1e6), self._rate)

    def _draw(self) -> None:
        for noise in self._noise:
            noise.normal_(generator=self._random)
        if self._batch is not self.rows:
            chosen = self._next_rows()
            for rows, batch in zip(self.rows, self._batch, strict=True):
                torch.index_select(rows, -2, chosen, out=batch)

    def _next_rows(self) -> Tensor:
        count, size = self.rows[0].shape[-2], self._batch[0].shape[-2]
        if not self._schedule.in_epochs:
            return torch.randint(count, (size,), generator=self._random, device=self._device)
        if len(self._waiting) < size:
            epoch = torch.randperm(count, generator=self._random, device=self._device)
            self._waiting = torch.cat([self._waiting, epoch])
        chosen, self._waiting = self._waiting[:size], self._waiting[size:]
        return chosen

    def run(self) -> Any:
        """Returns the trained batch of models, in numpy."""
        momentum, memory = self._steppers[0].decays
        rows = self._size * self._batch[0].shape[-2]
        small = rows < THREADS_FROM_ROWS and rows * self._row_size < THREADS_FROM_NUMBERS
        with torch.enable_grad(), one_thread() if small else nullcontext():
            for step in range(self._schedule.steps):
                self._draw()
                bias = np.sqrt(1 - memory ** (step + 1)) / (1 - momentum ** (step + 1))
                self._rate.fill_(self._schedule.rate(step) * bias)
                self._advance(step)
                if step % REFRESH_EVERY == 0:
                    for stepper in self._steppers:
                        stepper.refresh(first=step == 0)
        return to_numpy(self._current())

    def _advance(self, step: int) -> None:
        """On a GPU, a step is hundreds of tiny kernels: record them once, then replay."""
        if self._device.type != "cuda":
            self._step()
            return
        # Capture and replay use the current device, and by default a stream of the first one.
        with torch.cuda.device(self._device):
            if step == 0:
                self._stream = torch.cuda.Stream(self._device)  # type: ignore[no-untyped-call]
            if step < WARM_UP_STEPS:
                self._stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self._stream):
                    self._step()
                torch.cuda.current_stream().wait_stream(self._stream)
                return
            if self._graph is None:
                self._graph = torch.cuda.CUDAGraph()
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._step()
            self._graph.replay()

    def losses(self) -> Array:
        """Of each model now; infinite where it has diverged."""
        with torch.no_grad():
            return np.asarray(np.nan_to_num(self._losses().cpu().numpy(), nan=np.inf))
