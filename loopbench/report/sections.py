"""What a page is made of. Every string is plain text, which the page escapes."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

from matplotlib.figure import Figure

from loopbench.findings.results import ExperimentResult
from loopbench.protocol.evidence import Excerpt


@dataclass(frozen=True)
class Sentences:
    """The first three tones give paragraphs, the others lists. `loopbench ...` becomes code."""

    texts: Sequence[str]
    tone: Literal["prose", "aside", "answer", "finding", "problem", "warning"] = "prose"


@dataclass(frozen=True)
class Heading:
    """A row that names the rows below it."""

    text: str


@dataclass(frozen=True)
class Table:
    """None shows as a dash, and a column of nothing else is left out. A long table is folded."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object] | Heading]
    note: str = ""
    folded: bool = False


@dataclass(frozen=True)
class Preformatted:
    title: str
    text: str


@dataclass(frozen=True)
class Plot:
    """Build the figure inside `style.styled()`. It becomes `plots/<anchor>-<stem>.png`."""

    stem: str
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Picture:
    """A plot once it is rendered."""

    file: str
    caption: str
    alt: str
    png: bytes


@dataclass(frozen=True)
class Glance:
    """The overview: a row an experiment."""

    experiments: Sequence[ExperimentResult]


@dataclass(frozen=True)
class Listing:
    excerpts: Sequence[Excerpt]
    marked: Collection[str] = ()  # lines, as "file.py:12"


@dataclass(frozen=True)
class Explorer:
    """`parts` are shown in print, and wherever the script does not run."""

    json: str  # what the script draws
    parts: Sequence["Part"]


@dataclass(frozen=True)
class Beside:
    """Two parts that stand side by side where the page is wide enough. A third goes under the
    first."""

    parts: Sequence["Part"]


@dataclass(frozen=True)
class Fold:
    title: str
    parts: Sequence["Part"]


@dataclass(frozen=True)
class Section:
    """Sections nest. One at the top of a page needs an anchor that is safe as a file's name."""

    title: str
    parts: Sequence["Part"]
    anchor: str = ""


Holder = Explorer | Beside | Fold | Section
Part = Sentences | Table | Preformatted | Plot | Picture | Glance | Listing | Holder
P = TypeVar("P")


def find(kind: type[P], parts: Sequence[Part]) -> Iterator[P]:
    for part in parts:
        if isinstance(part, kind):
            yield part
        if isinstance(part, Holder):
            yield from find(kind, part.parts)
