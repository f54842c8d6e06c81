"""The motions that cost an elastic body no energy."""

from itertools import combinations

import numpy as np

from .arrays import Array


def rigid_modes(points: Array) -> Array:
    """Translations and rotations at these points: (3 or 6, points × dimension)."""
    dimension = points.shape[1]
    modes = [np.broadcast_to(axis, points.shape) for axis in np.eye(dimension)]
    for i, j in combinations(range(dimension), 2):
        rotation = np.zeros_like(points)
        rotation[:, i], rotation[:, j] = -points[:, j], points[:, i]
        modes.append(rotation)
    return np.reshape(modes, (len(modes), points.size))
