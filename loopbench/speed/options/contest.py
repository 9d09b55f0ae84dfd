"""What the jobs of a `tune` run say so far, and which options go on.

Each option has a trial, for its result and its memory. Then it is timed in rounds: a fresh process
for each option and one for the program as written, which all in that round are held against.
Every decision is made from the stored evidence alone, so a resumed run just goes on.
"""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Literal, NamedTuple

from loopbench.protocol.evidence import Failed, Message, Survey, Times, Tried
from loopbench.protocol.levers import Levers, Rewrite
from loopbench.races.verdicts import Check, read_check
from loopbench.speed.explanation import Cause
from loopbench.speed.options.proposals import Proposal, obstacle_to
from loopbench.speed.options.soundness import Judged, Standard
from loopbench.speed.tuning.measurements import CHECK_FILE
from loopbench.stats import speedup
from loopbench.stats.speedup import Estimate, Noise
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.store.directory import Run
from loopbench.thresholds import (
    CLEAR_LOSS,
    FAR_BEHIND,
    LIKELY_GAIN,
    LIKELY_LOSS,
    MARGIN,
    WORTH_A_LEVER,
)

FIELD_FILE, WIDE_CHECK_FILE = "options.json", "check-wide.json"
WRITTEN = 0  # its number; the options count from 1
AGAIN_JOB, ARM = "written-trial-again", "call"
ROUNDS_ALONE, SEARCH_ROUNDS = 2, 4  # before options are combined, and in all
MOST_CONFIRMING, MOST_FINALISTS = 10, 2
Stage = Literal["search", "confirm"]


class Field(Message):
    """The options of a run, and what planning them took the user's files or a model to know."""

    cause: Cause
    suggestion: str | None = None
    threads: int
    intra_threads: int
    options: list[Proposal]
    rewrites: list[Rewrite]  # all that the program's source allows
    finalists: list[int] = []


def trial_job(number: int) -> str:
    return f"{_called(number)}-trial"


def timing_job(stage: Stage, round_: int, number: int) -> str:
    return f"{stage}{round_}-{_called(number)}"


def _called(number: int) -> str:
    return f"option{number}" if number else "written"


class Pair(NamedTuple):
    """The seconds of a call, in two processes that ran one soon after the other."""

    written: float
    option: float

    @property
    def log_ratio(self) -> float:
        return math.log(self.written / self.option)


