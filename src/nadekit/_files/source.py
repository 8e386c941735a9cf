"""From a path to bytes, a format and text."""

import codecs
import gzip
import io
import os
import re
import sys
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from nadekit._errors import InputError
from nadekit._files.origin import Origin, shown
from nadekit._files.request import FORMATS

_SUFFIXES = {f".{name}": name for name in FORMATS} | {".svm": "libsvm", ".svmlight": "libsvm"}
_TEXT_FORMATS = ("csv", "tsv", "libsvm", "amat", "arff")
# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
LIBSVM_LINE = re.compile(r"\s*[-+.\deE]+(\s+qid:\d+)?(\s+\d+:[-+.\deE]+)*\s*(#.*)?")


@dataclass(frozen=True)
class Source:
    """A file's content, with the sheet or array that was asked for as `FILE:PART`."""

    name: str
    content: bytes
    suffix: str
    part: str | None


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
    file, part = split_part(path)
    name = "standard input" if str(file) == "-" else str(file)
    try:
        content = sys.stdin.buffer.read() if str(file) == "-" else file.expanduser().read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}. Check the file's name.") from None
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise damaged(Origin(name), "gzip", error) from None
    if not content or content.isspace():
        raise Origin(name).error("the file is empty. Save or export it again.")
    return Source(name, content, Path(file.name.lower().removesuffix(".gz")).suffix, part)


def damaged(origin: Origin, format: str, error: BaseException) -> InputError:
    cause = str(error).strip().partition("\n")[0].rstrip(".")[:200]
    return origin.error(f"not a readable {format} file ({cause}). Save or copy it again.")


def binary_format(source: Source) -> str | None:
    """The format of a file that is not text. Its first bytes count for more than its suffix."""
    content = source.content
    if content.startswith(b"\x93NUMPY"):
        return "npy"
    if content.startswith(b"PAR1") and content.endswith(b"PAR1"):
        return "parquet"
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        return "xlsx"
    if content.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        try:
            members = zipfile.ZipFile(io.BytesIO(content)).namelist()
        except zipfile.BadZipFile as error:
            raise damaged(Origin(source.name), source.suffix[1:] or "zip", error) from None
        if all(member.endswith(".npy") for member in members):
            return "npz"
        if "[Content_Types].xml" in members or "content.xml" in members:
            return "xlsx"
        raise Origin(source.name).error("this is a zip archive. Unpack it and name the table.")
    by_suffix = _SUFFIXES.get(source.suffix)
    return None if by_suffix in _TEXT_FORMATS else by_suffix


def text_format(source: Source, text: str) -> str:
    by_suffix = _SUFFIXES.get(source.suffix)
    if by_suffix in ("libsvm", "amat", "arff"):
        return by_suffix
    head = text[:200_000].split("\n")
    lines = [line for line in head[:-1] or head if line.strip() and line[0] not in "%#"][:200]
    first = lines[0].lstrip() if lines else ""
    if first.lower().startswith("@relation"):
        return "arff"
    if re.match(r'\{\s*("|$)|\[\s*([\[{]|$)|<(\?xml|!doctype|html|table)', first, re.IGNORECASE):
        raise Origin(source.name).error(
            f"this looks like JSON, XML or a web page ({shown(first)}). "
            "Save the table as CSV, or give format='csv' if it is one."
        )
    pairs = [line for line in lines if ":" in line and LIBSVM_LINE.fullmatch(line)]
    if pairs and LIBSVM_LINE.fullmatch(first) and by_suffix is None:
        return "libsvm"
    return by_suffix or "csv"


def decode(source: Source, encoding: str | None) -> str:
    """The file's text, with no byte-order mark and with "\\n" ending every line."""
    content, origin = source.content, Origin(source.name)
    chosen = encoding or _evident_encoding(content)
    try:
        text = content.decode(chosen or "utf-8")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        if chosen:
            raise origin.error(
                f"these bytes are not {chosen} text. Name the right encoding, "
                "as in encoding='cp1252'.",
                line,
            ) from None
        text = _decode_windows(content)
        _refuse_binary(text, origin)
        word = text[max(error.start - 15, 0) : error.start + 15].replace("\n", " ")
        origin.tell(
            f"not UTF-8, so read as Windows-1252: {shown(word)}. If that looks wrong, name the "
            "encoding, as in encoding='cp1251'.",
            line,
        )
    _refuse_binary(text, origin)
    text = text.lstrip("\ufeff").rstrip("\x1a")
    if "\r" not in text:
        return text
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    if "\r" not in text:
        return text
    # A lone carriage return ends a line, except between quotes.
    pieces = text.split('"')
    pieces[::2] = [piece.replace("\r", "\n") for piece in pieces[::2]]
    return '"'.join(pieces)


def _evident_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    head = content[:2000]
    for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if head[zeros::2].count(0) > len(head) / 4 > 10 * head[others::2].count(0):
            return encoding
    return None


def _decode_windows(content: bytes) -> str:
    try:
        return content.decode("cp1252")
    except UnicodeDecodeError:
        return content.decode("latin-1")


def _refuse_binary(text: str, origin: Origin) -> None:
    head = text[:4000]
    controls = len(re.findall(r"[\x02-\x08\x0e-\x19]", head))
    if controls > len(head) / 50 or "\0" in head[:8]:
        raise origin.error(f"this is not a table in a known format ({', '.join(FORMATS)}).")
