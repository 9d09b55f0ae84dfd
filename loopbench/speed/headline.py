"""Whether the setting helps, taking all the settings that were timed together."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from loopbench.stats.speedup import Estimate
from loopbench.thresholds import MARGIN

Answer = Literal[
    "helps",
    "seems to help",
    "helps a little",
    "slows the loop",
    "slows the loop a little",
    "does not help",
    "shows no clear gain",
]


class Headline(NamedTuple):
    answer: Answer
    window: int  # the setting that shows it best
    gain: Estimate
    slower: int | None = None  # where it helps: the first wider setting that is slower than none


def headline(gains: Mapping[int, Estimate]) -> Headline | None:
    """Takes the speed-up of each setting but the baseline. One that gains is enough for "helps",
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
        answer: Answer = "helps" if clear else "seems to help" if likely else "helps a little"
        return Headline(answer, best, gains[best], wider)
    if slower:
        return Headline("slows the loop", slower[0], gains[slower[0]])
    if open_ones := [setting for setting in ranked if (gains[setting].high or math.inf) > MARGIN]:
        return Headline("shows no clear gain", open_ones[-1], gains[open_ones[-1]])
    if slight:
        return Headline("slows the loop a little", slight[0], gains[slight[0]])
    return Headline("does not help", ranked[-1], gains[ranked[-1]])
