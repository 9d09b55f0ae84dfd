"""Verifies the options of `tune` on the script itself: each diff is run, compared and timed.

The first rerun is of the script as written, and sets the stretch for the others. One with an edit
is stopped once its steps have taken twice as long. Only the first pair notes results, since that
takes time.
"""

import time
from collections.abc import Callable, Sequence
from functools import cached_property

import psutil

from loopbench.execution.local import LocalWorkers
from loopbench.journal.step_times import Rerecord, step_times
from loopbench.measure.verification import (
    MOST_ROUNDS,
    Round,
    ScriptContest,
    ScriptTrial,
    TimedTrial,
    Verification,
    read_verification,
)
from loopbench.protocol.evidence import Failed
from loopbench.protocol.files import VERIFIED_FILE
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.journal import Journal
from loopbench.protocol.levers import Asked, Levers
from loopbench.protocol.recording import read_recording
from loopbench.protocol.reruns import Rerun, WatchedCode
from loopbench.source.changes import Editor, Patch
from loopbench.source.files import NoEdit
from loopbench.speed.options import safety, script_hazards
from loopbench.speed.options.proposals import Skipped
from loopbench.speed.options.verifying import compared, was_cut_short
from loopbench.store.directory import Run
from loopbench.store.writing import RECORDINGS
from loopbench.targets.program import Program
from loopbench.targets.reruns import SLOWEST, STRETCH_S, rerun_script, rerun_timeout
from loopbench.thresholds import LIKELY_GAIN

_DISTURBING = 0.15  # share of a rerun's steps, spent in noting their results
_OF_THE_MEMORY = 0.5  # share of what is free, that an edit may take beyond the script's own


