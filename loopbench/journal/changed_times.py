"""What changed in the time of a script, by the journals of two runs that were timed apart."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from loopbench.journal.account import Account, account_of
from loopbench.journal.costs import RunCosts, total_s
from loopbench.protocol.journal import Journal, PartKind
from loopbench.stats.speedup import Estimate, Verdict, speedup_of_single_runs, with_drift
from loopbench.stats.timings import crowding
from loopbench.thresholds import SETUP_STALL_S, STALL_S

Span = Literal["step", "run", "all"]


@dataclass(frozen=True)
class TimedRun:
    journal: Journal

    @cached_property
    def _costs(self) -> RunCosts:
        return RunCosts(self.journal)

    @cached_property
    def account(self) -> Account:
        return account_of(self._costs)

    @property
    def steps(self) -> int | None:
        return self.account.step.count if self.account.step else None

    @property
    def work_s(self) -> float:
        return self._costs.work_s

    @cached_property
    def loaded_s(self) -> float:
        """All but its imports, which take as long as the disk's cache lets them."""
        imports = (
            cost for cost in self._costs.of("setup") if cost.sample and cost.sample.kind == "setup"
        )
        return self.account.seconds - total_s(list(imports))

    def spent(self, in_step: bool) -> dict[PartKind, float]:
        """The seconds of each kind but set-up, in a step or in the whole run."""
        parts = (part for part in self.account.parts if part.kind != "setup")
        return {part.kind: part.step_seconds if in_step else part.seconds for part in parts}

    @property
    def traces(self) -> int:
        """Those of functions, and the times that a Session was given new ops."""
        return sum(activity.count for activity in self.journal.activities if activity.traces)

    @property
    def compilations(self) -> int:
        return self.journal.count_of("compiling")

    @property
    def crowding(self) -> float:
        return crowding([self.journal.load] if self.journal.load else [])


@dataclass(frozen=True)
class ChangedTimes:
    before: TimedRun
    after: TimedRun

    @cached_property
    def of_work(self) -> Estimate | None:
        """The speed-up of the run after its set-up. It is a bound if the longer run was stopped,
        and None if the shorter did not come to its end."""
        shorter, longer = sorted((self.before, self.after), key=lambda run: run.work_s)
        if not (shorter.journal.is_whole and shorter.work_s > 0) or longer.journal.failure:
            return None
        return self._speedup(self.before.work_s, self.after.work_s, (STALL_S,) * 2)

    @cached_property
    def of_loaded(self) -> Estimate | None:
        """The same with the script's own set-up, such as loading its data."""
        if not self.of_work:
            return None
        return self._speedup(self.before.loaded_s, self.after.loaded_s, (SETUP_STALL_S,) * 2)

    @cached_property
    def of_step(self) -> Estimate | None:
        """None if an edit has changed how many steps there are, and so what a step is."""
        old, new = self.before.account.step, self.after.account.step
        if not (old and new):
            return None
        fewer = self.before if old.count < new.count else self.after
        if old.count != new.count and fewer.journal.is_whole:
            return None
        return self._speedup(
            old.seconds, new.seconds, (STALL_S / (old.count - 1), STALL_S / (new.count - 1))
        )

    def _speedup(self, before_s: float, after_s: float, stalls: tuple[float, float]) -> Estimate:
        gain = speedup_of_single_runs(before_s, after_s, stalls)
        return with_drift(gain, (self.before.crowding, self.after.crowding))

    @property
    def _gains(self) -> dict[Span, Estimate]:
        gains: dict[Span, Estimate | None]
        gains = {"step": self.of_step, "run": self.of_work, "all": self.of_loaded}
        return {span: gain for span, gain in gains.items() if gain}

    @property
    def deciding_span(self) -> Span | None:
        """A loss counts before a gain, and the step before the whole run."""
        ranks: list[Verdict] = ["slower", "faster", "same", "unclear"]
        gains = self._gains
        return min(gains, key=lambda span: ranks.index(gains[span].verdict), default=None)

    @property
    def deciding(self) -> Estimate | None:
        return self._gains[span] if (span := self.deciding_span) else None
