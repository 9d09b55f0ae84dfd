"""One experiment's section of the page."""

import json
from collections.abc import Iterator, Sequence

from loopbench.findings.results import ExperimentResult
from loopbench.findings.sentences.labels import by_place
from loopbench.report.page import order_tables, setting_tables
from loopbench.report.page.torn import torn_section
from loopbench.report.sections import Part, Picture, Preformatted, Section, Sentences

_MOST_ERRORS = 10
_TAIL = 2000  # characters


def experiment_section(one: ExperimentResult, pictures: Sequence[Picture]) -> Section:
    parts: list[Part | None] = [
        Sentences(list(filter(None, [one.experiment.shows, _program(one)]))),
        Sentences(one.problems, "problem"),
        Sentences(one.sentences, "finding"),
        Sentences(one.warnings, "warning"),
        *_errors(one),
        order_tables.forbidden_table(one),
        *setting_tables.settings_tables(one),
        *pictures,
        order_tables.claims_table(one),
        torn_section(one),
        order_tables.seen_table(one),
        order_tables.unseen_table(one),
        setting_tables.results_table(one),
        setting_tables.control_table(one),
    ]
    return Section(one.experiment.name, [part for part in parts if part], one.name)


def _program(one: ExperimentResult) -> str:
    """With what all its settings share, which their labels leave out."""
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
