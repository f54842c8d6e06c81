"""Expressions in case files."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mapped_meshes import mapped_mesh
from numpy.testing import assert_allclose
from parts import case
from pytest import approx
from support import samples_of, simulator_of, write

from gradfold import cases
from gradfold import surrogate as gs
from gradfold.cases.tables.measurements import read_measurements
from gradfold.pde.expressions.names import Names
from gradfold.pde.expressions.numbers import value_of

NAMES = Names({"a": 1, "b": 1, "lambda": 1}, {"held": 3.0}, 2, has_time=False)
KNOWN = {("input", "a"): 0.7, ("input", "b"): 1.3, ("input", "lambda"): 2.0}


def joined(parts):
    return st.tuples(parts, st.sampled_from("+-*"), parts).map(" ".join)


POLYNOMIALS = st.recursive(
    st.sampled_from(["a", "b", "held", "2", "-b", "a**2", "b / 4"]),
    lambda parts: joined(parts) | parts.map("-({})".format) | parts.map("({})**2".format),
    max_leaves=6,
)


@given(POLYNOMIALS)
def test_values_agree_with_pythons_arithmetic(text):
    tree, truth = NAMES.tree(text, "key"), eval(text, {"a": 0.7, "b": 1.3, "held": 3})
    assert value_of(tree, KNOWN) == approx(truth)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-a^2 + 2^-1^2", 0.5 - 0.49),
        ("lambda * (a < 1 < b) + (b <= a)", 2),
        ("max(a, b) * abs(-a) - min(a, b)", 0.21),
        (
            "atan2(a, -b) + erf(a) * log10(b)",
            math.atan2(0.7, -1.3) + math.erf(0.7) * math.log10(1.3),
        ),
        ("1.5E+1 / .5e1 * mod(7, held) * cos(pi * a)", 3 * math.cos(0.7 * math.pi)),
    ],
)
def test_functions_and_their_complex_steps(text, value):
    tree = NAMES.tree(text, "key")
    up, down, stepped = (
        value_of(tree, KNOWN | {("input", "a"): 0.7 + h}) for h in (1e-6, -1e-6, 1e-30j)
    )
    assert value_of(tree, KNOWN) == approx(value)
    assert np.imag(stepped) * 1e30 == approx((up - down) / 2e-6, abs=1e-7)


@pytest.mark.parametrize(
    ("text", "words", "place"),
    [
        ("2 * lamda", "no input 'lamda'.*lambda", "lamda"),
        ("a + b / (held - 3)", "divides by zero", "b / (held - 3)"),
        ("a * sqrt(-1)", "no finite value", "sqrt(-1)"),
        ("1 + __import__('os')", "no function '__import__'", "__import__"),
        ("a.real", "expected an operator", "."),
        ("2 a", "expected an operator", "a"),
        ("1,5", "expected an operator", ","),
        ("max(a)", "takes 2", "max(a)"),
        ("a * t", "no `time`", "t"),
        ("2 * (x < a)", "cannot move a jump", "x < a"),
        ("(" * 50 + "a", "nested", "("),
    ],
)
def test_an_error_points_at_its_place(text, words, place):
    with pytest.raises(ValueError, match=f"^key: .*{words}") as caught:
        NAMES.tree(text, "key")
    shown, marks = str(caught.value).splitlines()[1:]
    assert shown[marks.index("^") : len(marks)] == place


def wall(conductivity):
    mapped_mesh("part.msh", lambda u, v: (u, v), (4, 1), order=1)
    problem = f"""
        regions = {{ low.conductivity = "{conductivity}", high.conductivity = "k" }}
        boundaries = {{ u0.flux = "2 * q + 1", u1.temperature = "ambient + q^2 * k" }}
        """
    return case("heat", problem, "T.mean = 'u0'", k=2, q=3) + "\nambient = 25\n"


@pytest.mark.parametrize(
    ("conductivity", "words"),
    [
        ("1 + 0.01 / (k - 2.01)", r"divides by zero somewhere.*\n.*\n {8}\^{17}$"),
        ("k - 2", r"at k = 1\.9, low.conductivity is -0\.1"),
        ("k * (x - 0.2)", "low.conductivity is -0.1"),
    ],
)
def test_ranges_that_break_an_expression_are_refused(conductivity, words):
    with pytest.raises(ValueError, match=words):
        simulator_of(wall(conductivity))


def test_polynomials_keep_the_affine_path_and_the_reduced_basis():
    text = (
        wall("k^2 * q")
        + 'samples = { train = 10, test = 0 }\nsurrogates.basis.method = "reduced-basis"'
    )
    head, tail = text.split("samples =")
    model = cases.run(write("wall.toml", f"samples ={tail}\n{head}")).model()
    k, q = 2.05, 2.9
    exact = 25 + q**2 * k + (2 * q + 1) * (0.5 / k + 0.5 / (k**2 * q))
    assert model.input_names == ("k", "q") and model.predict([k, q]).item() == approx(exact)
    assert simulator_of(wall("exp(k)")).model.path != "general"


def test_a_history_is_one_curve_in_a_table_of_measurements(tmp_path):
    write("m.csv", "Time,T,T_noise\n0.5,3,0.1\n2,4,0.1\n")
    measured, noise = read_measurements(tmp_path / "m.csv", ["k"], ["T@0.5", "T@1", "T@2"])
    assert {name: np.nanmax(own) for name, own in measured.items()} == {"T@0.5": 3, "T@2": 4}
    assert noise.keys() == measured.keys()
    with pytest.raises(ValueError, match=r"line 2 .* not at 0\.5"):
        read_measurements(tmp_path / "m.csv", ["k"], ["T@1", "T@2"])


def test_a_long_history_is_learned_from_a_few_of_its_times():
    def cooling(x):
        return x[:, :1] * np.exp(-x[:, 1:] * np.linspace(0.1, 2, 300))

    law = gs.Uniform(1, 2, dim=2)
    model, test = (
        gs.fit(samples_of(cooling, law, 30), gs.Auto(effort="quick"), inputs=law),
        law.sample(200, 1),
    )
    assert "It learned 5 of the outputs" in model.notes[-1]
    assert_allclose(model.predict(test), cooling(test), atol=0.01)
