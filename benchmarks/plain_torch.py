"""The baseline for training: the paper's protocol (its section 7), in plain eager torch."""

from copy import deepcopy

import numpy as np
import torch
from scipy import stats
from torch import nn


class Flow(nn.Module):
    def __init__(self, size, layers):
        super().__init__()
        self.half = half = size // 2

        def shallow():
            return nn.Sequential(
                nn.Linear(half, half), nn.Sigmoid(), nn.Linear(half, size - half, bias=False)
            )

        self.scales = nn.ModuleList(shallow() for _ in range(layers))
        self.shifts = nn.ModuleList(shallow() for _ in range(layers))

    def forward(self, z):
        for s, t in zip(self.scales, self.shifts, strict=True):
            a, b = z[:, : self.half], z[:, self.half :]
            z = torch.cat([b * s(a).exp() + t(a), a], dim=1)
        return z[:, :1]


def adam(model, loss, steps):
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(steps):
        optimiser.zero_grad()
        (value := loss(model)).backward()
        optimiser.step()
        if value < 1e-8:
            break
    return value.item()


def fit_as_published(samples, law, augment=4, layers=4, seed=0):
    """Returns the function that predicts."""
    torch.manual_seed(seed)

    def gaussian(x):
        return stats.norm.ppf(np.clip(law.cdf(x), 1e-9, 1 - 1e-9))

    def augmented(x):
        return torch.cat(
            [torch.tensor(gaussian(x), dtype=torch.float32), torch.randn(len(x), augment)], dim=1
        )

    slopes = samples.jac[:, 0] * stats.norm.pdf(gaussian(samples.x)) * np.ptp(law.bounds, axis=0)
    z = augmented(samples.x).requires_grad_()
    gradient = torch.tensor(np.pad(slopes, [(0, 0), (0, augment)]), dtype=torch.float32)
    y = torch.tensor(samples.y, dtype=torch.float32)

    def poincare(flow):
        (normal,) = torch.autograd.grad(flow(z).sum(), z, create_graph=True)
        return (
            gradient.square().sum(1) - (gradient * normal).sum(1).square() / normal.square().sum(1)
        ).mean()

    starts = [Flow(z.shape[1], layers) for _ in range(8)]
    flow = deepcopy(min(starts, key=lambda start: adam(start, poincare, 300)))
    adam(flow, poincare, 3000)

    features = flow(z).detach()
    middle, spread = features.mean(), features.std()
    hidden = [layer for size in (1, 50, 50) for layer in (nn.Linear(size, 50), nn.Sigmoid())]
    profile = nn.Sequential(*hidden, nn.Linear(50, 1))
    adam(profile, lambda f: (f((features - middle) / spread) - y).square().mean(), 5000)
    return lambda x: profile((flow(augmented(x)) - middle) / spread).detach().numpy()
