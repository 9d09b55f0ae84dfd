"""What `tune` times: its options, and what their jobs say so far.

Each option first has a trial, for its result and its memory. Those that run are then candidates.
"""

from collections.abc import Iterator
from functools import cached_property

from loopbench.measure.candidates import (
    Candidate,
    Measurements,
    ProcessLevers,
    TimedProcess,
    timed_processes,
)
from loopbench.measure.contest import Contender, Contest
from loopbench.measure.stopping import Pairing, Rounds
from loopbench.protocol.evidence import Failed, Load, Message, Survey, Times, Tried
from loopbench.protocol.files import CHECK_FILE, OPTIONS_FILE, WIDE_CHECK_FILE
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.levers import Levers, Rewrite, edit_size
from loopbench.protocol.pools import own_pools
from loopbench.races.answer import read_check
from loopbench.speed.options.proposals import Proposal, obstacle_to
from loopbench.speed.options.soundness import Judged, Standard
from loopbench.store.directory import Run
from loopbench.thresholds import CLEAR_LOSS

WRITTEN = 0  # its number; the options count from 1
AGAIN_JOB = "written-trial-again"
ALONE, SEARCH = Rounds(1, 2), Rounds(1, 4)  # before options are combined, and in all
_TRIAL_ROUND = -1


class OptionList(Message):
    """The options of a run. Planning them takes the user's files, so they are stored."""

    options: list[Proposal]
    rewrites: list[Rewrite]  # all that the program's source allows
    hazards: list[Hazard] = []  # of the program's other calls


def option_name(number: int) -> str:
    return f"option{number}" if number else "written"


def trial_job(number: int) -> str:
    return f"{option_name(number)}-trial"


