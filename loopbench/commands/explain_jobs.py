"""The jobs of `explain`, in order. Each pass is planned from the evidence of those before it."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loopbench.commands.check_graph import stored_check
from loopbench.commands.pipelines import drain
from loopbench.comparing import same_result
from loopbench.execution.local import LocalWorkers
from loopbench.execution.runner import Progress
from loopbench.execution.tasks import Task, require_ok
from loopbench.findings.compared_calls import MOST_DRAWN_STEPS
from loopbench.findings.explained import AS_FUNCTION_JOB, MEMORY_JOB
from loopbench.graph.lengths import looping_s, whole_s
from loopbench.graph.reach import reach
from loopbench.measure import passes
from loopbench.measure.blocks import plan_from_survey, side_by_side
from loopbench.measure.candidates import Candidate, Measurements, ProcessLevers, timed_processes
from loopbench.measure.contest import Contender, Contest
from loopbench.measure.engine import Engine, TimingPlan
from loopbench.measure.planning import QUICK_S, Plan, plans
from loopbench.measure.recommendation import SweepTimes, contest_among, cure_of, recommend_untimed
from loopbench.measure.stopping import Budget, Pairing, Rounds
from loopbench.measure.sweep import Sweep, choose_sweep
from loopbench.measure.traces import trace_at
from loopbench.protocol.evidence import Called, Observed, PipelineRun
from loopbench.protocol.files import CHECK_FILE
from loopbench.protocol.jobs import ObserveJob, SurveyJob
from loopbench.protocol.journal import read_journal
from loopbench.protocol.pools import own_pools
from loopbench.speed.causes.diagnosis import is_settled
from loopbench.speed.explanation import RaceCure
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.settings import OwnSettings, lowest_for_each_loop, widest_usual
from loopbench.speed.whole_run.replayed_input import without_false_waits
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.stats.timings import FEWEST_PROCESSES
from loopbench.store.directory import Run
from loopbench.store.writing import discarding_on_error, store_manifest
from loopbench.targets.program import Program

# By default the jobs end once `explain` has taken as long as so many imports of TensorFlow.
_IMPORTS, _IMPORTS_IF_SLOW = 4.6, 8.5
_USUAL_BUDGET_S = 12.0  # which is overrun only while some interval is too wide to use
_LEAST_BUDGET_S, _MOST_BUDGET_S = 3.0, 36.0
_FOR_THE_SEARCH = 0.7  # of the time that is left; the rest confirms what it found
_ALLOWED_IF_GIVEN_S = 60.0  # a small --budget still pays for the fewest processes, up to this
_USUAL_LOAD_S = 0.3
_WRITTEN_TRACE, _RECOMMENDED_TRACE = "written-trace", "recommended-trace"
_SCREENING = Rounds(2, 2)  # of other pools, since the sweep has ranked the settings already
_STAGES = (
    "making the first call",
    "profiling at parallel_iterations=1",
    "checking for races",
    "measuring memory",
    "timing",
    "confirming",
)


class ExplainJobs:
    def __init__(
        self, run: Run, program: Program, workers: LocalWorkers, progress: Progress | None
    ) -> None:
        """Surveys the program."""
        self._run, self._program, self._workers = run, program, workers
        self._progress = progress or (lambda *_: None)
        self._given_s = program.experiment.budget
        # Recording a program takes what the program takes, so only the import counts of that.
        self._began = time.monotonic() - workers.import_s
        self._plan: Plan | None = None
        with discarding_on_error(run):
            self._begin(0)
            self._extent = program.extent
            self._begin(1)
            (result,) = passes.survey([program], passes.PROFILING_SURVEY, exact=False)
            self._survey = require_ok(result, program.name)
        journal = read_journal(run.path)
        whole = WholeRun.of(journal) if journal else None
        if fed := without_false_waits(self._survey, program.call, whole):
            self._survey, self._given_s = fed, 0  # every timing would have that wait in it
        self._waits_falsely = bool(fed)
        self.model = model_of(self._survey, program.cores)
        self._model = self.model if isinstance(self.model, Model) else None
        self._settled = bool(self._model and is_settled(self._model))
        threads = own_pools(program.call, self._survey, program.cores).inter
        self._own = OwnSettings.of(self._survey, threads)

    def _begin(self, stage: int, left_s: float = 0.0) -> None:
        self._progress(passes.with_time_left(_STAGES[stage], left_s), stage, len(_STAGES))

    def measure(self) -> None:
        if isinstance(self._survey.execution, PipelineRun):
            drain([self._program])
            return
        sweep = self._planned_sweep()
        if self._survey.mode == "eager":
            self._survey_as_function()
            if self._program.call:
                return  # its one run is all that there is of it
        end = time.monotonic() + self._expected_s(sweep)
        self._begin(2, end - time.monotonic())
        check = stored_check(self._run, CHECK_FILE, self._program, sweep.widest)
        self._begin(3, end - time.monotonic())
        failing, differing = self._observe(sweep)
        if 1 in failing:
            return
        race = cure_of(check, differing)
        if self._own.values.isdisjoint(failing):
            self._trace(_WRITTEN_TRACE, None, self._own.threads)
        if self._plan:
            pools = sweep.candidates(self._program.block, failing, bool(race))
            self._begin(4, end - time.monotonic())
            engine = self._time(sweep, pools)
            self._begin(5, end - time.monotonic())
            if not race and sweep.stage == "search":
                self._confirm(engine, pools)
        elif reach(self._survey).obstacle and self._given_s != 0:
            self._begin(4)
            self._time_as_written()
        self._observe_recommended(sweep, race, failing)

    # How much time there is

    def _left_s(self) -> float:
        """A slow program also gets two calls' time, less the one that choosing its call took."""
        allowed = _IMPORTS * self._workers.import_s
        if self._extent and whole_s(self._survey) > QUICK_S:
            calls = 1 + self._run.has_finished(self._program.block.size_job())
            allowed = _IMPORTS_IF_SLOW * self._workers.import_s + calls * self._extent.seconds
        return self._began + allowed - time.monotonic()

    def _search_s(self, sweep: Sweep) -> float:
        """The most that the sweep may take from now on."""
        if self._given_s is not None:
            return self._given_s
        share = _FOR_THE_SEARCH if sweep.purpose == "search" else 1
        return min(_MOST_BUDGET_S, max(_LEAST_BUDGET_S, share * self._left_s()))

    def _expected_s(self, sweep: Sweep) -> float:
        if not self._plan:
            return 0.0
        usual_s = min(self._search_s(sweep), _USUAL_BUDGET_S) / _FOR_THE_SEARCH
        return max(self._least_s(self._plan), usual_s if sweep.purpose == "search" else 0.0)

    def _least_s(self, plan: Plan) -> float:
        extent, sized = self._extent, self._run.succeeded(self._program.block.size_job(), Called)
        load_s = sized.job_s - extent.seconds if sized and extent else _USUAL_LOAD_S
        load_s = min(load_s, self._survey.job_s)  # the first job may have made two calls
        build_s = extent.seconds - extent.looping_s if extent else 0.0
        if plan.shortened:  # the survey built such a copy, and called it several times besides
            build_s = min(build_s, self._survey.job_s / 3)
        return plan.least_s(load_s, build_s)

    # What to measure

    def _planned_sweep(self) -> Sweep:
        """The manifest gets the settings that the prediction picked, and that there is time for."""
        experiment = self._program.experiment
        given = experiment.parallel_iterations, experiment.threads
        cores = self._program.cores
        sweep = choose_sweep(self._survey, self._model, cores, self._own, *given, self._settled)
        if self._given_s != 0 and not reach(self._survey).obstacle:
            possible = list(plans(self._survey, self._model, sweep, may_trim=not any(given)))
            self._plan = self._begun(possible) or self._affordable(possible)
            sweep = (self._plan or possible[-1]).sweep
        block = self._program.block  # the manifest's own
        block.threads, block.parallel_iterations = sweep.threads, sweep.settings
        store_manifest(self._run)
        return sweep

    def _begun(self, possible: Sequence[Plan]) -> Plan | None:
        """The plan that a resumed run has been following."""
        block, now = self._program.block, self._measurements()
        if not now.processes:
            return None
        searched = any(timed.stage == "search" for timed in now.processes)
        plan = possible[0 if searched else -1]
        sweep = replace(plan.sweep, threads=block.threads, settings=block.parallel_iterations)
        if not searched:
            sweep = replace(sweep, purpose="confirm")
        shortened = now.timings(now.processes[0].levers).shortened
        return plan._replace(sweep=sweep, shortened=shortened)

    def _affordable(self, possible: Sequence[Plan]) -> Plan | None:
        allowed = max(self._given_s, _ALLOWED_IF_GIVEN_S) if self._given_s else self._left_s()
        fitting = (plan for plan in possible if self._least_s(plan) <= allowed)
        return next(fitting, possible[-1] if whole_s(self._survey) <= QUICK_S else None)

    # The passes

    def _survey_as_function(self) -> None:
        """Prices the fix of an eager function, if a worker can import it in another mode."""
        program = self._program
        if program.target.kind != "function" or program.experiment.inputs:
            return
        changes = {"mode": "function", "call": None, "survey": AS_FUNCTION_JOB}
        block = program.block.model_copy(update=changes)
        graphed = replace(program, block=block, root=program.target.root, first_call=None)
        job = SurveyJob(traces=passes.PROFILING_SURVEY.traces, measure_costs=True)
        passes.survey([graphed], job, exact=False)

    @property
    def _observed_iterations(self) -> int | None:
        """A long call is made whole for its memory only if that is quick and can matter."""
        cut, quick = self._survey.cut, whole_s(self._survey) <= QUICK_S
        affordable = quick or (self._plan and not self._plan.shortened)
        needless = self._settled and cut and not cut.error
        return None if affordable and not needless else self._survey.iterations

    def _observe_task(
        self, name: str, setting: int | None, threads: int, trace: bool, iterations: int | None
    ) -> Task[Observed]:
        extent = self._survey.extent
        job = ObserveJob(
            parallel_iterations=setting,
            sessions=[1 if extent and looping_s(extent, iterations) > QUICK_S else 2],
            trace=trace,
            iterations=iterations,
        )
        return self._program.task(name, job, threads=threads)

    @property
    def _is_drawable(self) -> bool:
        if cut := self._survey.cut:
            return not cut.error
        return bool(self._model and len(self._model.unrolled.steps) <= MOST_DRAWN_STEPS)

    def _trace(self, name: str, setting: int | None, threads: int) -> None:
        """Traces a call for the timeline, unless some job has. None is the program's setting."""
        if not (self._model and self._model.swept and self._is_drawable) or self._waits_falsely:
            return
        if not trace_at(self._run, self._own, setting, threads):
            task = self._observe_task(name, setting, threads, True, self._survey.iterations)
            self._program.runner.run([task])

    def _observe(self, sweep: Sweep) -> tuple[set[int], bool]:
        """Gives the settings that failed, and whether any result differs from a steady one at 1."""
        program, cut = self._program, self._survey.cut
        if cut and cut.error and self._observed_iterations:
            return set(), False  # the whole call is too slow, and the shortened one fails
        traced = sorted({1, widest_usual(sweep.settings)}) if self._is_drawable else []
        if cut and not self._settled:  # only a shortened copy can be traced, in a job of its own
            program.runner.run([passes.trace_task(program, p, cut) for p in traced[-1:]])
            traced = []
        named, iterations = program.block.observe_job, self._observed_iterations
        tasks = [
            self._observe_task(named(p, 0), p, sweep.threads, p in traced, iterations)
            for p in sweep.settings
        ]
        results = zip(sweep.settings, program.runner.run(tasks), strict=True)
        seen = {p: result.results for p, result in results if isinstance(result, Observed)}
        same = (same_result(found, seen.get(1, []), 1, self._survey) for found in seen.values())
        return set(sweep.settings) - set(seen), False in same

    def _measurements(self) -> Measurements:
        return Measurements(timed_processes(self._run))

    def _engine(self, budget_s: float) -> Engine:
        block, shortened = self._program.block, self._plan.shortened if self._plan else None

        def plan_for(candidates: Sequence[Candidate]) -> TimingPlan:
            threads = candidates[0].process.threads
            name = block.name if threads == block.threads else f"threads{threads}"
            return plan_from_survey(self._program, self._survey, name, budget_s, shortened)

        return Engine(self._program.runner, self._measurements, plan_for)

    def _contest(self, now: Measurements, pools: dict[int, list[Candidate]]) -> Contest | None:
        return contest_among(now, (c for found in pools.values() for c in found), self._own)

    def _time(self, sweep: Sweep, pools: dict[int, list[Candidate]]) -> Engine:
        most_s = self._search_s(sweep)
        search_s = most_s if self._given_s else min(most_s, _USUAL_BUDGET_S)
        budget = Budget(search_s if sweep.purpose == "search" or self._given_s else 0, most_s)
        earlier, engine = self._measurements(), self._engine(search_s)
        budget.spend(sum(timed.result.job_s for timed in earlier.processes))

        def pairings(now: Measurements) -> Iterator[Pairing]:
            for threads in self._program.experiment.threads or [sweep.threads]:
                yield from side_by_side(now, pools[threads])
            if (contest := self._contest(now, pools)) and sweep.stage == "search":
                yield from contest.searching(_SCREENING)
            elif contest:
                yield from map(contest.confirming, contest.contenders)

        if sweep.stage == "confirm" or not earlier.has_begun_confirming:
            engine.time(sweep.stage, pairings, budget)
        return engine

    def _confirm(self, engine: Engine, pools: dict[int, list[Candidate]]) -> None:
        def contest_of(now: Measurements) -> Contest:
            contest = self._contest(now, pools)
            assert contest
            return contest

        if self._contest(self._measurements(), pools):
            overtime_s = self._left_s() if self._given_s is None else 0
            engine.confirm(contest_of, Budget(0, overtime_s), self._each_loop_by_itself)

    def _each_loop_by_itself(self, finalist: Contender) -> list[Candidate]:
        """Some loops may need less than the setting that all of them get."""
        process, setting = finalist.candidate.process, finalist.candidate.parallel_iterations
        assert isinstance(setting, int)
        if not self._model or setting == self._own.parallel_iterations:
            return []
        each = lowest_for_each_loop(self._model, setting, process.threads)
        return [] if each == self._model.at(setting) else [Candidate.at(process, each)]

    def _time_as_written(self) -> None:
        """With no setting to compare, this is all the timing. A first call cannot stand in for
        it, since that also traces and compiles."""
        allowed_s = max(self._given_s or 0, _LEAST_BUDGET_S)
        written = Candidate.at(ProcessLevers.of(self._program.block, self._own.threads), {})

        def pairings(now: Measurements) -> Iterator[Pairing]:
            (alone,) = side_by_side(now, [written])
            yield replace(alone, rounds=Rounds(1, FEWEST_PROCESSES))

        if (left_s := allowed_s - whole_s(self._survey)) >= 0:
            self._engine(allowed_s).time("search", pairings, Budget(left_s))

    def _observe_recommended(self, sweep: Sweep, race: RaceCure | None, failing: set[int]) -> None:
        """Measures its memory and traces it, as far as the sweep has not done so."""
        times = SweepTimes(self._measurements(), self._program.block, self._own)
        timed = times.recommendation(race)
        sound, pools = sorted({*sweep.settings} - failing), self._program.experiment.threads
        best = timed or recommend_untimed(self._model, self._own, race, sound, pools)
        setting, threads = best.parallel_iterations, best.threads
        is_swept = threads == sweep.threads and setting in sweep.settings
        if timed and self._plan and not self._observed_iterations and not is_swept:
            traces = self._is_drawable and not self._survey.cut and not best.as_written
            task = self._observe_task(MEMORY_JOB, setting, threads, traces, None)
            self._program.runner.run([task])
        if not best.as_written:
            self._trace(_RECOMMENDED_TRACE, setting, threads)
