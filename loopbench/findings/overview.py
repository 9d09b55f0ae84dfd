"""An experiment at a glance: does the setting change the order, the time, the result?"""

from collections.abc import Sequence

from loopbench.findings.results import BlockResult, ExperimentResult, Influence, Overview
from loopbench.graph.reach import reach
from loopbench.pipelines.result import PipelineResult
from loopbench.speed.headline import Answer, Headline, headline
from loopbench.thresholds import MARGIN
from loopbench.wording import TOO_NOISY, counted, times, verdict

_MOST_TELLING_FIRST: tuple[Answer, ...] = (
    *("helps", "seems to help", "helps a little", "slows the loop", "slows the loop a little"),
    *("shows no clear gain", "does not help"),
)
_IGNORED = Influence("no", "the setting is ignored")


def overview(result: ExperimentResult) -> Overview:
    if drained := [setting.pipeline for setting in result.settings if setting.pipeline]:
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
        answer, _, gain, _ = pair[1]
        size = 1 / gain.value if answer.startswith("slows") else gain.value
        return _MOST_TELLING_FIRST.index(answer), gain.is_vague, -size

    reached = (block for block in blocks if not ignores_setting(block))
    found = [(block, one) for block in reached if (one := headline(block.gains))]
    return min(found, key=rank, default=None)


def _order(blocks: Sequence[BlockResult]) -> Influence:
    """Orders vary by chance too. Only one that the baseline's window rules out is the setting's."""
    beyond = [
        setting.in_flight
        for block in blocks
        for setting in block.sound
        if setting.in_flight and setting.in_flight > (block.sound[0].parallel_iterations or 1)
    ]
    if beyond:
        return Influence("yes", f"up to {max(beyond):,} iterations at once")
    counts = [{s.printing and s.printing.allowed_count for s in block.sound} for block in blocks]
    if any(len(found - {None}) > 1 for found in counts):
        return Influence("unclear", "possible, but not seen")
    if any(None in found for found in counts):
        return Influence("unclear", "not seen")
    single = all(found == {1} for found in counts)
    return Influence("no", "one order only" if single else "the same orders are possible")


def _time(blocks: Sequence[BlockResult]) -> Influence | None:
    if not (found := most_telling_speed(blocks)):
        return None
    answer, _, gain, _ = found[1]
    if answer == "does not help":
        gains = [one for block in blocks for one in block.gains.values()]
        if all(one.verdict == "same" for one in gains):
            return Influence("no", f"within {MARGIN - 1:.0%}")
        return Influence("no", "no faster")
    if answer == "shows no clear gain":
        return Influence("unclear", TOO_NOISY if gain.is_vague else "no clear gain")
    if answer == "seems to help":
        return Influence("unclear", "seems faster")
    if gain.is_slight:
        return Influence("slightly", verdict(gain))
    if gain.is_vague:
        return Influence("yes", gain.verdict)
    return Influence("yes", f"up to {times(max(gain.value, 1 / gain.value))} {gain.verdict}")


def _result(blocks: Sequence[BlockResult]) -> Influence | None:
    found = {setting.same_result for block in blocks for setting in block.sound}
    if False in found:
        return Influence("yes", "it differs")
    if None in found:
        return Influence("unclear", "it varies even at the lowest setting")
    return Influence("no", "same in these calls") if any(len(b.sound) > 1 for b in blocks) else None


def _arrivals(drained: Sequence[PipelineResult]) -> Influence:
    moves = [one.max_displacement for one in drained]
    if not (furthest := max(move or 0 for move in moves)):
        return (
            Influence("unclear", "unknown") if None in moves else Influence("no", "in source order")
        )
    return _fault(moves, f"samples move up to {counted(furthest, 'place')}")


def _deliveries(drained: Sequence[PipelineResult]) -> Influence:
    if any(apart := [one.paired is False for one in drained]):
        return _fault(apart, "labels come apart")
    if any(extra := [one.duplicated or 0 for one in drained]):
        return _fault(extra, f"{counted(max(extra), 'sample')} duplicated")
    if any(changed := [one.changed or 0 for one in drained]):
        return _fault(changed, "values vary")
    if any(lost := [one.lost or 0 for one in drained]):
        return _fault(lost, f"{counted(max(lost), 'sample')} lost")
    known = all(one.lost == 0 and one.duplicated == 0 for one in drained)
    return (
        Influence("no", "every sample arrives once") if known else Influence("unclear", "unknown")
    )


def _fault(sizes: Sequence[int | None], detail: str) -> Influence:
    """A fault that every setting has is not the setting's doing."""
    return Influence("always" if all(sizes) else "yes", detail)
