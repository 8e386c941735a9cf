"""From a file's bytes to its text, a block at a time."""

import codecs
import re
from collections.abc import Iterator

from nadekit._errors import Setting, shown
from nadekit._files.common import chunks
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import FORMATS
from nadekit._files.common.source import Source

# UTF-32 comes first, because its little-endian mark starts with UTF-16's.
_BYTE_ORDER_MARKS = dict.fromkeys((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32")
_BYTE_ORDER_MARKS |= dict.fromkeys((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16")
_HEAD_BYTES = 2_000_000


class _UndecodableError(Exception):
    """Its arguments are the line of the first bad byte, and the bytes around it."""


class Text:
    """A file's text, with no byte-order mark and with "\\n" ending every line.

    The encoding is chosen from all of its bytes. `head` is its start, for detecting the format.
    """

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source, self.origin = source, Origin(source.name)
        self.encoding = encoding or _marked_encoding(source.head) or self._detect_encoding()
        self.head = next(self.blocks(_HEAD_BYTES))
        _refuse_binary(self.head, self.origin)

    def whole(self) -> str:
        return "".join(self.blocks())

    def blocks(self, size: int | None = None) -> Iterator[str]:
        pending, in_quotes, at_start = "", False, True
        try:
            for block, is_last in self._decoded(self.encoding, size):
                text = pending + (block.lstrip("\ufeff") if at_start else block)
                # What a last carriage return means depends on the next character.
                ready = text.rstrip("\x1a" if is_last else "\r\x1a")
                pending, at_start = text[len(ready) :], at_start and not text
                yield _with_newlines(ready, in_quotes)
                in_quotes ^= ready.count('"') % 2 == 1
        except _UndecodableError as error:
            problem = f"these bytes are not {self.encoding} text. Name the right encoding, as in "
            remedy = Setting("encoding", "cp1252")
            raise self.origin.error((problem, remedy, "."), error.args[0]) from None

    def _decoded(self, encoding: str, size: int | None = None) -> Iterator[tuple[str, bool]]:
        name = codecs.lookup(encoding).name
        if name in ("utf-16", "utf-32") and not self.source.head.startswith((*_BYTE_ORDER_MARKS,)):
            name += "-le"
        decoder, line = codecs.getincrementaldecoder(name)(), 1
        for block, is_last in chunks.with_last(self.source.blocks(size)):
            try:
                text = decoder.decode(block, is_last)
            except UnicodeDecodeError as error:
                content, at = error.object, error.start
                line += content.count(b"\n", 0, at)
                raise _UndecodableError(line, content[max(at - 15, 0) : at + 15]) from None
            line += text.count("\n")
            yield text, is_last

    def _first_error(self, encoding: str) -> _UndecodableError | None:
        try:
            for _ in self._decoded(encoding):
                pass
        except _UndecodableError as error:
            return error
        return None

    def _detect_encoding(self) -> str:
        if (fault := self._first_error("utf-8")) is None:
            return "utf-8"
        line, nearby = fault.args
        encoding = "latin-1" if self._first_error("cp1252") else "cp1252"
        _refuse_binary(self.source.head.decode(encoding), self.origin)
        word = re.sub(r"\r?\n", " ", nearby.decode(encoding))
        note = f"not UTF-8, so read as Windows-1252: {shown(word)}. If that looks wrong, name the "
        self.origin.warn((note, "encoding, as in ", Setting("encoding", "cp1251"), "."), line)
        return encoding


def _with_newlines(text: str, in_quotes: bool) -> str:
    if "\r" not in text:
        return text
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    if "\r" not in text:
        return text
    # A lone carriage return ends a line, except between quotes.
    parts, outside = text.split('"'), slice(int(in_quotes), None, 2)
    parts[outside] = [part.replace("\r", "\n") for part in parts[outside]]
    return '"'.join(parts)


def _marked_encoding(content: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS.items():
        if content.startswith(mark):
            return encoding
    head = content[:2000]
    for zeros, others, encoding in ((1, 0, "utf-16-le"), (0, 1, "utf-16-be")):
        if head[zeros::2].count(0) > len(head) / 4 > 10 * head[others::2].count(0):
            return encoding
    return None


def _refuse_binary(text: str, origin: Origin) -> None:
    head = text[:4000]
    controls = len(re.findall(r"[\x02-\x08\x0e-\x19]", head))
    if controls > len(head) / 50 or "\0" in head[:8]:
        raise origin.error(f"this is not a table in a known format ({', '.join(FORMATS)}).")
