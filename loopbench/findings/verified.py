"""What the reruns of a script say of each option of `tune`. It overrules what a replay said."""

from dataclasses import replace
from functools import cached_property

from loopbench.findings.screened import Screening
from loopbench.measure.verification import ScriptContest, ScriptTrial, TimedTrial, Verification
from loopbench.protocol.levers import Levers
from loopbench.speed.options import reasons, safety, words
from loopbench.speed.options.answer import Option, Verified, WrittenOption


class ScriptFindings:
    def __init__(
        self, verification: Verification, screening: Screening | None, any_random: bool
    ) -> None:
        self._verification, self._screening = verification, screening
        self._contest = contest = ScriptContest(verification)
        # The script's own time is from beside the winner, if there is one.
        self._shown = (
            contest.winner(any_random) or contest.winner(True) or next(iter(contest.timed), None)
        )

    def winner(self, any_random: bool) -> Levers | None:
        winner = self._contest.winner(any_random)
        return winner.trial.levers if winner else None

    def as_written(self, screened: WrittenOption) -> WrittenOption:
        if not (timed := self._shown):
            return screened
        return replace(screened, seconds=timed.written_s, basis="timed", per=timed.gain_of)

    @cached_property
    def rows(self) -> list[tuple[Levers, Option]]:
        screened = self._screening.rows if self._screening else []
        tried = [(trial.levers, self._row(trial)) for trial in self._verification.trials]
        run = [levers for levers, _ in tried]
        left = ((key, replace(row, verified=None)) for key, row in screened if key not in run)
        return [*tried, *left]

    def _row(self, trial: ScriptTrial) -> Option:
        levers, screening = trial.levers, self._screening
        row = Option(words.name(levers), words.levers_json(levers), "pending")
        if screening:
            earlier = (found for key, found in screening.rows if key == levers)
            kept = next(earlier, None) or screening.named(levers)
            row = replace(
                row,
                name=kept.name,
                peak_bytes=kept.peak_bytes,
                compile_seconds=kept.compile_seconds,
                call_speedup=kept.call_speedup,
            )
        if trial.skipped:
            return replace(row, status="skipped", reason=reasons.skipped(trial.skipped))
        row = replace(row.with_change(trial.change), on_script=True)
        hazards = [*(screening.standard.hazards if screening else ()), *trial.hazards]
        if trial.failure:
            return replace(row, status=trial.failure.status, reason=trial.failure.error)
        if not (compared := trial.compared):
            return row
        gap = compared.difference and compared.difference.gap
        is_known = compared.result != "unknown"
        row = replace(
            row,
            reason=reasons.compared(compared, levers, hazards),
            result=compared.result,
            same_result=compared.is_same if is_known else None,
            largest_gap=gap.largest if gap else 0.0 if compared.is_same else None,
        )
        if not (timed := next((t for t in self._contest.timed if t.trial is trial), None)):
            return replace(row, status="failed")
        of_races = screening.standard.doubts(levers) if screening else ()
        caveats = (*of_races, *reasons.caveats(levers, hazards, trial.more_bytes))
        is_sound = compared.is_same or compared.result == "random_streams"
        beside = self._shown if self._shown and self._shown.gain_of == timed.gain_of else timed
        return replace(
            row.with_gain(timed.gain, beside.written_s),
            confirmed=timed.is_confirmed,
            verified=self._verified(timed, compared.calls) if is_sound else None,
            caveats=caveats,
            unchecked_at=safety.unchecked_at(levers, hazards),
        )

    def _verified(self, timed: TimedTrial, calls: int) -> Verified:
        written, edited = timed.written, timed.edited
        return Verified(
            calls,
            timed.gain.value,
            timed.pays_off_after,
            timed.gain_of,
            steps=edited.steps,
            to_end=not (self._verification.stopped or timed.trial.was_cut_short),
            step_seconds=(written.step_s, edited.step_s),
            all_seconds=(written.whole_s, edited.whole_s),
        )
