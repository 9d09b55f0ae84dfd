"""Chooses the edits for what a script's journal shows to be slow."""

import ast
import contextlib
from collections.abc import Iterator, Sequence

from loopbench.protocol.journal import Activity, Change, Frame, InputStage, Journal
from loopbench.protocol.levers import Lever
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.reruns import WatchedCode
from loopbench.protocol.script_edits import (
    ON_BATCH,
    GraphRange,
    OnBatch,
    PipelineEdit,
    ScriptEdit,
    Signature,
    TensorArguments,
    Wrapped,
)
from loopbench.source import names, wrapping
from loopbench.source.files import NoEdit, UserFiles, called_name
from loopbench.speed.whole_run import drags
from loopbench.speed.whole_run.advice import relaxed
from loopbench.thresholds import CHAINED

Edits = tuple[ScriptEdit, ...]
Choice = list[Edits]  # ways to fix one cost; the first that clearly gains is enough
_WAITING_CALLS = 16  # at once, of a callback; tf.data's own choice never exceeds the cores
_DTYPES = {"float": (None, "float64"), "int": (None, "float32", "int64")}


def choices_for(
    found: Sequence[drags.AnyDrag], journal: Journal | None, files: UserFiles, allowed: set[Lever]
) -> list[Choice]:
    if not journal:
        return []
    choices = (choice for drag in found for choice in _choices(drag, journal, files))
    kept = ([way for way in ways if {edit.lever for edit in way} <= allowed] for ways in choices)
    return list(filter(None, kept))


def has_edit(drag: drags.AnyDrag, journal: Journal) -> bool:
    return next(_choices(drag, journal, UserFiles(())), None) is not None


def _choices(drag: drags.AnyDrag, journal: Journal, files: UserFiles) -> Iterator[Choice]:
    if not drag.source:
        return
    match drag:
        case drags.Retraces(change=Change(), is_keras=False, only_compiles=False, call=Frame()):
            yield list(_fewer_traces(drag, journal, files))
        case drags.Unrolling(is_session=False):
            yield [(GraphRange(source=drag.source),)]
        case drags.CallOverhead() if drag.method in ON_BATCH:
            yield [(OnBatch(source=drag.source, name=drag.method),)]
        case drags.InputWait(maker="dataset"):
            for edit in _pipeline_edits(drag):
                yield [(edit,)]
        case drags.EagerWork() if drag.wrap != "switch":
            yield list(dict.fromkeys(_wrappings(drag, journal)))


def _callee(frame: Frame) -> str:
    """Empty if the frame is not at a call. A long expression has been cut short."""
    for text in (frame.expression, f"{frame.expression.partition('(')[0]}()"):
        with contextlib.suppress(SyntaxError):
            node = ast.parse(text, mode="eval").body
            return (isinstance(node, ast.Call) and called_name(node)) or ""
    return ""


# Tracing


def _fewer_traces(drag: drags.Retraces, journal: Journal, files: UserFiles) -> Iterator[Edits]:
    assert drag.call
    here = [a for a in journal.activities if a.stack and journal.frames[a.stack[-1]] == drag.call]
    changes = [change for a in here if a.traces for change in a.traces.changes]
    passing = _as_tensors(drag.call.source, _callee(drag.call), changes)
    signatures: list[Edits] = [()]
    if any(change.how == "shape" for change in changes):
        signatures = [(edit,) for edit in _signatures(drag.function, here, journal, files)]
    yield from (edits for s in signatures for given in passing if (edits := (*s, *given)))


def _as_tensors(source: Source, name: str, changes: Sequence[Change]) -> list[Edits]:
    """One for each dtype that the function may need. A part of an argument cannot be passed so."""
    numbers = [c for c in changes if c.how == "value" and c.type_name in _DTYPES]
    numbers = [
        change for change in numbers if change.argument.isidentifier() or not change.argument
    ]
    if not numbers:
        return [()]
    arguments = tuple(dict.fromkeys((change.argument, change.position) for change in numbers))
    dtypes = _DTYPES[max(change.type_name for change in numbers)]
    return [
        (TensorArguments(source=source, name=name, arguments=arguments, dtype=dtype),)
        for dtype in dtypes
    ]


def _signatures(
    name: str, here: Sequence[Activity], journal: Journal, files: UserFiles
) -> Iterator[Signature]:
    """A signature refuses other shapes, so it is written only from all the calls of a run."""
    for file, node in list(names.defined_as(files, name))[:1]:
        if not isinstance(node, ast.FunctionDef):
            return
        source, given = file.source_of(node), node.args
        count = sum(parameter.arg != "self" for parameter in given.args)
        calls = [call.inputs for call in journal.calls if journal.activities[call.activity] in here]
        columns = list(zip(*calls, strict=False))[:count]
        shapes = [relaxed([array.shape for array in column]) for column in columns]
        is_plain = not (given.defaults or given.vararg or given.kwarg or given.kwonlyargs)
        is_whole = not journal.stopped and len(calls) == sum(
            a.count for a in here if a.kind == "graph"
        )
        if is_plain and is_whole and len(columns) == count and None not in shapes:
            dtypes = (column[0].dtype.replace("object", "string") for column in columns)
            specs = tuple(zip(dtypes, (tuple(shape or ()) for shape in shapes), strict=True))
            yield Signature(source=source, name=name, specs=specs)
        yield Signature(source=source, name=name)


