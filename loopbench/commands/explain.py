"""`explain`: account for the run, then survey, predict, check, measure, confirm and report."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from loopbench.commands.explain_jobs import ExplainJobs
from loopbench.commands.explain_subject import at_subject, survey_lines
from loopbench.commands.report import store
from loopbench.execution.local import LocalWorkers
from loopbench.execution.runner import JobRunner, Progress
from loopbench.findings.explained import explained
from loopbench.findings.reading import derive
from loopbench.graph.body import Unmodelled
from loopbench.measure.passes import programs_of
from loopbench.speed.explanation import Explanation
from loopbench.speed.predict.prediction import Model
from loopbench.store.directory import Run
from loopbench.store.manifest import plan
from loopbench.store.writing import mark_complete, writing
from loopbench.targets.opening import one_target
from loopbench.targets.recording import Wanted
from loopbench.targets.resolving import Target, TargetName


def explain(
    target: TargetName,
    *,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], None] = lambda text: None,
    **overrides: Any,
) -> Explanation:
    """Says where a program's time goes, why, and what to change. Writes a run.

    Overrides are parallel_iterations, threads, intra_threads, mode, params, scope, timeout,
    budget, and those that say how a target is called: args, kwargs, inputs, call, signature,
    to_end, allow_network and in_place. Of a grid of modes, params and intra_threads, the first is
    explained. A race raises nothing; it is in `race`.
    """
    found = one_target(target, **overrides)
    with measured(found, out, seed, resume, progress, say) as (run, model):
        if progress:
            progress("writing the report", 1, 1)
        findings = derive(run)
        answer = explained(findings, model)
        assert answer
        store(findings, answer)
    return _with_args(answer.explanation, found)


@contextlib.contextmanager
def measured(
    target: Target,
    out: str | os.PathLike[str] | None = None,
    seed: int = 0,
    resume: bool = False,
    progress: Progress | None = None,
    say: Callable[[str], None] = lambda text: None,
) -> Iterator[tuple[Run, Model | Unmodelled | None]]:
    """Gives the complete run, still locked, and the model of its loops if one was built."""
    with LocalWorkers(say) as workers:
        workers.start_server()
        manifest = plan([target], seed, command="explain")
        del manifest.experiments[0].blocks[1:]
        with writing(out, manifest, [target], resume) as run:
            model = None
            if not run.complete:
                planned, runner = run.manifest.experiments[0], JobRunner(workers, run)
                wanted, choose = Wanted(eager=True, account=True), partial(at_subject, run)
                (program,) = programs_of(run, planned, target, runner, workers, wanted, choose)
                if program.call and not program.call.has_loop:
                    survey_lines(program)
                else:
                    jobs = ExplainJobs(run, program, workers, progress)
                    jobs.measure()
                    model = jobs.model
                mark_complete(run)
            yield run, model


def _with_args(explanation: Explanation, target: Target) -> Explanation:
    """The run holds none of a script's arguments, and `replay` needs them."""
    if not (explanation.check and (stored := explanation.check.replay_arguments)):
        return explanation
    words = (*(word for word in stored if not word.startswith("--arg=")), *target.spelt_args())
    return replace(explanation, check=replace(explanation.check, replay_arguments=words))
