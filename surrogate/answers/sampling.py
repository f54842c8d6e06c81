"""Where the next solves would help most."""

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Array
from ..calibration import nearest_distance
from ..model import Surrogate

CANDIDATES_A_POINT = 20


def suggest(
    model: Surrogate, count: int, *, known: ArrayLike | None = None, seed: int = 0
) -> Array:
    """`count` new points, (count, d). `known` lists any that were tried since the fit.

    Candidates are drawn from the input laws, so they lie where errors count. The surrogate's
    error is largest where it is steep and far from data: take the worst, and repeat.
    """
    if not 1 <= count <= 10_000:
        raise ValueError(f"count is {count}, expected 1 to 10,000.")
    assert model.calibration is not None
    anchors = model.calibration.anchors
    if known is not None:
        anchors = np.vstack([anchors, model.input_map(model.checked(known, extrapolate=True))])
    candidates = model.law.sample(
        CANDIDATES_A_POINT * max(count, 10), (seed, len(anchors)), "random"
    )
    points = model.input_map(candidates)
    steepness = np.hypot(1, model.steepness(candidates) / model.calibration.slope_floor)
    # Outputs count by how wrong they are.
    weight = np.linalg.norm(steepness * (model.expected_error + 1e-300), axis=1)
    distance = np.concatenate(
        [nearest_distance(part, anchors) for part in np.array_split(points, 1 + len(points) // 256)]
    )
    chosen = []
    for _ in range(count):
        chosen.append(int(np.argmax(weight * distance**2)))
        distance = np.minimum(distance, np.linalg.norm(points - points[chosen[-1]], axis=1))
    return np.asarray(candidates[chosen])