# Eager code


def _wrappings(drag: drags.EagerWork, journal: Journal) -> Iterator[Edits]:
    """What the account names, and then less or more of the code, in case that does not fit."""
    frame = drag.frames[0]
    if drag.wrap == "function":
        yield tuple(filter(None, map(_function, drag.frames)))
    elif drag.wrap == "expression":
        yield (Wrapped(source=frame.source, what="call", name=_callee(frame)),)
    elif frame.loop:
        yield (Wrapped(source=frame.loop.header, what="loop", line=frame.source.line),)
    loops = (a for a in journal.activities if a.kind == "eager_loop" and a.stack)
    if loop := max(loops, key=lambda activity: activity.seconds, default=None):
        frame = journal.frames[loop.stack[-1]]
        yield (Wrapped(source=frame.source, what="call", name=_callee(frame)),)
        # A body that the function defines is new in each call, and would be traced every time.
        if not frame.loop and (function := _function(frame)):
            yield (function,)


def _function(frame: Frame) -> Wrapped | None:
    source = frame.definition
    return Wrapped(source=source, what="function", name=frame.function) if source else None


def watched_for(choices: Sequence[Choice], files: UserFiles) -> WatchedCode:
    """The code that the edits turn into graph calls, or into other ones."""
    watched = WatchedCode()
    for edit in (edit for choice in choices for edits in choice for edit in edits):
        if isinstance(edit, OnBatch):
            watched = watched.joined(WatchedCode(calls=(edit.name, ON_BATCH[edit.name])))
        elif isinstance(edit, Wrapped) and edit.what != "loop":
            watched = watched.joined(WatchedCode(calls=(edit.name,)))
        elif isinstance(edit, Wrapped):
            with contextlib.suppress(NoEdit):
                loop = wrapping.watched_loop(files.holding(edit.source), edit)
                watched = watched.joined(WatchedCode(loops=(loop,)))
    return watched


def fitted(edits: Edits, rerun: Journal, files: UserFiles) -> Choice:
    """Adds what keeps a new tf.function from being traced for every call, as a rerun shows it."""
    wraps = [edit for edit in edits if isinstance(edit, Wrapped)]
    if not wraps:
        return [edits]
    reshaped, passing = set(), list[list[Edits]]()
    for stack, changes in ((a.stack, a.traces.changes) for a in rerun.activities if a.traces):
        frame = rerun.frames[stack[-1]]
        for wrap in (wrap for wrap in wraps if wrap.name == _callee(frame)):
            reshaped |= {wrap} if any(change.how == "shape" for change in changes) else set()
            if wrap.what == "function":
                passing.append(_as_tensors(frame.source, wrap.name, changes))
    wraps = [wrap.model_copy(update={"any_shape": wrap in reshaped}) for wrap in wraps]
    if wraps[0].what == "function":
        ways = range(max(map(len, passing), default=1))
        return [(*wraps, *(e for each in passing for e in each[n % len(each)])) for n in ways]
    variants = [wraps[0]]
    with contextlib.suppress(NoEdit):
        if wrapping.wrapped(files.holding(wraps[0].source), wraps[0]).counts:
            variants.append(wraps[0].model_copy(update={"dtype": "float32"}))
    if wraps[0].what == "loop":  # a rerun does not see what a loop's body takes
        variants.append(wraps[0].model_copy(update={"any_shape": True}))
    return [(variant,) for variant in variants]


# Input


def _pipeline_edits(drag: drags.InputWait) -> Iterator[PipelineEdit]:
    stages = drag.pipeline.stages if drag.pipeline else []
    slow = [drag.stage] if drag.stage else drag.pipeline.suspects if drag.pipeline else []
    if not any(stage.source for stage in slow):
        return
    for stage in slow:
        is_serial = drag.python or stage.parallelism == 1
        if stage.source and stage.name in ("map", "interleave") and is_serial:
            calls = max(_WAITING_CALLS, 4 * stage.parallelism) if drag.python else None
            yield PipelineEdit(
                lever="num_parallel_calls", source=stage.source, name=stage.name, calls=calls
            )
    cached = _place_for_cache(slow[0], stages)
    if drag.pipeline and not drag.pipeline.is_cached and cached.source:
        yield PipelineEdit(lever="cache", source=cached.source, name=cached.name)
    own = (other for other in stages if other.source and f"{other.name}(" in other.source.text)
    if (last := next(own, None)) and last.source and last.name != "prefetch":
        yield PipelineEdit(lever="prefetch", source=last.source, name=last.name)


def _place_for_cache(slowest: InputStage, stages: list[InputStage]) -> InputStage:
    """If the slowest comes after a shuffle, the work before the shuffle may be worth keeping."""
    first = max((n for n, stage in enumerate(stages) if stage.reorders), default=-1)
    earlier = stages[first + 1 :]
    share = sum(stage.seconds for stage in earlier) / (sum(s.seconds for s in stages) or 1)
    return earlier[0] if slowest not in earlier and share >= CHAINED else slowest
