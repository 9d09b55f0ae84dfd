"""`run`: plan, measure, store and report."""

import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any

from loopbench.commands.report import prepare_to_store, store
from loopbench.errors import InputError
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import Executor
from loopbench.findings.reading import derive
from loopbench.findings.results import Findings
from loopbench.findings.tables import Tables
from loopbench.measure.passes import Measurer, Progress
from loopbench.protocol.evidence import Failed, Survey
from loopbench.protocol.pipeline import KeptPipelines
from loopbench.store.directory import MANIFEST_FILE, Run
from loopbench.store.manifest import plan
from loopbench.store.writing import discard, discarding_if_unmeasured, mark_complete, writing
from loopbench.targets.resolving import TargetName, resolve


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
    names: Sequence[TargetName],
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    cluster: str | None = None,
    progress: Progress | None = None,
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Findings:
    if resume and not out:
        runs = [
            n for n in names if isinstance(n, str | Path) and (Path(n) / MANIFEST_FILE).is_file()
        ]
        names, out = [name for name in names if name not in runs], next(iter(runs), None)
    targets = resolve(names, **overrides)
    with ExitStack() as workers, ExitStack() as directory:
        executor = workers.enter_context(_executor(cluster, say))
        manifest = plan(targets, seed, environment=executor.environment())
        roots = {one.name: t.root for one, t in zip(manifest.experiments, targets, strict=True)}
        stored = directory.enter_context(
            writing(Path(out) if out else None, manifest, roots, resume)
        )
        prepare_to_store()
        if not stored.complete:
            with workers:  # they end before the directory is unlocked
                measurer = Measurer(stored, executor, roots, progress)
                with discarding_if_unmeasured(stored):
                    local = executor if isinstance(executor, LocalWorkers) else LocalWorkers(say)
                    workers.callback(local.__exit__)
                    for one, target in zip(manifest.experiments, targets, strict=True):
                        kept: KeptPipelines = "all" if one.experiment.call else "if_no_loop"
                        measurer.record(one, target, local, say, pipelines=kept)
                for one in manifest.experiments:  # not the stored ones: --timeout may have changed
                    measurer.measure(one)
                measurer.time(manifest.experiments)  # with what the settled ones left over
            _refuse_if_only_bad_input(stored)
            mark_complete(stored)
        if progress:
            progress("writing the report", 1, 1)
        findings = derive(stored)
        store(findings)
    return findings


def planned_settings(names: Sequence[TargetName], **overrides: Any) -> list[dict[str, Any]]:
    """What `run` would measure. A mode of None is decided when the program is loaded."""
    return [
        {
            "experiment": one.experiment.name,
            "mode": block.mode,
            "params": block.params,
            "parallel_iterations": p,
            "threads": block.threads,
            "intra_threads": block.intra_threads,
        }
        for one in plan(resolve(names, **overrides), seed=0).experiments
        for block in one.blocks
        for p in block.parallel_iterations
    ]


def _executor(cluster: str | None, say: Callable[[str], None]) -> AbstractContextManager[Executor]:
    if cluster is None:
        return LocalWorkers(say)
    from loopbench.execution.cluster import ClusterWorkers

    return ClusterWorkers(cluster, say)


def _refuse_if_only_bad_input(stored: Run) -> None:
    """A missing function or param shows only once a worker has loaded the file."""
    blocks = [block for one in stored.manifest.experiments for block in one.blocks]
    surveys = [survey for block in blocks if (survey := stored.result(block.survey, Survey))]
    errors = [one.error for one in surveys if isinstance(one, Failed) and one.fault == "input"]
    if len(errors) == len(surveys):
        discard(stored)
        raise InputError("\n".join(dict.fromkeys(errors)))
