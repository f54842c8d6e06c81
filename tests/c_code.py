"""Compiles an exported model as strictly as gcc can, and calls it."""

import ctypes
import subprocess
from pathlib import Path

import numpy as np

from gradfold.surrogate.export import export

STRICT = ["gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-shared", "-fPIC"]


def compiled(model, name="model", level="-O0"):
    export(model, f"{name}.c")
    subprocess.run([*STRICT, level, f"{name}.c", "-o", f"{name}.so", "-lm"], check=True)
    return ctypes.CDLL(str(Path(f"{name}.so").resolve()))


def assert_c_agrees(model, x, name="model"):
    """With `predict` and `gradient`, relative to each output's size over the points."""
    function, x = compiled(model, name)[name], np.ascontiguousarray(x, dtype=float)
    y, jac = model.predict(x), model.gradient(x)
    ours, slopes, alone = (np.full(each.shape, np.nan) for each in (y, jac, y))
    for rows in zip(x, ours, slopes, alone, strict=True):
        point, value, slope, value_alone = (ctypes.c_void_p(row.ctypes.data) for row in rows)
        function(point, value, slope)
        function(point, value_alone, None)
    assert np.array_equal(alone, ours)
    assert (np.abs(ours - y) <= 1e-9 * np.abs(y).max(axis=0)).all()
    scale = np.ptp(model.span, axis=0)
    assert (
        np.abs(slopes - jac) * scale <= 1e-9 * np.abs(jac * scale).max(axis=(0, 2))[:, None]
    ).all()
