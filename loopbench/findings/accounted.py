"""Derives the explanation of a run whose time is not in a graph loop, from its stored journal."""

from collections.abc import Iterator

from loopbench.findings.results import Findings
from loopbench.protocol.evidence import Failed, GraphRun, Survey, XlaRun
from loopbench.protocol.journal import Journal, read_journal
from loopbench.protocol.recording import ChosenCall
from loopbench.speed.explanation import AsWritten, Diagnosis, Explanation, Link, Recommendation
from loopbench.speed.options.script_edits import has_edit
from loopbench.speed.settings import USUAL_SETTINGS
from loopbench.speed.whole_run import words
from loopbench.speed.whole_run.drags import AnyDrag
from loopbench.speed.whole_run.op_lines import journalled_lines, traced_lines
from loopbench.speed.whole_run.verdict import WholeRun
from loopbench.targets.words import described
from loopbench.thresholds import COPY_SLACK_S, WAITS_IN_SESSION


def whole_run_of(findings: Findings) -> WholeRun | None:
    if not (journal := read_journal(findings.run.path)):
        return None
    block = findings.experiments[0].blocks[0]
    if block.planned.call and block.survey:
        journal = with_session_wait(journal, block.planned.call, block.survey)
    return WholeRun.of(journal)


def with_session_wait(journal: Journal, call: ChosenCall, survey: Survey) -> Journal:
    """A Session's replay is handed its batch. What the real runs took beyond it, they waited."""
    run = survey.execution
    if not (call.typical_s and isinstance(run, GraphRun) and run.unprofiled) or survey.cut:
        return journal
    if call.typical_s < WAITS_IN_SESSION * run.unprofiled.wall_s + COPY_SLACK_S:
        return journal
    wait = {"waiting_share": 1 - run.unprofiled.wall_s / call.typical_s}
    activities = [
        a.model_copy(update={"pipeline": a.pipeline.model_copy(update=wait)})
        if a.is_session and a.pipeline and a.call == call.recorded_as
        else a
        for a in journal.activities
    ]
    return journal.model_copy(update={"activities": activities})


def drag_of(whole: WholeRun, findings: Findings) -> AnyDrag | None:
    """The cause outside the graph calls, unless the user asked about a call."""
    result = findings.experiments[0]
    call, survey = result.blocks[0].planned.call, result.blocks[0].survey
    if not call or (
        call.has_loop and (result.experiment.call or not survey or call.mode == "eager")
    ):
        return None
    return whole.cause({*call.others, *([call.name] if call.has_loop else [])})


def accounted(findings: Findings, whole: WholeRun, drag: AnyDrag | None) -> Explanation:
    result = findings.experiments[0]
    block, account = result.blocks[0], whole.account
    call, threads = block.planned.call, block.planned.threads
    assert call
    if drag:
        found = Diagnosis(
            drag.cause, words.reason(whole, drag), drag.source, words.fix(whole, drag)
        )
        summary = words.summary(whole, drag)
    else:
        found = _in_its_ops(whole, block.survey or block.survey_failure, bool(call.others))
        summary = words.in_its_ops(whole, found.blamed)
    has_no_effect = found.cause in ("eager", "no_loop")
    seconds = call.typical_s or (account.step.seconds if account.step else None)
    intra = call.intra_threads or findings.run.manifest.hardware["cores"]
    return Explanation(
        program=result.experiment.program,
        run=findings.run.path,
        cause=found.cause,
        line=found.line,
        blamed=found.blamed,
        reason=found.reason,
        fix=found.fix,
        threads=threads,
        predicted=dict.fromkeys(map(str, USUAL_SETTINGS), 1.0) if has_no_effect else {},
        recommended=Recommendation(call.widest, threads, over_written=1.0, as_written=True),
        summary=summary,
        next_steps=(words.TUNE,) if drag and has_edit(drag, whole.costs.journal) else (),
        remarks=(*(words.beside_the_table(whole, drag) if drag else ()), *besides(whole, drag)),
        as_written=AsWritten(seconds, None, threads, intra, "seen" if seconds else "nothing"),
        account=account,
        lines=found.lines,
        recording=described(call),
    )


def besides(whole: WholeRun, cause: AnyDrag | None) -> Iterator[str]:
    """The other costs that are worth an edit."""
    yield from (words.also(whole, drag) for drag in whole.drags if drag != cause)
    yield from words.on_keras(whole)


def _in_its_ops(whole: WholeRun, survey: Survey | Failed | None, has_loops: bool) -> Diagnosis:
    lines, lacking = tuple[Link, ...](), ""
    graph, eager = (whole.account.part(kind) for kind in ("graph", "eager"))
    is_eager = (eager.step_seconds, eager.seconds) > (graph.step_seconds, graph.seconds)
    if isinstance(survey, Survey) and not is_eager:
        lines = traced_lines(survey)
        lacking = words.COMPILED if isinstance(survey.execution, XlaRun) else ""
    elif isinstance(survey, Failed):
        lacking = words.unprofiled(survey.error)
    lines = lines or journalled_lines(whole.costs)
    reason = f"{words.why_no_loop(whole, is_eager, has_loops)} {lacking}".rstrip()
    return Diagnosis("no_loop", reason, lines[0].source if lines else None, lines=lines)
