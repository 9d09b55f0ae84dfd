"""Knows other output that could pass for a record: loggers, exceptions and progress bars.

A bar leaves its line open, so the next print lands on it. Its end has to be found.
"""

import builtins
import re

from loopbench.logs.lines import Lines
from loopbench.logs.record import MAX_LABEL_CHARS

_GLOG_START = (
    r"(?:[IWEF]\d{4} [\d:.]++ ++\d++ "  # glog, and TensorFlow from 2.17
    r"|(?:\d{4}-\d\d-\d\d [\d:.]++ )?[IWEF] )"  # earlier, with no time before 1.1
)
PRINT_PREFIX = rf"{_GLOG_START}(?:[\w.-]*+/){{0,20}}logging_ops\.cc:\d++\] ?"

_EXCEPTIONS = "|".join(
    name
    for name, kind in vars(builtins).items()
    if isinstance(kind, type) and issubclass(kind, BaseException)
)
_LEVEL = "INFO|WARN|WARNING|ERROR|CRITICAL|FATAL"
_SOME = rf"[^\[\]]{{0,{MAX_LABEL_CHARS}}}?"
_PYTHON_WARNING = rf"{_SOME}:\d+: \w{{0,50}}Warning: "

# This is enough to know a line for a bar: Keras's first, then tqdm's and home-made ones.
_BAR_START = (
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
_ANY_BAR = re.compile(_BAR_START)
_LIKELY_END = re.compile(r"(?:: [-\d.]++(?>(?:e[-+]\d++)?)|/step|[\]%])(?=[^\W\d])")

_NOISE = re.compile(
    "|".join(
        [
            rf"{_GLOG_START}[\w./-]{{1,300}}:\d++\]",
            rf" *+\[(?i:{_LEVEL}|DEBUG)\]",
            rf"(?:{_LEVEL}|Warning)(?::[ \w]| )\s*+[^\W\d](?!an$|nf$)|DEBUG:[\w.]++:",
            rf"(?:{_SOME} )?[-|] (?:{_LEVEL}|DEBUG) ++[-|] ",
            rf"(?:{_EXCEPTIONS}|(?:\w++\.){{1,9}}[A-Z]\w{{0,50}}Error): ",
            r"[A-Z]\w{0,50}(?:Error|Exception): [^\W\d](?!an$|nf$)",
            r'Traceback \(most| *+File "',
            _PYTHON_WARNING,
            _BAR_START,
            r'Epoch \d|Model: "| ?(?:Total|Trainable|Non-trainable|Optimizer) params: ',
            rf"name: {_SOME} major: \d|pciBusID: |coreClock: |totalMemory: ",  # a GPU at start-up
        ]
    )
)
_SOURCE_FOLLOWS = re.compile(rf'{_PYTHON_WARNING}| *+File "')


def is_noise(line: str, start: int = 0) -> bool:
    """Whether a logger, an exception, Keras or a progress bar wrote the text from `start`."""
    return _NOISE.match(line, start) is not None


def quoted_lines(lines: Lines, index: int) -> int:
    """How many lines after the skipped one at `index` are its source code or its fields."""
    line, end = lines[index], index + 1
    traceback = line.startswith("Traceback (most")
    if traceback or line.endswith(" {"):
        while end < len(lines) and lines[end].startswith((" ", "\t")):
            end += 1
        if traceback and end < len(lines) and re.match(r"[\w.]++: (?!\[)", lines[end]):
            end += 1  # the exception, whatever its class is called
    elif _SOURCE_FOLLOWS.match(line) and end < len(lines) and lines[end].startswith("  "):
        end += 1
    return end - index - 1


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
