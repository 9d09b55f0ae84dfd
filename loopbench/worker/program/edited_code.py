"""Runs the edited text of the user's files in place of what is on disk.

This file does not import TensorFlow.
"""

import contextlib
import gc
import itertools
import linecache
import types
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from loopbench.protocol.levers import Rewrite
from loopbench.source.files import NoEdit, SourceFile
from loopbench.source.rewrites import splices_of
from loopbench.worker.sources import EDITED, codes_within
from loopbench.worker.tf_private.patch_source_loader import importing_instead

_numbers = itertools.count()


def edited_code(path: str, rewrite: Rewrite) -> types.CodeType | None:
    """The compiled code of a whole file after the rewrite, or None if that leaves it alone."""
    if Path(path).is_file() and Path(path).name not in {line.file for line in rewrite.lines}:
        return None
    file = SourceFile.read(path)
    if not (splices := splices_of(rewrite, file)):
        return None
    name, text = lodged(path, file.edited(splices))
    return compile(text, name, "exec", dont_inherit=True)


def lodged(path: str, text: str) -> tuple[str, str]:
    """Gives a file's edited text a name, by which AutoGraph can read it again."""
    name = str(Path(path).parent / f"{EDITED}{next(_numbers)}" / Path(path).name)
    lines = [line.rstrip("\r\n") + "\n" for line in SourceFile(name, text).lines]
    linecache.cache[name] = (0, None, lines, name)
    return name, "".join(lines)


def importing_edited(rewrite: Rewrite | None) -> contextlib.AbstractContextManager[None]:
    """Applies the rewrite to a program that has yet to be imported."""
    if not rewrite or not rewrite.lines:
        return contextlib.nullcontext()
    return importing_instead(lambda path: edited_code(path, rewrite))


@contextlib.contextmanager
def running_edited(rewrite: Rewrite, paths: Iterable[str]) -> Iterator[None]:
    """Applies the rewrite to a running program. Its functions keep their closures, and get their
    own code back afterwards."""
    with contextlib.ExitStack() as stack:
        for path in paths if rewrite.lines else ():
            if code := edited_code(path, rewrite):
                for function, new in _replacements(path, code, rewrite):
                    stack.callback(setattr, function, "__code__", function.__code__)
                    function.__code__ = new
                if "tf" not in function.__globals__:  # the edit may have come with this import
                    stack.callback(function.__globals__.pop, "tf")
                    exec("import tensorflow as tf", function.__globals__)
        yield


def _replacements(
    path: str, edited: types.CodeType, rewrite: Rewrite
) -> list[tuple[types.FunctionType, types.CodeType]]:
    """Each live function around an edited line, with the code that stands in its place."""
    file = SourceFile.read(path)
    lines = {line.line for line in rewrite.lines if file.has(line)}
    old, new = _by_name(compile(file.text, path, "exec", dont_inherit=True)), _by_name(edited)
    in_place = {
        (name, before.co_firstlineno): after
        for name in old.keys() & new.keys()
        if len(old[name]) == len(new[name])
        for before, after in zip(old[name], new[name], strict=True)
        if any(before.co_firstlineno <= line <= _last_line(before) for line in lines)
    }
    alive = (thing for thing in gc.get_objects() if type(thing) is types.FunctionType)
    found = [
        (function, in_place[key])
        for function in alive
        if (code := function.__code__).co_filename == path
        and (key := (_name(code), code.co_firstlineno)) in in_place
    ]
    if not found:
        raise NoEdit(f"no function of the running program holds line {min(lines)}")
    return found


def _name(code: types.CodeType) -> tuple[Any, ...]:
    return code.co_qualname, code.co_varnames[: code.co_argcount], code.co_freevars


def _by_name(module: types.CodeType) -> dict[tuple[Any, ...], list[types.CodeType]]:
    found: dict[tuple[Any, ...], list[types.CodeType]] = {}
    for code in codes_within(module):
        found.setdefault(_name(code), []).append(code)
    return found


def _last_line(code: types.CodeType) -> int:
    return max(last or 0 for inner in codes_within(code) for _, last, _, _ in inner.co_positions())
