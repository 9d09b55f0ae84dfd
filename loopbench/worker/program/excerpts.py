"""Picks the parts of the user's files that a report shows: the functions around its loops."""

import ast
import functools
import linecache
import textwrap
from collections.abc import Iterable

from loopbench.protocol.evidence import Excerpt
from loopbench.worker.program.sources import shown_name

_MOST_LINES = 60  # of one excerpt
_MOST_IN_ALL = 150
_LONGEST_LINE = 200


def excerpts(places: Iterable[tuple[str, int]]) -> list[Excerpt]:
    """Takes (file, line) pairs, those that matter most first, for as long as there is room."""
    spans: list[tuple[str, range]] = []
    for file, line in dict.fromkeys(places):
        if any(file == other and line in lines for other, lines in spans):
            continue
        lines = _around(file, line)
        for other, taken in spans:
            if other == file and taken.start < lines.stop and lines.start < taken.stop:
                before = line < taken.start
                lines = range(lines.start, taken.start) if before else range(taken.stop, lines.stop)
        if lines and len(lines) + sum(len(taken) for _, taken in spans) <= _MOST_IN_ALL:
            spans.append((file, lines))
    spans.sort(key=lambda span: (span[0], span[1].start))
    return [_excerpt(file, lines) for file, lines in spans]


def _excerpt(file: str, lines: range) -> Excerpt:
    text = textwrap.dedent("".join(linecache.getline(file, number) for number in lines))
    kept = [line[:_LONGEST_LINE] for line in text.rstrip().split("\n")]
    return Excerpt(file=shown_name(file), first_line=lines.start, lines=kept)


def _around(file: str, line: int) -> range:
    """The largest statement that holds the line and is short enough, a class excepted."""
    holding = [lines for lines in _statements(file) if line in lines and len(lines) <= _MOST_LINES]
    last = len(linecache.getlines(file))
    near = range(max(1, line - _MOST_LINES // 4), min(line + _MOST_LINES // 4, last) + 1)
    return max(holding, key=len, default=near)


@functools.cache
def _statements(file: str) -> list[range]:
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # edited since it was imported, or not a Python file
        return []
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    outermost = (node for node in tree.body if not isinstance(node, ast.ClassDef))
    return [
        range(
            min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))),
            (node.end_lineno or node.lineno) + 1,
        )
        for node in (*functions, *outermost)
    ]
