"""Whether an option gives what the program gives as written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from loopbench.graph.effects import effect_of, is_random
from loopbench.protocol.evidence import NamedGap, Survey, Tried
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.levers import Levers
from loopbench.races.answer import Check
from loopbench.races.verdicts import may_hide_a_race
from loopbench.speed.options import reasons, safety
from loopbench.speed.options.answer import Result
from loopbench.speed.options.proposals import ops_of
from loopbench.speed.options.reasons import spoken_gap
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
    hazards: Sequence[Hazard] = ()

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
        if hazard := safety.hazard_to(levers, self.hazards):
            return Judged("unsafe", reasons.hazard(hazard), gap)
        if levers.rewrite.lines or levers.rewrite.jit_compile is not None:
            # A mean of many draws may pass for the same, so a stream counts whatever the gap.
            ops = list(ops_of(self.survey, levers.rewrite))
            drawing = [node for node in ops if effect_of(node).state == "random stream"]
            if gap and (levers.rewrite.jit_compile or levers.rewrite.compiled):
                # XLA has its own generators, even for a given seed.
                drawing += filter(is_random, ops)
            elif gap and not gap.tolerated:
                drawing += [node for node in ops if effect_of(node).does == "draw"]
            if drawing and not _is_plainly_wrong(tried):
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

    def doubts(self, levers: Levers) -> Iterator[str]:
        if (check := self._check_for(levers)) and may_hide_a_race(check):
            yield f"No race was found, but `check` could not rule one out. {check.reason}"

    def caveats(self, levers: Levers) -> Iterator[str]:
        """What a few calls with the same result cannot show."""
        yield from self.doubts(levers)
        yield from reasons.caveats(levers, self.hazards)


def _is_plainly_wrong(tried: Tried) -> bool:
    """Other random numbers can change a length, but neither a dtype nor what there is."""

    def is_wrong(gap: NamedGap) -> bool:
        if gap.form and gap.earlier_form:
            return len({(form.dtype, len(form.shape)) for form in (gap.form, gap.earlier_form)}) > 1
        return gap.kind in ("new", "missing")

    return any(map(is_wrong, tried.gaps))


def _is_race(check: Check | None) -> bool:
    return bool(check and check.races and not check.races[0].rounding_only)


def trains(survey: Survey) -> bool:
    """Whether the call takes gradients and writes variables."""
    ops = list(ops_of(survey))
    writes = any(effect_of(node)[:2] == ("write", "variable") for node in ops)
    return writes and any("gradient" in node.path for node in ops)


def worst(gaps: Sequence[NamedGap]) -> NamedGap | None:
    return max(gaps, key=lambda g: (not g.tolerated, g.largest is None, g.largest), default=None)


def _capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
