"""Renders a document as lines of text: its top ranks, or with `verbose` its details too."""

import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rich.cells import cell_len

from loopbench.report.document import (
    BlankLine,
    Diff,
    Document,
    Fold,
    Glance,
    Group,
    Heading,
    Holder,
    Part,
    Preformatted,
    Rank,
    Section,
    SourceLine,
    Table,
    Text,
)
from loopbench.report.text import printable
from loopbench.wording import clipped, counted, listed

if TYPE_CHECKING:
    from loopbench.findings.results import Impact

SCREEN_LINES, SCREEN_COLUMNS = 24, 100
_CLOSING_LINES = 3  # what was left out, and where the report is
_INDENT = "  "
_NOTED = {"uncompared": "Not compared in {}", "always": "A fault in {}"}
_GLANCE_HEADER = ("Does the setting change…", "the order?", "the time?", "the result?")


class _Passage(NamedTuple):
    """The lines of one part, which are shown or left out together."""

    part: Part
    lines: list[str]
    is_cut: bool = False


def terminal_lines(document: Document, verbose: bool = False) -> list[str]:
    """They are safe to print, whatever the user's text held."""
    fits_screen = document.one_screen and not verbose
    ending = [Text(f"Report: {document.report}", wraps=False)] if document.report else []
    layout = _Layout(verbose, fits_screen)
    if fits_screen:
        lines = list(_fitted(_spaced(layout.passages(document.parts))))
        lines += [part.text for part in ending]
    else:
        passages = _spaced(layout.passages([*document.parts, *ending]))
        lines = [line for passage in passages for line in passage.lines]
    return [printable(line) for line in lines]


def terminal_text(document: Document, verbose: bool = False) -> str:
    return "\n".join(terminal_lines(document, verbose))


class _Layout:
    def __init__(self, verbose: bool, clips_lines: bool) -> None:
        self._verbose = verbose
        self._clips_lines = clips_lines
        self._lowest = Rank.DETAIL if verbose else Rank.ASIDE

    def passages(self, parts: Iterable[Part], indent: str = "") -> Iterator[_Passage]:
        for part in parts:
            if part.rank <= self._lowest:
                yield from self._of_part(part, indent)

    def _of_part(self, part: Part, indent: str) -> Iterator[_Passage]:
        """Plots, listings and links are for a page, and give nothing here."""
        match part:
            case Text():
                yield self._paragraph(part, indent)
            case BlankLine():
                yield _Passage(part, [])
            case Preformatted():
                yield _Passage(part, self._preformatted(part, indent))
            case Diff():
                yield _Passage(
                    part, self._preformatted(Preformatted(part.lines, part.title), indent)
                )
            case SourceLine():
                yield self._source_line(part, indent)
            case Table():
                yield _Passage(part, _table(part, indent))
            case Glance():
                yield _Passage(part, _table(_glance(part), indent))
            case Section() if part.gist and not self._verbose:
                yield self._paragraph(Text(part.gist, lead=f"{part.title}:"), indent)
            case Section():
                yield _Passage(part, [indent + part.title])
                yield from self.passages(part.parts, indent + _INDENT)
            case Fold(titled_in_terminal=True):
                held = list(self.passages(part.parts, indent + _INDENT))
                if any(passage.lines for passage in held):
                    title = Text(f"{part.title}:")
                    yield from self.passages([BlankLine(), title], indent)
                    yield from held
            case Group(indented=True):
                yield from self.passages(part.parts, indent + _INDENT)
            case Holder():
                yield from self.passages(part.parts, indent)

    def _paragraph(self, text: Text, indent: str) -> _Passage:
        start = f"{indent}{text.lead} " if text.lead else indent
        whole = _wrapped(text.text, start) if text.wraps else [start + text.text]
        lines = whole
        if text.most_lines and len(whole) > text.most_lines and not self._verbose:
            *first, last = whole[: text.most_lines]
            lines = [*first, f"{last} …"]
        lines = [self._clipped(line) for line in lines]
        return _Passage(text, lines, is_cut=lines != whole)

    def _preformatted(self, part: Preformatted, indent: str) -> list[str]:
        lines = part.lines if self._verbose or part.brief is None else part.brief
        if not part.title:
            return [(indent + line).rstrip() for line in lines]
        return [f"{indent}{part.title}:", *((indent + _INDENT + line).rstrip() for line in lines)]

    def _source_line(self, line: SourceLine, indent: str) -> _Passage:
        says = self._paragraph(Text(line.says, most_lines=2), indent + _INDENT + _INDENT)
        code = self._clipped(f"{indent}{line.place}  {line.code}")
        return _Passage(line, [code, *says.lines], says.is_cut)

    def _clipped(self, line: str) -> str:
        return clipped(line, SCREEN_COLUMNS) if self._clips_lines else line


