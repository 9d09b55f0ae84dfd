"""Turns an option's levers into the edit that the user makes: a diff, or else lines to paste."""

import ast
import contextlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from loopbench import scopes
from loopbench.protocol.evidence import BuiltLoop, Mode
from loopbench.protocol.levers import Change, Levers, Paste
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.script_edits import (
    GraphRange,
    OnBatch,
    PipelineEdit,
    ScriptEdit,
    Signature,
    TensorArguments,
    Wrapped,
)
from loopbench.source import calls, loops, settings, stages
from loopbench.source.files import NoEdit, SourceFile, TextEdit, UserFiles
from loopbench.source.settings import Pool
from loopbench.source.wrapping import wrapped
from loopbench.wording import listed

Edits = Mapping[SourceFile, list[TextEdit]]
_CALLERS = re.compile(r".*(PartitionedCall(_\d+)?|/(body|cond|then|else|branch\d+))/")


class _Step(NamedTuple):
    edits: Callable[[], Edits]  # raises NoEdit if the source does not allow them
    instead: Paste


class Patch(NamedTuple):
    """An edit in the form that the user applies, and in the form that a rerun runs."""

    change: Change
    texts: dict[str, str]  # by path: each file as the diff leaves it
    made: list[str]  # the names of the tf.functions that it adds


def patch_of(splices: Edits, paste: Sequence[Paste] = (), made: Sequence[str] = ()) -> Patch:
    texts = {file.path: file.edited(some) for file, some in splices.items() if some}
    paths = {file: Path(file.path).absolute() for file, some in splices.items() if some}
    # A run holds no path, so that it can be shared, and patch refuses one that leads upwards.
    is_here = all(path.is_relative_to(Path.cwd()) for path in paths.values())
    base = Path.cwd() if is_here else Path(os.path.commonpath([p.parent for p in paths.values()]))
    diffs = (file.diff(splices[file], p.relative_to(base).as_posix()) for file, p in paths.items())
    added = [*(e.text for some in splices.values() for e in some), *(p.lines for p in paste)]
    change = Change(
        diff="".join(diffs),
        folder=None if is_here else base.name,
        paste=tuple(paste),
        imports_loopbench=any(settings.SETTER in text for text in added),
    )
    return Patch(change, texts, list(made))


