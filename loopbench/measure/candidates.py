"""What is timed, and what the timing processes of a run say about it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from loopbench.protocol.evidence import Failed, Times
from loopbench.protocol.jobs import CONTROL, WRITTEN_ARM, Arm, Stage, TimingJob, arm_name
from loopbench.protocol.levers import Rewrite
from loopbench.stats.timings import Timings, call_seconds
from loopbench.store.directory import Run
from loopbench.targets.grid import Block


class ProcessLevers(NamedTuple):
    """The levers that hold for a whole process. Candidates that agree on them are timed side by
    side in the same processes, which cancels most of the noise."""

    block: str
    threads: int
    intra_threads: int | None = None
    rewrite: Rewrite | None = None

    @staticmethod
    def of(block: Block, threads: int | None = None) -> "ProcessLevers":
        return ProcessLevers(block.name, threads or block.threads, block.intra_threads)


@dataclass(frozen=True)
class Candidate:
    """One way to run a program: the levers of its process, and a parallel_iterations in it."""

    process: ProcessLevers
    name: str  # of its arm in a timing job
    parallel_iterations: Arm = field(compare=False)

    @staticmethod
    def at(process: ProcessLevers, parallel_iterations: Arm) -> "Candidate":
        return Candidate(process, arm_name(parallel_iterations), parallel_iterations)

    def control(self) -> "Candidate":
        """A second copy. Any gap between the two is the instrument's own."""
        return Candidate(self.process, CONTROL, self.parallel_iterations)


class TimedProcess(NamedTuple):
    levers: ProcessLevers
    stage: Stage
    round: int
    arms: dict[str, Arm]
    result: Times | Failed


def timed_processes(run: Run) -> Iterator[TimedProcess]:
    for name in run.finished_jobs():
        request = run.request(name)
        setup, job = request.setup, request.job
        if isinstance(job, TimingJob) and (result := run.result(name, Times)):
            levers = ProcessLevers(job.block, setup.threads, setup.intra_threads, setup.rewrite)
            yield TimedProcess(levers, job.stage, job.round, job.arms, result)


class Measurements:
    """It is a snapshot: make a new one once further jobs have run."""

    def __init__(self, processes: Iterable[TimedProcess]) -> None:
        self.processes = sorted(processes, key=lambda timed: timed.round)
        self._by_levers: defaultdict[ProcessLevers, list[TimedProcess]] = defaultdict(list)
        for timed in self.processes:
            self._by_levers[timed.levers].append(timed)
        self._timings: dict[ProcessLevers, Timings] = {}

    def of(self, levers: ProcessLevers, stage: Stage | None = None) -> list[TimedProcess]:
        return [timed for timed in self._by_levers[levers] if stage in (None, timed.stage)]

    @property
    def has_begun_confirming(self) -> bool:
        return any(timed.stage == "confirm" for timed in self.processes)

    def candidates(self) -> list[Candidate]:
        """All that some process has timed."""
        found = (
            Candidate(timed.levers, name, arm)
            for timed in self.processes
            for name, arm in timed.arms.items()
            if isinstance(timed.result, Times)
        )
        return list(dict.fromkeys(found))

    def timings(self, levers: ProcessLevers) -> Timings:
        """The time of each candidate with these levers, and their speed-ups over one another."""
        if levers not in self._timings:
            searched = [timed.result for timed in self.of(levers, "search")]
            fresh = [timed.result for timed in self.of(levers, "confirm")]
            self._timings[levers] = Timings(searched, fresh) if searched else Timings(fresh)
        return self._timings[levers]

    def failure(self, candidate: Candidate) -> Failed | None:
        """A process that fails is laid on its candidates, but not on the program as written if
        others ran beside it."""
        for timed in self.of(candidate.process):
            excused = candidate.name == WRITTEN_ARM and len(timed.arms) > 1
            if isinstance(timed.result, Failed) and candidate.name in timed.arms and not excused:
                return timed.result
        return None

    def log_speedups(self, candidate: Candidate, baseline: Candidate, stage: Stage) -> list[float]:
        """One for each round that timed both, so that slow drift of the machine cancels."""
        own, other = self._by_round(candidate, stage), self._by_round(baseline, stage)
        return [math.log(other[number] / own[number]) for number in own if number in other]

    def _by_round(self, candidate: Candidate, stage: Stage) -> dict[int, float]:
        results = [
            (timed.round, timed.result)
            for timed in self.of(candidate.process, stage)
            if isinstance(timed.result, Times) and candidate.name in timed.arms
        ]
        return {
            number: call_seconds(result, candidate.name)
            for number, result in results
            if result.host == results[-1][1].host  # times from two hosts never mix
        }
