"""What in a script's source rules an edit out, or lets it draw other random numbers."""

import ast
import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from loopbench.journal.step_times import Rerecord
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.journal import RUNS_CODE, InputStage, Journal
from loopbench.protocol.levers import Levers
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.script_edits import (
    GraphRange,
    PipelineEdit,
    ScriptEdit,
    Signature,
    TensorArguments,
    Wrapped,
)
from loopbench.source import hazards, names
from loopbench.source.changes import Editor, Patch
from loopbench.source.files import NoEdit, SourceFile, UserFiles, calls_in
from loopbench.source.names import Code

_SAYS_IT_TRACES = re.compile(r"""print\((["'])[^"']*\1\).*""")
_PLACED = re.compile(r"([^:]+):(\d+): ")
_RANDOM = ("python_random", "random_stream")


def of_edits(
    levers: Levers, editor: Editor, journal: Journal | None
) -> tuple[list[Hazard], list[Hazard]]:
    """The hazards that rule the script's edits out, and the draws whose order they change."""
    found, draws = list[Hazard](), list[Hazard]()
    for edit in levers.edits:
        own = list(_of_edit(edit, editor, journal))
        if edit.lever in ("num_parallel_calls", "prefetch"):
            moved = (h for h in own if h.kind in _RANDOM and edit.lever != "prefetch")
            draws += (replace(hazard, kind="python_random") for hazard in moved)
            own = [hazard for hazard in own if hazard.kind not in _RANDOM]
        found += own
    return found, draws


def _of_edit(edit: ScriptEdit, editor: Editor, journal: Journal | None) -> Iterator[Hazard]:
    files, file = editor.files, editor.files.holding(edit.source)
    match edit:
        case Wrapped():
            patch = editor.patch(Levers(edits=(edit,)))
            edited = _edited(files, patch)
            found = hazards.in_python(edited, _added_function(edited, file, edit, patch), True)
            yield from (as_written(hazard, files, patch, edit.source) for hazard in found)
        case TensorArguments() | Signature():  # as written, its Python runs for each new trace
            function = (code for code in names.defined_as(files, edit.name))
            wrapping = names.assigned_to(files, edit.name)
            found = hazards.in_python(files, [*function, *wrapping], True)
            yield from (
                h for h in found if not (h.source and _SAYS_IT_TRACES.fullmatch(h.source.text))
            )
        case GraphRange():
            found = hazards.in_python(files, [Code(file, file.statement_at(edit.source))], True)
            yield from (hazard for hazard in found if hazard.kind != "changing_name")
        case PipelineEdit():
            stages = _up_to(edit, journal) if journal else []
            yield from (
                Hazard("reordered", stage.source, stage.name)
                for stage in stages
                if edit.lever == "cache" and stage.reorders
            )
            some = stages[:1] if edit.lever == "num_parallel_calls" else stages
            yield from hazards.in_python(files, _functions_of(some, files), False)


def _edited(files: UserFiles, patch: Patch) -> UserFiles:
    texts = patch.texts
    return UserFiles.of(SourceFile(f.path, texts.get(f.path, f.text)) for f in files.all)


def _added_function(edited: UserFiles, file: SourceFile, edit: Wrapped, patch: Patch) -> list[Code]:
    found = [
        code for code in names.defined_as(edited, patch.made[0]) if code.file.path == file.path
    ]
    return sorted(found, key=lambda c: abs(getattr(c.node, "lineno", 0) - edit.source.line))[:1]


def as_written(hazard: Hazard, files: UserFiles, patch: Patch, otherwise: Source | None) -> Hazard:
    """Takes a hazard of the edited script, whose lines have moved."""
    if not (hazard.source and hazard.source.line):
        return hazard
    return replace(hazard, source=files.as_written(hazard.source, patch.texts) or otherwise)


def with_line_as_written(error: str, files: UserFiles, patch: Patch) -> str:
    """Takes an error of the edited script. A line that the edit added has no number yet."""
    if not (placed := _PLACED.match(error)):
        return error
    source = files.as_written(Source(placed[1], int(placed[2])), patch.texts)
    return (f"{source}: " if source else "") + error[placed.end() :]


def of_later_calls(rerun: Rerecord, files: UserFiles) -> list[Hazard]:
    stack = rerun.journal.activities[rerun.steps[0].activity].stack
    caught = hazards.catching(files, (frame.source for frame in rerun.journal.frames_of(stack)))
    return caught + [Hazard("unseen_calls", None)] * rerun.journal.stopped


def maps_in(levers: Levers, files: UserFiles) -> tuple[Source, ...]:
    """The lines with a tf.map_fn, in the code that the edits make a graph of."""
    reached = names.reached(files, wrapped_code(levers, files))
    found = (file.source_of(call) for file, node in reached for call in calls_in(node, ["map_fn"]))
    return tuple(dict.fromkeys(found))


def _up_to(edit: PipelineEdit, journal: Journal) -> list[InputStage]:
    """The edited stage, and all that come before it."""
    for pipeline in filter(None, (activity.pipeline for activity in journal.activities)):
        for place, stage in enumerate(pipeline.stages):
            if (stage.name, stage.source) == (edit.name, edit.source):
                return pipeline.stages[place:]
    return []


def _functions_of(stages: list[InputStage], files: UserFiles) -> Iterator[Code]:
    for stage in (stage for stage in stages if stage.name in RUNS_CODE):
        with contextlib.suppress(NoEdit):
            assert stage.source
            file = files.holding(stage.source)
            calls = calls_in(file.statement_at(stage.source), [stage.name])
            with contextlib.suppress(NoEdit):  # if the line cannot tell them apart, all count
                calls = [file.call_at(stage.source, stage.name)]
            for call in calls:
                given = call.args or [keyword.value for keyword in call.keywords]
                yield from (Code(file, node) for node in given[: 1 + (stage.name == "scan")])


def wrapped_code(levers: Levers, files: UserFiles) -> list[Code]:
    """The code, as written, that the edits make a graph of."""
    found = []
    for edit in (edit for edit in levers.edits if isinstance(edit, Wrapped)):
        file = files.holding(edit.source)
        node: ast.AST = file.statement_at(edit.source)
        found.append(
            Code(file, file.call_at(edit.source, edit.name) if edit.what == "call" else node)
        )
    return found


def of_source(levers: Levers, editor: Editor) -> list[Hazard]:
    """What rules out a rewrite, or a tf.function on an eager function, before a graph shows it."""
    files, rewrite = editor.files, levers.rewrite
    lines = [*rewrite.compiled]
    lines += [editor.defined_at] if rewrite.jit_compile is not None and editor.defined_at else []
    roots = [*wrapped_code(levers, files), *_statements(lines, files)]
    in_maps = hazards.in_branches(files, _statements(rewrite.vectorized, files))
    found = [hazard for hazard in in_maps if hazard.kind == "guard"]
    if editor.mode == "eager" and rewrite.jit_compile is not None:
        found += hazards.in_python(files, roots, True)
    if (rewrite.jit_compile or rewrite.compiled) and editor.mode != "session":
        found += hazards.in_branches(files, roots)
    return found


def _statements(lines: Iterable[Source], files: UserFiles) -> Iterator[Code]:
    for line in lines:
        with contextlib.suppress(NoEdit):
            yield Code(file := files.holding(line), file.statement_at(line))
