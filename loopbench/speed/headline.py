"""Whether the setting helps, taking all the settings that were timed together."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from loopbench.stats.speedup import Estimate
from loopbench.thresholds import MARGIN


class Headline(NamedTuple):
    answer: Literal[
        "helps", "seems to help", "slows the loop", "does not help", "shows no clear gain"
    ]
    window: int  # the setting that shows it best
    gain: Estimate
    slower: int | None = None  # where it helps: the first wider setting that is slower than none


def headline(gains: Mapping[int, Estimate]) -> Headline | None:
    """Takes the speed-up of each setting but the baseline. One that gains is enough for "helps",
    whatever the others do, since a user can pick that one."""
    ranked = sorted(gains, key=lambda window: gains[window].value)
    if not ranked:
        return None
    slower = [window for window in ranked if gains[window].verdict == "slower"]
    clear = [window for window in ranked if gains[window].verdict == "faster"]
    if gaining := clear or [window for window in ranked if gains[window].is_gain]:
        best = min(p for p in gaining if gains[p].value * MARGIN >= gains[gaining[-1]].value)
        wider = min((window for window in slower if window > best), default=None)
        return Headline("helps" if clear else "seems to help", best, gains[best], wider)
    if slower:
        return Headline("slows the loop", slower[0], gains[slower[0]])
    open_ones = [window for window in ranked if (gains[window].high or math.inf) > MARGIN]
    best = (open_ones or ranked)[-1]
    return Headline("shows no clear gain" if open_ones else "does not help", best, gains[best])
