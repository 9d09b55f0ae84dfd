"""The jobs of `explain`, in order. Each pass is planned from the evidence of those before it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from loopbench.commands.check import stored_check
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import Task, require_ok
from loopbench.findings.results import same_result
from loopbench.graph.body import Unmodelled
from loopbench.graph.lengths import looping_s, whole_s
from loopbench.graph.reach import reach
from loopbench.measure.passes import Measurer, Progress, with_time_left
from loopbench.protocol.evidence import Failed, Observed, PipelineRun, Sized, Times
from loopbench.protocol.jobs import CONTROL, Arm, ObserveJob, R, SurveyJob, TimingJob
from loopbench.protocol.pools import own_pools
from loopbench.speed.causes.diagnosis import is_settled
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.tuning import measurements
from loopbench.speed.tuning.measurements import Measurements, Own
from loopbench.speed.tuning.planning import QUICK_S, Plan, plans
from loopbench.speed.tuning.recommendation import Race, choose, race_of, recommend
from loopbench.speed.tuning.sweep import (
    Sweep,
    arms_at,
    choose_sweep,
    narrowest_windows,
    widest_usual,
)
from loopbench.stats.timings import FEWEST_PROCESSES, MOST_PROCESSES
from loopbench.store.manifest import PlannedExperiment
from loopbench.store.writing import store_manifest
from loopbench.targets.program import OneProgram
from loopbench.thresholds import USABLE

SURVEY = SurveyJob(traces=3, measure_costs=True, keep_graph=True, control=True)
# By default the jobs end once `explain` has taken as long as so many imports of TensorFlow.
_IMPORTS, _IMPORTS_IF_SLOW = 4.6, 8.5
_USUAL_BUDGET_S = 12.0  # which is overrun only while some interval is too wide to use
_LEAST_BUDGET_S, _MOST_BUDGET_S = 3.0, 36.0
_FOR_THE_SEARCH = 0.7  # of the time that is left; the rest confirms what it found
_LONG_S = 60.0  # of timing, after which two processes must do
_USUAL_LOAD_S = 0.3
_MOST_DRAWN_STEPS = 50_000  # a longer call takes seconds to trace, and its timeline is a blur
_STAGES = (
    "making the first call",
    "profiling at parallel_iterations=1",
    "checking for races",
    "measuring memory",
    "timing",
    "confirming",
)


class Passes:
    model: Model | Unmodelled

    def __init__(
        self,
        measurer: Measurer,
        one: PlannedExperiment,
        progress: Progress | None,
        importable: bool,
        workers: LocalWorkers,
    ) -> None:
        """A program that is `importable` can also be loaded in another mode."""
        self._importable, self._workers = importable, workers
        self._measurer, self._run, self._one = measurer, measurer.run, one
        self._progress = progress or (lambda *_: None)
        self._block = one.blocks[0]
        self._cores: int = self._run.manifest.hardware["cores"]
        self._given = one.experiment.budget
        # Recording a program takes what the program takes, so only the import counts of that.
        self._began = time.monotonic() - workers.import_s
        self._timing: Plan | None = None
        self._search_s = 0.0

    def _left_s(self) -> float:
        """A slow program also gets two calls' time, less the one that choosing its call took."""
        allowed, extent = _IMPORTS * self._workers.import_s, self._survey.extent
        if extent and whole_s(self._survey) > QUICK_S:
            calls = 1 + self._run.has_finished(self._block.size_job())
            allowed = _IMPORTS_IF_SLOW * self._workers.import_s + calls * extent.seconds
        return self._began + allowed - time.monotonic()

    def _budget_s(self) -> float:
        """The seconds that the search for the best setting may take from now on."""
        if self._given is not None:
            return self._given
        share = _FOR_THE_SEARCH if self._timing and self._timing.sweep.searches else 1
        return min(_MOST_BUDGET_S, max(_LEAST_BUDGET_S, share * self._left_s()))

    def _begin(self, stage: int, left_s: float = 0.0) -> None:
        self._progress(with_time_left(_STAGES[stage], left_s), stage, len(_STAGES))

    def _do(self, tasks: Sequence[Task[R]]) -> list[R | Failed]:
        return self._measurer.do("", tasks)

    @property
    def _model(self) -> Model | None:
        return self.model if isinstance(self.model, Model) else None

    def survey(self) -> None:
        self._begin(0)
        self._measurer.size(self._one, [self._block])
        self._begin(1)
        (result,) = self._measurer.survey(self._one, [self._block], SURVEY, exact=False)
        self._survey = require_ok(result, self._one.experiment.program)
        self.model = model_of(self._survey, self._cores)
        self._settled = bool(self._model and is_settled(self._model))

    def measure(self, program: OneProgram) -> None:
        if isinstance(self._survey.execution, PipelineRun):
            self._measurer.measure(self._one)
            return
        sweep = self._plan()
        if self._survey.mode == "eager" and self._importable and not self._one.experiment.inputs:
            self._survey_as_function()
        if self._survey.mode == "eager" and self._block.call:
            return  # its one run is all that there is of it
        least_s = self._least_s(self._timing) if self._timing else 0.0
        usual_s = min(self._budget_s(), _USUAL_BUDGET_S) / _FOR_THE_SEARCH
        end = time.monotonic() + max(least_s, usual_s * bool(self._timing and sweep.searches))
        self._begin(2, end - time.monotonic())
        check = stored_check(
            self._run, measurements.CHECK_FILE, program, self._block.survey, sweep.widest
        )
        self._begin(3, end - time.monotonic())
        failed, differing = self._observe(sweep)
        if self._timing and 1 not in failed:
            race = race_of(check, differing)
            self._begin(4, end - time.monotonic())
            self._time(sweep, failed, race)
            self._begin(5, end - time.monotonic())
            if not race:
                self._confirm(sweep)
            self._weigh(sweep, race)
        elif reach(self._survey).obstacle and self._given != 0 and 1 not in failed:
            self._begin(4)
            self._time_as_written(sweep.own)

    def _plan(self) -> Sweep:
        """The manifest gets the settings that the prediction picked, and that there is time for."""
        experiment = self._one.experiment
        sweep = choose_sweep(
            self._survey,
            self._model,
            self._cores,
            experiment.parallel_iterations,
            experiment.threads,
            own_pools(self._block.call, self._survey, self._cores).inter,
            self._settled,
        )
        if self._given != 0 and not reach(self._survey).obstacle:
            may_trim = not (experiment.parallel_iterations or experiment.threads)
            possible = list(plans(self._survey, self._model, sweep, may_trim))
            self._timing = self._begun(possible) or self._affordable(possible)
            sweep = (self._timing or possible[-1]).sweep
        for block in (self._block, self._run.manifest.experiments[0].blocks[0]):
            block.threads, block.parallel_iterations = sweep.threads, sweep.windows
        store_manifest(self._run)
        return sweep

    def _begun(self, possible: Sequence[Plan]) -> Plan | None:
        """The plan that a resumed run has been following."""
        if not self._run.has_finished(first := self._block.timing_job(0)):
            return None
        job, stored = self._run.request(first).job, self._run.manifest.experiments[0].blocks[0]
        assert isinstance(job, TimingJob)
        plan = possible[0 if CONTROL in job.arms else -1]
        sweep = replace(
            plan.sweep, threads=stored.threads, windows=stored.parallel_iterations, arms=job.arms
        )
        return plan._replace(sweep=sweep, shortened=job.shortened)

    def _affordable(self, possible: Sequence[Plan]) -> Plan | None:
        allowed = max(self._given, _LONG_S) if self._given else self._left_s()
        fitting = (plan for plan in possible if self._least_s(plan) <= allowed)
        return next(fitting, possible[-1] if whole_s(self._survey) <= QUICK_S else None)

    def _least_s(self, plan: Plan) -> float:
        extent, sized = self._survey.extent, self._run.succeeded(self._block.size_job(), Sized)
        load_s = sized.job_s - extent.seconds if sized and extent else _USUAL_LOAD_S
        load_s = min(load_s, self._survey.job_s)  # the first job may have made two calls
        build_s = extent.seconds - extent.looping_s if extent else 0.0
        # The survey built a shortened copy, and called it several times besides.
        return plan.least_s(
            load_s, min(build_s, self._survey.job_s / 3) if plan.shortened else build_s
        )

    def _survey_as_function(self) -> None:
        named = {"mode": "function", "call": None, "survey": measurements.AS_FUNCTION_JOB}
        job = SurveyJob(traces=SURVEY.traces, measure_costs=True)
        self._measurer.survey(self._one, [self._block.model_copy(update=named)], job, exact=False)

    @property
    def _observed_iterations(self) -> int | None:
        """A long call is made whole for its memory only if that is quick and can matter."""
        cut, quick = self._survey.cut, whole_s(self._survey) <= QUICK_S
        whole = quick or (self._timing and not self._timing.shortened)
        return (
            None
            if whole and not (self._settled and cut and not cut.error)
            else self._survey.iterations
        )

    def _observe_task(self, name: str, window: int, threads: int, trace: bool) -> Task[Observed]:
        extent, iterations = self._survey.extent, self._observed_iterations
        job = ObserveJob(
            parallel_iterations=window,
            sessions=[1 if extent and looping_s(extent, iterations) > QUICK_S else 2],
            trace=trace,
            iterations=iterations,
        )
        return self._measurer.task(self._one, self._block, name, job, threads)

    def _observe(self, sweep: Sweep) -> tuple[set[int], bool]:
        """Gives the settings that failed, and whether any result differs from a steady one at 1."""
        cut = self._survey.cut
        if cut and cut.error and self._observed_iterations:
            return set(), False  # the whole call is too slow, and the shortened one fails
        small = self._model and len(self._model.unrolled.steps) <= _MOST_DRAWN_STEPS
        traced = {1, widest_usual(sweep.windows)} if (not cut.error if cut else small) else set()
        apart = traced if cut and not self._settled else set()
        tasks = [
            self._observe_task(self._block.observe_job(p, 0), p, sweep.threads, p in traced - apart)
            for p in sweep.windows
        ]
        self._do(
            [
                self._measurer.trace_task(self._one, self._block, p, cut)
                for p in sorted(apart)
                if cut
            ]
        )
        results = zip(sweep.windows, self._do(tasks), strict=True)
        seen = {p: result.results for p, result in results if isinstance(result, Observed)}
        same = (same_result(one, seen.get(1, []), 1, self._survey) for one in seen.values())
        return set(sweep.windows) - set(seen), False in same

    def _timing_task(self, name: str, arms: Mapping[str, Arm], threads: int) -> Task[Times]:
        assert self._timing
        # A process that times fewer arms than the sweep is shorter in proportion.
        share = self._search_s * len(arms) / (len(self._block.parallel_iterations) + 1)
        return self._measurer.timing_task(
            self._one, self._block, name, arms, share, threads, self._timing.shortened
        )

    def _time(self, sweep: Sweep, failed: set[int], race: Race | None) -> None:
        """Other thread counts run after every second process, so that drift falls on all alike."""
        spent, most = 0.0, self._budget_s()
        self._search_s = most if self._given else min(most, _USUAL_BUDGET_S)

        def sound(arms: Mapping[str, Arm]) -> dict[str, Arm]:
            def windows(arm: Arm) -> set[int]:
                return {arm} if isinstance(arm, int) else set(arm.values()) or sweep.own.windows

            return {name: arm for name, arm in arms.items() if not failed & windows(arm)}

        arms, trials = sound(sweep.arms), {n: sound(one) for n, one in sweep.trials.items()}
        if race and sweep.own.threads in trials:  # for what 1 costs in the program's own pool
            trials[sweep.own.threads] |= arms_at([1])
        for number in range(MOST_PROCESSES):
            tasks = [self._timing_task(self._block.timing_job(number), arms, sweep.threads)]
            tasks += [
                self._timing_task(measurements.trial_job(threads, number // 2), tried, threads)
                for threads, tried in trials.items()
                if tried and number % 2 == 0
            ]
            results = self._do(tasks)
            spent += sum(result.job_s for result in results)
            timings = self._measured().sweep.timings
            if timings.is_finished(measurements.BASELINE):
                return
            rough = any(gain.reach > USABLE for gain in timings.speedups(measurements.BASELINE))
            budget = most if rough else self._search_s if sweep.searches or self._given else 0
            enough = number + 1 >= (2 if spent > _LONG_S else FEWEST_PROCESSES)
            if enough and spent + results[0].job_s > budget:
                return

    def _time_as_written(self, own: Own) -> None:
        """With no setting to compare, this is all the timing. A first call cannot stand in for
        it, since that also traces and compiles."""
        spent, arms = whole_s(self._survey), own.added_to({})
        allowed = max(self._given or 0, _LEAST_BUDGET_S)
        for number in range(FEWEST_PROCESSES):
            if spent > allowed:
                return
            name = measurements.written_job(number)
            task = self._measurer.timing_task(
                self._one, self._block, name, arms, allowed, own.threads
            )
            spent += sum(result.job_s for result in self._do([task]))

    def _measured(self) -> Measurements:
        return Measurements.read(self._run, self._block)

    def _confirm(self, sweep: Sweep) -> None:
        """A choice that was made from noisy figures is timed by new processes, beside the best and
        the program as written."""
        measured, own = self._measured(), sweep.own
        if not (choice := choose(measured.searched, own)):
            return
        if not sweep.searches and not sweep.settled:
            return  # the prediction made the choice, and the timing has confirmed it
        window, threads = int(choice.smallest.arm), choice.smallest.series.threads
        arms = arms_at([1, window, int(choice.best.arm)])
        if self._model and window != own.window:
            each = narrowest_windows(self._model, window, threads)
            arms |= {measurements.EACH_ARM: each} if each != self._model.at(window) else {}
        arms = own.added_to(arms) if threads == own.threads else arms
        tasks = []
        for number in range(max(FEWEST_PROCESSES, len(measured.sweep.timings.results) // 2)):
            tasks.append(self._timing_task(measurements.confirming_job(number), arms, threads))
            if threads != own.threads:
                name = measurements.written_job(number)
                tasks.append(self._timing_task(name, own.added_to({}), own.threads))
        self._do(tasks)

    def _weigh(self, sweep: Sweep, race: Race | None) -> None:
        """Measures the memory of the recommendation, unless the sweep has done so."""
        best = recommend(self._measured(), sweep.own, race)
        if not best or self._observed_iterations:
            return
        window, threads = best.parallel_iterations, best.threads
        if threads != sweep.threads or window not in sweep.windows:
            self._do([self._observe_task(measurements.MEMORY_JOB, window, threads, False)])
