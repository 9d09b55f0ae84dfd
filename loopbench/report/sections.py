"""What a page is made of. Every string is plain text, which the page escapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from matplotlib.figure import Figure


@dataclass(frozen=True)
class Sentences:
    """Prose is a paragraph a text; the other tones are lists. `loopbench ...` becomes code."""

    texts: Sequence[str]
    tone: Literal["prose", "finding", "problem", "warning"] = "prose"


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
class Beside:
    """Parts that stand side by side where the page is wide enough."""

    parts: Sequence["Part"]


@dataclass(frozen=True)
class Section:
    """Sections nest. One at the top of a page needs an anchor that is safe as a file's name."""

    title: str
    parts: Sequence["Part"]
    anchor: str = ""


Part = Sentences | Table | Preformatted | Plot | Picture | Beside | Section


def pictures_in(parts: Sequence[Part]) -> Iterator[Picture]:
    for part in parts:
        if isinstance(part, Picture):
            yield part
        elif isinstance(part, Beside | Section):
            yield from pictures_in(part.parts)