def _wrapped(text: str, start: str) -> list[str]:
    return textwrap.wrap(
        text,
        SCREEN_COLUMNS,
        initial_indent=start,
        subsequent_indent=" " * len(start),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _spaced(passages: Iterable[_Passage]) -> list[_Passage]:
    """Joins each blank line to the passage after it. None is doubled, or comes first or last."""
    spaced: list[_Passage] = []
    after_blank = False
    for passage in passages:
        if isinstance(passage.part, BlankLine):
            after_blank = bool(spaced)
        elif passage.lines:
            spaced.append(passage._replace(lines=["", *passage.lines]) if after_blank else passage)
            after_blank = False
    return spaced


def _fitted(passages: Sequence[_Passage]) -> Iterator[str]:
    """Fills one screen, from the top rank down, and says what was left out."""
    any_cut = any(passage.is_cut for passage in passages)
    room = SCREEN_LINES - _CLOSING_LINES
    if sum(len(passage.lines) for passage in passages) < SCREEN_LINES and not any_cut:
        room = SCREEN_LINES
    kept = set()
    for number, passage in sorted(enumerate(passages), key=lambda pair: pair[1].part.rank):
        if len(passage.lines) <= room:
            room -= len(passage.lines)
            kept.add(number)
    for number in sorted(kept):
        yield from passages[number].lines
    left_out = Counter(passage.part.noun for n, passage in enumerate(passages) if n not in kept)
    if left_out:
        nouns = listed(counted(count, noun) for noun, count in left_out.items())
        yield from _wrapped(f"Left out: {nouns}. See --verbose, or the report.", "")
    elif any_cut:
        yield "For the lines that are cut short, see --verbose, or the report."


def _table(table: Table, indent: str) -> list[str]:
    if not (columns := table.filled_columns):
        return []
    widths = {
        n: max(cell_len(_cell(row[n])) for row in (table.header, *table.plain_rows))
        for n in columns
    }

    def padded(column: int, value: object) -> str:
        cell = _cell(value)
        if column in table.right_aligned:
            return cell.rjust(max(widths[column], table.right_aligned[column]))
        return cell + " " * (widths[column] - cell_len(cell))

    lines = [f"{indent}{table.title}:"] if table.title else []
    inner = indent + _INDENT if table.title else indent
    for row in (table.header, *table.rows):
        if isinstance(row, Heading):
            lines.append(f"{inner}({row.text})")
        else:
            lines.append((inner + "  ".join(padded(n, row[n]) for n in columns)).rstrip())
    return lines + _wrapped(table.note, inner)


def _cell(value: object) -> str:
    return "-" if value is None else printable(str(value)).replace("\n", " ")


def _glance(glance: Glance) -> Table:
    """What would make a row too wide goes in a note below."""
    overviews = [(result.experiment.name, result.overview) for result in glance.experiments]
    if all(impact.answer == "uncompared" for _, overview in overviews for impact in overview):
        return Table(_GLANCE_HEADER, [])
    noted: dict[str, dict[str, None]] = {}
    for name, overview in overviews:
        for impact in overview:
            if lead := _NOTED.get(impact.answer):
                noted.setdefault(f"{lead}: {impact.detail}.", {})[name] = None
    notes = (text.format(listed(names)) for text, names in noted.items())
    rows = [(name, *map(_impact, overview)) for name, overview in overviews]
    return Table(_GLANCE_HEADER, rows, note=" ".join(notes))


def _impact(impact: "Impact") -> str:
    if impact.answer == "yes":
        return f"yes: {impact.detail}"
    if impact.answer == "always":
        return "no (see below)"
    return impact.detail if impact.answer == "slightly" else impact.word
