"""Tells whether a line prints nothing but how long something took."""

import ast
import contextlib

from loopbench.protocol.loop_graph import Source
from loopbench.source import names
from loopbench.source.files import NoEdit, UserFiles, called_name

_CLOCKS = (
    *("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic", "process_time"),
    *("default_timer", "timeit", "timestamp", "now", "utcnow", "strftime", "ctime", "asctime"),
)
_KEEP_A_TIME = ("print", "round", "int", "float", "str", "format", "numpy", "total_seconds")


def prints_only_times(files: UserFiles, source: Source) -> bool:
    with contextlib.suppress(NoEdit):
        statement = files.holding(source).statement_at(source)
        if isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call):
            leaves = [leaf for given in call.args for leaf in _leaves(files, given, ())]
            return bool(leaves) and all(leaves)
    return False


def _leaves(files: UserFiles, node: ast.AST, seen: tuple[str, ...]) -> list[bool]:
    """For each value that the expression is made of, constants aside: whether it is a time."""
    match node:
        case ast.Call() if called_name(node) in _CLOCKS:
            return [True]
        case ast.Call() if called_name(node) in _KEEP_A_TIME:
            parts = [*node.args, *filter(None, [getattr(node.func, "value", None)])]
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
