"""Renders a whole document as HTML: an offline page under 10 MB, or a notebook's output."""

import base64
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from hashlib import sha256
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
from markupsafe import Markup, escape

from loopbench.report.document import (
    Beside,
    BlankLine,
    Document,
    Explorer,
    Group,
    Heading,
    Holder,
    Part,
    Plot,
    Preformatted,
    Section,
    SourceListing,
    Table,
    Text,
    Tone,
    find,
)
from loopbench.report.page.explorer import exploration_json
from loopbench.report.text import printable
from loopbench.wording import clipped

if TYPE_CHECKING:
    from loopbench.report.figures.plots import Pictures

MOST_BYTES = 9_000_000
_MOST_TEXT_BYTES = 3_000_000
_ROW_CAPS = (600, 100, 20, 5, 1)  # of each table and list: the first at which the text fits
_TAG_BYTES = 100
_LONGEST_TEXT = 5000
_LONGEST_UNBROKEN = 24  # a cell with longer lines may wrap
_COMMAND = re.compile(r"`(loopbench [^`]*)`")


class _Cell(NamedTuple):
    text: str
    detail: str  # a second, lesser line
    long: bool


class _CappedTable(NamedTuple):
    header: list[str]
    rows: list[list[_Cell] | str]  # a string is a heading
    total: int  # of all rows but headings


def page(document: Document, pictures: "Pictures", name: str) -> bytes:
    """`name` is for the browser's tab."""
    script = (resources.files(__package__) / "templates/explorer.js").read_text("utf-8")
    explorations = {
        explorer.experiment.name: drawn
        for explorer in find(Explorer, document.parts)
        if (drawn := exploration_json(explorer.experiment))
    }
    extras = {
        "name": name,
        "script": Markup(script),
        "script_digest": Markup(base64.b64encode(sha256(script.encode()).digest()).decode()),
        "in_notebook": False,
    }
    return _rendered("page.html", document, pictures, explorations, _ROW_CAPS, extras).encode()


def notebook_output(document: Document, pictures: "Pictures") -> str:
    """It shares a page that is not ours, so it has no script, no id and no style beyond itself."""
    caps = (sys.maxsize, *_ROW_CAPS)
    return _rendered("notebook.html", document, pictures, {}, caps, {"in_notebook": True})


def _rendered(
    template_name: str,
    document: Document,
    pictures: "Pictures",
    explorations: dict[str, str],
    row_caps: Sequence[int],
    extras: dict[str, Any],
) -> str:
    """Pictures are embedded in turn while there is room, and after that linked. What room is
    left goes to the explorers."""
    template = _environment().get_template(template_name)
    embedded: dict[str, Markup] = {}
    explored: dict[str, str] = {}
    content = extras | {
        "document": document,
        "opening": list(_filled([*document.opening, *document.closing], pictures, explorations)),
        "sections": list(_filled(document.sections, pictures, explorations)),
        "pictures": pictures,
        "embedded": embedded,
        "explored": explored,
    }
    for most in row_caps:
        size = len(template.render(content, most=most).encode()) + len(extras.get("script", ""))
        if size <= _MOST_TEXT_BYTES:
            break
    for picture in pictures.values():
        encoded = base64.b64encode(picture.png).decode()
        size += len(encoded) + len(picture.caption) + _TAG_BYTES
        if size <= MOST_BYTES:
            embedded[picture.file] = Markup(encoded)
    for name, drawn in explorations.items():
        size += len(drawn) + _TAG_BYTES
        if size <= MOST_BYTES:
            explored[name] = drawn
    return template.render(content, most=most)


def _filled(
    parts: Sequence[Part], pictures: "Pictures", explorations: dict[str, str]
) -> Iterator[Part]:
    """The parts that have something to show."""
    for part in parts:
        if not isinstance(part, Holder):
            if _has_content(part, pictures):
                yield part
            continue
        held = list(_filled(part.parts, pictures, explorations))
        is_explored = isinstance(part, Explorer) and part.experiment.name in explorations
        if held and isinstance(part, Beside) and len(held) < len(part.parts):
            yield Group(held)
        elif held or is_explored or isinstance(part, Section):
            yield replace(part, parts=held)


def _has_content(part: Part, pictures: "Pictures") -> bool:
    match part:
        case BlankLine():
            return False
        case Text():
            return bool(part.text)
        case Preformatted():
            return bool(part.lines)
        case Table():
            return bool(part.plain_rows)
        case SourceListing():
            return bool(part.excerpts)
        case Plot():
            return part in pictures
    return True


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
        "by_tone": _by_tone,
        "sentence": _sentence,
        "capped": _capped,
    }
    return environment


def _plain(value: object) -> object:
    """Applied to all that the template prints, before it is escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(clipped(value, _LONGEST_TEXT))


def _by_tone(parts: Sequence[Part]) -> list[tuple[Tone | None, list[Part]]]:
    """Neighbouring paragraphs of one tone, together. Other parts have no tone."""
    groups = itertools.groupby(parts, lambda part: part.tone if isinstance(part, Text) else None)
    return [(tone, list(group)) for tone, group in groups]


def _sentence(text: str) -> Markup:
    return Markup(_COMMAND.sub(r"<code>\1</code>", str(escape(_plain(text)))))


def _capped(table: Table, most: int) -> _CappedTable:
    columns = table.filled_columns
    rows: list[list[_Cell] | str] = []
    room = most
    for row in table.rows:
        if not room:
            break
        if isinstance(row, Heading):
            rows.append(row.text)
        else:
            rows.append([_cell(row[n]) for n in columns])
            room -= 1
    return _CappedTable([table.header[n] for n in columns], rows, len(table.plain_rows))


def _cell(value: object) -> _Cell:
    text = "–" if value is None else str(value)
    first, _, rest = text.partition("\n")
    if len(first) > _LONGEST_UNBROKEN or len(rest) > _LONGEST_UNBROKEN:
        return _Cell(text, "", True)
    return _Cell(first, rest, False)
