"""What the replays of one call say of each option of `tune`."""

import math
import statistics
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from loopbench.findings.words.cautions import delayed
from loopbench.measure.options import WRITTEN, OptionEvidence
from loopbench.protocol.evidence import Times, Tried
from loopbench.protocol.jobs import WRITTEN_ARM, Stage
from loopbench.protocol.levers import Levers
from loopbench.speed.explanation import Diagnosis, TimeBasis
from loopbench.speed.options import reasons, safety, words
from loopbench.speed.options.answer import Option, Verified, WrittenOption
from loopbench.speed.options.proposals import Proposer
from loopbench.speed.options.soundness import trains
from loopbench.speed.settings import OwnSettings
from loopbench.stats.timings import call_seconds, delayed_share, is_busy, other_cores
from loopbench.store.directory import Run

_NOTICEABLE_S = 0.02  # by which a first call is slower


class Screening:
    def __init__(self, run: Run, diagnosis: Diagnosis | None) -> None:
        self._evidence = evidence = OptionEvidence(run)
        self.standard, cores = evidence.standard, run.manifest.hardware["cores"]
        self.diagnosis = (
            diagnosis or Proposer(self.standard.survey, evidence.pools, cores).diagnosis
        )

    def winner(self, any_random: bool) -> Levers | None:
        evidence = self._evidence
        winner = evidence.contest_for(any_random).winner
        numbers = (
            n for n in evidence.sound if winner and evidence.candidate(n) == winner.candidate
        )
        return next(map(evidence.levers, numbers), None)

    @property
    def race(self) -> str | None:
        own = self.standard.own
        return words.race(own) if own and self.standard.races else None

    @cached_property
    def written(self) -> WrittenOption:
        """Its time is from beside the winner if there is one. Each option's time follows from this
        one and its speed-up, so that the figures agree."""
        evidence = self._evidence
        tried, pools = evidence.tried(WRITTEN), evidence.pools
        times = self._written_times("confirm" if evidence.contest.winner else None)
        seconds = tried.call_s if tried else None
        basis: TimeBasis = "seen" if tried else "nothing"
        if times:
            seconds = statistics.geometric_mean(call_seconds(found, WRITTEN_ARM) for found in times)
            basis = "timed"
        return WrittenOption(
            seconds,
            OwnSettings.of(self.standard.survey, pools.inter).parallel_iterations,
            pools.inter,
            pools.intra,
            basis,
            peak_bytes=tried.peak_bytes if tried else None,
            compile_seconds=_compile_s(tried),
            call_seconds=seconds,
        )

    def _written_times(self, stage: Stage | None = None) -> list[Times]:
        evidence = self._evidence
        processes = evidence.measurements.of(evidence.candidate(WRITTEN).process, stage)
        return [
            timed.result
            for timed in processes
            if timed.round >= 0 and WRITTEN_ARM in timed.arms and isinstance(timed.result, Times)
        ]

    @cached_property
    def rows(self) -> list[tuple[Levers, Option]]:
        return [(option.levers, self._row(n)) for n, option in self._evidence.options.items()]

    def named(self, levers: Levers) -> Option:
        survey = self.standard.survey
        is_eager = survey.mode == "eager"
        name = words.name(levers, is_eager, self._evidence.listed.rewrites)
        return Option(name, words.levers_json(levers, is_eager), "pending")

    def _row(self, number: int) -> Option:
        evidence, standard = self._evidence, self.standard
        option, row = evidence.options[number], self.named(evidence.levers(number))
        if option.skipped:
            reason = reasons.skipped(option.skipped, standard.survey, self.diagnosis)
            if option.lever:
                row = replace(row, name=words.UNTRIED[option.lever], levers={option.lever: None})
            return replace(row, status="skipped", reason=reason)
        if failure := evidence.failure(number):
            reason = reasons.failed(failure.error, option.levers, standard.hazards)
            return replace(row, status=failure.status, reason=reason)
        if not (tried := evidence.tried(number)):
            return row
        judged = evidence.sound[number]
        row = replace(
            row.with_change(option.change),
            reason=judged.reason,
            result=judged.result,
            same_result=judged.is_same,
            largest_gap=judged.gap.largest if judged.gap else 0.0,
            peak_bytes=tried.peak_bytes,
            compile_seconds=_compile_s(tried),
            unchecked_at=safety.unchecked_at(option.levers, standard.hazards),
            caveats=tuple(standard.caveats(option.levers)),
        )
        contest, contender = evidence.contest, evidence.contenders[number]
        confirmed = contest.is_confirmed(contender)
        if not (gain := contest.fresh[contender] if confirmed else contest.searched.get(contender)):
            return row
        written_s = self.written.seconds
        row = replace(row.with_gain(gain, written_s), confirmed=confirmed, call_speedup=gain.value)
        if judged.result in ("identical", "close", "random_streams"):
            verified = Verified(tried.calls, gain.value, self._pays_off_after(row), "replayed_call")
            row = replace(row, verified=verified)
        return row

    def _pays_off_after(self, row: Option) -> int | None:
        written = self.written
        if not (row.seconds and written.seconds and row.seconds < written.seconds):
            return None
        extra_s = (row.compile_seconds or 0.0) - (written.compile_seconds or 0.0)
        is_rebuilt = row.levers.keys() & {"xla", "vectorize"} and extra_s > _NOTICEABLE_S
        return math.ceil(extra_s / (written.seconds - row.seconds)) if is_rebuilt else 1

    def warnings(self) -> Iterator[str]:
        if gap := self.standard.unsteady:
            yield (
                f"Two runs of the program as written differ: {reasons.spoken_gap(gap)}. Seed its "
                "random numbers, or raise --rtol, so that each option's result can be compared "
                "with it."
            )
        if (tried := self._evidence.tried(WRITTEN)) and not tried.arrays:
            yield "The call returns nothing and has no variables, so there was nothing to compare."
        if tried and not tried.moved and trains(self.standard.survey):
            yield (
                "This training step left every weight as it was, as at a learning rate of 0. Its "
                "gradients were therefore not compared."
            )
        times = self._written_times()
        if share := delayed_share(times):
            yield delayed(share)
        if is_busy(loads := [found.load for found in times]):
            yield (
                f"Other processes used {other_cores(loads):.1f} cores during the timing, which "
                "favours options with fewer threads. Measure again on a quiet machine."
            )


def _compile_s(tried: Tried | None) -> float | None:
    return max(0.0, tried.first_s - tried.second_s) if tried and tried.second_s else None
