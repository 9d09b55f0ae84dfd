"""Counts the times and rates among the values that a line prints."""

import ast
import contextlib
from collections.abc import Sequence

from loopbench.protocol.loop_graph import Source
from loopbench.source import names
from loopbench.source.files import NoEdit, UserFiles, called_name

_CLOCKS = (
    *("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "process_time"),
    *("default_timer", "timeit", "timestamp", "now", "utcnow", "strftime", "ctime", "asctime"),
)
_KEEP_A_TIME = ("print", "round", "int", "float", "str", "format", "numpy", "total_seconds")


def times_printed(files: UserFiles, source: Source) -> int:
    with contextlib.suppress(NoEdit):
        statement = files.holding(source).statement_at(source)
        if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            fields = (field for given in call.args for field in _fields(given))
            return sum(_is_time(_leaves(files, field, ())) for field in fields)
    return 0


def _fields(node: ast.expr) -> Sequence[ast.expr]:
    """The values that go into a text."""
    match node:
        case ast.JoinedStr(values=parts) | ast.Call(func=ast.Attribute(attr="format"), args=parts):
            return parts
        case ast.BinOp(op=ast.Mod(), left=ast.Constant(), right=ast.Tuple(elts=parts)):
            return parts
    return [node]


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
