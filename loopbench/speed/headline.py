"""Whether the setting helps, taking all the settings that were timed together."""

import math
from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from loopbench.stats.speedup import Estimate
from loopbench.thresholds import MARGIN


class SettingEffect(Enum):
    """From the most telling down."""

    HELPS = auto()
    SEEMS_TO_HELP = auto()
    HELPS_A_LITTLE = auto()
    SLOWS = auto()
    SLOWS_A_LITTLE = auto()
    UNCLEAR = auto()
    NO_GAIN = auto()


class Headline(NamedTuple):
    effect: SettingEffect
    parallel_iterations: int  # the setting that shows it best
    gain: Estimate
    slower: int | None = None  # where it helps: the first wider setting that is slower than none


def headline(gains: Mapping[int, Estimate]) -> Headline | None:
    """Takes the speed-up of each setting but the baseline. One that gains is enough to help,
    whatever the others do, since a user can pick that one."""
    ranked = sorted(gains, key=lambda setting: gains[setting].value)
    if not ranked:
        return None
    slower = [setting for setting in ranked if gains[setting].verdict == "slower"]
    clear = [setting for setting in ranked if gains[setting].verdict == "faster"]
    slight = [setting for setting in ranked if gains[setting].is_slight]
    likely = [setting for setting in ranked if gains[setting].is_gain and setting not in slight]
    slight = [setting for setting in slight if gains[setting].excludes_one]
    if gaining := clear or likely or [setting for setting in slight if gains[setting].value > 1]:
        best = min(p for p in gaining if gains[p].value * MARGIN >= gains[gaining[-1]].value)
        wider = min((setting for setting in slower if setting > best), default=None)
        effect = SettingEffect.HELPS
        if not clear:
            effect = SettingEffect.SEEMS_TO_HELP if likely else SettingEffect.HELPS_A_LITTLE
        return Headline(effect, best, gains[best], wider)
    if slower:
        return Headline(SettingEffect.SLOWS, slower[0], gains[slower[0]])
    if open_ones := [setting for setting in ranked if (gains[setting].high or math.inf) > MARGIN]:
        return Headline(SettingEffect.UNCLEAR, open_ones[-1], gains[open_ones[-1]])
    if slight:
        return Headline(SettingEffect.SLOWS_A_LITTLE, slight[0], gains[slight[0]])
    return Headline(SettingEffect.NO_GAIN, ranked[-1], gains[ranked[-1]])
