"""The answer of `explain`: what to do, then the evidence. In the terminal it fits one screen."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loopbench.findings.explained import Explained
from loopbench.findings.results import Findings
from loopbench.findings.timeline import plain_type
from loopbench.protocol.loop_graph import Source
from loopbench.report import choosing
from loopbench.report.document import (
    Beside,
    BlankLine,
    Document,
    Fold,
    Group,
    Part,
    Plot,
    Rank,
    Row,
    Section,
    SourceLine,
    SourceListing,
    Table,
    Text,
    Tone,
)
from loopbench.report.documents.account import account_parts
from loopbench.report.documents.background import in_brief, run_background
from loopbench.report.documents.caveats import doubts
from loopbench.report.documents.check import check_document
from loopbench.report.documents.run import evidence_section, partial_notice
from loopbench.speed.explanation import Cause, Explanation, Fix, Link, LoopAnswer
from loopbench.speed.words import CAPS, CAUSES, gain_over_one
from loopbench.store.directory import page_of
from loopbench.thresholds import NOTABLE_SHARE
from loopbench.wording import counted, figure, first_few, interval, seconds, size, times

_MOST_SETTINGS = 8
_MOST_PLACES = 3
_PLOT_PREFIX = "explain-run"
_SWEEP_HEADER = (
    "parallel_iterations",
    "predicted",
    "measured",
    "interval",
    "a call",
    "peak memory",
)


def explanation_document(answer: Explanation) -> Document:
    return _document(Explained(answer), None)


def explained_run_document(explained: Explained, findings: Findings) -> Document:
    """Adds what only the run holds: the source, the traces and each setting's figures."""
    return _document(explained, findings)


def _document(explained: Explained, findings: Findings | None) -> Document:
    answer = explained.explanation
    advice = Group([*_steps(answer), *_cause(answer)])
    is_of_loop = bool(answer.basis)  # else the account gave the answer, and no setting was tried
    sections = []
    if findings:
        sections = [_evidence(findings, explained)] if is_of_loop else []
        sections += run_background(findings, on_setting=is_of_loop)
    subject = "What parallel_iterations does for" if is_of_loop else "Where the time goes in"
    return Document(
        opening=[
            *([*partial_notice(findings), *in_brief(findings)] if findings and is_of_loop else ()),
            _paragraph(answer.summary, Rank.ANSWER, "answer", "answer"),
            *_race(explained),
            *_problems(answer),
            Beside([advice, _listing(explained)]),
            *(_speedups(explained) if is_of_loop else _other_costs(answer)),
            *account_parts(answer.account, leads=not is_of_loop),
            *_details(answer),
            *_caveats(answer),
        ],
        sections=sections,
        title=f"{subject} {answer.program}",
        report=page_of(answer.run),
        one_screen=True,
    )


def _evidence(findings: Findings, explained: Explained) -> Section:
    """Its explorer opens on the recommended setting, unless the answer is about a race."""
    answer, result, notes = explained.explanation, findings.experiments[0], []
    wanted, written = answer.recommended.parallel_iterations, answer.as_written
    if not answer.race and (opening := choosing.nearest_drawable(result.blocks[0], wanted)):
        result = replace(result, headline_settings=[[opening]])
        if opening.parallel_iterations != wanted:
            notes.append(
                f"No order was taken at the recommended parallel_iterations={wanted}. The nearest "
                f"setting here is {opening.parallel_iterations}."
            )
    if written and findings.has_loops and written.threads != answer.threads:
        notes.append(
            f"The settings here were all run with {counted(answer.threads, 'inter-op thread')}, "
            f"and are compared with one another. The program as written has {written.threads}."
        )
    section = evidence_section(result, with_timelines=not explained.call_source)
    return replace(section, parts=[*(Text(note, "aside") for note in notes), *section.parts])


def _other_costs(answer: Explanation) -> Iterator[Part]:
    return (_paragraph(remark, Rank.CAUSE, "remark", "finding") for remark in answer.remarks)


def _paragraph(
    text: str, rank: Rank, noun: str, tone: Tone = "prose", lead: str = "", most_lines: int = 4
) -> Text:
    return Text(text, tone, lead, most_lines=most_lines, rank=rank, noun=noun)


