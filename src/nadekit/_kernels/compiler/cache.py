"""The disk cache of machine code. A fault in it costs a compilation, and nothing else."""

import functools
import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from nadekit._atomic import replacing

_COMPILING = "nadekit is compiling its kernels for this processor; later runs reuse them."
_NOT_SAVED = (
    "nadekit cannot save its compiled kernels, so each run compiles them again. "
    "Set NADEKIT_CACHE_DIR to a folder that has room, and that you may write to."
)


def cached(key: str, build: Callable[[], bytes]) -> bytes:
    """`build()`, or what it gave for the same key before."""
    path = _folder() / hashlib.sha256(key.encode()).hexdigest()[:32]
    with suppress(OSError):
        content = path.read_bytes()
        if content == _with_checksum(key, code := content[32:]):
            return code
    _log_once(_COMPILING)
    code = build()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            scratch.write_bytes(_with_checksum(key, code))
    except OSError:
        _log_once(_NOT_SAVED)
    return code


def _folder() -> Path:
    # Earlier releases documented the second name.
    chosen = os.environ.get("NADEKIT_CACHE_DIR") or os.environ.get("NUMBA_CACHE_DIR")
    return Path(chosen or user_cache_path("nadekit")) / "kernels"


def _with_checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest() + code


@functools.cache
def _log_once(message: str) -> None:
    logging.getLogger("nadekit").warning(message)
