"""The `rpdlc` entry point. It converts errors to a one-line message and an exit status."""

import errno
import gc
import os
import signal
import sys
from importlib import import_module
from typing import Annotated

import typer

from rpdlc.cli.command import register_command
from rpdlc.cli.commands import cache, models
from rpdlc.cli.terminal import print_message
from rpdlc.domain.compute.cores import get_core_count
from rpdlc.domain.errors import RpdlcError

_TERMINATION_SIGNALS = ("SIGTERM", "SIGHUP", "SIGQUIT", "SIGBREAK")
_COMMAND_NAMES = (
    "train", "backtest", "score", "recommend", "explain", "features", "evaluate", "similarity",
    "inspect", "export", "reproduce", "metrics", "datasets",
)  # fmt: skip
"""In the order of `--help`. Each is a function in the module of the same name."""

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"rpdlc {version('rpdlc')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the installed release."
        ),
    ] = False,
) -> None:
    """Predict missing links in a social network.

    \b
    Start with:
      rpdlc train --dataset lesmis
      rpdlc recommend --node Cosette
    """


for _name in _COMMAND_NAMES:
    register_command(app)(getattr(import_module(f"rpdlc.cli.commands.{_name}"), _name))
app.add_typer(models.app, name="models")
app.add_typer(cache.app, name="cache")


def _describe_error(error: BaseException) -> str:
    """Return the message for `error`, with a hint if memory or disk space ran out."""
    if isinstance(error, MemoryError):
        return "out of memory: use a smaller graph or a larger machine"
    if isinstance(error, OSError) and error.errno == errno.ENOSPC:
        return "the disk is full: free some space, or move the output, the registry or TMPDIR"
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


def run(arguments: list[str]) -> None:
    """Run the command line `arguments`, and always raise `SystemExit`.

    The exit status is 0 on success, 1 for invalid input or a failure, and 2 for a usage error.
    """
    try:
        app(arguments, prog_name="rpdlc")
    except (RpdlcError, OSError, MemoryError) as error:
        print_message(f"error: {' '.join(_describe_error(error).splitlines())}")
        sys.exit(1)


def _exit_on_signal(signal_number: int, _frame: object) -> None:
    """Raise `SystemExit`, so that `finally` blocks remove partial outputs and temporary files."""
    # A closing terminal and its shell each send SIGHUP. The second must not interrupt the cleanup.
    if signal_number != signal.SIGTERM:
        signal.signal(signal_number, signal.SIG_IGN)
    sys.exit(128 + signal_number)


def _install_signal_handlers() -> None:
    for signal_number in signal.Signals:
        if signal_number.name not in _TERMINATION_SIGNALS:
            continue
        # A signal that is ignored, as SIGHUP is under nohup, stays ignored.
        if signal.getsignal(signal_number) != signal.SIG_IGN:
            signal.signal(signal_number, _exit_on_signal)


def main() -> None:
    """Run the command in `sys.argv`, with process-wide settings that the library must not apply."""
    _install_signal_handlers()
    # Arrow sizes its thread pool by this. It would otherwise use every core of a container's host.
    os.environ.setdefault("OMP_NUM_THREADS", str(get_core_count()))
    # rpdlc has its own thread pool, and BLAS threads would only busy-wait beside it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Arrow's default allocator releases memory between batches, only to page-fault it in again.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    # Most objects come from imports and are never freed, so frequent collections are wasted.
    gc.set_threshold(200_000)
    try:
        run(sys.argv[1:])
    finally:
        gc.freeze()  # Skip the collection at interpreter shutdown too.
