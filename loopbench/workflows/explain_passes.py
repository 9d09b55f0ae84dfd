"""The jobs of `explain`, in order. Each pass is planned from the evidence of those before it."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from loopbench.errors import InternalError, ProgramError
from loopbench.execution.local import LocalWorkers
from loopbench.execution.tasks import Task, require_ok
from loopbench.findings.results import same_result
from loopbench.graph.body import Unmodelled
from loopbench.graph.lengths import looping_s
from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Failed, Observed, PipelineRun, Shortened, Times
from loopbench.protocol.files import write_json
from loopbench.protocol.jobs import Arm, ObserveJob, R, SurveyJob
from loopbench.races.verdicts import Check, read_check
from loopbench.runs.manifest import PlannedExperiment
from loopbench.runs.writing import store_manifest
from loopbench.speed.causes.diagnosis import is_settled
from loopbench.speed.predict.prediction import Model, model_of
from loopbench.speed.tuning import measurements
from loopbench.speed.tuning.measurements import Measurements
from loopbench.speed.tuning.recommendation import choose, recommend
from loopbench.speed.tuning.shortening import round_s, shortest_copy
from loopbench.speed.tuning.sweep import Sweep, choose_sweep, narrowest_windows, widest_usual
from loopbench.stats.timings import FEWEST_PROCESSES, MOST_PROCESSES
from loopbench.thresholds import USABLE
from loopbench.workflows.check import check_program, replay_arguments
from loopbench.workflows.measuring import LEAST_ROUNDS, Measurer, Progress, with_time_left
from loopbench.workflows.one_program import OneProgram

SURVEY = SurveyJob(traces=3, measure_costs=True, keep_graph=True, control=True)
_IMPORTS = 4.5  # of TensorFlow; by default, timing ends once `explain` has taken as long
_USUAL_BUDGET_S = 12.0  # which is overrun only while some interval is too wide to use
_LEAST_BUDGET_S, _MOST_BUDGET_S = 3.0, 36.0
_FOR_THE_SEARCH = 0.7  # of the time that is left; the rest confirms what it found
_IMPORTS_FOR_SLOW_CALLS = 4.0  # that the fewest timing processes may take, beside half a call
_ALWAYS_WHOLE_S = 0.25
_MORE_THAN_THE_SWEEP = 2.0  # times its cost, with other pools, the confirmation and memory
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
        workers: LocalWorkers,
        began: float,
    ) -> None:
        """A program that is `importable` can also be loaded in another mode."""
        self._importable, self._workers, self._began = importable, workers, began
        self._shortened: Shortened | None = None
        self._observed: int | None = None  # the iterations of the calls that show memory
        self._search_s = 0.0
        self._round_s = 0.0  # of one timed call at each setting
        self._measurer, self._run, self._one = measurer, measurer.run, one
        self._progress = progress or (lambda *_: None)
        self._block = one.blocks[0]
        self._cores: int = self._run.manifest.hardware["cores"]
        self._given = one.experiment.budget

    @property
    def _budget(self) -> float:
        """The seconds for the search, from now on."""
        if self._given is not None:
            return self._given
        left = self._began + _IMPORTS * self._workers.import_s - time.monotonic()
        return min(_MOST_BUDGET_S, max(_LEAST_BUDGET_S, _FOR_THE_SEARCH * left))

    def _begin(self, stage: int, left_s: float = 0.0) -> None:
        self._progress(with_time_left(_STAGES[stage], left_s), stage, len(_STAGES))

    def _do(self, tasks: Sequence[Task[R]]) -> list[R | Failed]:
        return self._measurer.do("", tasks)

    @property
    def _model(self) -> Model | None:
        return self.model if isinstance(self.model, Model) else None

    def survey(self) -> None:
        self._begin(0)
        (result,) = self._measurer.survey(self._one, [self._block], SURVEY, exact=False)
        self._survey = require_ok(result, self._one.experiment.program)
        self.model = model_of(self._survey, self._cores)

    def measure(self, program: OneProgram) -> None:
        if isinstance(self._survey.execution, PipelineRun):
            self._measurer.measure(self._one)
            return
        sweep = self._plan()
        if self._survey.mode == "eager" and self._importable and not self._one.experiment.inputs:
            self._survey_as_function()
        if self._survey.mode == "eager" and self._block.call:
            return  # its one run is all that there is of it
        whole = self._fits_whole(sweep)
        timed = bool(self._budget and sweep.arms and (whole or self._shorten(sweep)))
        timed = timed and not reach(self._survey).obstacle
        search_s = timed * max(LEAST_ROUNDS * self._round_s, min(self._budget, _USUAL_BUDGET_S))
        confirm_s = search_s / 2 * bool(sweep.trials)
        left_s = 2 * self._round_s * whole + search_s + confirm_s
        self._begin(1, left_s)
        racy = self._check(program, sweep.widest) == "varies"
        self._begin(2, left_s)
        self._observed = None if whole else self._survey.iterations
        failed, differing = self._observe(sweep)
        if timed and 1 not in failed:
            self._begin(3, search_s + confirm_s)
            self._time(sweep, failed)
            self._begin(4, confirm_s)
            self._confirm(racy or differing or not self._survey.swept)

    def _affords(self, sweep: Sweep, round_s: float) -> bool:
        """Whether there is time for the fewest processes, if a round of calls takes so long."""
        extent = self._survey.extent
        spare = (
            _IMPORTS_FOR_SLOW_CALLS * self._workers.import_s + (extent.seconds if extent else 0) / 2
        )
        least = LEAST_ROUNDS * round_s * (_MORE_THAN_THE_SWEEP if sweep.trials else 1)
        return least <= max(spare, self._given or 0)

    def _fits_whole(self, sweep: Sweep) -> bool:
        arms = [arm if isinstance(arm, int) else 1 for arm in sweep.arms.values()]
        call_s = self._survey.whole_s
        self._round_s = (
            round_s(self._model, arms, sweep.threads) if self._model else call_s * len(arms)
        )
        if earlier := self._run.succeeded(self._block.timing_job(0), Times):
            return not earlier.shortened
        return call_s <= _ALWAYS_WHOLE_S or self._affords(sweep, self._round_s)

    def _shorten(self, sweep: Sweep) -> bool:
        """Whether there is a shorter copy to time."""
        copy = self._model and shortest_copy(self._model, sweep.windows, sweep.threads)
        resumed = self._run.has_finished(self._block.timing_job(0))
        if copy and (resumed or self._affords(sweep, self._round_s * copy.share)):
            self._shortened = copy
            self._round_s *= copy.share
        return bool(self._shortened)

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
            bool(self._model and is_settled(self._model)),
        )
        for block in (self._block, self._run.manifest.experiments[0].blocks[0]):
            block.threads, block.parallel_iterations = sweep.threads, sweep.windows
        store_manifest(self._run)
        return sweep

    def _survey_as_function(self) -> None:
        traced = self._block.model_copy(
            update={"mode": "function", "call": None, "survey": measurements.AS_FUNCTION_JOB}
        )
        job = SurveyJob(traces=SURVEY.traces, measure_costs=True)
        self._measurer.survey(self._one, [traced], job, exact=False)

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
            answer = replace(
                answer,
                replay_arguments=replay_arguments(program, widest, answer.iterations, bare=True),
            )
            if self._block.call:  # nor any of the weights that a recording holds
                answer = replace(
                    answer, races=tuple(replace(r, variables=({}, {})) for r in answer.races)
                )
            write_json(file, answer.to_json())
        return self._run.read(measurements.CHECK_FILE, read_check).verdict

    def _observe_task(self, name: str, window: int, threads: int, trace: bool) -> Task[Observed]:
        extent = self._survey.extent
        job = ObserveJob(
            parallel_iterations=window,
            sessions=[1 if extent and looping_s(extent, self._observed) > _ALWAYS_WHOLE_S else 2],
            trace=trace,
            iterations=self._observed,
            traced_iterations=self._survey.iterations,
        )
        return self._measurer.task(self._one, self._block, name, job, threads)

    def _observe(self, sweep: Sweep) -> tuple[set[int], bool]:
        """Gives the settings that failed, and whether any result differs from a steady one at 1."""
        cut = self._survey.cut
        if cut and cut.error and self._observed:
            return set(), False  # the whole call is too slow, and the shortened one fails
        drawn = self._model and len(self._model.unrolled.steps) <= _MOST_DRAWN_STEPS
        drawn = bool(cut and not cut.error) or (drawn and not cut)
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
        share = self._search_s * len(arms) / (len(self._block.parallel_iterations) + 1)
        return self._measurer.timing_task(
            self._one, self._block, name, arms, share, threads, self._shortened
        )

    def _time(self, sweep: Sweep, failed: set[int]) -> None:
        """Other thread counts run after every second process, so that drift falls on all alike."""
        spent, most = 0.0, self._budget
        self._search_s = most if self._given else min(most, _USUAL_BUDGET_S)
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
            measured = self._measured()
            if (timings := measured.sweep.timings).is_finished(measurements.BASELINE):
                return
            rough = any(gain.reach > USABLE for gain in timings.speedups(measurements.BASELINE))
            enough = number + 1 >= (2 if spent > _LONG_S else FEWEST_PROCESSES)
            confirmed = measured.only_confirms and not rough and not self._given
            if enough and (
                confirmed or spent + results[0].job_s > (most if rough else self._search_s)
            ):
                return

    def _measured(self) -> Measurements:
        return Measurements.read(self._run, self._block)

    def _confirm(self, serial_only: bool) -> None:
        """The choice was made from noisy figures, so new processes time it beside the best."""
        measured = self._measured()
        if not (choice := choose(measured.searched, serial_only)):
            return
        if measured.only_confirms and choice.smallest.arm == 1:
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
        if best and best.threads != self._block.threads and not self._observed:
            name = measurements.MEMORY_JOB
            self._do([self._observe_task(name, best.parallel_iterations, best.threads, False)])
