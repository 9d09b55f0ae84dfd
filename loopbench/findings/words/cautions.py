"""What went wrong in a run, and the reasons to doubt its figures. Each names its remedy."""

from collections.abc import Iterator

from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.findings.speed_doubts import takes_another_time
from loopbench.findings.words.labels import by_place
from loopbench.graph.effects import is_print, starts_loop
from loopbench.graph.reach import hiding
from loopbench.graph.words import TOO_LONG, out_of_sight
from loopbench.orders.events import order_text
from loopbench.protocol.evidence import GraphRun, TooLong
from loopbench.speed.words import timed_shortened, traced_in_part
from loopbench.stats.timings import delayed_share, other_cores
from loopbench.wording import counted, seconds, with_interval


def warnings(result: ExperimentResult, explained: bool = False) -> list[str]:
    """An explanation says itself how much of a long call it rests on."""
    found = [text for block in result.blocks for text in _of_block(block, explained)]
    if busy := [other_cores(block.timings.loads) for block in result.blocks if block.timings.busy]:
        found.insert(
            0,
            f"Other processes used {max(busy):.1f} cores during timing, which hides gains that "
            "need those cores. Measure again on a quiet machine.",
        )
    if share := max((delayed_share(block.timings.results) for block in result.blocks), default=0):
        found.insert(0, delayed(share))
    gains = (s.speedup for s in result.settings if s.speedup)
    if any(gain.outliers and not gain.is_settled for gain in gains):
        found.append(
            "Timing is repeated in several processes, and at least one gave a speed-up far from "
            "the rest. Such outliers are kept, and widen the intervals; a larger --budget narrows "
            "them."
        )
    timed = any(s.time and s.printing and s.printing.lanes for s in result.settings)
    if timed and result.experiment.time_prints:
        how = "`loopbench run --no-time-prints`" if explained else "--no-time-prints"
        found.append(
            "The times include the program's own prints, which can slow a loop 2 to 5 times. "
            f"Use {how}, or time_prints = false, to leave them out."
        )
    elif any(
        s.time and s.mode == "eager" and s.printing and s.printing.lanes for s in result.settings
    ):
        found.append(
            "The times in eager mode include the prints: there is no graph to take them out of."
        )
    if any(s.printing and s.printing.lanes and not s.printing.numbered for s in result.settings):
        found.append(
            "Some prints could not be matched to their iterations. The k-th print with each label "
            "is shown as iteration k, and their order is not checked against the graph. Print the "
            "loop's counter too."
        )
    return list(dict.fromkeys(found))


def delayed(share: float) -> str:
    return (
        f"Keeping the program's writes from your files took about {share:.0%} of the measured "
        "time, since it opens files so often. To time it on real files, run a copy of your project "
        "with --in-place."
    )


def _of_block(block: BlockResult, explained: bool) -> Iterator[str]:
    control = block.control
    if control and control.verdict in ("faster", "slower"):
        yield (
            f"To gauge noise, the baseline setting was timed twice ({block.label}), and the two "
            f"timings differ: {with_interval(control)}. A speed-up of that size means nothing. "
            "Measure again."
        )
    if not block.survey or not isinstance(run := block.survey.execution, GraphRun):
        return
    if caller := hiding(run.graph, lambda node: starts_loop(node) or is_print(node.op)):
        yield f"{out_of_sight(caller, 'prints and iterations')}."
    if block.timings.shortened and not explained:
        yield timed_shortened(block.timings.shortened)
    if block.survey.cut and not explained:
        yield " ".join(traced_in_part(block.survey, drifts=False))
    copied = run.control
    if copied and copied.same_result is False:
        yield (
            "loopbench measures a copy of the graph. Even unchanged, the copy gave a different "
            "result from the program, so the figures may not describe the program. Run `loopbench "
            "check` on it."
        )
    is_timed = explained or any(setting.time for setting in block.settings)
    if copied and is_timed and takes_another_time(copied):
        yield (
            "loopbench measures a copy of the graph. Unchanged, the copy took "
            f"{seconds(copied.copy_s)} and the program itself {seconds(copied.untouched_s)}. "
            "Unless the machine was busy, the copy is not faithful; confirm any gain by "
            "editing the source."
        )
    if isinstance(run.traces[0], TooLong):
        yield f"There is no timeline: {TOO_LONG}."


def problems(result: ExperimentResult) -> list[str]:
    pairs = [(block, setting) for block in result.blocks for setting in block.settings]
    failed = by_place((b, s, (s.status, s.error)) for b, s in pairs if s.error)
    broken = by_place((b, s, text) for b, s in pairs for text in s.broken)
    problems = []
    for (status, error), place in failed.items():
        problems.append(f"{status.replace('_', ' ').capitalize()} {place}: {error}")
    problems += [f"Broken expectation {place}: {text}." for text, place in broken.items()]
    for block, setting in pairs:
        if setting.printing and (forbidden := setting.printing.forbidden):
            order, violation = next(iter(forbidden.items()))
            problems.append(
                f"{counted(len(forbidden), 'order')} that the graph should rule out came up at "
                f"parallel_iterations={setting.parallel_iterations} ({block.label}), such as "
                f"{order_text(order)[:200]}. {violation}"
            )
    for block in result.blocks:
        for failure in block.timings.failures[:1]:
            problems.append(f"A timing job failed ({block.label}): {failure.error}")
        if block.survey_failure and block.baseline:
            problems.append(
                "The program did not finish the call in which loopbench reads its graph, so its "
                f"possible orders are unknown and it has no timeline ({block.label}): "
                f"{block.survey_failure.error}"
            )
    return problems
