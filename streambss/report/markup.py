"""HTML in which text stays text, with pictures and sound held in the page itself."""

import base64
import html
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import soundfile
from matplotlib.figure import Figure

from streambss.numerics import Floats

DPI = 150
POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"


class Markup(str):
    """Already HTML. Any other string is escaped on its way into the page."""


def tag(name: str, /, *children: object, **attributes: str) -> Markup:
    """An element; one without children gets no closing tag. A trailing `_` lets `class_` name `class`."""
    named = "".join(f' {key.rstrip("_").replace("_", "-")}="{_text(value)}"' for key, value in attributes.items())
    inside = "".join(child if isinstance(child, Markup) else _text(child) for child in children)
    return Markup(f"<{name}{named}>{inside}</{name}>" if children else f"<{name}{named}>")


def _text(value: object) -> str:
    return html.escape(str(value)).encode(errors="backslashreplace").decode()  # a file's name may not be Unicode


def page(title: str, body: Iterable[Markup]) -> str:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=POLICY),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", title),
        tag("style", Markup(Path(__file__).with_name("style.css").read_text("utf-8"))),
    )
    return f"<!doctype html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    lines = [tag("tr", *(tag("td", cell) for cell in row)) for row in rows]
    return tag("table", tag("tr", *(tag("th", name) for name in header)), *lines)


def picture(figure: Figure, description: str) -> Markup:
    png = io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI)
    return tag("img", src=_data("image/png", png), alt=description)


def player(samples: Floats, rate: int, caption: str) -> Markup:
    flac = io.BytesIO()
    soundfile.write(flac, samples, rate, "PCM_16", format="FLAC")
    return tag("figure", tag("figcaption", caption), tag("audio", "", controls="", src=_data("audio/flac", flac)))


def _data(kind: str, content: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
