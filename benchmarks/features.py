"""Every feature's time and peak memory, at its usual size and at ten times that.

Memory is the most that the process, with its children, held above what it started with.
It is read from Linux's /proc.
"""

import ctypes
import re
import tempfile
import threading
from contextlib import chdir, suppress
from functools import partial
from pathlib import Path

import meshes
import meshio
import numpy as np
import psutil
from common import gradfold, header, row, run_parts, timed

from gradfold import surrogate as gs
from gradfold.cases.generation.simulator import Simulator
from gradfold.cases.spec.loading import parse_case
from gradfold.cases.tables.importing import imported
from gradfold.pde.mesh.reading import read_mesh
from gradfold.surrogate.export import export


def measured(function, *arguments):
    """The result, and its cost as text."""
    me, done = psutil.Process(), threading.Event()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier work freed would hide the use
    Path("/proc/self/clear_refs").write_text("5")  # resets the kernel's record of the peak
    sizes = [me.memory_info().rss]

    def watch():
        while not done.wait(0.05):
            with suppress(psutil.Error):
                sizes.append(sum(p.memory_info().rss for p in [me, *me.children(recursive=True)]))

    (watcher := threading.Thread(target=watch)).start()
    try:
        result, seconds = timed(function, *arguments)
    finally:
        done.set()
        watcher.join()
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])
    return result, f"{float(f'{seconds:.2g}'):g} s, {(max(peak, *sizes) - sizes[0]) / 1e6:.0f} MB"


def samples(count=200, inputs=10, outputs=1, at=None):
    """A sum of three waves, for each output."""
    rng = np.random.default_rng(0)
    x, directions = (
        rng.uniform(-1, 1, (count, inputs)),
        rng.normal(size=(outputs, 3, inputs)) * 2 / np.sqrt(inputs),
    )
    x = x if at is None else at
    phases = np.einsum("nd,qkd->nqk", x, directions) + 1
    return gs.Samples(
        x, np.sin(phases).sum(axis=2), np.einsum("nqk,qkd->nqd", np.cos(phases), directions)
    )


SIZES = {
    "n = 200, d = 10": {},
    "10× samples": {"count": 2000},
    "10× inputs": {"inputs": 100},
    "10× outputs": {"outputs": 10},
}
METHODS = [
    gs.Auto,
    gs.ActiveSubspace,
    gs.PolynomialFeatures,
    gs.Eigen,
    gs.Tree,
    gs.CouplingFlow,
    gs.LevelSet,
    gs.Drills,
    gs.Additive,
    gs.Joint,
    gs.Autoencoder,
    gs.Resolvent,
]


def methods():
    gs.fit(samples(20), gs.Joint(steps=2))  # loads torch
    header("fit", *SIZES, "predict 10⁵", "gradient 10⁵")
    x = samples(100_000).x
    for method in (kind() for kind in METHODS):
        models, costs = zip(
            *(measured(gs.fit, samples(**size), method) for size in SIZES.values()), strict=True
        )
        row(
            method.method,
            *costs,
            measured(models[0].predict, x)[1],
            measured(models[0].gradient, x)[1],
        )


def problems():
    heat = {"kind": "heat", "boundaries": {"left": {"temperature": 0.0}}}
    kinds = {
        "heat, affine": heat | {"regions": {"all": {"conductivity": "p", "source": 1.0}}},
        "heat, random field": heat
        | {"regions": {"all": {"conductivity": {"field": "p", "length": 0.3}, "source": 1.0}}},
        "heat, nonlinear": heat
        | {"regions": {"all": {"conductivity": {"value": "p", "slope": 1.0}, "source": 1.0}}},
        "heat, 20 steps": heat
        | {
            "regions": {"all": {"conductivity": "p", "capacity": 1.0}},
            "time": {"end": 1.0, "steps": 20, "initial": 1.0},
        },
        "elasticity": {
            "kind": "elasticity",
            "plane": "stress",
            "degree": 1,
            "boundaries": {"left": {"displacement": [0.0, 0.0]}},
            "regions": {"all": {"young": 1.0, "poisson": "p", "body_force": [0.0, 1.0]}},
        },
    }
    for cells in (50, 158):
        meshio.gmsh.write(f"{cells}.msh", meshes.square(cells), "2.2")
    header("problem", "set-up, 2,601 nodes", "10 solves", "set-up, 25,281 nodes", "10 solves")
    for name, problem in kinds.items():
        output = {"compliance": True} if name == "elasticity" else {"mean": "all"}
        law = {"law": "uniform", "low": 0.2, "high": 0.4, "size": 50 if "field" in name else 1}
        costs = []
        for cells in (50, 50, 158):  # the first compiles the forms
            document = {
                "problem": problem | {"mesh": f"{cells}.msh", "groups": {"left": {"x": 0.0}}},
                "inputs": {"p": law},
                "outputs": {"y": output},
            }
            case = parse_case(document, Path())

            def set_up(case=case):
                (model := Simulator(case).model).evaluate(case.law.sample(1))
                return model

            model, cost = measured(set_up)
            costs += [cost, measured(model.evaluate, case.law.sample(10))[1]]
        row(name, *costs[2:])


