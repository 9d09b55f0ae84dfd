"""`explain`: survey, predict, check, measure, confirm and report."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from loopbench.commands.explain_passes import Passes
from loopbench.commands.report import store
from loopbench.errors import LoopbenchError
from loopbench.execution.local import LocalWorkers
from loopbench.findings.explained import explained
from loopbench.findings.reading import derive
from loopbench.measure.passes import Measurer, Progress
from loopbench.report.notebook import shown_as
from loopbench.report.terminal.explain import explanation_lines
from loopbench.speed.explanation import Explanation
from loopbench.store.manifest import plan
from loopbench.store.writing import discard, discarding_if_unmeasured, mark_complete, writing
from loopbench.targets.program import one_target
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
    """Says why a program's loops are as fast as they are, and what to set. Writes a run.

    Overrides are parallel_iterations, threads, intra_threads, mode, params, scope, timeout,
    budget, and those that say how a target is called: args, kwargs, inputs, call, signature,
    to_end, allow_network and in_place. Of a grid of modes, params and intra_threads, the first is
    explained. A race raises nothing; it is in `race`.
    """
    found = one_target(target, **overrides)
    with LocalWorkers(say) as workers:
        manifest = plan([found], seed, command="explain")
        (one,) = manifest.experiments
        del one.blocks[1:]
        roots = {one.name: found.root}
        with writing(Path(out) if out else None, manifest, roots, resume) as run:
            model = None
            if not run.complete:
                measurer = Measurer(run, workers, roots, None)
                with discarding_if_unmeasured(run):
                    measurer.record(one, found, workers, say, eager=True)
                passes = Passes(measurer, one, progress, found.kind == "function", workers)
                try:
                    passes.survey()
                except LoopbenchError:
                    discard(run)  # the corrected command can then use the same --out
                    raise
                with measurer.for_checking(one.blocks[0], found, workers) as program:
                    passes.measure(program)
                mark_complete(run)
                model = passes.model
            if progress:
                progress("writing the report", 1, 1)
            findings = derive(run)
            answer = explained(findings, model)
            assert answer
            store(findings, answer)
    return _with_args(answer.explanation, found)


def _with_args(explanation: Explanation, target: Target) -> Explanation:
    """The run holds none of a script's arguments, and `replay` needs them."""
    if not (explanation.check and (stored := explanation.check.get("replay_arguments"))):
        return explanation
    words = [word for word in stored if not word.startswith("--arg=")] + target.spelt_args()
    return replace(explanation, check=explanation.check | {"replay_arguments": words})


shown_as(Explanation, explanation_lines)
