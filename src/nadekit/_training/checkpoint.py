"""The file from which an interrupted fit resumes. It has the model file's format."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from nadekit._atomic import check_writable, spare_of
from nadekit._errors import InputError
from nadekit._format.container import read_checkpoint, write_checkpoint
from nadekit._version import __version__

T = TypeVar("T")

# The next write is due after this many times the duration of the last one.
_WRITE_INTERVAL_FACTOR = 20


class Checkpoint:
    """Named trees of JSON values and arrays. The file is only ever replaced whole."""

    def __init__(self, path: Path) -> None:
        check_writable(path)
        self.path, self.is_resumed = path, path.exists()
        self._entries = read_checkpoint(path) if self.is_resumed else {}
        self._next_write = 0.0
        if (version := self.setdefault("version", __version__)) != __version__:
            raise self._mismatch(f"nadekit {version}, and this is {__version__}", "that release")

    def get(self, name: str) -> Any:
        return self._entries.get(name)

    def setdefault(self, name: str, value: T) -> T:
        """Return the stored entry `name`. If there is none, store `value` and return it."""
        return self._entries.setdefault(name, value)  # type: ignore[no-any-return]

    def expect_settings(self, settings: Mapping[str, Any]) -> None:
        before = self.setdefault("settings", settings)
        for name, value in settings.items():
            if before.get(name) != value:
                change = f"{name} was {before.get(name)!r}, and is now {value!r}"
                raise self._mismatch(f"a fit with other settings: {change}", "the same settings")

    def expect_data(self, fingerprint: str) -> None:
        if self.setdefault("data", fingerprint) != fingerprint:
            raise self._mismatch("a fit to other rows, weights or columns", "the same data")

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._next_write

    def save(self, entries: Mapping[str, Any]) -> None:
        started = time.monotonic()
        self._entries |= entries
        write_checkpoint(self.path, self._entries)
        self._next_write = started + (time.monotonic() - started) * (1 + _WRITE_INTERVAL_FACTOR)

    def remove(self) -> None:
        for file in (self.path, spare_of(self.path)):
            file.unlink(missing_ok=True)

    def _mismatch(self, source: str, remedy: str) -> InputError:
        return InputError(
            f"the checkpoint {self.path} is from {source}. Resume with {remedy}, or delete it to "
            "start afresh."
        )
