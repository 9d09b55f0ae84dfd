"""Describes the user's places with what their source says of them, once the run has ended."""

import ast
import dis
import itertools
import linecache
import re
from collections.abc import Iterable, Iterator, Mapping
from types import CodeType
from typing import Literal

from loopbench.protocol.journal import Frame, PythonLoop, Stack
from loopbench.protocol.loop_graph import Source
from loopbench.wording import clipped
from loopbench.worker.journal.stacks import RawStack
from loopbench.worker.sources import parsed_file, source_at

_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# Calls that fail on a symbolic tensor, or that a graph would make only while it is traced.
_NEEDS_VALUES = re.compile(
    r".*\.(numpy|item|tolist)|float|print|(np|numpy)\.(random\.\w+|array|asarray)|random\.\w+"
    r"|time\.\w+"
)
_SWITCHES_TO_EAGER = re.compile(r"[\w.]*run_(eagerly ?= ?|functions_eagerly\()(?!False).*")
_LONGEST_EXPRESSION = 120


class FrameTable:
    def __init__(self, codes: Mapping[int, CodeType]) -> None:
        self._codes = codes
        self._places: dict[tuple[int, int, bool], int] = {}
        self.frames: list[Frame] = []

    def stack(self, raw: RawStack) -> Stack:
        outermost_first = raw[::-1]
        from_library = [False, *(calls_library for *_, calls_library in outermost_first)]
        keys = [
            (code, offset, is_callback)
            for (code, offset, _), is_callback in zip(outermost_first, from_library, strict=False)
        ]
        for key in keys:
            if key not in self._places:
                self._places[key] = len(self.frames)
                self.frames.append(_frame(self._codes[key[0]], *key[1:]))
        return tuple(self._places[key] for key in keys)


def _frame(code: CodeType, offset: int, is_callback: bool) -> Frame:
    file = code.co_filename
    first, last, start, end = next(itertools.islice(code.co_positions(), max(0, offset) // 2, None))
    line = first or code.co_firstlineno
    around = list(_around(file, line))
    is_named = not code.co_name.startswith("<")
    function = next((node for node in around[::-1] if isinstance(node, ast.FunctionDef)), None)
    inside = around[around.index(function) :] if function else around
    loops = [node for node in inside if isinstance(node, (ast.For, ast.While, *_COMPREHENSIONS))]
    if dis.opname[code.co_code[max(0, offset)]] != "FOR_ITER":
        loops = [loop for loop in loops if not _is_in_header(loop, (first, start, last, end))]
    in_loop = inside[inside.index(loops[-1]) :] if loops else []
    expression = _expression(around, (first, start, last, end))
    return Frame(
        source=source_at(file, line),
        expression=clipped(ast.unparse(expression), _LONGEST_EXPRESSION) if expression else "",
        fate=_fate(expression, around),
        function=function.name if function else "",
        definition=source_at(file, function.lineno) if function and is_named else None,
        loop=_loop(file, loops[-1]) if loops else None,
        conditional=any(isinstance(node, ast.If) and node.lineno < line for node in in_loop),
        needs_values=_needs_values(file, function) if function else None,
        is_callback=is_callback,
    )


def _is_in_header(loop: ast.AST, position: tuple[int | None, ...]) -> bool:
    """A call that makes what a `for` runs over is made once, before its iterations."""
    calls = ast.walk(loop.iter) if isinstance(loop, ast.For) else ()
    return any(
        isinstance(call, ast.Call) and (call.end_lineno, call.end_col_offset) == position[2:]
        for call in calls
    )


def _around(file: str, line: int) -> Iterator[ast.AST]:
    """The nodes that span the line, each before those inside it."""
    waiting: list[ast.AST] = [parsed_file(file)]
    for node in waiting:
        yield node
        waiting += (
            child
            for child in ast.iter_child_nodes(node)
            if getattr(child, "lineno", line) <= line <= getattr(child, "end_lineno", line)
        )


def _expression(around: list[ast.AST], position: tuple[int | None, ...]) -> ast.expr | None:
    """Python gives a method call the start of its name, if that is on a later line."""
    ending = [
        node
        for node in around
        if isinstance(node, ast.expr) and (node.end_lineno, node.end_col_offset) == position[2:]
    ]
    exact = (node for node in ending if (node.lineno, node.col_offset) == position[:2])
    return next(exact, None) or next((n for n in ending if isinstance(n, ast.Call)), None)


def _fate(
    expression: ast.expr | None, around: list[ast.AST]
) -> Literal["used", "returned", "dropped"]:
    for node in around:
        match node:
            case ast.Return(value=value) if _is_just(value, expression):
                return "returned"
            case ast.Expr(value=value) | ast.Assign(targets=[ast.Name(id="_")], value=value):
                if _is_just(value, expression):
                    return "dropped"
    return "used"


def _is_just(value: ast.expr | None, expression: ast.expr | None) -> bool:
    """A warm-up often ends in numpy(), to wait for the value."""
    match value:
        case ast.Call(func=ast.Attribute(attr="numpy", value=inner)) if inner is expression:
            return True
    return value is not None and value is expression


def _loop(file: str, node: ast.For | ast.While | ast.expr) -> PythonLoop:
    over = node.generators[0].iter if isinstance(node, _COMPREHENSIONS) else None
    over = node.iter if isinstance(node, ast.For) else over
    return PythonLoop(
        header=source_at(file, over.lineno if over else node.lineno),
        last_line=node.end_lineno or node.lineno,
        counts=over is None or bool(re.search(r"(?<![\w.])range\(", ast.unparse(over))),
    )


def loops_around(file: str, line: int) -> list[PythonLoop]:
    """Those that run in Python even while a function is traced, outermost first."""
    nodes = (
        n for n in _around(file, line) if isinstance(n, (ast.For, ast.While, *_COMPREHENSIONS))
    )
    loops = (_loop(file, node) for node in nodes)
    return [loop for loop in loops if ".range(" not in linecache.getline(file, loop.header.line)]


def eager_switch(files: Iterable[str]) -> Source | None:
    """A line that tells Keras or TensorFlow to run its graph functions eagerly."""
    for file in sorted(files):
        for node in ast.walk(parsed_file(file)):
            if isinstance(node, ast.keyword | ast.Expr | ast.Assign):
                line = linecache.getline(file, node.end_lineno or node.lineno)
                if "eagerly" in line and _SWITCHES_TO_EAGER.fullmatch(ast.unparse(node)):
                    return source_at(file, node.end_lineno or node.lineno)
    return None


def _needs_values(file: str, function: ast.FunctionDef) -> Source | None:
    calls = (node for node in ast.walk(function) if isinstance(node, ast.Call))
    lines = [call.lineno for call in calls if _NEEDS_VALUES.fullmatch(ast.unparse(call.func))]
    return source_at(file, min(lines)) if lines else None
