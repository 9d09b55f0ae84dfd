"""Restores the lines that Windows PowerShell 5 rewrites when it saves standard error.

It wraps every line at the console's width, and dresses the first one as an error:

    PROGRAM : THE LINE
    At line:1 char:1                     (in the user's language)
    + THE COMMAND
        + CategoryInfo          : NotSpecified: (THE LINE, SHORTENED:String) [], RemoteException
        + FullyQualifiedErrorId : NativeCommandError
"""

import re

from loopbench.logs.ambiguities import Doubt, Doubts
from loopbench.logs.noise import PRINT_PREFIX, is_noise
from loopbench.logs.record import SkippedLine

MARK = "NativeCommandError"
_LAST_ROW = re.compile(rf" *+\+ FullyQualifiedErrorId *+: {MARK}")
_CATEGORY = re.compile(r" *+\+ CategoryInfo")
_QUOTE = re.compile(r"\((.*):String\)")
_PREFIX = re.compile(PRINT_PREFIX)
_NARROWEST = 30  # No console is narrower, so a shorter line was not wrapped.
_USUAL_WIDTH = 79
_LONGEST_ECHO = 8  # The command and its underline take at most this many rows.


def unwrap(lines: list[str], doubts: Doubts) -> list[SkippedLine]:
    """Mends `lines` in place, keeping their numbers, and returns PowerShell's own lines."""
    own: list[SkippedLine] = []
    floor = 0
    for last, line in enumerate(lines):
        if _LAST_ROW.match(line):
            own += _undress(lines, floor, last, doubts)
            floor = last + 1
    if own:
        _join_later_records(lines, own[0].line, doubts)
    return own


def _undress(lines: list[str], floor: int, last: int, doubts: Doubts) -> list[SkippedLine]:
    """Leaves only the program's line of the error that ends at `last`."""
    category = next((n for n in range(last, floor - 1, -1) if _CATEGORY.match(lines[n])), None)
    if category is None:
        return []
    # The quote keeps both ends of the line, which tells its rows from those around them.
    quote = _QUOTE.search(_squeezed(lines[category:last])[:1000])
    start, *_, ending = (quote[1] if quote else "").split("...") * 2
    above = range(max(floor, category - _LONGEST_ECHO), category)
    end = next((n - 1 for n in above if lines[n].startswith("+ ")), category)
    named = [n for n in range(end - 1, floor - 1, -1) if " : " in f"{lines[n]} "]
    if not named:
        return []
    first = next(
        (n for n in named if _squeezed([_message(lines[n]), lines[n + 1]]).startswith(start)),
        named[0],
    )
    ends = range(end, first, -1)
    end = next((n for n in ends if _squeezed(lines[max(first, n - 2) : n]).endswith(ending)), end)
    own = [SkippedLine(n + 1, lines[n]) for n in range(end, last + 1) if lines[n].strip()]
    rows, block = lines[first:end], lines[first : last + 2]
    if not any(row.endswith(" ") for row in block):
        # An editor trimmed the spaces at which rows broke. Only a full row broke inside a word.
        width = max(map(len, block))
        rows = [row + " " if len(row) < width else row for row in rows]
    whole = _message(_joined(rows, first + 1, doubts)).rstrip()
    lines[first : last + 1] = [whole] + [""] * (last - first)
    return own


def _join_later_records(lines: list[str], first: int, doubts: Doubts) -> None:
    """TensorFlow ends no line inside a row of values, or with a space, so those were wrapped."""
    while first < len(lines):
        end, inside, may_be_record = first, False, False
        while end + 1 < len(lines) and len(row := lines[end]) >= _NARROWEST:
            if "[" in row or "]" in row:
                inside = row.rfind("[") > row.rfind("]")
            following = lines[end + 1]
            if inside:
                if "[" in following.partition("]")[0]:
                    break  # Another record starts there, so this bracket was left open.
            elif _breaks_between_words(row, following) and (
                may_be_record or _may_be_record(lines[first])
            ):
                may_be_record = True  # The first row may be long, so it is looked at once.
            else:
                break
            end += 1
        if end > first:
            whole = _joined(lines[first : end + 1], first + 1, doubts)
            lines[first : end + 1] = [whole] + [""] * (end - first)
        first = end + 1


def _breaks_between_words(row: str, following: str) -> bool:
    """Whether the next word did not fit on `row`."""
    return row.endswith(" ") and len(row) + len(following.partition(" ")[0]) >= _USUAL_WIDTH


def _may_be_record(line: str) -> bool:
    return _PREFIX.match(line) is not None or not is_noise(line)


def _joined(rows: list[str], number: int, doubts: Doubts) -> str:
    for offset, (row, following) in enumerate(zip(rows, rows[1:], strict=False)):
        if row[-1:].isdigit() and following[:1].isdigit():
            doubts.add(Doubt.WRAPPED, number + offset, row[-20:])
    return "".join(rows)


def _message(row: str) -> str:
    return f"{row} ".partition(" : ")[2]


def _squeezed(rows: list[str]) -> str:
    return "".join("".join(rows).split())