@dataclass(frozen=True)
class Editor:
    files: UserFiles
    mode: Mode | None = None
    loops: Sequence[BuiltLoop] = ()
    defined_at: Source | None = None  # the user's function that the call is, if it is one
    program_file: str | None = None  # the one that starts the process, if it is the user's
    called_at: Source | None = None  # the line that made a recorded call
    call_name: str = ""
    called_earlier: Sequence[Source] = ()  # those that called other traces of its function
    own_pools: Collection[Pool] = ()  # the ones whose size the program was seen to choose
    is_model: bool = False  # a saved one, which has no source
    signature: str | None = None  # of a SavedModel

    def change(self, levers: Levers) -> Change:
        return self.patch(levers).change

    def patch(self, levers: Levers) -> Patch:
        """Raises NoEdit if one of the script's edits does not fit, since those cannot be pasted."""
        return patch_of(*self.edits(levers))

    def edits(self, levers: Levers) -> tuple[Edits, list[Paste], list[str]]:
        """The parts of a patch."""
        splices: defaultdict[SourceFile, list[TextEdit]] = defaultdict(list)
        paste, made = [], []
        for step in self._steps(levers):
            try:
                found = step.edits()
                for file, more in found.items():
                    file.edited([*splices[file], *more])
            except NoEdit:
                paste.append(step.instead)
                continue
            for file, more in found.items():
                splices[file] += more
        # Wrapping comes last, since it may move code that the others edit. What is added at one
        # place keeps its order, so a cache comes before a prefetch.
        order = (Wrapped, "prefetch")
        for edit in sorted(levers.edits, key=lambda e: (type(e) in order, e.lever in order)):
            file, on = self.files.holding(edit.source), levers.rewrite.jit_compile
            if isinstance(edit, Wrapped):
                splices[file], function, *_ = wrapped(file, edit, bool(on), splices[file])
                made.append(function)
            else:
                splices[file] += _splices(file, edit, on)
        return splices, paste, made

    def _steps(self, levers: Levers) -> Iterator[_Step]:
        """Of two lines that go in at one place, the earlier step's comes first."""
        yield from self._loop_settings(levers.parallel_iterations)
        pools: dict[Pool, int | None] = {"inter": levers.threads, "intra": levers.intra_threads}
        for pool, count in pools.items():
            if count:
                yield _Step(partial(self._threads, pool, count), self._threads_line(pool, count))
        rewrite = levers.rewrite
        for line in rewrite.vectorized:
            instead = (
                "tf.vectorized_map(fn, elems)  # or, for a Jacobian: experimental_use_pfor=True"
            )
            yield _Step(self._at(line, loops.vectorized), Paste(where=f"At {line}", lines=instead))
        for line in rewrite.compiled:
            where = f"Move the loop at {line} into a function of its own, under"
            paste = Paste(where=where, lines="@tf.function(jit_compile=True)")
            yield _Step(self._at(line, loops.compiled), paste)
        sets_it = any(isinstance(edit, Wrapped | Signature) for edit in levers.edits)
        if rewrite.jit_compile is not None and not sets_it:
            yield self._jit_compile(rewrite.jit_compile)

    def _at(
        self, source: Source | None, edit: Callable[[SourceFile, Source], list[TextEdit]]
    ) -> Callable[[], Edits]:
        def edits() -> Edits:
            if not source:
                raise NoEdit("its source line is unknown")
            file = self.files.holding(source)
            return {file: edit(file, source)}

        return edits

    def _threads(self, pool: Pool, count: int) -> Edits:
        in_session = self.mode == "session"
        own = {f: settings.threads_replaced(f, pool, count, in_session) for f in self.files.all}
        # A line that sets the pool may never run, or may run and ask for the default.
        for file in own if pool not in self.own_pools or not any(own.values()) else ():
            with contextlib.suppress(NoEdit):
                if file.path == self.program_file:
                    own[file] += settings.threads_added(file, pool, count)
        if not any(own.values()):
            raise NoEdit("loopbench does not know which file starts the program")
        return own

    def _threads_line(self, pool: Pool, count: int) -> Paste:
        if self.mode == "session":
            config = f"config=tf.compat.v1.ConfigProto({pool}_op_parallelism_threads={count})"
            return Paste(where="Give the first Session of the process", lines=config)
        where = "Add after your imports, before TensorFlow runs any op"
        return Paste(where=where, lines=settings.threads_line(pool, count))

    def _jit_compile(self, on: bool) -> _Step:
        """A library's function is never the place to edit: the user's line that uses it is."""
        library = (self.called_at and self.called_at.library) or ""
        where, lines = "On the function", f"@tf.function(jit_compile={on})"
        if self.signature and on:
            where = "After model = tf.saved_model.load(...), add this, and call `compiled` instead"
            lines = (
                f"signature = model.signatures[{self.signature!r}]\n"
                "compiled = tf.function(lambda **inputs: signature(**inputs), jit_compile=True)"
            )
        elif self.is_model and not self.signature:
            where = "After loading the model, add this, and call `compiled` instead"
            lines = f"compiled = tf.function(model, jit_compile={on})"
        elif self.defined_at:
            where += f" at {self.defined_at}"
        elif "keras" in library:  # which makes the tf.function itself
            where = "After model.compile(), before the model is first run"
            edit = partial(settings.keras_compiled, on=on, earlier=self.called_earlier)
            paste = Paste(where=where, lines=f"model.jit_compile = {on}")
            return _Step(self._at(self.called_at, edit), paste)
        elif not self.is_model:
            called = f" at {self.called_at}" if self.called_at else ""
            where = f"Wrap the function that you call{called} once, and call `compiled` instead"
            lines = f"compiled = tf.function({self.call_name or 'function'}, jit_compile={on})"
        return _Step(partial(self._jit_edits, on), Paste(where=where, lines=lines))

    def _jit_edits(self, on: bool) -> Edits:
        if self.defined_at:
            file = self.files.holding(self.defined_at)
            if self.mode == "eager":
                edit = Wrapped(source=self.defined_at, what="function")
                return {file: wrapped(file, edit, on).splices}
            maker: ast.AST = settings.maker_of(file, self.defined_at)
        elif self.called_at:
            try:
                file, maker = settings.maker_of_called(self.files, self.called_at, self.call_name)
            except NoEdit:
                if not on:
                    raise
                # The library makes the tf.function, so the user's call of it is wrapped.
                file = self.files.holding(self.called_at)
                edit = Wrapped(source=self.called_at, what="call", name=self.call_name)
                return {file: wrapped(file, edit, on).splices}
        else:
            raise NoEdit("no line of the user's makes the tf.function")
        return {file: settings.with_options(file, maker, {"jit_compile": on})}

    def _loop_settings(self, by_loop: Mapping[str, int]) -> Iterator[_Step]:
        forward = [loop for loop in self.loops if not loop.gradient_of and not loop.compiled]
        fixed = []  # the loops whose setting is not in the user's hands
        for loop in (loop for loop in forward if loop.name in by_loop):
            edits = self._at(loop.source, partial(loops.with_setting, setting=by_loop[loop.name]))
            try:
                edits()
                if len({by_loop.get(other.name) for other in self._beside(loop, forward)}) > 1:
                    raise NoEdit("its statement also builds a loop that is to have another setting")
            except NoEdit:
                fixed.append(loop)
                continue
            line = f"parallel_iterations={by_loop[loop.name]}"
            yield _Step(edits, Paste(where=f"Give the loop at {loop.source}", lines=line))
        if fixed:
            yield self._under_setting(fixed, _scoped(fixed, forward, by_loop))

    def _beside(self, loop: BuiltLoop, others: list[BuiltLoop]) -> Iterator[BuiltLoop]:
        """The loops that the same statement builds, including this one."""
        assert loop.source
        file = self.files.holding(loop.source)
        for other in others:
            if not other.source or other.source.library or not file.has(other.source):
                continue
            if file.statement_at(other.source) is file.statement_at(loop.source):
                yield other

    def _under_setting(self, fixed: list[BuiltLoop], wanted: list[tuple[int, str]]) -> _Step:
        edit = partial(settings.under_setting, scoped=wanted)
        # A tf.function is traced where it is first called, and a Session's loop where it is built.
        called_at = self.called_at if self.mode == "function" else None
        places = [called_at] if called_at else list(dict.fromkeys(loop.source for loop in fixed))

        def edits() -> Edits:
            found: defaultdict[SourceFile, list[TextEdit]] = defaultdict(list)
            for place in places:
                for file, splices in self._at(place, edit)().items():
                    found[file] += splices
            return found

        if self.signature:
            where = "Export the model again, with tf.saved_model.save() inside"
        elif self.mode == "session":
            where = f"Build the graph ({listed(dict.fromkeys(map(str, places)))}) inside"
        else:
            where = "Make the first call inside"
        return _Step(edits, Paste(where=where, lines=settings.with_line(wanted)))


