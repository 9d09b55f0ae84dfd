"""Finds installed fonts for labels in any script."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache

import matplotlib
from matplotlib.font_manager import FontProperties, findfont, findSystemFonts, fontManager
from matplotlib.ft2font import FT2Font


def drawable(texts: Sequence[str]) -> tuple[list[str], list[str]]:
    """The texts, and the font families that together draw them.

    A character that no font has is spelled as its code, since empty boxes all look alike.
    """
    families = list(matplotlib.rcParams["font.family"])
    missing = {ord(character) for text in texts for character in text}
    missing -= _characters(str(findfont(FontProperties(family=families))))
    for family, file in _installed() if missing else []:
        if missing & _characters(file):
            families.append(family)
            missing -= _characters(file)
        if not missing:
            break
    codes = {code: chr(code).encode("unicode_escape").decode() for code in missing}
    return [text.translate(codes) for text in texts], families


@cache
def _installed() -> list[tuple[str, str]]:
    """Plain faces, sans-serif first. Last Resort has only placeholders, the same for a script."""
    # matplotlib lists the fonts once and keeps the list, so it misses those installed since.
    for file in sorted({*findSystemFonts()} - {font.fname for font in fontManager.ttflist}):
        with suppress(OSError, RuntimeError, ValueError):  # a kind that it cannot draw
            fontManager.addfont(file)
    plain = {
        font.name: font.fname
        for font in fontManager.ttflist
        if (font.style, font.weight) == ("normal", 400) and "Last Resort" not in font.name
    }
    return sorted(plain.items(), key=lambda font: ("Sans" not in font[0], font[0]))


@cache
def _characters(file: str) -> frozenset[int]:
    try:
        return frozenset(FT2Font(file).get_charmap())
    except (OSError, RuntimeError):  # removed since matplotlib listed it, or damaged
        return frozenset()
