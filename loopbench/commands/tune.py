"""`tune`: find the fastest way to run a program that keeps its result, and give the edit."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from loopbench.commands.explain_subject import at_subject
from loopbench.commands.report import store_tuning
from loopbench.commands.tune_jobs import STAGES, TuneJobs
from loopbench.commands.tune_script import ScriptTuning
from loopbench.errors import InputError, did_you_mean
from loopbench.execution.local import LocalWorkers
from loopbench.execution.runner import JobRunner, Progress
from loopbench.measure import passes
from loopbench.measure.passes import programs_of
from loopbench.protocol.evidence import PipelineRun, Survey
from loopbench.protocol.journal import JOURNAL_FILE
from loopbench.protocol.levers import LEVERS, Asked, Lever, Retracing
from loopbench.protocol.script_edits import PipelineLever
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options.answer import Tuning
from loopbench.store.directory import Run
from loopbench.store.manifest import plan
from loopbench.store.writing import mark_complete, writing
from loopbench.targets.opening import first_block, one_target, require_one_setting
from loopbench.targets.program import Program
from loopbench.targets.recording import Wanted
from loopbench.targets.resolving import Target, TargetName
from loopbench.targets.validation import tolerance_of

_READS_A_PIPELINE = "loopbench.worker.recorder.read_pipeline"


def tune(
    target: TargetName,
    *,
    levers: str | Iterable[str] | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    any_random: bool = False,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Tuning:
    """Measures ways to make a program faster than it is as written, and gives the edit for the
    fastest that keeps its result. Writes a run, and changes no other file.

    `levers` limits what is tried, and `any_random` lets an option with other random numbers be the
    best. Overrides are mode, params, scope, timeout, budget, and those
    that say how a target is called: args, kwargs, inputs, call, signature, to_end,
    allow_network and in_place.
    """
    tolerance = tolerance_of(rtol=rtol, atol=atol)
    asked = Asked(levers=_levers(levers), tolerance=tolerance, any_random=any_random)
    for key in {"parallel_iterations", "threads", "intra_threads"} & overrides.keys():
        raise InputError(f"tune chooses {key} itself. Leave it out; `levers` limits what it tries.")
    found = one_target(target, **overrides)
    require_one_setting(found, overrides)
    advance = progress or (lambda *_: None)
    with measured(found, asked, out, seed, resume, advance, say) as (run, diagnosis):
        advance(STAGES[-1], 1, 1)
        return store_tuning(run, diagnosis)[0]


@contextlib.contextmanager
def measured(
    target: Target,
    asked: Asked,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    progress: Progress = lambda *_: None,
    say: Callable[[str], None] = lambda text: None,
) -> Iterator[tuple[Run, Diagnosis | None]]:
    """Gives the complete run, still locked, and the diagnosis of its loops if one was made."""
    with LocalWorkers(say) as workers:
        workers.start_server()
        manifest = plan([target], seed, command="tune").model_copy(update={"tuning": asked})
        del manifest.experiments[0].blocks[1:]
        manifest.experiments[0].blocks[0].intra_threads = None
        with writing(out, manifest, [target], resume) as run:
            diagnosis = None
            if not run.complete:
                diagnosis = _measure(run, target, workers, asked, progress)
                mark_complete(run)
            yield run, diagnosis


def _measure(
    run: Run, target: Target, workers: LocalWorkers, asked: Asked, progress: Progress
) -> Diagnosis | None:
    planned, runner = run.manifest.experiments[0], JobRunner(workers, run)
    retracing = Retracing(scope=target.experiment.scope or "", levers=asked.levers)
    # Only the run of a script has a journal.
    if not (target.is_script or (run.path / JOURNAL_FILE).is_file()):
        (program,) = programs_of(run, planned, target, runner, workers, Wanted(retracing=retracing))
        if not _returns_dataset(program):
            jobs = TuneJobs(run, program, workers, asked, progress)
            jobs.measure()
            return jobs.proposer.diagnosis
        run.own.remove("jobs/")
    if not target.is_script:
        target = _reading(first_block(target, run.manifest.seed, workers, run.path))
        levers = tuple(lever for lever in asked.levers if lever in get_args(PipelineLever))
        asked = asked.model_copy(update={"levers": levers})
    wanted, choose = Wanted(eager=True, retracing=retracing, account=True), partial(at_subject, run)
    (program,) = programs_of(run, planned, target, runner, workers, wanted, choose)
    tuning = ScriptTuning(run, program, workers, asked, progress)
    tuning.measure()
    return tuning.diagnosis


def _returns_dataset(program: Program) -> bool:
    if program.call or program.setup().is_shipped:
        return False
    (survey,) = passes.survey([program], passes.PROFILING_SURVEY, exact=False)
    is_pipeline = isinstance(survey, Survey) and isinstance(survey.execution, PipelineRun)
    return is_pipeline and survey.mode != "session"


def _reading(program: Program) -> Target:
    """A script that reads the Dataset which the program returns."""
    experiment = program.experiment
    args = [program.setup(args=[]).model_dump_json(), *experiment.args]
    experiment = experiment.model_copy(update={"args": args})
    return replace(program.target, experiment=experiment, kind="module", typed=_READS_A_PIPELINE)


def _levers(given: str | Iterable[str] | None) -> tuple[Lever, ...]:
    text = given if isinstance(given, str) else ",".join(map(str, given or ()))
    names = re.findall(r"[^,\s]+", text.lower().replace("-", "_").replace("vectorise", "vectorize"))
    for name in (name for name in names if name not in LEVERS):
        hint = did_you_mean(name, LEVERS)
        raise InputError(
            f"There is no lever (kind of option to try) named {name}.{hint} The levers are: "
            f"{', '.join(LEVERS)}."
        )
    return tuple(lever for lever in LEVERS if lever in names or not names)
