"""Runs a script for `check`, with no seed of loopbench's: as written, and with cures."""

import random
import time
from collections.abc import Sequence
from functools import cache, cached_property

from loopbench.execution.local import LocalWorkers
from loopbench.execution.scripts import own_hash_seed
from loopbench.journal.step_times import Rerecord, step_times
from loopbench.protocol.cures import Cure, SortedSet
from loopbench.protocol.evidence import Failed
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.recording import Recording
from loopbench.protocol.reruns import Rerun
from loopbench.races.script.answer import StepCost
from loopbench.races.script.parting import Parting, parting
from loopbench.source.changes import Patch
from loopbench.source.clocks import pattern_of_print
from loopbench.source.cures import cured
from loopbench.source.files import NoEdit
from loopbench.source.sets import sets_taken_in_order
from loopbench.speed.options.editing import script_editor
from loopbench.targets.program import Program
from loopbench.targets.reruns import STRETCH_S, rerun_script, rerun_timeout

_HASH_SEEDS = range(1, 1 << 32)


class FreeRuns:
    def __init__(self, program: Program, recording: Recording, workers: LocalWorkers) -> None:
        self._program, self._recording, self._workers = program, recording, workers
        self._editor = script_editor(program, recording)
        self._longest_s = recording.seconds
        self._runs: dict[frozenset[Cure], list[tuple[int, Rerecord]]] = {}  # each by its hash seed
        self.failure: Failed | None = None  # of the script as written

    @property
    def written(self) -> list[Rerecord]:
        return self._made(())

    def _made(self, cures: Sequence[Cure]) -> list[Rerecord]:
        return [run for _, run in self._runs.get(frozenset(cures), ())]

    @cached_property
    def sets(self) -> list[SortedSet]:
        """The places where the order of a set may show, unless the user has fixed that order."""
        found = () if own_hash_seed() else sets_taken_in_order(self._editor.files)
        return [
            SortedSet(file.source_of(node), getattr(node, "col_offset", 0)) for file, node in found
        ]

    def patch(self, cures: Sequence[Cure]) -> Patch:
        return cured(self._editor, cures)

    def fits(self, cures: Sequence[Cure]) -> bool:
        try:
            return bool(self.patch(cures).texts)
        except NoEdit:
            return False

    def parting(self, cures: Sequence[Cure], most_runs: int = 2) -> Parting | None:
        """Makes runs until two differ, or there are `most_runs`. None if one cannot be made."""
        if cures and not self.fits(cures):
            return None
        if len(runs := self._runs.setdefault(frozenset(cures), [])) < most_runs:
            self._workers.say(_running(self._program.name, bool(cures), bool(runs)))
        found = self._between(cures, runs[0][1], runs[-1][1]) if len(runs) > 1 else Parting()
        while len(runs) < most_runs and not found.results:
            if not (run := self._run(cures, seed := self._hash_seed(cures, len(runs)))):
                return None
            runs.append((seed, run))
            found = self._between(cures, runs[0][1], run) if len(runs) > 1 else found
        return found

    def _hash_seed(self, cures: Sequence[Cure], number: int) -> int:
        """A cure is tried with the two for which the runs differed, so that it is not by luck that
        a small set has one order in both."""
        if cures and number < 2:
            written = self._runs[frozenset()]
            return (written[0], written[-1])[number][0]
        return random.SystemRandom().choice(_HASH_SEEDS)

    def follows_hash(self, cures: Sequence[Cure]) -> bool:
        # Scripts that start in a fork all have the hash seed of the process that they came from.
        if own_hash_seed() or self._workers.warm_scripts:
            return False
        runs = self._runs[frozenset(cures)]
        first = self._between(cures, runs[0][1], runs[-1][1]).first
        self._workers.say(f"Running {self._program.name} again with the same hash seeds.")
        for seed, run in (runs[0], runs[-1]):
            if not (twin := self._run(cures, seed)):
                return False
            still = self._between(cures, run, twin).first
            if first and still and still.place == first.place:
                return False
        return True

    def step_cost(self, cures: Sequence[Cure]) -> StepCost | None:
        pairs = list(zip(self.written, self._made(cures), strict=False))
        if not (pairs and all(run.steps for pair in pairs for run in pair)):
            return None
        times = [step_times(*pair) for pair in pairs]
        return StepCost(tuple(t[0].step_s for t in times), tuple(t[1].step_s for t in times))

    def _between(self, cures: Sequence[Cure], first: Rerecord, second: Rerecord) -> Parting:
        files, texts = self._editor.files, self.patch(cures).texts

        @cache
        def as_written(source: Source) -> Source | None:
            return files.as_written(source, texts)

        return parting(first, second, as_written, lambda line: pattern_of_print(files, line))

    def _run(self, cures: Sequence[Cure], hash_seed: int) -> Rerecord | None:
        program, began = self._program, time.monotonic()
        reference = next(iter(self.written), None)
        limit_s = STRETCH_S if self._recording.was_stopped else None
        rerun = Rerun(
            seed=None,
            hash_seed=hash_seed,
            texts=self.patch(cures).texts,
            stretch=reference.stretch if reference else None,
            most_s=None if reference else limit_s,
            most_idle_s=limit_s,
        )
        folder = program.runner.folders.folder(program.runner.new_name())
        timeout = rerun_timeout(program.target, self._longest_s)
        run = rerun_script(program.target, self._workers, folder, rerun, timeout)
        if isinstance(run, Rerecord) and self._fails_anew(run, reference, bool(cures)):
            run = Failed(error=run.reran.error or "")
        if not cures:
            self._longest_s = max(self._longest_s, time.monotonic() - began)
            self.failure = run if isinstance(run, Failed) else None
        return None if isinstance(run, Failed) else run

    def _fails_anew(self, run: Rerecord, reference: Rerecord | None, is_edited: bool) -> bool:
        """A script that fails only now and then is one whose runs differ."""
        if not run.reran.error:
            return False
        if is_edited:
            return all(
                run.reran.error_class != written.reran.error_class for written in self.written
            )
        return not (reference or self._recording.error or run.journal.calls)


def _running(name: str, is_edited: bool, has_run: bool) -> str:
    if has_run:
        return f"Running {name} again, since its runs may have agreed by chance."
    if is_edited:
        return f"Running {name} twice with a fix."
    return f"Running {name} twice more, to compare the runs."
