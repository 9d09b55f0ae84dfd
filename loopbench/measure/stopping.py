"""The one rule for when a comparison has been timed enough."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from loopbench.measure.candidates import Candidate
from loopbench.stats.speedup import Estimate
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.thresholds import LIKELY_GAIN, USABLE


class Rounds(NamedTuple):
    least: int  # are timed whatever the budget
    most: int


REPORTED = Rounds(FEWEST_PROCESSES, 24)  # for a figure that is shown with its interval
CONFIRMING = Rounds(FEWEST_PROCESSES, 10)


@dataclass(frozen=True)
class Pairing:
    """A candidate that is to be held against a baseline, and what is known of that so far."""

    candidate: Candidate
    baseline: Candidate
    gain: Estimate | None
    rounds: Rounds = REPORTED
    lost_below: float = 0.0  # under this speed-up the candidate can no longer be the best
    decides: bool = False  # whether the candidate is advised
    companions: tuple[Candidate, ...] = ()  # are timed in each of its rounds too

    @property
    def is_lost(self) -> bool:
        return self.gain is not None and self.gain.value < self.lost_below


@dataclass
class Budget:
    """The seconds that are left for timing processes."""

    usual_s: float
    most_s: float = 0.0  # may be used instead, while an interval is too wide to be of any use

    def spend(self, seconds: float) -> None:
        self.usual_s -= seconds
        self.most_s -= seconds


def seconds_allowed(pairing: Pairing, budget: Budget) -> float:
    """How long a further round for this pairing may take. It is 0 or less if none is due.

    The width of the interval ends the timing, not its verdict. Stopping at the first clear verdict
    would favour the lucky ones.
    """
    gain, rounds = pairing.gain, pairing.rounds
    if not gain or gain.processes < rounds.least:
        return math.inf
    settled = gain.processes >= FEWEST_PROCESSES and gain.is_settled
    if gain.processes >= rounds.most or pairing.is_lost:
        return 0.0
    if pairing.decides and gain.verdict == "unclear" and gain.value >= LIKELY_GAIN:
        return math.inf  # the user would lose a large gain to a small budget
    if settled:
        return 0.0
    return max(budget.usual_s, budget.most_s) if gain.reach > USABLE else budget.usual_s