class Contest:
    """It is a snapshot: read a new one once further jobs have run."""

    def __init__(self, run: Run) -> None:
        self.run, self._finished = run, set(run.finished_jobs())
        self.field = run.read(FIELD_FILE, Field.model_validate)
        self.options = dict(enumerate(self.field.options, 1))
        survey = run.succeeded(run.manifest.experiments[0].blocks[0].survey, Survey)
        if not survey:
            raise run.damaged("the job that read the program's graph is missing")
        checks = (self._check(CHECK_FILE), self._check(WIDE_CHECK_FILE))
        self.standard = Standard(
            survey, self.field.threads, *checks, run.succeeded(AGAIN_JOB, Tried)
        )

    def _check(self, name: str) -> Check | None:
        return self.run.read(name, read_check) if (self.run.path / name).is_file() else None

    def tried(self, number: int) -> Tried | None:
        return self.run.succeeded(trial_job(number), Tried)

    def rounds(self, stage: Stage) -> int:
        """How many have been begun."""
        prefixes = {name.partition("-")[0] for name in self._finished}
        return next(n for n in itertools.count() if f"{stage}{n}" not in prefixes)

    def _timed(self, stage: Stage, number: int) -> list[Times | Failed | None]:
        names = (timing_job(stage, n, number) for n in range(self.rounds(stage)))
        return [self.run.result(name, Times) for name in names]

    def times(self, stage: Stage, number: int) -> list[Times]:
        return [one for one in self._timed(stage, number) if isinstance(one, Times)]

    def failure(self, number: int) -> Failed | None:
        timed = (*self._timed("search", number), *self._timed("confirm", number))
        results = (self.run.result(trial_job(number), Tried), *timed)
        return next((one for one in results if isinstance(one, Failed)), None)

    @property
    def is_slow(self) -> bool:
        """The search then holds every option against the one call of the program's trial."""
        return (written := self.tried(WRITTEN)) is not None and written.second_s is None

    def pairs(self, stage: Stage, number: int, against: int = WRITTEN) -> list[Pair]:
        written, tried = self.tried(WRITTEN), self.tried(number)
        if stage == "search" and against == WRITTEN and self.is_slow and written and tried:
            own = [*map(call_s, self.times(stage, number))] or [tried.call_s]
            return [Pair(written.first_s, seconds) for seconds in own]
        rounds = zip(self._timed(stage, against), self._timed(stage, number), strict=True)
        return [
            Pair(call_s(other), call_s(option))
            for other, option in rounds
            if isinstance(other, Times) and isinstance(option, Times)
        ]

    @cached_property
    def sound(self) -> dict[int, Judged]:
        """The judgement of each option that has had its trial and has not failed."""
        return {
            number: self.standard.judge(one.levers, tried)
            for number, one in self.options.items()
            if (tried := self.tried(number)) and not self.failure(number)
        }

    @cached_property
    def _search_logs(self) -> dict[int, list[float]]:
        return {n: [pair.log_ratio for pair in self.pairs("search", n)] for n in self.sound}

    @cached_property
    def searched(self) -> dict[int, Estimate]:
        logs = self._search_logs
        compared = sum(len(own) > 1 for own in logs.values())
        return {
            number: speedup.speedup(own, compared, _noise([logs[n] for n in logs if n != number]))
            for number, own in logs.items()
            if own
        }

    def confirmed(self, number: int) -> Estimate | None:
        """The search only lends its noise, lest a few rounds that agree by luck pass for sure."""
        logs = [pair.log_ratio for pair in self.pairs("confirm", number)]
        return speedup.speedup(logs, 1, _noise([*self._search_logs.values()])) if logs else None

    @property
    def gaining(self) -> dict[int, float]:
        """The speed-ups of the options that could be advised."""
        gains = ((n, one.value) for n, one in self.searched.items() if self.sound[n].is_same)
        return {number: gain for number, gain in gains if gain >= MARGIN}

    def due(self, rounds: int) -> list[int]:
        """The options that have been timed fewer times than this, and have not clearly lost."""
        lead = max(self.gaining.values(), default=1.0)

        def is_due(number: int) -> bool:
            if not (gain := self.searched.get(number)):
                return True
            least = {1: CLEAR_LOSS, 2: LIKELY_LOSS}.get(gain.processes, MARGIN)
            return gain.processes < rounds and gain.value >= max(least, lead / FAR_BEHIND)

        return list(filter(is_due, self.sound))

    def run_off(self) -> list[int]:
        """The combinations that may yet beat the fastest single option, with that option."""
        lead = max(self._single, key=self.gaining.__getitem__, default=None)
        tried = self.tried(lead) if lead else None
        if not (lead and tried and tried.second_s):  # a slow call is not worth it
            return []

        def is_open(number: int) -> bool:
            logs = [pair.log_ratio for pair in self.pairs("search", number, lead)]
            return len(logs) < ROUNDS_ALONE and sum(logs) >= math.log(CLEAR_LOSS)

        joined = (n for n in self.sound if self.options[n].combines and self.sound[n].is_same)
        return [lead, *found] if (found := list(filter(is_open, joined))) else []

    @property
    def _single(self) -> list[int]:
        return [number for number in self.gaining if not self.options[number].combines]

    def favourite(self) -> int | None:
        """Of those that have yet to be confirmed: the simplest that no other clearly beats."""
        gains = {n: gain for n, gain in self.gaining.items() if n not in self.field.finalists}

        def beats(one: int, other: int) -> bool:
            logs = [pair.log_ratio for pair in self.pairs("search", one, other)]
            if len(logs) < ROUNDS_ALONE or gains[one] >= FAR_BEHIND * gains[other]:
                needed = FAR_BEHIND if self.options[one].combines else WORTH_A_LEVER
                return gains[one] >= needed * gains[other]
            return min(logs) > 0 and statistics.fmean(logs) >= math.log(WORTH_A_LEVER)

        def rank(number: int) -> tuple[bool, int, bool, float]:
            beaten = any(beats(other, number) for other in gains)
            inexact = self.sound[number].result != "identical"
            return beaten, len(self.options[number].levers.names), inexact, -gains[number]

        return min(gains, key=rank, default=None)

    def needs_confirming(self, number: int, has_time: bool) -> bool:
        """While there is time it is the interval's width that ends this, since to stop at the
        first clear verdict would favour lucky ones. A large gain is followed up in any case."""
        gain = self.confirmed(number)
        if self.failure(number) or (gain and gain.processes >= MOST_CONFIRMING):
            return False
        if not gain or gain.processes < FEWEST_PROCESSES:
            return True
        if gain.verdict == "unclear" and gain.value >= LIKELY_GAIN:
            return True
        return has_time and gain.value >= MARGIN and not gain.is_settled

    @property
    def winner(self) -> int | None:
        for number in self.field.finalists:
            gain, judged = self.confirmed(number), self.sound.get(number)
            clear = gain and gain.processes >= FEWEST_PROCESSES and gain.verdict == "faster"
            if clear and judged and judged.is_same:
                return number
        return None

    def loops_alone(self) -> Iterator[Rewrite]:
        """XLA for the loops alone, once it has turned out not to suit the whole call."""
        whole = Levers(rewrite=Rewrite(jit_compile=True))
        for number in (n for n, one in self.options.items() if one.levers == whole):
            if not (number in self.sound and self.sound[number].is_same):
                alone = (one for one in self.field.rewrites if one.compiled)
                yield from (one for one in alone if not obstacle_to(one, self.standard.survey))

    def combinations(self) -> Iterator[Levers]:
        """The fastest option, with each other kind of lever that may add to it."""
        gains = self.gaining
        ranked = [self.options[n].levers for n in sorted(self._single, key=lambda n: -gains[n])]
        if not ranked:
            return
        lead, others = ranked[0], ranked[1:]
        if batched := next((one.rewrite.vectorized for one in ranked[:2] if _batches(one)), None):
            both = (r for r in self.field.rewrites if r.vectorized == batched and r.jit_compile)
            yield from (Levers(rewrite=one) for one in both)
        # A rewrite makes other ops, so what their threads did before it says little.
        if "xla" in lead.names or "vectorize" in lead.names:
            lone = (one.levers for one in self.field.options if not one.skipped)
            others = [one for one in lone if one.names == ["intra_threads"]][:1] + others
        taken = set(lead.names)
        for other in others:
            if _can_join(lead, other) and not taken & set(other.names):
                taken |= set(other.names)
                yield lead.joined(other)


def call_s(times: Times) -> float:
    return speedup.typical(times.nanoseconds[ARM]) / 1e9


def _batches(levers: Levers) -> bool:
    return bool(levers.rewrite.vectorized)


def _can_join(one: Levers, other: Levers) -> bool:
    """Each rewrite is a trace of its own, and its loops are not those that the settings name."""
    changing = [levers for levers in (one, other) if levers.windows or levers.rewrite != Rewrite()]
    return len(changing) < 2


def _noise(others: Sequence[Sequence[float]]) -> Noise | None:
    spreads = [(statistics.variance(logs), len(logs) - 1) for logs in others if len(logs) > 1]
    freedom = sum(count for _, count in spreads)
    return Noise(sum(v * count for v, count in spreads) / freedom, freedom) if freedom else None
