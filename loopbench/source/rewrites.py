"""Finds the rewrites that a call's loops allow, and the edits that make each of them.

`tune` traces the very text that its diff shows, so an edit that does not work is never advised.
"""

import contextlib
from collections.abc import Callable, Collection, Iterator, Sequence

from loopbench.protocol.evidence import BuiltLoop
from loopbench.protocol.levers import Rewrite
from loopbench.protocol.loop_graph import Source
from loopbench.source import loops
from loopbench.source.files import NoEdit, SourceFile, TextEdit, UserFiles

_MOST_ALONE = 3
_Edit = Callable[[SourceFile, Source], list[TextEdit]]


def possible_rewrites(
    built: Sequence[BuiltLoop],
    in_scope: Collection[str],
    files: UserFiles,
    in_session: bool,
    compiled: bool,
) -> list[Rewrite]:
    """All the loops that can take an edit get it together, and then each alone. `compiled` is
    whether XLA has the whole call already."""
    forward = [loop for loop in built if not loop.gradient_of]
    wanted = [loop for loop in forward if loop.name in in_scope or loop.compiled]
    batches = list(_groups(wanted, loops.vectorized, files))
    found = [Rewrite(vectorized=lines) for lines in batches]
    if not in_session:
        found.append(Rewrite(jit_compile=not compiled))
        found += [Rewrite(vectorized=lines, jit_compile=not compiled) for lines in batches[:1]]
    outermost = [loop for loop in wanted if not loop.parent and not loop.compiled]
    return found + [Rewrite(compiled=lines) for lines in _groups(outermost, loops.compiled, files)]


def _groups(
    built: Sequence[BuiltLoop], edit: _Edit, files: UserFiles
) -> Iterator[tuple[Source, ...]]:
    lines: dict[Source, None] = {}
    for source in (Source(s.file, s.line, s.text, s.library) for b in built if (s := b.source)):
        with contextlib.suppress(NoEdit):
            file = files.holding(source)
            file.edited(edit(file, source))
            lines[source] = None
    if lines:
        yield tuple(lines)
    if len(lines) > 1:
        yield from ((line,) for line in list(lines)[:_MOST_ALONE])


def splices_of(rewrite: Rewrite, file: SourceFile) -> list[TextEdit]:
    """The rewrite's edits to this file. There are none if it holds no line of the rewrite."""
    kinds = ((loops.vectorized, rewrite.vectorized), (loops.compiled, rewrite.compiled))
    edits = (edit(file, line) for edit, lines in kinds for line in lines if file.has(line))
    return [splice for splices in edits for splice in splices]
