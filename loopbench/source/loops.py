"""Edits to the statement that builds a loop. Each raises NoEdit if the user did not write one."""

import ast

from loopbench.protocol.loop_graph import Source
from loopbench.source import imports, names
from loopbench.source.files import (
    NoEdit,
    SourceFile,
    TextEdit,
    UserFiles,
    argument,
    called_name,
    calls_in,
)
from loopbench.source.names import Code

_JACOBIANS = ("jacobian", "batch_jacobian")
_PFOR = ("experimental_use_pfor", 4)
# For each function that builds a loop: where parallel_iterations stands among its arguments.
_BUILDERS = {
    "while_loop": 4,
    **dict.fromkeys(("map_fn", "scan", "foldl", "foldr", *_JACOBIANS), 3),
    "dynamic_rnn": 5,
    "bidirectional_dynamic_rnn": 7,
}
_SETTING = "parallel_iterations"
_COMPILED = "compiled_loop"


def _builder(file: SourceFile, source: Source) -> ast.For | ast.While | list[ast.Call]:
    """The `for` or `while` that AutoGraph makes a loop of, or the calls that build loops."""
    if source.library:
        raise NoEdit(f"{source.library.partition('/')[0]} builds the loop at {source}")
    statement = file.statement_at(source)
    own = (n for n in ast.iter_child_nodes(statement) if isinstance(n, ast.expr | ast.withitem))
    if calls := [call for part in own for call in calls_in(part, _BUILDERS) if _loops(call)]:
        return calls
    if isinstance(statement, ast.For | ast.While):
        return statement
    raise NoEdit(f"the loop at {source} is built inside TensorFlow")


def _loops(call: ast.Call) -> bool:
    """A Jacobian uses pfor unless it is told otherwise."""
    if called_name(call) not in _JACOBIANS:
        return True
    return bool(given := argument(call, *_PFOR)) and not _is_true(given)


def _is_true(node: ast.expr | None) -> bool:
    return isinstance(node, ast.Constant) and node.value is True


def vectorized(file: SourceFile, source: Source) -> list[TextEdit]:
    found = _builder(file, source)
    calls = found if isinstance(found, list) else []
    splices: list[TextEdit] = []
    for call in calls:
        if called_name(call) == "map_fn":
            if (given := argument(call, "back_prop", 4)) and not _is_true(given):
                raise NoEdit(f"tf.vectorized_map would let gradients through the loop at {source}")
            name, importing = imports.tensorflow(file)
            extra = [*call.args[2:], *(k for k in call.keywords if k.arg not in ("fn", "elems"))]
            splices += [*importing, file.replacing(call.func, f"{name}.vectorized_map")]
            splices += file.dropping(call, extra)
        elif called_name(call) in _JACOBIANS:
            # Under pfor, parallel_iterations is how many rows are computed as one batch.
            splices += file.dropping(call, [k for k in call.keywords if k.arg == _SETTING])
            splices.append(file.setting(call, _PFOR[0], True, _PFOR[1]))
    if not splices:
        raise NoEdit(f"the loop at {source} is neither a tf.map_fn nor a Jacobian")
    return splices


def compiled(file: SourceFile, source: Source) -> list[TextEdit]:
    """Puts the loop in a tf.function of its own, which XLA compiles."""
    found, (name, splices) = _builder(file, source), imports.tensorflow(file)
    if isinstance(found, list):
        if called_name(found[0]) == "while_loop":
            _require_no_array(file, found[0], source)
        start, end = file.start(found[0]), file.end(found[0])
        opening, closing = f"{name}.function(lambda: ", ", jit_compile=True)()"
        return [*splices, TextEdit(start, start, opening), TextEdit(end, end, closing)]
    if any(isinstance(node, ast.Return | ast.Yield | ast.Nonlocal) for node in ast.walk(found)):
        raise NoEdit(f"the loop at {source} returns from its function")
    _require_no_array(file, found, source)
    given, carried = map(", ".join, _carried(file, found))
    call = f"{_COMPILED}({given})"
    above = [f"@{name}.function(jit_compile=True)", f"def {call}:"]
    below = [f"{file.step}return {carried}", "", f"{carried} = {call}"] if carried else ["", call]
    return splices + file.nesting(found, above, below)


def _require_no_array(file: SourceFile, loop: ast.AST, source: Source) -> None:
    """A tf.function makes a plain tensor of a TensorArray that goes in or comes out."""
    reached = names.reached(UserFiles.of([file]), [Code(file, loop)])
    calls = (call for _, node in reached for call in calls_in(node, ["read", "write"]))
    if any(isinstance(call.func, ast.Attribute) and call.args for call in calls):
        raise NoEdit(f"the loop at {source} has a TensorArray, which cannot leave compiled code")


def _carried(file: SourceFile, loop: ast.For | ast.While) -> tuple[list[str], list[str]]:
    """Of the names that the loop assigns: those with a value before it, and then those together
    with the ones that are read after it."""

    def assigned(node: ast.AST) -> list[tuple[str, int]]:
        return [
            (part.arg if isinstance(part, ast.arg) else part.id, part.lineno)
            for part in ast.walk(node)
            if isinstance(part, ast.arg)
            or (isinstance(part, ast.Name) and isinstance(part.ctx, ast.Store))
        ]

    functions = [node for node in file.around(loop.lineno) if isinstance(node, ast.FunctionDef)]
    if not functions:
        raise NoEdit(f"the loop on line {loop.lineno} is not inside a function")
    earlier = {name for name, line in assigned(functions[-1]) if line < loop.lineno}
    uses = (node for node in ast.walk(functions[-1]) if isinstance(node, ast.Name))
    later = sorted((n for n in uses if n.lineno > (loop.end_lineno or 0)), key=lambda n: -n.lineno)
    # Of a name's uses after the loop, the first decides, and on one line a read comes first.
    first = {node.id: node.lineno for node in later}
    read = {n.id for n in later if n.lineno == first[n.id] and isinstance(n.ctx, ast.Load)}
    inside = dict.fromkeys(name for statement in loop.body for name, _ in assigned(statement))
    return [n for n in inside if n in earlier], [n for n in inside if n in earlier | read]


def with_setting(file: SourceFile, source: Source, setting: int) -> list[TextEdit]:
    if isinstance(found := _builder(file, source), list):
        return [file.setting(c, _SETTING, setting, _BUILDERS[called_name(c) or ""]) for c in found]
    first = found.body[0]
    if isinstance(first, ast.Expr) and (given := calls_in(first, ["set_loop_options"])):
        return [file.setting(given[0], _SETTING, setting, 0)]
    name, splices = imports.tensorflow(file)
    line = f"{name}.autograph.experimental.set_loop_options({_SETTING}={setting})"
    return [*splices, file.inserting(first.lineno, [line], file.indent(first))]
