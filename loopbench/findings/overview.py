"""An experiment at a glance: does the setting change the order, the time, the result?"""

from collections.abc import Sequence

from loopbench.findings.results import BlockResult, ExperimentResult, Impact, Overview
from loopbench.findings.speed_doubts import speed_doubt
from loopbench.graph.reach import reach
from loopbench.pipelines.result import PipelineResult
from loopbench.speed.headline import Headline, SettingEffect, headline
from loopbench.thresholds import MARGIN
from loopbench.wording import TOO_NOISY, count_range, counted, times, verdict

_LOSSES = (SettingEffect.SLOWS, SettingEffect.SLOWS_A_LITTLE)
_IGNORED = Impact("no", "the setting is ignored")
_ONE_SETTING = Impact("uncompared", "only one setting ran")
_UNKNOWN = Impact("unclear", "samples could not be followed")


def overview(result: ExperimentResult) -> Overview:
    if drained := [pipeline for _, pipeline in result.pipelines]:
        if len(drained) == 1:
            return Overview(_ONE_SETTING, _ONE_SETTING, _ONE_SETTING)
        untimed = Impact("uncompared", "a pipeline's rate has no interval")
        return Overview(_arrivals(drained), untimed, _deliveries(drained))
    if not (blocks := result.loop_blocks):
        return Overview()
    if all(map(ignores_setting, blocks)):
        return Overview(_IGNORED, _IGNORED, _result(blocks))
    if not (swept := [block for block in blocks if len(block.sound) > 1]):
        return Overview(_ONE_SETTING, _ONE_SETTING, _result(blocks))
    return Overview(_order(swept), _time(swept) or _untimed(result), _result(blocks))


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
        return Impact("unclear", "no change was seen")
    single = all(found == {1} for found in counts)
    return Impact("no", "one order only" if single else "the same orders are possible")


def _time(blocks: Sequence[BlockResult]) -> Impact | None:
    if not (found := most_telling_speed(blocks)):
        return None
    impact = _speed(blocks, found[1])
    if speed_doubt(*found):
        return Impact("unclear", f"{impact.detail}, not confirmed")
    return impact


def _speed(blocks: Sequence[BlockResult], found: Headline) -> Impact:
    """A figure comes with its setting, so that it is the headline's and the table's own."""
    effect, setting, gain, _ = found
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
        return Impact("slightly", f"{verdict(gain)} at {setting}")
    if gain.is_vague:
        return Impact("yes", gain.verdict)
    if gain.verdict == "slower":
        return Impact("yes", f"slower ({times(gain.value)}) at {setting}")
    return Impact("yes", f"{times(gain.value)} faster at {setting}")


def _untimed(result: ExperimentResult) -> Impact:
    if result.experiment.budget == 0:
        return Impact("uncompared", "the budget for timing is 0")
    if any(block.timings.failures for block in result.blocks):
        return Impact("uncompared", "the timing failed")
    return Impact("uncompared", "it has not been timed")


def _result(blocks: Sequence[BlockResult]) -> Impact:
    found = {setting.same_result for block in blocks for setting in block.sound}
    if False in found:
        return Impact("yes", "it differs")
    if None in found:
        return Impact("unclear", "it varies even at the lowest setting")
    is_swept = any(len(block.sound) > 1 for block in blocks)
    return Impact("no", "same in these calls") if is_swept else _ONE_SETTING


def _arrivals(drained: Sequence[PipelineResult]) -> Impact:
    """It counts settings. How far samples move belongs to a setting, and the headline names one."""
    moves = [pipeline.max_displacement for pipeline in drained]
    if not (moved := sum(map(bool, moves))):
        return _UNKNOWN if None in moves else Impact("no", "in source order")
    where = f"reordered in {moved:,} of {len(moves):,} settings"
    if 0 in moves:
        return Impact("yes", where)
    # Orders that vary by chance would differ between two equal settings too.
    if None in moves or not all(pipeline.repeatable for pipeline in drained):
        return Impact("unclear", where)
    if len({pipeline.arrivals for pipeline in drained}) > 1:
        return Impact("yes", "samples move in other ways")
    return Impact("always", "samples move alike at every setting")


def _deliveries(drained: Sequence[PipelineResult]) -> Impact:
    """A fault that comes and goes with the setting, or else the gravest."""
    lost = [pipeline.lost for pipeline in drained]
    apart = [None if pipeline.paired is None else not pipeline.paired for pipeline in drained]
    faults: list[tuple[Sequence[int | None], str]] = [
        ([pipeline.leaked for pipeline in drained], "held-out samples leak"),
        (apart, "labels come apart"),
        ([pipeline.duplicated for pipeline in drained], "samples are duplicated"),
        ([pipeline.changed for pipeline in drained], "values vary"),
    ]
    found = [_fault(sizes, what) for sizes, what in faults if any(sizes)]
    if sizes := set(filter(None, lost)):
        what = counted(1, "sample") if sizes == {1} else f"{count_range(sizes)} samples"
        # The size of a dropped batch is no matter of chance.
        differs = len(sizes) > 1 and all(p.loss.dropped for p in drained if p.loss)
        found.append(Impact("yes", f"{what} lost") if differs else _fault(lost, f"{what} lost"))
    if found:
        return next((impact for impact in found if impact.answer == "yes"), found[0])
    known = all(pipeline.lost == 0 and pipeline.duplicated == 0 for pipeline in drained)
    return Impact("no", "every sample arrives once") if known else _UNKNOWN


def _fault(sizes: Sequence[int | None], what: str) -> Impact:
    """A fault that every setting has is not the setting's doing."""
    if all(sizes):
        return Impact("always", f"{what} at every setting")
    where = f"{what} in {sum(map(bool, sizes)):,} of {len(sizes):,} settings"
    return Impact("yes" if 0 in sizes else "unclear", where)
