"""Finds the user's line in a Python stack, and the parts of their files that a report shows.

This file does not import TensorFlow.
"""

import ast
import functools
import inspect
import linecache
import re
import sys
import sysconfig
import textwrap
import traceback
import types
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from loopbench.protocol.evidence import Excerpt
from loopbench.protocol.loop_graph import Source

_PACKAGE = Path(__file__).parents[1]
_IN_PACKAGES = re.compile(r".*[/\\](?:site|dist)-packages[/\\](.*)")
_TYPED = ("<ipython-input", "<python-input", "<stdin>")
_NO_LIBRARY = re.compile(r"(tensorflow|loopbench)[/\\]")
_WRAPS_AN_OP = re.compile(r"^keras.*[/\\](numpy|nn|math|sparse|operation|traceback_utils)\.py")
_FILES: dict[tuple[str, int], str] = {}  # a Source holds no folder, since runs are shared
_SEEN: set[str] = set()
EDITED = ".loopbench-edit"  # starts the name of the made-up folder of a file's edited text
_MOST_LINES = 60  # of one excerpt
_MOST_IN_ALL = 150
_LONGEST_LINE = 200


@functools.cache
def is_installed(file: str) -> bool:
    """Whether the file is Python's, a library's or loopbench's own, and so not the user's."""
    path = Path(file)
    if path.is_relative_to(_PACKAGE):
        return not path.is_relative_to(_PACKAGE / "variants")
    return (
        (file.startswith("<") and not file.startswith(_TYPED))
        or path.name.startswith("__autograph_generated")
        or bool(_IN_PACKAGES.match(file))
        or path.is_relative_to(sysconfig.get_path("stdlib"))
    )


def source_at(file: str, line: int, **more: Any) -> Source:
    _FILES[shown_name(file), line] = file
    _SEEN.add(file)
    return Source(shown_name(file), line, linecache.getline(file, line).strip()[:200], **more)


def definition_of(function: Any) -> Source | None:
    """The first line of a function that the user wrote, with any tf.function taken off."""
    inner = inspect.unwrap(getattr(function, "python_function", function))
    code = getattr(inner, "__code__", None)
    if not code or is_installed(code.co_filename):
        return None
    return source_at(code.co_filename, code.co_firstlineno)


def codes_within(code: types.CodeType) -> Iterator[types.CodeType]:
    yield code
    for constant in code.co_consts:
        yield from codes_within(constant) if isinstance(constant, types.CodeType) else ()


def files_seen() -> list[str]:
    """The full name of every file in which this process has found a source."""
    return sorted(file for file in _SEEN if not Path(file).parent.name.startswith(EDITED))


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
    callers = [(name, at) for name, at in frames if name == program_file != file]
    # A helper serves many lines. The one that matters is where TensorFlow entered the user's code.
    entered = max(n for n in own if n - 1 not in own)
    if frames[entered] != (file, line):
        callers.append(frames[entered])
    return source_at(
        file,
        line,
        library=library_line(frames[own[-1] + 1 :]),
        called_from=f"{shown_name(callers[-1][0])}:{callers[-1][1]}" if callers else None,
    )


def library_line(stack: Iterable[tuple[str, int]]) -> str | None:
    """The innermost line in a library that builds on TensorFlow, such as Keras."""
    packages = ((_IN_PACKAGES.match(name), at) for name, at in stack)
    lines = [f"{m[1]}:{at}" for m, at in packages if m and not _NO_LIBRARY.match(m[1])]
    telling = [line for line in lines if not _WRAPS_AN_OP.search(line)]
    return (telling or lines)[-1] if lines else None


def stack_of(op: Any) -> list[tuple[str, int]]:
    return [(frame.filename, frame.lineno) for frame in op.traceback or ()]


def current_stack() -> list[tuple[str, int]]:
    frames = traceback.walk_stack(sys._getframe())
    return [(frame.f_code.co_filename, line) for frame, line in frames][::-1]


def shown_name(file: str) -> str:
    """A file without its folder, or a notebook's cell by its number."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cell = shell.compile.format_code_name(file) if shell else None
    return cell[1] if cell else Path(file).name


def jit_source(stack: Sequence[tuple[str, int]]) -> Source | None:
    """The line that asks for XLA: the nearest to say jit_compile, in the innermost of the user's
    files that does. A decorator comes first, so lines above the code are preferred."""
    for file, line in reversed(stack):
        lines = enumerate(() if is_installed(file) else linecache.getlines(file), 1)
        if asking := [n for n, text in lines if re.search(r"jit_compile\s*=(?!\s*False)", text)]:
            return source_at(file, max((n for n in asking if n <= line), default=asking[0]))
    return None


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
def parsed_file(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except (SyntaxError, ValueError):  # edited since it was imported, or not a Python file
        return ast.Module([], [])


@functools.cache
def _statements(file: str) -> list[range]:
    tree = parsed_file(file)
    functions = (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef))
    outermost = (node for node in tree.body if not isinstance(node, ast.ClassDef))
    return [
        range(
            min(part.lineno for part in (node, *getattr(node, "decorator_list", ()))),
            (node.end_lineno or node.lineno) + 1,
        )
        for node in (*functions, *outermost)
    ]
