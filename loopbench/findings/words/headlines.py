"""The two or three findings that a reader should meet first. The first sums the experiment up."""

from collections.abc import Iterator, Sequence

from loopbench.findings.overview import ignores_setting, most_telling_speed
from loopbench.findings.results import BlockResult, ExperimentResult
from loopbench.findings.words import on_loops
from loopbench.pipelines.words import pipeline_headlines
from loopbench.speed.headline import Headline
from loopbench.wording import counted, with_interval

_MOST = 3


def headlines(result: ExperimentResult) -> list[str]:
    drained = [(s.params, s.pipeline) for s in result.settings if s.pipeline]
    found = [*on_loops.stated(result), *pipeline_headlines(drained)]
    if blocks := result.loop_blocks:
        found = [*on_loops.unsteady_results(blocks), *found, *filter(None, _of_loops(blocks))]
    return list(dict.fromkeys(found))[:_MOST]


def _of_loops(blocks: Sequence[BlockResult]) -> Iterator[str | None]:
    """What the setting changes comes before what it leaves alone."""
    ignoring = [block for block in blocks if ignores_setting(block)]
    no_effect = _clearest(blocks, ignoring[:1], on_loops.no_effect)
    speed, changes_speed = None, False
    if telling := most_telling_speed(blocks):
        speed = _clearest(blocks, [telling[0]], on_loops.speed)
        changes_speed = telling[1].answer not in ("does not help", "shows no clear gain")
        if telling[1].answer == "does not help" and len(blocks) > 1:
            speed = _no_gain_anywhere(blocks, telling[1])
    elif not ignoring:
        speed = _clearest(blocks, blocks, on_loops.speed)
    by_variety = sorted(blocks, key=_variety)[::-1]
    printed = [block for block in by_variety if block.printed]
    orders = _clearest(blocks, printed, on_loops.orders)
    varied = any(len(printing.counts) > 1 for block in printed for _, printing in block.printed)
    by_gain = sorted((b for b in blocks if b.intra_baseline), key=_intra_gain, reverse=True)

    yield no_effect if len(ignoring) == len(blocks) else None
    yield speed if changes_speed else None
    yield _clearest(by_gain, by_gain, on_loops.intra_threads)
    yield _clearest(blocks, blocks, on_loops.pruned)
    yield orders if varied else None
    yield speed
    yield from on_loops.steady_results(blocks)[:1]
    yield no_effect
    yield orders


def _no_gain_anywhere(blocks: Sequence[BlockResult], best: Headline) -> str:
    compared = sum(len(block.gains) for block in blocks if not ignores_setting(block))
    return (
        f"parallel_iterations does not help: the best of {counted(compared, 'comparison')} is "
        f"{with_interval(best.gain)}."
    )


def _clearest(
    blocks: Sequence[BlockResult], ranked: Sequence[BlockResult], say: on_loops.Say
) -> str | None:
    """What is said of the first block that has it, with its label unless it is true of all."""
    for block in ranked:
        if text := say(block):
            return text if all(say(b) == text for b in blocks) else on_loops.placed(text, [block])
    return None


def _variety(block: BlockResult) -> int:
    return sum(setting.distinct_orders or 0 for setting in block.settings)


def _intra_gain(block: BlockResult) -> float:
    return max((s.intra_speedup.value for s in block.settings if s.intra_speedup), default=0)
