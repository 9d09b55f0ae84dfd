"""Derives the explanation from a stored run, so that it can be drawn again with no TensorFlow."""

import dataclasses
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from loopbench.answers import of_call
from loopbench.findings.results import Findings
from loopbench.findings.sentences import on_explanations, on_lengths
from loopbench.findings.timeline import Timeline, critical_rows
from loopbench.graph.body import Unmodelled
from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Observed, Survey
from loopbench.protocol.recording import own_threads
from loopbench.races.verdicts import Check, read_check
from loopbench.speed.causes.diagnosis import diagnose
from loopbench.speed.causes.unprofiled import priced_as_function
from loopbench.speed.explanation import (
    AsWritten,
    Basis,
    Diagnosis,
    Explanation,
    LoopAnswer,
    Recommendation,
    Setting,
    Speedups,
)
from loopbench.speed.predict.prediction import Model, bytes_per_iteration, model_of
from loopbench.speed.tuning.measurements import (
    AS_FUNCTION_JOB,
    CHECK_FILE,
    MEMORY_JOB,
    Measurements,
)
from loopbench.speed.tuning.recommendation import confirmed_windows, recommend
from loopbench.speed.tuning.sweep import (
    narrowest_windows,
    own_windows,
    predicted_best,
    usual_windows,
)
from loopbench.stats.speedup import Estimate
from loopbench.wording import size


class TracedCall(NamedTuple):
    parallel_iterations: int
    timeline: Timeline
    critical: list[int]  # rows of its ops


class Explained(NamedTuple):
    explanation: Explanation
    traced: TracedCall | None


def explained(findings: Findings, model: Model | Unmodelled | None = None) -> Explained | None:
    """None unless `explain` made the run and surveyed the program. `model` saves building it."""
    survey = findings.run.succeeded(findings.experiments[0].blocks[0].planned.survey, Survey)
    if findings.run.manifest.command != "explain" or not survey:
        return None
    reader = _ExplanationReader(findings, survey, model)
    return Explained(reader.explanation(), reader.traced_call())


