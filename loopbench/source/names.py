"""What the names in the user's code stand for: where each is bound, and the functions behind it."""

import ast
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from loopbench.source.files import SourceFile, UserFiles, called_name

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
LOOPS = (ast.For, ast.While, *COMPREHENSIONS)
CALLBACKS = ("numpy_function", "py_function", "py_func")
_SCOPES = (*FUNCTIONS, *COMPREHENSIONS, ast.Module)


class Code(NamedTuple):
    file: SourceFile
    node: ast.AST


def root_of(node: ast.AST) -> ast.Name | None:
    """`a`, of a.b[c].d."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node if isinstance(node, ast.Name) else None


def imported_as(file: SourceFile, node: ast.AST) -> str | None:
    """The full name of what a dotted name stands for, if it starts with an import."""
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    module = file.imports.get(node.id) if isinstance(node, ast.Name) else None
    return module and ".".join([module, *parts[::-1]])


def loaded(node: ast.AST) -> list[ast.Name]:
    """In the order of the text. `x += 1` loads x."""
    updated = (part.target for part in ast.walk(node) if isinstance(part, ast.AugAssign))
    names = [n for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load)]
    names += (target for target in updated if isinstance(target, ast.Name))
    return sorted(names, key=lambda name: (name.lineno, name.col_offset))


def bindings(scope: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that a scope binds itself, each with the node that does so."""
    waiting = list(ast.iter_child_nodes(scope))
    for node in waiting:  # grows as it goes
        if isinstance(node, ast.arg):
            yield node.arg, node
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id, node
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name, node
        if not isinstance(node, (*_SCOPES, ast.ClassDef)):
            waiting += ast.iter_child_nodes(node)


def scope_of(file: SourceFile, name: ast.Name) -> ast.AST:
    """The function, comprehension or module whose variable this is."""
    for scope in file.enclosing(name):
        if isinstance(scope, _SCOPES) and any(name.id == bound for bound, _ in bindings(scope)):
            outer = (n for n in ast.walk(scope) if isinstance(n, ast.Global | ast.Nonlocal))
            if not any(name.id in n.names and file.function_around(n) is scope for n in outer):
                return scope
    return file.tree


def is_local(file: SourceFile, name: ast.Name, node: ast.AST) -> bool:
    scope = scope_of(file, name)
    return scope is node or node in file.enclosing(scope)


def assigned_to(files: UserFiles, name: str) -> Iterator[Code]:
    """The values that are given to a variable or an attribute of this name."""
    for file in files.readable:
        for node in file.nodes:
            if isinstance(node, ast.Assign) and name in map(called_name, node.targets):
                yield Code(file, node.value)


def defined_as(files: UserFiles, name: str | None) -> Iterator[Code]:
    for file in files.readable:
        for node in file.nodes:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and node.name == name:
                yield Code(file, node)


def reached(files: UserFiles, roots: Iterable[Code], into_callbacks: bool = True) -> list[Code]:
    """The roots, and every function of the user's that they may call.

    It goes by names alone, and so may find too many.
    """
    found = list(dict.fromkeys(roots))
    for file, node in found:  # grows as it goes
        for part in walk(node, into_callbacks):
            if isinstance(part, ast.Name | ast.Attribute) and _may_be_own(files, file, part, node):
                called = _functions_behind(files, called_name(part) or "")
                found += [code for code in dict.fromkeys(called) if code not in found]
    return found


def walk(node: ast.AST, into_callbacks: bool = True) -> Iterator[ast.AST]:
    """A function's decorators and defaults are left out, since calling it does not run them."""
    waiting: list[ast.AST] = [*node.body] if isinstance(node, ast.FunctionDef) else [node]
    for part in waiting:  # grows as it goes
        yield part
        is_callback = isinstance(part, ast.Call) and called_name(part) in CALLBACKS
        if isinstance(part, ast.Call) and is_callback and not into_callbacks:
            waiting += part.args[1:]
        else:
            waiting += ast.iter_child_nodes(part)


def _may_be_own(
    files: UserFiles, file: SourceFile, part: ast.Name | ast.Attribute, within: ast.AST
) -> bool:
    if not isinstance(part.ctx, ast.Load):
        return False
    if isinstance(part, ast.Attribute):
        module = imported_as(file, part)
        return not module or files.has_module(module)
    # A parameter may be a model, which then goes by the same name outside.
    parent = file.parents[part]
    return not is_local(file, part, within) or (
        isinstance(parent, ast.Call) and parent.func is part
    )


def _functions_behind(files: UserFiles, name: str) -> Iterator[Code]:
    yield from (code for code in defined_as(files, name) if not isinstance(code.node, ast.ClassDef))
    for file, value in assigned_to(files, name):
        is_wrapper = isinstance(value, ast.Call) and called_name(value) in ("function", "partial")
        if is_wrapper or isinstance(value, ast.Lambda):
            yield Code(file, value)
        else:
            yield from _call_methods(files, value)


def _call_methods(files: UserFiles, value: ast.AST) -> Iterator[Code]:
    """Of the user's classes from which a value is built, such as the layers of a model."""
    builders, seen = [value], set()
    for builder in builders:  # grows as it goes
        names = (called_name(part) for part in ast.walk(builder) if isinstance(part, ast.Call))
        for file, node in (code for name in names for code in defined_as(files, name)):
            if node not in seen:
                seen.add(node)
                builders.append(node)
                methods = node.body if isinstance(node, ast.ClassDef) else ()
                yield from (
                    Code(file, method)
                    for method in methods
                    if getattr(method, "name", "") in ("call", "__call__")
                )
