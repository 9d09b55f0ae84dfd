"""The answer of `tune`: the gain, the edit, and then the other options."""

import math
import shlex
from collections.abc import Iterator, Sequence

from loopbench.protocol.evidence import Excerpt
from loopbench.report.choosing import has_interval, timed_options
from loopbench.report.document import (
    BlankLine,
    Document,
    Fold,
    Part,
    Plot,
    Preformatted,
    Rank,
    Row,
    SourceListing,
    Table,
    Text,
)
from loopbench.report.documents.background import tuning_background
from loopbench.report.documents.caveats import call_notes, doubts, warning
from loopbench.speed.options.answer import DIFF_FILE, Option, Tuning
from loopbench.speed.options.words import RESULTS
from loopbench.store.directory import page_of
from loopbench.store.manifest import Manifest
from loopbench.store.own_files import OwnFiles
from loopbench.thresholds import USUAL_RTOL
from loopbench.wording import counted, seconds, size, span, times

_HEADER = ("option", "a call", "speed-up", "result", "peak memory", "compile")
_NOTICEABLE_S = 0.1
_LONGEST_REMARK = 4  # lines
_STATUS = {"timed_out": "ran out of time", "pending": "has yet to run"}


def tuning_document(
    answer: Tuning, manifest: Manifest | None = None, excerpts: Sequence[Excerpt] = ()
) -> Document:
    """With the run's manifest it is for the run's page, which is shared and so names no folder."""
    edit_title = f"The edit, which is also in {DIFF_FILE}" if manifest else _how_to_apply(answer)
    return Document(
        [*_advice(answer, edit_title), *_options(answer), *_rest(answer, excerpts)],
        tuning_background(manifest) if manifest else (),
        title=f"How to make {answer.program} faster",
        report=page_of(answer.run),
    )


def _advice(answer: Tuning, edit_title: str) -> Iterator[Part]:
    yield Text(answer.summary, "answer")
    if answer.race:
        yield Text(answer.race, "problem", "RACE:")
    if best := answer.best:
        yield from _edit(best, edit_title)
        yield Text(" ".join([*_payback(answer), *best.caveats]))
    yield Text(answer.suggestion or "")


def _how_to_apply(answer: Tuning) -> str:
    folder = answer.best.diff_folder if answer.best else None
    run = answer.run.absolute() if folder else answer.run
    where = f"in the folder {folder}: " if folder else ""
    return f"Make this edit ({where}patch -p0 < {shlex.quote(str(OwnFiles(run).place(DIFF_FILE)))})"


def _edit(option: Option, title: str) -> Iterator[Part]:
    if option.diff:
        diff = option.diff.replace("\r\n", "\n").replace("\ufeff", "")
        yield Preformatted(diff.rstrip("\n").split("\n"), title)
    for paste in option.paste:
        yield Preformatted(paste.lines.split("\n"), paste.where)


def _payback(answer: Tuning) -> Iterator[str]:
    best, written = answer.best, answer.as_written
    if best and best.seconds and written.seconds and best.compile_seconds:
        extra = best.compile_seconds - (written.compile_seconds or 0.0)
        calls = extra / (written.seconds - best.seconds)
        if best.levers.keys() & {"xla", "vectorize"} and extra > _NOTICEABLE_S:
            won = f"is won back in {counted(math.ceil(calls), 'call')}"
            yield f"Its first call takes {seconds(extra)} longer, which {won}."


def _options(answer: Tuning) -> Iterator[Part]:
    yield Plot("options", answer, "tune-run")
    rank = Rank.ANSWER if timed_options(answer) else Rank.DETAIL
    yield BlankLine(rank=rank)
    yield Table(_HEADER, list(_rows(answer)), rank=rank)
    if remarks := list(_remarks(answer)):
        yield BlankLine()
        yield from (Text(remark, "finding", most_lines=_LONGEST_REMARK) for remark in remarks)
    decided = any(option.result in ("close", "different") for option in answer.options)
    yield Text(_tolerance(answer), "aside", rank=Rank.ANSWER if decided else Rank.DETAIL)


def _rows(answer: Tuning) -> Iterator[Row]:
    written = answer.as_written
    time = seconds(written.seconds) if written.seconds else None
    yield "as written", time, None, None, *_costs(written.peak_bytes, written.compile_seconds)
    for option in timed_options(answer):
        assert option.seconds and option.result
        costs = _costs(option.peak_bytes, option.compile_seconds)
        yield option.name, seconds(option.seconds), _gain(option), RESULTS[option.result], *costs


def _gain(option: Option) -> str:
    assert option.speedup
    if not (has_interval(option) and option.low and option.high):
        gain = option.speedup
        return f"about {gain:#.2g}x" if gain < 9.9 else f"about {float(f'{gain:.2g}'):,.0f}x"
    return f"{times(option.speedup)} ({span(option.low, option.high)})"


def _costs(peak: int | None, compile_s: float | None) -> tuple[str | None, str | None]:
    return size(peak) if peak else None, seconds(compile_s) if compile_s else None


def _remarks(answer: Tuning) -> Iterator[str]:
    """Why an option was not tried, failed, or is not advised."""
    best_gain = answer.best.speedup if answer.best else None
    for option in answer.options:
        if option.same_result and best_gain and (option.speedup or 0) > best_gain:
            yield (
                f"Not advised: {option.name}. It measured faster, but only slightly or in too few "
                "timings to be sure."
            )
        elif option.status == "skipped":
            yield f"Not tried: {option.name}. {option.reason or ''}"
        elif option.status != "ok":
            ending = f": {option.reason}" if option.reason else "."
            yield f"With {option.name} it {_STATUS.get(option.status, option.status)}{ending}"
        elif option.reason and not option.same_result:
            yield f"Not advised: {option.name}. {option.reason}"


def _tolerance(answer: Tuning) -> str:
    usual = f"{USUAL_RTOL[4]:g} for float32, {USUAL_RTOL[8]:g} for float64"
    rtol = usual if answer.rtol is None else f"{answer.rtol:g}"
    atol = "rtol times an array's median magnitude" if answer.atol is None else f"{answer.atol:g}"
    said = f"The tolerance is rtol {rtol}, and atol {atol}. Whole numbers must be identical."
    return f"{answer.best.reason} {said}" if answer.best and answer.best.reason else said


def _rest(answer: Tuning, excerpts: Sequence[Excerpt]) -> Iterator[Part]:
    yield doubts(map(warning, answer.warnings))
    for option in timed_options(answer):
        if option is not answer.best:
            yield Fold(list(_edit(option, "")), f"The edit for {option.name}", rank=Rank.DETAIL)
    yield Fold([SourceListing(excerpts)], "The program's loops, as written")
    yield from call_notes(answer)
