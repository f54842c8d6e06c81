"""Each speed target, beside its baseline in the same run. Run it on an idle machine."""

import os
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from pathlib import Path

import numpy as np
from common import (
    FRESH_SEEDS,
    best_time,
    bundled,
    gradfold,
    header,
    rl2,
    row,
    run_parts,
    timed,
    write_case,
)
from plain_dolfinx import PlainModel
from plain_torch import fit_as_published
from threadpoolctl import threadpool_limits

from gradfold import surrogate as gs
from gradfold.cases.generation.simulator import Simulator
from gradfold.cases.spec.loading import BUNDLED, locate, parse_case, read_case
from gradfold.pde import thermal_block
from gradfold.surrogate.export import to_c

RELEASE, REPOSITORY = "86d7f0a", Path(__file__).parents[1]
PDE_CASES = "fin iso-bridge heat-sink cantilever cantilever-stress darcy quench radiator advection"


def seconds_a_solve(model, x, about=1.0):
    model.evaluate(x[:1])
    count = int(np.clip(about / timed(model.evaluate, x[:1])[1], 2, len(x)))
    return best_time(model.evaluate, x[:count]) / count


def darcy_on(cells):
    import meshes
    import meshio

    with tempfile.TemporaryDirectory() as folder:
        meshio.gmsh.write(f"{folder}/fine.msh", meshes.square(cells), "2.2")
        document = read_case(locate("darcy")).model_dump(exclude_none=True)
        document["problem"]["mesh"] = f"{folder}/fine.msh"
        return Simulator(parse_case(document, BUNDLED)).model


@threadpool_limits.wrap(1)
def solves():
    header("value and gradient", "unknowns", "path", "plain dolfinx (ms)", "gradfold (ms)", "ratio")

    def compare(name, build, x):
        ours, plain = build(), PlainModel(build().problem)
        for a, b in zip(ours.evaluate(x[:1]), plain.evaluate(x[:1]), strict=True):
            np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-7 * np.abs(b).max())
        turns = [[seconds_a_solve(model, x, 0.1) for model in (plain, ours)] for _ in range(5)]
        slow, fast = 1e3 * np.min(turns, axis=0)  # in turns, since a shared machine's speed drifts
        row(name, f"{ours.unknowns:,}", ours.path, slow, fast, slow / fast)

    x = gs.Uniform(0.1, 10, dim=16).sample(1000, design="random")
    for cells in (12, 48):
        compare(f"thermal block, {4 * cells}²", lambda c=cells: thermal_block(cells_per_block=c), x)
    for name in PDE_CASES.split():
        case = bundled(name)
        points = case.law.sample(1000, design="random")[:, case.simulator.columns]
        compare(name, lambda case=case: Simulator(case.case).model, points)
    compare("darcy, 192²", lambda: darcy_on(192), bundled("darcy").law.sample(10))


