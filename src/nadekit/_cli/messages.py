"""What the command says on standard error, and how it ends."""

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

from nadekit._atomic import naming_output
from nadekit._errors import DataWarning, EstimateWarning, InputError, Setting

BAD_INPUT = 2
INTERRUPTED = 130

# The settings whose flag is not the same name with hyphens.
_FLAGS = {"n_hidden": "hidden"}


def say(message: str) -> None:
    """Print one line on standard error. Nothing in it is markup."""
    with suppress(BrokenPipeError):
        print(printable(message), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that none can steer a terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda found: repr(found[0])[1:-1], text)


def as_flags(message: Exception | str) -> str:
    """A message, with each `Setting` that it recommends restated as the command's flag."""
    parts = getattr(message, "parts", [message])
    return "".join(_flag(part) if isinstance(part, Setting) else str(part) for part in parts)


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
                with naming_output("standard output"):
                    sys.stdout.flush()
        except InputError as error:
            try:
                sys.stdout.flush()
            except OSError:
                _discard_output()
            say(f"error: {as_flags(error)}")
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


def _flag(setting: Setting) -> str:
    name, value = _FLAGS.get(setting.name, setting.name).replace("_", "-"), setting.value
    if isinstance(value, bool):
        return f"--{name}" if value else f"--no-{name}"
    if setting.column is not None:
        column = str(setting.column)
        name, value = ("ignore", column) if value == "ignore" else (name[:-1], f"{column}={value}")
    return f"--{name} {repr(value) if value in ('.', ',') else shlex.quote(str(value))}"


def _warning_printer() -> Callable[..., None]:
    said: set[str] = set()

    def show(message: Warning | str, *where: Any, **more: Any) -> None:
        text = as_flags(message).replace("\n", " ")
        if text not in said:
            said.add(text)
            say(f"note: {text}")

    return show


def _discard_output() -> None:
    """Python flushes standard output as it exits, which would fail a second time."""
    with suppress(OSError):
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
