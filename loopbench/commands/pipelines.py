"""Drains a program's input pipelines, and adds their answers to that of `check`."""

from collections.abc import Sequence
from dataclasses import replace

from loopbench.errors import LoopbenchError, ProgramError
from loopbench.execution.tasks import require_ok
from loopbench.pipelines.causes import diagnose
from loopbench.pipelines.words import symptom_sentences
from loopbench.protocol.evidence import Failed
from loopbench.protocol.jobs import DrainJob
from loopbench.races.verdicts import Check, PipelineCheck
from loopbench.targets.opening import at_call
from loopbench.targets.program import Program
from loopbench.targets.schema import Experiment
from loopbench.targets.words import placed

_DEFAULT_MAX_BATCHES = 1000
_DRAINS = 3
_GRAVEST_FIRST = ("varies", "mismatched", "not_seen")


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


def with_pipelines(of_loops: Check | None, program: Program) -> Check:
    """Takes None if the program is a pipeline itself. Beside a loop, only a pipeline's race
    changes the verdict, which says whether the result depends on the schedule."""
    experiment = program.experiment
    names = program.call.pipelines if program.call and not experiment.call else ()
    if not of_loops and names:
        assert program.call
        names = (program.call.name, *names)
    found = [] if of_loops or names else [_checked(program)]
    found += [_checked_beside(program, name) for name in names]
    if of_loops:
        if not found:
            return of_loops
        verdict = "varies" if any(one.verdict == "varies" for one in found) else of_loops.verdict
        return replace(of_loops, verdict=verdict, of_loops=of_loops.verdict, pipelines=tuple(found))
    gravest = min(found, key=lambda one: _GRAVEST_FIRST.index(one.verdict))
    if not any(one.result for one in found):
        raise ProgramError("\n".join(str(one.error) for one in found))
    said = symptom_sentences([({}, gravest.result)]) if gravest.result else [str(gravest.error)]
    reason = " ".join([*said, *(cause.why for cause in gravest.causes[:1])])
    answer = Check(gravest.verdict, reason, program=experiment.program, pipelines=tuple(found))
    return program.signed(answer)


def _checked(program: Program) -> PipelineCheck:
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
    result = diagnose(require_ok(drained, name))
    if not (result.delivered or result.lost):
        raise ProgramError(
            f"{again} then gives nothing. If its generator can be read only once, return the "
            "pipeline from a function, and give loopbench file.py:function."
        )
    return PipelineCheck(call.name, call.source, result)


def _checked_beside(program: Program, name: str) -> PipelineCheck:
    """A pipeline that cannot be read must not cost the answers for the rest of the program."""
    try:
        return _checked(at_call(program, name))
    except LoopbenchError as error:
        return PipelineCheck(name, None, None, str(error))
