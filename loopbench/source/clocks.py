"""Tells the times and rates that a line prints from its other values."""

import ast
import contextlib
import itertools
import re
from collections.abc import Sequence

from loopbench.protocol.loop_graph import Source
from loopbench.source import names
from loopbench.source.files import NoEdit, UserFiles, called_name

_CLOCKS = (
    *("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "process_time"),
    *("default_timer", "timeit", "timestamp", "now", "utcnow", "strftime", "ctime", "asctime"),
)
_KEEP_A_TIME = ("round", "int", "float", "str", "format", "numpy", "total_seconds")
_PERCENT, _BRACES = re.compile(r"%[-+ #\d.]*[a-z]"), re.compile(r"\{(?::[^{}]*)?\}")
_A_TIME, _A_VALUE = r"\s*\S+(?: \d+:\S+)?", "(.*?)"

_Piece = str | ast.expr  # fixed text, or a value


def pattern_of_print(files: UserFiles, source: Source) -> re.Pattern[str] | None:
    """Matches what the line prints or logs, with a group for each value that is no time. None if
    it prints no time."""
    with contextlib.suppress(NoEdit):
        statement = files.holding(source).statement_at(source)
        if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            parts = [_pattern(files, piece) for piece in _printed(call)]
            if _A_TIME in parts:
                return re.compile(rf"\s*{''.join(parts)}\s*", re.DOTALL)
    return None


def _pattern(files: UserFiles, piece: _Piece) -> str:
    if isinstance(piece, str):
        return r"\s*".join(map(re.escape, re.split(r"\s+", piece)))
    return _A_TIME if _is_time(_leaves(files, piece, ())) else _A_VALUE


def _printed(call: ast.Call) -> list[_Piece]:
    match call.args:
        case [ast.Constant(value=str(text)), *values] if called_name(call) != "print":
            return _filled(_PERCENT, text, values)
    return [piece for given in call.args for piece in (" ", *_pieces(given))]


def _pieces(node: ast.expr) -> list[_Piece]:
    match node:
        case ast.Constant(value=str(text)):
            return [text]
        case ast.JoinedStr(values=parts):
            return [piece for part in parts for piece in _pieces(part)]
        case ast.Call(func=ast.Attribute(ast.Constant(value=str(text)), "format"), args=values):
            return _filled(_BRACES, text, values)
        case ast.BinOp(ast.Constant(value=str(text)), ast.Mod(), given):
            return _filled(_PERCENT, text, given.elts if isinstance(given, ast.Tuple) else [given])
    return [node]


def _filled(field: re.Pattern[str], text: str, values: Sequence[ast.expr]) -> list[_Piece]:
    pairs = itertools.zip_longest(field.split(text), values)
    return [piece for pair in pairs for piece in pair if piece is not None]


def _is_time(leaves: list[bool]) -> bool:
    return bool(leaves) and all(leaves)


def _leaves(files: UserFiles, node: ast.AST, seen: tuple[str, ...]) -> list[bool]:
    """For each value that the expression is made of, constants aside: whether it is a time."""
    match node:
        case ast.Call() if called_name(node) in _CLOCKS:
            return [True]
        case ast.Call() if called_name(node) in _KEEP_A_TIME:
            parts = [*node.args, *filter(None, [getattr(node.func, "value", None)])]
        case ast.BinOp(op=ast.Div()) if any(
            _is_time(_leaves(files, side, seen)) for side in (node.left, node.right)
        ):
            return [True]  # a rate, or a time for each step
        case ast.BinOp(op=ast.Sub()) if _is_time(_leaves(files, node.left, seen)):
            return [True]  # wherever the start was kept
        case ast.Call() | ast.Subscript():
            return [False]
        case ast.Name() | ast.Attribute() if (name := called_name(node) or "") not in seen:
            values = [code.node for code in names.assigned_to(files, name)]
            found = [leaf for value in values for leaf in _leaves(files, value, (*seen, name))]
            return found or [False]  # one that starts as a constant is a count or a total
        case ast.Name() | ast.Attribute():
            return []
        case _:
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)]
    return [leaf for part in parts for leaf in _leaves(files, part, seen)]
