"""The answer of `compare`: a table for each block, and for each input pipeline."""

import itertools
from collections.abc import Iterator

from loopbench.findings.comparison import ComparedSetting, Comparison
from loopbench.findings.results import SettingResult
from loopbench.report.document import BlankLine, Document, Part, Row, Section, Table, Text
from loopbench.report.documents.caveats import warning
from loopbench.report.documents.setting_tables import PIPELINE_HEADER, pipeline_cells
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


def comparison_document(comparison: Comparison) -> Document:
    subjects = [*_differences(comparison), *_loops(comparison), *_pipelines(comparison)]
    return Document(
        [part for subject in subjects for part in (subject, BlankLine())],
        closing=[warning(text, wraps=False) for text in comparison.warnings],
    )


def _differences(comparison: Comparison) -> Iterator[Part]:
    if comparison.differences:
        changes = [
            Text(f"{key}: {value(old)} -> {value(new)}", wraps=False)
            for key, (old, new) in comparison.differences.items()
        ]
        yield Section(changes, "The runs differ in:")
    elif comparison.differences is not None:
        yield Text("The runs have the same versions, machine, programs and seed.")


def _loops(comparison: Comparison) -> Iterator[Section]:
    across = comparison.differences is not None
    loops = [pair for pair in comparison.pairs if pair.after.parallel_iterations]
    grouped = {title: list(pairs) for title, pairs in itertools.groupby(loops, _title)}
    controls = {_title(pair): pair for pair in comparison.controls}
    for title in grouped | controls:
        pairs, control = grouped.get(title, []), controls.get(title)
        rows = [_row(pair, across) for pair in pairs]
        if not across:
            base = (pairs or [controls[title]])[0].before
            start = (base.parallel_iterations, _time(base), None, None, "baseline")
            rows.insert(0, (*start, base.distinct_orders or None, base.in_flight, None))
        if control:
            copy = f"{control.after.parallel_iterations} again (noise)"
            rows.append((copy, None, *_row(control, False)[2:5], None, None, None))
        yield Section([Table(_HEADER, rows)], title)


def _pipelines(comparison: Comparison) -> Iterator[Section]:
    pipelines = (pair for pair in comparison.pairs if not pair.after.parallel_iterations)
    for name, pairs in itertools.groupby(pipelines, lambda pair: pair.after.experiment):
        rows = [
            (
                pair.label or "its own",
                *map(_change, pipeline_cells(pair.before), pipeline_cells(pair.after)),
            )
            for pair in pairs
        ]
        yield Section([Table(("params", *PIPELINE_HEADER), rows)], name)


def _change(old: object, new: object) -> object:
    both = " -> ".join("-" if cell is None else str(cell) for cell in (old, new))
    return both if old != new else new


def _title(pair: ComparedSetting) -> str:
    return f"{pair.after.experiment} ({pair.label})" if pair.label else pair.after.experiment


def _time(setting: SettingResult) -> str | None:
    return seconds(setting.time.value) if setting.time else None


def _row(pair: ComparedSetting, across: bool) -> Row:
    def cell(old: object, new: object) -> object:
        return _change(old, new) if across else new

    old, new, gain = pair.before, pair.after, pair.speedup
    outcome: object
    if gain:
        outcome = verdict(gain)
    elif old.status == new.status == "ok":
        outcome = "not timed"
    else:
        outcome = cell(old.status, new.status)
    return (
        new.parallel_iterations,
        cell(_time(old), _time(new)),
        figure(gain) if gain else None,
        interval(gain) if gain else None,
        outcome,
        cell(old.distinct_orders or None, new.distinct_orders or None),
        cell(old.in_flight, new.in_flight),
        _RESULT[pair.same_result],
    )
