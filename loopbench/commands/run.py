"""`run`: plan, measure, store and report."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from loopbench.commands.pipelines import drain
from loopbench.commands.report import prepare_to_store, store
from loopbench.errors import InputError
from loopbench.execution.local import LocalWorkers
from loopbench.execution.runner import JobRunner, Progress
from loopbench.execution.tasks import Executor
from loopbench.findings.json_forms import WhichSetting
from loopbench.findings.reading import derive
from loopbench.findings.results import Findings
from loopbench.findings.tables import Tables
from loopbench.graph.lengths import whole_s
from loopbench.measure import passes
from loopbench.measure.blocks import BlockTimer, budget_of, least_timing_s
from loopbench.measure.engine import USUAL_PROCESSES
from loopbench.protocol.evidence import Failed, PipelineRun, Survey
from loopbench.protocol.journal import read_journal
from loopbench.store.directory import MANIFEST_FILE, Run
from loopbench.store.manifest import plan
from loopbench.store.writing import discard, mark_complete, writing
from loopbench.targets.program import Program
from loopbench.targets.recording import Wanted
from loopbench.targets.resolving import Target, TargetName, resolve


def run(
    *targets: TargetName,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    cluster: str | None = None,
    **overrides: Any,
) -> Tables:
    """Measures the targets, or the shipped suite, and writes a run with its report.

    Overrides are the keys of an experiment file: parallel_iterations, threads, intra_threads, mode,
    params, calls, scope, timeout, budget, max_batches, time_prints, args, inputs, call, signature,
    to_end, allow_network and in_place; a callable also takes kwargs. What went wrong at single
    settings raises nothing; it is in the result's `problems`.
    """
    return Tables(measure(targets, out=out, seed=seed, resume=resume, cluster=cluster, **overrides))


def measure(
    names: Sequence[TargetName], progress: Progress | None = None, **options: Any
) -> Findings:
    """As `run`, with the options of `measured`."""
    with measured(names, progress=progress, meanwhile=prepare_to_store, **options) as stored:
        if progress:
            progress("writing the report", 1, 1)
        findings = derive(stored)
        store(findings)
    return findings


@contextlib.contextmanager
def measured(
    names: Sequence[TargetName],
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    cluster: str | None = None,
    progress: Progress | None = None,
    say: Callable[[str], None] = lambda text: None,
    meanwhile: Callable[[], None] = lambda: None,
    **overrides: Any,
) -> Iterator[Run]:
    """Gives the complete run, still locked. `meanwhile` is called while TensorFlow is imported."""
    if resume and not out:
        runs = [
            n for n in names if isinstance(n, str | Path) and (Path(n) / MANIFEST_FILE).is_file()
        ]
        names, out = [name for name in names if name not in runs], next(iter(runs), None)
    targets = resolve(names, **overrides)
    with ExitStack() as workers, ExitStack() as directory:
        local = workers.enter_context(LocalWorkers(say))  # the user's own code always runs here
        executor: Executor = local
        if cluster is None:
            local.start_server()
        else:
            from loopbench.execution.cluster import ClusterWorkers

            executor = workers.enter_context(ClusterWorkers(cluster, say))
        manifest = plan(targets, seed, environment=executor.environment())
        stored = directory.enter_context(writing(out, manifest, targets, resume))
        meanwhile()
        if not stored.complete:
            with workers:  # they end before the directory is unlocked
                _run_jobs(stored, targets, JobRunner(executor, stored, progress), local)
            _refuse_if_only_bad_input(stored)
            mark_complete(stored)
        yield stored


def _run_jobs(
    stored: Run, targets: Sequence[Target], runner: JobRunner, local: LocalWorkers
) -> None:
    experiments, programs = stored.manifest.experiments, dict[str, Program]()
    for planned, target in zip(experiments, targets, strict=True):
        wanted = Wanted(pipelines="all" if target.experiment.call else "if_no_loop")
        own = passes.programs_of(stored, planned, target, runner, local, wanted)
        programs |= {program.block.name: program for program in own}
        if own[0].call and (journal := read_journal(own[0].root)):
            stored.keep_journal(planned.name, journal)
    runner.expected = sum(_usual_jobs(program) + 1 for program in programs.values())
    timer = BlockTimer(stored, runner, programs)
    for planned in experiments:
        own, name = [programs[block.name] for block in planned.blocks], planned.experiment.name
        (first,) = passes.survey(own[:1])
        if isinstance(first, Survey) and isinstance(first.execution, PipelineRun):
            runner.expected -= sum(map(_usual_jobs, own))
            drain(own)
            continue
        passes.survey(own)
        left_s = sum(_least_s(stored, program, timer) for program in own)
        passes.observe(own, passes.with_time_left(f"{name}: printing and tracing", left_s))
        runner.expected -= USUAL_PROCESSES * (len(own) - len(timer.timed_blocks(planned)))
        timer.time([planned], f"{name}: timing")
    timer.time(experiments, "timing")  # with what the settled ones left over


def _usual_jobs(program: Program) -> int:
    return len(program.block.parallel_iterations) + USUAL_PROCESSES


def _least_s(stored: Run, program: Program, timer: BlockTimer) -> float:
    """What the calls of a slow program take, with the fewest timing processes."""
    survey, extent = stored.succeeded(program.block.survey, Survey), program.known_extent
    if not (survey and extent) or (call_s := whole_s(survey)) < passes.SLOW_CALL_S:
        return 0.0
    settings, build_s = len(program.block.parallel_iterations), extent.seconds - extent.looping_s
    observing_s = settings * ((program.experiment.calls or 1) * call_s + build_s)
    if not budget_of(program.experiment):
        return observing_s
    copy = timer.shortened_copy(program.block.name)
    return observing_s + least_timing_s(
        settings, call_s * (copy.share if copy else 1) + build_s / 2
    )


def planned_settings(names: Sequence[TargetName], **overrides: Any) -> list[WhichSetting]:
    """What `run` would measure. A mode of None is decided when the program is loaded."""
    return [
        WhichSetting(
            planned.experiment.name, block.mode, block.params, p, block.threads, block.intra_threads
        )
        for planned in plan(resolve(names, **overrides), seed=0).experiments
        for block in planned.blocks
        for p in block.parallel_iterations
    ]


def _refuse_if_only_bad_input(stored: Run) -> None:
    """A missing function or param shows only once a worker has loaded the file."""
    blocks = [block for planned in stored.manifest.experiments for block in planned.blocks]
    surveys = [survey for block in blocks if (survey := stored.result(block.survey, Survey))]
    errors = [
        survey.error for survey in surveys if isinstance(survey, Failed) and survey.fault == "input"
    ]
    if len(errors) == len(surveys):
        discard(stored)
        raise InputError("\n".join(dict.fromkeys(errors)))