class OptionEvidence:
    """It is a snapshot: read a new one once further jobs have run."""

    def __init__(self, run: Run) -> None:
        self.run, self._block = run, run.manifest.experiments[0].blocks[0]
        self.listed = run.read(OPTIONS_FILE, OptionList.model_validate)
        self.options = dict(enumerate(self.listed.options, 1))
        if not (survey := run.succeeded(self._block.survey, Survey)):
            raise run.damaged("the job that read the program's graph is missing")
        self.pools = own_pools(self._block.call, survey, run.manifest.hardware["cores"])
        own, wide = (run.read_if_there(name, read_check) for name in (CHECK_FILE, WIDE_CHECK_FILE))
        # An eager function has no graph of its own, so those of its options stand for it.
        traced = (t for n, t in self.trials.items() if not self.levers(n).rewrite.lines)
        hazards = [*self.listed.hazards, *(hazard for tried in traced for hazard in tried.hazards)]
        again = run.succeeded(AGAIN_JOB, Tried)
        self.standard = Standard(survey, self.pools.inter, own, wide, again, hazards)
        self._any_random = bool(run.manifest.tuning and run.manifest.tuning.any_random)

    def levers(self, number: int) -> Levers:
        return self.options[number].levers if number else Levers()

    def candidate(self, number: int) -> Candidate:
        levers = self.levers(number)
        threads = levers.threads or self.pools.inter
        process = ProcessLevers(self._block.name, threads, levers.intra_threads, levers.rewrite)
        return Candidate.at(process, levers.parallel_iterations)

    def tried(self, number: int) -> Tried | None:
        return self.run.succeeded(trial_job(number), Tried)

    @cached_property
    def trials(self) -> dict[int, Tried]:
        """Those that succeeded, with that of the program as written."""
        return {n: tried for n in (WRITTEN, *self.options) if (tried := self.tried(n))}

    @cached_property
    def measurements(self) -> Measurements:
        processes = list(timed_processes(self.run))
        if WRITTEN in self.trials and self.trials[WRITTEN].second_s is None:
            processes += map(self._trial_as_timing, self.trials)
        return Measurements(processes)

    def _trial_as_timing(self, number: int) -> TimedProcess:
        """A call that is too slow to be made twice in its trial counts as the first round."""
        candidate, tried = self.candidate(number), self.trials[number]
        times = Times(
            host=tried.host,
            job_s=tried.job_s,
            nanoseconds={candidate.name: [[max(1, round(tried.call_s * 1e9))]]},
            cpu_nanoseconds={},
            load=Load(wall_s=tried.call_s, other_cpu_s=0, cores=1),
        )
        arms = {candidate.name: candidate.parallel_iterations}
        return TimedProcess(candidate.process, "search", _TRIAL_ROUND, arms, times)

    def failure(self, number: int) -> Failed | None:
        trial = self.run.result(trial_job(number), Tried)
        if isinstance(trial, Failed):
            return trial
        return self.measurements.failure(self.candidate(number)) if trial else None

    @cached_property
    def sound(self) -> dict[int, Judged]:
        """The judgement of each option that has had its trial and has not failed."""
        return {
            number: self.standard.judge(self.levers(number), tried)
            for number, tried in self.trials.items()
            if number != WRITTEN and not self.failure(number)
        }

    def _contenders(self, any_random: bool) -> dict[int, Contender]:
        return {
            number: Contender(
                self.candidate(number),
                edits=edit_size(self.levers(number), self.options[number].change),
                inexact=judged.result != "identical",
                may_win=bool(judged.is_same) or (any_random and judged.result == "random_streams"),
            )
            for number, judged in self.sound.items()
        }

    @cached_property
    def contenders(self) -> dict[int, Contender]:
        return self._contenders(self._any_random)

    def contest_for(self, any_random: bool) -> Contest:
        contenders = self._contenders(any_random).values()
        return Contest(self.measurements, self.candidate(WRITTEN), contenders)

    @cached_property
    def contest(self) -> Contest:
        return self.contest_for(self._any_random)

    def ranking(self, any_random: bool) -> list[tuple[Levers, float]]:
        """The options that gained on the call, each with its speed-up, from the best down."""
        contest = self.contest_for(any_random)
        numbers = {contender: number for number, contender in self.contenders.items()}
        return [(self.levers(numbers[c]), contest.gaining[c]) for c in contest.ranking]

    @property
    def _gaining_alone(self) -> list[int]:
        """The options that could be advised and combine no others, from the fastest down."""
        gains = self.contest.gaining
        numbers = (
            number
            for number, contender in self.contenders.items()
            if contender in gains and not self.options[number].combines
        )
        return sorted(numbers, key=lambda number: -gains[self.contenders[number]])

    def run_off(self) -> Iterator[Pairing]:
        """Holds each combination against the fastest single option, unless that one is slow."""
        if not (leaders := self._gaining_alone) or not self.trials[leaders[0]].second_s:
            return
        leader = self.contenders[leaders[0]]
        for number, contender in self.contenders.items():
            if self.options[number].combines and contender.may_win:
                gain = self.contest.head_to_head(contender, leader, "search")
                rounds = 1 if gain and gain.value < CLEAR_LOSS else ALONE.most
                yield Pairing(
                    contender.candidate,
                    leader.candidate,
                    gain,
                    Rounds(rounds, rounds),
                    companions=(self.contest.written,),
                )

    @property
    def suits_xla(self) -> bool:
        """Whether the whole call was compiled with the same result, or was never to be."""
        whole = Levers(rewrite=Rewrite(jit_compile=True))
        numbers = [number for number, option in self.options.items() if option.levers == whole]
        return all(number in self.sound and self.sound[number].is_same for number in numbers)

    def loops_alone(self) -> Iterator[Rewrite]:
        """XLA for the loops alone, for when it does not suit the whole call."""
        for rewrite in self.listed.rewrites:
            if rewrite.compiled and not obstacle_to(rewrite, self.standard.survey):
                yield rewrite

    def combinations(self) -> Iterator[Levers]:
        """The fastest option, with each other kind of lever that may add to it."""
        if not (ranked := [self.levers(number) for number in self._gaining_alone]):
            return
        leader, others = ranked[0], ranked[1:]
        if lines := next(filter(None, (levers.rewrite.vectorized for levers in ranked[:2])), None):
            for rewrite in self.listed.rewrites:
                if rewrite.vectorized == lines and rewrite.jit_compile:
                    yield Levers(rewrite=rewrite)
        # A rewrite makes other ops, so what their threads did before it says little.
        if "xla" in leader.names or "vectorize" in leader.names:
            tried = (option.levers for option in self.listed.options if not option.skipped)
            others = [levers for levers in tried if levers.names == ["intra_threads"]][:1] + others
        taken = set(leader.names)
        for other in others:
            if _can_join(leader, other) and taken.isdisjoint(other.names):
                taken.update(other.names)
                yield leader.joined(other)


def _can_join(first: Levers, second: Levers) -> bool:
    """Each rewrite is a trace of its own, and its loops are not those that the settings name."""
    return not all(
        levers.parallel_iterations or levers.rewrite != Rewrite() for levers in (first, second)
    )
