"""Edits that set something for a whole call or process: threads, XLA, a library's loops."""

import ast
from collections.abc import Sequence
from typing import Literal

from loopbench.protocol.loop_graph import Source
from loopbench.source import imports
from loopbench.source.files import (
    NoEdit,
    SourceFile,
    TextEdit,
    argument,
    called_name,
    calls_in,
    first_line,
)

Pool = Literal["inter", "intra"]
_KERAS_RUNS = ("fit", "predict", "evaluate", "train_on_batch", "predict_on_batch", "test_on_batch")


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


def jit_compiled(file: SourceFile, defined_at: Source, on: bool, is_eager: bool) -> list[TextEdit]:
    """Sets it on the tf.function that the function has, or gives it one if it `is_eager`."""
    function = file.statement_at(defined_at)
    if isinstance(function, ast.FunctionDef):
        found = [node for node in function.decorator_list if called_name(node) == "function"]
        if is_eager and not found:
            name, splices = imports.tensorflow(file, function.lineno)
            line = f"@{name}.function(jit_compile=True)" if on else f"@{name}.function"
            return [*splices, file.inserting(first_line(function), [line], file.indent(function))]
        wrapping = calls_in(file.tree, ["function"])
        found = found or [c for c in wrapping if function.name in map(called_name, c.args[:1])]
    else:  # a lambda
        found = list(calls_in(function, ["function"]))
    if is_eager or len(found) != 1:
        raise NoEdit(f"loopbench cannot find where {defined_at} is made a tf.function")
    if isinstance(found[0], ast.Call):
        old = "experimental_compile"
        return [file.setting(found[0], old if argument(found[0], old) else "jit_compile", on)]
    return [TextEdit(file.end(found[0]), file.end(found[0]), f"(jit_compile={on})")]


def keras_compiled(
    file: SourceFile, called_at: Source, on: bool, earlier: Sequence[Source]
) -> list[TextEdit]:
    """Keras reads the setting when a model first takes such a step, which `earlier` calls may."""
    if not (model := _model_at(file, called_at)):
        raise NoEdit(f"{called_at} does not name the model")
    first = next(s for s in (*earlier, called_at) if not file.has(s) or _model_at(file, s) == model)
    if not file.has(first):
        raise NoEdit(f"the model may first be run at {first}")
    statement = file.statement_at(first)
    return [
        file.inserting(statement.lineno, [f"{model}.jit_compile = {on}"], file.indent(statement))
    ]


def _model_at(file: SourceFile, source: Source) -> str | None:
    for call in calls_in(file.statement_at(source), _KERAS_RUNS)[:1]:
        if isinstance(model := getattr(call.func, "value", None), ast.Name | ast.Attribute):
            return file.spelling(model)
    return None


def with_line(scoped: Sequence[tuple[int, str]]) -> str:
    """Takes each setting with its scope, which may be empty."""
    arguments = (f"{setting}, scope={scope!r}" if scope else setting for setting, scope in scoped)
    calls = (f"loopbench.parallel_iterations({given})" for given in arguments)
    return f"with {', '.join(calls)}:"


def under_setting(
    file: SourceFile, source: Source, scoped: Sequence[tuple[int, str]]
) -> list[TextEdit]:
    """Puts the statement that traces the loops in a `with` block."""
    nested = file.nesting(file.statement_at(source), [with_line(scoped)])
    return [imports.importing(file, "import loopbench"), *nested]
