"""What every figure shares: what each colour means, fonts and saving.

A picture takes its colours from here by their meaning, and its key names each one that it uses.
"""

import os.path
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import matplotlib
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from loopbench.protocol.journal import PartKind
from loopbench.report.text import printable

# Okabe and Ito's palette, which is safe for the colour-blind. Its yellow is hard to see on white.
_BLUE, _ORANGE, _GREEN, _PINK, _SKY = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9"
_VERMILION, _INDIGO, _OLIVE = "#D55E00", "#332288", "#999933"  # the last two are Paul Tol's

# For what the user named: a print's label, an op, a line of a plot. Each keeps its index, and so
# its colour and marker, in all the pictures of an experiment. None looks like FAULT or CRITICAL.
COLOURS = (_BLUE, _ORANGE, _GREEN, _PINK, _SKY, _INDIGO, _OLIVE)
MARKERS = "os^Dv<>"

MEASURED = _BLUE  # what was seen or timed: a speed-up, an option with the same result
MEASURED_TOO = _SKY  # parts one measured thing from its neighbour
ORDERS = ("#44586A", "#9DB0C0")  # whole orders that were seen, each apart from the next
PREDICTED = _ORANGE
DOUBTFUL = _ORANGE  # a result that is neither the same nor wrong, such as other random numbers
ADVISED = _GREEN  # the advised option, or the program after the fix
FAULT = _VERMILION  # a forbidden order, another result, the blamed line, updates that clash
CRITICAL = "#000000"  # the critical path
GREY = "#8A8A8A"  # a line to read against: as written, a limit, the source's order
OTHER = "#C8C8C8"  # all that has no colour of its own: other ops, rarer orders
BAND = "#E9E9E9"  # a region behind the data: an iteration, the allowed orders, no gain

# Where the time of a run goes.
PART_COLOURS: dict[PartKind, str] = {
    "setup": GREY,
    "tracing": _INDIGO,
    "compiling": _PINK,
    "input": _ORANGE,
    "graph": _BLUE,
    "eager": _GREEN,
    "python": _SKY,
}

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a user's label stays a $
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}


class Drawing(NamedTuple):
    stem: str  # the end of its file's name
    caption: str  # its first sentence is also the picture's alternative text
    figure: Figure


def styled() -> AbstractContextManager[None]:
    """Draw and save inside this; it leaves a calling program's own settings alone."""
    return matplotlib.rc_context(_STYLE)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def ink_on(fill: str) -> str:
    """The colour of text that can be read on this fill."""
    red, green, blue = to_rgb(fill)
    return "white" if 0.3 * red + 0.6 * green + 0.1 * blue < 0.5 else "black"


def short(label: str, most: int = 28) -> str:
    """A user's label made fit for an axis. The end of an op's name says the most, so it stays."""
    label = _one_line(label)
    return label if len(label) <= most else "…" + label[1 - most :]


def short_apart(labels: Sequence[str], most: int = 28) -> list[str]:
    """Like `short`, but labels that end alike show where they differ, or else get a number."""
    wholes = [_one_line(label) for label in labels]
    ends = [short(whole, most) for whole in wholes]
    names = []
    for whole, end in zip(wholes, ends, strict=True):
        alike = {other for other, its in zip(wholes, ends, strict=True) if its == end}
        shared = len(os.path.commonprefix(list(alike)))
        names.append(_around(whole, shared, most) if len(alike) > 1 else end)
    return [
        short(f"{name} #{number}", most) if names.count(name) > 1 else name
        for number, name in enumerate(names, 1)
    ]


def _around(label: str, place: int, most: int) -> str:
    """The text around a place in the label, then as much of its end as fits."""
    start = max(0, place - most // 4)
    stop = start + most // 2
    head = ("…" if start else "") + label[start:stop]
    return head + short(label[stop:], most - len(head))


def _one_line(label: str) -> str:
    return printable(label).replace("\n", " ")


def save(figure: Figure, path: Path | BinaryIO) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(path, dpi=110)


def drawable(texts: Sequence[str]) -> list[str]:
    """Spells a character that matplotlib's fonts lack as its code, since empty boxes look alike."""
    missing = {ord(character) for text in texts for character in text}
    for family in matplotlib.rcParams["font.family"]:
        missing -= _characters(findfont(FontProperties(family=[family])))
    codes = {code: chr(code).encode("unicode_escape").decode() for code in missing}
    return [text.translate(codes) for text in texts]


@cache
def _characters(font_file: str) -> frozenset[int]:
    return frozenset(get_font(font_file).get_charmap())
