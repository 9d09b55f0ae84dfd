"""A run in the terminal: each experiment's findings, then where the rest is."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from loopbench.findings.results import Findings
from loopbench.report.terminal.columns import aligned
from loopbench.wording import counted

_TAIL_LINES = 8
_MOST_TAILS = 3


def summary(findings: Findings) -> Iterator[str]:
    yield from partial(findings)
    for one in findings.experiments:
        yield one.experiment.name
        yield from (f"  {text}" for text in (*one.problems, *one.sentences))
        yield from (f"  Warning: {text}" for text in one.warnings)
        # A program that raised has its cause in the problem's own line.
        tails = {
            s.error: s.stderr_tail for s in one.settings if s.status != "failed" and s.stderr_tail
        }
        for tail in list(tails.values())[:_MOST_TAILS]:
            yield "  The end of its stderr:"
            yield from (f"    {line[:200]}" for line in tail.splitlines()[-_TAIL_LINES:])
        yield ""
    if findings.problems:
        yield f"{counted(len(findings.problems), 'problem')}; see above."
    yield f"Report: {findings.run.path / 'report.html'}"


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
    yield (
        f"{counted(len(settings), 'setting')}; an input pipeline is drained once a row. Nothing "
        "was run."
    )
