"""The answer of `compare`: what changed, then a table for each script, block and input pipeline."""

import itertools
from collections.abc import Iterator, Sequence

from loopbench.findings.comparison import ComparedSetting, Comparison
from loopbench.findings.results import ExperimentResult, SettingResult
from loopbench.findings.words import changes as words
from loopbench.report.document import (
    Beside,
    BlankLine,
    Document,
    Group,
    Part,
    Plot,
    PlotKind,
    Rank,
    Row,
    Section,
    SourceListing,
    Table,
    Text,
)
from loopbench.report.documents.caveats import warning
from loopbench.report.documents.compare_script import SIDES, script_parts
from loopbench.report.documents.setting_tables import PIPELINE_HEADER, pipeline_cells
from loopbench.wording import (
    count_text,
    figure,
    interval,
    interval_across,
    seconds,
    times,
    value,
    verdict,
)

_HEADER = (
    "parallel_iterations",
    "time",
    "speed-up",
    "interval",
    "verdict",
    "orders",
    "allowed",
    "in flight",
    "result",
)
_RESULT = {"identical": "same", "close": "close", "different": "DIFFERS", "unknown": "unknown"}


def comparison_document(comparison: Comparison) -> Document:
    warnings = [warning(text, wraps=False) for text in comparison.warnings]
    if not comparison.runs:
        return Document(_spaced(_loops(comparison.pairs, comparison.controls)), closing=warnings)
    first, other = comparison.runs
    return Document(
        [*_answers(comparison), BlankLine(), *_differences(comparison), BlankLine()],
        list(_sections(comparison)),
        [Text(words.TIMED_APART, "aside"), *warnings],
        f"From {first} (before) to {other} (after)",
        comparison.report,
    )


def _spaced(parts: Iterator[Part]) -> list[Part]:
    return [each for part in parts for each in (part, BlankLine())]


def _answers(comparison: Comparison) -> Iterator[Text]:
    for script in comparison.scripts:
        yield Text(words.of_time(script), "answer")
        yield Text(words.of_result(script.results), "answer")
    if comparison.pairs:
        yield Text(words.of_settings(comparison.pairs), "prose" if comparison.scripts else "answer")


def _differences(comparison: Comparison) -> Iterator[Part]:
    if comparison.differences:
        changes = [
            Text(f"{key}: {value(old)} -> {value(new)}", "finding", wraps=False)
            for key, (old, new) in comparison.differences.items()
        ]
        yield Group([Text("The runs differ in:"), Group(changes, indented=True)])
    elif comparison.pairs:
        yield Text("The runs have the same versions, machine, programs and seed.")


def _sections(comparison: Comparison) -> Iterator[Section]:
    for number, script in enumerate(comparison.scripts, 1):
        parts = [*script_parts(script, anchor := f"script-{number}"), BlankLine()]
        yield Section(parts, f"{script.name}, as a whole", anchor)
    for before, after in comparison.experiments:
        name = after.experiment.name
        pairs = [pair for pair in comparison.pairs if pair.after.experiment == name]
        parts = [
            *_spaced(itertools.chain(_loops(pairs, None), _pipelines(pairs))),
            Plot("changed-times", pairs, after.name),
            *_side_by_side(before, after),
        ]
        is_script = any(script.experiment == name for script in comparison.scripts)
        yield Section(parts, name + ", with one call replayed" * is_script, after.name)


def _side_by_side(before: ExperimentResult, after: ExperimentResult) -> Iterator[Part]:
    """Each run's own picture of its order, and its source if that has changed."""
    kind: PlotKind = "arrivals" if after.pipelines else "order"
    sides = [
        Group(
            [
                Text(result.gist, lead=f"{side.capitalize()}:"),
                Plot(kind, result, f"{side}-{result.name}"),
                SourceListing(result.excerpts if before.excerpts != after.excerpts else ()),
            ]
        )
        for side, result in zip(SIDES, (before, after), strict=True)
    ]
    yield Beside(sides, rank=Rank.BACKGROUND)


def _loops(
    every: Sequence[ComparedSetting], of_noise: Sequence[ComparedSetting] | None
) -> Iterator[Part]:
    """Two runs have no controls `of_noise`, and their sections name the experiment."""
    across = of_noise is None
    title_of = (lambda pair: pair.label) if across else _title
    loops = [pair for pair in every if pair.after.parallel_iterations]
    grouped = {title: list(pairs) for title, pairs in itertools.groupby(loops, title_of)}
    controls = {_title(pair): pair for pair in of_noise or ()}
    for title in grouped | controls:
        pairs, control = grouped.get(title, []), controls.get(title)
        rows = [_row(pair, across) for pair in pairs]
        if not across:
            base = (pairs or [controls[title]])[0].before
            start = (base.parallel_iterations, _time(base), None, None, "baseline")
            rows.insert(0, (*start, *_orders(base), None))
        if control:
            copy = f"{control.after.parallel_iterations} again (noise)"
            rows.append((copy, None, *_row(control, False)[2:5], *[None] * 4))
        yield Table(_HEADER, rows, title) if across else Section([Table(_HEADER, rows)], title)


def _pipelines(pairs: Sequence[ComparedSetting]) -> Iterator[Table]:
    rows = [
        (
            pair.label or "its own",
            *map(_change, pipeline_cells(pair.before), pipeline_cells(pair.after)),
        )
        for pair in pairs
        if not pair.after.parallel_iterations
    ]
    if rows:
        yield Table(("params", *PIPELINE_HEADER), rows)


def _change(old: object, new: object) -> object:
    both = " -> ".join("-" if cell is None else str(cell) for cell in (old, new))
    return both if old != new else new


def _title(pair: ComparedSetting) -> str:
    return f"{pair.after.experiment} ({pair.label})" if pair.label else pair.after.experiment


def _time(setting: SettingResult) -> str | None:
    return seconds(setting.time.value) if setting.time else None


def _orders(setting: SettingResult) -> tuple[object, ...]:
    allowed = (
        setting.printing.allowed_count if setting.distinct_orders and setting.printing else None
    )
    return setting.distinct_orders or None, allowed and count_text(allowed), setting.in_flight


def _row(pair: ComparedSetting, across: bool) -> Row:
    def cell(old: object, new: object) -> object:
        return _change(old, new) if across else new

    old, new, gain = pair.before, pair.after, pair.speedup
    outcome: object
    if gain:
        outcome = words.verdict_across(gain) if across else verdict(gain)
    elif old.status == new.status == "ok":
        outcome = "not timed"
    else:
        outcome = cell(old.status, new.status)
    return (
        new.parallel_iterations,
        cell(_time(old), _time(new)),
        gain and (times(gain.value) if across else figure(gain)),
        gain and (interval_across(gain) if across else interval(gain)),
        outcome,
        *map(cell, _orders(old), _orders(new)),
        pair.likeness and _RESULT[pair.likeness],
    )
