"""Turns sections into one offline page under 10 MB."""

import base64
import re
from collections.abc import Sequence
from hashlib import sha256
from importlib import resources
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from loopbench.report.sections import Explorer, Heading, Picture, Section, Table, find
from loopbench.report.text import printable
from loopbench.wording import clipped

MOST_BYTES = 9_000_000
_MOST_TEXT_BYTES = 3_000_000
_ROW_CAPS = (600, 100, 20, 5, 1)  # of each table and list: the first at which the text fits
_LONGEST_TEXT = 3000
_LONGEST_UNBROKEN = 24  # a cell with longer lines may wrap
_COMMAND = re.compile(r"`(loopbench [^`]*)`")


class _Cell(NamedTuple):
    text: str
    detail: str  # a second, lesser line
    long: bool


class _Shown(NamedTuple):
    header: list[str]
    rows: list[list[_Cell] | str]  # a string is a heading
    total: int  # of all rows but headings
    left_out: int


def page(title: str, opening: Section, sections: Sequence[Section]) -> bytes:
    """Pictures are embedded in turn while there is room, and after that linked. What room is
    left goes to the explorers."""
    template = _environment().get_template("page.html")
    script = (resources.files(__package__) / "templates/explorer.js").read_text("utf-8")
    embedded: dict[str, Markup] = {}
    explorations: set[str] = set()
    content = {
        "title": title,
        "opening": opening,
        "sections": sections,
        "script": Markup(script),
        "script_digest": Markup(base64.b64encode(sha256(script.encode()).digest()).decode()),
        "embedded": embedded,
        "explorations": explorations,
    }
    for most in _ROW_CAPS:
        size = len(template.render(content, most=most).encode()) + len(script)
        if size <= _MOST_TEXT_BYTES:
            break
    for picture in find(Picture, [opening, *sections]):
        encoded = base64.b64encode(picture.png).decode()
        size += len(encoded) + len(picture.alt) + 100  # with its tag
        if size <= MOST_BYTES:
            embedded[picture.file] = Markup(encoded)
    for explorer in find(Explorer, sections):
        size += len(explorer.json) + 100
        if size <= MOST_BYTES:
            explorations.add(explorer.json)
    return template.render(content, most=most).encode()


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        finalize=_plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda part: type(part).__name__,
        "sentence": _sentence,
        "shown": _shown,
    }
    return environment


def _plain(value: object) -> object:
    """Applied to all that the template prints, before it is escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(clipped(value, _LONGEST_TEXT))


def _sentence(text: str) -> Markup:
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(_plain(text)))))


def _shown(table: Table, most: int) -> _Shown:
    plain = [row for row in table.rows if not isinstance(row, Heading)]
    kept = [n for n in range(len(table.header)) if any(row[n] not in (None, "") for row in plain)]
    rows: list[list[_Cell] | str] = []
    room = most
    for row in table.rows:
        if not room:
            break
        room -= not isinstance(row, Heading)
        rows.append(row.text if isinstance(row, Heading) else [_cell(row[n]) for n in kept])
    return _Shown([table.header[n] for n in kept], rows, len(plain), max(0, len(plain) - most))


def _cell(value: object) -> _Cell:
    text = "–" if value is None else str(value)
    first, _, rest = text.partition("\n")
    if len(first) > _LONGEST_UNBROKEN or len(rest) > _LONGEST_UNBROKEN:
        return _Cell(text, "", True)
    return _Cell(first, rest, False)
