"""Turns sections into one offline page under 10 MB, between a primer and what the run ran on."""

import base64
import re
from collections.abc import Sequence
from typing import NamedTuple

import jinja2
from markupsafe import Markup, escape

from loopbench.findings.results import Findings
from loopbench.report.sections import Heading, Part, Section, Sentences, Table, pictures_in
from loopbench.report.terminal.run import partial
from loopbench.report.text import printable
from loopbench.thresholds import MARGIN
from loopbench.wording import clipped, listed

MOST_BYTES = 9_000_000
_MOST_TEXT_BYTES = 3_000_000
_ROW_CAPS = (600, 100, 20, 5, 1)  # of each table and list: the first at which the text fits
_LONGEST_TEXT = 3000
_LONGEST_UNBROKEN = 24  # a cell with longer lines may wrap
_COMMAND = re.compile(r"`(loopbench [^`]*)`")
_TERMS = (
    ("order", "The sequence of one call's prints: i x i, or with iterations, i@0 x@0 i@1."),
    ("allowed", "An order that the executed graph and the window permit, however rare it is."),
    ("forbidden", "An order that came up though the model rules it out. There should be none."),
    ("in flight", "The most iterations seen open at once: the least window that explains a call."),
    ("torn line", "A printed line that holds more than one record."),
    ("baseline", "The narrowest setting that ran, with the same mode, threads and params."),
    (
        "verdict",
        f"Faster or slower if a speed-up's whole interval lies beyond a {MARGIN - 1:.0%} margin, "
        "same if it lies within, and otherwise unclear.",
    ),
    (
        "interval",
        "For a time, 95% over processes. For a speed-up it is wider, to allow for repeated looks "
        "and for several comparisons.",
    ),
)


class _Cell(NamedTuple):
    text: str
    detail: str  # a second, lesser line
    long: bool


class _Shown(NamedTuple):
    header: list[str]
    rows: list[list[_Cell] | str]  # a string is a heading
    total: int  # of all rows but headings
    left_out: int


def page(
    findings: Findings,
    lead: Sequence[Section],
    experiments: Sequence[Section],
) -> bytes:
    """Pictures are embedded in turn while there is room, and after that linked."""
    template = _environment().get_template("page.html")
    content = {
        "findings": findings,
        "partial": list(partial(findings)),
        "warnings": _warnings(findings),
        "lead": lead,
        "sections": [primer(), *experiments, provenance(findings)],
    }
    for most in _ROW_CAPS:
        size = len(template.render(content, most=most, embedded={}).encode())
        if size <= _MOST_TEXT_BYTES:
            break
    embedded = {}
    for picture in pictures_in([*lead, *experiments]):
        encoded = base64.b64encode(picture.png).decode()
        size += len(encoded) + len(picture.alt) + 100  # with its tag
        if size <= MOST_BYTES:
            embedded[picture.file] = Markup(encoded)
    return template.render(content, most=most, embedded=embedded).encode()


def _warnings(findings: Findings) -> list[str]:
    """Each once, after the names of the experiments that it concerns."""
    names: dict[str, list[str]] = {}
    for one in findings.experiments:
        for text in one.warnings:
            names.setdefault(text, []).append(one.experiment.name)
    several = len(findings.experiments) > 1
    return [f"[{listed(where)}] " * several + text for text, where in names.items()]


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


def primer() -> Section:
    texts = (
        "TensorFlow runs an op of a graph loop as soon as its inputs are ready, even if earlier "
        "iterations have not finished. parallel_iterations is the window that limits this: at a "
        "setting of p, iteration k + p cannot start until iterations 0 to k are all done.",
        "The window permits overlap and does not create it. A loop gains time only if its slow "
        "work needs nothing from the iteration before, and there are threads to run it. Ops that "
        "do not depend on each other may run in either order, even at 1, so prints can interleave "
        "while the result stays the same.",
    )
    terms = Table("The words on this page", ("word", "meaning"), _TERMS, folded=True)
    return Section("What parallel_iterations does", [Sentences(texts), terms], "about-the-setting")


def provenance(findings: Findings) -> Section:
    manifest = findings.run.manifest
    hosts = sorted({host for setting in findings.settings for host in setting.hosts})
    rows = [
        *manifest.versions.items(),
        *((key.replace("_gib", " (GiB)"), value) for key, value in manifest.hardware.items()),
        ("jobs ran on", ", ".join(hosts) or None),
        ("started", manifest.created),
        ("seed", str(manifest.seed)),
    ]
    files = (
        "Beside this page are summary.csv, with a row a setting; trace.json, which Perfetto "
        "opens; plots/; tables/, in Parquet; and the raw evidence in jobs/."
    )
    parts: list[Part] = [Table("", ("what", "value"), rows), Sentences([files])]
    return Section("Versions and hardware", parts, "about-the-run")