def write_table(name, data, separator=",", decimal="."):
    names = [*data.input_names, "y", *(f"dy/d{name}" for name in data.input_names)]
    np.savetxt(
        name,
        np.hstack([data.x, data.y, data.jac[:, 0]]),
        "%.10g",
        separator,
        header=separator.join(names),
        comments="",
    )
    Path(name).write_text(Path(name).read_text().replace(".", decimal))


def importers():
    header("reader", "10,000 rows or cells", "100,000")
    costs = {}
    for count in (10_000, 100_000):
        data, mesh = samples(count), meshes.square(int(np.sqrt(count / 2)))
        data.save("runs.npz")
        write_table("runs.csv", data)
        write_table("decimal-commas.csv", data, ";", ",")
        for name in ("runs.npz", "runs.csv", "decimal-commas.csv"):
            costs.setdefault(name, []).append(
                measured(imported, parse_case({"data": {"file": name}}, Path()))[1]
            )
        meshio.gmsh.write("mesh.msh", mesh, "2.2", binary=False)
        others = [
            f"mesh.{ending}" for ending in ("vtu", "vtk", "xdmf", "inp", "med", "bdf", "mesh")
        ]
        for name in others:
            meshio.write(name, meshio.Mesh(mesh.points, mesh.cells))
        for name in ("mesh.msh", *others):
            costs.setdefault(name, []).append(measured(read_mesh, Path(name))[1])
    for name, both in costs.items():
        row(name, *both)


def answers():
    header("answer", "Python, d = 10", "command", "Python, d = 100", "command")
    costs = {}
    for inputs in (10, 100):
        model = gs.fit(samples(inputs=inputs), gs.Auto(effort="quick"))
        model = model.labelled(roles=dict.fromkeys(model.input_names[:3], "design"))
        model.save("model.npz")
        write_table("points.csv", points := samples(10_000, inputs))
        high, rare = np.quantile(points.y, [0.9, 1.0]).round(2)
        questions = {
            "predict": (
                partial(model.predict, points.x, extrapolate=True),
                ["points.csv", "--out", f"y{inputs}.csv"],
            ),
            "sensitivity": (partial(gs.shapley_effects, model), []),
            "uncertainty": (partial(gs.propagate, model, {"y": high}), ["--limit", f"y>{high}"]),
            "uncertainty, of a rare event": (
                partial(gs.propagate, model, {"y": rare}),
                ["--limit", f"y>{rare}"],
            ),
            "optimise, with a reliability": (
                partial(gs.optimise, model, "y", constraints={"y": (-1.5, None)}),
                ["--minimise", "y", "--where", "y>=-1.5"],
            ),
            "calibrate, with noise": (
                partial(gs.calibrate, model, {"y": 1}, noise={"y": 0.05}),
                ["--measured", "y=1", "--noise", "0.05"],
            ),
            "calibrate, without": (partial(gs.calibrate, model, {"y": 1}), ["--measured", "y=1"]),
            "suggest": (partial(gs.suggest, model, 20), []),
        } | {
            f"export, as {ending}": (
                partial(export, model, f"direct.{ending}"),
                ["--out", f"model.{ending}"],
            )
            for ending in ("onnx", "c", "fmu")
        }
        for name, (function, options) in questions.items():
            command = name.split(",")[0], "model.npz", *options
            costs.setdefault(name, []).extend(
                [measured(function)[1], measured(gradfold, *command)[1]]
            )
    for name, each in costs.items():
        row(name, *each)


def awkward_tables():
    """What the error estimate and a table's own law add, on data that need them."""
    header("at quick effort", "200 rows", "2,000 rows")
    costs = {}
    for count in (200, 2000):
        x, quick = samples(count).x, gs.Auto(effort="quick")
        dependent = samples(count, at=x + 0.8 * np.roll(x, 1, axis=1) ** 2)
        model, cost = measured(gs.fit, dependent, quick)
        costs.setdefault("fit, dependent inputs", []).append(cost)
        costs.setdefault("their Shapley effects", []).append(measured(gs.shapley_effects, model)[1])
        levels = samples(count, at=np.hstack([x[:, :5].round(), x[:, 5:]]))
        costs.setdefault("fit, three levels", []).append(measured(gs.fit, levels, quick)[1])
    for name, both in costs.items():
        row(name, *both)


def commands():
    header("command", "usual", "10× samples")
    costs = {}
    for count in (200, 2000):
        write_table(f"{count}.csv", samples(count))
        text = (
            f'problem = {{ kind = "thermal-block" }}\n'
            f'inputs.k = {{ law = "uniform", low = 1, high = 9, size = 16 }}\n'
            f"samples = {{ train = {count}, test = {10 * count} }}"
        )
        Path(f"block{count}.toml").write_text(text)
        for arguments in (
            ["train", f"{count}.csv"],
            *([name, f"block{count}.toml"] for name in ("check", "solve", "generate", "status")),
        ):
            costs.setdefault(arguments[0], []).append(measured(gradfold, *arguments)[1])
    for name, both in costs.items():
        row(name, *both)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        run_parts([methods, problems, importers, answers, awkward_tables, commands])