def _splices(file: SourceFile, edit: ScriptEdit, jit_compile: bool | None) -> list[TextEdit]:
    match edit:
        case TensorArguments():
            return calls.tensor_arguments(file, edit)
        case Signature():
            return calls.signature(file, edit, jit_compile)
        case GraphRange():
            return calls.graph_range(file, edit)
        case OnBatch():
            return calls.on_batch(file, edit)
    assert isinstance(edit, PipelineEdit)
    return stages.pipeline_edit(file, edit)


def _scoped(
    fixed: list[BuiltLoop], forward: list[BuiltLoop], by_loop: Mapping[str, int]
) -> list[tuple[int, str]]:
    """The settings for `loopbench.parallel_iterations`, each with its scope, outermost first."""
    values = {by_loop.get(loop.name) for loop in forward}
    if len(values) == 1:
        return [(by_loop[fixed[0].name], "")]
    # While a loop is traced, its name lacks the functions and the loop bodies around it.
    traced = {loop.name: _CALLERS.sub("", loop.name) for loop in forward}
    wanted = [traced[loop.name] for loop in fixed]
    covered = (loop for loop in forward if scopes.places_within([traced[loop.name]], wanted))
    found = {
        traced[loop.name]: by_loop.get(loop.name, loop.parallel_iterations) for loop in covered
    }
    return [(found[scope], scope) for scope in sorted(found, key=len)]
