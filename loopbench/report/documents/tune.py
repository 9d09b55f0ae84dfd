"""The answer of `tune`: the gain, the edit, and then the other options."""

import shlex
from collections.abc import Iterator, Sequence

from loopbench.protocol.evidence import Excerpt
from loopbench.report.choosing import has_interval, timed_options
from loopbench.report.document import (
    BlankLine,
    Diff,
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
from loopbench.speed.options.answer import DIFF_FILE, RANDOM_DIFF_FILE, Option, Tuning
from loopbench.speed.options.words import RESULTS, evidence
from loopbench.store.directory import page_of
from loopbench.store.manifest import Manifest
from loopbench.store.own_files import OwnFiles
from loopbench.thresholds import CLEAR_LOSS, LIKELY_GAIN, MARGIN, USUAL_RTOL, WORTH_A_LEVER
from loopbench.wording import counted, seconds, size, span, times

_HEADER = ("a call", "speed-up", "result", "peak memory", "compile")
_COMPILES_AGAIN = " XLA compiles again for each new shape, and each new value that sets a size."
_PER = {"step": "a step", "warm_call": "a warm call", "run": "all calls", "replayed_call": "a call"}
_LONGEST_REMARK = 4  # lines
_STATUS = {"timed_out": "ran out of time", "pending": "has yet to run"}


def tuning_document(
    answer: Tuning, manifest: Manifest | None = None, excerpts: Sequence[Excerpt] = ()
) -> Document:
    """With the run's manifest it is for the run's page, which is shared and so names no folder."""
    return Document(
        [*_advice(answer, for_page=bool(manifest)), *_options(answer), *_rest(answer, excerpts)],
        tuning_background(manifest) if manifest else (),
        title=f"How to make {answer.program} faster",
        report=page_of(answer.run),
    )


def _advice(answer: Tuning, for_page: bool) -> Iterator[Part]:
    yield Text(answer.summary, "answer")
    if answer.race:
        yield Text(answer.race, "problem", "RACE:")
    offer = answer.with_any_random
    leads = {
        RANDOM_DIFF_FILE: "If other random numbers will do, make this edit",
        DIFF_FILE: "For the same numbers, make this edit" if offer else "Make this edit",
    }
    for option, file in ((offer, RANDOM_DIFF_FILE), (answer.best, DIFF_FILE)):
        if option:
            how = "" if for_page else f" ({_how_to_apply(answer, option, file)})"
            yield from _edit(option, leads[file] + how, file)
            reason = option.reason if option.result == "random_streams" else None
            yield Text(" ".join(filter(None, [reason, evidence(option), *option.caveats])))
    yield Text(answer.suggestion or "")
    if answer.by_hand:
        yield Text("In your own names, the rewrite is as follows. It has not been run.")
        yield from (Preformatted(paste.lines.split("\n"), paste.where) for paste in answer.by_hand)


def _how_to_apply(answer: Tuning, option: Option, file: str) -> str:
    run = answer.run.absolute() if option.diff_folder else answer.run
    where = f"in the folder {option.diff_folder}: " if option.diff_folder else ""
    return f"{where}patch -p0 < {shlex.quote(str(OwnFiles(run).place(file)))}"


def _edit(option: Option, title: str = "", file: str = Diff.file) -> Iterator[Part]:
    if option.diff:
        yield Diff(option.diff, title, file)
    for paste in option.paste:
        yield Preformatted(paste.lines.split("\n"), paste.where)


def _options(answer: Tuning) -> Iterator[Part]:
    yield Plot("options", answer, "tune-run")
    written, timed = answer.as_written, timed_options(answer)
    if on_script := [option for option in timed if option.on_script]:
        header: tuple[str, ...] = (
            "on the script",
            _PER[written.per],
            "speed-up",
            "result",
            "pays off after",
        )
        now: Row = ("as written", seconds(written.seconds) if written.seconds else None)
        rows = (_script_row(option, answer) for option in on_script)
        yield BlankLine()
        yield Table(header, [(*now, None, None, None), *rows])
    replayed = [option for option in timed if not option.on_script]
    if written.call_seconds:
        rank = Rank.ANSWER if replayed else Rank.DETAIL
        is_screening = written.per != "replayed_call" or answer.unverifiable
        header = ("on one call alone" if is_screening else "option", *_HEADER)
        costs = _costs(written.peak_bytes, written.compile_seconds)
        now = ("as written", seconds(written.call_seconds), None, None, *costs)
        yield BlankLine(rank=rank)
        yield Table(header, [now, *(_call_row(option, answer) for option in replayed)], rank=rank)
    if remarks := list(_remarks(answer)):
        yield BlankLine()
        yield from (Text(remark, "finding", most_lines=_LONGEST_REMARK) for remark in remarks)
    decided = any(option.result in ("close", "different") for option in answer.options)
    yield Text(_tolerance(answer), "aside", rank=Rank.ANSWER if decided else Rank.DETAIL)


def _figures(option: Option, answer: Tuning) -> Row:
    assert option.seconds and option.result
    return option.name, seconds(option.seconds), _gain(option, answer), RESULTS[option.result]


def _script_row(option: Option, answer: Tuning) -> Row:
    after = option.verified and option.verified.pays_off_after
    return *_figures(option, answer), counted(after, "call") if after else None


def _call_row(option: Option, answer: Tuning) -> Row:
    return *_figures(option, answer), *_costs(option.peak_bytes, option.compile_seconds)


def _gain(option: Option, answer: Tuning) -> str:
    assert option.speedup
    if not (has_interval(option) and option.low and option.high):
        gain = option.speedup
        if option is answer.best or option is answer.with_any_random:
            return f"about {times(gain)}"  # the figure that the headline gives
        return f"about {gain:#.2g}x" if gain < 9.9 else f"about {float(f'{gain:.2g}'):,.0f}x"
    return f"{times(option.speedup)} ({span(option.low, option.high)})"


def _costs(peak: int | None, compile_s: float | None) -> tuple[str | None, str | None]:
    return size(peak) if peak else None, seconds(compile_s) if compile_s else None


def _remarks(answer: Tuning) -> Iterator[str]:
    """Why an option was not tried, failed, or is not advised."""
    best = answer.best
    for option in (o for o in answer.options if o is not best and o is not answer.with_any_random):
        gain, on_call = option.speedup or 0.0, option.call_speedup or 0.0
        if option.status == "skipped":
            yield f"Not tried: {option.name}. {option.reason or ''}"
        elif option.status != "ok":
            ending = f": {option.reason}" if option.reason else "."
            yield f"With {option.name} it {_STATUS.get(option.status, option.status)}{ending}"
        elif option.result == "random_streams" and answer.with_any_random:
            continue  # the offer has said why, and the table has its figures
        elif option.reason and not option.same_result:
            yield f"Not advised: {option.name}. {option.reason}"
        elif option.on_script and gain < MARGIN and on_call >= LIKELY_GAIN:
            again = _COMPILES_AGAIN if "xla" in option.levers else ""
            step = f"{times(1 / gain)} slower.{again}" if gain < CLEAR_LOSS else "no faster."
            yield (
                f"Not advised: {option.name}. One call was {times(on_call)} faster, but the "
                f"script's step was {step}"
            )
        elif best and option.on_script and gain >= WORTH_A_LEVER * (best.speedup or 0):
            yield (
                f"Not advised: {option.name}. Its step measured faster, but not by enough for a "
                "larger edit and its first call."
            )
        elif best and not best.on_script and gain > (best.speedup or 0):
            yield (
                f"Not advised: {option.name}. It measured faster, but only slightly or in too few "
                "timings to be sure."
            )


def _tolerance(answer: Tuning) -> str:
    usual = f"{USUAL_RTOL[4]:g} for float32, {USUAL_RTOL[8]:g} for float64"
    rtol = usual if answer.rtol is None else f"{answer.rtol:g}"
    atol = "rtol times an array's median magnitude" if answer.atol is None else f"{answer.atol:g}"
    said = f"For the tolerance, rtol is {rtol}; atol is {atol}. Whole numbers must be identical."
    is_close = answer.best and answer.best.result == "close"
    return f"{answer.best.reason} {said}" if answer.best and is_close else said


def _rest(answer: Tuning, excerpts: Sequence[Excerpt]) -> Iterator[Part]:
    yield doubts(map(warning, answer.warnings))
    for option in timed_options(answer):
        if option is not answer.best and option is not answer.with_any_random:
            yield Fold(list(_edit(option)), f"The edit for {option.name}", rank=Rank.DETAIL)
    yield Fold([SourceListing(excerpts)], "The program, as written")
    yield from call_notes(answer)
