"""What `run` times: every setting of a block, against the block's lowest."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from loopbench.execution.runner import JobRunner
from loopbench.graph.lengths import whole_s
from loopbench.measure.candidates import Candidate, Measurements, ProcessLevers, timed_processes
from loopbench.measure.engine import USUAL_PROCESSES, Engine, TimingPlan
from loopbench.measure.planning import shortest_copy
from loopbench.measure.stopping import Budget, Pairing
from loopbench.protocol.evidence import Observed, Shortened, Survey
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.stats.speedup import Estimate, speedup
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.store.directory import Run
from loopbench.store.manifest import PlannedExperiment
from loopbench.targets.grid import Block
from loopbench.targets.program import Program
from loopbench.targets.schema import Experiment

DEFAULT_BUDGET_S = 30.0
_LEAST_CALLS = 2 * FEWEST_PROCESSES  # of each arm; a process loses its first
_OVERRUN = 2  # times the budget, past which a shortened copy is timed
_MOST_S_TO_MATCH = 1.0  # of a set-up; past it, longer processes would leave room for too few


def budget_of(experiment: Experiment) -> float:
    return DEFAULT_BUDGET_S if experiment.budget is None else experiment.budget


def least_timing_s(settings: int, call_s: float) -> float:
    """What the calls of the fewest processes take, with those of the control."""
    return _LEAST_CALLS * (settings + 1) * call_s


def side_by_side(
    now: Measurements, candidates: Sequence[Candidate], companions: Sequence[Candidate] = ()
) -> Iterator[Pairing]:
    """Holds each candidate of one process against the first."""
    baseline, timings = candidates[0], now.timings(candidates[0].process)
    for candidate in candidates[1:] or candidates:
        known = {baseline.name, candidate.name} <= set(timings.arms)
        gain = timings.speedup(candidate.name, baseline.name) if known else None
        yield Pairing(candidate, baseline, gain, companions=tuple(companions))


def plan_from_survey(
    program: Program, survey: Survey | None, name: str, budget_s: float, shortened: Shortened | None
) -> TimingPlan:
    """`budget_s` is for all the processes that time the program's block."""
    call_s = whole_s(survey) if survey else 0.0
    arms = len(program.block.parallel_iterations) + 1
    return TimingPlan(
        program,
        name,
        call_s * (shortened.share if shortened else 1),
        # The survey shows what it costs to start a process here.
        worth_starting_s=min(survey.job_s if survey else 0, _MOST_S_TO_MATCH),
        most_s_an_arm=budget_s / 2 / USUAL_PROCESSES / arms,
        keep_prints=program.experiment.time_prints,
        shortened=shortened,
    )


def intra_op_speedups(
    now: Measurements, block: Block, baseline: Block, comparisons: int
) -> dict[int, Estimate]:
    """Of the lowest and the highest setting, over those of a block with other intra-op threads."""
    own, other = ProcessLevers.of(block), ProcessLevers.of(baseline)
    shared = sorted(set(now.timings(own).settings) & set(now.timings(other).settings))
    logs = {
        setting: now.log_speedups(
            Candidate.at(own, setting), Candidate.at(other, setting), "search"
        )
        for setting in shared[:1] + shared[-1:]
    }
    return {setting: speedup(found, 2 * comparisons) for setting, found in logs.items() if found}


class BlockTimer:
    def __init__(self, run: Run, runner: JobRunner, programs: Mapping[str, Program]) -> None:
        """`programs` has one for each block, by the block's name."""
        self._run, self._programs = run, programs
        self._engine = Engine(runner, self._measurements, self._plan_for)
        self.shortened_copy = functools.cache(self._shortened_copy)

    def _measurements(self) -> Measurements:
        return Measurements(timed_processes(self._run))

    def timed_blocks(self, planned: PlannedExperiment) -> list[Block]:
        return [block for block in planned.blocks if self._candidates(block)]

    def _candidates(self, block: Block) -> list[Candidate]:
        """The settings that ran soundly, and a control."""
        if not budget_of(self._programs[block.name].experiment):
            return []
        candidates = [
            Candidate.at(ProcessLevers.of(block), setting)
            for setting in block.parallel_iterations
            if self._run.succeeded(block.observe_job(setting, 0), Observed)
        ]
        return [*candidates, candidates[0].control()] if candidates else []

    def time(self, experiments: Sequence[PlannedExperiment], doing: str) -> None:
        """The experiments share their budgets."""
        timed = [planned for planned in experiments if self.timed_blocks(planned)]
        names = {block.name for planned in timed for block in planned.blocks}
        budget = Budget(sum(budget_of(self._programs[p.blocks[0].name].experiment) for p in timed))
        earlier = self._measurements().processes
        budget.spend(
            sum(process.result.job_s for process in earlier if process.levers.block in names)
        )

        def pairings(now: Measurements) -> Iterator[Pairing]:
            return (pairing for planned in timed for pairing in self._pairings(now, planned))

        self._engine.time("search", pairings, budget, doing)

    def _pairings(self, now: Measurements, planned: PlannedExperiment) -> Iterator[Pairing]:
        blocks = {block.name: block for block in self.timed_blocks(planned)}
        baselines = {name: planned.intra_baselines.get(name, name) for name in blocks}
        candidates = {name: self._candidates(block) for name, block in blocks.items()}
        for name, block in blocks.items():
            # Blocks that differ only in intra-op threads are compared round by round, so they go
            # on together.
            akin = [candidates[other][0] for other in blocks if baselines[other] == baselines[name]]
            yield from side_by_side(now, candidates[name], akin)
            if baselines[name] != name and (baseline := blocks.get(baselines[name])):
                gains = intra_op_speedups(now, block, baseline, len(planned.intra_baselines))
                for setting, gain in gains.items():
                    own, other = (
                        Candidate.at(ProcessLevers.of(b), setting) for b in (block, baseline)
                    )
                    yield Pairing(own, other, gain, companions=tuple(akin))

    def _plan_for(self, candidates: Sequence[Candidate]) -> TimingPlan:
        levers = candidates[0].process
        program = self._programs[levers.block]
        siblings = sum(other.target is program.target for other in self._programs.values())
        return plan_from_survey(
            program,
            self._run.succeeded(program.block.survey, Survey),
            levers.block,
            budget_of(program.experiment) / siblings,
            self.shortened_copy(levers.block),
        )

    def _shortened_copy(self, name: str) -> Shortened | None:
        """A copy is timed where the fewest processes would take several times the budget."""
        program = self._programs[name]
        block, survey = program.block, self._run.succeeded(program.block.survey, Survey)
        if (earlier := self._measurements().timings(ProcessLevers.of(block))).results:
            return earlier.shortened
        allowed_s = _OVERRUN * max(budget_of(program.experiment), DEFAULT_BUDGET_S)
        if (
            not survey
            or least_timing_s(len(block.parallel_iterations), whole_s(survey)) <= allowed_s
        ):
            return None
        if not isinstance(model := model_of(survey, program.cores), Model):
            return None
        return shortest_copy(model, block.parallel_iterations, block.threads)
