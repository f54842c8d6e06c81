"""C files and FMUs: names, ranges and statuses. The contract tests have each method's numbers."""

import ctypes
import shutil
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import fmpy
import numpy as np
import pytest
from c_code import STRICT, assert_c_agrees, compiled
from fmpy.fmi1 import FMICallException
from fmpy.validation import validate_fmu
from numpy.testing import assert_allclose
from support import cli

from gradfold import surrogate as gs
from gradfold.surrogate.export import c_file, export
from gradfold.surrogate.maps.compose import Chain, Join, Linear, chain

NAMES = ['a "*/ ??/ \\ <&>', "größe %s%n"]
UNITS = {NAMES[0]: "W/m²K", "y": '°C"'}


@pytest.fixture(scope="module")
def model():
    law = gs.Uniform([1, -1], [2, 1])
    x = law.sample(20)
    y = np.column_stack([np.exp(x @ [0.5, 0.3]), x @ [0.5, 0.3]])
    jac = np.stack([np.outer(y[:, 0], [0.5, 0.3]), np.tile([0.5, 0.3], (20, 1))], axis=1)
    samples = gs.Samples(x, y, jac, NAMES, ["y", "extrapolate"])
    return gs.fit(samples, gs.ActiveSubspace(), inputs=law).labelled(units=UNITS)


def test_the_c_file_holds_names_units_and_ranges_as_text(model):
    library = compiled(model, "part")
    names, units = (
        (ctypes.c_char_p * 2).in_dll(library, f"part_input_{n}") for n in ("names", "units")
    )
    assert [name.decode() for name in names] == NAMES and units[0].decode() == "W/m²K"
    assert_allclose((ctypes.c_double * 2).in_dll(library, "part_high"), [2, 1])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("m.txt", ".onnx, .c or .fmu"),
        ("m", ".onnx, .c or .fmu"),
        ("exp.c", "model_exp.c"),
        ("2d.fmu", "model_2d.fmu"),
    ],
)
def test_a_name_that_cannot_serve_is_refused(model, name, message):
    model.save("model.npz")
    assert message in cli("export", "model.npz", "--out", name, fails=True)
    assert not Path(name).exists()


def test_without_a_compiler_there_is_no_fmu(model, monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    with pytest.raises(ValueError, match="needs a C compiler"):
        export(model, "m.fmu")


@pytest.mark.parametrize("mode", ["CoSimulation", "ModelExchange"])
def test_fmpy_validates_and_simulates_the_fmu(model, mode):
    model.save("model.npz")
    cli("export", "model.npz", "--out", "my part.FMU")
    assert validate_fmu("my part.FMU") == []
    first, _, y, *_ = fmpy.read_model_description("my part.FMU").modelVariables
    assert (first.name, first.unit, y.unit) == (NAMES[0], "W/m²K", '°C"')
    assert (float(first.min), float(first.max)) == pytest.approx((1, 2))

    def simulated(last, **start_values):
        ramp = np.array([(0, 1.1, -0.5), (1, last, 0.5)], [(n, float) for n in ("time", *NAMES)])
        options = {"fmi_type": mode, "input": ramp, "start_values": start_values}
        return fmpy.simulate_fmu(
            "my part.FMU", output=[*NAMES, "y"], output_interval=0.25, **options
        )

    result = simulated(1.9)
    assert np.ptp(result[NAMES[0]]) > 0.5
    assert_allclose(
        result["y"], model.predict(np.column_stack([result[n] for n in NAMES]))[:, 0], 1e-9
    )
    with pytest.raises(FMICallException):
        simulated(3.0)
    assert simulated(3.0, extrapolate_=True)[NAMES[0]].max() > 2


def test_the_fmu_has_directional_derivatives_and_sources_that_compile(model):
    export(model, "m.fmu")
    zipfile.ZipFile("m.fmu").extractall("m")
    subprocess.run([*STRICT, "m/sources/fmu.c", "-o", "again.so", "-lm"], check=True)
    assert ctypes.CDLL("./again.so").m_fmi2DoStep

    unit = fmpy.instantiate_fmu(str(Path("m").resolve()), fmpy.read_model_description("m.fmu"))
    unit.setReal([0, 1], [1.3, 0.2])
    saved = unit.getFMUstate()
    unit.setReal([0], [1.9])
    unit.setFMUstate(saved)
    changes = unit.getDirectionalDerivative([3, 2], [1, 0], [2.0, -1.0])
    assert_allclose(changes, model.gradient([1.3, 0.2])[0, ::-1] @ [-1, 2], 1e-9)
    with pytest.raises(FMICallException):
        unit.setReal([2], [0.0])


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_a_large_model_compiles_as_cpp_and_keeps_its_name(model, monkeypatch):
    monkeypatch.setattr(c_file, "MOST_ON_STACK", 0)
    export(model, "part.c")
    subprocess.run(["g++", *STRICT[2:], "-x", "c++", "part.c", "-o", "part.so"], check=True)
    assert ctypes.CDLL("./part.so").part


def test_a_product_over_nothing_compiles_without_warnings(model):
    nothing = chain(Linear(np.zeros((2, 0))), Linear(np.zeros((0, 2))))
    whole = chain(Join((Chain(), nothing)), Linear(np.eye(4, 2)), model.feature_map)
    assert_c_agrees(replace(model, feature_map=whole), model.law.sample(3))
