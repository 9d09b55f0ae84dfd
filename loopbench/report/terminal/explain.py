"""An explanation in the terminal: what to do, then the evidence. By default it fits one screen."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from loopbench.report import explain_text as text
from loopbench.report.terminal.check import call_lines, wrapped
from loopbench.report.terminal.columns import aligned
from loopbench.speed.explanation import Explanation, LoopAnswer
from loopbench.speed.words import gain_over_one
from loopbench.store.directory import page_of
from loopbench.thresholds import NOTABLE_SHARE
from loopbench.wording import clipped, counted, first_few, listed, times

SCREEN_LINES, SCREEN_COLUMNS = 24, 100
_CLOSING_LINES = 3  # what was left out, and where the report is
_LONGEST_PARAGRAPH = 4
_MOST_SETTINGS = 8
_MOST_PLACES = 3
_LONGEST_CODE = 110
_MINOR_SHARE = 0.02
# What does not fit is left out, from the last of these.
_ANSWER, _ACTION, _CAUSE, _DOUBT, _EVIDENCE, _ASIDE = range(6)


class _Part(NamedTuple):
    rank: int
    noun: str  # by which it is counted if it is left out
    lines: list[str]


def explanation_lines(answer: Explanation, verbose: bool = False) -> Iterator[str]:
    yield from _in_full(answer) if verbose else _fitted(list(_parts(answer)))
    yield f"Report: {page_of(answer.run)}"


def _fitted(parts: Sequence[_Part]) -> Iterator[str]:
    room, kept = SCREEN_LINES - _CLOSING_LINES, set()
    if sum(len(part.lines) for part in parts) < SCREEN_LINES and not _is_cut(parts):
        room = SCREEN_LINES
    for number, part in sorted(enumerate(parts), key=lambda pair: pair[1].rank):
        if len(part.lines) <= room:
            room -= len(part.lines)
            kept.add(number)
    yield from (line for number in sorted(kept) for line in parts[number].lines)
    left = Counter(part.noun for number, part in enumerate(parts) if number not in kept)
    if left:
        nouns = listed(counted(count, noun) for noun, count in left.items())
        yield from _short(f"Left out: {nouns}. See --verbose, or the report.", "", 2)
    elif _is_cut(parts):
        yield "For the lines that are cut short, see --verbose, or the report."


def _is_cut(parts: Sequence[_Part]) -> bool:
    return any(part.lines[-1].endswith("…") for part in parts if part.lines)


def _parts(answer: Explanation) -> Iterator[_Part]:
    """The parts of the answer, in the order in which they are shown."""
    yield _Part(_ANSWER, "answer", _short(answer.summary))
    if answer.race:
        yield _Part(_ANSWER, "race", _short(answer.race, "RACE: "))
    for n, cure in enumerate(text.race_fixes(answer)):
        yield _Part(_DOUBT if n else _ACTION, "suggestion", _short(cure, "  ", 5))
    for n, problem in enumerate(answer.problems):
        yield _Part(_CAUSE if n else _ANSWER, "problem", _short(problem, "Problem: ", 3))
    if answer.fix:
        said = text.fix(answer.fix, bool(answer.race))
        yield _Part(_EVIDENCE if answer.race else _ACTION, "suggestion", _short(said, "", 5))
    for step in answer.next_steps:
        yield _Part(_ACTION, "next step", _short(step))
    yield _Part(_ACTION, "cause", ["", *_short(f"Cause: {text.cause(answer)}")])
    yield from _loop_parts(answer)
    if text.has_sweep(answer):
        yield _Part(_CAUSE, "table", ["", *_curve(answer)])
    for remark in (*text.basis(answer), *answer.remarks):
        yield _Part(_ASIDE, "remark", _short(remark))
    for warning in answer.warnings:
        yield _Part(_DOUBT, "warning", _short(warning, "Warning: ", 3))
    if call := answer.recording:
        # The first note names the call. The others, such as on made-up inputs, limit the answer.
        for n, note in enumerate(call.notes):
            limits = n or call.reproduced == "different"
            yield _Part(_CAUSE if limits else _EVIDENCE, "note", _short(note))


def _loop_parts(answer: Explanation) -> Iterator[_Part]:
    """The lines behind the cause, then the loops. Those with one cause count as one."""
    alike: defaultdict[str, list[LoopAnswer]] = defaultdict(list)
    for loop in answer.loops:
        alike[loop.cause].append(loop)
    main = alike[answer.cause]
    telling = [loop for loop in main if loop.blamed == answer.blamed]
    heaviest = max(telling, key=lambda loop: loop.share or 0.0, default=None)
    for n, link in enumerate(heaviest.chain if heaviest else ()):
        code = f"  {text.place(link.source)}  {link.source.text if link.source else ''}"
        lines = [clipped(code, SCREEN_COLUMNS), *_short(text.link_says(link), " " * 6, 2)]
        rank = _CAUSE if link.source == answer.blamed else _EVIDENCE if n < 2 else _ASIDE
        yield _Part(rank, "source line", lines)
    if len(answer.loops) < 2:
        return
    minor = 0
    for loops in sorted(filter(None, alike.values()), key=lambda loops: loops is not main):
        share = _share(loops)
        if loops is not main and share is not None and share < NOTABLE_SHARE:
            minor += len(loops)
            continue
        yield _Part(_CAUSE, "loop group", _short(_alike(loops, share), "  ", 2))
        fix = next((loop.fix for loop in loops if loop.fix and loop.fix.over_written), None)
        if fix and loops is not main:
            yield _Part(_EVIDENCE, "suggestion", _short(text.fix(fix), " " * 6))
    if minor:
        said = f"  {counted(minor, 'other loop')}, with little of the time."
        yield _Part(_CAUSE, "loop group", [said])


def _share(loops: Sequence[LoopAnswer]) -> float | None:
    """A loop's time includes that of the loops inside it."""
    names = {loop.name for loop in loops}
    shares = [loop.share for loop in loops if loop.parent not in names]
    return None if None in shares else min(1.0, sum(filter(None, shares)))


