"""A comparison as tables."""

import itertools
from collections.abc import Iterator
from typing import Any

from loopbench.findings.comparison import ComparedSetting, Comparison
from loopbench.findings.results import SettingResult
from loopbench.report.pipeline_text import PIPELINE_HEADER, pipeline_cells
from loopbench.report.terminal.columns import aligned
from loopbench.wording import figure, interval, seconds, value, verdict

_HEADER = (
    "parallel_iterations",
    "time",
    "speed-up",
    "interval",
    "verdict",
    "orders",
    "in flight",
    "result",
)
_RESULT = {True: "same", False: "DIFFERS", None: "unknown"}


def tables(comparison: Comparison) -> Iterator[str]:
    across = comparison.differences is not None
    if comparison.differences:
        yield "The runs differ in:"
        yield from (
            f"  {key}: {value(old)} -> {value(new)}"
            for key, (old, new) in comparison.differences.items()
        )
        yield ""
    elif across:
        yield from ("The runs have the same versions, machine, programs and seed.", "")
    loops = [pair for pair in comparison.pairs if pair.after.parallel_iterations]
    blocks = dict.fromkeys(map(_title, (*loops, *comparison.controls)))
    grouped = {title: list(pairs) for title, pairs in itertools.groupby(loops, _title)}
    controls = {_title(pair): pair for pair in comparison.controls}
    for title in blocks:
        pairs, control = grouped.get(title, []), controls.get(title)
        rows = [_row(pair, across) for pair in pairs]
        if not across:
            base = (pairs or [controls[title]])[0].before
            start = (base.parallel_iterations, _time(base), None, None, "baseline")
            rows.insert(0, (*start, base.distinct_orders or None, base.in_flight, None))
        if control:
            copy = f"{control.after.parallel_iterations} again (noise)"
            rows.append((copy, None, *_row(control, False)[2:5], None, None, None))
        yield title
        yield from aligned(_HEADER, rows)
        yield ""
    yield from _pipelines([pair for pair in comparison.pairs if not pair.after.parallel_iterations])
    yield from (f"Warning: {text}" for text in comparison.warnings)


def _pipelines(pairs: list[ComparedSetting]) -> Iterator[str]:
    for name, group in itertools.groupby(pairs, lambda pair: pair.after.experiment):
        rows = [
            (
                pair.label or "its own",
                *map(_change, *map(pipeline_cells, (pair.before, pair.after))),
            )
            for pair in group
        ]
        yield name
        yield from aligned(("params", *PIPELINE_HEADER), rows)
        yield ""


def _change(old: object, new: object) -> object:
    both = " -> ".join("-" if one is None else str(one) for one in (old, new))
    return both if old != new else new


def _title(pair: ComparedSetting) -> str:
    return f"{pair.after.experiment} ({pair.label})" if pair.label else pair.after.experiment


def _time(setting: SettingResult) -> str | None:
    return seconds(setting.time.value) if setting.time else None


def _row(pair: ComparedSetting, across: bool) -> tuple[Any, ...]:
    def cell(old: object, new: object) -> object:
        return _change(old, new) if across else new

    old, new, gain = pair.before, pair.after, pair.speedup
    return (
        new.parallel_iterations,
        cell(_time(old), _time(new)),
        figure(gain) if gain else None,
        interval(gain) if gain else None,
        verdict(gain)
        if gain
        else "not timed"
        if old.status == new.status == "ok"
        else cell(old.status, new.status),
        cell(old.distinct_orders or None, new.distinct_orders or None),
        cell(old.in_flight, new.in_flight),
        _RESULT[pair.same_result],
    )
