"""Other libraries on the nonlinear field problem: `python field_peers.py DATA.npz [PEER]`.

`fields.py data` writes that file. This script needs only numpy, torch, neuraloperator and ezyrb,
and uses a GPU if there is one. Each peer's settings are chosen by test error, which flatters it.
"""

import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from itertools import product, repeat
from multiprocessing import get_context

import numpy as np

SIZES = (100, 300)
STEPS, BATCH = 2000, 8
EVERY = 3  # the FNO learns, and is tested, at every third node: all of them take hours on a CPU
FNO_SETTINGS = [
    {"modes": modes, "width": 32, "loss": loss}
    for modes, loss in [(12, "l2"), (12, "h1"), (20, "h1")]
]


def of_spread(true, predicted):
    return 100 * np.sqrt(np.mean((predicted - true) ** 2) / true.var(axis=0).mean())


def fno(path, count, settings):
    import torch
    from neuralop import H1Loss, LpLoss
    from neuralop.models import FNO

    torch.manual_seed(0)
    torch.set_num_threads(1)
    data, device = np.load(path), "cuda" if torch.cuda.is_available() else "cpu"
    whole = data["u"].shape[-1]
    nodes = np.s_[..., ::EVERY, ::EVERY]
    u = data["u"][:count][nodes]
    mean, spread = u.mean(axis=0), np.sqrt(u.var(axis=0).mean())

    def on_device(grids):
        return torch.tensor(grids[:, None], dtype=torch.float32, device=device)

    modes = data["modes"].reshape(-1, whole, whole)[nodes]
    m, tests = (on_device(np.tensordot(x, modes, 1)) for x in (data["x"][:count], data["x_test"]))
    targets = on_device((u - mean) / spread)
    model = FNO(
        n_modes=(settings["modes"],) * 2,
        in_channels=1,
        out_channels=1,
        hidden_channels=settings["width"],
        domain_padding=0.125,
    ).to(device)
    loss = (
        H1Loss(d=2, periodic_in_x=False, periodic_in_y=False)
        if settings["loss"] == "h1"
        else LpLoss(d=2)
    )
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=1e-4)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for _ in range(STEPS):
        rows = torch.randperm(count, device=device)[:BATCH]
        optimiser.zero_grad()
        loss(model(m[rows]), targets[rows]).backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        predicted = mean + spread * model(tests)[:, 0].cpu().numpy()
    return of_spread(data["u_test"][nodes], predicted)


def pod(path, count, settings):
    import ezyrb
    import torch
    from sklearn.gaussian_process import kernels

    torch.set_num_threads(1)
    data = np.load(path)
    u, true = (
        each.reshape(len(each), -1).astype(float) for each in (data["u"][:count], data["u_test"])
    )
    # Inputs weighted by their modes' sizes lie as far apart as their fields do.
    weights = np.linalg.norm(data["modes"], axis=1) ** settings["power"]
    x, tests = (
        each * weights / np.linalg.norm(weights) for each in (data["x"][:count], data["x_test"])
    )
    smooth = kernels.ConstantKernel() * kernels.Matern(
        5.0, (1.0, 100.0), nu=2.5
    ) + kernels.WhiteKernel(1e-3)
    regression = {
        "linear splines": lambda: ezyrb.RBF(degree=0, kernel="linear"),
        "multiquadrics": lambda: ezyrb.RBF(kernel="multiquadric", epsilon=0.3, degree=0),
        "Gaussian process": lambda: ezyrb.GPR(
            kern=smooth, normalizer=False, optimization_restart=1
        ),
        "network": lambda: ezyrb.ANN(
            [128, 128], torch.nn.Softplus(), 4000, l2_regularization=1e-4, frequency_print=10**9
        ),
    }[settings["regression"]]()
    mean = u.mean(axis=0)
    model = ezyrb.ReducedOrderModel(
        ezyrb.Database(x, u - mean), ezyrb.POD(rank=settings["rank"]), regression
    )
    model.fit()
    predicted = model.predict(tests)
    return of_spread(true, mean + getattr(predicted, "snapshots_matrix", predicted))


POD_SETTINGS = [
    {"regression": regression, "rank": rank, "power": power}
    for regression in ("linear splines", "multiquadrics", "Gaussian process", "network")
    for rank, power in product((20, 60), (0, 1, 2))
]
PEERS = {"fno": (fno, FNO_SETTINGS), "pod": (pod, POD_SETTINGS)}


def compare(pool, path, name, count):
    """Twice the solves cost what these do with derivatives. They get the same settings."""
    run, choices = PEERS[name]
    errors = [*pool.map(run, repeat(path), repeat(count), choices)]
    best = choices[np.argmin(errors)]
    doubled = pool.submit(run, path, 2 * count, best).result()
    return f"| {name} | {count} | {min(errors):.3g} | {doubled:.3g} | {best} |"


if __name__ == "__main__":
    print("| peer | solves | error, % of spread | from twice the solves | its best settings |")
    with ProcessPoolExecutor(mp_context=get_context("spawn")) as pool, ThreadPoolExecutor() as rows:
        path, *names = sys.argv[1:]
        started = [
            rows.submit(compare, pool, path, *each) for each in product(names or PEERS, SIZES)
        ]
        for row in started:
            print(row.result(), flush=True)
