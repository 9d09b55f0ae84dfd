"""Picks the call or the input pipeline of a recording that is to be measured."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from loopbench.errors import InputError, ProgramError, did_you_mean
from loopbench.execution import machine, surroundings
from loopbench.execution.tasks import Executor, require_ok
from loopbench.protocol.evidence import Called, Failed
from loopbench.protocol.jobs import CallJob
from loopbench.protocol.notes import Note, OtherDevice, UnsetVariables
from loopbench.protocol.recording import ChosenCall, RecordedCall, RecordedPipeline, Recording
from loopbench.targets import noting, words
from loopbench.targets.program import Program
from loopbench.targets.recording import Wanted, with_something_to_measure

_MOST_WEIGHED = 4
_CALLS_TO_REHEARSE = 6
_SLOW_S = 3.0  # a call this slow is not made again just to count its iterations
_NEEDS_THE_SAME = "It needs the same files and services that the program used."


def at_chosen_call(
    program: Program, executor: Executor, folder: Path, wanted: Wanted, asked: str | None
) -> Program:
    """The program at the part of its recording that was `asked` for by name, or else at the call
    that spends the most time in loops, or one that prints if that is `wanted`. A resumed run keeps
    the call that it has."""
    recording, program = with_something_to_measure(folder, wanted), replace(program, root=folder)
    if program.call:
        if unset := _unset(folder, program.call.number):
            raise InputError(f"The run cannot be resumed as it began. {words.spoken(unset)}")
        return program
    if pipeline := _pipeline(program, recording, wanted, asked):
        # Where every pipeline gets its own answer, there is no choice to speak of.
        says_why = bool(asked) or wanted.pipelines != "all"
        return at(
            program, folder, _chosen_pipeline(recording, pipeline, folder, bool(asked), says_why)
        )
    with program.in_scratch(executor) as rehearsing:
        call, rehearsed = _chosen_call(rehearsing, recording, wanted, asked)
    return at(program, folder, call, rehearsed if rehearsed and rehearsed.extent else None)


def at(
    program: Program, folder: Path, call: ChosenCall, first_call: Called | None = None
) -> Program:
    """The program at this call of a recording.

    It takes the call's own number of threads, unless the user gave one or a resumed run has one.
    """
    own_pool = None if program.call or program.experiment.threads else call.threads
    block = program.block.model_copy(
        update={"call": call, "threads": own_pool or program.block.threads}
    )
    # A rehearsal leaves the intra-op threads to the program.
    known = None if block.intra_threads else first_call
    return replace(program, block=block, root=folder, first_call=known)


def without_loop(recording: Recording, name: str | None) -> ChosenCall:
    """The call of this name in `loopless`, if it is there. Otherwise it stands for no call."""
    place = next((n for n, call in enumerate(recording.loopless) if call.name == name), None)
    graphs = [call for call in recording.calls if call.mode != "eager"]
    chosen = ChosenCall(
        name="",
        source=None,
        mode="eager",
        count=0,
        typical_s=None,
        threads=None,
        intra_threads=None,
        device="CPU",
        reproduced=None,
        others=tuple(call.name for call in graphs),
        notes=(*noting.on_ending(recording), *noting.on_loops_aside(graphs)),
        number=0,
        has_loop=False,
        widest=max((loop.parallel_iterations for c in graphs for loop in c.loops), default=1),
    )
    if place is None:
        return chosen
    call = recording.loopless[place]
    elsewhere = [OtherDevice(device=call.device)] if call.device != "CPU" else []
    number = len(recording.calls) + len(recording.pipelines) + place
    return replace(
        _as_chosen(call, number, chosen.others, (*chosen.notes, *elsewhere)),
        name=call.name.rpartition("-")[0],
        has_loop=False,
        loopless_name=call.name,
        widest=chosen.widest,
    )


def _as_chosen(
    call: RecordedCall, number: int, others: Sequence[str], notes: Sequence[Note]
) -> ChosenCall:
    return ChosenCall(
        name=call.name,
        source=call.source,
        mode=call.mode,
        count=call.count,
        typical_s=call.typical_s,
        threads=call.threads,
        intra_threads=call.intra_threads,
        device=call.device,
        reproduced=None,
        others=tuple(others),
        notes=tuple(notes),
        number=number,
    )


def _pipeline(
    program: Program, recording: Recording, wanted: Wanted, asked: str | None
) -> RecordedPipeline | None:
    """The one that was asked for, or else the first of a program that has no loop."""
    kept = wanted.pipelines_in(recording)
    named = next((pipeline for pipeline in kept if pipeline.name == asked), None)
    has_loop = any(wanted.eager or call.mode != "eager" for call in recording.calls)
    if named or has_loop or not kept:
        return named
    if asked:
        names = ", ".join(pipeline.name for pipeline in kept)
        raise InputError(f"{program.name} has no input pipeline {asked}. It has: {names}.")
    return next((pipeline for pipeline in kept if pipeline.saved), kept[0])


def _chosen_pipeline(
    recording: Recording, pipeline: RecordedPipeline, folder: Path, asked: bool, says_why: bool
) -> ChosenCall:
    if pipeline.unsaved:
        raise InputError(f"{words.placed(pipeline)} cannot be recorded: {pipeline.unsaved}")
    notes = noting.on_pipeline(recording, pipeline, asked) if says_why else ()
    number = len(recording.calls) + recording.pipelines.index(pipeline)
    unset = _unset(folder, number)
    return ChosenCall(
        name=pipeline.name,
        source=pipeline.source,
        mode=pipeline.mode,
        count=1,
        typical_s=None,
        threads=None,
        intra_threads=None,
        device="CPU",
        reproduced=None,
        others=(),
        notes=(*notes, *noting.on_ending(recording), *filter(None, [unset])),
        number=number,
        pipelines=tuple(other.name for other in recording.pipelines if other is not pipeline),
        is_pipeline=True,
    )


def _chosen_call(
    program: Program, recording: Recording, wanted: Wanted, asked: str | None
) -> tuple[ChosenCall, Called | None]:
    """Gives the call, and what making it again showed."""
    calls = recording.calls
    if wanted.prints and not asked and program.target.is_script:
        _require_loop_or_print(recording)
    printing = _printing(recording) if wanted.prints else []
    candidates = [_named(calls, asked, program.name)] if asked else _candidates(printing or calls)
    rehearsals = {
        call.name: _rehearse(program, calls.index(call), call, weighs=len(candidates) > 1)
        for call in candidates
        if call.saved
    }
    call = max(candidates, key=lambda call: _time_in_loops(call, rehearsals.get(call.name)))
    others = [other.name for other in calls if other is not call and other.mode != "eager"]
    if call.mode == "eager" and not wanted.eager:
        raise InputError(words.eager_only(call))
    if call.unsaved:
        telling = [c.name for c in calls if c.name in others and c.holds != "neither"]
        instead = f" Or pick another call: --call {telling[0]}." if telling else ""
        raise InputError(f"{words.placed(call)} cannot be recorded: {call.unsaved}{instead}")
    attempt = rehearsals.get(call.name)
    unset = _unset(program.root, calls.index(call))
    if isinstance(attempt, Failed) and attempt.fault == "program":
        advice = words.spoken(unset) if unset else _NEEDS_THE_SAME
        raise ProgramError(
            f"{words.placed(call)} fails when it is rerun from its recording: {attempt.error}\n"
            f"{advice}"
        )
    rehearsed = require_ok(attempt, program.name) if attempt else None
    tensorflow = machine.environment().versions["tensorflow"]
    notes = noting.on_call(recording, call, rehearsed, tensorflow, bool(asked or printing))
    all_notes = (*notes, *noting.on_ending(recording), *filter(None, [unset]))
    chosen = replace(
        _as_chosen(call, calls.index(call), others, all_notes),
        reproduced=rehearsed.reproduced if rehearsed else None,
        pipelines=tuple(kept.name for kept in recording.pipelines if kept.saved or kept.unsaved),
    )
    return chosen, rehearsed


def _require_loop_or_print(recording: Recording) -> None:
    telling = [call for call in recording.calls if call.holds != "neither"]
    if recording.error and not any(call.count for call in telling):
        raise ProgramError(words.failed_before_printing(recording))
    if not telling:
        raise InputError(words.nothing_to_order(recording))


def _printing(recording: Recording) -> list[RecordedCall]:
    """The calls that print. Those that cannot be made again are passed over if there are others,
    and so are those with no loop and a single print."""
    counts = Counter(found.call for found in recording.prints or () for _ in range(found.ops))
    calls = [call for call in recording.calls if call.count and counts[call.name]]
    calls = [call for call in calls if call.saved] or calls
    return [call for call in calls if call.loops or counts[call.name] > 1] or calls


def _unset(folder: Path, number: int) -> UnsetVariables | None:
    names = surroundings.unset_variables(folder, number)
    return UnsetVariables(names=tuple(names)) if names else None


def _rehearse(program: Program, number: int, call: RecordedCall, weighs: bool) -> Called | Failed:
    """Makes a recorded call as it stands, to see whether it gives what it gave the program."""
    call_s = call.seconds / max(1, call.count)
    return program.attempt(
        CallJob(compares=True, weighs=weighs, counts=weighs or call_s > _SLOW_S),
        call=number,
        threads=call.threads or machine.cores(),
        intra_threads=None,
        timeout=program.timeout + _CALLS_TO_REHEARSE * call_s,
    )[0]


def _named(calls: list[RecordedCall], asked: str, program: str) -> RecordedCall:
    for call in calls:
        if asked == call.name:
            return call
    at_line = [call for call in calls if asked == str(call.source)]
    if len(at_line) == 1:
        return at_line[0]
    names = [call.name for call in calls]
    kind = " with a loop" if all(call.holds == "loop" for call in calls) else ""
    raise InputError(
        f"{program} has no call {asked}{kind}.{did_you_mean(asked, names)} Its calls are: "
        f"{', '.join(names)}."
    )


def _candidates(calls: list[RecordedCall]) -> list[RecordedCall]:
    """Graph loops come first, then loops over a dataset, eager loops, and calls with no loop."""

    def rank(call: RecordedCall) -> tuple[bool, ...]:
        return call.count > 0, call.holds == "loop", call.mode != "eager", bool(call.loops)

    best = [call for call in calls if rank(call) == max(map(rank, calls))]
    return sorted(best, key=lambda call: -_time_in_loops(call, None))[:_MOST_WEIGHED]


def _time_in_loops(call: RecordedCall, rehearsed: Called | Failed | None) -> float:
    """Prefers the time of a later call or a repeat, since a first call also builds the graph."""
    each, share = call.typical_s, None
    if isinstance(rehearsed, Called):
        each, share = each or rehearsed.seconds, rehearsed.in_loops
    return (each * call.count if each else call.seconds) * (1 if share is None else share)
