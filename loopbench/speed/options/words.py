"""What `tune` calls an option, and the sentences that lead its answer."""

from collections.abc import Sequence
from typing import Any

from loopbench.graph.reach import reach
from loopbench.protocol.evidence import Survey
from loopbench.protocol.levers import Lever, Levers, Rewrite
from loopbench.races.answer import Check
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options.answer import Result, Tuning
from loopbench.speed.options.proposals import Skipped
from loopbench.thresholds import LIKELY_GAIN
from loopbench.wording import counted, listed, seconds, span, times

UNTRIED: dict[Lever, str] = {
    "parallel_iterations": "a higher parallel_iterations",
    "threads": "more inter-op threads",
    "intra_threads": "another number of intra-op threads",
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
    "different": "that changes the result",
    "random_streams": "that changes the random numbers",
    "race": "that lets the result vary",
    "unknown": "its result cannot be compared",
}
_UNSURE = "the times varied too much to be sure. Measure again on a quiet machine"


def name(levers: Levers, survey: Survey, rewrites: Sequence[Rewrite]) -> str:
    """`rewrites` are all that the program allows. Lines are named where that tells them apart."""
    rewrite, parts = levers.rewrite, []
    if rewrite.vectorized:
        several = len({other.vectorized for other in rewrites if other.vectorized}) > 1
        parts.append(f"vectorising {listed(rewrite.vectorized)}" if several else "vectorising")
    if rewrite.compiled:
        parts.append(f"XLA for {listed(rewrite.compiled)}")
    if rewrite.jit_compile is not None:
        without = "tf.function" if survey.mode == "eager" else "XLA off"
        parts.append("XLA" if rewrite.jit_compile else without)
    if values := sorted(set(levers.parallel_iterations.values())):
        parts.append(f"parallel_iterations={'/'.join(map(str, values))}")
    for count, pool in ((levers.threads, "inter"), (levers.intra_threads, "intra")):
        parts += [counted(count, f"{pool}-op thread")] if count else []
    return " and ".join(parts)


def levers_json(levers: Levers, survey: Survey) -> dict[str, Any]:
    """A setting that all the changed loops share is one number, and otherwise a table by loop."""
    rewrite, settings = levers.rewrite, set(levers.parallel_iterations.values())
    values: dict[str, Any] = {
        "vectorize": True,
        "xla": bool(rewrite.compiled or rewrite.jit_compile),
        "parallel_iterations": min(settings) if len(settings) == 1 else levers.parallel_iterations,
        "threads": levers.threads,
        "intra_threads": levers.intra_threads,
    }
    found = {lever: values[lever] for lever in map(str, levers.names)}
    is_graphed = survey.mode == "eager" and rewrite.jit_compile is not None
    return found | ({"tf_function": True} if is_graphed else {})


def skipped(reason: Skipped, survey: Survey, diagnosis: Diagnosis) -> str:
    match reason.why:
        case "needs_source":
            return (
                "That needs the program's Python source, which a recording does not hold. Give "
                "`tune` the script."
            )
        case "unreached":
            return reach(survey).sentence
        case "high_enough":
            return "It is predicted to gain nothing: the program's own setting is high enough."
        case "no_gain":
            at = f" See {diagnosis.blamed}." if diagnosis.blamed else ""
            return (
                f"It is predicted to gain nothing. {(diagnosis.deciding or diagnosis).reason}{at}"
            )
        case "slower":
            return f"It is predicted to be {times(reason.ratio or 1)} slower."
        case "no_intra_op_work":
            return (
                "The call spends its time waiting or in Python, where intra-op threads are not "
                "used."
            )
        case "callback_in_batch":
            return f"A call to Python cannot be vectorised: {reason.op}."
        case "dependent_iterations":
            return f"The iterations are not independent, because of {reason.op}."
        case "callback_under_xla":
            return f"XLA cannot compile a call to Python: {reason.op}."


def summary(answer: Tuning) -> str:
    now_s = answer.as_written.seconds
    return (f"Now {seconds(now_s)} a call. " if now_s else "") + _action(answer)


def _action(answer: Tuning) -> str:
    if best := answer.best:
        assert best.seconds and best.speedup and best.low and best.high
        same = "same result within tolerance" if best.result == "close" else "same result"
        gain = f"{times(best.speedup)} faster ({span(best.low, best.high)})"
        return f"With {best.name}: {seconds(best.seconds)}, {gain}, {same}."
    if answer.partial:
        return "There is no answer yet. Repeat the command with --resume to complete the run."
    leave = "Fix its race first" if answer.race else "Leave it as it is"
    fastest = answer.options[0] if answer.options else None
    if not (fastest and fastest.speedup):
        return f"{leave}: there was no option to time."
    if fastest.speedup < LIKELY_GAIN:
        return f"{leave}: no option was clearly faster."
    seen = f"With {fastest.name} it was about {times(fastest.speedup)} faster, but"
    return f"{leave}. {seen} {_NOT_ADVISED.get(fastest.result, _UNSURE)}."


def suggestion(diagnosis: Diagnosis) -> str | None:
    """A change to the code that no lever makes."""
    fix = diagnosis.fix
    if not (fix and fix.is_sure and fix.over_written):
        return None
    return (
        f"A change to {diagnosis.blamed or 'the loop'} is predicted to gain "
        f"{times(fix.over_written)}. `loopbench explain` gives it; run `tune` again afterwards."
    )


def race(check: Check) -> str:
    at = listed(dict.fromkeys(map(str, check.races[0].places)))
    return (
        f"As written, the result depends on how TensorFlow schedules the ops at {at}. `loopbench "
        "check` gives the fix. Results were compared with every loop at parallel_iterations=1."
    )
