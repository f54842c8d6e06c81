"""Applies a map to many points, in bounded memory and on every core."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

from .arrays import Array, Tensor
from .limits import require_memory
from .maps.base import Map

CHUNK_ROWS = 256  # keeps a chunk's intermediate arrays in cache
GPU_CHUNK_ROWS = 16_384
THREADS_FROM = 8192
KEPT_BYTES = 30 * 2**20  # under the 32 MiB up to which glibc adapts

# glibc gives freed arrays back to the system, so each chunk would fault its pages in anew. Once a
# block has been freed, it keeps the smaller ones: see M_MMAP_THRESHOLD in mallopt(3).
np.empty(KEPT_BYTES, dtype=np.uint8)


def evaluate(
    function: Map,
    x: Array,
    how: Callable[[Any, Tensor], Tensor] = lambda function, x: function(x),
    device: str = "cpu",
) -> Array:
    """`how(function, rows)` over all of x, in bounded memory, and on every core if x is long."""
    size, apply = CHUNK_ROWS, partial(how, function)
    if device != "cpu":
        from .training.devices import run_on

        size, apply = GPU_CHUNK_ROWS, run_on(device, function, how)
    first: Array = apply(x[:size])
    if len(x) <= size:
        return first
    require_memory(len(x) * first[0].size, "the result", "Ask for fewer points at a time.")
    result = np.empty((len(x), *first.shape[1:]))
    result[:size] = first

    def fill(starts: range) -> None:
        for start in starts:
            result[start : start + size] = apply(x[start : start + size])

    starts = range(size, len(x), size)
    if len(x) < THREADS_FROM or device != "cpu":
        fill(starts)
        return result
    from threadpoolctl import ThreadpoolController

    libraries = ThreadpoolController()  # to find them takes milliseconds
    limit = partial(libraries.limit, limits=1)
    # As many threads as BLAS may use, which is how users and schedulers state their limit.
    workers = max((each["num_threads"] for each in libraries.info()), default=os.cpu_count() or 1)
    with limit(), ThreadPoolExecutor(workers, initializer=limit) as pool:
        list(pool.map(fill, (starts[i::workers] for i in range(workers))))
    return result
