"""The one timing loop. `run`, `explain` and `tune` differ only in the candidates that they give it.

It goes in rounds. A round starts one fresh process for each set of process levers that is still in
question, and that process times all its candidates side by side. Every decision is made from the
stored evidence alone, so a resumed run just goes on.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from loopbench.execution.runner import JobRunner
from loopbench.execution.tasks import Task
from loopbench.measure.candidates import Candidate, Measurements, ProcessLevers
from loopbench.measure.contest import Contender, Contest
from loopbench.measure.stopping import Budget, Pairing, seconds_allowed
from loopbench.protocol.evidence import Shortened, Times
from loopbench.protocol.jobs import Stage, TimingJob
from loopbench.targets.program import Program

USUAL_PROCESSES = 5  # that a budget is divided among
_LEAST_S_AN_ARM = 0.015  # building the arm's copy costs about as much
_USUAL_S_AN_ARM = 0.05  # a longer process would only measure its own luck more exactly
_USUAL_CALLS = 5  # of each arm; the first call of a copy is lost, and is then a sixth of its time
_JOB_WORDS: dict[Stage, str] = {"search": "timing", "confirm": "confirm"}


@dataclass(frozen=True)
class TimingPlan:
    """How to time some candidates that share a process."""

    program: Program
    name: str  # with which the names of their jobs begin
    call_s: float  # of the copy that is timed
    worth_starting_s: float  # a process that times for less is mostly waste
    most_s_an_arm: float
    keep_prints: bool
    shortened: Shortened | None = None
    build_s: float = 0.0  # that a copy's first call may take beyond a later one


@dataclass(frozen=True)
class Engine:
    runner: JobRunner
    measurements: Callable[[], Measurements]  # as they stand now
    plan_for: Callable[[Sequence[Candidate]], TimingPlan]  # for the candidates of one process

    def time(
        self,
        stage: Stage,
        pairings: Callable[[Measurements], Iterable[Pairing]],
        budget: Budget,
        doing: str = "",
    ) -> None:
        """Goes on until no pairing needs another round, or the budget has no room for one."""
        while tasks := self._round(stage, pairings, budget):
            budget.spend(sum(result.job_s for result in self.runner.run(tasks, doing)))

    def confirm(
        self,
        contest_of: Callable[[Measurements], Contest],
        budget: Budget,
        companions: Callable[[Contender], Sequence[Candidate]] = lambda finalist: (),
    ) -> None:
        """Times each finalist in fresh processes, until one wins. A finalist whose gain may well
        be noise gets its turn only if there is time."""
        searched = contest_of(self.measurements())
        for finalist in searched.finalists:
            if not searched.searched[finalist].is_gain and budget.usual_s <= 0:
                continue
            self._confirm(contest_of, finalist, companions(finalist), budget)
            if contest_of(self.measurements()).winner:
                return

    def _confirm(
        self,
        contest_of: Callable[[Measurements], Contest],
        finalist: Contender,
        companions: Sequence[Candidate],
        budget: Budget,
    ) -> None:
        self.time("confirm", lambda now: [contest_of(now).confirming(finalist, companions)], budget)

    def _round(
        self, stage: Stage, pairings: Callable[[Measurements], Iterable[Pairing]], budget: Budget
    ) -> list[Task[Times]]:
        now = self.measurements()
        arms: defaultdict[ProcessLevers, dict[str, Candidate]] = defaultdict(dict)
        due: dict[ProcessLevers, float] = {}  # each with the seconds that it is expected to take
        baselines: set[ProcessLevers] = set()
        for pairing in pairings(now):
            if now.failure(pairing.candidate) or now.failure(pairing.baseline):
                continue
            timed = (pairing.baseline, pairing.candidate, *pairing.companions)
            sound = [candidate for candidate in timed if not now.failure(candidate)]
            for candidate in sound:
                arms[candidate.process][candidate.name] = candidate
            added = {c.process: self._cost_s(c.process, now) for c in sound if c.process not in due}
            left_s = seconds_allowed(pairing, budget) - sum(due.values())
            if left_s > sum(added.values()) / 2:
                due |= added
                baselines.add(pairing.baseline.process)
        blocks = {levers.block for levers in due}
        earlier = (t.round for t in now.processes if t.stage == stage and t.levers.block in blocks)
        number = max(earlier, default=-1) + 1
        return [
            self._task(levers, list(arms[levers].values()), stage, number, now)
            for levers in _in_order(list(due), baselines, number)
        ]

    def _cost_s(self, levers: ProcessLevers, now: Measurements) -> float:
        earlier = now.of(levers)
        return earlier[-1].result.job_s if earlier else 0.0

    def _task(
        self,
        levers: ProcessLevers,
        candidates: Sequence[Candidate],
        stage: Stage,
        number: int,
        now: Measurements,
    ) -> Task[Times]:
        plan, arms = self.plan_for(candidates), len(candidates)
        wanted = max(arms * max(_USUAL_S_AN_ARM, _USUAL_CALLS * plan.call_s), plan.worth_starting_s)
        job = TimingJob(
            block=levers.block,
            stage=stage,
            round=number,
            arms={candidate.name: candidate.parallel_iterations for candidate in candidates},
            keep_prints=plan.keep_prints,
            seconds=max(arms * _LEAST_S_AN_ARM, min(wanted, arms * plan.most_s_an_arm)),
            call_s=plan.call_s,
            shortened=plan.shortened,
        )
        # The job calls every arm at least twice, and each is known to end.
        calling_s = job.seconds + 3 * arms * (plan.call_s + plan.build_s)
        task = plan.program.task(
            f"{plan.name}-{_JOB_WORDS[stage]}-{number}",
            job,
            threads=levers.threads,
            intra_threads=levers.intra_threads,
            rewrite=levers.rewrite,
            timeout=plan.program.setup().timeout + calling_s,
        )
        earlier = now.of(levers)
        return replace(task, host=earlier[-1].result.host if earlier else None)


def _in_order(
    due: Sequence[ProcessLevers], baselines: set[ProcessLevers], number: int
) -> list[ProcessLevers]:
    """Baselines run in the middle, so that they are near all. Beside a single candidate, a baseline
    is first and last in turn, so that drift cancels."""
    others = [levers for levers in due if levers not in baselines]
    random.Random(number).shuffle(others)
    middle = (len(others) + number % 2) // 2
    return [*others[:middle], *(levers for levers in due if levers in baselines), *others[middle:]]
