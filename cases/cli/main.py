"""The `gradfold` command. Each subcommand imports what it needs, so that it starts quickly."""

import io
import os
import signal
import sys
import time
from types import FrameType

import typer

from ..errors import describe
from ..generation import launcher
from . import answers, cases, models, runs, train

app = typer.Typer(
    help="Surrogates of simulations from few solves. Start with: gradfold run thermal-block",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    *(runs.run, runs.generate, train.train, runs.status, runs.reproduce),
    *(cases.cases, cases.init, cases.check, cases.mesh, cases.solve),
    *(models.predict, models.export),
    *(
        answers.sensitivity,
        answers.uncertainty,
        answers.optimise,
        answers.calibrate,
        answers.suggest,
    ),
):
    app.command()(command)


class _Stopped(BaseException):
    """By Ctrl-C, or by a scheduler."""


def _stop(number: int, _: FrameType | None) -> None:
    raise _Stopped(number)


def main() -> None:
    """Runs a command. An error or a stop becomes one message and an exit status."""
    for stream in (sys.stdout, sys.stderr):  # Windows gives a file or a pipe a narrow code page
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _stop if launcher.is_root() else signal.SIG_DFL)
    try:
        app()
    except _Stopped as stop:
        _leave(
            "\nStopped. What was finished is kept: run the same command to carry on.",
            128 + stop.args[0],
        )
    except Exception as error:
        _leave(f"error: {describe(error)}", 1)


def _leave(message: str, status: int) -> None:
    if not launcher.is_root():
        time.sleep(3)  # rank 0 has most likely met the same error, and will end us all
        if "mpi4py.MPI" not in sys.modules or sys.modules["mpi4py.MPI"].COMM_WORLD.size == 1:
            os._exit(status)
    print(message, file=sys.stderr)
    if launcher.launched_ranks() > 1:
        launcher.stop_all(status)
    if status > 128:  # threads that are training cannot be stopped in any other way
        sys.stderr.flush()
        os._exit(status)
    sys.exit(status)
