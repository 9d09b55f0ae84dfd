"""Writes the edits that make a script repeatable."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import assert_never

from loopbench.protocol import cures
from loopbench.protocol.cures import Cure, GlobalSeed, SerialLoops, Switch
from loopbench.protocol.levers import Levers
from loopbench.protocol.loop_graph import Source
from loopbench.source import imports, sets
from loopbench.source.changes import Editor, Edits, Patch, patch_of
from loopbench.source.files import NoEdit, SourceFile, TextEdit, argument, called_name, calls_in

_SEED = 0
_TAKE_A_SEED = (
    *("default_rng", "RandomState", "SeedSequence", "Random", "MT19937", "Philox", "SFC64"),
    *("PCG64", "PCG64DXSM", "seed", "set_seed", "set_random_seed"),
)
_NEW_GRAPH = ("disable_eager_execution", "disable_v2_behavior", "reset_default_graph")
_SWITCHES = {
    "op_determinism": "experimental.enable_op_determinism()",
    "sums_as_written": 'optimizer.set_experimental_options({"arithmetic_optimization": False})',
}
_PARALLEL_STAGES = ("map", "interleave", "batch")
_OPTION = re.compile(r"\w*opt\w*\.(experimental_)?deterministic", re.IGNORECASE)  # of tf.data
_GENERATOR_DRAWS = ("normal", "uniform", "truncated_normal")


def cured(editor: Editor, wanted: Iterable[Cure]) -> Patch:
    """Raises NoEdit if the source does not allow one of them."""
    splices: defaultdict[SourceFile, list[TextEdit]] = defaultdict(list)
    for cure in dict.fromkeys(wanted):
        for file, more in _edits(editor, cure).items():
            splices[file] += more
    return patch_of(splices)


def _edits(editor: Editor, cure: Cure) -> Edits:
    if isinstance(cure, SerialLoops):
        serial = Levers(parallel_iterations={loop.name: 1 for loop in cure.loops})
        loops = cure.beside or cure.loops
        return _of_levers(
            replace(editor, loops=loops, mode=cure.mode, called_at=cure.called_at), serial
        )
    if cure == Switch("one_intra_thread"):
        return _of_levers(editor, Levers(intra_threads=1))
    if isinstance(cure, GlobalSeed | Switch):
        main = next((f for f in editor.files.all if f.path == editor.program_file), None)
        if not main:
            raise NoEdit("loopbench does not know which file starts the program")
        return {
            main: _seeded(main, cure) if isinstance(cure, GlobalSeed) else _switched(main, cure)
        }
    file = editor.files.holding(cure.source)
    match cure:
        case cures.OwnSeed():
            return {file: _own_seed(file, cure)}
        case cures.KeptOrder():
            return {file: _kept_order(file, cure.source)}
        case cures.SeededStream():
            return {file: _seeded_stream(file, cure.source)}
        case cures.StackedSum():
            return {file: _stacked_sum(file, cure.source)}
        case cures.SortedSet():
            return {file: sets.sorting(editor.files, file, cure.source.line, cure.column)}
    assert_never(cure)


def _of_levers(editor: Editor, levers: Levers) -> Edits:
    splices, paste, _ = editor.edits(levers)
    if paste:
        raise NoEdit("no diff can hold the setting")
    return splices


def _seeded(file: SourceFile, cure: GlobalSeed) -> list[TextEdit]:
    line = imports.before_any_op(file)
    if cure.generator == "python":
        name, splices = imports.module(file, "random", "random", line)
        call = f"{name}.seed({_SEED})"
    elif cure.generator == "numpy":
        name, splices = imports.module(file, "numpy", "np", line)
        call = f"{name}.random.seed({_SEED})"
    elif cure.generator == "keras":
        name, splices = _keras(file, cure.library, line)
        call = f"{name}.utils.set_random_seed({_SEED})"
    elif cure.generator == "tensorflow_own":
        name, splices = imports.tensorflow(file, line)
        call = f"{name}.random.set_global_generator({name}.random.Generator.from_seed({_SEED}))"
    else:
        name, splices = imports.tensorflow(file, line)
        is_v1 = file.imports.get(name, "").endswith(".v1")
        call = f"{name}.set_random_seed({_SEED})" if is_v1 else f"{name}.random.set_seed({_SEED})"
        if cure.in_graph_at and (in_graphs := _in_each_graph(file, call, cure.in_graph_at)):
            return splices + in_graphs
    return [*splices, _after_imports(file, call)]


def _keras(file: SourceFile, library: str, line: int) -> tuple[str, list[TextEdit]]:
    if file.imports.get("keras") == "tensorflow.keras" or (
        "keras" not in file.imports and ".keras." in file.text
    ):
        name, splices = imports.tensorflow(file, line)
        return f"{name}.keras", splices
    return imports.module(file, library, library, line)


def _after_imports(file: SourceFile, text: str) -> TextEdit:
    """It goes below the blank line that follows them, if there is one."""
    line = imports.before_any_op(file)
    is_blank = line < len(file.lines) and not file.lines[line - 1].strip()
    if is_blank and file.lines[line].strip():
        return file.inserting(line + 1, [text])
    return file.inserting(line, ["", text] if is_blank else [text])


def _in_each_graph(file: SourceFile, call: str, drawn_at: Source) -> list[TextEdit]:
    """A TF1 graph has a seed of its own, which must be set once it is the default."""
    blocks = [
        node
        for node in file.nodes
        if isinstance(node, ast.With)
        and any(_opens_graph(file, i.context_expr) for i in node.items)
    ]
    splices = [file.inserting(b.body[0].lineno, [call], file.indent(b.body[0])) for b in blocks]
    if file.has(drawn_at) and set(blocks) & set(file.around(drawn_at.line)):
        return splices
    resets = (
        n for n in file.nodes if isinstance(n, ast.Expr) and called_name(n.value) in _NEW_GRAPH
    )
    return splices + [
        file.inserting((n.end_lineno or 0) + 1, [call], file.indent(n)) for n in resets
    ]


def _opens_graph(file: SourceFile, expression: ast.expr) -> bool:
    return called_name(expression) == "as_default" and "graph" in file.spelling(expression).lower()


def _switched(file: SourceFile, switch: Switch) -> list[TextEdit]:
    name, splices = imports.tensorflow(file, imports.before_any_op(file))
    return [*splices, _after_imports(file, f"{name}.config.{_SWITCHES[switch.name]}")]


def _own_seed(file: SourceFile, cure: cures.OwnSeed) -> list[TextEdit]:
    source = cure.source
    if calls := file.calls_on(source, ["from_non_deterministic_state"]):
        end = file.end(calls[0].func)
        start = end - len("from_non_deterministic_state")
        return [TextEdit(start, end, "from_seed"), file.setting(calls[0], "seed", _SEED)]
    if not (calls := file.calls_on(source, _TAKE_A_SEED)):
        raise NoEdit(f"{source} does not make the generator itself")
    # Two generators with one seed would draw the same numbers.
    call = calls[-1]
    seed = str(_SEED + 1 + sum(c.lineno < call.lineno for c in calls_in(file.tree, _TAKE_A_SEED)))
    if given := next(iter([*call.args, *(keyword.value for keyword in call.keywords)]), None):
        if cure.was_none and not isinstance(given, ast.Constant):  # an option that must still work
            spelt = file.spelling(given)
            if isinstance(given, ast.IfExp | ast.BoolOp):
                spelt = f"({spelt})"
            seed = f"{seed} if {spelt} is None else {spelt}"
        return [file.replacing(given, seed)]
    return [TextEdit(file.end(call) - 1, file.end(call) - 1, seed)]


def _kept_order(file: SourceFile, source: Source) -> list[TextEdit]:
    stages = file.calls_on(source, _PARALLEL_STAGES)
    flags = [flag for stage in stages if (flag := argument(stage, "deterministic"))] or [
        node.value
        for node in file.nodes
        if isinstance(node, ast.Assign) and _OPTION.fullmatch(file.spelling(node.targets[0]))
    ]
    if not flags:
        raise NoEdit(f"{source} does not set `deterministic`")
    return [file.replacing(flag, "True") for flag in flags]


def _stacked_sum(file: SourceFile, source: Source) -> list[TextEdit]:
    call = file.call_at(source, "add_n")
    if len(call.args) != 1 or call.keywords:
        raise NoEdit(f"the call at {source} has more than its terms")
    name, splices = imports.tensorflow(file)
    start, end = file.start(call.args[0]), file.end(call.args[0])
    wrapping = [TextEdit(start, start, f"{name}.stack("), TextEdit(end, end, "), 0")]
    return [*splices, file.replacing(call.func, f"{name}.reduce_sum"), *wrapping]


def _seeded_stream(file: SourceFile, source: Source) -> list[TextEdit]:
    calls = file.calls_on(source, _GENERATOR_DRAWS)
    if not calls or any(argument(call, "seed") for call in calls):
        raise NoEdit(f"{source} draws in a way that a tf.random.Generator does not")
    outermost, stream = file.around(source.line)[0], file.unused_name("generator")
    name, splices = imports.tensorflow(file, outermost.lineno)
    made = file.defining(outermost, [f"{stream} = {name}.random.Generator.from_seed({_SEED})"])
    renamed = (file.replacing(call.func, f"{stream}.{called_name(call)}") for call in calls)
    return [*splices, made, *renamed]