class _ExplanationReader:
    def __init__(
        self, findings: Findings, survey: Survey, model: Model | Unmodelled | None
    ) -> None:
        self.findings, self.run, self.result = findings, findings.run, findings.experiments[0]
        self.block = self.result.blocks[0]
        self.survey, self.windows = survey, self.block.planned.parallel_iterations
        if not self.result.experiment.parallel_iterations:
            self.windows = sorted({*self.windows, *usual_windows(survey)})
        self.cores: int = self.run.manifest.hardware["cores"]
        modelled = model or model_of(self.survey, self.cores)
        self.model = modelled if isinstance(modelled, Model) else None
        self.measured = Measurements.read(self.run, self.block.planned)
        self.sweep = self.measured.sweep
        self.diagnosis = self._with_price(diagnose(self.survey, modelled, self.windows, self.sweep))

    @cached_property
    def check(self) -> Check | None:
        stored = (self.run.path / CHECK_FILE).is_file()
        return self.run.read(CHECK_FILE, read_check) if stored else None

    def _with_price(self, diagnosis: Diagnosis) -> Diagnosis:
        survey = self.run.result(AS_FUNCTION_JOB, Survey)
        if not survey or not diagnosis.fix or diagnosis.cause != "eager":
            return diagnosis
        return dataclasses.replace(
            diagnosis, fix=priced_as_function(diagnosis.fix, survey, self.cores)
        )

    def explanation(self) -> Explanation:
        diagnosis, model, settings = self.diagnosis, self.model, self.block.settings
        differing = [s.parallel_iterations or 1 for s in settings if s.same_result is False]
        race = on_explanations.race(self.check, differing if self.survey.swept else [])
        reached = reach(self.survey).obstacle != "eager_caller"
        best, predicted = self._recommendation(bool(race)), self._predicted()
        estimates = {str(p): e for p in self.sweep.windows if (e := self.sweep.speedup(p))}
        if not reached:  # every setting then timed the same program
            estimates = {}
        measured = {window: estimate.value for window, estimate in estimates.items()}
        peaks = {str(s.parallel_iterations): s.peak_bytes for s in settings if s.peak_bytes}
        observed = next((s.iterations for s in settings if s.iterations), None)
        growth = bytes_per_iteration(peaks, model, observed) if model else None
        timed = tuple(self._settings())
        failures = {
            f"Timing at --threads {series.threads}: {failure.error}": failure.fault
            for series in filter(None, (*self.measured.trials, self.measured.confirmation))
            for failure in series.timings.failures
        }
        return Explanation(
            program=self.result.experiment.program,
            run=self.run.path,
            cause=diagnosis.cause,
            line=(diagnosis.blamed.line or None) if diagnosis.blamed else None,
            blamed=diagnosis.blamed,
            reason=diagnosis.reason,
            fix=diagnosis.fix,
            cap=diagnosis.deciding.cap if diagnosis.deciding else None,
            threads=self.sweep.threads,
            predicted=predicted,
            measured=measured,
            estimates=estimates,
            recommended=best,
            loops=self._loops(best, diagnosis.loops),
            findings=self._loops(best, diagnosis.merged or diagnosis.loops),
            settings=timed,
            peak_bytes={} if observed else peaks,
            bytes_per_iteration=growth,
            check=self.check.to_json() if self.check else None,
            race=race,
            headline=on_explanations.lead(diagnosis, predicted, self.sweep)
            if reached
            else on_explanations.UNREACHED,
            advice=tuple(self._advice(best, bool(race), timed, growth)),
            warnings=tuple(self._warnings(predicted, estimates)),
            problems=(*self.result.problems, *failures),
            own_fault=self.findings.own_fault or "loopbench" in failures.values(),
            as_written=self._as_written(timed),
            basis=self._basis(),
            **of_call(self.block.planned.call),
        )

    def _basis(self) -> Basis:
        survey, timings = self.survey, self.sweep.timings
        said = list(on_lengths.traced(survey, bool(self.model and self.model.drifts)))
        wanted = self.result.experiment.budget != 0 and not reach(survey).obstacle
        if copy := timings.shortened:
            said.append(on_lengths.timed(copy))
        elif (
            wanted
            and survey.extent
            and self.run.complete
            and not self.result.problems
            and not timings.results
        ):
            said.append(on_lengths.untimed(survey.extent.seconds))
        return Basis(
            "shortened" if copy else "whole" if timings.results else "nothing",
            copy.iterations if copy else None,
            survey.iterations,
            " ".join(said),
        )

    def _as_written(self, timed: tuple[Setting, ...]) -> AsWritten:
        call, own = self.block.planned.call, own_windows(self.survey)
        window = own.pop() if len(own) == 1 else None
        threads = own_threads(call, self.cores)
        alike = (
            s.seconds for s in timed if (s.parallel_iterations, s.threads) == (window, threads)
        )
        intra = self.block.planned.intra_threads or (call and call.intra_threads) or self.cores
        return AsWritten(next(alike, call.typical_s if call else None), window, threads, intra)

    def _predicted(self) -> Speedups:
        if (model := self.model) and model.swept:
            return {str(p): model.speedup(model.at(p), self.sweep.threads) for p in self.windows}
        no_effect = self.diagnosis.cause in ("xla", "eager", "no_loop")
        return dict.fromkeys(map(str, self.windows), 1.0) if no_effect else {}

    def _settings(self) -> Iterator[Setting]:
        for series in sorted(self.measured.searched, key=lambda series: series.threads):
            for window in series.windows:
                gain = series.speedup(window)
                timed = (window, series.threads, series.seconds(window))
                yield Setting(*timed, gain.value, vague=gain.is_vague) if gain else Setting(*timed)

    def _recommendation(self, racy: bool) -> Recommendation:
        serial_only = racy or not self.survey.swept
        if not (best := recommend(self.measured, serial_only)):
            sound = [s.parallel_iterations or 1 for s in self.block.settings if not s.error]
            given, windows = self.result.experiment.threads, [1] if serial_only else [1, *sound]
            guess = predicted_best(self.model, windows, given) if self.model else None
            return Recommendation(*guess or (1, self.sweep.threads))
        swept = self.block.planned.observe_job(best.parallel_iterations, 0)
        job = self.run.succeeded(
            swept if best.threads == self.sweep.threads else MEMORY_JOB, Observed
        )
        return dataclasses.replace(
            best, peak_bytes=job.peak_bytes if job and not job.iterations else None
        )

    def _loops(self, best: Recommendation, loops: Sequence[LoopAnswer]) -> tuple[LoopAnswer, ...]:
        window = best.parallel_iterations
        own = confirmed_windows(self.measured, window)
        if self.model and best.seconds is None:
            own = narrowest_windows(self.model, window, best.threads)
        return tuple(
            dataclasses.replace(
                loop, recommended=max(own.get(n, window) for n in (loop.name, *loop.gradients))
            )
            if loop.name in self.survey.swept
            else loop
            for loop in loops
        )

    def _advice(
        self, best: Recommendation, racy: bool, timed: tuple[Setting, ...], growth: float | None
    ) -> Iterator[str]:
        if not self.survey.swept or (best.seconds is None and not self.model):
            return
        fastest, fix = recommend(Measurements(self.sweep), False), self.diagnosis.fix
        yield from on_explanations.what_to_set(best, fastest, racy, bool(fix and fix.predicted))
        if self.model and self.diagnosis.cause == "parallel" and not racy:
            yield from on_explanations.as_written(
                self.model, timed, best, self._as_written(timed).threads
            )
        if growth:
            yield f"Memory grows by about {size(growth)} for each iteration in flight."
        if self.model:
            yield from on_explanations.outside_loops(self.model)

    def _warnings(self, predicted: Speedups, estimates: dict[str, Estimate]) -> Iterator[str]:
        if self.check and self.check.verdict == "not_seen":
            yield f"`check` could not prove that the result is safe. {self.check.reason}"
        busy = self.sweep.timings.busy
        if self.survey.swept:
            yield from on_explanations.disagreement(predicted, estimates, self.diagnosis, busy)
        if self.model and self.model.costs.busy and not busy:
            yield (
                "Other processes held cores while the traces were taken, so the prediction is "
                "rough. Measure again on a quiet machine."
            )
        yield from self.result.warnings

    def traced_call(self) -> TracedCall | None:
        traced = [s for s in self.block.settings if s.timeline and len(s.timeline.ops)]
        if not (self.model and self.model.swept and traced):
            return None
        window, timeline = traced[-1].parallel_iterations or 1, traced[-1].timeline
        assert timeline
        return TracedCall(window, timeline, critical_rows(self.model, timeline, window))
