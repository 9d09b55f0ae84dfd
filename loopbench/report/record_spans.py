"""Where each record lies in the text that a call printed."""

import functools
import re
from collections.abc import Iterator

from loopbench.logs.prints import Output

_LINE_END = re.compile(r"\r?\n|\Z")


def record_spans(output: Output) -> Iterator[tuple[int, int]]:
    """From each record's label to its last value. It ends early at one that cannot be found."""
    raw, records, end = output.raw, output.records, 0
    for number, (label, text) in enumerate(records, 1):
        for found in _start_of(label).finditer(raw, end):
            if raw.startswith(text, found.end()):
                end = found.end() + len(text) if text else found.end(2)
                break
            # An eager program's values are kept in another spelling than they were printed in.
            if found.end() > found.end(1):
                following = records[number].label if number < len(records) else None
                end = _end_of_values(raw, found.end(), following)
                break
        else:
            return
        yield found.start(1), end


@functools.lru_cache(maxsize=1024)
def _start_of(label: str) -> re.Pattern[str]:
    """A record starts a line, or in a torn line follows the bracket that ends another."""
    return re.compile(rf"(?<![^\n\r\]])[ \t]*({re.escape(label)})([ \t]*[:=]?)\s*")


def _end_of_values(raw: str, start: int, next_label: str | None) -> int:
    line_end = next(_LINE_END.finditer(raw, start)).start()
    torn = raw.find("]" + next_label, start, line_end) if next_label else -1
    return line_end if torn < 0 else torn + 1
