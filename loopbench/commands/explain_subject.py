"""Decides from a run's journal what `explain` measures: a loop, a call without one, or nothing."""

from dataclasses import replace
from pathlib import Path

from loopbench.execution.tasks import Executor
from loopbench.measure.passes import SLOW_CALL_S
from loopbench.protocol.jobs import SurveyJob
from loopbench.protocol.journal import Journal, Pipeline, read_journal
from loopbench.protocol.notes import BatchKept
from loopbench.protocol.recording import Recording, read_recording
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.store.directory import Run
from loopbench.targets.choosing import at, at_chosen_call, without_loop
from loopbench.targets.program import Program
from loopbench.targets.recording import Wanted

_MOST_CALLS = 8  # that a survey makes


def at_subject(
    run: Run, program: Program, executor: Executor, folder: Path, wanted: Wanted, asked: str | None
) -> Program:
    """As `at_chosen_call`. The run gets the journal, which outlives the recording."""
    journal, recording = read_journal(folder), read_recording(folder)
    if program.call and not program.call.has_loop:
        return replace(program, root=folder)
    if journal and journal.activities and not program.call:
        journal = _with_session_inputs(journal, recording)
        run.keep_journal(run.manifest.experiments[0].name, journal)
        whole = WholeRun.of(journal)
        with_loops = {call.name for call in recording.calls if call.mode != "eager"}
        drag = whole.cause(with_loops)
        # A worker can import a function as a graph too, and so measure what that gains.
        is_priced = drag and drag.cause == "eager" and program.target.kind == "function"
        if not asked and not (is_priced and recording.calls and not with_loops):
            if drag:
                return at(program, folder, without_loop(recording, None))
            if whole.is_mostly_loopless(with_loops):
                return at(program, folder, without_loop(recording, whole.heaviest_call(with_loops)))
    return at_chosen_call(program, executor, folder, replace(wanted, account=False), asked)


def _with_session_inputs(journal: Journal, recording: Recording) -> Journal:
    """A Session waits for its input inside its runs. Only their recordings show which do."""
    calls = (*recording.calls, *recording.loopless)
    fed = {call.name for call in calls if BatchKept() in call.notes}
    source = next((pipeline.source for pipeline in recording.pipelines), None)
    pipeline = {"pipeline": Pipeline(source=source, is_users=True)}
    marked = [a.model_copy(update=pipeline) if a.call in fed else a for a in journal.activities]
    return journal.model_copy(update={"activities": marked})


def survey_lines(program: Program) -> None:
    """Profiles a call without a loop. If that fails, the account still stands."""
    if (call := program.call) and call.is_saved:
        call_s = call.typical_s or 0.0
        job = SurveyJob(traces=3, measure_costs=True, first_call_only=call_s > SLOW_CALL_S)
        timeout = program.timeout + _MOST_CALLS * call_s
        program.runner.run([program.task(program.block.survey, job, threads=1, timeout=timeout)])
