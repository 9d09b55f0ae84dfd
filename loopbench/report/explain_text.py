"""The parts of an explanation that the terminal and the page word alike."""

from collections.abc import Iterator, Sequence

from loopbench.protocol.loop_graph import Source
from loopbench.speed.explanation import Explanation, Fix, Link, LoopAnswer
from loopbench.speed.words import CAPS
from loopbench.wording import counted, figure, interval, seconds, size, times

SWEEP_HEADER = ("parallel_iterations", "predicted", "measured", "interval", "a call", "peak memory")


def place(source: Source | None) -> str:
    return source.with_caller if source else "(no source line)"


def cause(answer: Explanation | LoopAnswer) -> str:
    at = f", at {place(answer.blamed)}" if answer.blamed else ""
    widest = max(answer.predicted, key=int, default=None)
    cap = (
        f" At parallel_iterations={widest}, the gain is capped by {CAPS[answer.cap]}."
        if answer.cap
        else ""
    )
    return f"{answer.cause}{at}. {answer.reason}{cap}"


def race_fixes(answer: Explanation) -> list[str]:
    races = answer.check.races if answer.check else ()
    return list(dict.fromkeys(f"Fix: {race.fix}" for race in races))


def link_says(link: Link) -> str:
    library = link.source and link.source.library
    return f"{link.op}{f' (in {library})' if library else ''} {link.says}."


def fix(found: Fix, beside_race: bool = False) -> str:
    lead = "Fix for speed, once the race is gone" if beside_race else "Fix"
    if found.over_written is None:
        return f"{lead}: {found.advice}"
    gain = f"{times(found.over_written)} faster than now"
    if found.threads:
        threads = counted(found.threads, "inter-op thread")
        gain += f", with parallel_iterations={found.parallel_iterations} and {threads}"
    return f"{lead}: {found.advice} Predicted with this fix: {gain}. {found.caveat or ''}".rstrip()


def loop_title(loop: LoopAnswer) -> str:
    facts = [
        "with its gradient" if loop.gradients else "",
        f"inside {loop.parent}" if loop.parent else "",
        counted(loop.iterations, "iteration") if loop.iterations is not None else "",
        f"{loop.share:.0%} of the time" if loop.share is not None else "",
    ]
    at = f" at {place(loop.source)}" if not loop.source or loop.source.line else ""
    return ", ".join(filter(None, [f"Loop {loop.name}{at}", *facts]))


def loop_origin(loop: LoopAnswer) -> Iterator[str]:
    """Says where a loop comes from, if a library or a gradient built it."""
    if loop.source and loop.source.library:
        line = f" for {loop.source}" * bool(loop.source.line)
        both = " Its gradient is a second loop, and is counted with it." * bool(loop.gradients)
        yield f"The loop is built at {loop.source.library}{line}.{both}"
    elif loop.gradients:
        yield f"The loop at {place(loop.source)} and its gradient are counted as one."


def loop_setting(loop: LoopAnswer) -> Iterator[str]:
    if loop.cause == "xla":
        return
    alone = "".join(
        f" Raising only this loop's setting from 1 to {p} gives {times(gain)}"
        + (f" (predicted: {times(loop.predicted[p])})." if p in loop.predicted else ".")
        for p, gain in loop.measured.items()
        if p not in loop.vague and p != "1"
    )
    if loop.recommended == loop.parallel_iterations:
        yield f"Leave this loop's parallel_iterations at {loop.recommended}.{alone}"
    else:
        has = f"it now has {loop.parallel_iterations}"
        yield f"Recommended for this loop: parallel_iterations={loop.recommended}; {has}.{alone}"


def basis(answer: Explanation) -> list[str]:
    return [answer.basis.says] if answer.basis and answer.basis.says else []


def has_sweep(answer: Explanation) -> bool:
    settable = any(loop.cause != "xla" for loop in answer.loops)
    return settable and bool(answer.predicted or answer.measured)


def sweep_rows(answer: Explanation) -> list[Sequence[object]]:
    calls = {
        str(s.parallel_iterations): s.seconds
        for s in answer.settings
        if s.threads == answer.threads
    }
    return [
        (
            p,
            times(answer.predicted[p]) if p in answer.predicted else None,
            figure(answer.estimates[p]) if p in answer.estimates else None,
            interval(answer.estimates[p]) if p in answer.estimates and p != "1" else None,
            seconds(time) if (time := calls.get(p)) else None,
            size(answer.peak_bytes[p]) if p in answer.peak_bytes else None,
        )
        for p in sorted({*answer.predicted, *answer.measured}, key=int)
    ]


def other_pools(answer: Explanation) -> Iterator[str]:
    for threads in sorted({s.threads for s in answer.settings} - {answer.threads}):
        timed = (s for s in answer.settings if s.threads == threads)
        calls = ", ".join(
            f"{seconds(s.seconds or 0)} at a setting of {s.parallel_iterations}" for s in timed
        )
        yield f"With {counted(threads, 'inter-op thread')}, a call takes {calls}."
