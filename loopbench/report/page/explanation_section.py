"""The section that leads the page of a run made by `explain`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from loopbench.findings.explained import Explained
from loopbench.protocol.evidence import Excerpt
from loopbench.report import explain_text as text
from loopbench.report.figures.prediction_plot import prediction_plot
from loopbench.report.figures.style import styled
from loopbench.report.figures.timeline_plot import critical_path_plot
from loopbench.report.page.frame import doubts
from loopbench.report.sections import (
    Beside,
    Fold,
    Listing,
    Part,
    Preformatted,
    Section,
    Sentences,
    Table,
)
from loopbench.report.terminal.check import check_lines
from loopbench.speed.explanation import LoopAnswer
from loopbench.speed.words import gain_over_one
from loopbench.wording import counted


def explanation_section(explained: Explained, excerpts: Sequence[Excerpt]) -> Section:
    with styled():
        parts = [p for p in _parts(explained, excerpts) if p and getattr(p, "texts", True)]
    title = f"What parallel_iterations does for {explained.explanation.program}"
    return Section(title, parts, anchor="explain-run")


def _parts(explained: Explained, excerpts: Sequence[Excerpt]) -> Iterator[Part | None]:
    answer, several = explained.explanation, len(explained.explanation.loops) > 1
    yield Sentences([answer.summary], "answer")
    if answer.race:
        yield Sentences([" ".join([answer.race, *text.race_fixes(answer)])], "problem")
        if (check := answer.check) and check.races:
            found = Preformatted(
                "", "\n".join(check_lines(replace(check, recording=None), not answer.recording))
            )
            add = ["To replay an order, add the script's own arguments after `--`."]
            yield Fold(
                "What the check for races found",
                [found, *[Sentences(add, "aside")] * explained.had_args],
            )
    fix = [text.fix(answer.fix, bool(answer.race))] if answer.fix else []
    origin = [] if several else [one for loop in answer.loops for one in text.loop_origin(loop)]
    said = Sentences(
        [
            " ".join([f"Cause: {text.cause(answer)}", *origin]),
            *fix,
            *answer.next_steps,
            *answer.remarks,
        ],
        "finding",
    )
    blamed = [answer.blamed, *(link.source for loop in answer.loops for link in loop.chain)]
    yield Beside([said, Listing(excerpts, {str(s) for s in blamed if s})]) if excerpts else said
    if not several:
        yield from map(_chain, answer.loops)
    yield Sentences([gain_over_one(answer), *text.basis(answer)])
    if text.has_sweep(answer):
        yield prediction_plot(answer)
    if explained.traced:
        yield critical_path_plot(explained.traced, answer.threads)
    if text.has_sweep(answer):
        title = f"Predicted and measured, with {counted(answer.threads, 'inter-op thread')}"
        note = " ".join(text.other_pools(answer))
        yield Table(title, text.SWEEP_HEADER, text.sweep_rows(answer), note, folded=True)
    if several:
        yield from (Fold(text.loop_title(loop), _loop(loop)) for loop in answer.loops)
    yield from doubts(answer.warnings)


def _loop(loop: LoopAnswer) -> list[Part]:
    after = [*([text.fix(loop.fix)] if loop.fix else []), *text.loop_setting(loop)]
    chain = _chain(loop)
    return [
        Sentences([text.cause(loop), *text.loop_origin(loop)]),
        *([chain] if chain else []),
        Sentences(after),
    ]


def _chain(loop: LoopAnswer) -> Table | None:
    rows = [
        (text.place(link.source), link.source and link.source.text, text.link_says(link))
        for link in loop.chain
    ]
    return Table("Where the time goes", ("line", "code", "what it does"), rows) if rows else None
