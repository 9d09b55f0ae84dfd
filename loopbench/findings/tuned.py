"""Derives the answer of `tune` from a stored run, so that it can be drawn with no TensorFlow."""

import statistics
from collections.abc import Iterator
from dataclasses import replace

from loopbench.answers import of_call
from loopbench.errors import InputError
from loopbench.findings.sentences import on_options
from loopbench.findings.sentences.cautions import delayed
from loopbench.protocol.evidence import Times, Tried
from loopbench.speed.options.answer import Option, Tuning, Written
from loopbench.speed.options.contest import FIELD_FILE, WRITTEN, Contest, call_s
from loopbench.speed.options.soundness import spoken_gap, trains
from loopbench.speed.tuning.measurements import Own
from loopbench.speed.tuning.sweep import own_windows
from loopbench.stats.timings import FEWEST_PROCESSES, delayed_share, is_busy, other_cores
from loopbench.store.directory import Run


def tuned(run: Run) -> Tuning:
    run.require_all_jobs()
    if not (run.path / FIELD_FILE).is_file() and not run.complete:
        raise InputError(
            f"{run.path} has measured nothing yet. Repeat its `tune` command with --resume."
        )
    contest, planned = Contest(run), run.manifest.experiments[0]
    written, winner = _written(contest), contest.winner
    rows = {number: _option(contest, number, written.seconds) for number in contest.options}
    best = rows[winner] if winner and run.complete else None

    def rank(one: Option) -> tuple[bool, float, bool]:
        return one is not best, -(one.speedup or 0.0), one.status == "skipped"

    options, standard = tuple(sorted(rows.values(), key=rank)), contest.standard
    tolerance = run.manifest.tuning and run.manifest.tuning.tolerance
    answer = Tuning(
        program=planned.experiment.program,
        run=run.path,
        summary="",
        as_written=written,
        best=best,
        options=options,
        cause=contest.field.cause,
        suggestion=contest.field.suggestion,
        rtol=tolerance.rtol if tolerance else None,
        atol=tolerance.atol if tolerance else None,
        race=on_options.race(standard.own) if standard.own and standard.races else None,
        warnings=tuple(_warnings(contest)),
        partial=not run.complete,
        **of_call(planned.blocks[0].call),
    )
    return replace(answer, summary=on_options.summary(answer))


def _written(contest: Contest) -> Written:
    """Timed beside the winner if there is one, so that the two times give its speed-up."""
    field, tried = contest.field, contest.tried(WRITTEN)
    times = _written_times(contest)
    seconds = list(map(call_s, times))
    if contest.winner:
        seconds = [pair.written for pair in contest.pairs("confirm", contest.winner)]
    seen = tried.call_s if tried else None
    return Written(
        statistics.geometric_mean(seconds) if seconds else seen,
        Own(own_windows(contest.standard.survey), field.threads).window,
        field.threads,
        field.intra_threads,
        "timed" if seconds else "seen" if tried else "nothing",
        peak_bytes=tried.peak_bytes if tried else None,
        compile_seconds=_compile_s(tried),
    )


def _written_times(contest: Contest) -> list[Times]:
    return [*contest.times("search", WRITTEN), *contest.times("confirm", WRITTEN)]


def _compile_s(tried: Tried | None) -> float | None:
    return max(0.0, tried.first_s - tried.second_s) if tried and tried.second_s else None


def _option(contest: Contest, number: int, written_s: float | None) -> Option:
    one, standard = contest.options[number], contest.standard
    if one.lever:
        return Option(on_options.UNTRIED[one.lever], {one.lever: None}, "skipped", one.skipped)
    name = on_options.name(one.levers, standard.survey, contest.field.rewrites)
    row = Option(name, on_options.levers_json(one.levers, standard.survey), "pending")
    if one.skipped:
        return replace(row, status="skipped", reason=one.skipped)
    if failure := contest.failure(number):
        return replace(row, status=failure.status, reason=failure.error)
    if not (tried := contest.tried(number)):
        return row
    judged = contest.sound[number]
    row = replace(
        row,
        reason=judged.reason,
        result=judged.result,
        same_result=judged.is_same,
        largest_gap=judged.gap.largest if judged.gap else 0.0,
        peak_bytes=tried.peak_bytes,
        compile_seconds=_compile_s(tried),
        caveats=tuple(standard.caveats(one.levers)),
    )
    if one.change:
        row = replace(
            row,
            change=str(one.change),
            diff=one.change.diff,
            diff_folder=one.change.folder,
            paste=one.change.paste,
        )
    fresh = contest.confirmed(number)
    confirmed = fresh is not None and fresh.processes >= FEWEST_PROCESSES
    if not (gain := fresh if confirmed else contest.searched.get(number)):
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


def _warnings(contest: Contest) -> Iterator[str]:
    if gap := contest.standard.unsteady:
        yield (
            f"Two runs of the program as written differ: {spoken_gap(gap)}. Seed its random "
            "numbers, or raise --rtol, so that each option's result can be compared with it."
        )
    if (tried := contest.tried(WRITTEN)) and not tried.arrays:
        yield "The call returns nothing and has no variables, so there was no result to compare."
    if tried and not tried.moved and trains(contest.standard.survey):
        yield (
            "This training step left every weight as it was, as at a learning rate of 0. Its "
            "gradients were therefore not compared."
        )
    times = _written_times(contest)
    if share := delayed_share(times):
        yield delayed(share)
    if is_busy(loads := [one.load for one in times]):
        yield (
            f"Other processes used {other_cores(loads):.1f} cores during the timing, which favours "
            "options with fewer threads. Measure again on a quiet machine."
        )