def _alike(loops: Sequence[LoopAnswer], share: float | None) -> str:
    ranked = sorted(loops, key=lambda loop: -(loop.share or 0.0))
    places = dict.fromkeys(str(one.source) if one.source else one.name for one in ranked)
    time = f", {share:.0%} of the time" if share is not None else ""
    at = first_few(places, _MOST_PLACES)
    return f"{counted(len(loops), 'loop')} at {at}{time}: {loops[0].cause}."


def _curve(answer: Explanation) -> Iterator[str]:
    windows = sorted({*answer.predicted, *answer.measured}, key=int)
    shown = windows[: _MOST_SETTINGS - 1] + windows[_MOST_SETTINGS - 1 :][-1:]
    measured = {p: "noisy" if e.is_vague else times(e.value) for p, e in answer.estimates.items()}
    rows = {
        "predicted": {p: times(gain) for p, gain in answer.predicted.items()},
        "measured": measured,
    }
    header = [f"parallel_iterations ({counted(answer.threads, 'inter-op thread')})", *shown]
    cells = [
        [f"{name} speed-up over a setting of 1", *map(row.get, shown)]
        for name, row in rows.items()
        if row
    ]
    return aligned(header, cells, "")


def _short(words: str, lead: str = "", most: int = _LONGEST_PARAGRAPH) -> list[str]:
    lines = wrapped(words, lead)
    if len(lines) > most:
        lines[most - 1 :] = [f"{lines[most - 1]} …"]
    return [clipped(line, SCREEN_COLUMNS) for line in lines]


def _in_full(answer: Explanation) -> Iterator[str]:
    yield from wrapped(answer.summary, "")
    if answer.race:
        yield from wrapped(answer.race, "RACE: ")
        yield from _paragraphs(text.race_fixes(answer), "  ")
    yield from _paragraphs(answer.problems, "Problem: ")
    yield from _paragraphs([text.fix(answer.fix, bool(answer.race))] if answer.fix else [])
    yield from _paragraphs((*answer.next_steps, *answer.remarks))
    yield ""
    yield from wrapped(f"Cause: {text.cause(answer)}", "")
    several = len(answer.loops) > 1
    for loop in answer.loops:
        yield from _loop(loop) if several else _chain(loop, "  ")
        yield from _paragraphs(() if several else text.loop_origin(loop), "  ")
    yield ""
    yield from wrapped(gain_over_one(answer), "")
    if text.has_sweep(answer):
        yield f"With {counted(answer.threads, 'inter-op thread')}:"
        yield from aligned(text.SWEEP_HEADER, text.sweep_rows(answer))
        yield from _paragraphs(text.other_pools(answer))
    yield from _paragraphs(text.basis(answer))
    yield from _paragraphs(answer.warnings, "Warning: ")
    yield from call_lines(answer)


def _paragraphs(texts: Iterable[str], lead: str = "") -> Iterator[str]:
    for one in texts:
        yield from wrapped(one, lead)


def _loop(loop: LoopAnswer) -> Iterator[str]:
    yield ""
    if loop.share is not None and loop.share < _MINOR_SHARE:
        yield from wrapped(
            f"{text.loop_title(loop)}: {loop.cause}. {next(text.loop_setting(loop), '')}", ""
        )
        return
    yield from wrapped(f"{text.loop_title(loop)}:", "")
    yield from wrapped(text.cause(loop))
    yield from _chain(loop, "    ")
    yield from _paragraphs(text.loop_origin(loop), "  ")
    if loop.fix:
        yield from wrapped(text.fix(loop.fix))
    yield from _paragraphs(text.loop_setting(loop), "  ")


def _chain(loop: LoopAnswer, indent: str) -> Iterator[str]:
    for link in loop.chain:
        code = clipped(link.source.text if link.source else "", _LONGEST_CODE)
        yield f"{indent}{text.place(link.source)}  {code}"
        yield from wrapped(text.link_says(link), f"{indent}    ")
