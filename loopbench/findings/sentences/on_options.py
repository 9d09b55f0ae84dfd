"""What `tune` calls an option, and the sentences that lead its answer."""

from collections.abc import Sequence
from typing import Any

from loopbench.protocol.evidence import Survey
from loopbench.protocol.levers import Lever, Levers, Rewrite
from loopbench.races.verdicts import Check
from loopbench.speed.options.answer import Option, Result
from loopbench.thresholds import LIKELY_GAIN
from loopbench.wording import counted, listed, seconds, times

UNTRIED: dict[Lever, str] = {
    "parallel_iterations": "a higher parallel_iterations",
    "threads": "more inter-op threads",
    "intra_threads": "other intra-op threads",
    "xla": "XLA",
    "vectorize": "vectorising",
}
RESULTS: dict[Result, str] = {
    "identical": "identical",
    "close": "within tolerance",
    "different": "different",
    "random_streams": "other random numbers",
    "race": "can race",
    "unknown": "cannot tell",
}
_NOT_ADVISED: dict[Result | None, str] = {
    "different": "changes the result",
    "random_streams": "draws other random numbers",
    "race": "lets the result vary",
    "unknown": "its result cannot be compared",
}


def name(levers: Levers, survey: Survey, rewrites: Sequence[Rewrite]) -> str:
    """`rewrites` are all that the program allows. Lines are named where that tells them apart."""
    rewrite, parts = levers.rewrite, []
    if rewrite.vectorized:
        several = len({one.vectorized for one in rewrites if one.vectorized}) > 1
        parts.append("vectorising" + f" {listed(rewrite.vectorized)}" * several)
    if rewrite.compiled:
        parts.append(f"XLA for {listed(rewrite.compiled)}")
    if rewrite.jit_compile is not None:
        without = "tf.function" if survey.mode == "eager" else "XLA off"
        parts.append("XLA" if rewrite.jit_compile else without)
    if levers.windows:
        parts.append(
            f"parallel_iterations={'/'.join(map(str, sorted({*levers.windows.values()})))}"
        )
    for count, pool in ((levers.threads, "inter"), (levers.intra_threads, "intra")):
        parts += [counted(count, f"{pool}-op thread")] if count else []
    return " and ".join(parts)


def levers_json(levers: Levers, survey: Survey) -> dict[str, Any]:
    """A setting that all the changed loops share is one number, and otherwise a table by loop."""
    rewrite, windows = levers.rewrite, set(levers.windows.values())
    values: dict[str, Any] = {
        "vectorize": True,
        "xla": bool(rewrite.compiled or rewrite.jit_compile),
        "parallel_iterations": min(windows) if len(windows) == 1 else levers.windows,
        "threads": levers.threads,
        "intra_threads": levers.intra_threads,
    }
    found = {lever: values[lever] for lever in map(str, levers.names)}
    is_graphed = survey.mode == "eager" and rewrite.jit_compile is not None
    return found | ({"tf_function": True} if is_graphed else {})


def summary(
    now_s: float | None, best: Option | None, options: Sequence[Option], partial: bool
) -> str:
    now = f"Now {seconds(now_s)} a call. " if now_s else ""
    if best:
        assert best.seconds and best.speedup and best.low and best.high
        same = "same result"
        if best.result == "close":
            same += f" within {best.largest_gap:.2g}" if best.largest_gap else ""
        interval = f"{times(best.low)[:-1]} to {times(best.high)[:-1]}"
        gain = f"{times(best.speedup)} faster ({interval})"
        return f"{now}With {best.name}: {seconds(best.seconds)}, {gain}, {same}."
    if partial:
        return f"{now}There is no answer yet. Repeat the command with --resume to complete the run."
    if not any(one.speedup for one in options):
        return f"{now}Leave it as it is: no option could be of use."
    for one in (one for one in options if (one.speedup or 0) >= LIKELY_GAIN):
        assert one.speedup
        seen = f"With {one.name} it was about {times(one.speedup)} faster, but"
        if one.same_result:
            doubt = "the times varied too much to be sure; measure again on a quiet machine"
            return f"{now}Leave it as it is for now. {seen} {doubt}."
        why = _NOT_ADVISED[one.result]
        return f"{now}Leave it as it is. {seen} {'that ' * (one.result != 'unknown')}{why}."
    return f"{now}Leave it as it is: no option was clearly faster."


def race(check: Check) -> str:
    at = listed(dict.fromkeys(map(str, check.races[0].places)))
    return (
        f"As written, the result depends on the schedule, at {at}. `loopbench check` gives the "
        "cure. Results were compared with every loop at parallel_iterations=1."
    )
