"""Follows sets through names, containers and what functions return.

It goes by names alone, and so may find too many.
"""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from loopbench.source.files import UserFiles, called_name

MAKERS = ("set", "frozenset")
GIVE_SETS = ("union", "intersection", "difference", "symmetric_difference")
_LOOK_UPS = ("get", "setdefault", "pop", "popleft")
_SEQUENCES = ("list", "tuple", "sorted", "reversed")
# What these are given is followed into what they give.
FOLLOWED = (*_SEQUENCES, "enumerate", "zip", "defaultdict", "get", "setdefault")
_OPERATORS = (ast.BitOr, ast.BitAnd, ast.BitXor, ast.Sub)
_DEEPEST = 5


class _Step(NamedTuple):
    """To an item of a sequence, to a value of a dict, or to what a function returns."""

    kind: Literal["item", "value", "result"]
    key: object = None  # None stands for any


# Each way from a value to a set inside it. The empty one says that it is a set itself.
_Routes = set[tuple[_Step, ...]]
_ITEM, _RESULT = _Step("item"), _Step("result")


class SetFlow:
    def __init__(self, files: UserFiles) -> None:
        self._named: defaultdict[str | None, _Routes] = defaultdict(set)
        nodes = [node for file in files.readable for node in file.nodes]
        self._dicts = {
            called_name(target)
            for node in nodes
            if isinstance(node, ast.Assign | ast.AnnAssign) and _is_dict(node.value)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
        }
        known = -1
        while known < (known := sum(map(len, self._named.values()))):
            for node in nodes:
                self._learn(node)

    def is_set(self, node: ast.AST) -> bool:
        return () in self._routes(node)

    def holds_set(self, node: ast.AST) -> bool:
        return any(self._routes(node))

    def _learn(self, node: ast.AST) -> None:
        match node:
            case ast.Assign():
                for target in node.targets:
                    self._bind(target, self._routes(node.value))
            case ast.AnnAssign() | ast.NamedExpr():
                self._bind(node.target, self._routes(node.value))
            case ast.AugAssign():
                self._bind(node.target, self._routes(ast.BinOp(node.target, node.op, node.value)))
            case ast.For() | ast.comprehension():
                self._bind(node.target, _after(self._routes(node.iter), _ITEM))
            case ast.arguments():
                positional = reversed([*node.posonlyargs, *node.args])
                for parameter, default in (
                    *zip(positional, reversed(node.defaults), strict=False),
                    *zip(node.kwonlyargs, node.kw_defaults, strict=True),
                ):
                    self._named[parameter.arg] |= self._routes(default)
            case ast.FunctionDef():
                for part in ast.walk(node):
                    if isinstance(part, ast.Return | ast.Yield):
                        given = self._routes(part.value)
                        given = _behind(_ITEM, given) if isinstance(part, ast.Yield) else given
                        self._named[node.name] |= _behind(_RESULT, given)
                        if any("property" in (called_name(d) or "") for d in node.decorator_list):
                            self._named[node.name] |= given
            case ast.Call(func=ast.Attribute(value=owner, attr="setdefault"), args=[key, default]):
                self._bind(owner, _behind(_Step("value", _key(key)), self._routes(default)))

    def _bind(self, target: ast.AST, routes: _Routes) -> None:
        match target:
            case ast.Name() | ast.Attribute():
                self._named[called_name(target)] |= routes
            case ast.Subscript(value=owner, slice=key):
                is_dict = called_name(owner) in self._dicts
                self._bind(owner, _behind(_Step("value", _key(key)) if is_dict else _ITEM, routes))
            case ast.Starred():
                self._bind(target.value, _behind(_ITEM, routes))
            case ast.Tuple(elts=parts) | ast.List(elts=parts):
                for step, part in _placed(parts):
                    self._bind(part, _after(routes, step))

    def _routes(self, node: ast.AST | None) -> _Routes:
        match node:
            case ast.Set(elts=elements):
                are_numbers = all(type(getattr(x, "value", None)) in (int, float) for x in elements)
                return set() if are_numbers else {()}
            case ast.SetComp():
                return {()}
            case ast.Name(id=name) if name in MAKERS:
                return {(_RESULT,)}
            case ast.Name() | ast.Attribute():
                return set(self._named.get(called_name(node), ()))
            case ast.BinOp(left=left, right=right):
                routes = self._any_of([left, right])
                if not isinstance(node.op, _OPERATORS):  # joined or repeated, so the items move
                    return _behind(_ITEM, _after(routes, _ITEM))
                has_keys = any(
                    isinstance(s, ast.Call) and called_name(s) == "keys" for s in (left, right)
                )
                return routes | {()} if has_keys else routes
            case ast.IfExp():
                return self._any_of([node.body, node.orelse])
            case ast.BoolOp():
                return self._any_of(node.values)
            case ast.NamedExpr():
                return self._routes(node.value)
            case ast.Tuple(elts=parts):
                return _joined(_behind(step, self._routes(part)) for step, part in _placed(parts))
            case ast.List(elts=parts):
                return _behind(_ITEM, self._any_of(parts))
            case ast.ListComp() | ast.GeneratorExp():
                return _behind(_ITEM, self._routes(node.elt))
            case ast.Dict():
                return _joined(
                    _behind(_Step("value", _key(key)), self._routes(value))
                    if key
                    else self._routes(value)
                    for key, value in zip(node.keys, node.values, strict=True)
                )
            case ast.DictComp():
                return _behind(_Step("value"), self._routes(node.value))
            case ast.Lambda():
                return _behind(_RESULT, self._routes(node.body))
            case ast.Subscript(value=owner, slice=ast.Slice()):
                return _behind(_ITEM, _after(self._routes(owner), _ITEM))
            case ast.Subscript(value=owner, slice=key):
                return _looked_up(self._routes(owner), key)
            case ast.Call():
                return _after(self._routes(node.func), _RESULT) | self._of_built_in(node)
        return set()

    def _of_built_in(self, call: ast.Call) -> _Routes:
        name, arguments = called_name(call), call.args
        owner = call.func.value if isinstance(call.func, ast.Attribute) else None
        inside = self._routes(owner)
        values = _after(inside, _Step("value"))
        if name in GIVE_SETS and owner:
            return {()} if () in inside or called_name(owner) in MAKERS else set()
        if name in _LOOK_UPS:
            return _looked_up(inside, next(iter(arguments), None)) | self._any_of(arguments[1:])
        if name == "copy":
            return inside
        if name == "values":
            return _behind(_ITEM, values)
        if name in ("items", "popitem"):
            pair = _behind(_Step("item", 1), values)
            return _behind(_ITEM, pair) if name == "items" else pair
        if name not in FOLLOWED:
            return set()
        if name == "defaultdict":
            made = _after(self._any_of(arguments[:1]), _RESULT)
            return _behind(_Step("value"), made) | self._any_of(arguments[1:])
        if name in _SEQUENCES:
            return _behind(_ITEM, _after(self._any_of(arguments), _ITEM))
        columns = enumerate(arguments, 1 if name == "enumerate" else 0)
        row = (_behind(_Step("item", n), _after(self._routes(c), _ITEM)) for n, c in columns)
        return _behind(_ITEM, _joined(row))

    def _any_of(self, nodes: Iterable[ast.AST]) -> _Routes:
        return _joined(map(self._routes, nodes))


def _joined(several: Iterable[_Routes]) -> _Routes:
    return {route for routes in several for route in routes}


def _behind(step: _Step, routes: _Routes) -> _Routes:
    return {(step, *route) for route in routes if len(route) < _DEEPEST}


def _after(routes: _Routes, step: _Step) -> _Routes:
    return {
        route[1:]
        for route in routes
        if route and route[0].kind == step.kind
        if step.key is None or route[0].key in (None, step.key)
    }


def _looked_up(routes: _Routes, key: ast.AST | None) -> _Routes:
    return _after(routes, _Step("item", _key(key))) | _after(routes, _Step("value", _key(key)))


def _placed(parts: list[ast.expr]) -> Iterator[tuple[_Step, ast.expr]]:
    has_star = any(isinstance(part, ast.Starred) for part in parts)
    return ((_ITEM if has_star else _Step("item", n), part) for n, part in enumerate(parts))


def _key(node: ast.AST | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None


def _is_dict(node: ast.AST | None) -> bool:
    is_made = isinstance(node, ast.Call) and (called_name(node) or "").lower().endswith("dict")
    return is_made or isinstance(node, ast.Dict | ast.DictComp)
