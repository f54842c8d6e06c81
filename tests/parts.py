"""Cases on a mesh called part.msh, with their inputs given by their values."""

import numpy as np
from mapped_meshes import mapped_mesh
from numpy.testing import assert_allclose
from support import simulator_of

ON_TWO_RANKS = ("-n", 2, "--ranks-per-solve", 2)
BORE = 'shape.u0 = ["(a - 1) * x", "(a - 1) * y"]\n'


def bar(length=1.0, cells=8, order=1):
    mapped_mesh("part.msh", lambda u, v: (length * u, v), (cells, 2), order)


def assert_gradients(simulator, x):
    """Central differences along each input, whose error is of second order, converge to them."""
    y, jac = simulator.evaluate(x := np.array(x, dtype=float))
    for i, step in enumerate(np.diag(1e-5 * x)):
        change = (simulator.evaluate(x + step)[0] - simulator.evaluate(x - step)[0]) / 2
        assert_allclose(
            jac[:, i] * step[i] / (1e-5 * np.abs(y)), change / (1e-5 * np.abs(y)), 1e-5, 1e-5
        )
    return y, jac


def case(kind, problem, outputs, **inputs):
    """Each input ranges over 5 % either way."""
    ranges = {name: sorted([0.95 * value, 1.05 * value]) for name, value in inputs.items()}
    laws = [f'{n} = {{ law = "uniform", low = {a}, high = {b} }}' for n, (a, b) in ranges.items()]
    lines = ["[problem]", f'kind = "{kind}"', 'mesh = "part.msh"', problem, "[outputs]", outputs]
    return "\n".join([*lines, "[inputs]", *laws])


def solved(kind, problem, outputs, **inputs):
    """The outputs and their gradients."""
    x = np.array([*inputs.values()], dtype=float)
    return simulator_of(case(kind, problem, outputs, **inputs)).evaluate(x)
