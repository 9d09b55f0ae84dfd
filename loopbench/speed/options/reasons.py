"""Why an option of `tune` was not tried, failed, or does not give the same result."""

import re
from collections.abc import Iterator, Sequence

from loopbench.graph.reach import reach
from loopbench.journal.lining_up import Difference
from loopbench.protocol.evidence import ArrayName, NamedGap, Survey
from loopbench.protocol.hazards import Hazard, HazardKind
from loopbench.protocol.levers import Levers
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options.proposals import Skipped
from loopbench.speed.options.safety import under_xla
from loopbench.speed.options.verifying import Compared
from loopbench.wording import size, times

_NOTICEABLE_BYTES = 32 << 20
_OF_PYTHON = re.compile(
    r"\b(Attribute|Name|Type|Value|UnboundLocal|Operator\w+|Inaccessible\w+)Error"
)
_INDEXES = re.compile(r"\w\[|gather|scatter|embed|sparse|slice", re.I)
_ASSIGNED = re.compile(r"([\w.]+) *=[^=]")
# Each has the fields `name` and `at`.
_HAZARDS: dict[HazardKind, str] = {
    "guard": "It can drop the check{at}, and bad values would then pass with no error.",
    "growing_array": "XLA would cut the TensorArray that grows{at} at its first size, silently.",
    "sized_by_data": "The size of a tensor{at} depends on the iteration. tf.vectorized_map is "
    "right only while all those sizes are equal.",
    "maybe_empty": "A mask picks the rows of the loop{at}. If it picks none, tf.vectorized_map can "
    "give another shape than tf.map_fn.",
    "loop_effect": "The iterations are not independent, because of {name}{at}.",
    "callback": "The call to Python{at} can be neither compiled nor vectorised.",
    "uncompilable": "XLA cannot compile `{name}`{at}, so a call that takes that branch would fail.",
    "needs_value": "`{name}`{at} needs a tensor's value, which a graph does not have. Move it out.",
    "python_random": "`{name}`{at} would no longer draw new numbers each time. Draw them outside, "
    "and pass them in.",
    "random_stream": "`{name}`{at} would no longer draw new numbers in each epoch.",
    "python_effect": "The Python{at} would no longer run each time, in its turn. Move it out.",
    "changing_name": "`{name}` changes{at}, and the edited code would go on with an old value. "
    "Pass it as an argument.",
    "caught": "The program catches errors{at}, and XLA would raise none for an index that is out "
    "of range or for a library's assertion.",
    "new_shapes": "The shapes keep changing from call to call{at}, and XLA would compile again for "
    "each.",
    "new_sizes": "A value sets the size of a tensor{at}. XLA would compile again for each new one, "
    "and the calls that might bring them cannot all be run.",
    "other_traces": "The function{at} has other traces, which XLA would compile too. Give `tune` "
    "the script, so that it can run them.",
    "reordered": "It would come after `{name}`{at}, whose elements may change or never end.",
}


def hazard(found: Hazard) -> str:
    at = f" at {found.source}" if found.source else ""
    return _HAZARDS[found.kind].format(name=found.name, at=at)


def drawing(found: Hazard) -> str:
    return f"It changes the random numbers from {found.name} at {found.source}."


def skipped(
    reason: Skipped, survey: Survey | None = None, diagnosis: Diagnosis | None = None
) -> str:
    match reason.why:
        case "hazard":
            assert reason.hazard
            return hazard(reason.hazard)
        case "no_edit":
            return f"loopbench cannot write this edit: {reason.clause}."
        case "no_diff":
            return "No diff to your own files makes this change, so it cannot be run on the script."
        case "needs_source":
            return (
                "That needs the program's Python source, which a recording does not hold. Give "
                "`tune` the script."
            )
        case "unreached":
            assert survey
            return reach(survey).sentence
        case "high_enough":
            return "It is predicted to gain nothing: the program's own setting is high enough."
        case "no_gain":
            assert diagnosis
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
        case "old_variable":
            return f"XLA cannot change a variable that is no resource variable: {reason.op}."
        case "callback_under_xla":
            return f"XLA cannot compile a call to Python: {reason.op}."


