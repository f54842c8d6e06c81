"""Array types, and the one set operation on rows that meshes need."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.integer[Any]]


def row_keys(rows: Indices) -> NDArray[np.void]:
    """One sortable key a row, equal for rows that hold the same numbers in any order."""
    ordered = np.ascontiguousarray(np.sort(rows, axis=1), dtype=">i8")
    return ordered.view(f"V{8 * rows.shape[1]}").ravel()
