"""Knows the output of other things that could pass for a record."""

import builtins
import re

from loopbench.logs.progress import ANY_BAR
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
            ANY_BAR,
            r'Epoch \d|Model: "| ?(?:Total|Trainable|Non-trainable|Optimizer) params: ',
            rf"name: {_SOME} major: \d|pciBusID: |coreClock: |totalMemory: ",  # a GPU at start-up
        ]
    )
)
_SOURCE_FOLLOWS = re.compile(rf'{_PYTHON_WARNING}| *+File "')


def is_noise(line: str, start: int = 0) -> bool:
    """Whether a logger, an exception, Keras or a progress bar wrote the text from `start`."""
    return _NOISE.match(line, start) is not None


def quoted_lines(lines: list[str], index: int) -> int:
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
