"""The answer of `run`: what the setting changes, then a section for each experiment."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from loopbench.findings.json_forms import WhichSetting
from loopbench.findings.results import ExperimentResult, Findings
from loopbench.findings.words.labels import by_place
from loopbench.report.document import (
    Beside,
    BlankLine,
    Document,
    Explorer,
    Fold,
    Glance,
    Group,
    Part,
    Plot,
    PlotKind,
    Preformatted,
    Rank,
    Section,
    SourceListing,
    Table,
    Text,
    Verbatim,
)
from loopbench.report.documents import order_tables, setting_tables
from loopbench.report.documents.background import in_brief, run_background
from loopbench.report.documents.caveats import doubts, warning
from loopbench.store.directory import page_of
from loopbench.wording import counted

_MOST_ERRORS = 10
_MOST_BRIEF_ERRORS = 3
_LONGEST_TAIL = 2000  # characters of stderr
_BRIEF_TAIL_LINES, _BRIEF_TAIL_COLUMNS = 8, 200


def run_document(findings: Findings) -> Document:
    several = len(findings.experiments) > 1
    closing: list[Part] = [
        BlankLine(),
        doubts(warning(text, wraps=False) for text in findings.distinct_warnings),
    ]
    if findings.problems:
        closing.append(Text(f"{counted(len(findings.problems), 'problem')}; see above."))
    return Document(
        opening=[
            *(Text(text, "problem", rank=Rank.BACKGROUND) for text in findings.problems),
            *partial_notice(findings),
            *in_brief(findings),
            Glance(findings.experiments),
            BlankLine(),
        ],
        sections=[
            *(_experiment_section(result, several) for result in findings.experiments),
            *run_background(findings),
        ],
        closing=closing,
        title="What parallel_iterations changes" if findings.has_loops else "What this run found",
        report=page_of(findings.run.path),
    )


def partial_notice(findings: Findings) -> list[Text]:
    if not findings.partial:
        return []
    done = sum(setting.status != "pending" for setting in findings.settings)
    text = (
        f"This run is partial: {done} of {counted(len(findings.settings), 'setting')} have run, "
        "and timing may be incomplete. Repeat its command with --resume to complete it."
    )
    return [Text(text, "warning")]


def _experiment_section(result: ExperimentResult, among_several: bool) -> Section:
    """The source beside its order plot, the main findings, and the rest folded."""
    main_plot, other_plots = _plots(result)
    headlines = Group([Text(text, "finding", wraps=False) for text in result.headlines])
    unfolded = [plot for plot in other_plots if _is_telling(plot, result)]
    parts = [
        Text(result.experiment.shows or "", rank=Rank.DETAIL),
        *(Text(text, "problem", wraps=False) for text in result.problems),
        order_tables.forbidden_table(result),
        Beside([SourceListing(result.excerpts), main_plot, headlines]),
        *(Text(note, "aside") for note in result.call_notes),
        *_stderr_tails(result),
        *unfolded,
        *_details(result, [plot for plot in other_plots if plot not in unfolded]),
    ]
    if among_several:
        parts.append(doubts(map(warning, result.warnings), Rank.BACKGROUND))
    is_plain = among_several and not result.problems and not result.call_notes
    gist = result.gist if is_plain else ""
    return Section([*parts, BlankLine()], Verbatim(result.experiment.name), result.name, gist)


def _is_telling(plot: Plot, result: ExperimentResult) -> bool:
    """Whether a further plot is worth its room: the time differs, or an update is repeated."""
    if plot.kind == "speed":
        return result.overview.time.answer == "yes"
    rows = (row for block in result.blocks for row in block.updates)
    return plot.kind == "updates" and any(row.most > 1 for row in rows)


def evidence_section(result: ExperimentResult, with_timelines: bool) -> Section:
    """The section under an explanation, which has already shown the source and given the answer."""
    main_plot, other_plots = _plots(result, with_timelines)
    # The explanation has its own, of the program as written and as advised.
    other_plots = [plot for plot in other_plots if plot.kind not in ("timeline", "speed")]
    parts = [
        *_stderr_tails(result),
        order_tables.forbidden_table(result),
        main_plot,
        *_details(result, other_plots),
    ]
    return Section(parts, "Setting by setting", result.name, rank=Rank.BACKGROUND)


def _plots(result: ExperimentResult, with_timelines: bool = True) -> tuple[Part, list[Plot]]:
    """The plot that leads the section, and the others."""

    def plots(*kinds: PlotKind) -> list[Plot]:
        return [Plot(kind, result, result.name) for kind in kinds]

    if result.pipelines:
        return plots("arrivals")[0], plots("sweep")
    others = plots("updates", "variety", "lattice", "timeline", "speed")
    return Explorer(plots("order"), result, with_timelines), others


def _details(result: ExperimentResult, plots: Sequence[Plot]) -> Iterator[Part]:
    others = (text for text in result.sentences if text not in result.headlines)
    findings = [Text(text, "finding", wraps=False) for text in others]
    yield Fold(findings, "More findings", titled_in_terminal=False, rank=Rank.DETAIL)
    yield Fold(plots, "More plots")
    yield setting_tables.every_setting(result)
    yield order_tables.orders_in_full(result)
    yield from order_tables.torn_lines(result)


def _stderr_tails(result: ExperimentResult) -> Iterator[Part]:
    failed = [
        (block, setting)
        for block in result.blocks
        for setting in block.settings
        if setting.error and setting.stderr_tail
    ]
    first_with_error = {setting.error: setting for _, setting in reversed(failed)}
    places = by_place((block, setting, setting.error) for block, setting in failed)
    shown_briefly = 0
    for error, place in list(places.items())[:_MOST_ERRORS]:
        setting = first_with_error[error]
        lines = (setting.stderr_tail or "").rstrip()[-_LONGEST_TAIL:].splitlines()
        brief = [line[:_BRIEF_TAIL_COLUMNS] for line in lines[-_BRIEF_TAIL_LINES:]]
        rank = Rank.DETAIL
        # A program that raised has its cause in the problem's own line.
        if setting.status != "failed" and shown_briefly < _MOST_BRIEF_ERRORS:
            rank = Rank.ANSWER
            shown_briefly += 1
        yield Preformatted(lines, f"The end of its stderr {place}", brief, rank=rank)
    if len(places) > _MOST_ERRORS:
        text = "The stderr of the other failed settings is in the raw evidence of their jobs."
        yield Text(text, rank=Rank.DETAIL)


def plan_document(settings: Sequence[WhichSetting]) -> Document:
    """The answer of `run --dry-run`, with a row for each block."""
    header = ("experiment", "mode", "params", "threads", "intra_threads", "parallel_iterations")
    swept: dict[tuple[Any, ...], list[str]] = {}
    for setting in settings:
        params = " ".join(
            f"{name}={json.dumps(value, ensure_ascii=False)}"
            for name, value in setting.params.items()
        )
        block = (
            setting.experiment,
            setting.mode or "its own",
            params,
            setting.threads,
            setting.intra_threads,
        )
        swept.setdefault(block, []).append(str(setting.parallel_iterations))
    rows = [(*block, ",".join(values)) for block, values in swept.items()]
    total = Text(f"That makes {counted(len(settings), 'setting')}. Nothing was run.")
    return Document([Table(header, rows), total])
