"""The section that leads the page of a run made by `explain`."""

from collections.abc import Iterator

from loopbench.findings.explained import Explained
from loopbench.races.verdicts import read_check
from loopbench.report import explain_text as text
from loopbench.report.figures.prediction_plot import prediction_plot
from loopbench.report.figures.style import styled
from loopbench.report.figures.timeline_plot import critical_path_plot
from loopbench.report.sections import Part, Preformatted, Section, Sentences, Table
from loopbench.report.terminal.check import check_lines
from loopbench.speed.explanation import LoopAnswer
from loopbench.wording import counted


def explanation_section(explained: Explained) -> Section:
    with styled():
        parts = [part for part in _parts(explained) if part and getattr(part, "texts", True)]
    return Section(f"Explanation of {explained.explanation.program}", parts, anchor="explain-run")


def _parts(explained: Explained) -> Iterator[Part | None]:
    answer, several = explained.explanation, len(explained.explanation.loops) > 1
    if answer.race:
        yield Sentences([answer.race], "problem")
        if answer.check and (check := read_check(answer.check)).races:
            yield Preformatted("What the check for races found", "\n".join(check_lines(check)))
    yield Sentences([answer.headline, f"Cause: {text.cause(answer)}"], "finding")
    if not several:
        yield from map(_chain, answer.loops)
    if answer.fix:
        yield Sentences([text.fix(answer.fix)])
    yield Sentences(answer.advice, "finding")
    yield Sentences(answer.warnings, "warning")
    if text.has_sweep(answer):
        yield prediction_plot(answer)
        title = f"Predicted and measured, with {counted(answer.threads, 'thread')}"
        note = " ".join(text.other_pools(answer))
        yield Table(title, text.SWEEP_HEADER, text.sweep_rows(answer), note)
    if explained.traced:
        yield critical_path_plot(explained.traced, answer.threads)
    if several:
        yield from (Section(text.loop_title(loop), _loop(loop)) for loop in answer.loops)


def _loop(loop: LoopAnswer) -> list[Part]:
    after = [*([text.fix(loop.fix)] if loop.fix else []), *text.loop_setting(loop)]
    chain = _chain(loop)
    return [Sentences([text.cause(loop)]), *([chain] if chain else []), Sentences(after)]


def _chain(loop: LoopAnswer) -> Table | None:
    rows = [
        (text.place(link.source), link.source and link.source.text, text.link_says(link))
        for link in loop.chain
    ]
    return Table("Where the time goes", ("line", "code", "what it does"), rows) if rows else None
