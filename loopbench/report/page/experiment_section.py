"""One experiment's section of the page."""

import json
from collections.abc import Iterator, Sequence

from loopbench.findings.results import ExperimentResult
from loopbench.findings.sentences.labels import by_place
from loopbench.report.page import order_tables, setting_tables
from loopbench.report.page.explorer import exploration_json
from loopbench.report.page.frame import doubts
from loopbench.report.page.torn import torn_section
from loopbench.report.sections import (
    Beside,
    Explorer,
    Fold,
    Listing,
    Part,
    Picture,
    Preformatted,
    Section,
    Sentences,
)

_MOST_ERRORS = 10
_TAIL = 2000  # characters


def experiment_section(one: ExperimentResult, pictures: Sequence[Picture]) -> Section:
    """The source beside its order plot, the main findings, and the rest folded."""
    plot, others = _main_plot(one, pictures)
    lead: list[Part | None] = [
        Listing(one.excerpts) if one.excerpts else None,
        plot,
        Sentences(one.headlines, "finding"),
    ]
    shown = [part for part in lead if part]
    # A plot of speed is worth its room only where some setting differs.
    telling = one.overview.time and one.overview.time.answer == "yes"
    speed = [picture for picture in others if telling and picture.file == f"{one.name}-speed.png"]
    parts: list[Part | None] = [
        Sentences([one.experiment.shows] if one.experiment.shows else []),
        Sentences(one.problems, "problem"),
        *_errors(one),
        order_tables.forbidden_table(one),
        *([Beside(shown)] if all(lead) else shown),
        *speed,
        *_details(one, [picture for picture in others if picture not in speed]),
    ]
    return Section(one.experiment.name, [part for part in parts if part], one.name)


def evidence_section(one: ExperimentResult, pictures: Sequence[Picture]) -> Section:
    """The section under an explanation, which has already shown the source and given the answer."""
    plot, others = _main_plot(one, pictures)
    parts = [*_errors(one), order_tables.forbidden_table(one), plot, *_details(one, others)]
    return Section("Setting by setting", [part for part in parts if part], one.name)


def _main_plot(
    one: ExperimentResult, pictures: Sequence[Picture]
) -> tuple[Part | None, Sequence[Picture]]:
    """The plot that leads the section, and the other pictures."""
    if drawn := exploration_json(one):
        return Explorer(drawn, pictures[:1]), pictures[1:]
    return next(iter(pictures), None), pictures[1:]


def _details(one: ExperimentResult, pictures: Sequence[Picture]) -> Iterator[Part]:
    rest = [text for text in one.sentences if text not in one.headlines]
    folds: dict[str, Sequence[Part | None]] = {
        "More findings": [Sentences(rest, "finding")] if rest else [],
        "More plots": pictures,
        "Every setting": [
            Sentences([_program(one)]),
            *setting_tables.settings_tables(one),
            setting_tables.results_table(one),
            setting_tables.control_table(one),
        ],
        "The orders in full": [
            order_tables.claims_table(one),
            order_tables.seen_table(one),
            order_tables.unseen_table(one),
        ],
    }
    for title, parts in folds.items():
        if kept := [part for part in parts if part and getattr(part, "rows", True)]:
            yield Fold(title, kept)
    if torn := torn_section(one):
        yield torn
    yield from doubts(one.warnings)


def _program(one: ExperimentResult) -> str:
    """Names the program and what all its settings share, which their labels leave out."""
    first, *others = every = one.settings
    shared = [
        f"{name}={json.dumps(value, ensure_ascii=False)}"
        for name, value in first.params.items()
        if all(repr(other.params.get(name)) == repr(value) for other in others)
    ]
    modes = (
        [f"{first.mode} mode"] if first.mode and all(s.mode == first.mode for s in every) else []
    )
    scope = [f"scope {one.experiment.scope}"] if one.experiment.scope else []
    return f"Program: {', '.join([one.experiment.program, *modes, *shared, *scope])}."


def _errors(one: ExperimentResult) -> Iterator[Part]:
    failed = [(b, s) for b in one.blocks for s in b.settings if s.error and s.stderr_tail]
    tails = {s.error: s.stderr_tail or "" for _, s in reversed(failed)}
    places = by_place((block, s, s.error or "") for block, s in failed)
    for error, place in list(places.items())[:_MOST_ERRORS]:
        tail = tails[error].rstrip()
        yield Preformatted(f"The end of stderr {place}", tail[-_TAIL:])
    if len(places) > _MOST_ERRORS:
        yield Sentences(["The stderr of the other failed settings is in the run's jobs folder."])
