"""The parts of the user's source that an explanation shows."""

from collections.abc import Iterable
from itertools import groupby

from loopbench.protocol.evidence import Excerpt
from loopbench.protocol.loop_graph import Source


def shown_source(excerpts: Iterable[Excerpt], marked: Source | None) -> tuple[Excerpt, ...]:
    """Each line once, in order, but that the excerpt with the `marked` line comes first.

    That line is always there, even if the run kept only its own text.
    """
    lines: dict[tuple[str, int], tuple[int, str]] = {}  # each with the number of its excerpt
    for number, excerpt in enumerate(excerpts):
        for line, text in enumerate(excerpt.lines, excerpt.first_line):
            lines.setdefault((excerpt.file, line), (number, text))
    if marked and marked.line and marked.text:
        lines.setdefault((marked.file, marked.line), (-1, marked.text))
    shown = []
    # Lines that follow one another have the same distance from their place in the list.
    runs = groupby(enumerate(sorted(lines)), lambda at: (lines[at[1]][0], at[1][1] - at[0]))
    for _, run in runs:
        places = [place for _, place in run]
        texts = [lines[place][1] for place in places]
        shown.append(Excerpt(file=places[0][0], first_line=places[0][1], lines=texts))
    return tuple(sorted(shown, key=lambda excerpt: not _holds(excerpt, marked)))


def _holds(excerpt: Excerpt, source: Source | None) -> bool:
    if not source or source.file != excerpt.file:
        return False
    return 0 <= source.line - excerpt.first_line < len(excerpt.lines)
