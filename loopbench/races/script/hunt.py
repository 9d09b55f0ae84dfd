"""Tries the cures of the suspects on a script, until its runs agree.

A suspect is named only if its cure moves the first difference on, and the script does not do as
well without it. Two runs are made for each try.

The tries use the two hash seeds under which the script differed. If no cure moves a difference,
both runs are repeated with their own hash seeds, and if each gives what it gave before, the cause
is `hash_order`. Otherwise a suspect with no mechanical cure is the likely cause.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from loopbench.graph.effects import op_has
from loopbench.protocol.cures import Cure
from loopbench.races.script.answer import Finding
from loopbench.races.script.parting import FirstDifference, Parting
from loopbench.races.script.suspects import Suspect, ranked

_MOST_TRIES = 12
_FEW_DOUBTFUL = 3


class Trials(Protocol):
    def fits(self, cures: Sequence[Cure]) -> bool:
        """Whether the source allows these edits."""

    def parting(self, cures: Sequence[Cure]) -> Parting | None:
        """Of runs with these edits. None if the script then fails."""

    def follows_hash(self, cures: Sequence[Cure]) -> bool:
        """Whether each of those runs is repeated by one with its hash seed."""


class _Dose(NamedTuple):
    suspect: Suspect
    cure: Cure


@dataclass(frozen=True)
class Hunted:
    findings: tuple[Finding, ...]  # that of the first difference leads
    cures: tuple[Cure, ...]
    left: Parting  # with those


def hunt(trials: Trials, written: Parting, suspects: Sequence[Suspect]) -> Hunted:
    return _Hunt(trials, written, suspects).run()


def _cures(doses: Sequence[_Dose]) -> tuple[Cure, ...]:
    return tuple(dict.fromkeys(dose.cure for dose in doses))


def _has_moved(before: Parting, now: Parting) -> bool:
    if before.may_be_harmless:
        return bool(before.results - now.results)
    if not (now.first and before.first):
        return True
    # Where the calls stop lining up, what comes later is not compared.
    is_hidden = now.first.what == "calls" and now.first.moment <= before.first.moment
    return before.first.place not in now.places and not is_hidden


class _Hunt:
    def __init__(self, trials: Trials, written: Parting, suspects: Sequence[Suspect]) -> None:
        self._trials, self._suspects = trials, suspects
        self._kept: list[_Dose] = []
        self._now = written
        self._tried: dict[frozenset[Cure], Parting | None] = {frozenset(): written}
        self._cleared: set[Suspect] = set()  # their cures ran, and did not help
        self._untested: set[Suspect] = set()  # there was no try left to do without them
        self._sure: set[_Dose] = set()
        self._supporting: set[_Dose] = set()  # another cure fails without it

    def run(self) -> Hunted:
        written = self._now
        self._cure_the_shown()
        do_shown_lead = _has_moved(written, self._now)
        self._cure_each_difference()
        if self._cure_the_shown():  # op determinism fails until every random op has a seed
            self._cure_each_difference()
        if not _has_moved(written, self._now):
            self._doubt_the_shown()
        self._drop_the_needless()
        named = [dose.suspect for dose in self._kept if dose not in self._supporting]
        uncured = [s for s in self._suspects if s.is_shown and s not in named]
        named.sort(key=lambda suspect: suspect.is_shown != do_shown_lead)
        cured = [replace(s.finding, is_cured=True, is_likely=s in self._untested) for s in named]
        last = self._unexplained(self._now.first) if self._now.first else None
        left = [*filter(None, [last]), *(suspect.finding for suspect in uncured)]
        findings = [*cured, *left] if _has_moved(written, self._now) else [*left, *cured]
        return Hunted(tuple(dict.fromkeys(findings)), _cures(self._kept), self._now)

    def _parting(self, doses: Sequence[_Dose]) -> Parting | None:
        key = frozenset(cures := _cures(doses))
        if key not in self._tried and len(self._tried) <= _MOST_TRIES:
            self._tried[key] = self._trials.parting(cures)
        return self._tried.get(key)

    def _doses(self, suspect: Suspect, beside: Sequence[_Dose]) -> list[_Dose]:
        known = _cures(beside)
        fitting = (c for c in suspect.cures if c not in known and self._trials.fits([*known, c]))
        return [_Dose(suspect, cure) for cure in fitting]

    def _cure_each_difference(self) -> None:
        while self._now.first and self._cure_next(self._now.first):
            pass

    def _cure_the_shown(self) -> bool:
        """A race that was shown counts even if these two runs happen to agree."""
        doses, cured = list(self._kept), {dose.suspect for dose in self._kept}
        for suspect in (s for s in self._suspects if s.is_shown and s not in cured):
            shared = [_Dose(suspect, cure) for cure in suspect.cures if cure in _cures(doses)]
            doses += (shared or self._doses(suspect, doses))[:1]
        if doses == self._kept or not (found := self._parting(doses)):
            return False
        self._sure.update(doses[len(self._kept) :])
        self._kept, self._now = doses, found
        return True

    def _doubt_the_shown(self) -> None:
        """Their cures changed nothing. Only for a forced race does the graph vouch for the cure."""
        rest = [dose for dose in self._kept if dose.suspect.finding.kind == "race"]
        if without := self._parting(rest):
            self._kept, self._now = rest, without

    def _cure_next(self, first: FirstDifference) -> bool:
        """Cures pile up until the difference moves, since it may have several causes."""
        added: list[_Dose] = []
        suspects = ranked(self._suspects, first)
        sets = [suspect for suspect in suspects if suspect.finding.kind == "set"]
        for suspect in (suspect for suspect in suspects if suspect not in sets[1:]):
            beside = [*self._kept, *added]
            tries = [[dose] for dose in self._doses(suspect, beside)]
            if suspect in sets:  # nothing tells which set it is, so all are sorted at once
                tries = [[dose for one in sets for dose in self._doses(one, beside)]]
            for doses in filter(None, tries):
                if not (found := self._parting([*self._kept, *added, *doses])):
                    continue
                if _has_moved(self._now, found):
                    # It led straight to a result, so there is no need to try without it.
                    if first.place in self._now.results and len(doses) == 1:
                        self._sure.update(doses)
                    self._kept, self._now = [*self._kept, *doses, *added], found
                    return True
                self._cleared.update(dose.suspect for dose in doses)
                added += doses
        return False

    def _drop_the_needless(self) -> None:
        self._drop([dose for dose in self._kept if dose not in self._sure])

    def _drop(self, doses: Sequence[_Dose]) -> None:
        """Many are taken out by halves, since few of them are needed."""
        if len(doses) > _FEW_DOUBTFUL:
            for half in (doses[: len(doses) // 2], doses[len(doses) // 2 :]):
                if not self._does_without(half):
                    self._drop(half)
            return
        for dose in doses:
            if self._does_without([dose]):
                continue
            rest = frozenset(_cures([other for other in self._kept if other != dose]))
            if rest not in self._tried:
                self._untested.add(dose.suspect)
            elif not self._tried[rest]:
                self._supporting.add(dose)

    def _does_without(self, doses: Sequence[_Dose]) -> bool:
        """Takes them out if the script does as well then."""
        rest = [dose for dose in self._kept if dose not in doses]
        if not (without := self._parting(rest)):
            return False
        is_hidden = without.first and self._now.first and not self._now.may_be_harmless
        if _has_moved(without, self._now) if is_hidden else without.results - self._now.results:
            return False
        self._kept, self._now = rest, without
        return True

    def _unexplained(self, first: FirstDifference) -> Finding | None:
        """What is to blame for a difference that no cure has moved."""
        likely = [
            suspect
            for suspect in ranked(self._suspects, first)
            if suspect.is_shown or (suspect not in self._cleared and _could_cause(suspect, first))
        ]
        cured = {dose.suspect for dose in self._kept}
        likely = [suspect for suspect in likely if suspect not in cured]
        if any(suspect.is_shown for suspect in likely):
            return None  # it is named already
        sets = [suspect.finding for suspect in self._suspects if suspect.finding.kind == "set"]
        may_be_luck = any(suspect.is_schedule for suspect in likely) and not sets
        if not may_be_luck and self._trials.follows_hash(_cures(self._kept)):
            return Finding("hash", first.source)
        if self._now.may_be_harmless:
            return None
        if likely:
            return replace(likely[0].finding, is_likely=True)
        if first.is_rounded_inside:
            return Finding("threads", first.source, is_likely=True)
        return Finding("outside", first.source, is_likely=first.what not in ("input", "calls"))


def _could_cause(suspect: Suspect, first: FirstDifference) -> bool:
    if op_has(suspect.finding.op or "", "rounds"):
        return first.rounding_only
    return suspect.finding.kind != "set"
