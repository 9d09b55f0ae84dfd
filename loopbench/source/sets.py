"""Finds where a script takes the elements of a set in their order.

For strings, that order follows a hash seed which Python draws anew for each process. The search
goes by names alone, and so may find too many. Only a run shows which ones matter.
"""

import ast
from collections.abc import Iterator

from loopbench.source import names
from loopbench.source.files import NoEdit, SourceFile, TextEdit, UserFiles, called_name
from loopbench.source.names import Code

_MAKERS = ("set", "frozenset")
_GIVE_SETS = ("union", "intersection", "difference", "symmetric_difference")
_TAKE_SETS = (*_GIVE_SETS, "issubset", "issuperset", "isdisjoint", "update")
_IGNORE_ORDER = (*_MAKERS, *_TAKE_SETS, "sorted", "len", "min", "max", "any", "all", "bool")
_OPERATORS = (ast.BitOr, ast.BitAnd, ast.BitXor, ast.Sub)


def sets_taken_in_order(files: UserFiles) -> Iterator[Code]:
    for file in files.readable:
        for node in file.nodes:
            if isinstance(node, ast.expr) and _order_shows(file, node) and _is_set(files, node, ()):
                yield Code(file, node)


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


def _is_set(files: UserFiles, node: ast.AST, seen: tuple[str, ...]) -> bool:
    """`seen` has the names that led here."""
    match node:
        case ast.Set(elts=elements):
            return not all(type(getattr(x, "value", None)) in (int, float) for x in elements)
        case ast.SetComp():
            return True
        case ast.BinOp() if isinstance(node.op, _OPERATORS):
            sides = (node.left, node.right)
            return any(_is_set(files, side, seen) or _is_keys(side) for side in sides)
        case ast.Call() if called_name(node) in _MAKERS:
            return isinstance(node.func, ast.Name)
        case ast.Call(func=ast.Attribute(value=owner, attr=method)) if method in _GIVE_SETS:
            return called_name(owner) in _MAKERS or _is_set(files, owner, seen)
        case ast.Call() | ast.Name() | ast.Attribute() if name := called_name(node):
            values = () if name in seen else _values(files, name, isinstance(node, ast.Call))
            return any(_is_set(files, value, (*seen, name)) for value in values)
    return False


def _is_keys(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and called_name(node) == "keys"


def _values(files: UserFiles, name: str, is_called: bool) -> Iterator[ast.AST]:
    if not is_called:
        yield from (code.node for code in names.assigned_to(files, name))
        return
    for _, function in names.defined_as(files, name):
        yield from (n.value for n in ast.walk(function) if isinstance(n, ast.Return) and n.value)


def sorting(files: UserFiles, file: SourceFile, line: int, column: int) -> list[TextEdit]:
    for found, node in sets_taken_in_order(files):
        assert isinstance(node, ast.expr)
        if (found.path, node.lineno, node.col_offset) != (file.path, line, column):
            continue
        match file.parents[node]:
            case ast.Call(func=ast.Name(id="list") as function):
                return [file.replacing(function, "sorted")]
            case ast.Attribute():
                raise NoEdit(f"line {line} pops from the set, which a sorted copy would leave full")
        start, end = file.start(node), file.end(node)
        return [TextEdit(start, start, "sorted("), TextEdit(end, end, ")")]
    raise NoEdit(f"line {line} takes no set in order")
