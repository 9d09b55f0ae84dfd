"""What `compare` shows of a script: its time, its traces and its result in both runs."""

from collections.abc import Iterator

from loopbench.findings.comparison import ComparedScript
from loopbench.findings.words import changes as words
from loopbench.journal.changed_times import ChangedTimes, TimedRun
from loopbench.report.document import (
    Beside,
    Fold,
    Group,
    Part,
    Plot,
    Rank,
    Row,
    SourceListing,
    Table,
    Text,
)
from loopbench.speed.whole_run.advice import PARTS
from loopbench.stats.speedup import Estimate
from loopbench.wording import interval_across, seconds, times

SIDES = ("before", "after")
_HEADER = ("", *SIDES, "speed-up", "interval", "verdict")
_LEAST_SHOWN = 0.02  # of the longer time; less than that is sampled too roughly to compare


def script_parts(script: ComparedScript, prefix: str) -> list[Part]:
    changed = script.times
    sources = [
        Group([Text(f"{side.capitalize()}:", "aside"), SourceListing(run.journal.excerpts)])
        for side, run in zip(SIDES, (changed.before, changed.after), strict=True)
    ]
    return [
        Table(_HEADER, list(_rows(changed))),
        Plot("changed-account", changed, prefix),
        Plot("changed-results", script.results, prefix),
        Fold([Beside(sources)], "The source of what ran", rank=Rank.BACKGROUND),
    ]


def _rows(changed: ChangedTimes) -> Iterator[Row]:
    runs = (changed.before, changed.after)

    def row(name: str, cells: list[str | None], gain: Estimate | None = None) -> Row:
        judged = (
            (times(gain.value), interval_across(gain), words.verdict_across(gain)) if gain else ()
        )
        return (name, *cells, *(judged or [""] * 3))

    def parts(in_step: bool) -> Iterator[Row]:
        spent = [run.spent(in_step) for run in runs]
        least = _LEAST_SHOWN * max(sum(side.values()) for side in spent)
        for kind in (kind for kind in spent[0] if any(side[kind] > least for side in spent)):
            yield row(f"– {PARTS[kind]}", [seconds(s[kind]) if s[kind] else None for s in spent])

    steps = [run.account.step for run in runs]
    if any(steps):
        yield row("a step", [seconds(s.seconds) if s else None for s in steps], changed.of_step)
        yield from parts(in_step=True) if changed.of_step else ()
        yield row("steps", [_stopped(run, f"{run.steps or 0:,}") for run in runs])
    work: list[str | None] = [_stopped(run, seconds(run.work_s)) for run in runs]
    yield row("all after set-up", work, changed.of_work)
    yield from () if changed.of_step else parts(in_step=False)
    yield row("all but imports", [seconds(run.loaded_s) for run in runs], changed.of_loaded)
    yield row("imports", [seconds(run.account.seconds - run.loaded_s) for run in runs])
    yield row("traces", [f"{run.traces:,}" for run in runs])
    if any(run.compilations for run in runs):
        yield row("XLA compilations", [f"{run.compilations:,}" for run in runs])


def _stopped(run: TimedRun, text: str) -> str:
    return text + (
        ", then stopped" if run.journal.stopped else ", then failed" * bool(run.journal.failure)
    )
