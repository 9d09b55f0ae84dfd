"""Joins the answers for a program's calls, pipelines and runs into one verdict."""

import dataclasses
from collections.abc import Iterator, Sequence

from loopbench.journal.step_times import Rerecord
from loopbench.protocol.evidence import Failed
from loopbench.protocol.notes import ManyTraces, TooManyCalls
from loopbench.protocol.recording import Recording
from loopbench.races.answer import Check, Ground, GroundKind, PipelineCheck, RaceVerdict
from loopbench.races.script.answer import ScriptRuns
from loopbench.races.script.suspects import Suspect
from loopbench.wording import listed

GRAVEST_FIRST: tuple[RaceVerdict, ...] = ("varies", "mismatched", "not_seen", "cannot_vary")
_DOUBTS: dict[str, GroundKind] = {
    "generator": "unseeded_draw",
    "xla": "unseeded_draw",
    "seed": "changing_seed",
    "read_ahead": "read_ahead",
    "set": "ordered_set",
}


def of_calls(answers: Sequence[Check], doubts: Sequence[Ground]) -> Check:
    """Of two that are equally grave, the earlier leads."""
    first, *others = sorted(answers, key=lambda answer: GRAVEST_FIRST.index(answer.verdict))
    if not (others or doubts):
        return first
    return dataclasses.replace(
        first,
        verdict="not_seen" if doubts and first.verdict == "cannot_vary" else first.verdict,
        of_loops=first.verdict,
        other_calls=tuple(others),
        doubts=tuple(doubts),
    )


def with_answers_for(
    pipelines: Sequence[PipelineCheck], of_graphs: Check, has_loop: bool = True
) -> Check:
    """Parts that come apart may be meant to, so beside a loop only a race or a leak decides."""
    decisive = (p for p in pipelines if p.verdict != "not_seen" or p.error)
    verdicts = (p.verdict for p in decisive if p.verdict != "mismatched" or p.leaks or not has_loop)
    return dataclasses.replace(
        of_graphs,
        verdict=min([of_graphs.verdict, *verdicts], key=GRAVEST_FIRST.index),
        of_loops=of_graphs.of_loops or (of_graphs.verdict if of_graphs.grounds else None),
        pipelines=tuple(pipelines),
    )


def of_script(of_parts: Check, runs: ScriptRuns, doubts: Sequence[Ground]) -> Check:
    """Takes the answer for its graphs and pipelines."""
    doubts = list(dict.fromkeys([*doubts, *_of_pipelines(of_parts.pipelines)]))
    of_runs: RaceVerdict = "varies" if runs.causes else "not_seen" if doubts else "cannot_vary"
    verdict = min(of_parts.verdict, of_runs, key=GRAVEST_FIRST.index)
    assumed = (*of_parts.assumed, Ground("nothing_outside")) if verdict == "cannot_vary" else ()
    return dataclasses.replace(
        of_parts, verdict=verdict, runs=runs, doubts=tuple(doubts), assumed=assumed
    )


def _of_pipelines(pipelines: Sequence[PipelineCheck]) -> Iterator[Ground]:
    """One that gave the same batches each time, and has no threads that could race, will do."""
    for pipeline in pipelines:
        result = pipeline.result
        if (
            not (result and result.repeatable)
            or result.widths
            or any(c.race for c in result.causes)
        ):
            yield Ground("unproved_pipeline", str(pipeline.source or pipeline.name))


def of_recording(recording: Recording) -> Iterator[Ground]:
    """What the recording lacks of the program."""
    if recording.was_stopped:
        yield Ground("stopped")
    elif recording.error and recording.ended != "finished":
        yield Ground("unfinished", message=recording.error)
    notes = (*recording.notes, *(note for call in recording.calls for note in call.notes))
    for note in notes:
        if isinstance(note, ManyTraces):
            yield Ground("further_traces", note.call, (note.traces,))
        elif isinstance(note, TooManyCalls):
            yield Ground("further_calls", numbers=(note.recorded,))


def of_runs(
    made: Sequence[Rerecord], failure: Failed | None, runs: ScriptRuns, suspects: Sequence[Suspect]
) -> Iterator[Ground]:
    if failure:
        yield Ground("not_rerun", message=failure.error)
    if runs.stopped:
        yield Ground("stopped")
    yield from (Ground("unfinished", message=r.reran.error) for r in made[:1] if r.reran.error)
    if any(run.reran.was_refused for run in made):
        yield Ground("refused")
    if any(run.reran.free.has_threads for run in made):
        yield Ground("python_threads")
    if any(run.reran.free.hides_prints for run in made):
        yield Ground("hidden_prints")
    if runs.causes:
        return
    if runs.first_difference:
        yield Ground("stray_difference")
    places: dict[GroundKind, dict[str, None]] = {}
    for suspect in suspects:
        is_eager = suspect.finding.kind == "threads" and not suspect.called_at
        if kind := "threaded_op" if is_eager else _DOUBTS.get(suspect.finding.kind):
            places.setdefault(kind, {})[str(suspect.finding.source or "an unknown line")] = None
    yield from (Ground(kind, listed(found)) for kind, found in places.items())
