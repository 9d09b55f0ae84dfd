"""The answer of `tune` in the terminal: the gain, the edit, and then the other options."""

import shlex
from collections.abc import Iterator

from loopbench.report import tune_text as text
from loopbench.report.terminal.check import call_lines, wrapped
from loopbench.report.terminal.columns import aligned
from loopbench.speed.options.answer import DIFF_FILE, Option, Tuning
from loopbench.store.directory import page_of
from loopbench.store.own_files import OwnFiles
from loopbench.wording import clipped

_LONGEST_REASON = 260


def tuning_lines(answer: Tuning, verbose: bool = False) -> Iterator[str]:
    yield from wrapped(answer.summary, "")
    if answer.race:
        yield from wrapped(answer.race, "RACE: ")
    if best := answer.best:
        run = answer.run.absolute() if best.diff_folder else answer.run
        where = f"in the folder {best.diff_folder}: " if best.diff_folder else ""
        command = f"patch -p0 < {shlex.quote(str(OwnFiles(run).place(DIFF_FILE)))}"
        yield from _edit(best, f"Make this edit ({where}{command}):")
        if said := [*text.payback(answer), *best.caveats]:
            yield from wrapped(" ".join(said), "")
    yield from wrapped(answer.suggestion or "", "")
    if text.timed(answer):
        yield ""
        yield from aligned(text.HEADER, list(text.rows(answer)), "")
    if remarks := list(text.remarks(answer)):
        yield ""
    for lead, reason in remarks:
        yield from wrapped(f"{lead} {reason if verbose else clipped(reason, _LONGEST_REASON)}", "")
    if any(one.result in ("close", "different") for one in answer.options):
        yield from wrapped(text.tolerance(answer), "")
    for warning in answer.warnings:
        yield from wrapped(warning, "Warning: ")
    for one in text.timed(answer) if verbose else ():
        if one is not best:
            yield from ("", f"For {one.name}:", *_edit(one, "Make this edit:"))
    yield from call_lines(answer)
    yield f"Report: {page_of(answer.run)}"


def _edit(option: Option, lead: str) -> Iterator[str]:
    if option.diff:
        yield lead
        lines = option.diff.replace("\r\n", "\n").replace("\ufeff", "").rstrip("\n").split("\n")
        yield from (f"  {line}".rstrip() for line in lines)
    for one in option.paste:
        yield f"{one.where}:"
        yield from (f"  {line}" for line in one.lines.split("\n"))