def ranks():
    """Two separate jobs side by side show what the machine's two cores can give."""
    header("20,000 solves at 192², start-up included", "time (s)", "solves a second", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        text = locate("thermal-block").read_text().replace("block = 12", "block = 48")
        case, count = write_case(folder, text.replace("10000", "19500")), 20_000
        gradfold("check", "thermal-block")  # compiles the forms

        def generate(ranks, jobs):
            def job(i):
                gradfold("generate", case, "-n", ranks, "--out", f"{folder}/{ranks}-{jobs}-{i}")

            with ThreadPoolExecutor(jobs) as pool:
                list(pool.map(job, range(jobs)))

        rates = []
        for name, ranks, jobs in (("1 rank", 1, 1), ("2 ranks", 2, 1), ("2 separate jobs", 1, 2)):
            seconds = timed(generate, ranks, jobs)[1]
            rates.append(jobs * count / seconds)
            row(name, seconds, rates[-1], rates[-1] / rates[0])


def training():
    header("d = 16, n = 500, mean of 5 training sets", "RL2 %", "time (s)", "ratio")
    case = bundled("thermal-block-paper")
    test, results = case.test(), {}
    gs.fit(case.train(20, 0), gs.CouplingFlow(steps=2))  # loads torch
    methods = {
        "coupling flow": gs.CouplingFlow(augment=4),
        "default method": gs.Auto(),
    }
    for samples in (case.train(500, seed) for seed in FRESH_SEEDS[:5]):
        predict, seconds = timed(fit_as_published, samples, case.law)
        results.setdefault("the paper's protocol in plain torch", []).append(
            (gs.errors(test.y, predict(test.x)).rl2[0], seconds)
        )
        for name, method in methods.items():
            model, seconds = timed(gs.fit, samples, method, inputs=case.law)
            results.setdefault(name, []).append((rl2(model, test)[0], seconds))
    means = {name: np.mean(runs, axis=0) for name, runs in results.items()}
    for name, (error, seconds) in means.items():
        row(name, error, seconds, next(iter(means.values()))[1] / seconds)


def prediction():
    header("prediction", "10⁶ points (s)", "ratio to plain dolfinx", "one point (ms)")
    case = bundled("thermal-block")
    x, samples = case.law.sample(10**6, design="random"), case.train(500, FRESH_SEEDS[0])
    with threadpool_limits(1):
        plain = seconds_a_solve(PlainModel(thermal_block().problem), x[:300])
    for method in (gs.Auto(), gs.CouplingFlow(augment=4), gs.ActiveSubspace()):
        model = gs.fit(samples, method, inputs=case.law)
        many = best_time(model.predict, x, repeats=2)
        one = best_time(lambda model=model: [model.predict(point) for point in x[:1000]])
        row(method.method, many, f"{plain * len(x) / many:,.0f}", one)


TIMING_LOOP = """
#include <stdio.h>
#include <time.h>
#include "model.c"
int main(void) {
    static double x[16], y[1], jac[16];
    for (int slopes = 0; slopes < 2; slopes++) {
        const clock_t start = clock();
        for (int call = 0; call < 5000; call++) {
            for (int i = 0; i < 16; i++) x[i] = 1 + (call + i * i) % 8 + 1e-9 * y[0];
            model(x, y, slopes ? jac : NULL);
        }
        printf("%g ", 1e6 * (clock() - start) / CLOCKS_PER_SEC / 5000 + 0 * jac[0]);
    }
}
"""


def exported():
    header("one point (µs)", "predict", "C", "ratio", "gradient", "C, with the Jacobian", "ratio")
    case = bundled("thermal-block")
    x, samples = case.law.sample(1000, design="random"), case.train(200, FRESH_SEEDS[0])
    for method in (gs.Joint(), gs.CouplingFlow(), gs.ActiveSubspace(), gs.Resolvent()):
        model, cells = gs.fit(samples, method, inputs=case.law), []
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            to_c(model, "model.c")
            Path("loop.c").write_text(TIMING_LOOP)
            subprocess.run(["cc", "-O2", "loop.c", "-lm"], check=True)
            in_c = map(float, subprocess.check_output("./a.out").split())
        for call, fast in zip((model.predict, model.gradient), in_c, strict=True):
            slow = 1e3 * best_time(lambda call=call: [call(point) for point in x])
            cells += [slow, fast, slow / fast]
        row(method.method, *cells)


def oscillator(x, times):
    """A damped swing whose size, damping, frequency, phase and drift depend on 8 inputs."""
    mixing = np.random.default_rng(FRESH_SEEDS[0]).normal(size=(8, 5)) / np.sqrt(8)

    def curve(x):
        size, damping, frequency, phase, drift = (1 + 0.3 * x @ mixing).T[..., None]
        return (
            size * np.exp(-damping * times) * np.cos(4 * frequency * times + phase) + drift * times
        )

    slopes = [curve(x + 1e-30j * step).imag / 1e-30 for step in np.eye(8)]
    return gs.Samples(x, curve(x), np.stack(slopes, axis=-1))


def outputs():
    header("outputs of a curve", "training (s)", "worst error, % of spread", "ratio of times")
    law, first = gs.Uniform(-1, 1, dim=8), None
    gs.fit(oscillator(law.sample(20), np.ones(1)), gs.Joint(steps=2))  # loads torch
    for count in (10, 100, 1000):
        times = np.linspace(0, 1, count)
        model, seconds = timed(
            gs.fit, oscillator(law.sample(200, FRESH_SEEDS[0]), times), inputs=law
        )
        test = oscillator(law.sample(2000, FRESH_SEEDS[1], "random"), times)
        first = first or seconds
        errors = (model.predict(test.x) - test.y).std(axis=0) / test.y.std(axis=0)
        row(f"{count:,}", seconds, 100 * errors.max(), seconds / first)


def main_job():
    """The release's source comes from git, and runs on the same libraries. The two take turns."""
    header("gradfold run thermal-block", "times (s)", "ratio of means")
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(
            ["git", "archive", "--prefix=gradfold/", RELEASE, "cases", "pde", "surrogate"],
            cwd=REPOSITORY,
        )
        subprocess.run(["tar", "x"], input=archive, cwd=folder, check=True)
        Path(folder, "gradfold/__init__.py").touch()
        versions = {RELEASE: os.environ | {"PYTHONPATH": folder}, "current": os.environ}
        times = {name: [] for name in versions}
        for environment in versions.values():
            gradfold("check", "thermal-block", env=environment)  # compiles the forms
        for turn in range(2):
            for name, environment in versions.items():
                command = "run", "thermal-block", "--out", f"{folder}/{name}-{turn}"
                times[name].append(timed(gradfold, *command, env=environment)[1])
    for name, each in times.items():
        shown = ", ".join(f"{seconds:.1f}" for seconds in each)
        row(name, shown, np.mean(times[RELEASE]) / np.mean(each))


def commands():
    header("command", "time (s)")
    with tempfile.TemporaryDirectory() as folder:
        gradfold("generate", "thermal-block", "--out", folder)
        row("--help", best_time(gradfold, "--help"))
        row("status, on 10,500 samples", best_time(gradfold, "status", folder))


if __name__ == "__main__":
    run_parts([solves, ranks, training, prediction, exported, outputs, main_job, commands])
