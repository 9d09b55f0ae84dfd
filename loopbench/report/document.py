"""What an answer is made of, whether the terminal shows it or a page does.

Every string is plain text, which each renderer escapes in its own way. In a paragraph, a title, a
table or a caption, a page sets what stands in `backticks` as code. A plot is only named here, so
building a document draws nothing and imports nothing slow.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar

if TYPE_CHECKING:
    from loopbench.findings.results import ExperimentResult
    from loopbench.protocol.evidence import Excerpt


class Rank(IntEnum):
    """How much a reader needs a part. A page shows every rank.

    The terminal shows those above DETAIL. If it must fit one screen, it drops the lowest first.
    """

    ANSWER = auto()
    ACTION = auto()
    CAUSE = auto()
    DOUBT = auto()
    EVIDENCE = auto()
    ASIDE = auto()
    DETAIL = auto()  # --verbose adds these
    BACKGROUND = auto()  # only a page has room for these: they say nothing new about the program


class Verbatim(str):
    """A title or a cell that is all the user's own text, so that its backticks mean nothing."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Part:
    rank: Rank = Rank.ANSWER
    noun: str = "part"  # what it is counted as, if it does not fit the screen


Tone = Literal["prose", "aside", "answer", "finding", "problem", "warning"]


@dataclass(frozen=True)
class Text(Part):
    """A paragraph. On a page, neighbours with one of the last three tones form a list."""

    text: str
    tone: Tone = "prose"
    lead: str = ""  # such as "Fix:"
    wraps: bool = True  # in the terminal
    most_lines: int | None = None  # in the terminal, without --verbose


@dataclass(frozen=True)
class BlankLine(Part):
    """In the terminal it goes with whatever follows it. A page has margins instead."""


@dataclass(frozen=True)
class Preformatted(Part):
    lines: Sequence[str]
    title: str = ""
    brief: Sequence[str] | None = None  # what the terminal shows without --verbose, if not all


@dataclass(frozen=True)
class Diff(Part):
    """An edit to the user's files. A page lets the reader copy or save `text`, byte for byte."""

    text: str
    title: str = ""
    file: str = "edit.diff"  # the name under which it is saved

    @property
    def lines(self) -> list[str]:
        """To show. The text itself keeps the file's line ends and byte order mark."""
        return self.text.replace("\r\n", "\n").replace("\ufeff", "").rstrip("\n").split("\n")


@dataclass(frozen=True)
class Files(Part):
    """Links to files of the run. A page leaves out each that is not beside it.

    This is the only way in which a page may name such a file.
    """

    contents: Mapping[str, str]  # what each holds, by its usual name in the run


@dataclass(frozen=True)
class SourceLine(Part):
    place: str
    code: str
    says: str = ""


@dataclass(frozen=True)
class Heading:
    """A row of a table that names the rows below it."""

    text: str


Row = Sequence[object]


@dataclass(frozen=True)
class Table(Part):
    """A cell of None shows as a dash. On a page, a long table is folded."""

    header: Sequence[str]
    rows: Sequence[Row | Heading]
    title: str = ""
    note: str = ""
    folded: bool = False
    right_aligned: Mapping[int, int] = field(default_factory=dict)  # column: its least width

    @property
    def plain_rows(self) -> list[Row]:
        return [row for row in self.rows if not isinstance(row, Heading)]

    @property
    def filled_columns(self) -> list[int]:
        """The columns that have anything in them. The others are left out."""
        rows = self.plain_rows
        return [n for n in range(len(self.header)) if any(row[n] not in (None, "") for row in rows)]


@dataclass(frozen=True)
class Glance(Part):
    """What the setting changes, with a row for each experiment."""

    experiments: Sequence["ExperimentResult"]


@dataclass(frozen=True)
class SourceListing(Part):
    excerpts: Sequence["Excerpt"]
    marked: Collection[str] = ()  # lines, as "file.py:12"
    blames: bool = True  # whether the marked lines are at fault


PlotKind = Literal[
    "order",
    "variety",
    "lattice",
    "timeline",
    "speed",
    "updates",
    "arrivals",
    "sweep",
    "prediction",
    "critical-path",
    "cores",
    "options",
    "account",
    "steps",
    "changed-account",
    "changed-times",
    "changed-results",
]


@dataclass(frozen=True, eq=False)  # each is a key of its own
class Plot(Part):
    """A plot that is drawn only for a page, and left out if it then has nothing to show."""

    kind: PlotKind
    subject: object  # what `figures.plots` draws it from
    prefix: str  # of its file's name


@dataclass(frozen=True)
class Holder(Part):
    """What it holds is shown only where the holder itself is."""

    parts: Sequence[Part]


@dataclass(frozen=True)
class Group(Holder):
    indented: bool = False


@dataclass(frozen=True)
class Beside(Holder):
    """Where the page is wide enough, the second part stands to the right of the others."""


@dataclass(frozen=True)
class Fold(Holder):
    """A page hides the parts until the reader clicks the title."""

    title: str
    titled_in_terminal: bool = True


@dataclass(frozen=True)
class Explorer(Holder):
    """The page's script draws the experiment. The parts stand in wherever no script runs."""

    experiment: "ExperimentResult"
    with_timelines: bool = True  # a page that has its own keeps the colours of ops for that


@dataclass(frozen=True)
class Section(Holder):
    title: str
    anchor: str = ""  # each of a document's own sections needs one
    gist: str = ""  # if given, it stands for the parts in the terminal, without --verbose


@dataclass(frozen=True)
class Document:
    opening: Sequence[Part]
    sections: Sequence[Section] = ()
    # The terminal ends with these. A page has them before its sections, where they will be read.
    closing: Sequence[Part] = ()
    title: str = ""
    report: Path | None = None  # the page in a run's folder
    one_screen: bool = False  # whether the terminal leaves out what does not fit

    @property
    def parts(self) -> list[Part]:
        return [*self.opening, *self.sections, *self.closing]


P = TypeVar("P", bound=Part)


def find(kind: type[P], parts: Sequence[Part]) -> Iterator[P]:
    for part in parts:
        if isinstance(part, kind):
            yield part
        if isinstance(part, Holder):
            yield from find(kind, part.parts)
