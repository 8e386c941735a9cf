"""From a path to bytes and a format."""

import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from nadekit._errors import InputError, Setting, shown
from nadekit._files.common import chunks
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import BINARY_FORMATS, FORMATS

_SUFFIXES = {f".{name}": name for name in FORMATS} | {".svm": "libsvm", ".svmlight": "libsvm"}
# Parquet's includes the start of its first field, since PAR1 may be a column's name.
_SIGNATURES = {b"\x93NUMPY": "npy", b"PAR1\x15": "parquet", b"\xd0\xcf\x11\xe0": "xlsx"}
_HEAD_BYTES = 4096
LIBSVM_LINE = re.compile(r"\s*[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*\s*(#.*)?")


class Source:
    """A file's bytes, unpacked if gzipped, and the sheet or array asked for as `FILE:PART`.

    A pipe is copied to a temporary file, so that every source can be read more than once.
    """

    def __init__(self, file: Path, part: str | None) -> None:
        self.name, self.part = "standard input" if str(file) == "-" else str(file), part
        self.suffix = Path(file.name.lower().removesuffix(".gz")).suffix
        self.path, self._is_gzipped = file.expanduser(), False
        try:
            if str(file) == "-":
                self.path = self._copied(sys.stdin.buffer)
            elif not self.path.is_file():
                with self.path.open("rb") as pipe:
                    self.path = self._copied(pipe)
            self._stamp = self._current_stamp()
        except OSError as error:
            raise self._unreadable(error) from None
        self._is_gzipped = next(self.blocks(2), b"") == b"\x1f\x8b"
        self.head = next(self.blocks(_HEAD_BYTES), b"")

    @cached_property
    def content(self) -> bytes:
        return b"".join(self.blocks())

    def seekable(self) -> Path | IO[bytes]:
        """The path or, if the file is gzipped, its content."""
        return io.BytesIO(self.content) if self._is_gzipped else self.path

    def blocks(self, size: int | None = None) -> Iterator[bytes]:
        try:
            with gzip.open(self.path) if self._is_gzipped else self.path.open("rb") as file:
                while block := file.read(size or chunks.BLOCK_BYTES):
                    yield block
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise damaged(Origin(self.name), "gzip", error) from None
        except OSError as error:
            raise self._unreadable(error) from None
        self.check_unchanged()

    def check_unchanged(self) -> None:
        if self._current_stamp() != self._stamp:
            raise Origin(self.name).error("the file changed while it was read. Use a copy of it.")

    def _current_stamp(self) -> tuple[int, int]:
        return (status := self.path.stat()).st_size, status.st_mtime_ns

    def _copied(self, pipe: IO[bytes]) -> Path:
        try:
            with tempfile.NamedTemporaryFile(delete=False) as copy:
                weakref.finalize(self, Path(copy.name).unlink, missing_ok=True)
                shutil.copyfileobj(pipe, copy)
        except OSError as error:
            problem = f"cannot keep a copy of {self.name}: {error.strerror}."
            raise InputError(f"{problem} Set TMPDIR to a folder with more room.") from None
        return Path(copy.name)

    def _unreadable(self, error: OSError) -> InputError:
        return InputError(f"cannot read {self.name}: {error.strerror}. Check the file's name.")


def split_part(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split `data.npz:test` into the file and the part, unless a file has that whole name."""
    whole = os.fspath(path)
    file, colon, part = whole.rpartition(":")
    if colon and not os.path.exists(whole) and (file == "-" or os.path.isfile(file)):  # noqa: PTH110, PTH113 - these never raise
        return Path(file), part
    return Path(whole), None


def open_source(path: str | os.PathLike[str]) -> Source:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the path of a file, not a {type(path).__name__}.")
    source = Source(*split_part(path))
    if not source.head.strip() and all(block.isspace() for block in source.blocks()):
        raise Origin(source.name).empty("the file is empty. Save or export it again.")
    return source


def damaged(origin: Origin, format: str, error: BaseException) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")[:200]
    return origin.error(f"not a readable {format} file ({cause}). Save or copy it again.")


def binary_format(source: Source) -> str | None:
    """The format of a file that is not text. Its first bytes override its suffix."""
    for signature, format in _SIGNATURES.items():
        if source.head.startswith(signature):
            return format
    if source.head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        try:
            members = zipfile.ZipFile(source.seekable()).namelist()
        except zipfile.BadZipFile as error:
            raise damaged(Origin(source.name), source.suffix[1:] or "zip", error) from None
        if all(member.endswith(".npy") for member in members):
            return "npz"
        if "[Content_Types].xml" in members or "content.xml" in members:
            return "xlsx"
        raise Origin(source.name).error("this is a zip archive. Unpack it and name the table.")
    return source.suffix[1:] if source.suffix[1:] in BINARY_FORMATS else None


def text_format(source: Source, text: str) -> str:
    """The format of a text file, from its suffix and the start of its text."""
    by_suffix = _SUFFIXES.get(source.suffix)
    if by_suffix in ("libsvm", "amat", "arff"):
        return by_suffix
    head = text[:200_000].split("\n")
    lines = [line for line in head[:-1] or head if line.strip() and line[0] not in "%#"][:200]
    first = lines[0].lstrip() if lines else ""
    if first.lower().startswith("@relation"):
        return "arff"
    if re.match(r'\{\s*("|$)|\[\s*([\[{]|$)|<(\?xml|!doctype|html|table)', first, re.IGNORECASE):
        problem = f"this looks like JSON, XML or a web page ({shown(first)}). "
        remedy = ("Save the table as CSV, or give ", Setting("format", "csv"), " if it is one.")
        raise Origin(source.name).error((problem, *remedy))
    pairs = [line for line in lines if ":" in line and LIBSVM_LINE.fullmatch(line)]
    if pairs and LIBSVM_LINE.fullmatch(first) and by_suffix is None:
        return "libsvm"
    return by_suffix or "csv"
