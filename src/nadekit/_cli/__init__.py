"""The `nadekit` command. A command imports what it needs when it runs, so help is quick."""

import atexit
import gc
import threading
from collections.abc import Sequence

import typer

from nadekit._cli.commands.audit import audit
from nadekit._cli.commands.classify import classify
from nadekit._cli.commands.compare import compare
from nadekit._cli.commands.demo import demo
from nadekit._cli.commands.drift import drift
from nadekit._cli.commands.features import features
from nadekit._cli.commands.fit import fit
from nadekit._cli.commands.impute import impute
from nadekit._cli.commands.info import info
from nadekit._cli.commands.predict import predict
from nadekit._cli.commands.report import report
from nadekit._cli.commands.reproduce import reproduce
from nadekit._cli.commands.sample import sample
from nadekit._cli.commands.score import score
from nadekit._cli.commands.synthesize import synthesize
from nadekit._cli.messages import reporting
from nadekit._version import __version__

COMMANDS = (
    *(demo, fit, score, sample, synthesize, impute, audit, drift, report, features, classify),
    *(predict, info, compare, reproduce),
)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if arguments is None:
        _start_and_end_quickly()
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    app.callback()(_nadekit)
    for command in COMMANDS:
        app.command()(reporting(command))
    app(arguments, prog_name="nadekit")


def _start_and_end_quickly() -> None:
    """Imports make many lasting objects. Searching them for garbage is a quarter of a short run."""
    gc.disable()
    timer = threading.Timer(3, gc.enable)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"nadekit {__version__}")
        raise typer.Exit


def _nadekit(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, is_eager=True, help="Show the version."
    ),
) -> None:
    """Learn the distribution of a table's rows, then score rows and draw new ones.

    Results go to -o or to standard output, and messages to standard error.
    Start with: nadekit demo
    """
