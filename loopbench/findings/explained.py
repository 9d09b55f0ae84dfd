"""Derives the explanation from a stored run, so that it can be drawn again with no TensorFlow."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loopbench.findings.accounted import accounted, besides, drag_of, whole_run_of
from loopbench.findings.compared_calls import CallSource
from loopbench.findings.results import Findings
from loopbench.findings.shown_source import shown_source
from loopbench.graph.body import Unmodelled
from loopbench.graph.reach import reach
from loopbench.measure.candidates import Measurements, timed_processes
from loopbench.measure.recommendation import SweepTimes, cure_of, recommend_untimed
from loopbench.protocol.evidence import EagerRun, Excerpt, Observed, Survey
from loopbench.protocol.files import CHECK_FILE
from loopbench.protocol.jobs import Arm, ObserveJob, arm_name
from loopbench.protocol.pools import own_pools
from loopbench.races.answer import read_check
from loopbench.races.verdicts import may_hide_a_race
from loopbench.speed import words
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.causes.kept import kept_for_gradient
from loopbench.speed.causes.unprofiled import priced_as_function
from loopbench.speed.explanation import (
    AsWritten,
    Basis,
    Diagnosis,
    Explanation,
    LoopAnswer,
    RaceCure,
    Recommendation,
    Setting,
    Speedups,
    Subject,
    TimeBasis,
)
from loopbench.speed.next_steps import Advice
from loopbench.speed.predict.prediction import Model, bytes_per_iteration, model_of
from loopbench.speed.settings import OwnSettings, lowest_for_each_loop, usual_settings
from loopbench.speed.whole_run.op_lines import traced_lines
from loopbench.speed.whole_run.replayed_input import without_false_waits
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.stats.speedup import Estimate
from loopbench.targets.words import described
from loopbench.thresholds import ALL_LOOPING
from loopbench.wording import size

AS_FUNCTION_JOB = "as-function-survey"
MEMORY_JOB = "recommended-memory"


class BusyCores(NamedTuple):
    """How many cores the program kept busy, where they are what holds it back."""

    cores: int
    in_one_iteration: float | None  # as the cause gives it
    by_setting: dict[int, float]  # in the timed calls of the sweep
    as_written: float | None


class Explained(NamedTuple):
    explanation: Explanation
    call_source: CallSource | None = None
    busy_cores: BusyCores | None = None
    had_args: bool = False  # the script's own, which a run does not hold
    excerpts: tuple[Excerpt, ...] = ()


def explained(findings: Findings, model: Model | Unmodelled | None = None) -> Explained | None:
    """None unless `explain` made the run and measured enough. `model` saves building it."""
    if findings.run.manifest.command != "explain":
        return None
    block, whole = findings.experiments[0].blocks[0], whole_run_of(findings)
    if whole and (call := block.planned.call):
        drag = drag_of(whole, findings)
        if findings.run.complete and (drag or not call.has_loop):
            answer = accounted(findings, whole, drag)
            excerpts = [*(block.survey.excerpts if block.survey else ()), *whole.excerpts]
            return Explained(answer, excerpts=shown_source(excerpts, answer.marked))
    if not (survey := findings.run.succeeded(block.planned.survey, Survey)):
        return None
    reader = _ExplanationReader(findings, survey, model, whole)
    answer = reader.explanation()
    had_args = bool(findings.run.manifest.experiments[0].args_digest)
    excerpts = [*findings.experiments[0].excerpts, *(whole.excerpts if whole else ())]
    shown = shown_source(excerpts, answer.marked)
    return Explained(answer, reader.call_source(), reader.busy_cores(), had_args, shown)


class _ExplanationReader:
    def __init__(
        self,
        findings: Findings,
        survey: Survey,
        model: Model | Unmodelled | None,
        whole: WholeRun | None,
    ) -> None:
        self.whole = whole
        self.findings, self.run, self.result = findings, findings.run, findings.experiments[0]
        self.block = self.result.blocks[0]
        planned = self.block.planned
        fed = without_false_waits(survey, planned.call, whole)
        self.survey = survey = fed or survey
        self.waits_falsely = bool(fed)
        self.cores: int = self.run.manifest.hardware["cores"]
        self.pools = own_pools(planned.call, survey, self.cores)
        self.own = OwnSettings.of(survey, self.pools.inter)
        self.settings = planned.parallel_iterations
        if not self.result.experiment.parallel_iterations:
            self.settings = sorted({*self.settings, *usual_settings(self.own)})
        modelled = model or model_of(survey, self.cores)
        self.model = modelled if isinstance(modelled, Model) else None
        self.times = SweepTimes(Measurements(timed_processes(self.run)), planned, self.own)
        self.sweep = self.times.sweep
        found = diagnose(survey, modelled, self.settings, self.sweep, self.own.threads)
        self.diagnosis = self._with_price(found)
        self.kept = kept_for_gradient(survey, self.model) if self.model else None
        self.check = self.run.read_if_there(CHECK_FILE, read_check)

    def _with_price(self, diagnosis: Diagnosis) -> Diagnosis:
        survey = self.run.result(AS_FUNCTION_JOB, Survey)
        if not survey or not diagnosis.fix or diagnosis.cause != "eager":
            return diagnosis
        return priced_as_function(
            diagnosis, self.survey.call_s, survey, self.cores, self.pools.inter
        )

    def explanation(self) -> Explanation:
        diagnosis, model, settings = self.diagnosis, self.model, self.block.settings
        differing = [s.parallel_iterations or 1 for s in settings if s.same_result is False]
        differing = differing if self.survey.swept else []
        race, obstacle = cure_of(self.check, bool(differing)), reach(self.survey).obstacle
        reached = obstacle != "eager_caller"
        best, predicted = self._recommendation(race), self._predicted()
        written, scoped = self._as_written(), bool(self.result.experiment.scope)
        advice = Advice(self.survey, diagnosis, self.pools, written, best, race, scoped)
        estimates = {
            str(setting): gain
            for setting in self.sweep.timings.settings
            if reached and (gain := self.sweep.speedup(setting))  # else all timed the same program
        }
        measured = {setting: estimate.value for setting, estimate in estimates.items()}
        peaks = {str(s.parallel_iterations): s.peak_bytes for s in settings if s.peak_bytes}
        observed = next((s.iterations for s in settings if s.iterations), None)
        growth = bytes_per_iteration(peaks, model, observed) if model else None
        failures = {
            f"Timing at --threads {pool.threads}: {failure.error}": failure.fault
            for pool in self.times.pools
            if pool.threads != self.sweep.threads  # the sweep's are among the run's problems
            for failure in pool.timings.failures
            if not obstacle or failure.fault == "loopbench"  # the answer then needs no timing
        }
        return Explanation(
            program=self.result.experiment.program,
            run=self.run.path,
            cause=diagnosis.cause,
            line=diagnosis.line,
            blamed=diagnosis.blamed,
            reason=diagnosis.reason,
            fix=diagnosis.fix,
            cap=diagnosis.deciding.cap if diagnosis.deciding else None,
            threads=self.sweep.threads,
            predicted=predicted,
            measured=measured,
            estimates=estimates,
            recommended=best,
            account=self.whole.account if self.whole else None,
            lines=traced_lines(self.survey) if obstacle == "no_loop" else (),
            loops=self._loops(best, diagnosis.loops),
            settings=tuple(self._settings()),
            peak_bytes={} if observed else peaks,
            bytes_per_iteration=growth,
            kept_for_gradient=self.kept,
            check=self.check,
            race=words.race(self.check, differing),
            summary=advice.summary,
            next_steps=tuple(advice.next_steps()),
            remarks=tuple(self._remarks(race, growth)),
            warnings=tuple(self._warnings(predicted, estimates)),
            problems=(*self.result.problems, *failures),
            own_fault=self.findings.own_fault or "loopbench" in failures.values(),
            as_written=written,
            basis=self._basis(),
            subject=self._subject(),
            recording=described(self.block.planned.call),
        )

    def _basis(self) -> Basis:
        survey, timings = self.survey, self.sweep.timings
        said = list(words.traced_in_part(survey, bool(self.model and self.model.drifts)))
        copy = timings.shortened
        wanted = self.result.experiment.budget != 0 and not reach(survey).obstacle
        if self.waits_falsely:
            said.append(words.WAITS_FALSELY)
        elif copy:
            said.append(words.timed_shortened(copy))
        elif (
            wanted
            and survey.extent
            and self.run.complete
            and not self.result.problems
            and not timings.results
        ):
            said.append(words.too_slow_to_time(survey.extent.seconds))
        return Basis(
            "shortened" if copy else "whole" if timings.results else "nothing",
            copy.iterations if copy else None,
            survey.iterations,
            " ".join(said),
        )

    def _as_written(self) -> AsWritten:
        intra = self.block.planned.intra_threads or self.pools.intra
        seconds, basis = self._time_as_written(intra == self.pools.intra)
        return AsWritten(seconds, self.own.parallel_iterations, self.own.threads, intra, basis)

    def _time_as_written(self, own_intra: bool) -> tuple[float | None, TimeBasis]:
        """The time of a call as written, and which evidence gave it. The best available is used."""
        call, survey, extent = self.block.planned.call, self.survey, self.survey.extent
        if written := self.times.written:
            shortened = self.times.pool(self.own.threads).timings.shortened
            return self.times.seconds(written), "shortened" if shortened else "timed"
        if call and call.typical_s and own_intra:
            return call.typical_s, "seen"
        if survey.mode == "eager" and survey.call_s:
            return survey.call_s, "seen"
        # A first call also builds, and is made before an imported program's pool is known.
        in_own_pool = ((call and call.threads) or self.cores) == self.own.threads
        if extent and in_own_pool and extent.looping_s >= ALL_LOOPING * extent.seconds:
            return extent.seconds, "seen"
        if self.model and self.model.swept:
            return self.model.seconds({}, self.own.threads), "predicted"
        return None, "nothing"

    def _predicted(self) -> Speedups:
        if (model := self.model) and model.swept:
            return {str(p): model.speedup(model.at(p), self.sweep.threads) for p in self.settings}
        no_effect = self.diagnosis.cause in ("xla", "eager", "no_loop")
        return dict.fromkeys(map(str, self.settings), 1.0) if no_effect else {}

    def _settings(self) -> Iterator[Setting]:
        for pool in self.times.pools:
            for setting in pool.timings.settings:
                gain = pool.speedup(setting)
                timed = (setting, pool.threads, pool.seconds(setting))
                yield Setting(*timed, gain.value, vague=gain.is_vague) if gain else Setting(*timed)

    def _recommendation(self, race: RaceCure | None) -> Recommendation:
        if not (best := self.times.recommendation(race)):
            sound = [s.parallel_iterations or 1 for s in self.block.settings if not s.error]
            # A prediction that the timing has contradicted is no ground for a change.
            model = None if self.diagnosis.cause == "unclear" else self.model
            given = self.result.experiment.threads
            return recommend_untimed(model, self.own, race, [1, *sound], given)
        setting, planned = best.parallel_iterations, self.block.planned
        swept = best.threads == self.sweep.threads and setting in planned.parallel_iterations
        name = planned.observe_job(setting, 0) if swept else MEMORY_JOB
        job = self.run.succeeded(name, Observed)
        if job and not swept and not self._weighed(best):
            job = None
        return dataclasses.replace(
            best, peak_bytes=job.peak_bytes if job and not job.iterations else None
        )

    def _weighed(self, best: Recommendation) -> bool:
        """The rule that picks it may have changed since the run measured one's memory."""
        asked = self.run.request(MEMORY_JOB)
        assert isinstance(asked.job, ObserveJob)
        setting = (asked.job.parallel_iterations, asked.setup.threads)
        return setting == (best.parallel_iterations, best.threads)

    def _loops(self, best: Recommendation, loops: Sequence[LoopAnswer]) -> tuple[LoopAnswer, ...]:
        setting = best.parallel_iterations
        if best.as_written or setting == self.own.parallel_iterations:
            return tuple(
                dataclasses.replace(loop, recommended=loop.parallel_iterations) for loop in loops
            )
        own = self.times.confirmed_for_each_loop(setting, best.threads)
        if self.model and best.seconds is None:
            own = lowest_for_each_loop(self.model, setting, best.threads)
        return tuple(
            dataclasses.replace(
                loop, recommended=max(own.get(n, setting) for n in (loop.name, *loop.gradients))
            )
            if loop.name in self.survey.swept
            else loop
            for loop in loops
        )

    def _remarks(self, race: RaceCure | None, growth: float | None) -> Iterator[str]:
        if self.whole:
            yield from besides(self.whole, None)
        if reach(self.survey).obstacle:
            return
        if race:
            if fastest := self.times.favourite():
                yield words.without_the_race(fastest)
        elif self.model and self.diagnosis.cause == "parallel":
            written, pool = self.times.written, self.times.pool(self.own.threads)
            gain = pool.speedup(written.parallel_iterations) if written else None
            measured = gain.value if gain and not gain.is_vague else None
            yield words.as_written(self.model, self.own, measured)
        if self.kept:
            yield words.kept_tensors(self.kept)
        if growth:
            yield f"Memory grows by about {size(growth)} for each iteration that runs at once."
        if self.model:
            yield from words.outside_loops(self.model)

    def _warnings(self, predicted: Speedups, estimates: dict[str, Estimate]) -> Iterator[str]:
        if self.check and may_hide_a_race(self.check):
            yield f"`check` could not prove that the result never varies. {self.check.reason}"
        busy = self.sweep.timings.busy
        if self.survey.swept:
            yield from words.disagreement(predicted, estimates, self.diagnosis, busy)
        if self.model and self.model.costs.busy and not busy:
            yield (
                "Other processes were using the cores while the program was profiled, so the "
                "prediction is rough. Measure again on a quiet machine."
            )
        yield from self.result.warnings

    def _subject(self) -> Subject | None:
        found, run = self.diagnosis, self.survey.execution
        if found.blamed:
            return None
        pipelines = (pipeline for _, pipeline in self.result.pipelines)
        for cause in (cause for pipeline in pipelines for cause in pipeline.causes):
            if cause.source:
                return Subject(cause.source, cause.why)
        loops = [loop.source for loop in (found.deciding, *found.loops) if loop]
        if loop := run.loop if isinstance(run, EagerRun) else next(filter(None, loops), None):
            return Subject(loop, words.THE_LOOP)
        defined = self.survey.defined_at
        return Subject(defined, words.THE_PROGRAM) if defined else None

    def call_source(self) -> CallSource | None:
        if not (self.model and self.model.swept):
            return None
        deciding, run = self.diagnosis.deciding, None if self.waits_falsely else self.run
        paths = deciding.paths if deciding else ()
        return CallSource(run, self.survey, self.model, self.own, paths)

    def busy_cores(self) -> BusyCores | None:
        deciding = self.diagnosis.deciding
        if not deciding or (deciding.cause != "cores_saturated" and deciding.cap != "cores"):
            return None

        if any(pool.timings.busy for pool in self.times.pools):  # others had the cores meanwhile
            return BusyCores(self.cores, deciding.busy_cores, {}, None)

        def used(threads: int, arm: Arm) -> float:
            return min(self.cores, self.times.pool(threads).timings.cores_used(arm_name(arm)))

        written = self.times.written
        return BusyCores(
            self.cores,
            deciding.busy_cores,
            {p: used(self.sweep.threads, p) for p in self.sweep.timings.settings},
            used(self.own.threads, written.parallel_iterations) if written else None,
        )
