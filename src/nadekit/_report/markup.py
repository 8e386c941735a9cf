"""HTML built as an element tree, so that the user's text is always escaped."""

import base64
import io
import re
from collections.abc import Sequence
from importlib.resources import files
from xml.etree.ElementTree import Element, tostring

from matplotlib.figure import Figure

Content = Element | str

_LONGEST_TEXT, _ALWAYS_FITS = 80, 10
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:"
# Control characters, bidirectional overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def tag(selector: str, *children: Content, **attributes: str) -> Element:
    """`selector` is a tag's name, and perhaps a class: "td.number"."""
    name, _, style = selector.partition(".")
    element = Element(name, attributes | ({"class": style} if style else {}))
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + child
        else:
            element.text = (element.text or "") + child
    return element


def document(title: str, body: Sequence[Element], style: str = "") -> str:
    """A whole page, which may load and run nothing. `style` adds to page.css."""
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", **{"http-equiv": "Content-Security-Policy", "content": _POLICY}),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", user_text(title).text or ""),
        tag("style", (files("nadekit._report") / "page.css").read_text() + style),
    ]
    page = tag("html", tag("head", *head), tag("body", tag("main", *body)), lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda it: ascii(it[0])[1:-1], text)


def user_text(text: str | None, longest: int = _LONGEST_TEXT) -> Element:
    """A name or a value. A long one is cut in the middle, since names often differ at the end."""
    if text is None:
        return tag("i", "blank")
    text, half = printable(text), longest // 2
    if len(text) <= longest:
        return tag("bdi", text, **({"title": text} if len(text) > _ALWAYS_FITS else {}))
    return tag("bdi", f"{text[:half]}\u2026{text[-half:]}", title=text[:2000])


def table(titles: list[str], rows: list[list[Content]], n_text: int = 1) -> Element:
    """The columns after the first `n_text` hold numbers."""

    def line(name: str, cells: list[Content]) -> Element:
        kinds = [name if place < n_text else f"{name}.number" for place in range(len(cells))]
        return tag("tr", *map(tag, kinds, cells))

    return tag("table", line("th", [*titles]), *(line("td", cells) for cells in rows))


def picture(figure: Figure, description: str) -> Element:
    image = io.BytesIO()
    figure.savefig(image, format="png", dpi=160, metadata={"Software": None})
    source = "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
    return tag("img", src=source, alt=description, width=f"{figure.get_figwidth() * 100:.0f}")