def failed(error: str, levers: Levers, hazards: Sequence[Hazard]) -> str:
    """XLA's own message names no variable, so a tensor that grows is said to be the cause."""
    for found in under_xla(levers, hazards):
        if found.kind == "growing_tensor" and found.source:
            named = _ASSIGNED.match(found.source.text)
            subject = f"`{named[1]}`" if named else "a tensor"
            return (
                f"{subject} grows in each iteration at {found.source}, and XLA needs fixed shapes."
            )
    if (levers.rewrite.lines or levers.edits) and _OF_PYTHON.search(error):
        return f"loopbench's edit does not fit this code ({error.rstrip('.')})."
    return error


def compared(found: Compared, levers: Levers, hazards: Sequence[Hazard]) -> str | None:
    how = spoken_difference(found.difference) if found.difference else ""
    source = found.difference and found.difference.source
    at = f"call {found.step:,} ({source})" if source and found.step else f"call {found.step or 1:,}"
    if found.drawing:
        return drawing(found.drawing)
    match found.why:
        case "failed":
            return f"at {at}, {failed(found.error or '', levers, hazards)}"
        case "too_large":
            return "the script was stopped, as it had taken over half of the free memory."
        case "frozen":
            return f"Every call gave the same numbers from {at} on, where they had been random."
        case "shifted":
            return (
                f"The results at {source} are larger or smaller than other random numbers explain."
            )
        case "grows":
            return (
                f"Its rounding differs, and that grows: at {at}, {how}. The script as written "
                "drifts as far if its last digits are changed."
            )
        case "amplified":
            return (
                f"Its rounding differs, and the script magnifies that: at {at}, {how}. If any "
                "such result will do, raise --rtol."
            )
    if found.result == "unknown":
        return f"Two runs of the script as written differ, from the same seeds: at {at}, {how}."
    if found.result == "close":
        return f"The largest difference: at {at}, {how}."
    return f"At {at}, {how}." if how else None


def spoken_difference(difference: Difference) -> str:
    before, now = difference.raised
    if difference.gap:
        return spoken_gap(difference.gap)
    if difference.how == "error":
        return f"it raises {now or 'nothing'}, and as written it raises {before or 'nothing'}"
    return {
        "other_call": "the script makes another call than it did",
        "more_calls": "the script goes on where it had ended",
        "fewer_calls": "the script ends without making that call",
    }[difference.how]


def spoken_gap(gap: NamedGap) -> str:
    name = _spoken_array(gap.array)
    if gap.of_update:
        return f"the update of {name} differs by {gap.largest:.2g}, in a size of {gap.beside:.3g}"
    if gap.kind == "numbers":
        return f"{name} differs by {gap.largest:.2g}, in an element of magnitude {gap.beside:.3g}"
    if (now := gap.form) and (before := gap.earlier_form):
        return f"{name} is {now.dtype}{list(now.shape)}, and was {before.dtype}{list(before.shape)}"
    how = {
        "content": "has other values",
        "not_finite": "has an infinity or a NaN in another place",
        "new": "is new",
        "missing": "is missing",
    }
    return f"{name} {how[gap.kind]}"


def _spoken_array(array: ArrayName) -> str:
    if array.variable is not None:
        return f"the variable {array.variable}"
    call = f" of call {array.call}" if array.call else ""
    return (f"output {array.output}" if array.output else "the output") + call


def _takes_users_index(found: Hazard) -> bool:
    """A library gathers by the user's ids, as an embedding does, and slices by its own counter."""
    if not (found.kind == "index" and found.source):
        return False
    if found.source.library:
        return "Slice" not in found.name
    return bool(_INDEXES.search(found.source.text))


def caveats(levers: Levers, hazards: Sequence[Hazard], more_bytes: int = 0) -> Iterator[str]:
    """What the calls that were compared cannot show."""
    compiled = under_xla(levers, hazards)
    if levers.rewrite.jit_compile or levers.rewrite.compiled:
        yield "XLA compiles again for each new shape of the inputs."
    for source in [found.source for found in compiled if _takes_users_index(found)][:1]:
        yield f"If an index at {source} is ever out of range, XLA clamps it and raises no error."
    if "cache" in levers.names:
        takes = f", which takes about {size(more_bytes)}" if more_bytes > _NOTICEABLE_BYTES else ""
        yield f"The cache holds the whole dataset in memory{takes}."
    if "num_parallel_calls" in levers.names:
        yield "The stage's function is now called from several threads at once."
