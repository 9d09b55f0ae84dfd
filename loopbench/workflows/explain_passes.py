"""The jobs of `explain`, in order. Each pass is planned from the evidence of those before it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from loopbench.errors import InternalError, ProgramError
from loopbench.execution.tasks import Task, require_ok
from loopbench.findings.results import same_result
from loopbench.graph.body import Unmodelled
from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Failed, Observed, PipelineRun, Times
from loopbench.protocol.files import write_json
from loopbench.protocol.jobs import Arm, ObserveJob, R, SurveyJob
from loopbench.races.verdicts import Check, read_check
from loopbench.runs.manifest import PlannedExperiment
from loopbench.runs.writing import store_manifest
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.tuning import measurements
from loopbench.speed.tuning.measurements import Measurements
from loopbench.speed.tuning.recommendation import choose, recommend
from loopbench.speed.tuning.sweep import Sweep, choose_sweep, narrowest_windows, widest_usual
from loopbench.stats.timings import FEWEST_PROCESSES, MOST_PROCESSES
from loopbench.thresholds import USABLE
from loopbench.workflows.check import check_program, replay_arguments
from loopbench.workflows.measuring import Measurer, Progress
from loopbench.workflows.one_program import OneProgram

DEFAULT_BUDGET_S = 12.0
_OVERTIME_S = 24.0  # beyond the default budget, while some interval is too wide to use
SURVEY = SurveyJob(traces=3, measure_costs=True, keep_graph=True, control=True)
_LEAST_BUDGET_S, _USUAL_SURVEY_S = 4.0, 3.0
_LONG_S = 60.0  # of timing, after which two processes must do
_MOST_DRAWN_STEPS = 50_000  # a longer call takes seconds to trace, and its timeline is a blur
_STAGES = ("tracing at 1", "checking for races", "measuring memory", "timing", "confirming")


class Passes:
    model: Model | Unmodelled

    def __init__(
        self,
        measurer: Measurer,
        one: PlannedExperiment,
        progress: Progress | None,
        importable: bool,
    ) -> None:
        """A program that is `importable` can also be loaded in another mode."""
        self._importable = importable
        self._measurer, self._run, self._one = measurer, measurer.run, one
        self._progress = progress or (lambda *_: None)
        self._block = one.blocks[0]
        self._cores: int = self._run.manifest.hardware["cores"]
        budget = one.experiment.budget
        self._budget = DEFAULT_BUDGET_S if budget is None else budget

    def _begin(self, stage: int) -> None:
        self._progress(_STAGES[stage], stage, len(_STAGES))

    def _do(self, tasks: Sequence[Task[R]]) -> list[R | Failed]:
        return self._measurer.do("", tasks)

    @property
    def _model(self) -> Model | None:
        return self.model if isinstance(self.model, Model) else None

    def survey(self) -> None:
        self._begin(0)
        (result,) = self._measurer.survey(self._one, [self._block], SURVEY)
        self._survey = require_ok(result, self._one.experiment.program)
        self.model = model_of(self._survey, self._cores)
        if self._one.experiment.budget is None:  # many cheap ops are slow to trace and to model
            self._budget = max(
                _LEAST_BUDGET_S, self._budget - max(0.0, self._survey.job_s - _USUAL_SURVEY_S)
            )

    def measure(self, program: OneProgram) -> None:
        if isinstance(self._survey.execution, PipelineRun):
            self._measurer.measure(self._one)
            return
        sweep = self._plan()
        if self._survey.mode == "eager" and self._importable and not self._one.experiment.inputs:
            self._survey_as_function()
        if self._survey.mode == "eager" and self._block.call:
            return  # its one run is all that there is of it
        self._begin(1)
        racy = self._check(program, max(sweep.windows)) == "varies"
        self._begin(2)
        failed, differing = self._observe(sweep)
        serial_only = racy or differing or not self._survey.swept
        if self._budget and 1 not in failed and not reach(self._survey).obstacle:
            self._begin(3)
            self._time(sweep, failed)
            self._begin(4)
            self._confirm(serial_only)

    def _plan(self) -> Sweep:
        """The manifest gets the settings that the prediction picked."""
        experiment = self._one.experiment
        sweep = choose_sweep(
            self._survey,
            self._model,
            self._cores,
            experiment.parallel_iterations,
            experiment.threads,
            self._block.call.threads if self._block.call else None,
        )
        for block in (self._block, self._run.manifest.experiments[0].blocks[0]):
            block.threads, block.parallel_iterations = sweep.threads, sweep.windows
        store_manifest(self._run)
        return sweep

    def _survey_as_function(self) -> None:
        traced = self._block.model_copy(update={"mode": "function", "call": None})
        job = SurveyJob(traces=SURVEY.traces, measure_costs=True)
        self._do([self._measurer.task(self._one, traced, measurements.AS_FUNCTION_JOB, job, 1)])

    def _check(self, program: OneProgram, widest: int) -> str:
        file = self._run.path / measurements.CHECK_FILE
        if not file.is_file():
            try:
                answer = check_program(
                    program, self._survey, self._run.folder(self._block.survey), widest
                )
            except (ProgramError, InternalError) as error:
                answer = Check("not_seen", str(error), parallel_iterations=widest)
            # A run holds no path, so that it can be shared.
            answer = replace(answer, replay_arguments=replay_arguments(program, widest, bare=True))
            if self._block.call:  # nor any of the weights that a recording holds
                answer = replace(
                    answer, races=tuple(replace(r, variables=({}, {})) for r in answer.races)
                )
            write_json(file, answer.to_json())
        return self._run.read(measurements.CHECK_FILE, read_check).verdict

    def _observe_task(self, name: str, window: int, threads: int, trace: bool) -> Task[Observed]:
        job = ObserveJob(parallel_iterations=window, sessions=[2], trace=trace)
        return self._measurer.task(self._one, self._block, name, job, threads)

    def _observe(self, sweep: Sweep) -> tuple[set[int], bool]:
        """Gives the settings that failed, and whether any result differs from a steady one at 1."""
        drawn = self._model and len(self._model.unrolled.steps) <= _MOST_DRAWN_STEPS
        traced = {1, widest_usual(sweep.windows)} if drawn else set()
        tasks = [
            self._observe_task(self._block.observe_job(p, 0), p, sweep.threads, p in traced)
            for p in sweep.windows
        ]
        results = zip(sweep.windows, self._do(tasks), strict=True)
        seen = {p: result.results for p, result in results if isinstance(result, Observed)}
        same = (same_result(one, seen.get(1, []), 1, self._survey) for one in seen.values())
        return set(sweep.windows) - set(seen), False in same

    def _timing_task(self, name: str, arms: Mapping[str, Arm], threads: int) -> Task[Times]:
        # A process that times fewer arms than the sweep is shorter in proportion.
        share = self._budget * len(arms) / (len(self._block.parallel_iterations) + 1)
        return self._measurer.timing_task(self._one, self._block, name, arms, share, threads)

    def _time(self, sweep: Sweep, failed: set[int]) -> None:
        """Other thread counts run after every second process, so that drift falls on all alike."""
        spent = 0.0
        arms = {
            name: arm
            for name, arm in sweep.arms.items()
            if not failed & ({arm} if isinstance(arm, int) else set(arm.values()))
        }
        for number in range(MOST_PROCESSES):
            tasks = [self._timing_task(self._block.timing_job(number), arms, sweep.threads)]
            for threads, windows in sweep.trials.items() if number % 2 == 0 else ():
                name = measurements.trial_job(threads, number // 2)
                tried = {str(p): p for p in windows if p not in failed}
                tasks.append(self._timing_task(name, tried, threads))
            results = self._do(tasks)
            spent += sum(result.job_s for result in results)
            timings = self._measured().sweep.timings
            if timings.is_finished(measurements.BASELINE):
                return
            rough = any(gain.reach > USABLE for gain in timings.speedups(measurements.BASELINE))
            overtime = _OVERTIME_S * (rough and self._one.experiment.budget is None)
            enough = number + 1 >= (2 if spent > _LONG_S else FEWEST_PROCESSES)
            if enough and spent + results[0].job_s > self._budget + overtime:
                return

    def _measured(self) -> Measurements:
        return Measurements.read(self._run, self._block)

    def _confirm(self, serial_only: bool) -> None:
        """The choice was made from noisy figures, so new processes time it beside the best."""
        measured = self._measured()
        if not (choice := choose(measured.searched, serial_only)):
            return
        window, threads = int(choice.smallest.arm), choice.smallest.series.threads
        arms: dict[str, Arm] = {str(p): p for p in (1, window, int(choice.best.arm))}
        if self._model:
            each = narrowest_windows(self._model, window, threads)
            arms |= {measurements.EACH_ARM: each} if each != self._model.at(window) else {}
        processes = max(FEWEST_PROCESSES, len(measured.sweep.timings.results) // 2)
        names = map(measurements.confirming_job, range(processes))
        self._do([self._timing_task(name, arms, threads) for name in names])
        best = recommend(self._measured(), serial_only)
        if best and best.threads != self._block.threads:
            name = measurements.MEMORY_JOB
            self._do([self._observe_task(name, best.parallel_iterations, best.threads, False)])
