"""Whether an option gives what the program gives as written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from loopbench.graph.effects import effect_of, is_random
from loopbench.protocol.evidence import ArrayName, NamedGap, Survey, Tried
from loopbench.protocol.levers import Levers
from loopbench.races.answer import Check
from loopbench.speed.options.answer import Result
from loopbench.speed.options.proposals import ops_of
from loopbench.wording import listed


class Judged(NamedTuple):
    result: Result
    reason: str | None = None
    gap: NamedGap | None = None

    @property
    def is_same(self) -> bool | None:
        return None if self.result == "unknown" else self.result in ("identical", "close")


@dataclass(frozen=True)
class Standard:
    """What is known of the program as written."""

    survey: Survey
    threads: int
    own: Check | None  # for races at its own settings
    wide: Check | None  # and at the highest setting that any option has
    again: Tried | None  # a second process, held against the first

    @property
    def races(self) -> bool:
        return _is_race(self.own)

    @property
    def unsteady(self) -> NamedGap | None:
        """What differs between two processes with no change at all."""
        return worst([gap for gap in self.again.gaps if not gap.tolerated]) if self.again else None

    def judge(self, levers: Levers, tried: Tried) -> Judged:
        gap = worst(tried.gaps)
        if race := self._race_in(levers):
            return Judged("race", race, gap)
        if levers.rewrite.lines or levers.rewrite.jit_compile is not None:
            # A mean of many draws may pass for the same, so a stream counts whatever the gap.
            ops = list(ops_of(self.survey, levers.rewrite))
            drawing = [node for node in ops if effect_of(node).state == "random stream"]
            if gap and (levers.rewrite.jit_compile or levers.rewrite.compiled):
                # XLA has its own generators, even for a given seed.
                drawing += filter(is_random, ops)
            elif gap and not gap.tolerated:
                drawing += [node for node in ops if effect_of(node).does == "draw"]
            if drawing:
                return Judged(
                    "random_streams", f"It changes the random numbers from {drawing[0].place}.", gap
                )
        if not gap:
            return Judged("identical")
        if gap.tolerated:
            return Judged("close", f"The largest difference: {spoken_gap(gap)}.", gap)
        if self.unsteady:
            return Judged("unknown", "The result differs from run to run even as written.", gap)
        return Judged("different", f"{_capitalised(spoken_gap(gap))}.", gap)

    def widens(self, levers: Levers) -> bool:
        own = {loop.name: loop.parallel_iterations for loop in self.survey.loops}
        return any(value > own[loop] for loop, value in levers.parallel_iterations.items())

    def _check_for(self, levers: Levers) -> Check | None:
        """None for an option that lets no more run at once than the program does."""
        if self.widens(levers):
            return self.wide
        return self.own if (levers.threads or 0) > self.threads else None

    def _race_in(self, levers: Levers) -> str | None:
        """Even a race in the last digit counts, unless the program has one already."""
        check = self._check_for(levers)
        had = self.own is not None and self.own.verdict == "varies"
        if not check or check.verdict != "varies" or (had and not _is_race(check)):
            return None
        at = listed(dict.fromkeys(map(str, check.races[0].places)))
        return f"It {'widens the' if self.races else 'adds a'} race at {at}."

    def caveats(self, levers: Levers) -> Iterator[str]:
        """What one call with the same result cannot show."""
        rewrite, check = levers.rewrite, self._check_for(levers)
        if check and check.verdict == "not_seen":
            yield f"No race was found, but `check` could not rule one out. {check.reason}"
        if self.survey.mode == "eager" and rewrite.jit_compile is not None:
            yield "Under tf.function, plain Python such as print() runs only on the first call."
        if rewrite.jit_compile or rewrite.compiled:
            yield "XLA compiles again for each new shape of the inputs."
            if any(node.op == "Assert" for node in ops_of(self.survey, rewrite)):
                yield "XLA leaves out the program's assertions."


def _is_race(check: Check | None) -> bool:
    return bool(check and check.races and not check.races[0].rounding_only)


def trains(survey: Survey) -> bool:
    """Whether the call takes gradients and writes variables."""
    ops = list(ops_of(survey))
    writes = any(effect_of(node)[:2] == ("write", "variable") for node in ops)
    return writes and any("gradient" in node.path for node in ops)


def worst(gaps: Sequence[NamedGap]) -> NamedGap | None:
    return max(gaps, key=lambda g: (not g.tolerated, g.largest is None, g.largest), default=None)


def spoken_gap(gap: NamedGap) -> str:
    name = _spoken_array(gap.array)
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
    return f"output {array.output}" if array.output else "the output"


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
