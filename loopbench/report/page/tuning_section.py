"""The page of a run made by `tune`."""

from collections.abc import Iterator, Sequence

from loopbench.protocol.evidence import Excerpt
from loopbench.report import tune_text as text
from loopbench.report.figures.options_plot import options_plot
from loopbench.report.figures.style import styled
from loopbench.report.page.frame import doubts, provenance
from loopbench.report.sections import Fold, Listing, Part, Preformatted, Section, Sentences, Table
from loopbench.speed.options.answer import DIFF_FILE, Option, Tuning
from loopbench.store.manifest import Manifest

_METHOD = (
    "Each option was called once from the same starting state as the program as written, and its "
    "outputs and final variables were compared with that program's. One that changes them, changes "
    "the random numbers or adds a race is never advised.",
    "Options were then timed in rounds, each in a fresh process beside one with the program as "
    "written, and clear losers were dropped. The fastest was timed again in new processes, since "
    "the best of several noisy figures tends to be a lucky one. Its figure comes from those new "
    "timings alone.",
    "Peak memory is that of TensorFlow's tensors during one call. The compile time is what the "
    "first call takes beyond a later one, to optimise the graph and to run XLA.",
)


def tuning_section(answer: Tuning, excerpts: Sequence[Excerpt]) -> Section:
    with styled():
        parts = [part for part in _parts(answer, excerpts) if part and getattr(part, "texts", True)]
    return Section(f"How to make {answer.program} faster", parts, anchor="tune-run")


def _parts(answer: Tuning, excerpts: Sequence[Excerpt]) -> Iterator[Part | None]:
    yield Sentences([answer.race] if answer.race else [], "problem")
    yield Sentences([answer.summary], "answer")
    if best := answer.best:
        yield from _edit(best, f"The edit, which is also in {DIFF_FILE}")
        yield Sentences([*text.payback(answer), *best.caveats])
    yield Sentences([answer.suggestion] if answer.suggestion else [])
    yield options_plot(answer)
    yield Table("The options", text.HEADER, list(text.rows(answer)), text.tolerance(answer))
    yield Sentences([f"{lead} {reason}" for lead, reason in text.remarks(answer)], "finding")
    for one in (one for one in text.timed(answer) if one is not best):
        yield Fold(f"The edit for {one.name}", list(_edit(one, "")))
    if excerpts:
        yield Fold("The program's loops, as written", [Listing(excerpts)])
    yield from doubts(answer.warnings)
    yield Sentences(answer.recording.notes if answer.recording else (), "aside")


def _edit(option: Option, title: str) -> Iterator[Part]:
    if option.diff:
        yield Preformatted(title, option.diff.replace("\r\n", "\n").replace("\ufeff", ""))
    yield from (Preformatted(one.where, one.lines) for one in option.paste)


def after_tuning(manifest: Manifest) -> list[Section]:
    files = (
        "The run's folder also has summary.csv, with a row for each option; plots/; and the raw "
        "evidence in jobs/."
    )
    method = Section("How it was measured", [Sentences(_METHOD)], "about-the-method")
    return [method, provenance(manifest, files)]