def _race(explained: Explained) -> Iterator[Part]:
    answer, check = explained.explanation, explained.explanation.check
    if answer.race:
        yield _paragraph(answer.race, Rank.ANSWER, "race", "problem", "RACE:")
    if not check or not check.races:
        return
    fixes = [
        _paragraph(f"Fix: {fix}", Rank.DOUBT if n else Rank.ACTION, "suggestion", most_lines=5)
        for n, fix in enumerate(dict.fromkeys(race.fix for race in check.races))
    ]
    yield Group(fixes, indented=True)
    # A recorded call may hand back the user's data, which no report shows.
    found = check_document(replace(check, recording=None), values=not answer.recording).parts
    if explained.had_args:
        found.append(
            Text("To replay an order, add the script's own arguments after `--`.", "aside")
        )
    yield Fold(found, "What the check for races found", rank=Rank.DETAIL)
    yield BlankLine(rank=Rank.DETAIL)


def _problems(answer: Explanation) -> Iterator[Part]:
    for n, problem in enumerate(answer.problems):
        rank = Rank.CAUSE if n else Rank.ANSWER
        yield _paragraph(problem, rank, "problem", "problem", "Problem:", most_lines=3)


def _steps(answer: Explanation) -> Iterator[Part]:
    if answer.fix:
        rank = Rank.EVIDENCE if answer.race else Rank.ACTION
        fix = _fix_text(answer.fix, beside_race=bool(answer.race))
        yield _paragraph(fix, rank, "suggestion", "finding", most_lines=5)
    for step in answer.next_steps:
        yield _paragraph(step, Rank.ACTION, "next step", "finding")


def _fix_text(fix: Fix, beside_race: bool = False) -> str:
    lead = "Fix for speed, once the race is gone" if beside_race else "Fix"
    if fix.over_written is None:
        return f"{lead}: {fix.advice}"
    gain = f"{times(fix.over_written)} faster than now"
    if fix.threads:
        threads = counted(fix.threads, "inter-op thread")
        gain += f", with parallel_iterations={fix.parallel_iterations} and {threads}"
    return f"{lead}: {fix.advice} Predicted with this fix: {gain}. {fix.caveat or ''}".rstrip()


def _cause(answer: Explanation) -> Iterator[Part]:
    """The cause, the lines behind it, and the loops that have it."""
    yield BlankLine()
    yield _paragraph(f"Cause: {_cause_text(answer)}", Rank.ACTION, "cause", "finding")
    telling = (
        loop for loop in answer.loops if (loop.cause, loop.blamed) == (answer.cause, answer.blamed)
    )
    heaviest = max(telling, key=lambda loop: loop.share or 0.0, default=None)
    parts = list(_source_lines(answer, heaviest.chain if heaviest else ()))
    if len(answer.loops) > 1:
        parts += _loops_by_cause(answer)
    elif answer.loops:
        (loop,) = answer.loops
        if loop is not heaviest:
            parts += [_source_line(link, Rank.DETAIL) for link in loop.chain]
        parts.append(Text(_origin(loop), rank=Rank.DETAIL))
    yield Group(parts, indented=True)


def _cause_text(answer: Explanation | LoopAnswer) -> str:
    at = f", at {_place(answer.blamed)}" if answer.blamed else ""
    text = f"{CAUSES[answer.cause]}{at}. {answer.reason}"
    if answer.cap:
        widest = max(answer.predicted, key=int, default=None)
        text += f" At parallel_iterations={widest}, the gain is capped by {CAPS[answer.cap]}."
    return text


def _place(source: Source | None) -> str:
    return source.with_caller if source else "(no source line)"


def _listing(explained: Explained) -> Part:
    answer = explained.explanation
    if not (explained.excerpts and (marked := answer.marked) and marked.line):
        return SourceListing(explained.excerpts)
    which = "the one to blame" if answer.blamed else "the one that this answer is about"
    key = Text(f"The marked line, {marked}, is {which}.", "aside", rank=Rank.BACKGROUND)
    return Group([key, SourceListing(explained.excerpts, {str(marked)}, bool(answer.blamed))])


def _source_lines(answer: Explanation, chain: Sequence[Link]) -> Iterator[Part]:
    """The marked line is always among them, and is the last that a full screen would drop."""
    marked = answer.marked
    if marked and str(marked) not in {str(link.source) for link in (*answer.lines, *chain)}:
        says = answer.subject.says if answer.subject else ""
        rank = Rank.ACTION if answer.blamed else Rank.CAUSE
        yield SourceLine(_place(marked), marked.text, says, rank=rank, noun="source line")
    for links, leading in ((answer.lines, Rank.CAUSE), (chain, Rank.EVIDENCE)):
        for n, link in enumerate(links):
            is_marked = marked and _place(link.source) == _place(marked)
            yield _source_line(link, Rank.ACTION if is_marked else leading if n < 2 else Rank.ASIDE)


