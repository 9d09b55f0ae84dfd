"""Turns an option's levers into the edit that the user makes: a diff, or else lines to paste."""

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
from loopbench.protocol.evidence import BuiltLoop, Survey
from loopbench.protocol.levers import Change, Levers, Paste
from loopbench.protocol.loop_graph import Source
from loopbench.source import loops, settings
from loopbench.source.files import NoEdit, SourceFile, TextEdit, UserFiles
from loopbench.source.settings import Pool
from loopbench.wording import listed

Edits = Mapping[SourceFile, list[TextEdit]]
_CALLERS = re.compile(r".*(PartitionedCall(_\d+)?|/(body|cond|then|else|branch\d+))/")


class _Step(NamedTuple):
    edits: Callable[[], Edits]  # raises NoEdit if the source does not allow them
    instead: Paste


@dataclass(frozen=True)
class Editor:
    survey: Survey
    files: UserFiles
    program_file: str | None = None  # the one that starts the process, if it is the user's
    called_at: Source | None = None  # the line that made a recorded call
    called_earlier: Sequence[Source] = ()  # those that called other traces of its function
    own_pools: Collection[Pool] = ()  # the ones whose size the program was seen to choose
    is_model: bool = False  # a saved one, which has no source
    signature: str | None = None  # of a SavedModel

    def change(self, levers: Levers) -> Change:
        splices: defaultdict[SourceFile, list[TextEdit]] = defaultdict(list)
        paste = []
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
        paths = {file: Path(file.path).absolute() for file, some in splices.items() if some}
        # A run holds no path, so that it can be shared, and patch refuses one that leads upwards.
        is_here = all(path.is_relative_to(Path.cwd()) for path in paths.values())
        base = (
            Path.cwd() if is_here else Path(os.path.commonpath([p.parent for p in paths.values()]))
        )
        diffs = (
            file.diff(splices[file], p.relative_to(base).as_posix()) for file, p in paths.items()
        )
        return Change(
            diff="".join(diffs), folder=None if is_here else base.name, paste=tuple(paste)
        )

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
        if rewrite.jit_compile is not None:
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
        in_session = self.survey.mode == "session"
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
        if self.survey.mode == "session":
            config = f"config=tf.compat.v1.ConfigProto({pool}_op_parallelism_threads={count})"
            return Paste(where="Give the first Session of the process", lines=config)
        where = "Add after your imports, before TensorFlow runs any op"
        return Paste(where=where, lines=settings.threads_line(pool, count))

    @property
    def _is_keras(self) -> bool:
        """Keras makes the tf.function itself."""
        library = self.called_at and self.called_at.library
        return bool(library and "keras" in library) and not (
            self.survey.defined_at or self.is_model
        )

    def _jit_compile(self, on: bool) -> _Step:
        is_eager, defined_at = self.survey.mode == "eager", self.survey.defined_at
        if self._is_keras:
            where = "After model.compile(), before the model is first run"
            paste = Paste(where=where, lines=f"model.jit_compile = {on}")
            return _Step(
                self._at(
                    self.called_at,
                    partial(settings.keras_compiled, on=on, earlier=self.called_earlier),
                ),
                paste,
            )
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
        elif defined_at:
            where += f" at {defined_at}"
        paste = Paste(where=where, lines=lines)
        edit = partial(settings.jit_compiled, on=on, is_eager=is_eager)
        return _Step(self._at(defined_at, edit), paste)

    def _loop_settings(self, by_loop: Mapping[str, int]) -> Iterator[_Step]:
        forward = [loop for loop in self.survey.loops if not loop.gradient_of and not loop.compiled]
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
        called_at = self.called_at if self.survey.mode == "function" else None
        places = [called_at] if called_at else list(dict.fromkeys(loop.source for loop in fixed))

        def edits() -> Edits:
            found: defaultdict[SourceFile, list[TextEdit]] = defaultdict(list)
            for place in places:
                for file, splices in self._at(place, edit)().items():
                    found[file] += splices
            return found

        if self.signature:
            where = "Export the model again, with tf.saved_model.save() inside"
        elif self.survey.mode == "session":
            where = f"Build the graph ({listed(dict.fromkeys(map(str, places)))}) inside"
        else:
            where = "Make the first call inside"
        return _Step(edits, Paste(where=where, lines=settings.with_line(wanted)))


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
