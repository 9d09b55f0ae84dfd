"""Turns a target that no worker can import into a recording."""

import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from loopbench.errors import InputError, LoopbenchError, ProgramError
from loopbench.execution import endings, machine, refusals
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.local import LocalWorkers
from loopbench.execution.scripts import ScriptEnding, echo_output
from loopbench.execution.tasks import require_ok
from loopbench.protocol.containment import Terms
from loopbench.protocol.evidence import Failed
from loopbench.protocol.jobs import RecordJob
from loopbench.protocol.levers import Retracing, Rewrite
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.protocol.recording import (
    DATA_FOLDER,
    RecordedPipeline,
    Recording,
    Retraced,
    ScriptRequest,
    is_recording,
    read_recording,
    write_recording,
)
from loopbench.targets import words
from loopbench.targets.program import Program
from loopbench.targets.recording_folder import clear, finish, has_calls, hearing_recorder
from loopbench.targets.resolving import Target


@dataclass(frozen=True)
class Wanted:
    """What a command takes from a recording, besides graph calls with loops."""

    eager: bool = False  # a loop that ran as plain Python, if there is no other
    pipelines: KeptPipelines = "none"
    retracing: Retracing | None = None
    account: bool = False  # of the whole run, which needs no loop
    every_graph: bool = False  # a script's calls without a loop count as calls too
    whole: bool = False  # a script that uses TensorFlow, whatever it calls
    prints: bool = False  # the call to choose is one that prints, or else one with a loop

    def pipelines_in(self, recording: Recording) -> list[RecordedPipeline]:
        if self.pipelines == "none":
            return []
        return [pipeline for pipeline in recording.pipelines if pipeline.saved or pipeline.unsaved]