def _source_line(link: Link, rank: Rank) -> SourceLine:
    """An op is named only where the user's line does not show it."""
    source, op, doer = link.source, plain_type(link.op), "This line"
    if source and source.library:
        doer += f" ({op} in {source.library})" if op else f" (in {source.library})"
    elif op and not (source and source.line):
        doer = f"The op {op}"
    says = f"{doer} {link.says}."
    code = source.text if source else ""
    return SourceLine(_place(source), code, says, rank=rank, noun="source line")


def _loops_by_cause(answer: Explanation) -> Iterator[Part]:
    """A line for all the loops with one cause. Those with the program's cause come first."""
    by_cause: defaultdict[Cause, list[LoopAnswer]] = defaultdict(list)
    for loop in answer.loops:
        by_cause[loop.cause].append(loop)
    minor = 0
    for cause in sorted(by_cause, key=lambda cause: cause != answer.cause):
        loops, is_main = by_cause[cause], cause == answer.cause
        share = _share(loops)
        if not is_main and share is not None and share < NOTABLE_SHARE:
            minor += len(loops)
            continue
        yield _paragraph(_group_text(loops, share), Rank.CAUSE, "loop group", most_lines=2)
        fix = next((loop.fix for loop in loops if loop.fix and loop.fix.over_written), None)
        if fix and not is_main:
            yield Group([_paragraph(_fix_text(fix), Rank.EVIDENCE, "suggestion")], indented=True)
    if minor:
        text = f"{counted(minor, 'other loop')}, with little of the time."
        yield _paragraph(text, Rank.CAUSE, "loop group")


def _share(loops: Sequence[LoopAnswer]) -> float | None:
    """A loop's time includes that of the loops inside it, so those are not counted again."""
    names = {loop.name for loop in loops}
    shares = [loop.share for loop in loops if loop.parent not in names]
    return None if None in shares else min(1.0, sum(filter(None, shares)))


def _group_text(loops: Sequence[LoopAnswer], share: float | None) -> str:
    ranked = sorted(loops, key=lambda loop: -(loop.share or 0.0))
    places = dict.fromkeys(str(loop.source) if loop.source else loop.name for loop in ranked)
    time = f", {share:.0%} of the time" if share is not None else ""
    at = first_few(places, _MOST_PLACES)
    return f"{counted(len(loops), 'loop')} at {at}{time}: {CAUSES[loops[0].cause]}."


def _speedups(explained: Explained) -> Iterator[Part]:
    answer = explained.explanation
    if _has_sweep(answer):
        yield BlankLine()
        yield _curve(answer)
    yield Text(gain_over_one(answer), rank=Rank.DETAIL)
    basis = [answer.basis.says] if answer.basis and answer.basis.says else []
    for remark in (*basis, *answer.remarks):
        yield _paragraph(remark, Rank.ASIDE, "remark")
    yield Plot("cores", explained, _PLOT_PREFIX)
    yield Plot("critical-path", explained, _PLOT_PREFIX)
    if _has_sweep(answer):
        yield Plot("prediction", answer, _PLOT_PREFIX)


def _has_sweep(answer: Explanation) -> bool:
    settable = any(loop.cause != "xla" for loop in answer.loops)
    return settable and bool(answer.predicted or answer.measured)


def _swept(answer: Explanation) -> list[str]:
    return sorted({*answer.predicted, *answer.measured}, key=int)


def _curve(answer: Explanation) -> Table:
    """The speed-ups in two rows. If the settings are too many, it keeps the first and the last."""
    settings = _swept(answer)
    if len(settings) > _MOST_SETTINGS:
        settings = [*settings[: _MOST_SETTINGS - 1], settings[-1]]
    speedups = {
        "predicted": {p: times(gain) for p, gain in answer.predicted.items()},
        "measured": {
            p: "noisy" if gain.is_vague else times(gain.value)
            for p, gain in answer.estimates.items()
        },
    }
    header = [f"parallel_iterations ({counted(answer.threads, 'inter-op thread')})", *settings]
    rows = [
        [f"{name} speed-up over a setting of 1", *map(figures.get, settings)]
        for name, figures in speedups.items()
        if figures
    ]
    return Table(header, rows, note=_other_baseline(answer), rank=Rank.CAUSE, noun="table")


def _other_baseline(answer: Explanation) -> str:
    """Why the recommended setting's gain is not the one in the table."""
    best = answer.recommended
    if best.as_written or not best.over_written or best.over_written <= 1:
        return ""
    gain, gains = times(best.over_written), answer.measured or answer.predicted
    if gain == times(gains.get(str(best.parallel_iterations), 0.0)):
        return ""
    pool = f"a setting of 1 with {counted(answer.threads, 'thread')}"
    return f"The {gain} above is over the program as written, not over {pool}."


