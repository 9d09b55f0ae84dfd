"""What every drawing of the explorer has: lanes with a colour, and marks that lead to a line."""

from collections.abc import Sequence
from dataclasses import dataclass

from loopbench.protocol.loop_graph import Source
from loopbench.report.choosing import MOST_LANES
from loopbench.report.figures.style import OTHER, colour, ink_on
from loopbench.report.text import printable
from loopbench.wording import clipped

LONGEST_TEXT = 160


@dataclass(frozen=True)
class Pointable:
    """What the reader is told on pointing at something."""

    says: str
    source: int | None  # its place in `Sources.lines`


@dataclass(frozen=True)
class Lane:
    name: str
    colour: str
    ink: str  # for a number on that colour


@dataclass(frozen=True)
class QuotedLine:
    place: str
    text: str


class Sources:
    def __init__(self) -> None:
        self._places: dict[QuotedLine, int] = {}

    @property
    def lines(self) -> list[QuotedLine]:
        return list(self._places)

    def place(self, source: Source | None) -> int | None:
        if source is None:
            return None
        line = QuotedLine(shown(str(source)), shown(source.text))
        return self._places.setdefault(line, len(self._places))


def coloured(names: Sequence[str], plotted: Sequence[str]) -> list[Lane]:
    """A name keeps the colour that it has in the plots, and the others get what is left."""
    spare = iter(range(len(plotted), MOST_LANES))
    places = (plotted.index(name) if name in plotted else next(spare, None) for name in names)
    fills = (OTHER if place is None else colour(place) for place in places)
    return [Lane(shown(name), fill, ink_on(fill)) for name, fill in zip(names, fills, strict=True)]


def shown(text: str) -> str:
    return printable(clipped(text, LONGEST_TEXT))
