"""`tune` for a script, in order: fix what its journal blames, try the levers, confirm the best."""

import time
from collections.abc import Sequence
from dataclasses import replace

from loopbench.commands.tune_jobs import STAGES, TuneJobs
from loopbench.commands.tune_reruns import Reruns
from loopbench.execution.local import LocalWorkers
from loopbench.execution.runner import Progress
from loopbench.measure.verification import ScriptTrial, TimedTrial
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.journal import read_journal
from loopbench.protocol.levers import Asked, Levers, Rewrite
from loopbench.protocol.recording import read_recording
from loopbench.protocol.reruns import WatchedCode
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options import script_edits, script_hazards, words
from loopbench.speed.options.by_hand import rewrite_by_hand
from loopbench.speed.options.editing import at_step_of, script_editor
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.store.directory import Run
from loopbench.targets.program import Program
from loopbench.thresholds import CHAINED, LIKELY_GAIN

_IMPORTS, _STRETCHES = 19, 4  # by default, no rerun that can be done without ends after these


class ScriptTuning:
    def __init__(
        self, run: Run, program: Program, workers: LocalWorkers, asked: Asked, progress: Progress
    ) -> None:
        self._run, self._program, self._workers = run, program, workers
        self._asked, self._progress = asked, progress
        recording, journal = read_recording(program.root), read_journal(run.path)
        self._began = time.monotonic() - recording.seconds
        self._whole = whole = WholeRun.of(journal) if journal else None
        self._editor = script_editor(program, recording)
        with_loops = {call.name for call in recording.calls if call.mode != "eager"}
        is_open = whole and not program.experiment.call  # else the user has said what to tune
        self._drags = whole.worth_an_edit(with_loops) if whole and is_open else []
        files, allowed = self._editor.files, set(asked.levers)
        allowed |= {"tf_function"} if allowed & {"xla", "vectorize"} else set()
        self._choices = script_edits.choices_for(self._drags, journal, files, allowed)
        watched = script_edits.watched_for(self._choices, files)
        self._reruns = Reruns(run, program, workers, asked, journal, watched, self._say)
        self._hazards: list[Hazard] = []
        # Other random numbers are offered in any case, and advised only if the user allows them.
        self._terms = (True,) if asked.any_random else (True, False)
        self.diagnosis: Diagnosis | None = None

    def measure(self) -> None:
        for choice in self._choices:
            self._try_choice(choice)
        call, jobs, base = self._program.call, None, self._bases()[-1]
        if call and call.is_saved and call.mode != "eager":
            jobs = self._screened(base)
        else:
            self._try_unscreened()
        while True:
            for any_random in self._terms if jobs else ():
                self._try_in_order(jobs, base, any_random)
            leaders = filter(None, map(self._reruns.contest.leader, self._terms[::-1]))
            if not any(map(self._confirm, leaders)):
                break
        winner = self._reruns.contest.winner(self._asked.any_random)
        left = [] if winner and winner.trial.levers.edits else self._drags
        self._reruns.store(by_hand=rewrite_by_hand(left, self.diagnosis, self._editor.files))

    def _say(self, doing: str) -> None:
        self._progress(f"running the script {doing}", len(STAGES) - 2, len(STAGES))

    @property
    def _has_time(self) -> bool:
        """For two more reruns."""
        run_s, budget_s = self._reruns.longest_s, self._program.experiment.budget
        if budget_s is None:
            setup_s = self._whole.account.part("setup").seconds if self._whole else 0.0
            budget_s = _IMPORTS * (self._workers.import_s or setup_s) + _STRETCHES * run_s
        return time.monotonic() + 2 * run_s < self._began + budget_s

    def _try(self, levers: Levers, known: Sequence[Hazard] = ()) -> ScriptTrial:
        hazards = [*self._hazards, *known]
        return self._reruns.tried(levers, self._editor, words.name(levers), hazards)

    def _confirm(self, timed: TimedTrial) -> bool:
        name = words.name(timed.trial.levers)
        return self._reruns.confirm(timed, self._editor, name, self._has_time)

    def _gain(self, levers: Levers, any_random: bool = True) -> float | None:
        """None unless it has been run, may be advised, and gains."""
        timed = self._gaining(levers, any_random)
        return timed.gain.value if timed else None

    def _gaining(self, levers: Levers, any_random: bool) -> TimedTrial | None:
        gaining = self._reruns.contest.gaining(any_random)
        return next((timed for timed in gaining if timed.trial.levers == levers), None)

    def _bases(self) -> list[Levers]:
        """What a further edit is added to. The last is the one that may be advised."""
        leaders = map(self._reruns.contest.leader, self._terms)
        found = [leader.trial.levers if leader else Levers() for leader in leaders]
        return found[:1] if found[0] == found[-1] else found

    # The script's own edits

    def _try_choice(self, choice: script_edits.Choice) -> None:
        for base in self._bases():
            ways = (base.with_edits(*way) for edits in choice for way in self._fitted(edits))
            any((self._gain(self._try(levers).levers) or 0) >= LIKELY_GAIN for levers in ways)

    def _fitted(self, edits: script_edits.Edits) -> script_edits.Choice:
        is_watched = script_edits.watched_for([[edits]], self._editor.files) != WatchedCode()
        is_wrapped = is_watched and edits[0].lever == "tf_function"
        if not (is_wrapped and (reference := self._reruns.reference)):
            return [edits]
        return script_edits.fitted(edits, reference.journal, self._editor.files)

    # Levers, where the time is not in one recorded call

    def _try_unscreened(self) -> None:
        graph = self._whole.account.part("graph") if self._whole else None
        step = self._whole.account.step if self._whole else None
        has_graphs = graph and step and graph.step_seconds >= CHAINED * step.seconds
        if self._bases() == [Levers()] and not has_graphs:
            return
        if not (reference := self._reruns.reference) or not self._whole:
            return
        self._editor = at_step_of(self._editor, reference, self._whole.costs.journal)
        self._hazards = script_hazards.of_later_calls(reference, self._editor.files)
        for lever in (name for name in ("vectorize", "xla") if name in self._asked.levers):
            for base in self._bases():
                self._add_rewrite(base, lever)
        base = self._bases()[-1]
        if "intra_threads" in self._asked.levers and self._program.cores > 1 and self._has_time:
            self._try(Levers(intra_threads=1).joined(base))

    def _add_rewrite(self, base: Levers, lever: str) -> None:
        assert (reference := self._reruns.reference)
        trials = self._reruns.trials
        own = [h for trial in trials if trial.levers.edits == base.edits for h in trial.hazards]
        known = [*reference.reran.hazards, *own]
        if lever == "vectorize" and (lines := script_hazards.maps_in(base, self._editor.files)):
            # The edit has moved the loops, so a hazard in any of them counts for all.
            known = [replace(h, loops=tuple(map(str, lines))) for h in known if h.loops]
            self._try(Levers(rewrite=Rewrite(vectorized=lines)).joined(base), known)
        is_graph = "tf_function" in base.names or self._editor.mode == "function"
        if lever == "xla" and is_graph:
            rewrite = base.rewrite.model_copy(update={"jit_compile": True})
            self._try(Levers(rewrite=rewrite).joined(base), known)

    # Levers that the recorded call has screened

    def _screened(self, base: Levers) -> TuneJobs:
        jobs = TuneJobs(self._run, self._program, self._workers, self._asked, self._progress)
        self.diagnosis, self._editor = jobs.proposer.diagnosis, jobs.editor
        jobs.screen()
        self._hazards = jobs.hazards
        for levers in jobs.unscreened:
            self._try(levers.joined(base))
        return jobs

    def _try_in_order(self, jobs: TuneJobs | None, base: Levers, any_random: bool) -> None:
        """Goes down the ranking until an option gains on the script. If the next one may
        still beat it, that one gets its turn too."""
        assert jobs
        passed, reached = list[Levers](), list[TimedTrial]()
        while len(reached) < 2:
            ranked = (pair for pair in jobs.ranking(any_random) if pair[0] not in passed)
            if not (pair := next(ranked, None)):
                return
            passed.append(pair[0])
            levers, expected = pair[0].joined(base), pair[1] * (self._gain(base) or 1.0)
            if not self._reruns.has_tried(levers):
                is_needed = not reached and pair[1] >= LIKELY_GAIN
                is_behind = reached and not reached[0].is_within_reach(expected, levers)
                if is_behind or self._is_ruled_out(levers) or not (is_needed or self._has_time):
                    continue
            trial = self._try(levers)
            if levers.rewrite.jit_compile and not (self._gain(levers) or trial.was_cut_short):
                jobs.screen_loops_alone()
            reached += filter(None, [self._gaining(levers, any_random)])

    def _is_ruled_out(self, levers: Levers) -> bool:
        """A rewrite that has gone wrong on the script would do so again with other threads, and
        XLA would again compile too often."""
        if levers.rewrite == Rewrite():
            return False
        wrong = (trial for trial in self._reruns.trials if not self._gain(trial.levers))
        return any(
            trial.levers.rewrite == levers.rewrite
            or (trial.was_cut_short and "xla" in trial.levers.names and "xla" in levers.names)
            for trial in wrong
        )
