"""Turns a target that no worker can import into a recording, and picks the call to measure."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from loopbench.errors import InputError, LoopbenchError, ProgramError, did_you_mean
from loopbench.execution import endings, machine, refusals, surroundings
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.local import LocalWorkers
from loopbench.execution.scripts import ScriptEnding, run_script
from loopbench.execution.tasks import Task, require_ok
from loopbench.protocol.containment import Terms
from loopbench.protocol.evidence import Failed, Rehearsed
from loopbench.protocol.extent import Extent
from loopbench.protocol.files import STDERR_FILE, STDOUT_FILE, write_json
from loopbench.protocol.jobs import Job, R, RecordJob, RehearseJob, Setup
from loopbench.protocol.levers import Retracing, Rewrite
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.protocol.recording import (
    DATA_FOLDER,
    RECORDING_FILE,
    ChosenCall,
    RecordedCall,
    RecordedPipeline,
    Recording,
    Retraced,
    ScriptRequest,
    is_recording,
    own_threads,
    read_recording,
)
from loopbench.targets import words as on_recordings
from loopbench.targets.grid import Block
from loopbench.targets.recording_folder import clear, finish, has_calls, hearing_recorder
from loopbench.targets.resolving import Target

_MOST_WEIGHED = 4
_CALLS_TO_REHEARSE = 6
_SLOW_S = 3.0  # a call that is worth making once less


class Chosen(NamedTuple):
    folder: Path
    call: ChosenCall
    extent: Extent | None = None  # if choosing the call has shown it


class Recorder:
    """Records one target. `eager` accepts a loop that ran as plain Python, if there is no other.
    An input pipeline is accepted in the same way, unless `pipelines` is "none"."""

    def __init__(
        self,
        target: Target,
        block: Block,
        seed: int,
        workers: LocalWorkers,
        say: Callable[[str], None] = lambda text: None,
        retracing: Retracing | None = None,
        pipelines: KeptPipelines = "none",
    ) -> None:
        self._retracing, self._pipelines = retracing, pipelines
        self._target, self._block, self._workers, self._say = target, block, workers, say
        self._setup = block.setup(seed, machine.cores())
        self._name = target.experiment.program
        for_real = target.experiment.to_end or target.experiment.in_place
        self._first_terms = Terms(real_files=for_real, network=True)

    def chosen(
        self, folder: Path, eager: bool = False, earlier: ChosenCall | None = None
    ) -> Chosen | None:
        """None for a function that is measured as it stands. A resumed run finds its recording in
        `folder`, and keeps to the call that it chose `earlier`."""
        if self._target.kind == "recording":
            folder = self._target.path
        elif not _can_resume(folder, earlier) and not self.record(folder, eager=eager):
            return None
        recording = self._with_something_to_measure(folder)
        if earlier:
            if unset := on_recordings.unset(surroundings.unset_variables(folder, earlier.number)):
                raise InputError(f"The run cannot be resumed as it began. {unset}")
            return Chosen(folder, earlier)
        if pipeline := self._pipeline(recording, eager):
            return Chosen(folder, self._chosen_pipeline(recording, pipeline, folder))
        return self._choose(recording, folder, eager)

    def _with_something_to_measure(self, folder: Path) -> Recording:
        recording = read_recording(folder)
        if not recording.calls and not self._pipeline(recording, eager=False):
            raise InputError(on_recordings.no_loop(recording))
        return recording

    def _pipeline(self, recording: Recording, eager: bool) -> RecordedPipeline | None:
        """The one that was asked for, or else the first of a program that has no loop."""
        kept = [one for one in recording.pipelines if one.saved or one.unsaved]
        if self._pipelines == "none" or not kept:
            return None
        named = [one for one in kept if one.name == self._target.experiment.call]
        looping = any(eager or call.mode != "eager" for call in recording.calls)
        if named or looping:
            return named[0] if named else None
        if asked := self._target.experiment.call:
            names = ", ".join(one.name for one in kept)
            raise InputError(f"{self._name} has no input pipeline {asked}. It has: {names}.")
        return next((one for one in kept if one.saved), kept[0])

    def _chosen_pipeline(
        self, recording: Recording, pipeline: RecordedPipeline, folder: Path
    ) -> ChosenCall:
        if pipeline.unsaved:
            raise InputError(
                f"{on_recordings.placed(pipeline)} cannot be recorded: {pipeline.unsaved}"
            )
        asked = bool(self._target.experiment.call)
        # Where every pipeline gets its own answer, there is no choice to speak of.
        chose = asked or self._pipelines != "all"
        notes = on_recordings.chosen_pipeline(recording, pipeline, asked) if chose else ()
        number = len(recording.calls) + recording.pipelines.index(pipeline)
        unset = on_recordings.unset(surroundings.unset_variables(folder, number))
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
            notes=(*notes, *on_recordings.ending(recording), *filter(None, [unset])),
            number=number,
            pipelines=tuple(one.name for one in recording.pipelines if one is not pipeline),
            is_pipeline=True,
        )

    def record(self, folder: Path, always: bool = False, eager: bool = False) -> bool:
        """Runs the program once. Unless that gives some call to keep, `folder` is left empty."""
        kind, experiment = self._target.kind, self._target.experiment
        as_it_stands = kind == "function" and not (always or self._target.inputs or experiment.call)
        if as_it_stands and self._block.mode:
            return False
        clear(folder)
        try:
            if kind in ("script", "module"):
                self._record_script(folder.resolve())
            elif not self._record_call(
                folder.resolve(), not as_it_stands, eager, self._retracing, self._first_terms
            ):
                clear(folder)
                return False
            self._with_something_to_measure(folder)
        except BaseException:
            if not has_calls(folder):
                clear(folder)
            raise
        return True

    def retrace(self, folder: Path, number: int, rewrite: Rewrite) -> None:
        """Runs the program again with an edit, and adds its version of a call to the recording."""
        recording = read_recording(folder)
        call = recording.calls[number]
        if any(one.rewrite == rewrite for one in call.retraced):
            return
        wanted = Retracing(rewrite=rewrite, ordinal=call.ordinal)
        with scratch_folder() as again:
            error, refusal = "with the edit, it never makes the call", None
            try:
                if self._target.kind in ("script", "module"):
                    self._say(
                        f"Running {self._name} again with an edit, until it makes the call that is "
                        "measured."
                    )
                    refusal = self._run_script(again, wanted, self._setup.terms).effects.refusal
                else:
                    self._record_call(again, True, False, wanted, self._setup.terms)
            except LoopbenchError as failure:
                error = str(failure)
            second = read_recording(again) if is_recording(again) else None
            found = [one for made in second.calls for one in made.retraced] if second else []
            for file in again.glob(f"{DATA_FOLDER}/*"):
                shutil.move(file, folder / DATA_FOLDER / file.name)
        error = (second and second.error) or error
        if refusal:
            error = refusals.refused(refusal)
            self._say(refusals.carried_on(refusal) if found else error)
        call.retraced.append(found[0] if found else Retraced(rewrite=rewrite, error=error))
        write_json(folder / RECORDING_FILE, recording.model_dump(mode="json"))

    def _run_script(self, folder: Path, retracing: Retracing | None, terms: Terms) -> ScriptEnding:
        target, experiment = self._target, self._target.experiment
        with hearing_recorder(folder) as private:
            request = ScriptRequest(
                program=self._name,
                script=target.typed if target.kind == "script" else None,
                module=target.typed if target.kind == "module" else None,
                args=experiment.args,
                out=str(folder),
                private=str(private),
                to_end=experiment.to_end,
                terms=terms,
                retracing=retracing,
                pipelines=self._pipelines,
            )
            return run_script(request, target.root, experiment.timeout)

    def _record_script(self, folder: Path) -> None:
        self._say(f"Running {self._name} once, to record its graph calls, data and weights.")
        ending = self._run_script(folder, self._retracing, self._first_terms)
        if refusal := ending.effects.refusal:
            if ending.effects.stopped or read_recording(folder).error or not has_calls(folder):
                clear(folder)
                raise InputError(refusals.refused(refusal))
            self._say(refusals.carried_on(refusal))
        if not is_recording(folder):
            raise ProgramError(f"{self._name} could not be started; see the message above.")
        recording = read_recording(folder)
        if ending.filled_disk and recording.error:
            clear(folder)
            raise endings.full_disk(tempfile.gettempdir())
        if not has_calls(folder) and not any(one.unsaved for one in recording.pipelines):
            _require_no_failure(recording, ending.exit_code, self._setup.timeout)
        finish(folder, ending.effects.wrote, self._target.experiment)

    def _record_call(
        self, folder: Path, always: bool, eager: bool, retracing: Retracing | None, terms: Terms
    ) -> bool:
        target, experiment = self._target, self._target.experiment
        with hearing_recorder(folder) as scratch:
            job = RecordJob(
                out=str(folder),
                private=str(scratch),
                terms=terms,
                model=str(target.path) if target.kind == "model" else None,
                signature=experiment.signature,
                inputs=[
                    (k, _file_of(v, scratch, n)) for n, (k, v) in enumerate(target.inputs.items())
                ],
                to_end=experiment.to_end,
                always=always,
                eager=eager,
                retracing=retracing,
                pipelines=self._pipelines,
            )
            if target.live:
                from loopbench.worker.recorder import in_process

                if not (retracing and retracing.rewrite):
                    in_process.record_call(target.live, self._setup, job)
                    return True
                # Only the first call is made in the caller's process, on the real files.
                (file := scratch / "live.pickle").write_bytes(in_process.packed(target.live))
                job = job.model_copy(update={"live": str(file)})
            task = Task(self._setup, job, Path(scratch, "record"), target.root)
            result = self._workers.run(task)
            if not isinstance(result, Failed) and not result.kept:
                return False
            if isinstance(result, Failed) and not _has_saved(folder):
                # A function that fails by itself is reported by the jobs that measure it.
                if not always and not (result.fault == "input" and "--input" in result.error):
                    return False
                require_ok(result, self._name)
            if not isinstance(result, Failed):
                finish(folder, result.wrote, experiment)
            streams = {} if job.model else {STDOUT_FILE: sys.stdout, STDERR_FILE: sys.stderr}
            for name, stream in streams.items():
                stream.write((task.folder / name).read_text("utf-8", "replace"))
        return True

    def _choose(self, recording: Recording, folder: Path, eager: bool) -> Chosen:
        calls, asked = recording.calls, self._target.experiment.call
        candidates = [_named(calls, asked, self._name)] if asked else _candidates(calls)
        rehearsals = {
            call.name: self._rehearse(folder, calls.index(call), call, len(candidates) > 1)
            for call in candidates
            if call.saved
        }
        call = max(candidates, key=lambda one: _time_in_loops(one, rehearsals.get(one.name)))
        others = [one.name for one in calls if one is not call and one.mode != "eager"]
        if call.mode == "eager" and not eager:
            raise InputError(on_recordings.eager_only(call))
        if call.unsaved:
            instead = f" Or pick another call: --call {others[0]}." if others else ""
            raise InputError(
                f"{on_recordings.placed(call)} cannot be recorded: {call.unsaved}{instead}"
            )
        rehearsed = rehearsals.get(call.name)
        unset = on_recordings.unset(surroundings.unset_variables(folder, calls.index(call)))
        if isinstance(rehearsed, Failed) and rehearsed.fault == "program":
            advice = unset or "It needs the same files and services that the program used."
            raise ProgramError(
                f"{on_recordings.placed(call)} fails when it is rerun from its recording: "
                f"{rehearsed.error}\n{advice}"
            )
        rehearsed = require_ok(rehearsed, self._name) if rehearsed else None
        here = machine.environment().versions["tensorflow"]
        chosen = ChosenCall(
            name=call.name,
            source=call.source,
            mode=call.mode,
            count=call.count,
            typical_s=call.typical_s,
            threads=call.threads,
            intra_threads=call.intra_threads,
            device=call.device,
            reproduced=rehearsed.reproduced if rehearsed else None,
            others=tuple(others),
            notes=(
                *on_recordings.chosen(recording, call, rehearsed, here, bool(asked)),
                *filter(None, [unset]),
            ),
            number=calls.index(call),
            pipelines=tuple(one.name for one in recording.pipelines if one.saved or one.unsaved),
        )
        return Chosen(folder, chosen, rehearsed.extent if rehearsed else None)

    def _rehearse(
        self, folder: Path, number: int, call: RecordedCall, weigh: bool
    ) -> Rehearsed | Failed:
        call_s = call.seconds / max(1, call.count)
        own = {
            "call": number,
            "threads": own_threads(call, machine.cores()),
            "intra_threads": None,
            "timeout": self._setup.timeout + _CALLS_TO_REHEARSE * call_s,
        }
        job = RehearseJob(weigh=weigh, size=weigh or call_s > _SLOW_S)
        return _run(self._workers, self._setup.model_copy(update=own), job, folder)


def _run(workers: LocalWorkers, setup: Setup, job: Job[R], root: Path) -> R | Failed:
    with scratch_folder() as scratch:
        return workers.run(Task(setup, job, Path(scratch, "job"), root))


def _can_resume(folder: Path, earlier: ChosenCall | None) -> bool:
    """A recording that a kill cut short may lack the very call that matters."""
    return has_calls(folder) and bool(earlier or read_recording(folder).ended != "cut")


def _has_saved(folder: Path) -> bool:
    return is_recording(folder) and any(call.saved for call in read_recording(folder).calls)


def _file_of(given: object, scratch: Path, number: int) -> str:
    if isinstance(given, Path):
        return str(given)
    np.save(file := scratch / f"input{number}.npy", np.asarray(given))
    return str(file)


def _require_no_failure(recording: Recording, exit_code: int | None, timeout: float) -> None:
    name = recording.program
    if recording.complaint:
        raise InputError(
            f"{name} refused its arguments: {recording.complaint}\nGive the script's own arguments "
            f"after `--`, as in: loopbench explain {name} -- ARGUMENTS"
        )
    if exit_code is None:
        raise ProgramError(
            f"{name} finished no graph loop within {timeout:g} s. Raise --timeout, or leave it out."
        )
    if recording.ended == "cut" and exit_code:
        raise ProgramError(f"{name} finished no graph loop: {endings.crash(exit_code)}")
    module = name.removeprefix("-m ")
    if recording.error and module != name and recording.error.startswith("ModuleNotFoundError"):
        raise InputError(
            f"{name}: {recording.error}. Run loopbench in a folder where `python {name}` works."
        )
    if recording.error:
        raise ProgramError(
            f"{name} failed before it finished a graph loop: {recording.error}\nFix that first: "
            "the script must run under plain `python`, with the arguments that follow `--`."
        )


def _named(calls: list[RecordedCall], asked: str, program: str) -> RecordedCall:
    for call in calls:
        if asked == call.name:
            return call
    at_line = [call for call in calls if asked == str(call.source)]
    if len(at_line) == 1:
        return at_line[0]
    names = [call.name for call in calls]
    raise InputError(
        f"{program} has no call {asked} with a loop.{did_you_mean(asked, names)} Its calls are: "
        f"{', '.join(names)}."
    )


def _candidates(calls: list[RecordedCall]) -> list[RecordedCall]:
    """Graph loops come before loops over a dataset, and those before eager ones."""

    def rank(call: RecordedCall) -> tuple[bool, bool, bool]:
        return call.count > 0, call.mode != "eager", bool(call.loops)

    best = [call for call in calls if rank(call) == max(map(rank, calls))]
    return sorted(best, key=lambda call: -_time_in_loops(call, None))[:_MOST_WEIGHED]


def _time_in_loops(call: RecordedCall, rehearsed: Rehearsed | Failed | None) -> float:
    """A first call also builds and optimises, so a later one or a repeat says more."""
    each, share = call.typical_s, None
    if isinstance(rehearsed, Rehearsed):
        each, share = each or rehearsed.seconds, rehearsed.in_loops
    return (each * call.count if each else call.seconds) * (1 if share is None else share)
