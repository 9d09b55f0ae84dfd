"""Finds the user's line in the Python stack that built an op."""

import functools
import linecache
import re
import sysconfig
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from loopbench.protocol.loop_graph import Source

_PACKAGE = Path(__file__).parents[2]
_IN_PACKAGES = re.compile(r".*[/\\](?:site|dist)-packages[/\\](.*)")
_FILES: dict[tuple[str, int], str] = {}  # a Source holds no folder, since runs are shared


@functools.cache
def is_installed(file: str) -> bool:
    """Whether the file is Python's, a library's or loopbench's own, and so not the user's."""
    path = Path(file)
    if path.is_relative_to(_PACKAGE):
        return not any(
            path.is_relative_to(_PACKAGE / shipped) for shipped in ("variants", "pipelines")
        )
    return (
        file.startswith("<")
        or path.name.startswith("__autograph_generated")
        or bool(_IN_PACKAGES.match(file))
        or path.is_relative_to(sysconfig.get_path("stdlib"))
    )


def source_at(file: str, line: int, **more: Any) -> Source:
    _FILES[Path(file).name, line] = file
    return Source(Path(file).name, line, linecache.getline(file, line).strip()[:200], **more)


def places_of(sources: Iterable[Source | None]) -> list[tuple[str, int]]:
    """The full file name and the line of each source that this process has found."""
    keys = ((source.file, source.line) for source in sources if source)
    return [(_FILES[key], key[1]) for key in keys if key in _FILES]


def source_of(stack: Iterable[tuple[str, int]], program_file: str) -> Source | None:
    """The innermost line that the user can edit, given (file, line) pairs, outermost first."""
    frames = list(stack)
    own = [
        n for n, (file, _) in enumerate(frames) if file == program_file or not is_installed(file)
    ]
    if not own:
        return None
    file, line = frames[own[-1]]
    packages = ((_IN_PACKAGES.match(name), at) for name, at in frames[own[-1] + 1 :])
    libraries = [f"{m[1]}:{at}" for m, at in packages if m and not m[1].startswith("tensorflow")]
    callers = [(name, at) for name, at in frames if name == program_file != file]
    # A helper serves many lines. The one that matters is where TensorFlow entered the user's code.
    entered = max(n for n in own if n - 1 not in own)
    if frames[entered] != (file, line):
        callers.append(frames[entered])
    return source_at(
        file,
        line,
        library=libraries[-1] if libraries else None,
        called_from=f"{Path(callers[-1][0]).name}:{callers[-1][1]}" if callers else None,
    )


def stack_of(op: Any) -> list[tuple[str, int]]:
    return [(frame.filename, frame.lineno) for frame in op.traceback or ()]


def source_of_op(op: Any, program_file: str) -> Source | None:
    return source_of(stack_of(op), program_file)


def jit_source(stack: Sequence[tuple[str, int]]) -> Source | None:
    """The line that asks for XLA: the nearest to say jit_compile, in the innermost of the user's
    files that does. A decorator comes first, so lines above the code are preferred."""
    for file, line in reversed(stack):
        lines = enumerate(() if is_installed(file) else linecache.getlines(file), 1)
        if asking := [n for n, text in lines if re.search(r"jit_compile\s*=(?!\s*False)", text)]:
            return source_at(file, max((n for n in asking if n <= line), default=asking[0]))
    return None
