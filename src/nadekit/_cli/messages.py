"""What the command says on standard error, and how it ends."""

import ast
import functools
import os
import re
import shlex
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import typer

from nadekit._errors import DataWarning, EstimateWarning, InputError

BAD_INPUT = 2
INTERRUPTED = 130

_TEXT = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_FLAGS = {
    **{name: f"--{name}" for name in ("missing", "format", "separator", "decimal", "encoding")},
    "date_order": "--date-order",
    "order": "--order",
    "n_hidden": "--hidden",
    "max_epochs": "--max-epochs",
}
_REMEDY = re.compile(
    rf"\bkinds=\{{(?P<column>{_TEXT}|\d+): '(?P<kind>\w+)'\}}"
    r"|(?<![\w'\"-])header=(?P<header>True|False)"
    rf"|(?<![\w'\"-])(?P<option>{'|'.join(_FLAGS)})=(?P<value>{_TEXT}|\d+)"
)


def say(message: str) -> None:
    """Print one line on standard error. Nothing in it is markup."""
    with suppress(BrokenPipeError):
        print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that none can steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def as_flags(message: str) -> str:
    """Restate the remedies that a message gives in Python as the command's flags."""
    return _REMEDY.sub(_flag, message)


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command one-line warnings, and one-line errors with the right exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            with warnings.catch_warnings(), _tidy_when_terminated():
                warnings.simplefilter("always", DataWarning)
                warnings.simplefilter("always", EstimateWarning)
                warnings.showwarning = _warning_printer()
                command(**arguments)
                sys.stdout.flush()
        except InputError as error:
            say(f"error: {as_flags(str(error))}")
            raise typer.Exit(BAD_INPUT) from None
        except BrokenPipeError:
            _discard_output()
        except (MemoryError, OSError) as error:
            _discard_output()
            say(f"error: {'out of memory. ' if isinstance(error, MemoryError) else ''}{error}")
            raise typer.Exit(1) from None
        except KeyboardInterrupt:
            say("Interrupted.")
            raise typer.Exit(INTERRUPTED) from None

    return run


@contextmanager
def _tidy_when_terminated() -> Iterator[None]:
    """A job scheduler's SIGTERM would otherwise leave a half-written scratch file."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _flag(remedy: re.Match[str]) -> str:
    if remedy["header"]:
        return "--header" if remedy["header"] == "True" else "--no-header"
    try:
        value = str(ast.literal_eval(remedy["column"] or remedy["value"]))
    except (SyntaxError, ValueError):
        return remedy[0]
    if remedy["kind"] == "ignore":
        return f"--ignore {shlex.quote(value)}"
    if remedy["kind"]:
        return "--kind " + shlex.quote(f"{value}={remedy['kind']}")
    return f"{_FLAGS[remedy['option']]} {repr(value) if value in '.,' else shlex.quote(value)}"


def _warning_printer() -> Callable[..., None]:
    said: set[str] = set()

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        text = as_flags(str(message).replace("\n", " "))
        if text not in said:
            said.add(text)
            say(f"note: {text}")

    return show


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail a second time."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
