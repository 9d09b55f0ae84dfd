"""Drains a program's input pipelines, and adds their answers to that of `check`."""

from collections.abc import Sequence

from loopbench.errors import LoopbenchError, ProgramError
from loopbench.execution.tasks import require_ok
from loopbench.pipelines.causes import diagnose
from loopbench.protocol.evidence import Failed
from loopbench.protocol.jobs import DrainJob
from loopbench.races.answer import Check, Ground, PipelineCheck
from loopbench.races.whole import GRAVEST_FIRST, with_answers_for
from loopbench.targets.opening import at_call
from loopbench.targets.program import Program
from loopbench.targets.schema import Experiment
from loopbench.targets.words import placed

_DEFAULT_MAX_BATCHES = 1000
_DRAINS = 3


def drain_job(experiment: Experiment, brief: bool) -> DrainJob:
    """A number of batches that was asked for is read, however long it takes."""
    asked = experiment.max_batches
    return DrainJob(
        drains=_DRAINS, max_batches=asked or _DEFAULT_MAX_BATCHES, brief=brief and not asked
    )


def drain(programs: Sequence[Program]) -> None:
    """Reads the pipeline of each block, for a run."""
    first = programs[0]
    job = drain_job(first.experiment, brief=bool(first.call))
    tasks = [program.task(program.block.drain_job(), job) for program in programs]
    first.runner.run(tasks, f"{first.experiment.name}: reading the pipeline")


def with_pipelines(of_loops: Check | None, program: Program, schedule_only: bool = False) -> Check:
    """Takes the answer for the program's loops, or None if the program is a pipeline itself.

    `schedule_only` leaves out how the program uses its pipelines: in a split, or to predict.
    """
    call = program.call
    others = call.pipelines if call and not program.experiment.call else ()
    if of_loops:
        found = [checked_beside(program, name, schedule_only) for name in others]
        return with_answers_for(found, of_loops) if found else of_loops
    if call and others:
        found = [checked_beside(program, name, schedule_only) for name in (call.name, *others)]
    else:
        found = [_checked(program, schedule_only)]
    if not any(pipeline.result for pipeline in found):
        raise ProgramError("\n".join(str(pipeline.error) for pipeline in found))
    verdict = min((pipeline.verdict for pipeline in found), key=GRAVEST_FIRST.index)
    name = program.experiment.program
    return program.signed(
        Check(verdict, (Ground("symptoms"),), program=name, pipelines=tuple(found))
    )


def _checked(program: Program, schedule_only: bool) -> PipelineCheck:
    drained, _ = program.attempt(drain_job(program.experiment, brief=True))
    call, name = program.call, program.name
    if isinstance(drained, Failed) and drained.status == "timed_out":
        raise ProgramError(
            f"{name}: its input pipeline could not be read in {drained.timeout:g} s. Raise "
            "--timeout, or check it with less data or a smaller shuffle buffer."
        )
    if not call:
        return PipelineCheck(None, None, diagnose(require_ok(drained, name)))
    again = f"{placed(call)} is read again after the program has ended, and"
    if isinstance(drained, Failed) and drained.fault == "program":
        raise ProgramError(f"{again} then fails: {drained.error}\nIts files must still be there.")
    evidence = require_ok(drained, name)
    if schedule_only:
        evidence = evidence.model_copy(update={"overlaps": [], "prediction": None})
    result = diagnose(evidence)
    if not (result.delivered or result.lost):
        raise ProgramError(
            f"{again} then gives nothing. If its generator can be read only once, return the "
            "pipeline from a function, and give loopbench file.py:function."
        )
    return PipelineCheck(call.name, call.source, result)


def checked_beside(program: Program, name: str, schedule_only: bool = False) -> PipelineCheck:
    """A pipeline that cannot be read must not cost the answers for the rest of the program."""
    try:
        return _checked(at_call(program, name), schedule_only)
    except LoopbenchError as error:
        return PipelineCheck(name, None, None, str(error))
