"""What `tune` calls an option, and the sentences that lead its answer."""

from collections.abc import Sequence
from typing import Any

from loopbench.protocol.levers import Lever, Levers, Rewrite
from loopbench.protocol.script_edits import (
    ON_BATCH,
    OnBatch,
    ScriptEdit,
    Signature,
    TensorArguments,
    Wrapped,
)
from loopbench.races.answer import Check
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options.answer import Option, Result, Tuning
from loopbench.thresholds import LIKELY_GAIN, VAGUE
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
    "unsafe": "unsafe",
    "unknown": "cannot tell",
}
_NOT_ADVISED: dict[Result | None, str] = {
    "different": "that changes the result",
    "random_streams": "that changes the random numbers",
    "race": "that lets the result vary",
    "unsafe": "that is not safe for other input",
    "unknown": "its result cannot be compared",
}
_SAME: dict[Result, str] = {
    "identical": "same result",
    "close": "same result within tolerance",
    "random_streams": "with other random numbers",
}
_UNSURE = "the times varied too much to be sure. Measure again on a quiet machine"


def name(levers: Levers, is_eager: bool = False, rewrites: Sequence[Rewrite] = ()) -> str:
    """`rewrites` are all that the program allows. Lines are named where that tells them apart."""
    rewrite, parts = levers.rewrite, list(dict.fromkeys(map(_edit_name, levers.edits)))
    if rewrite.vectorized:
        several = len({other.vectorized for other in rewrites if other.vectorized}) > 1
        parts.append(f"vectorising {listed(rewrite.vectorized)}" if several else "vectorising")
    if rewrite.compiled:
        parts.append(f"XLA for {listed(rewrite.compiled)}")
    if rewrite.jit_compile is not None:
        parts.append("XLA" if rewrite.jit_compile else "tf.function" if is_eager else "XLA off")
    if values := sorted(set(levers.parallel_iterations.values())):
        parts.append(f"parallel_iterations={'/'.join(map(str, values))}")
    for count, pool in ((levers.threads, "inter"), (levers.intra_threads, "intra")):
        parts += [counted(count, f"{pool}-op thread")] if count else []
    return listed(parts)


def _edit_name(edit: ScriptEdit) -> str:
    match edit:
        case Wrapped():
            what = {
                "function": f"on {edit.name}",
                "call": f"round {edit.name}",
                "loop": "round the step",
            }
            counter = f", counting in {edit.dtype}" if edit.dtype else ""
            shapes = " for any shape" if edit.any_shape else ""
            return f"tf.function {what[edit.what]}{shapes}{counter}"
        case TensorArguments():
            given = listed(name or f"argument {place + 1}" for name, place in edit.arguments)
            kind = f"{edit.dtype} tensor" if edit.dtype else "tensor"
            return f"{given} as {kind}s" if edit.arguments[1:] else f"{given} as a {kind}"
        case Signature():
            return "an input_signature" if edit.specs else "reduce_retracing"
        case OnBatch():
            return ON_BATCH[edit.name]
    return edit.lever.replace("tf_", "tf.")


def levers_json(levers: Levers, is_eager: bool = False) -> dict[str, Any]:
    """A setting that all the changed loops share is one number, and otherwise a table by loop."""
    rewrite, settings = levers.rewrite, set(levers.parallel_iterations.values())
    values: dict[str, Any] = {
        "vectorize": True,
        "xla": bool(rewrite.compiled or rewrite.jit_compile),
        "parallel_iterations": min(settings) if len(settings) == 1 else levers.parallel_iterations,
        "threads": levers.threads,
        "intra_threads": levers.intra_threads,
    }
    found = {lever: values.get(lever, True) for lever in map(str, levers.names)}
    is_graphed = is_eager and rewrite.jit_compile is not None
    return found | ({"tf_function": True} if is_graphed else {})


def summary(answer: Tuning) -> str:
    written = answer.as_written
    per = {"step": "a step", "run": "for all its calls"}.get(written.per, "a call")
    return (f"Now {seconds(written.seconds)} {per}. " if written.seconds else "") + _action(answer)


