"""What every figure shares: colours that are safe for the colour-blind, fonts and saving."""

import warnings
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO

import matplotlib
from matplotlib.figure import Figure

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


def styled() -> AbstractContextManager[None]:
    """Draw and save inside this; it leaves a calling program's own settings alone."""
    return matplotlib.rc_context(_STYLE)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def short(label: str, most: int = 28) -> str:
    """A user's label made fit for an axis. The end of an op's name says the most, so it stays."""
    label = printable(label).replace("\n", " ")
    return label if len(label) <= most else "…" + label[1 - most :]


def save(figure: Figure, path: Path | BinaryIO) -> None:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure.savefig(path, dpi=110)
