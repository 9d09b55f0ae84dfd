"""Derives the answer of `tune` from a stored run, so that it can be drawn with no TensorFlow."""

from dataclasses import replace

from loopbench.errors import InputError
from loopbench.findings.accounted import with_session_wait
from loopbench.findings.screened import Screening
from loopbench.findings.verified import ScriptFindings
from loopbench.measure.verification import read_verification
from loopbench.protocol.files import OPTIONS_FILE
from loopbench.protocol.journal import read_journal
from loopbench.protocol.levers import Asked, Levers
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options import words
from loopbench.speed.options.answer import Option, Tuning, WrittenOption
from loopbench.speed.whole_run import words as run_words
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.store.directory import Run
from loopbench.targets.words import described
from loopbench.thresholds import LIKELY_GAIN


def tuned(run: Run, diagnosis: Diagnosis | None = None) -> Tuning:
    """`diagnosis` saves making it again."""
    run.require_all_jobs()
    verification, planned = read_verification(run), run.manifest.experiments[0]
    is_screened = (run.path / OPTIONS_FILE).is_file() or (run.complete and not verification)
    if not (is_screened or verification):
        raise InputError(
            f"{run.path} has measured nothing yet. Repeat its `tune` command with --resume."
        )
    asked, call = run.manifest.tuning or Asked(), planned.blocks[0].call
    screening = Screening(run, diagnosis) if is_screened else None
    rows = screening.rows if screening else []
    written = screening.written if screening else _unscreened(run)
    judge: Screening | ScriptFindings | None = screening
    if verification:
        judge = ScriptFindings(verification, screening, asked.any_random)
        rows, written = judge.rows, judge.as_written(written)
    assert judge
    if run.complete:
        rows = [(key, _untimed(row) if row.status == "pending" else row) for key, row in rows]

    def winner(any_random: bool) -> Option | None:
        levers: Levers | None = judge.winner(any_random) if run.complete else None
        return next((row for key, row in rows if key == levers and row.status == "ok"), None)

    best, offer = winner(asked.any_random), winner(True)
    gain = best.speedup if best and best.speedup else 1.0
    if not (offer and not offer.same_result and (offer.speedup or 0) >= LIKELY_GAIN * gain):
        offer = None

    def rank(option: Option) -> tuple[bool, bool, bool, float, bool]:
        gain = -(option.speedup or 0.0)
        return (
            option is not best,
            option is not offer,
            not option.on_script,
            gain,
            option.status == "skipped",
        )

    answer = Tuning(
        program=planned.experiment.program,
        run=run.path,
        summary="",
        as_written=written,
        best=best,
        with_any_random=offer,
        options=tuple(sorted((row for _, row in rows), key=rank)),
        cause=screening.diagnosis.cause if screening else "no_loop",
        suggestion=words.suggestion(screening.diagnosis) if screening else None,
        by_hand=tuple(verification.by_hand) if verification else (),
        rtol=asked.tolerance.rtol,
        atol=asked.tolerance.atol,
        race=screening.race if screening else None,
        warnings=tuple(screening.warnings()) if screening else (),
        unverifiable=verification.failure.error if verification and verification.failure else None,
        partial=not run.complete,
        recording=described(call),
    )
    is_open = verification and not planned.experiment.call
    if is_open and call and (journal := read_journal(run.path)):
        if screening:
            journal = with_session_wait(journal, call, screening.standard.survey)
        is_loop = call.has_loop and call.mode != "eager"
        with_loops = {*call.others, *([call.name] if is_loop else [])}
        edits = [row for key, row in rows if key.edits]
        was_refused = bool(edits) and not any(row.same_result for row in edits)
        answer = _with_cause(answer, WholeRun.of(journal), with_loops, was_refused)
    return replace(answer, summary=words.summary(answer))


def _untimed(row: Option) -> Option:
    return replace(row, status="skipped", reason=row.reason or "The run ended before it was timed.")


def _unscreened(run: Run) -> WrittenOption:
    block, cores = run.manifest.experiments[0].blocks[0], run.manifest.hardware["cores"]
    return WrittenOption(None, None, block.threads, cores, "nothing")


def _with_cause(answer: Tuning, whole: WholeRun, with_loops: set[str], was_refused: bool) -> Tuning:
    """Adds what the script's journal blames, and the advice if no edit has dealt with that."""
    drag, is_replayed = whole.cause(with_loops), answer.as_written.per == "replayed_call"
    if is_replayed and (drag or not answer.as_written.seconds) and (step := whole.account.step):
        seen = replace(answer.as_written, seconds=step.seconds, basis="seen", per="step")
        answer = replace(answer, as_written=seen)
    if not drag:
        return answer
    is_fixed = answer.best or answer.with_any_random
    suggestion = None if is_fixed else run_words.by_hand(whole, drag, was_refused)
    return replace(answer, cause=drag.cause, suggestion=suggestion)
