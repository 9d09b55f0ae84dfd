"""A run in the terminal: what the setting changes, the main findings, then where the rest is."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from loopbench.findings.results import Effect, ExperimentResult, Findings
from loopbench.report.terminal.check import wrapped
from loopbench.report.terminal.columns import aligned
from loopbench.store.directory import page_of
from loopbench.wording import counted

_TAIL_LINES = 8
_MOST_TAILS = 3


def summary(findings: Findings, verbose: bool = False) -> Iterator[str]:
    yield from partial(findings)
    several = len(findings.experiments) > 1
    header = ("Does the setting change…", "the order?", "the time?", "the result?")
    rows = [(one.experiment.name, *map(_cell, one.overview)) for one in findings.experiments]
    if any(any(row[1:]) for row in rows):
        yield from aligned(header, rows, "")
        yield ""
    for one in findings.experiments:
        if several and not verbose and not one.problems and not one.call_notes:
            yield from wrapped(one.gist, f"{one.experiment.name}: ")
            continue
        yield one.experiment.name
        said = one.sentences if verbose else one.headlines
        yield from (f"  {text}" for text in (*one.problems, *said))
        yield from (line for note in one.call_notes for line in wrapped(note))
        yield from _stderr_tails(one)
        yield from [""] * several
    yield from [""] * (not (several and verbose))
    yield from (f"Warning: {text}" for text in findings.distinct_warnings)
    if findings.problems:
        yield f"{counted(len(findings.problems), 'problem')}; see above."
    yield f"Report: {page_of(findings.run.path)}"


def _cell(effect: Effect | None) -> str | None:
    if effect is None or effect.answer in ("no", "unclear"):
        return effect and effect.answer
    return effect.detail if effect.answer == "slightly" else f"{effect.answer}: {effect.detail}"


def _stderr_tails(one: ExperimentResult) -> Iterator[str]:
    # A program that raised has its cause in the problem's own line.
    tails = {s.error: s.stderr_tail for s in one.settings if s.status != "failed" and s.stderr_tail}
    for tail in list(tails.values())[:_MOST_TAILS]:
        yield "  The end of its stderr:"
        yield from (f"    {line[:200]}" for line in tail.splitlines()[-_TAIL_LINES:])


def partial(findings: Findings) -> Iterator[str]:
    if findings.partial:
        settings = list(findings.settings)
        done = sum(setting.status != "pending" for setting in settings)
        yield (
            f"This run is partial: {done} of {counted(len(settings), 'setting')} have run, and "
            "timing may be incomplete. Repeat its command with --resume to complete it."
        )


def plan(settings: Sequence[dict[str, Any]]) -> Iterator[str]:
    header = ("experiment", "mode", "params", "threads", "intra_threads", "parallel_iterations")
    windows: dict[tuple[Any, ...], list[str]] = {}
    for one in settings:
        params = " ".join(
            f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in one["params"].items()
        )
        key = (
            one["experiment"],
            one["mode"] or "its own",
            params,
            one["threads"],
            one["intra_threads"],
        )
        windows.setdefault(key, []).append(str(one["parallel_iterations"]))
    yield from aligned(header, [(*key, ",".join(swept)) for key, swept in windows.items()], "")
    yield f"That makes {counted(len(settings), 'setting')}. Nothing was run."
