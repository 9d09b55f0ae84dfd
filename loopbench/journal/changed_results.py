"""Whether two recorded runs of a script gave the same, by their journals."""

from dataclasses import dataclass, replace
from typing import Literal

from loopbench.journal.lining_up import Difference, differences
from loopbench.journal.pairing import Paired, paired
from loopbench.journal.steps import find_steps
from loopbench.protocol.journal import Journal
from loopbench.protocol.levers import Tolerance
from loopbench.thresholds import NUDGED_DRIFT

Likeness = Literal["identical", "close", "different", "unknown"]
WhyUnknown = Literal["old_journal", "failed", "other_calls", "other_variables", "eager"]
_FIRST_WITH_SKETCHES = 2  # format


def is_same(likeness: Likeness | None) -> bool | None:
    return None if likeness in (None, "unknown") else likeness != "different"


@dataclass(frozen=True)
class ChangedResults:
    likeness: Likeness
    why_unknown: WhyUnknown | None = None
    calls: int = 0  # whose outputs were compared
    variables: int = 0  # of floats, that the script changed and that were compared
    differences: tuple[Difference, ...] = ()  # in the order of the calls, tolerated ones too
    unpaired_calls: int = 0  # of the first run, whose outputs have no counterpart
    is_stopped: bool = False  # one of the runs would have gone on

    @property
    def telling(self) -> Difference | None:
        """The first beyond the tolerance, or else the largest."""
        beyond = [difference for difference in self.differences if not difference.is_tolerated]
        at_start = (d for d in beyond if d.variable and not d.variable.after)
        largest = max(self.differences, key=lambda difference: difference.excess, default=None)
        return next(at_start, beyond[0] if beyond else largest)

    @property
    def has_grown(self) -> bool:
        """Whether it began within the tolerance, as rounding does that a long run magnifies."""
        first, telling = next(iter(self.differences), None), self.telling
        if not (first and telling and telling.gap) or telling.is_tolerated:
            return False
        return first.call < telling.call and telling.excess < NUDGED_DRIFT


def changed_results(first: Journal, second: Journal, tolerance: Tolerance) -> ChangedResults:
    if min(first.format, second.format) < _FIRST_WITH_SKETCHES:
        return ChangedResults("unknown", "old_journal")
    both = paired(first, second)
    calls = list(zip(both.first.calls, both.second.calls, strict=True))
    lines = {
        old.number: second.source_of(second.activities[new.activity].stack) for old, new in calls
    }
    found = tuple(
        difference.model_copy(update={"source": lines.get(difference.call)})  # as it is now
        for difference in differences(both.first, both.second, tolerance)
        # A call that takes other arguments, or returns one more thing, may still give the same.
        if difference.how != "input" and not (difference.gap and difference.gap.kind == "new")
    )
    with_outputs = sum(bool(old.outputs) for old, _ in calls)
    is_stopped = first.stopped or second.stopped
    seen = ChangedResults(
        "different", None, with_outputs, both.trained, found, both.unpaired_calls, is_stopped
    )
    if not all(difference.is_tolerated for difference in found):
        return seen
    if why := _why_unknown(first, second, both, with_outputs):
        return ChangedResults("unknown", why)
    return replace(seen, likeness="close" if found else "identical")


def _why_unknown(first: Journal, second: Journal, both: Paired, calls: int) -> WhyUnknown | None:
    """Where all that lines up agrees, whether that is enough to call the results the same."""
    if first.failure or second.failure:
        return "failed"
    if both.unpaired_variables:
        return "other_variables"
    if both.trained:
        return None
    if both.unpaired_calls:
        return "other_calls"
    return "eager" if not calls or _has_eager_steps(first) or _has_eager_steps(second) else None


def _has_eager_steps(journal: Journal) -> bool:
    steps = find_steps(journal)
    return steps is not None and steps.anchor.kind in ("op", "gradient", "eager_loop")
