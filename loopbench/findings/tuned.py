"""Derives the answer of `tune` from a stored run, so that it can be drawn with no TensorFlow."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from loopbench.errors import InputError
from loopbench.findings.words.cautions import delayed
from loopbench.measure.options import WRITTEN, OptionEvidence
from loopbench.protocol.evidence import Times, Tried
from loopbench.protocol.files import OPTIONS_FILE
from loopbench.protocol.jobs import WRITTEN_ARM, Stage
from loopbench.speed.explanation import Diagnosis, TimeBasis
from loopbench.speed.options import words
from loopbench.speed.options.answer import Option, Tuning, WrittenOption
from loopbench.speed.options.proposals import Proposer
from loopbench.speed.options.soundness import spoken_gap, trains
from loopbench.speed.settings import OwnSettings
from loopbench.stats.timings import call_seconds, delayed_share, is_busy, other_cores
from loopbench.store.directory import Run
from loopbench.targets.words import described


def tuned(run: Run, diagnosis: Diagnosis | None = None) -> Tuning:
    """`diagnosis` saves making it again."""
    run.require_all_jobs()
    if not (run.path / OPTIONS_FILE).is_file() and not run.complete:
        raise InputError(
            f"{run.path} has measured nothing yet. Repeat its `tune` command with --resume."
        )
    evidence, planned = OptionEvidence(run), run.manifest.experiments[0]
    standard, cores = evidence.standard, run.manifest.hardware["cores"]
    diagnosis = diagnosis or Proposer(standard.survey, evidence.pools, cores).diagnosis
    written = _written(evidence)
    rows = {n: _option(evidence, n, written.seconds, diagnosis) for n in evidence.options}
    winners = (n for n, found in evidence.contenders.items() if found == evidence.contest.winner)
    best = next((rows[number] for number in winners), None) if run.complete else None

    def rank(option: Option) -> tuple[bool, float, bool]:
        return option is not best, -(option.speedup or 0.0), option.status == "skipped"

    tolerance = run.manifest.tuning and run.manifest.tuning.tolerance
    answer = Tuning(
        program=planned.experiment.program,
        run=run.path,
        summary="",
        as_written=written,
        best=best,
        options=tuple(sorted(rows.values(), key=rank)),
        cause=diagnosis.cause,
        suggestion=words.suggestion(diagnosis),
        rtol=tolerance.rtol if tolerance else None,
        atol=tolerance.atol if tolerance else None,
        race=words.race(standard.own) if standard.own and standard.races else None,
        warnings=tuple(_warnings(evidence)),
        partial=not run.complete,
        recording=described(planned.blocks[0].call),
    )
    return replace(answer, summary=words.summary(answer))


def _written(evidence: OptionEvidence) -> WrittenOption:
    """Its time is from beside the winner if there is one. Each option's time follows from this one
    and its speed-up, so that the figures agree."""
    tried, pools = evidence.tried(WRITTEN), evidence.pools
    times = _written_times(evidence, "confirm" if evidence.contest.winner else None)
    seconds = tried.call_s if tried else None
    basis: TimeBasis = "seen" if tried else "nothing"
    if times:
        seconds = statistics.geometric_mean(call_seconds(found, WRITTEN_ARM) for found in times)
        basis = "timed"
    return WrittenOption(
        seconds,
        OwnSettings.of(evidence.standard.survey, pools.inter).parallel_iterations,
        pools.inter,
        pools.intra,
        basis,
        peak_bytes=tried.peak_bytes if tried else None,
        compile_seconds=_compile_s(tried),
    )


def _written_times(evidence: OptionEvidence, stage: Stage | None = None) -> list[Times]:
    processes = evidence.measurements.of(evidence.candidate(WRITTEN).process, stage)
    return [
        timed.result
        for timed in processes
        if timed.round >= 0 and WRITTEN_ARM in timed.arms and isinstance(timed.result, Times)
    ]


def _compile_s(tried: Tried | None) -> float | None:
    return max(0.0, tried.first_s - tried.second_s) if tried and tried.second_s else None


def _option(
    evidence: OptionEvidence, number: int, written_s: float | None, diagnosis: Diagnosis
) -> Option:
    option, standard = evidence.options[number], evidence.standard
    skipped = words.skipped(option.skipped, standard.survey, diagnosis) if option.skipped else None
    if option.lever:
        return Option(words.UNTRIED[option.lever], {option.lever: None}, "skipped", skipped)
    name = words.name(option.levers, standard.survey, evidence.listed.rewrites)
    row = Option(name, words.levers_json(option.levers, standard.survey), "pending")
    if option.skipped:
        return replace(row, status="skipped", reason=skipped)
    if failure := evidence.failure(number):
        return replace(row, status=failure.status, reason=failure.error)
    if not (tried := evidence.tried(number)):
        return row
    judged = evidence.sound[number]
    row = replace(
        row,
        reason=judged.reason,
        result=judged.result,
        same_result=judged.is_same,
        largest_gap=judged.gap.largest if judged.gap else 0.0,
        peak_bytes=tried.peak_bytes,
        compile_seconds=_compile_s(tried),
        caveats=tuple(standard.caveats(option.levers)),
    )
    if option.change:
        row = replace(
            row,
            change=str(option.change),
            diff=option.change.diff,
            diff_folder=option.change.folder,
            paste=option.change.paste,
        )
    contest, contender = evidence.contest, evidence.contenders[number]
    confirmed = contest.is_confirmed(contender)
    if not (gain := contest.fresh[contender] if confirmed else contest.searched.get(contender)):
        return row
    return replace(
        row,
        status="ok",
        seconds=written_s and written_s / gain.value,
        speedup=gain.value,
        low=gain.low,
        high=gain.high,
        verdict=gain.verdict,
        processes=gain.processes,
        confirmed=confirmed,
    )


def _warnings(evidence: OptionEvidence) -> Iterator[str]:
    if gap := evidence.standard.unsteady:
        yield (
            f"Two runs of the program as written differ: {spoken_gap(gap)}. Seed its random "
            "numbers, or raise --rtol, so that each option's result can be compared with it."
        )
    if (tried := evidence.tried(WRITTEN)) and not tried.arrays:
        yield "The call returns nothing and has no variables, so there was no result to compare."
    if tried and not tried.moved and trains(evidence.standard.survey):
        yield (
            "This training step left every weight as it was, as at a learning rate of 0. Its "
            "gradients were therefore not compared."
        )
    times = _written_times(evidence)
    if share := delayed_share(times):
        yield delayed(share)
    if is_busy(loads := [found.load for found in times]):
        yield (
            f"Other processes used {other_cores(loads):.1f} cores during the timing, which favours "
            "options with fewer threads. Measure again on a quiet machine."
        )
