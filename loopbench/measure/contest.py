"""The one rule for the best candidate, and for whether it is advised.

A search times all candidates beside the program as written. Its favourite is partly the luckiest,
so it is advised only if fresh processes then show it to be faster.
"""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from loopbench.measure.candidates import Candidate, Measurements
from loopbench.measure.stopping import CONFIRMING, Pairing, Rounds
from loopbench.protocol.jobs import Stage
from loopbench.stats.speedup import Estimate, Noise, speedup
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.thresholds import CLEAR_LOSS, FAR_BEHIND, LIKELY_LOSS, MARGIN, WORTH_A_LEVER

_MOST_FINALISTS = 2
_LOST_BELOW = {1: CLEAR_LOSS, 2: LIKELY_LOSS}  # by the rounds so far; after more it is the margin


@dataclass(frozen=True)
class Contender:
    """A candidate, with what it would cost the user to adopt it."""

    candidate: Candidate
    edits: int  # how many levers it changes
    inexact: bool = False  # it changes the result's rounding
    size: tuple[int, ...] = ()  # of equals, the smaller takes less memory and fewer threads
    may_win: bool = field(default=True, compare=False)  # otherwise it is timed only to be shown

    @property
    def cost(self) -> tuple[int, bool]:
        return self.edits, self.inexact


class Contest:
    def __init__(
        self, measurements: Measurements, written: Candidate, contenders: Iterable[Contender]
    ) -> None:
        self._measurements, self.written = measurements, written
        self.contenders = [
            contender for contender in contenders if not measurements.failure(contender.candidate)
        ]

    def _log_speedups(self, stage: Stage) -> dict[Contender, list[float]]:
        return {
            contender: self._measurements.log_speedups(contender.candidate, self.written, stage)
            for contender in self.contenders
        }

    @cached_property
    def _search_logs(self) -> dict[Contender, list[float]]:
        return self._log_speedups("search")

    @cached_property
    def searched(self) -> dict[Contender, Estimate]:
        """The speed-ups over the program as written, as the search saw them."""
        compared = sum(len(logs) > 1 for logs in self._search_logs.values())
        return {
            contender: speedup(logs, compared, self._noise_like(contender, leave_out=True))
            for contender, logs in self._search_logs.items()
            if logs
        }

    @cached_property
    def fresh(self) -> dict[Contender, Estimate]:
        """The same, from fresh processes alone. A few rounds can agree by luck, so an interval is
        never narrower than the noise that the search saw allows."""
        return {
            contender: speedup(logs, 1, self._noise_like(contender, leave_out=False))
            for contender, logs in self._log_speedups("confirm").items()
            if logs
        }

    def _noise_like(self, contender: Contender, leave_out: bool) -> Noise | None:
        """The search's noise, among the contenders that are paired as this one is: within a process
        with the program as written, or across two."""

        def shares_process(other: Contender) -> bool:
            return other.candidate.process == self.written.process

        alike = [
            logs
            for other, logs in self._search_logs.items()
            if len(logs) > 1
            and shares_process(other) == shares_process(contender)
            and not (leave_out and other == contender)
        ]
        freedom = sum(len(logs) - 1 for logs in alike)
        squares = sum(statistics.variance(logs) * (len(logs) - 1) for logs in alike)
        return Noise(squares / freedom, freedom) if freedom else None

    def head_to_head(self, first: Contender, second: Contender, stage: Stage) -> Estimate | None:
        logs = self._measurements.log_speedups(first.candidate, second.candidate, stage)
        return speedup(logs, 1) if logs else None

    @cached_property
    def gaining(self) -> dict[Contender, float]:
        """The search's speed-ups of the contenders that could be advised."""
        return {
            contender: gain.value
            for contender, gain in self.searched.items()
            if contender.may_win and gain.value >= MARGIN
        }

    def _best(self, gains: dict[Contender, float], stage: Stage) -> Contender | None:
        """The cheapest to adopt, of those that no other clearly beats."""

        def beats(first: Contender, second: Contender) -> bool:
            if gains[first] >= FAR_BEHIND * gains[second]:
                return True
            needed = WORTH_A_LEVER if first.cost > second.cost else MARGIN
            lead = self.head_to_head(first, second, stage)
            if not lead or not lead.least:  # a single round cannot earn a further edit
                return first.edits <= second.edits and gains[first] >= needed * gains[second]
            return lead.value >= needed and (lead.least > 1 or lead.verdict == "faster")

        def rank(contender: Contender) -> tuple[object, ...]:
            beaten = any(beats(other, contender) for other in gains)
            return beaten, contender.cost, contender.size, -gains[contender]

        return min(gains, key=rank, default=None)

    @cached_property
    def finalists(self) -> list[Contender]:
        """The search's favourite, then the one to fall back on."""
        return self.ranking[:_MOST_FINALISTS]

    @cached_property
    def ranking(self) -> list[Contender]:
        """All that gained in the search, each the best of those that are left."""
        gains, found = dict(self.gaining), list[Contender]()
        while favourite := self._best(gains, "search"):
            found.append(favourite)
            del gains[favourite]
        return found

    def is_confirmed(self, contender: Contender) -> bool:
        """Whether enough fresh processes have timed it for their figure to stand."""
        return contender in self.fresh and self.fresh[contender].processes >= FEWEST_PROCESSES

    @cached_property
    def winner(self) -> Contender | None:
        """None to leave the program as it is."""
        gains = {
            contender: gain.value
            for contender, gain in self.fresh.items()
            if contender.may_win and self.is_confirmed(contender) and gain.verdict == "faster"
        }
        return self._best(gains, "confirm")

    @property
    def unconfirmed(self) -> Contender | None:
        """The likely best of a run that searched for nothing, and ended with too few rounds."""
        gains = {
            contender: gain.value
            for contender, gain in self.fresh.items()
            if gain.is_gain and not self.is_confirmed(contender)
        }
        return None if self.searched else self._best(gains, "confirm")

    def searching(self, rounds: Rounds) -> Iterator[Pairing]:
        within_reach = max(self.gaining.values(), default=1.0) / FAR_BEHIND
        for contender in self.contenders:
            gain = self.searched.get(contender)
            least = _LOST_BELOW.get(gain.processes if gain else 0, MARGIN)
            yield Pairing(contender.candidate, self.written, gain, rounds, max(least, within_reach))

    def confirming(self, contender: Contender, companions: Sequence[Candidate] = ()) -> Pairing:
        return Pairing(
            contender.candidate,
            self.written,
            self.fresh.get(contender),
            CONFIRMING,
            lost_below=MARGIN,
            decides=True,
            companions=tuple(companions),
        )
