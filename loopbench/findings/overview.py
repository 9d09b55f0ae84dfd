"""An experiment at a glance: does the setting change the order, the time, the result?"""

from collections.abc import Sequence

from loopbench.findings.results import BlockResult, ExperimentResult, Impact, Overview
from loopbench.graph.reach import reach
from loopbench.pipelines.result import PipelineResult
from loopbench.speed.headline import Headline, SettingEffect, headline
from loopbench.thresholds import MARGIN
from loopbench.wording import TOO_NOISY, counted, times, verdict

_LOSSES = (SettingEffect.SLOWS, SettingEffect.SLOWS_A_LITTLE)
_IGNORED = Impact("no", "the setting is ignored")


def overview(result: ExperimentResult) -> Overview:
    if drained := [pipeline for _, pipeline in result.pipelines]:
        return Overview(_arrivals(drained), None, _deliveries(drained))
    blocks = result.loop_blocks
    swept = [block for block in blocks if len(block.sound) > 1]
    if blocks and all(map(ignores_setting, blocks)):
        return Overview(_IGNORED, _IGNORED, _result(blocks))
    return Overview(_order(swept) if swept else None, _time(swept), _result(blocks))


def ignores_setting(block: BlockResult) -> bool:
    return bool(block.survey and reach(block.survey).obstacle)


def most_telling_speed(blocks: Sequence[BlockResult]) -> tuple[BlockResult, Headline] | None:
    """Of the blocks that take the setting: the largest gain, or else the largest loss."""

    def rank(pair: tuple[BlockResult, Headline]) -> tuple[int, bool, float]:
        effect, _, gain, _ = pair[1]
        size = 1 / gain.value if effect in _LOSSES else gain.value
        return effect.value, gain.is_vague, -size

    reached = (block for block in blocks if not ignores_setting(block))
    found = [(block, speed) for block in reached if (speed := headline(block.gains))]
    return min(found, key=rank, default=None)


def most_varied_first(blocks: Sequence[BlockResult]) -> list[BlockResult]:
    """The blocks that print, by how many orders came up."""
    printed = [block for block in blocks if block.printed]
    return sorted(printed, key=lambda b: sum(s.distinct_orders or 0 for s in b.settings))[::-1]


def _order(blocks: Sequence[BlockResult]) -> Impact:
    """Orders vary by chance too. Only one that the baseline rules out is due to the setting."""
    beyond = [
        setting.in_flight
        for block in blocks
        for setting in block.sound
        if setting.in_flight and setting.in_flight > (block.sound[0].parallel_iterations or 1)
    ]
    if beyond:
        return Impact("yes", f"up to {max(beyond):,} iterations at once")
    counts = [{s.printing and s.printing.allowed_count for s in block.sound} for block in blocks]
    if any(len(found - {None}) > 1 for found in counts):
        return Impact("unclear", "possible, but not seen")
    if any(None in found for found in counts):
        return Impact("unclear", "not seen")
    single = all(found == {1} for found in counts)
    return Impact("no", "one order only" if single else "the same orders are possible")


def _time(blocks: Sequence[BlockResult]) -> Impact | None:
    if not (found := most_telling_speed(blocks)):
        return None
    effect, _, gain, _ = found[1]
    if effect == SettingEffect.NO_GAIN:
        gains = [estimate for block in blocks for estimate in block.gains.values()]
        if all(estimate.verdict == "same" for estimate in gains):
            return Impact("no", f"within {MARGIN - 1:.0%}")
        return Impact("no", "no faster")
    if effect == SettingEffect.UNCLEAR:
        return Impact("unclear", TOO_NOISY if gain.is_vague else "no clear gain")
    if effect == SettingEffect.SEEMS_TO_HELP:
        return Impact("unclear", "seems faster")
    if gain.is_slight:
        return Impact("slightly", verdict(gain))
    if gain.is_vague:
        return Impact("yes", gain.verdict)
    return Impact("yes", f"up to {times(max(gain.value, 1 / gain.value))} {gain.verdict}")


def _result(blocks: Sequence[BlockResult]) -> Impact | None:
    found = {setting.same_result for block in blocks for setting in block.sound}
    if False in found:
        return Impact("yes", "it differs")
    if None in found:
        return Impact("unclear", "it varies even at the lowest setting")
    return Impact("no", "same in these calls") if any(len(b.sound) > 1 for b in blocks) else None


def _arrivals(drained: Sequence[PipelineResult]) -> Impact:
    moves = [pipeline.max_displacement for pipeline in drained]
    if not (furthest := max(move or 0 for move in moves)):
        return Impact("unclear", "unknown") if None in moves else Impact("no", "in source order")
    return _fault(moves, f"samples move up to {counted(furthest, 'place')}")


def _deliveries(drained: Sequence[PipelineResult]) -> Impact:
    if any(apart := [pipeline.paired is False for pipeline in drained]):
        return _fault(apart, "labels come apart")
    if any(extra := [pipeline.duplicated or 0 for pipeline in drained]):
        return _fault(extra, f"{counted(max(extra), 'sample')} duplicated")
    if any(changed := [pipeline.changed or 0 for pipeline in drained]):
        return _fault(changed, "values vary")
    if any(lost := [pipeline.lost or 0 for pipeline in drained]):
        return _fault(lost, f"{counted(max(lost), 'sample')} lost")
    known = all(pipeline.lost == 0 and pipeline.duplicated == 0 for pipeline in drained)
    return Impact("no", "every sample arrives once") if known else Impact("unclear", "unknown")


def _fault(sizes: Sequence[int | None], detail: str) -> Impact:
    """A fault that every setting has is not the setting's doing."""
    return Impact("always" if all(sizes) else "yes", detail)
