"""Finds where a progress bar ends. A bar leaves its line open, so the next print lands on it."""

import re

from loopbench.logs.record import MAX_LABEL_CHARS

_SOME = rf"[^\[\]]{{0,{MAX_LABEL_CHARS}}}?"
# This is enough to know a line for a bar: Keras's first, then tqdm's and home-made ones.
ANY_BAR = (
    r" *+\d++/(?:\d++|Unknown) (?:[-━\[]|\d++s|[^\x00-\x7f]{20}|\?{20})| ?- \d++s - "
    rf"|{_SOME}(?:\d%\||\dit \[|\[[=#]{{3}}[-=#>. ]*+\])"
)
_CLOCK = r"\d++(?::\d\d){1,2}"
_TQDM = (
    rf".{{0,1000}}? \[{_CLOCK}(?:<(?:{_CLOCK}|\?))?, ++[\d.?]++[^\[\]/,]{{0,40}}+/"
    r"(?>(?:[^\[\]]++|\[[^\[\]]*+\])*)\]"
)
# Keras writes four decimals, so any further digits start the next print.
_METRIC = r"-?(?:\d++(?:\.\d{4}(?!\d++ - )|\.\d++)?(?:e[-+]\d\d)?|nan|inf)"
# Keras 3 draws its bar with a character that a wrong code page turns into any others.
_KERAS = (
    r" *+\d++/(?:Unknown|\d++(?: \[[=>.]++\]| [^\x00-\x7f]++| \?++)?)"
    rf"(?: -)? (?:ETA: )?(?:\d++s|{_CLOCK})"
    r"(?>(?:(?: -)? \d++[mu]?s/(?:step|sample|epoch|batch))*)"
    rf"(?>(?: - [^:\[\]]{{1,100}}+: {_METRIC})*)"
)
_KNOWN_BAR = re.compile(rf"(?>{_KERAS}|{_TQDM}) *+(?!- )")
_ANY_BAR = re.compile(ANY_BAR)
_LIKELY_END = re.compile(r"(?:: [-\d.]++(?>(?:e[-+]\d++)?)|/step|[\]%])(?=[^\W\d])")


def after_known_bars(line: str) -> str | None:
    """The text behind the bars of tqdm or Keras that start the line, or None if none does."""
    end = 0
    while bar := _KNOWN_BAR.match(line, end):
        end = bar.end()
    return line[end:] if end else None


def after_other_bar(line: str) -> str:
    """A guess at the text behind a bar of any other make, which is empty if there is none."""
    ends = [match.end() for match in _LIKELY_END.finditer(line)] if _ANY_BAR.match(line) else []
    return line[ends[-1] :] if ends else ""