class Reruns:
    """Everything is stored as it is found, so a resumed run goes on where it was."""

    def __init__(
        self,
        run: Run,
        program: Program,
        workers: LocalWorkers,
        asked: Asked,
        journal: Journal | None,
        watched: WatchedCode,
        say: Callable[[str], None],
    ) -> None:
        """`journal` is that of the recording. `say` is told what the next rerun is for."""
        self._run, self._program, self._workers, self._asked = run, program, workers, asked
        self._journal, self._say = journal, say
        self._recording = recording = read_recording(program.root)
        self._folder = run.path / RECORDINGS / "reruns"  # their journals hold the user's data
        run.own.claim(self._folder)
        call = program.call
        self._base = Rerun(
            seed=program.seed,
            watched=watched,
            files=[*recording.files, recording.program_file],
            focus=call.source if call and call.is_saved else None,
        )
        self.stored = read_verification(run) or Verification()
        self._asked_for: list[Levers] = []
        self.longest_s = recording.seconds  # of any rerun so far
        self._written: dict[str, Rerecord | Failed] = {}
        self.store()

    def store(self, **changes: object) -> None:
        self.stored = self.stored.model_copy(update=changes)
        self._run.write(VERIFIED_FILE, self.stored.model_dump(mode="json"))

    def _keep(self, trial: ScriptTrial) -> ScriptTrial:
        trials = [trial if old.levers == trial.levers else old for old in self.stored.trials]
        self.store(trials=trials if trial in trials else [*trials, trial])
        return trial

    @property
    def trials(self) -> list[ScriptTrial]:
        """Those asked for so far. A resumed run thus takes the same turns as it did before."""
        return [trial for trial in self.stored.trials if trial.levers in self._asked_for]

    @property
    def contest(self) -> ScriptContest:
        return ScriptContest(self.stored.model_copy(update={"trials": self.trials}))

    # Running

    def _rerun(self, name: str, **changes: object) -> Rerecord | Failed:
        began, target = time.monotonic(), self._program.target
        timeout = rerun_timeout(target, self.longest_s)
        rerun = self._base.model_copy(update=changes)
        found = rerun_script(target, self._workers, self._folder / name, rerun, timeout)
        if not rerun.texts:
            self.longest_s = max(self.longest_s, time.monotonic() - began)
        return found

    @cached_property
    def reference(self) -> Rerecord | None:
        """The script as written. None if it cannot be run again."""
        self._say("as written")
        found = self._rerun("written", most_s=STRETCH_S if self._recording.was_stopped else None)
        if isinstance(found, Rerecord) and not found.steps:
            error = found.reran.error or "it made no call. It may depend on files that it wrote."
            found = Failed(error=error)
        if isinstance(found, Failed):
            self.store(failure=found)
            return None
        self.store(failure=None, stopped=found.reran.ended == "stopped")
        return found

    def _like_reference(self, name: str, **changes: object) -> Rerecord | Failed:
        written = self.reference
        assert written
        events = [
            call.event for call in (written.steps[0], written.journal.calls[-1]) if call.event
        ]
        most_s = 1 + SLOWEST * (events[-1].end - events[0].end)
        room = int(_OF_THE_MEMORY * psutil.virtual_memory().available)
        limits = {"most_s": most_s, "most_bytes": written.reran.peak_bytes + room}
        return self._rerun(name, stretch=written.stretch, **(limits | changes))

    def _as_written(self, name: str, **changes: object) -> Rerecord | None:
        if name not in self._written:
            self._written[name] = self._like_reference(name, most_s=None, **changes)
        found = self._written[name]
        return found if isinstance(found, Rerecord) and found.steps else None

    def _edited(self, trial: ScriptTrial, patch: Patch, **changes: object) -> Rerecord | Failed:
        known = [other.levers for other in self.stored.trials]
        number = known.index(trial.levers) if trial.levers in known else len(known)
        watched = self._base.watched
        if watched.calls:  # those calls are now made through the new functions
            watched = watched.joined(WatchedCode(calls=tuple(patch.made)))
        name = f"edit{number}-{len(trial.rounds)}"
        return self._like_reference(name, texts=patch.texts, watched=watched, **changes)

    # One option

    def has_tried(self, levers: Levers) -> bool:
        return any(trial.levers == levers for trial in self.stored.trials)

    def tried(
        self, levers: Levers, editor: Editor, name: str, hazards: Sequence[Hazard] = ()
    ) -> ScriptTrial:
        """`hazards` are those that are known of the graphs which the option changes."""
        self._asked_for.append(levers)
        if known := next((t for t in self.stored.trials if t.levers == levers), None):
            return known
        trial = ScriptTrial(levers=levers)
        try:
            patch = editor.patch(levers)
            found, draws = script_hazards.of_edits(levers, editor, self._journal)
            found += script_hazards.of_source(levers, editor)
        except NoEdit as error:
            skipped = Skipped(why="no_edit", clause=str(error))
            return self._keep(trial.model_copy(update={"skipped": skipped}))
        trial = trial.model_copy(update={"change": patch.change})
        if hazard := next(iter(found), None) or safety.hazard_to(levers, hazards):
            skipped = Skipped(why="hazard", hazard=hazard)
            return self._keep(trial.model_copy(update={"skipped": skipped}))
        if patch.change.paste:
            return self._keep(trial.model_copy(update={"skipped": Skipped(why="no_diff")}))
        if not (written := self.reference):
            return trial
        self._say(f"with {name}")
        edited = self._edited(trial, patch)
        if isinstance(edited, Failed):
            return self._keep(trial.model_copy(update={"failure": edited}))
        place = next((edit.source for edit in levers.edits), None) or editor.called_at
        own = [
            script_hazards.as_written(h, editor.files, patch, place) for h in edited.reran.hazards
        ]
        result = compared(
            written,
            edited,
            self._asked.tolerance,
            safety.drawing_anew(levers, [*hazards, *written.reran.hazards, *own, *draws]),
            lambda: self._as_written("nudged", nudged=True),
        )
        if result.error:
            placed = script_hazards.with_line_as_written(result.error, editor.files, patch)
            result = result.model_copy(update={"error": placed})
        has_run = edited.steps and result.why not in ("failed", "too_large")
        seen = {
            "compared": result,
            "was_cut_short": was_cut_short(written, edited),
            "rounds": [_round(written, edited)] if has_run else [],
            "hazards": own,
            "more_bytes": max(0, edited.reran.peak_bytes - written.reran.peak_bytes),
        }
        return self._keep(trial.model_copy(update=seen))

    def confirm(self, timed: TimedTrial, editor: Editor, name: str, has_time: bool) -> bool:
        """Times one more round of this option, if it needs one. Gives whether it did."""
        trial, number = timed.trial, len(timed.trial.rounds)
        is_settled = timed.is_confirmed and (timed.is_precise or not has_time)
        is_due = has_time or len(timed.rounds) < 2 or timed.gain.value >= LIKELY_GAIN
        if is_settled or number >= MOST_ROUNDS or not is_due:
            return False
        self._say(f"with {name}, to time it")
        # Each is first in turn, so that a drift in the machine's speed cancels.
        if not number % 2:
            self._as_written(f"written-{number}", timed_only=True)
        edited = self._edited(trial, editor.patch(trial.levers), timed_only=True)
        written = self._as_written(f"written-{number}", timed_only=True)
        found: dict[str, object]
        if isinstance(edited, Failed):
            found = {"failure": edited}
        elif written and edited.steps and edited.reran.error_class == written.reran.error_class:
            found = {"rounds": [*trial.rounds, _round(written, edited)]}
        else:
            error = edited.reran.error or "the script did not run in the same way again."
            found = {"failure": Failed(error=error)}
        self._keep(trial.model_copy(update=found))
        return True


def _round(written: Rerecord, edited: Rerecord) -> Round:
    times = step_times(written, edited)
    pairs = zip((written, edited), times, strict=True)
    # A pipeline goes on working meanwhile. Otherwise that time is simply left out.
    reads = any(activity.kind == "input" for activity in written.journal.activities)
    share = _DISTURBING if reads else 1.0
    is_disturbed = any(run.reran.own_s > share * t.steps * t.step_s for run, t in pairs)
    return Round(written=times[0], edited=times[1], is_disturbed=is_disturbed)
