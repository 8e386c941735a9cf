"""From a file's bytes to its text, a block at a time."""

import codecs
import re
from collections.abc import Iterator
from itertools import dropwhile, islice

import chardet

from nadekit._errors import Setting, shown
from nadekit._files.common.chunks import with_last
from nadekit._files.common.origin import Origin
from nadekit._files.common.request import FORMATS
from nadekit._files.common.source import Source

# A table has too few words to tell other code pages from Windows-1252.
_ALL = ["utf-8", "utf-8-sig", "cp1252", "latin-1"]
_ALL += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]
_CONTROLS = re.compile(r"[\x02-\x08\x0e-\x19]")
_HEAD_BYTES = 2_000_000


class Text:
    """A file's text, with no byte-order mark and with "\\n" ending every line.

    `head` is its start. `spelling` has the line end that it had, and whether it had UTF-8's mark.
    """

    def __init__(self, source: Source, encoding: str | None) -> None:
        self.source, self.origin, self.encoding = source, Origin(source.name), encoding or ""
        # Plain ASCII says nothing of the encoding, so the sample starts at the first other byte.
        blocks: Iterator[bytes] = dropwhile(bytes.isascii, source.blocks())
        sample = b"".join(islice(blocks, 2))
        if encoding is None or codecs.lookup(encoding).name in ("utf-16", "utf-32"):
            found = chardet.detect(sample or source.head, max_bytes=1 << 24, include_encodings=_ALL)
            self.encoding = codecs.lookup(found["encoding"] or "utf-8").name
        start = next(source.blocks(200_000)).decode(self.encoding, "ignore")
        if "\0" in start[:8] or len(_CONTROLS.findall(start[:4000])) > len(start[:4000]) / 50:
            raise self.origin.error(f"this is not a table in any of {', '.join(FORMATS)}.")
        line_end = [*re.findall(r"\r\n?|\n", re.sub('"[^"]*"', "", start)), "\n"][0]
        self.spelling = {"line_end": line_end, "bom": source.head.startswith(codecs.BOM_UTF8)}
        self.head = next(self.blocks(_HEAD_BYTES), "")
        if sample and not (encoding or self.encoding.startswith("utf")):
            line, words = self._first(r"[^\0-\x7f]")
            note = f"not UTF-8, so read as Windows-1252: {words}. If that looks wrong, name the "
            self.origin.warn((note, "encoding, as in ", Setting("encoding", "cp1251"), "."), line)

    def whole(self) -> str:
        return "".join(self.blocks())

    def blocks(self, size: int | None = None) -> Iterator[str]:
        pending, in_quotes = "", False
        decoded = codecs.iterdecode(self.source.blocks(size), self.encoding)
        try:
            for number, (block, is_last) in enumerate(with_last(decoded)):
                text = pending + (block if number else block.lstrip("\ufeff"))
                # What a last carriage return means depends on the next character.
                ready = text.rstrip("\x1a" if is_last else "\r\x1a")
                pending = text[len(ready) :]
                yield _with_newlines(ready, in_quotes)
                in_quotes ^= ready.count('"') % 2 == 1
        except UnicodeDecodeError:
            line, words = self._first("\ufffd")
            problem = f"{words} is not {self.encoding} text. Name the right encoding, as in "
            raise self.origin.error((problem, Setting("encoding", "cp1252"), "."), line) from None

    def _first(self, pattern: str) -> tuple[int, str]:
        """The first line that matches, and the text around the match."""
        line = 1
        for block in codecs.iterdecode(self.source.blocks(), self.encoding, "replace"):
            before, *after = re.split(f"(?={pattern})", block, maxsplit=1)
            line += before.count("\n")
            if after:
                break
        return line, shown(" ".join((before[-15:] + "".join(after)[:15]).split()))


def _with_newlines(text: str, in_quotes: bool) -> str:
    text = text.replace("\r\r\n", "\n").replace("\r\n", "\n")
    if "\r" not in text:
        return text
    # A lone carriage return ends a line, except between quotes.
    parts, outside = text.split('"'), slice(int(in_quotes), None, 2)
    parts[outside] = [part.replace("\r", "\n") for part in parts[outside]]
    return '"'.join(parts)