def _details(answer: Explanation) -> Iterator[Part]:
    if _has_sweep(answer):
        title = f"Predicted and measured, with {counted(answer.threads, 'inter-op thread')}"
        note = " ".join(_other_pools(answer))
        yield BlankLine(rank=Rank.DETAIL)
        yield Table(_SWEEP_HEADER, _sweep_rows(answer), title, note, folded=True, rank=Rank.DETAIL)
    if len(answer.loops) > 1:
        yield from map(_loop_in_full, answer.loops)
    yield BlankLine(rank=Rank.DETAIL)


def _sweep_rows(answer: Explanation) -> list[Row]:
    calls = {
        str(setting.parallel_iterations): setting.seconds
        for setting in answer.settings
        if setting.threads == answer.threads
    }
    return [
        (
            p,
            times(answer.predicted[p]) if p in answer.predicted else None,
            figure(answer.estimates[p]) if p in answer.estimates else None,
            interval(answer.estimates[p]) if p in answer.estimates and p != "1" else None,
            seconds(time) if (time := calls.get(p)) else None,
            size(answer.peak_bytes[p]) if p in answer.peak_bytes else None,
        )
        for p in _swept(answer)
    ]


def _other_pools(answer: Explanation) -> Iterator[str]:
    for threads in sorted({setting.threads for setting in answer.settings} - {answer.threads}):
        calls = ", ".join(
            f"{seconds(setting.seconds or 0)} at a setting of {setting.parallel_iterations}"
            for setting in answer.settings
            if setting.threads == threads
        )
        yield f"With {counted(threads, 'inter-op thread')}, a call takes {calls}."


def _loop_in_full(loop: LoopAnswer) -> Fold:
    parts = [
        Text(_cause_text(loop)),
        Group([_source_line(link, Rank.DETAIL) for link in loop.chain], indented=True),
        Text(_origin(loop)),
        Text(_fix_text(loop.fix) if loop.fix else ""),
        Text(_own_setting(loop)),
    ]
    return Fold(parts, _loop_title(loop), rank=Rank.DETAIL)


def _loop_title(loop: LoopAnswer) -> str:
    at = f" at {_place(loop.source)}" if not loop.source or loop.source.line else ""
    facts = [
        f"Loop {loop.name}{at}",
        "with its gradient" if loop.gradients else "",
        f"inside {loop.parent}" if loop.parent else "",
        counted(loop.iterations, "iteration") if loop.iterations is not None else "",
        f"{loop.share:.0%} of the time" if loop.share is not None else "",
    ]
    return ", ".join(filter(None, facts))


def _origin(loop: LoopAnswer) -> str:
    """Where a loop comes from, if a library or a gradient built it."""
    if loop.source and loop.source.library:
        line = f" for {loop.source}" if loop.source.line else ""
        text = f"The loop is built at {loop.source.library}{line}."
        if loop.gradients:
            text += " Its gradient is a second loop, and is counted with it."
        return text
    if loop.gradients:
        return f"The loop at {_place(loop.source)} and its gradient are counted as one."
    return ""


def _own_setting(loop: LoopAnswer) -> str:
    if loop.cause == "xla":
        return ""
    if loop.recommended == loop.parallel_iterations:
        text = f"Leave this loop's parallel_iterations at {loop.recommended}."
    else:
        text = (
            f"Recommended for this loop: parallel_iterations={loop.recommended}; it now has "
            f"{loop.parallel_iterations}."
        )
    for p, gain in loop.measured.items():
        if p not in loop.vague and p != "1":
            predicted = f" (predicted: {times(loop.predicted[p])})" if p in loop.predicted else ""
            text += (
                f" Raising only this loop's setting from 1 to {p} gives {times(gain)}{predicted}."
            )
    return text


def _caveats(answer: Explanation) -> Iterator[Part]:
    yield doubts(
        _paragraph(text, Rank.DOUBT, "warning", "warning", "Warning:", most_lines=3)
        for text in answer.warnings
    )
    if call := answer.recording:
        # The first note names the call. The others, such as on made-up inputs, limit the answer.
        for n, note in enumerate(call.notes):
            limits = n > 0 or call.reproduced == "different" or not answer.basis
            yield _paragraph(note, Rank.CAUSE if limits else Rank.EVIDENCE, "note", "aside")