def _action(answer: Tuning) -> str:
    best, offer = answer.best, answer.with_any_random
    if offer:
        otherwise = f"For the same numbers, take {best.name}: {_gain(best)}." if best else ""
        return (
            f"With {offer.name}: {_gain(offer)}, if other random numbers will do. "
            f"{_conditions(offer)}Add --any-random to have that advised. {otherwise}"
        ).rstrip()
    if best:
        assert best.result
        more = "A rewrite by hand, shown below, may gain more." if answer.by_hand else ""
        gain = f"With {best.name}: {_gain(best)}, {_SAME[best.result]}."
        return f"{gain} {_conditions(best)}{more}".rstrip()
    if answer.partial:
        return "There is no answer yet. Repeat the command with --resume to complete the run."
    if answer.unverifiable:
        return f"No edit is advised, since the script could not be run again: {answer.unverifiable}"
    if answer.by_hand or (answer.suggestion and answer.as_written.per != "replayed_call"):
        return "No edit that loopbench can make is faster with the same result. Rewrite it by hand."
    leave = "Fix its race first" if answer.race else "Leave it as it is"
    fastest = max(answer.options, key=lambda option: option.speedup or 0.0, default=None)
    if not (fastest and fastest.speedup):
        return f"{leave}: there was no option to time."
    if fastest.speedup < LIKELY_GAIN:
        return f"{leave}: no option was clearly faster."
    if fastest.same_result and not fastest.on_script and any(o.on_script for o in answer.options):
        return f"{leave}: what made one call faster did not do so for the script."
    seen = f"With {fastest.name} it was about {times(fastest.speedup)} faster, but"
    return f"{leave}. {seen} {_NOT_ADVISED.get(fastest.result, _UNSURE)}."


def _gain(option: Option) -> str:
    assert option.seconds and option.speedup
    gain = f"{seconds(option.seconds)}, {times(option.speedup)} faster"
    is_narrow = option.high and option.high <= VAGUE * option.speedup
    return (
        f"{gain} ({span(option.low, option.high)})"
        if is_narrow and option.low and option.high
        else gain
    )


def _conditions(option: Option) -> str:
    said = ""
    if option.unchecked_at:
        said += (
            f"Take it only if the input is valid, as XLA drops a library's own assertion at "
            f"{option.unchecked_at}. "
        )
    if (verified := option.verified) and not verified.pays_off:
        needed = counted(verified.pays_off_after or 0, "call")
        said += f"It pays off only after {needed}, and the script makes {verified.steps:,}. "
    if verified and (most := verified.lost_after):
        said += f"A later call is slower, so it would lose in a run of over {most:,} calls. "
    return said


def evidence(option: Option) -> str:
    """What was run to verify the option, and what its first call costs."""
    if not (verified := option.verified):
        return ""
    calls, after = counted(verified.calls, "call"), verified.pays_off_after or 0
    later = (
        f" It pays off after {counted(after, 'call')}." if after > 1 and verified.pays_off else ""
    )
    if not (verified.all_seconds and verified.step_seconds):
        return f"It was checked on {calls} in a row, as there is no script to run.{later}"
    stretch = f"to its end, over {calls}" if verified.to_end else f"for its first {calls}"
    before, now = map(seconds, verified.all_seconds)
    said = f"Verified by running the edited script {stretch}."
    if option.result == "random_streams":
        said += " Its errors, shapes and the size of its results stayed the same."
    said += f" With tracing and compiling, that took {now} in place of {before}.{later}"
    if verified.of == "run":
        before, now = map(seconds, verified.step_seconds)
        said += f" The gain is in tracing; a later call takes {now} in place of {before}."
    return said


def suggestion(diagnosis: Diagnosis) -> str | None:
    """A change to the code that no lever makes."""
    fix = diagnosis.fix
    if not (fix and fix.is_sure and fix.over_written):
        return None
    return (
        f"A change to {diagnosis.blamed or 'the loop'} is predicted to gain "
        f"{times(fix.over_written)}. {fix.advice} Run `tune` again afterwards."
    )


def race(check: Check) -> str:
    at = listed(dict.fromkeys(map(str, check.races[0].places)))
    return (
        f"As written, the result depends on how TensorFlow schedules the ops at {at}. `loopbench "
        "check` gives the fix. Results were compared with every loop at parallel_iterations=1."
    )
