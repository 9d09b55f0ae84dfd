"""`check` for a whole script: its graphs, its pipelines, and why two runs of it differ."""

from collections.abc import Sequence
from dataclasses import replace

from loopbench.commands.check_calls import CheckedCalls, check_calls
from loopbench.commands.check_runs import FreeRuns
from loopbench.commands.pipelines import checked_beside
from loopbench.errors import InputError
from loopbench.execution.local import LocalWorkers
from loopbench.journal.step_times import Rerecord
from loopbench.protocol.recording import RecordedCall, Recording, read_recording
from loopbench.races import whole
from loopbench.races.answer import Check, PipelineCheck
from loopbench.races.script import suspects
from loopbench.races.script.answer import ScriptRuns
from loopbench.races.script.hunt import Hunted, hunt
from loopbench.races.script.parting import FirstDifference, Parting
from loopbench.races.script.suspects import Suspect
from loopbench.targets import noting, words
from loopbench.targets.choosing import without_loop
from loopbench.targets.program import Program
from loopbench.targets.recording import Wanted

WANTED = Wanted(eager=True, pipelines="all", every_graph=True, whole=True)
_MOST_RUNS = 4  # of a script whose runs agree, although something in it could make them differ


def check_script(program: Program, workers: LocalWorkers, iterations: int | None) -> Check:
    recording = read_recording(program.root)
    graphs = [call for call in recording.calls if _is_scripts_graph(call)]
    graphs.sort(key=lambda call: (not call.loops, -call.seconds))
    checked = check_calls(program, (call.name for call in graphs), None, iterations)
    answers = checked.answers
    pipelines = [checked_beside(program, kept.name) for kept in WANTED.pipelines_in(recording)]
    free = FreeRuns(program, recording, workers)
    written = free.parting(())
    were_real = written and not free.written[0].reran.was_refused
    if checked.errors and not (answers or were_real):  # nothing at all could be checked
        raise next(iter(checked.errors.values()))
    if not (graphs or pipelines or free.failure or any(map(_did_anything, free.written))):
        raise InputError(words.no_loop(recording))
    found = _suspects(free, recording, checked, pipelines)
    if written and found and not any(suspect.is_shown for suspect in found):
        written = free.parting((), _MOST_RUNS) or written
    runs = _explained(free, written, found)
    no_call = replace(without_loop(recording, None), notes=tuple(noting.on_ending(recording)))
    ending = words.described(no_call)
    no_graph = Check("cannot_vary", (), program=program.name, recording=ending)
    of_graphs = whole.of_calls(answers, ()) if answers else no_graph
    has_loop = any(call.holds == "loop" for call in recording.calls)
    of_runs = whole.of_runs(free.written, free.failure, runs, found)
    doubts = [*checked.left_out, *whole.of_recording(recording), *of_runs]
    return whole.of_script(whole.with_answers_for(pipelines, of_graphs, has_loop), runs, doubts)


def _is_scripts_graph(call: RecordedCall) -> bool:
    """As against one of a queue's threads, which its pipeline answers for, or the one with which
    tf.function gives new variables their values."""
    is_set_up = not call.source or call.name.partition("-")[0] == "initialize_variables"
    return call.mode != "eager" and (call.holds == "loop" or not is_set_up)


def _did_anything(run: Rerecord) -> bool:
    """A file that only defines functions does not."""
    notes = run.reran.free
    return bool(
        run.journal.calls or notes.printed or notes.written or notes.draws or run.reran.was_idle
    )


def _suspects(
    free: FreeRuns,
    recording: Recording,
    checked: CheckedCalls,
    pipelines: Sequence[PipelineCheck],
) -> list[Suspect]:
    calls = {call.name: call for call in recording.calls}
    journal = free.written[0].journal if free.written else None
    return [
        *(suspects.of_runs(free.written) if len(free.written) > 1 else ()),
        *suspects.of_sets(free.sets),
        *(s for a in checked.answers for s in suspects.of_graph(a, calls[a.call or ""], journal)),
        *(s for name in checked.errors for s in suspects.of_loops(calls[name], journal)),
        *suspects.of_pipeline(cause for pipeline in pipelines for cause in pipeline.causes),
    ]


def _explained(free: FreeRuns, written: Parting | None, found: Sequence[Suspect]) -> ScriptRuns:
    if not written:
        return ScriptRuns(0, causes=tuple(s.finding for s in found if s.is_shown))
    hunted, first = hunt(free, written, found), free.written[0]
    if hunted.cures and not hunted.left.first and suspects.left_open(found, hunted.cures):
        again = free.parting(hunted.cures, _MOST_RUNS)
        if again and again.first:  # the two runs had agreed by luck
            hunted = hunt(free, written, found)
    runs = ScriptRuns(
        runs=len(free.written),
        calls=len(first.journal.calls),
        stopped=first.reran.ended == "stopped",
        first_difference=_telling(written, hunted),
        last_difference=written.last,
        causes=hunted.findings,
    )
    if not hunted.cures:
        return runs
    change = free.patch(hunted.cures).change
    is_cured = not hunted.left.first and all(finding.is_cured for finding in hunted.findings)
    open_races = suspects.left_open(found, hunted.cures)
    return replace(
        runs,
        diff=change.diff,
        diff_folder=change.folder,
        confirmed=is_cured and not open_races,
        open_races=open_races,
        remaining=hunted.left.first,
        step_s=free.step_cost(hunted.cures),
    )


def _telling(written: Parting, hunted: Hunted) -> FirstDifference | None:
    """Of printed lines and files, one that the diff cures comes before one that may be harmless."""
    if not hunted.findings:
        return written.first or written.stray
    if written.first and not written.first.may_be_harmless:
        return written.first
    cured = (found for found in written.put_out if found.place not in hunted.left.results)
    return next(cured, written.first)
