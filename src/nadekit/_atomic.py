"""Write a file whole or not at all."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from nadekit._errors import InputError


class OutputError(InputError, OSError):
    """A file cannot be written."""


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now, before long work, if `path` cannot be written later."""
    target = Path(path)
    if target.is_dir():
        raise OutputError(f"cannot write {target}: it is a folder. Give a file name.")
    if target.exists() and not os.access(target, os.W_OK):
        raise OutputError(f"cannot write {target}: it is read-only. Choose another name.")
    if _is_stream(target):
        return
    probe = _sibling(target.resolve())
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise _refusal(target, error) from error


@contextmanager
def replacing(path: str | os.PathLike[str], scratch: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path, which takes the place of `path` if the block succeeds."""
    check_writable(path)
    if _is_stream(Path(path)):
        with naming_output(path):
            yield Path(path)
        return
    target = Path(path).resolve()
    scratch = scratch or _sibling(target)
    try:
        with naming_output(path):
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def naming_output(name: str | os.PathLike[str]) -> Iterator[None]:
    """Turn the system's error from a failed write into an `OutputError` that names the file."""
    try:
        yield
    except (InputError, BrokenPipeError):
        raise
    except OSError as error:
        raise _refusal(name, error) from error


@contextmanager
def temporary_file() -> Iterator[IO[bytes]]:
    """A `TemporaryFile` whose closing never raises, which would hide an earlier write's error."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    try:
        yield file
    finally:
        with suppress(OSError):
            file.close()


def spare_of(path: Path) -> Path:
    """A scratch name for a file that is often rewritten, so that killed runs leave at most one."""
    target = path.resolve()
    return target.with_name(f".{target.name}.part")


def _is_stream(target: Path) -> bool:
    """Pipes and devices such as /dev/null are written to, never replaced."""
    return target.exists() and not target.is_file()


def _sibling(target: Path) -> Path:
    # The suffix stays, since some writers choose their format by it.
    return target.with_name(f".nadekit-{secrets.token_hex(6)}{target.suffix}")


def _refusal(target: str | os.PathLike[str], error: OSError) -> OutputError:
    return OutputError(
        f"cannot write {target}: {error.strerror or error}. "
        "Choose a folder that exists, has room, and that you may write to."
    )
