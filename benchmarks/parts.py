"""What shapes and histories cost, and how the two showcases do. Run it on an idle machine."""

import tempfile
import tomllib
from pathlib import Path

import meshio
import numpy as np
from common import (
    FRESH_SEEDS,
    best_time,
    bundled,
    gradfold,
    header,
    row,
    run_parts,
    timed,
    write_case,
)
from meshes import grid, ticks
from plain_dolfinx import PlainModel
from speed import seconds_a_solve
from threadpoolctl import threadpool_limits

from gradfold import surrogate as gs
from gradfold.cases.generation.simulator import Simulator
from gradfold.cases.spec.loading import BUNDLED, locate, parse_case
from gradfold.cases.store.folder import RunFolder
from gradfold.cases.store.metrics import Metrics
from gradfold.pde.adjoint.loop import TimeLoop

DECISION = ("--minimise", "mass", "--reliability", 0.999)
WAVES = 10  # shape inputs
WAVY = {
    "heat": {
        "regions": {"all": {"conductivity": 1.0, "source": 1.0}},
        "boundaries": {
            "bottom": {"temperature": 0.0},
            "top": {"convection": {"coefficient": 2.0, "ambient": 0.0}},
        },
    },
    "elasticity": {
        "regions": {"all": {"young": 1.0, "poisson": 0.3}},
        "boundaries": {"top": {"pressure": 1.0}},
    },
}


def wavy_plate(kind, dimension, cells, folder):
    """A square or a cube whose top is a sum of waves, each with its height as an input."""

    def side(*place):
        return {0.0: "bottom", 1.0: "top"}.get(place[-1])

    mesh = grid([ticks([0, 1], cells)] * dimension, lambda *_: "body", side, dimension == 2)
    meshio.gmsh.write(f"{folder}/plate.msh", mesh, "2.2")
    lift = " + ".join(f"a{k} * cos({k} * pi * x)" for k in range(WAVES))
    problem = {"kind": kind, "mesh": "plate.msh", **WAVY[kind]}
    problem["shape"] = {"top": [0.0] * (dimension - 1) + [lift], "bottom": [0.0] * dimension}
    output = {"mean": "top"}
    if kind == "elasticity":
        problem["boundaries"] = problem["boundaries"] | {
            "bottom": {"displacement": [0.0] * dimension}
        }
        problem |= {"plane": "stress"} if dimension == 2 else {}
        output["component"] = "xyz"[dimension - 1]
    law = {"law": "uniform", "low": -0.002, "high": 0.002}
    inputs = {f"a{k}": law for k in range(WAVES)}
    return parse_case(
        {"problem": problem, "inputs": inputs, "outputs": {"y": output}}, Path(folder)
    )


@threadpool_limits.wrap(1)
def shapes():
    header("10 shape inputs", "unknowns", "plain dolfinx (ms)", "gradfold (ms)", "ratio")
    sizes = [("heat", 2, 48), ("heat", 2, 192), ("heat", 3, 20)]
    for kind, dimension, cells in [*sizes, ("elasticity", 2, 48), ("elasticity", 3, 6)]:
        with tempfile.TemporaryDirectory() as folder:
            case = wavy_plate(kind, dimension, cells, folder)
            simulator, plain = Simulator(case), PlainModel(Simulator(case).model.problem)
        ours, x = simulator.model, case.law.sample(300)[:, simulator.columns]
        for a, b in zip(ours.evaluate(x[:1]), plain.evaluate(x[:1]), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-7 * np.abs(b).max())
        slow, fast = (1e3 * seconds_a_solve(model, x) for model in (plain, ours))
        row(f"{kind}, {dimension}D", f"{ours.unknowns:,}", slow, fast, slow / fast)


def with_history(name, times, **problem):
    """A bundled case whose first output is read at so many times, one after each step."""
    document = tomllib.loads(locate(name).read_text())
    document["problem"] |= problem
    document["problem"]["time"] |= {"steps": times}
    output = next(iter(document["outputs"].values()))
    output.pop("at_most", None)
    document["outputs"] = {"y": output | {"times": "all"}}
    return parse_case(document, BUNDLED)


def forward_run(model, x):
    """The steps of one solve, with no output read and no derivative."""
    equations = model._fastest
    with equations.borrowed():
        run = TimeLoop(equations, x)
        for _ in run.march(run.first, range(len(equations.stages))):
            pass


@threadpool_limits.wrap(1)
def histories():
    header("a history at 100 times", "d", "path", "forward run (ms)", "with gradients", "runs")
    glowing = {
        "convection": {"coefficient": "h", "ambient": "bath"},
        "radiation": {"emissivity": 0.1, "ambient": "bath"},
    }
    cases = {
        "quench": with_history("quench", 100),
        "quench, with radiation": with_history(
            "quench", 100, boundaries={"bath": glowing}, temperature_unit="celsius"
        ),
        "chip-package": with_history("chip-package", 100),
    }
    for name, case in cases.items():
        simulator = Simulator(case)
        model, x = simulator.model, case.law.sample(1)[0, simulator.columns]
        model.evaluate(x)
        forward, whole = 1e3 * best_time(forward_run, model, x), 1e3 * best_time(model.evaluate, x)
        row(name, len(x), model.path, forward, whole, whole / forward)


def training():
    header("times of quench's centre, 60 solves", "training (s)", "worst error, % of spread")
    for times in (3, 5, 300):
        case = with_history("quench", 300)
        simulator, read = Simulator(case), np.linspace(299, 99, times).round().astype(int)

        def solved(count, seed, case=case, simulator=simulator, read=read):
            x = case.law.sample(count, seed)
            y, jac = map(np.array, zip(*map(simulator.evaluate, x), strict=True))
            return gs.Samples(x, y, jac).outputs(range(300) if len(read) == 300 else read)

        train, test = solved(60, FRESH_SEEDS[0]), solved(60, FRESH_SEEDS[1])
        gs.fit(train.outputs([0])[:20], gs.CouplingFlow(steps=2))  # loads torch
        model, seconds = timed(gs.fit, train, inputs=case.law)
        row(times, seconds, gs.error_of_spread(test.y, model.predict(test.x)).max())


def showcases():
    header(
        "case",
        "seed",
        "whole run (s)",
        "error of each output, % of spread",
        "expected",
        "optimise (s)",
    )
    for name in ("chip-package", "hot-bracket"):
        test = bundled(name).test(300)
        for seed in FRESH_SEEDS[2:4]:  # the first two prompted a change to the bracket
            with tempfile.TemporaryDirectory() as folder:
                gradfold("init", name, folder)
                case = write_case(folder, f"seed = {seed}\n{locate(name).read_text()}")
                run = Path(folder, "run")
                seconds = timed(gradfold, "run", case, "--out", run)[1]
                model = gs.load(run / "models" / f"{Metrics.read(RunFolder(run)).best}.npz")
                deciding = timed(gradfold, "optimise", run, "--case", case, *DECISION)[1]
            errors = gs.error_of_spread(test.y, model.predict(test.x))
            listed = (
                ", ".join(f"{e:.2g}" for e in each)
                for each in (errors, model.expected_error_of_spread)
            )
            row(name, seed, seconds, *listed, deciding)


if __name__ == "__main__":
    run_parts([shapes, histories, training, showcases])
