"""What `explain` recommends: the program as written, unless a setting wins the contest against it
or a race calls for 1."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from loopbench.measure.candidates import Candidate, Measurements, ProcessLevers
from loopbench.measure.contest import Contender, Contest
from loopbench.protocol.jobs import CONTROL
from loopbench.races.answer import Check
from loopbench.speed.explanation import RaceCure, Recommendation
from loopbench.speed.predict.prediction import Model
from loopbench.speed.settings import OwnSettings, PoolTimes, predicted_best
from loopbench.stats.speedup import speedup
from loopbench.targets.grid import Block
from loopbench.thresholds import AS_GOOD, LIKELY_GAIN, MARGIN


def cure_of(check: Check | None, differing: bool) -> RaceCure | None:
    """None if there is no race. `differing` says that some setting's result differs from a steady
    one at 1."""
    races = check.races if check else ()
    if any(race.also_at_one for race in races):
        return "also_at_one"
    return "cured_by_one" if races or differing else None


def contest_among(
    now: Measurements, candidates: Iterable[Candidate], own: OwnSettings
) -> Contest | None:
    """Each setting that holds for all loops contends. None if the program as written is not among
    the candidates."""
    candidates = [candidate for candidate in candidates if candidate.name != CONTROL]
    beside = [candidate for candidate in candidates if candidate.process.threads == own.threads]
    arm = own.arm_among([candidate.parallel_iterations for candidate in beside])
    written = next((c for c in beside if c.parallel_iterations == arm), None)
    contenders = []
    for candidate in candidates:
        setting, threads = candidate.parallel_iterations, candidate.process.threads
        if isinstance(setting, int) and candidate != written:
            edits = (setting != own.parallel_iterations) + (threads != own.threads)
            contenders.append(Contender(candidate, edits, size=(setting, threads)))
    return Contest(now, written, contenders) if written else None


class SweepTimes:
    """What the timing of an `explain` run says."""

    def __init__(self, now: Measurements, block: Block, own: OwnSettings) -> None:
        self._now, self._block, self._own = now, block, own
        self.sweep = self.pool(block.threads)
        # Only a candidate that has a time can be shown or advised.
        timed = (c for c in now.candidates() if c.name in now.timings(c.process).arms)
        self.contest = contest_among(now, timed, own)

    def pool(self, threads: int) -> PoolTimes:
        return PoolTimes(threads, self._now.timings(ProcessLevers.of(self._block, threads)))

    @cached_property
    def pools(self) -> list[PoolTimes]:
        counts = {timed.levers.threads for timed in self._now.processes}
        return [self.pool(threads) for threads in sorted(counts)]

    @property
    def written(self) -> Candidate | None:
        return self.contest.written if self.contest else None

    def seconds(self, candidate: Candidate) -> float:
        return self.pool(candidate.process.threads).seconds(candidate.parallel_iterations)

    def recommendation(self, race: RaceCure | None) -> Recommendation | None:
        """None if the program as written was not timed."""
        if not (contest := self.contest):
            return None
        if race == "cured_by_one" and self._own.parallel_iterations != 1:
            timed = 1 in self.pool(self._own.threads).timings.settings
            return self._of(Candidate.at(contest.written.process, 1), True) if timed else None
        if contest.winner and not race:
            return self._of(contest.winner.candidate, True)
        if contest.unconfirmed and not race:
            return self._of(contest.unconfirmed.candidate, False)
        # A large gain that was not confirmed leaves the question open. So does a process that
        # failed, and so do vague times.
        gains = (contest.searched or contest.fresh).values()
        failed = any(pool.timings.failures for pool in self.pools)
        is_open = not race and (failed or any(gain.value >= LIKELY_GAIN for gain in gains))
        pools = (self.sweep, self.pool(self._own.threads))
        vague = any(gain.is_vague for pool in pools for gain in pool.gains.values())
        return self._of(contest.written, not is_open and not vague)

    def favourite(self) -> Recommendation | None:
        """The search's, if it is likely to gain. Beside a race, no fresh process times it."""
        if not (contest := self.contest):
            return None
        likely = (finalist for finalist in contest.finalists if contest.searched[finalist].is_gain)
        best = contest.winner or next(likely, None)
        return self._of(best.candidate, False) if best else None

    def _of(self, chosen: Candidate, confirmed: bool) -> Recommendation:
        assert self.written
        arm, pool = chosen.parallel_iterations, self.pool(chosen.process.threads)
        over_one = pool.speedup(arm)
        return Recommendation(
            arm if isinstance(arm, int) else max(self._own.values, default=1),
            pool.threads,
            self.seconds(chosen),
            over_one.value if over_one else None,
            confirmed,
            over_written=self.seconds(self.written) / self.seconds(chosen),
            as_written=chosen == self.written,
            vague=bool(over_one and over_one.is_vague),
        )

    def confirmed_for_each_loop(self, parallel_iterations: int, threads: int) -> dict[str, int]:
        """The settings for single loops, if fresh processes found that they lose nothing against
        this setting for all."""
        process = ProcessLevers.of(self._block, threads)
        for_all = Candidate.at(process, parallel_iterations)
        for candidate in self._now.candidates():
            each = candidate.parallel_iterations
            if candidate.process != process or isinstance(each, int) or not each:
                continue
            logs = self._now.log_speedups(for_all, candidate, "confirm")
            fits = max(each.values()) <= parallel_iterations
            if logs and fits and speedup(logs, 1).value <= MARGIN:
                return each
        return {}


def recommend_untimed(
    model: Model | None,
    own: OwnSettings,
    race: RaceCure | None,
    settings: Sequence[int],
    pools: Sequence[int] | None,
) -> Recommendation:
    """From the prediction alone, among these settings, and these pools if any are given."""

    def gain(setting: int, threads: int) -> float | None:
        if not model:
            return None
        return model.seconds({}, own.threads) / model.seconds(model.at(setting), threads)

    if race == "cured_by_one" and own.values - {1}:
        return Recommendation(1, own.threads, over_written=gain(1, own.threads))
    if model and model.swept and not race:
        setting, threads = predicted_best(model, settings, pools)
        threads = threads if pools else max(threads, own.threads)
        best_s = model.seconds(model.at(setting), threads)
        if own.parallel_iterations and model.seconds({}, threads) <= AS_GOOD * best_s:
            setting = own.parallel_iterations
        if (predicted := gain(setting, threads) or 1.0) >= LIKELY_GAIN:
            return Recommendation(setting, threads, over_written=predicted)
    widest = max(own.values, default=1)
    return Recommendation(widest, own.threads, over_written=1.0, as_written=True)
