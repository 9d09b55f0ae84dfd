"""Finds where a script takes the elements of a set in their order.

For strings, that order follows a hash seed which Python draws anew for each process. The search
goes by names alone, and so may find too many. Only a run shows which ones matter.
"""

import ast
from collections.abc import Iterator

from loopbench.source.files import NoEdit, SourceFile, TextEdit, UserFiles, called_name
from loopbench.source.names import Code
from loopbench.source.set_flow import FOLLOWED, GIVE_SETS, MAKERS, SetFlow

_TAKE_SETS = (*GIVE_SETS, "issubset", "issuperset", "isdisjoint", "update")
_IGNORE_ORDER = (*MAKERS, *_TAKE_SETS, "sorted", "len", "min", "max", "any", "all", "bool")


def sets_taken_in_order(files: UserFiles) -> Iterator[Code]:
    """Also each container of sets that is handed to code in which they cannot be followed."""
    flow = SetFlow(files)
    for file in files.readable:
        for node in file.nodes:
            if isinstance(node, ast.expr) and (
                (_order_shows(file, node) and flow.is_set(node))
                or (_is_handed_on(file, node) and flow.holds_set(node))
            ):
                yield Code(file, node)


def _is_handed_on(file: SourceFile, node: ast.expr) -> bool:
    match parent := file.parents[node]:
        case ast.keyword() | ast.Starred() | ast.FormattedValue() | ast.YieldFrom():
            return True
        case ast.BinOp(op=ast.Mod()):
            return True
        case ast.Call():
            harmless = (*FOLLOWED, "len", "bool", "any", "all", "isinstance")
            return node in parent.args and called_name(parent) not in harmless
    return False


def _order_shows(file: SourceFile, node: ast.expr) -> bool:
    match parent := file.parents[node]:
        case ast.For(iter=over):
            return over is node
        case ast.comprehension(iter=over):
            whole = file.parents[parent]
            return over is node and not (
                isinstance(whole, ast.SetComp) or _is_given_to(file, whole, _IGNORE_ORDER)
            )
        case ast.keyword() | ast.Starred() | ast.FormattedValue() | ast.YieldFrom():
            return True
        case ast.Attribute(attr="pop"):
            return True
        case ast.AugAssign(op=ast.Add(), value=value):
            return value is node
        case ast.Assign(targets=[ast.Tuple(elts=parts) | ast.List(elts=parts)], value=value):
            return value is node and len(parts) > 1
        case ast.BinOp(op=ast.Mod()):
            return True
        case ast.Call(func=ast.Attribute(attr="get" | "setdefault")):
            return False
        case ast.Call():
            # sorted(list(words)) is as good as sorted(words).
            is_sorted_later = called_name(parent) in ("list", "tuple") and _is_given_to(
                file, parent, _IGNORE_ORDER
            )
            return node in parent.args and not (
                called_name(parent) in _IGNORE_ORDER or is_sorted_later
            )
    return False


def _is_given_to(file: SourceFile, node: ast.AST, functions: tuple[str, ...]) -> bool:
    return isinstance(call := file.parents[node], ast.Call) and called_name(call) in functions


def sorting(files: UserFiles, file: SourceFile, line: int, column: int) -> list[TextEdit]:
    for found, node in sets_taken_in_order(files):
        assert isinstance(node, ast.expr)
        if (found.path, node.lineno, node.col_offset) != (file.path, line, column):
            continue
        if not SetFlow(files).is_set(node):
            raise NoEdit(f"line {line} hands on sets inside something else")
        match file.parents[node]:
            case ast.Call(func=ast.Name(id="list") as function):
                return [file.replacing(function, "sorted")]
            case ast.Attribute():
                raise NoEdit(f"line {line} pops from the set, which a sorted copy would leave full")
        start, end = file.start(node), file.end(node)
        return [TextEdit(start, start, "sorted("), TextEdit(end, end, ")")]
    raise NoEdit(f"line {line} takes no set in order")
