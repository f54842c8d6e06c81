"""Reduced models beyond the affine steady case, and whole fields. Run it on an idle machine."""

import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import meshes
import meshio
import numpy as np
import psutil
from common import FRESH_SEEDS, TEST_SEED, best_time, header, row, run_parts, timed, write_case
from field_peers import SIZES
from field_problems import MODES, reaction
from speed import darcy_on, seconds_a_solve
from threadpoolctl import threadpool_limits

from gradfold import surrogate as gs
from gradfold.cases.generation.simulator import Simulator
from gradfold.cases.spec.loading import BUNDLED, locate, parse_case
from gradfold.pde import AdjointModel
from gradfold.surrogate.fields.learning import FieldLearner
from gradfold.surrogate.toolkit import Context, field_errors

NORMAL = gs.Normal(dim=MODES)
SENSORS = [[0.3, 0.6], [0.7, 0.2], [0.5, 0.9]]


def bundled_with(name, outputs):
    document = tomllib.loads(locate(name).read_text()) | {"outputs": outputs, "surrogates": {}}
    case = parse_case(document, BUNDLED)
    return case.law, Simulator(case)


def solved(model, x):
    """The samples, and each solution at the nodes."""
    solutions = [model.solve(point) for point in x]
    y, jac = [s.values for s in solutions], [s.jacobian for s in solutions]
    return gs.Samples(x, y, jac), [model.nodes.values(s.state) for s in solutions]


def state_error(field, x, true):
    return field_errors(field, x, true)[field.state_parts[0][0]].of_spread


def accuracy():
    header(
        "case",
        "solves",
        "seed",
        "model",
        "RL2 %",
        "expected",
        "field, % of spread",
        "expected",
        "fit (s)",
    )
    cases = [
        ("darcy", 300, {"discharge": {"heat_flow": "outlet"}}),
        ("quench", 30, {"centre": {"point": [0.5, 0.5], "times": "all"}}),
    ]
    for name, count, outputs in cases:
        law, simulator = bundled_with(name, outputs)
        model, order = simulator.model, simulator.columns
        test, true = solved(model, law.sample(500, TEST_SEED, "random")[:, order])
        for seed in FRESH_SEEDS[:2]:
            x = law.sample(count, seed)[:, order]
            own = law if (order == np.arange(len(order))).all() else None
            reduced, seconds = timed(
                gs.fit,
                gs.Samples(x, *model.evaluate(x)),
                gs.ReducedBasis(),
                inputs=own,
                simulator=model,
            )
            field, error = (
                reduced.extra(gs.FieldModel),
                gs.errors(test.y, reduced.values(test.x)).rl2,
            )
            of_field = state_error(field, test.x, true), field.expected[0][1]
            row(
                name,
                count,
                seed,
                reduced.notes[0],
                error.max(),
                reduced.expected_error.max(),
                *of_field,
                seconds,
            )


def speed():
    header(
        "darcy, 192²",
        "RL2 %",
        "full solve (ms)",
        "one point (ms)",
        "ratio",
        "one of 1,000 (ms)",
        "ratio",
    )
    model, x = darcy_on(192), NORMAL.sample(200, FRESH_SEEDS[0])
    test = NORMAL.sample(100, TEST_SEED, "random")
    reduced = gs.fit(
        gs.Samples(x, *model.evaluate(x)),
        gs.ReducedBasis(megabytes=25),
        inputs=NORMAL,
        simulator=model,
    )
    with threadpool_limits(1):
        full = 1e3 * seconds_a_solve(model, test)
        one = 10 * best_time(lambda: [reduced.predict(point) for point in test])
        many = best_time(reduced.predict, np.tile(test, (10, 1)))
    error = gs.errors(model.evaluate(test)[0], reduced.predict(test)).rl2[0]
    row(reduced.notes[0], error, full, one, full / one, many, full / many)


