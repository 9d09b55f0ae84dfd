"""Why what was timed does not confirm a headline about speed."""

from enum import Enum, auto

from loopbench.findings.results import BlockResult
from loopbench.protocol.evidence import Control, GraphRun
from loopbench.speed.headline import Headline, SettingEffect
from loopbench.thresholds import COPY_SLACK_S, COPY_TOLERANCE


class SpeedDoubt(Enum):
    UNFAITHFUL_COPY = auto()
    WITHIN_NOISE = auto()  # two timings of the baseline differed as much
    BUSY_MACHINE = auto()
    SHORTENED = auto()


def speed_doubt(block: BlockResult, found: Headline) -> SpeedDoubt | None:
    """The gravest one. A headline that is unclear claims nothing, so there is nothing to doubt."""
    if found.effect in (SettingEffect.UNCLEAR, SettingEffect.SEEMS_TO_HELP):
        return None
    run = block.survey and block.survey.execution
    copy = run.control if isinstance(run, GraphRun) else None
    if copy and (copy.same_result is False or takes_another_time(copy)):
        return SpeedDoubt.UNFAITHFUL_COPY
    noise = block.control
    is_noisy = noise and noise.verdict in ("faster", "slower")
    if noise and is_noisy and _size(found.gain.value) <= _size(noise.value) * noise.reach:
        return SpeedDoubt.WITHIN_NOISE
    # Other processes hide gains. They do not make one.
    if block.timings.busy and found.effect != SettingEffect.HELPS:
        return SpeedDoubt.BUSY_MACHINE
    return SpeedDoubt.SHORTENED if block.timings.shortened else None


def takes_another_time(copy: Control) -> bool:
    quick, slow = sorted((copy.copy_s, copy.untouched_s))
    return slow > COPY_TOLERANCE * quick + COPY_SLACK_S


def _size(ratio: float) -> float:
    return max(ratio, 1 / ratio)