class ProgramRecorder:
    """Runs a target's own code, on this machine, under a recorder."""

    def __init__(self, program: Program, workers: LocalWorkers, wanted: Wanted) -> None:
        block = program.block.model_copy(update={"call": None, "threads": machine.cores()})
        self._program = replace(program, block=block, root=program.target.root)
        self._target, self._name = program.target, program.name
        self._workers, self._say, self._wanted = workers, workers.say, wanted
        self._setup = self._program.setup(timeout=program.timeout)
        for_real = program.experiment.to_end or program.experiment.in_place
        self._first_terms = Terms(real_files=for_real, network=True)

    def record(self, folder: Path, always: bool = False) -> bool:
        """Runs the program once. Gives False, and leaves `folder` empty, for a function that can be
        measured as it stands, unless it is `always` to be recorded."""
        kind, experiment = self._target.kind, self._target.experiment
        as_it_stands = kind == "function" and not (always or self._target.inputs or experiment.call)
        if as_it_stands and self._setup.mode:
            return False
        clear(folder)
        try:
            if self._target.is_script:
                self._record_script(folder.resolve())
            elif not self._record_call(
                folder.resolve(),
                self._wanted.retracing,
                self._first_terms,
                always=not as_it_stands,
                eager=self._wanted.eager,
            ):
                clear(folder)
                return False
            with_something_to_measure(folder, self._wanted)
        except BaseException:
            if not has_calls(folder):
                clear(folder)
            raise
        return True

    def retrace(self, folder: Path, number: int, rewrite: Rewrite) -> None:
        """Calls a function again with an edit, and adds its version of a call to the recording."""
        recording = read_recording(folder)
        call = recording.calls[number]
        if any(version.rewrite == rewrite for version in call.retraced):
            return
        wanted = Retracing(rewrite=rewrite, ordinal=call.ordinal)
        with scratch_folder() as again:
            error = "with the edit, it never makes the call"
            try:
                self._record_call(again, wanted, self._setup.terms, always=True, eager=False)
            except LoopbenchError as failure:
                error = str(failure)
            second = read_recording(again) if is_recording(again) else None
            found = [edited for made in second.calls for edited in made.retraced] if second else []
            for file in again.glob(f"{DATA_FOLDER}/*"):
                shutil.move(file, folder / DATA_FOLDER / file.name)
        error = (second and second.error) or error
        call.retraced.append(found[0] if found else Retraced(rewrite=rewrite, error=error))
        write_recording(folder, recording)

    def _run_script(self, folder: Path) -> ScriptEnding:
        target, experiment = self._target, self._target.experiment
        with hearing_recorder(folder) as private:
            request = script_request(
                target,
                folder,
                self._first_terms,
                private=str(private),
                retracing=self._wanted.retracing,
                pipelines=self._wanted.pipelines,
                for_account=self._wanted.account,
                every_graph=self._wanted.every_graph,
            )
            return self._workers.run_script(request, target.root, experiment.timeout)

    def _record_script(self, folder: Path) -> None:
        self._say(f"Running {self._name} once, to record its graph calls, data and weights.")
        ending = self._run_script(folder)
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
        # A script that fails in its set-up has often made some small calls by then.
        is_set_up = any(call.count and call.holds == "loop" for call in recording.calls) or any(
            pipeline.saved for pipeline in recording.pipelines
        )
        has_run = has_calls(folder) and (is_set_up or not (self._wanted.whole and recording.error))
        if not has_run and not any(pipeline.unsaved for pipeline in recording.pipelines):
            if self._target.kind == "module" and recording.lacks_module:
                raise InputError(
                    f"{self._name}: {recording.error}. Run loopbench in a folder where "
                    f"`python {self._name}` works."
                )
            _require_no_failure(recording, ending.exit_code, self._setup.timeout)
        finish(folder, ending.effects.wrote, self._target.experiment)

    def _record_call(
        self, folder: Path, retracing: Retracing | None, terms: Terms, *, always: bool, eager: bool
    ) -> bool:
        """Records a function, a model or a callable. False if it needs no recording."""
        target, experiment = self._target, self._target.experiment
        with (
            hearing_recorder(folder) as scratch,
            self._program.in_scratch(self._workers) as program,
        ):
            job = RecordJob(
                out=str(folder),
                private=str(scratch),
                terms=terms,
                model=str(target.path) if target.kind == "model" else None,
                signature=experiment.signature,
                inputs=[
                    (name, _file_of(given, scratch, number))
                    for number, (name, given) in enumerate(target.inputs.items())
                ],
                to_end=experiment.to_end,
                always=always,
                eager=eager,
                retracing=retracing,
                pipelines=self._wanted.pipelines,
                for_account=self._wanted.account,
                for_prints=self._wanted.prints,
            )
            if target.live:
                from loopbench.worker.recorder import in_process

                if not (retracing and retracing.rewrite):
                    in_process.record_call(target.live, self._setup, job)
                    return True
                # Only the first call is made in the caller's process, on the real files.
                (file := scratch / "live.pickle").write_bytes(in_process.packed(target.live))
                job = job.model_copy(update={"live": str(file)})
            result, output = program.attempt(job)
            if not isinstance(result, Failed) and not result.kept:
                return False
            if isinstance(result, Failed) and not _has_saved(folder):
                # A function that fails by itself is reported by the jobs that measure it.
                if not always and result.cause != "needs_arrays":
                    return False
                require_ok(result, self._name)
            if not isinstance(result, Failed):
                finish(folder, result.wrote, experiment)
            if not job.model:
                echo_output(output)
        return True


def script_request(target: Target, folder: Path, terms: Terms, **more: Any) -> ScriptRequest:
    return ScriptRequest(
        program=target.experiment.program,
        script=target.typed if target.kind == "script" else None,
        module=target.typed if target.kind == "module" else None,
        args=target.experiment.args,
        out=str(folder),
        to_end=target.experiment.to_end,
        terms=terms,
        **more,
    )


def with_something_to_measure(folder: Path, wanted: Wanted) -> Recording:
    recording = read_recording(folder)
    has_account = wanted.account and has_calls(folder)
    is_whole = wanted.whole and recording.tensorflow
    if not (recording.calls or wanted.pipelines_in(recording) or has_account or is_whole):
        raise InputError((words.nothing_to_order if wanted.prints else words.no_loop)(recording))
    return recording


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
    if recording.error:
        raise ProgramError(
            f"{name} failed before it finished a graph loop: {recording.error}\nFix that first: "
            "the script must run under plain `python`, with the arguments that follow `--`."
        )
