"""Renders a whole document as HTML: an offline page under 10 MB, or a notebook's output."""

import base64
import itertools
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2
from markupsafe import Markup

from loopbench.report.document import (
    Beside,
    BlankLine,
    Diff,
    Document,
    Explorer,
    Files,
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
    Verbatim,
    find,
)
from loopbench.report.page import markup
from loopbench.report.page.explorer.packing import packed_exploration

if TYPE_CHECKING:
    from loopbench.report.figures.plots import Pictures

MOST_BYTES = 9_000_000
_MOST_TEXT_BYTES = 3_000_000
_MOST_EXPLORER_BYTES = 4_000_000  # of all together
_SCRIPTS = ("copy.js", "explorer_drawing.js", "explorer.js")
_ROW_CAPS = (600, 100, 20, 5, 1)  # of each table and list: the first at which the text fits
_TAG_BYTES = 100
_LONGEST_DIFF = 100_000  # that the page holds whole, to be copied
_LONGEST_UNBROKEN = 24  # a cell with longer lines may wrap


class _Cell(NamedTuple):
    text: str
    detail: str  # a second, lesser line
    long: bool


class _CappedTable(NamedTuple):
    header: list[str]
    rows: list[list[_Cell] | str]  # a string is a heading
    total: int  # of all rows but headings


def page(
    document: Document, pictures: "Pictures", name: str, files: Mapping[str, str] | None = None
) -> bytes:
    """`name` is for the browser's tab. `files` gives the path from the page to each file that is
    beside it, by that file's usual name in a run. The page names no other."""
    templates = resources.files(__package__) / "templates"
    script = "".join((templates / file).read_text("utf-8") for file in _SCRIPTS)
    explorations = _explorations(document)
    extras = {
        "name": name,
        "script": Markup(script),
        "script_digest": Markup(base64.b64encode(sha256(script.encode()).digest()).decode()),
        "in_notebook": False,
        "files": files or {},
    }
    return _rendered("page.html", document, pictures, explorations, _ROW_CAPS, extras).encode()


def _explorations(document: Document) -> dict[str, str]:
    """By experiment. Each has an equal share of the room that the earlier ones left."""
    explorers, room = list(find(Explorer, document.parts)), _MOST_EXPLORER_BYTES
    found: dict[str, str] = {}
    for done, explorer in enumerate(explorers):
        share = room // (len(explorers) - done)
        packed = packed_exploration(explorer.experiment, share, explorer.with_timelines)
        if packed is not None:
            found[explorer.experiment.name] = Markup(packed)
            room -= len(packed)
    return found


def notebook_output(document: Document, pictures: "Pictures") -> str:
    """It shares a page that is not ours, so it has no script, no id and no style beyond itself."""
    caps = (sys.maxsize, *_ROW_CAPS)
    if document.report and not document.report.is_file():
        document = replace(document, report=None)
    extras = {"in_notebook": True, "files": {}}
    return _rendered("notebook.html", document, pictures, {}, caps, extras)


def _rendered(
    template_name: str,
    document: Document,
    pictures: "Pictures",
    explorations: dict[str, str],
    row_caps: Sequence[int],
    extras: dict[str, Any],
) -> str:
    """Pictures are embedded in turn while there is room, and after that linked."""
    template = _environment().get_template(template_name)
    embedded: dict[str, Markup] = {}
    at_hand = pictures, explorations, extras["files"]
    content = extras | {
        "document": document,
        "opening": list(_filled([*document.opening, *document.closing], *at_hand)),
        "sections": list(_filled(document.sections, *at_hand)),
        "pictures": pictures,
        "embedded": embedded,
        "explored": dict.fromkeys(explorations, ""),  # their room is counted apart from the text
    }
    for most in row_caps:
        size = len(template.render(content, most=most).encode()) + len(extras.get("script", ""))
        if size <= _MOST_TEXT_BYTES:
            break
    size += sum(len(packed) + _TAG_BYTES for packed in explorations.values())
    for picture in pictures.values():
        encoded = base64.b64encode(picture.png).decode()
        size += len(encoded) + len(picture.caption) + _TAG_BYTES
        if size <= MOST_BYTES:
            embedded[picture.file] = Markup(encoded)
    return template.render(content, most=most, explored=explorations)


def _filled(
    parts: Sequence[Part],
    pictures: "Pictures",
    explorations: dict[str, str],
    files: Mapping[str, str],
) -> Iterator[Part]:
    """The parts that have something to show."""
    for part in parts:
        if not isinstance(part, Holder):
            if _has_content(part, pictures, files):
                yield part
            continue
        held = list(_filled(part.parts, pictures, explorations, files))
        is_explored = isinstance(part, Explorer) and part.experiment.name in explorations
        if held and isinstance(part, Beside) and len(held) < len(part.parts):
            yield Group(held)
        elif held or is_explored or isinstance(part, Section):
            yield replace(part, parts=held)


def _has_content(part: Part, pictures: "Pictures", files: Mapping[str, str]) -> bool:
    match part:
        case BlankLine():
            return False
        case Text() | Diff():
            return bool(part.text)
        case Preformatted():
            return bool(part.lines)
        case Files():
            return any(name in files for name in part.contents)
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
        finalize=markup.plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "kind": lambda part: type(part).__name__,
        "by_tone": _by_tone,
        "capped": _capped,
        "prose": markup.prose,
        "without_backticks": markup.without_backticks,
        "exact_attribute": markup.exact_attribute,
        "download_address": markup.download_address,
        "diff_line_kinds": markup.diff_line_kinds,
    }
    environment.globals["longest_diff"] = _LONGEST_DIFF
    return environment


def _by_tone(parts: Sequence[Part]) -> list[tuple[Tone | None, list[Part]]]:
    """Neighbouring paragraphs of one tone, together. Other parts have no tone."""
    groups = itertools.groupby(parts, lambda part: part.tone if isinstance(part, Text) else None)
    return [(tone, list(group)) for tone, group in groups]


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
    kind = Verbatim if isinstance(value, Verbatim) else str
    if len(first) > _LONGEST_UNBROKEN or len(rest) > _LONGEST_UNBROKEN:
        return _Cell(kind(text), "", True)
    return _Cell(kind(first), kind(rest), False)
