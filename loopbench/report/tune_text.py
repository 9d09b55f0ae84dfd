"""The words and rows that the terminal and the page of `tune` share."""

import math
from collections.abc import Iterator

from loopbench.speed.options.answer import Option, Tuning
from loopbench.speed.options.words import RESULTS
from loopbench.thresholds import USUAL_RTOL, VAGUE_IF_CLEAR
from loopbench.wording import counted, seconds, size, span, times

HEADER = ("option", "a call", "speed-up", "result", "peak memory", "compile")
_NOTICEABLE_S = 0.1
_STATUS = {"timed_out": "ran out of time", "pending": "has yet to run"}


def rows(answer: Tuning) -> Iterator[tuple[str | None, ...]]:
    """The program as written, and the options that were timed."""
    own = answer.as_written
    costs = _costs(own.peak_bytes, own.compile_seconds)
    yield "as written", seconds(own.seconds) if own.seconds else None, None, None, *costs
    for one in timed(answer):
        assert one.seconds and one.result
        costs = _costs(one.peak_bytes, one.compile_seconds)
        yield one.name, seconds(one.seconds), _gain(one), RESULTS[one.result], *costs


def timed(answer: Tuning) -> list[Option]:
    return [one for one in answer.options if one.status == "ok"]


def has_interval(option: Option) -> bool:
    """Whether the option's interval is narrow enough to be worth showing."""
    return bool(option.high and option.speedup and option.high <= VAGUE_IF_CLEAR * option.speedup)


def _gain(option: Option) -> str:
    assert option.speedup
    if not (has_interval(option) and option.low and option.high):
        gain = option.speedup
        return f"about {gain:#.2g}x" if gain < 9.9 else f"about {float(f'{gain:.2g}'):,.0f}x"
    return f"{times(option.speedup)} ({span(option.low, option.high)})"


def _costs(peak: int | None, compile_s: float | None) -> tuple[str | None, str | None]:
    return size(peak) if peak else None, seconds(compile_s) if compile_s else None


def remarks(answer: Tuning) -> Iterator[tuple[str, str]]:
    """For each option that has a reason: a lead that names it, and that reason."""
    best_gain = answer.best.speedup if answer.best else None
    for one in answer.options:
        if one.same_result and best_gain and (one.speedup or 0) > best_gain:
            yield (
                f"Not advised: {one.name}.",
                "It measured faster, but only slightly or in too few timings to be sure.",
            )
        elif one.status == "skipped":
            yield f"Not tried: {one.name}.", one.reason or ""
        elif one.status != "ok":
            lead = f"With {one.name} it {_STATUS.get(one.status, one.status)}"
            yield lead + (":" if one.reason else "."), one.reason or ""
        elif one.reason and not one.same_result:
            yield f"Not advised: {one.name}.", one.reason


def payback(answer: Tuning) -> Iterator[str]:
    best, own = answer.best, answer.as_written
    if best and best.seconds and own.seconds and best.compile_seconds:
        extra = best.compile_seconds - (own.compile_seconds or 0.0)
        calls = extra / (own.seconds - best.seconds)
        if best.levers.keys() & {"xla", "vectorize"} and extra > _NOTICEABLE_S:
            won = f"is won back in {counted(math.ceil(calls), 'call')}"
            yield f"Its first call takes {seconds(extra)} longer, which {won}."


def tolerance(answer: Tuning) -> str:
    usual = f"{USUAL_RTOL[4]:g} for float32, {USUAL_RTOL[8]:g} for float64"
    rtol = usual if answer.rtol is None else f"{answer.rtol:g}"
    atol = "rtol times an array's median magnitude" if answer.atol is None else f"{answer.atol:g}"
    said = f"The tolerance is rtol {rtol}, and atol {atol}. Whole numbers must be identical."
    return f"{answer.best.reason} {said}" if answer.best and answer.best.reason else said
