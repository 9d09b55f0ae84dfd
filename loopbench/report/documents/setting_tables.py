"""An experiment's tables of settings: what each measured, and the noise control beside them."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence

from loopbench.findings.printing import Printing
from loopbench.findings.results import BlockResult, ExperimentResult, SettingResult
from loopbench.report.document import Fold, Heading, Rank, Row, Table, Text
from loopbench.stats.speedup import Estimate
from loopbench.stats.timings import other_cores
from loopbench.thresholds import VAGUE_IF_CLEAR
from loopbench.wording import count_text, seconds, value, verdict, with_interval

_YES_NO = {True: "yes", False: "no", None: None}
PIPELINE_HEADER = (
    *("status", "delivered", "furthest move", "late", "changed", "duplicated", "lost", "orders"),
    *("repeatable", "paired", "samples a second", "stopped at batch"),
)
_SHORT_RESULT = 14
_LONGEST_RESULT = 1500
_LOOP_HEADER = (
    *("setting", "status", "time per call", "speed-up", "verdict"),
    *("orders seen", "allowed", "allowed, unseen", "forbidden"),
    *("in flight", "torn lines", "result", "same result"),
)


def every_setting(experiment: ExperimentResult) -> Fold:
    tables = [*_settings_tables(experiment), _results_table(experiment), _control_table(experiment)]
    return Fold([Text(_program(experiment)), *tables], "Every setting", rank=Rank.DETAIL)


def _program(result: ExperimentResult) -> str:
    """Names the program and what all its settings share, which their labels leave out."""
    first, *others = result.settings
    shared = [result.experiment.program]
    if first.mode and all(other.mode == first.mode for other in others):
        shared.append(f"{first.mode} mode")
    for name, param in first.params.items():
        if all(repr(other.params.get(name)) == repr(param) for other in others):
            shared.append(f"{name}={json.dumps(param, ensure_ascii=False)}")
    if result.experiment.scope:
        shared.append(f"scope {result.experiment.scope}")
    return f"Program: {', '.join(shared)}."


def by_block(
    blocks: Iterable[BlockResult], rows_of: Callable[[BlockResult], Iterable[Row]]
) -> list[Row | Heading]:
    table: list[Row | Heading] = []
    for block in blocks:
        if rows := list(rows_of(block)):
            table += [Heading(block.label), *rows]
    return table


def _settings_tables(experiment: ExperimentResult) -> Iterator[Table]:
    if any(setting.parallel_iterations is None for setting in experiment.settings):
        yield from _pipeline_tables(experiment.blocks)
        return
    rows = by_block(
        experiment.blocks, lambda b: (_loop_row(b, s) for s in b.settings if s.status != "skipped")
    )
    prints = (s.printing for s in experiment.settings if s.printing and s.printing.lanes)
    doubts = dict.fromkeys(printing.unknown for printing in prints if printing.unknown)
    note = "A setting is a value of parallel_iterations. Confidence intervals are in brackets."
    if any(setting.time and not _has_interval(setting.time) for setting in experiment.settings):
        note += " One that is too wide to mean much is left out."
    note += "".join(f" Where the allowed orders are unknown: {why}." for why in list(doubts)[:3])
    yield Table(_LOOP_HEADER, rows, "Settings", note)


def _has_interval(time: Estimate) -> bool:
    return time.reach <= VAGUE_IF_CLEAR


def _loop_row(block: BlockResult, setting: SettingResult) -> Row:
    time, gain = setting.time, setting.speedup
    bounds = (
        f"\n({seconds(time.low)} to {seconds(time.high)})"
        if time and time.low and time.high and _has_interval(time)
        else ""
    )
    is_baseline = setting is block.baseline
    printing = setting.printing if setting.printing and setting.printing.lanes else None
    return (
        setting.parallel_iterations,
        setting.status.replace("_", " "),
        time and seconds(time.value) + bounds,
        gain and ("1x" if is_baseline else with_interval(gain, "\n")),
        gain and ("baseline" if is_baseline else verdict(gain)),
        *(_order_cells(printing) if printing else [None] * 4),
        setting.in_flight,
        printing and count_text(printing.torn_lines),
        _result_cell(setting),
        _YES_NO[setting.same_result] or ("unknown" if setting.results else None),
    )


def _order_cells(printing: Printing) -> Row:
    count = printing.allowed_count
    seen, forbidden = len(printing.counts), len(printing.forbidden)
    return (
        count_text(seen),
        "unknown" if count is None else count_text(count),
        count_text(count - seen + forbidden) if count is not None and printing.checked else None,
        count_text(forbidden) if printing.checked else "unchecked",
    )


def _result_cell(setting: SettingResult) -> str | None:
    if len(setting.results) > 1:
        return "several"
    return value(setting.shown_results[0], _SHORT_RESULT) if setting.results else None


def _results_table(experiment: ExperimentResult) -> Table:
    """The results that do not fit a cell."""

    def rows(block: BlockResult) -> Iterator[Row]:
        settings_with: dict[str, list[str]] = {}
        for setting in block.settings:
            for result in setting.shown_results:
                text = value(result, _LONGEST_RESULT)
                settings_with.setdefault(text, []).append(str(setting.parallel_iterations))
        if len(settings_with) > 1 or any(len(text) > _SHORT_RESULT for text in settings_with):
            yield from ((", ".join(where), text) for text, where in settings_with.items())

    return Table(("settings", "result"), by_block(experiment.blocks, rows), "Results")


def _control_table(experiment: ExperimentResult) -> Table:
    rows = [
        (
            block.label,
            with_interval(control),
            verdict(control),
            control.processes,
            f"{other_cores(block.timings.loads):.1f}",
        )
        for block in experiment.blocks
        if (control := block.control)
    ]
    header = (
        "timed with",
        "copy against baseline",
        "verdict",
        "processes",
        "cores used by other processes",
    )
    note = (
        "The baseline was timed against a second copy of itself. Any difference between the two is "
        "measurement noise, so a speed-up no larger than it means nothing."
    )
    return Table(header, rows, "Noise control", note)


def pipeline_cells(setting: SettingResult) -> Row:
    status = setting.status.replace("_", " ")
    if not (pipeline := setting.pipeline):
        return [status, *[None] * (len(PIPELINE_HEADER) - 1)]
    counts = (
        pipeline.delivered,
        pipeline.max_displacement,
        pipeline.late,
        pipeline.changed,
        pipeline.duplicated,
        pipeline.lost,
        pipeline.distinct_orders,
    )
    return (
        status,
        *("unknown" if count is None else count_text(count) for count in counts),
        _YES_NO[pipeline.repeatable] or "unknown",
        _YES_NO[pipeline.paired] or "unknown",
        pipeline.samples_per_s
        and f"{pipeline.samples_per_s:,.{0 if pipeline.samples_per_s >= 100 else 2}f}",
        pipeline.stopped_at,
    )


def _pipeline_tables(blocks: Sequence[BlockResult]) -> Iterator[Table]:
    pairs = [(block.label or "its own", block.settings[0]) for block in blocks]
    rows = [(label, *pipeline_cells(s)) for label, s in pairs]
    note = (
        "The pipeline is read several times, and each count is that of the worst reading. The "
        "furthest move is in places from source order. A late sample missed its own batch, and a "
        "changed one had another value in another reading."
    )
    yield Table(("params", *PIPELINE_HEADER), rows, "Settings", note)
    causes = [
        (label, cause.source and str(cause.source), f"{cause.why} {cause.evidence}", cause.fix)
        for label, setting in pairs
        for cause in (setting.pipeline.causes if setting.pipeline else ())
    ]
    yield Table(("params", "line", "cause", "fix"), causes, "Causes")
    places: dict[str, list[str]] = {}
    for label, setting in pairs:
        if drained := setting.pipeline:
            lost = [f"Lost: {drained.lost_reason}."] if drained.lost_reason else []
            for text in (*lost, *drained.notes):
                places.setdefault(text, []).append(label)
    notes = [
        (text, "every setting" if len(labels) == len(pairs) else "\n".join(labels))
        for text, labels in places.items()
    ]
    yield Table(("note", "where"), notes, "Notes")
