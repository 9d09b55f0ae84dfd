"""Spells out, in the user's own names, the rewrites that no diff can be trusted to make.

Each raises NoEdit if the line does not have the usual form.
"""

import ast
import copy

from loopbench.protocol.levers import Paste
from loopbench.protocol.loop_graph import Source
from loopbench.source import imports, names
from loopbench.source.files import NoEdit, SourceFile, argument, called_name, calls_in

_ASSIGNS = ("assign", "assign_add", "assign_sub")


def with_tensor_array(file: SourceFile, source: Source) -> list[Paste]:
    """For a tensor that a concat lengthens in each iteration."""
    tf, statement = imports.tensorflow(file)[0], file.statement_at(source)
    concat = next(iter(calls_in(statement, ["concat"])), None)
    parts: list[ast.expr] = getattr(argument(concat, "values", 0), "elts", []) if concat else []
    if not (concat and len(parts) == 2 and isinstance(parts[0], ast.Name)):
        raise NoEdit(f"{source} does not add one part to the end of a tensor")
    name, part = parts[0].id, ast.unparse(parts[1])
    axis, joined = ast.unparse(argument(concat, "axis", 1) or ast.Constant(0)), f"{name}.concat()"
    first = name
    if axis != "0":
        first = f"{tf}.experimental.numpy.moveaxis({name}, {axis}, 0)"
        part = f"{tf}.experimental.numpy.moveaxis({part}, {axis}, 0)"
        joined = f"{tf}.experimental.numpy.moveaxis({joined}, 0, {axis})"
    array = f"{tf}.TensorArray({name}.dtype, size=0, dynamic_size=True, infer_shape=False)"
    written = f"{name}.write({name}.size(), {part})"
    return [
        Paste(
            where=f"Before the loop, and drop any shape invariant of `{name}`",
            lines=f"{name}_parts = {array}\n{name} = {name}_parts.write(0, {first})",
        ),
        Paste(where=f"In place of {source}", lines=_replaced(statement, concat, written)),
        Paste(where="After the loop", lines=f"{name} = {joined}"),
    ]


def with_unstacking(file: SourceFile, source: Source) -> list[Paste]:
    """For a row that each iteration takes from a whole tensor."""
    tf, statement = imports.tensorflow(file)[0], file.statement_at(source)
    for node in ast.walk(statement):
        whole, index, axis = _row_of(node)
        if isinstance(whole, ast.Name | ast.Attribute) and index:
            name = ast.unparse(whole)
            rows = f"{called_name(whole)}_rows"
            turned = f"{tf}.experimental.numpy.moveaxis({name}, {axis}, 0)" if axis else name
            array = f"{tf}.TensorArray({name}.dtype, size={tf}.shape({name})[{axis}])"
            read = f"{rows}.read({ast.unparse(index)})"
            return [
                Paste(where="Before the loop", lines=f"{rows} = {array}.unstack({turned})"),
                Paste(where=f"In place of {source}", lines=_replaced(statement, node, read)),
            ]
    raise NoEdit(f"{source} takes no single row of a tensor")


def _row_of(node: ast.AST) -> tuple[ast.expr | None, ast.expr | None, int]:
    """The tensor, the index and the axis of x[t], x[:, t] or tf.gather(x, t, axis=1)."""
    if isinstance(node, ast.Call) and called_name(node) == "gather":
        axis = getattr(argument(node, "axis", 3), "value", 0)
        return argument(node, "params", 0), argument(node, "indices", 1), axis
    if isinstance(node, ast.Subscript):
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        picked = [(n, part) for n, part in enumerate(parts) if ast.unparse(part) != ":"]
        if len(picked) == 1 and not isinstance(picked[0][1], ast.Slice | ast.Constant):
            return node.value, picked[0][1], picked[0][0]
    return None, None, 0


def with_placeholders(file: SourceFile, source: Source) -> list[Paste]:
    """For an op that a Session's loop builds again in each step."""
    tf, statement = imports.tensorflow(file)[0], file.statement_at(source)
    loops = [node for node in file.enclosing(statement) if isinstance(node, ast.For | ast.While)]
    run = next(iter(calls_in(statement, ["run"])), None)
    built = argument(run, "fetches", 0) if run else getattr(statement, "value", None)
    helpers = [node for node in file.enclosing(statement) if isinstance(node, ast.FunctionDef)]
    if not ((loops or helpers) and built):
        raise NoEdit(f"{source} is neither in a loop nor in a function")
    repeated: ast.stmt = loops[-1] if loops else helpers[0]
    changing = {name for name, _ in names.bindings(repeated)} - {"self"}
    what = "the loop" if loops else f"`def {helpers[0].name}`"
    fed = list(dict.fromkeys(name.id for name in names.loaded(built) if name.id in changing))
    v1 = tf if file.imports.get(tf, "").endswith("v1") else f"{tf}.compat.v1"
    kind = f"{tf}.float32"
    if isinstance(built, ast.Call) and called_name(built) in _ASSIGNS:
        variable = ast.unparse(
            built.args[0] if built.args[1:] else getattr(built.func, "value", built)
        )
        kind = f"{variable}.dtype.base_dtype, {variable}.shape"
    once = copy.deepcopy(built)
    for name in (name for name in names.loaded(once) if name.id in fed):
        name.id += "_in"
    op = file.unused_name(f"{called_name(built) or 'step'}_op")
    lines = [f"{name}_in = {v1}.placeholder({kind})" for name in fed]
    before = Paste(
        where=f"Before {what} at line {repeated.lineno}",
        lines="\n".join([*lines, f"{op} = {ast.unparse(once)}"]),
    )
    feeds = [f"{name}_in: {name}" for name in fed]
    if not (run and fed):
        also = f", and feed {{{', '.join(feeds)}}} when you run it" if fed else ""
        line = _replaced(statement, built, op)
        return [before, Paste(where=f"In place of {source}{also}", lines=line)]
    if given := argument(run, "feed_dict", 1):
        is_literal = isinstance(given, ast.Dict)
        feeds.insert(0, ast.unparse(given)[1:-1] if is_literal else f"**{ast.unparse(given)}")
    call = f"{ast.unparse(run.func)}({op}, {{{', '.join(feeds)}}})"
    return [before, Paste(where=f"In place of {source}", lines=_replaced(statement, run, call))]


def _replaced(statement: ast.stmt, part: ast.AST, text: str) -> str:
    return ast.unparse(statement).replace(ast.unparse(part), text, 1)