def sensors():
    header("darcy's sensors, 300 solves", "RL2 % of each")
    law, simulator = bundled_with("darcy", {f"p{i}": {"point": p} for i, p in enumerate(SENSORS)})
    model = simulator.model
    train, _ = solved(model, law.sample(300, FRESH_SEEDS[0]))
    test, _ = solved(model, law.sample(500, TEST_SEED, "random"))
    own = gs.fit(train, inputs=law)
    field = gs.with_field(own, train, model).extra(gs.FieldModel)
    learned = FieldLearner(train, law, model, Context(np.random.default_rng(0), "cpu"), None, True)
    readers = [gauge.read_states()[1][0] for gauge in model.general.gauges]

    def at_sensors(field):
        return field(test.x).reshape(len(test), -1)[:, model.nodes.places] @ np.transpose(readers)

    for name, predicted in {
        "their own surrogates": own.values(test.x),
        "the default field": at_sensors(field),
        "a network's field": at_sensors(learned.by_network()),
    }.items():
        row(name, ", ".join(f"{e:.2g}" for e in gs.errors(test.y, predicted).rl2))


def reaction_points():
    return NORMAL.sample(max(SIZES), FRESH_SEEDS[0], "random"), NORMAL.sample(
        200, TEST_SEED, "random"
    )


def data():
    """For field_peers.py: the solutions and the modes of m, on a square grid."""
    model, (x, test) = AdjointModel(reaction()), reaction_points()
    places = model.general.space.tabulate_dof_coordinates().round(9)
    order, side = np.lexsort((places[:, 1], places[:, 0])), int(np.sqrt(len(places)))
    u, true = (
        np.array([model.solve(p).state[order].reshape(side, side) for p in each], dtype="f4")
        for each in (x, test)
    )
    modes = model.problem.parameters["m"].modes[order].T
    np.savez("reaction.npz", x=x, x_test=test, u=u, u_test=true, modes=modes)


def nonlinear():
    header(
        "solves",
        "field, % of spread",
        "expected",
        "by the network alone",
        "by values alone",
        "fit (s)",
    )
    model, (x, test) = AdjointModel(reaction()), reaction_points()
    (_, true), state = solved(model, test), model.solve(x[0]).state
    for count in (100, 300):
        samples, _ = solved(model, x[:count])
        plain = gs.fit(samples, gs.ActiveSubspace(), inputs=NORMAL)
        whole, seconds = timed(gs.with_field, plain, samples, model)
        field, context = whole.extra(gs.FieldModel), Context(np.random.default_rng(0), "cpu")
        others = (
            FieldLearner(samples, NORMAL, model, context, None, each).by_network()
            for each in (True, False)
        )
        errors = [state_error(each, test, true) for each in (field, *others)]
        row(count, errors[0], field.expected[0][1], *errors[1:], seconds)
    with threadpool_limits(1):
        readers = np.ones((MODES, len(state)))
        slopes, solve = (
            best_time(model.state_slopes, x[0], state, readers),
            best_time(model.solve, x[0]),
        )
    print(f"A solve takes {1e3 * solve:.0f} ms, and its derivatives {1e3 * slopes:.0f} ms more.")


def memory(cells=446):
    header("darcy, 10 modes, 500 solves", "unknowns", "peak memory (MB)", "disk (MB)", "time (s)")
    text = (
        locate("darcy")
        .read_text()
        .replace("size = 100", "size = 10")
        .replace("train = 300", "train = 500")
    )
    text = (
        text.replace("test = 1000", "test = 10")
        + '[surrogates.reduced]\nmethod = "reduced-basis"\ntolerance = 1e-3\nmegabytes = 3\n'
    )
    with tempfile.TemporaryDirectory() as folder:
        meshio.gmsh.write(f"{folder}/square.msh", meshes.square(cells), "2.2")
        case, run = write_case(folder, text), Path(folder, "run")
        for step in (["generate", "-n", "2"], ["train"]):
            command = [sys.executable, "-m", "gradfold.cases", *step, case, "--out", run]
            job, peak, started = (
                psutil.Popen(command, stdout=subprocess.DEVNULL),
                0,
                time.monotonic(),
            )
            while job.poll() is None:
                try:
                    peak = max(peak, *(p.memory_info().rss for p in [job, *job.children(True)]))
                except psutil.Error:
                    continue
                time.sleep(0.05)
            assert not job.returncode
            disk = sum(path.stat().st_size for path in run.rglob("*"))
            row(
                step[0],
                f"{(cells + 1) ** 2:,}",
                round(peak / 1e6),
                round(disk / 1e6),
                time.monotonic() - started,
            )


if __name__ == "__main__":
    run_parts([accuracy, speed, sensors, data, nonlinear, memory])
