"""Edits that set something for a whole call or process: threads, XLA, a library's loops."""

import ast
from collections.abc import Mapping, Sequence
from typing import Literal

from loopbench.protocol.loop_graph import Source
from loopbench.protocol.script_edits import ON_BATCH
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

Pool = Literal["inter", "intra"]
SETTER = "loopbench.parallel_iterations"
_KERAS_RUNS = (*ON_BATCH, *ON_BATCH.values(), "generate")


def threads_line(pool: Pool, count: int, tensorflow: str = "tf") -> str:
    return f"{tensorflow}.config.threading.set_{pool}_op_parallelism_threads({count})"


def threads_replaced(file: SourceFile, pool: Pool, count: int, in_session: bool) -> list[TextEdit]:
    """Wherever the file already decides the size of the pool. A ConfigProto always does."""
    key = f"{pool}_op_parallelism_threads"
    splices = [
        file.setting(c, "num_threads", count, 0) for c in calls_in(file.tree, [f"set_{key}"])
    ]
    if not in_session:
        return splices
    assignments = (node for node in ast.walk(file.tree) if isinstance(node, ast.Assign))
    values = [node.value for node in assignments if key in map(called_name, node.targets)]
    configs = [] if values else calls_in(file.tree, ["ConfigProto"])
    splices += [file.replacing(value, str(count)) for value in values]
    return splices + [file.setting(call, key, count) for call in configs]


def threads_added(file: SourceFile, pool: Pool, count: int) -> list[TextEdit]:
    if any(argument(call, "config", 2) for call in calls_in(file.tree, ["Session"])):
        raise NoEdit("the Session's config is made elsewhere")
    line = imports.before_any_op(file)
    name, splices = imports.tensorflow(file, line)
    return [*splices, file.inserting(line, [threads_line(pool, count, name)])]


def maker_of(file: SourceFile, defined_at: Source) -> ast.expr:
    """The decorator or the call that makes a tf.function of the function that is defined there."""
    function = file.statement_at(defined_at)
    found: Sequence[ast.expr] = calls_in(function, ["function"])  # of a lambda
    if isinstance(function, ast.FunctionDef):
        found = [node for node in function.decorator_list if called_name(node) == "function"]
        wrapping = calls_in(file.tree, ["function"])
        found = found or [c for c in wrapping if function.name in map(called_name, c.args[:1])]
    if len(found) != 1:
        raise NoEdit(f"loopbench cannot find where {defined_at} is made a tf.function")
    return found[0]


def maker_of_called(files: UserFiles, called_at: Source, name: str) -> Code:
    """The user's tf.function(...) around a library's function, which that line calls."""
    file = files.holding(called_at)
    calls = [node for node in ast.walk(file.statement_at(called_at)) if isinstance(node, ast.Call)]
    callees = (names.assigned_to(files, called_name(call) or "") for call in calls)
    near = [*(Code(file, call) for call in calls), *(code for some in callees for code in some)]
    anywhere = (Code(f, call) for f in files.readable for call in calls_in(f.tree, ["function"]))
    named = [c for c in anywhere if name in map(called_name, getattr(c.node, "args", [])[:1])]
    made = [
        code
        for code in near
        if isinstance(code.node, ast.Call) and called_name(code.node) == "function"
    ]
    if len(found := made or named) != 1:
        raise NoEdit(f"loopbench cannot find the tf.function that {called_at} calls")
    return found[0]


def with_options(file: SourceFile, maker: ast.AST, options: Mapping[str, object]) -> list[TextEdit]:
    assert isinstance(maker, ast.expr)
    if not isinstance(maker, ast.Call) or not (maker.args or maker.keywords):
        given = ", ".join(f"{name}={value}" for name, value in options.items())
        function = maker.func if isinstance(maker, ast.Call) else maker
        return [TextEdit(file.end(function), file.end(maker), f"({given})")]
    old = {"jit_compile": "experimental_compile"} if argument(maker, "experimental_compile") else {}
    return [file.setting(maker, old.get(name, name), value) for name, value in options.items()]


def keras_compiled(
    file: SourceFile, called_at: Source, on: bool, earlier: Sequence[Source]
) -> list[TextEdit]:
    """Keras reads the setting when a model first takes such a step, which `earlier` calls may."""
    if not (model := _model_at(file, called_at)):
        raise NoEdit(f"{called_at} does not name the model")
    compiles = [call for call in calls_in(file.tree, ["compile"]) if _owner(file, call) == model]
    if len(compiles) == 1 and compiles[0].lineno < called_at.line:
        return [file.setting(compiles[0], "jit_compile", on)]
    first = next(s for s in (*earlier, called_at) if not file.has(s) or _model_at(file, s) == model)
    if not file.has(first):
        raise NoEdit(f"the model may first be run at {first}")
    statement, line = file.statement_at(first), f"{model}.jit_compile = {on}"
    # A model that only generates needs no optimiser, so KerasHub's compile() can be left bare.
    if calls_in(statement, ["generate"]) and not calls_in(file.tree, ["compile"]):
        line = f"{model}.compile(jit_compile={on})"
        statement = _outside_loops(file, statement, model)
    return [file.inserting(statement.lineno, [line], file.indent(statement))]


def _outside_loops(file: SourceFile, statement: ast.stmt, model: str) -> ast.stmt:
    """Each compile() drops the model's graph, so it goes above the loops that keep the model."""
    for node in file.enclosing(statement):
        if isinstance(node, ast.FunctionDef) or model in dict(names.bindings(node)):
            break
        statement = node if isinstance(node, ast.For | ast.While) else statement
    return statement


def _owner(file: SourceFile, call: ast.Call) -> str | None:
    owner = getattr(call.func, "value", None)
    return file.spelling(owner) if isinstance(owner, ast.Name | ast.Attribute) else None


def _model_at(file: SourceFile, source: Source) -> str | None:
    calls = calls_in(file.statement_at(source), _KERAS_RUNS)
    return _owner(file, calls[0]) if calls else None


def with_line(scoped: Sequence[tuple[int, str]]) -> str:
    """Takes each setting with its scope, which may be empty."""
    arguments = (f"{setting}, scope={scope!r}" if scope else setting for setting, scope in scoped)
    calls = (f"{SETTER}({given})" for given in arguments)
    return f"with {', '.join(calls)}:"


def under_setting(
    file: SourceFile, source: Source, scoped: Sequence[tuple[int, str]]
) -> list[TextEdit]:
    """Puts the statement that traces the loops in a `with` block."""
    nested = file.nesting(file.statement_at(source), [with_line(scoped)])
    return [imports.importing(file, "import loopbench"), *nested]
