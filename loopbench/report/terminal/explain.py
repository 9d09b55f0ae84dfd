"""An explanation in the terminal: the answer, the evidence, then what to set."""

from collections.abc import Iterable, Iterator

from loopbench.report import explain_text as text
from loopbench.report.terminal.check import call_lines, wrapped
from loopbench.report.terminal.columns import aligned
from loopbench.speed.explanation import Explanation, LoopAnswer
from loopbench.wording import clipped, counted

_LONGEST_CODE = 110
_MINOR_SHARE = 0.02


def explanation_lines(answer: Explanation) -> Iterator[str]:
    if answer.race:
        yield from wrapped(answer.race, "RACE: ")
        yield from _paragraphs(text.race_fixes(answer), " " * 6)
        yield ""
    yield from _paragraphs(answer.problems, "Problem: ")
    yield from wrapped(answer.headline, "")
    yield from wrapped(f"Cause: {text.cause(answer)}", "")
    shown = _standing_for_all(answer) or answer.findings
    several = len(shown) > 1
    for loop in shown:
        yield from _loop(loop) if several else _chain(loop, "  ")
        yield from _paragraphs(() if several else text.loop_origin(loop), "  ")
    if len(shown) < len(answer.findings):
        yield from wrapped(text.all_alike(answer.findings))
    if answer.fix and not (several and any(loop.fix == answer.fix for loop in answer.findings)):
        yield from wrapped(text.fix(answer.fix))
    if text.has_sweep(answer):
        yield ""
        yield f"With {counted(answer.threads, 'thread')}:"
        yield from aligned(text.SWEEP_HEADER, text.sweep_rows(answer))
        yield from _paragraphs(text.other_pools(answer))
    yield from _paragraphs(text.basis(answer))
    yield ""
    yield from _paragraphs(answer.advice)
    yield from _paragraphs(answer.warnings, "Warning: ")
    yield from call_lines(answer)
    yield f"Report: {answer.run / 'report.html'}"


def _standing_for_all(answer: Explanation) -> list[LoopAnswer]:
    """The loop that decides, if all loops of one line have its cause, line and setting."""
    alike = {(one.cause, one.line, one.recommended, str(one.source)) for one in answer.findings}
    deciding = [one for one in answer.findings if one.reason in answer.reason]
    return deciding[-1:] if len(alike) == 1 else []


def _paragraphs(texts: Iterable[str], lead: str = "") -> Iterator[str]:
    for one in texts:
        yield from wrapped(one, lead)


def _loop(loop: LoopAnswer) -> Iterator[str]:
    yield ""
    if loop.share is not None and loop.share < _MINOR_SHARE:
        yield from wrapped(f"{text.loop_title(loop)}: {loop.cause}; set {loop.recommended}.", "")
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
