"""What every figure shares: colours that are safe for the colour-blind, fonts and saving."""

import os.path
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, get_font

from loopbench.report.text import printable

# Okabe and Ito's palette, less the yellow that is hard to see on white.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000")
MARKERS = "os^Dv<>"
GREY = "#8A8A8A"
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
