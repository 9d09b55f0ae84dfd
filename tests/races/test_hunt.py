"""Which suspects the hunt names, on scripts that are only described."""

import pytest

from loopbench.protocol.cures import OwnSeed, SortedSet
from loopbench.protocol.loop_graph import Source
from loopbench.races.script.answer import Finding
from loopbench.races.script.hunt import hunt
from loopbench.races.script.parting import FirstDifference, Parting
from loopbench.races.script.suspects import Suspect


def line(number):
    return Source("script.py", number)


def generator(number):
    return Suspect(Finding("generator", line(number), "numpy_own"), 0, (OwnSeed(line(number)),))


class Script:
    """Each of its outputs differs until all the lines that feed it are cured."""

    def __init__(self, *outputs, breaking=()):
        self.outputs, self.breaking, self.tries = outputs, set(breaking), 0

    def fits(self, cures):
        return True

    def follows_hash(self, cures):
        return False

    def parting(self, cures):
        self.tries += 1
        cured = {cure.source.line for cure in cures}
        if cured & self.breaking:
            return None
        differing = [
            FirstDifference("output", n + 0.9, line(100 + n))
            for n, feeding in enumerate(self.outputs)
            if set(feeding) - cured
        ]
        places = frozenset(difference.place for difference in differing)
        return Parting(next(iter(differing), None), places, places=places)


def hunted(script, lines):
    found = hunt(script, script.parting(()), [generator(number) for number in lines])
    return [(f.kind, f.line) for f in found.findings], {c.source.line for c in found.cures}


@pytest.mark.parametrize(
    ("outputs", "needed"),
    [([[1]], [1]), ([[3]], [3]), ([[1, 3]], [1, 3]), ([[1], [2]], [1, 2]), ([[2], [1, 2]], [2, 1])],
)
def test_just_the_generators_that_reach_a_result_are_named_and_seeded(outputs, needed):
    findings, cures = hunted(Script(*outputs), [1, 2, 3])
    assert findings == [("generator", number) for number in needed] and cures == set(needed)


def test_one_suspect_takes_one_try():
    hunted(script := Script([1]), [1])
    assert script.tries == 2


def test_what_no_cure_moves_comes_from_outside_and_gets_no_diff():
    assert hunted(Script([9]), [1, 2]) == ([("outside", 100)], set())


def test_a_cure_before_the_outside_is_kept():
    assert hunted(Script([1], [9]), [1, 2]) == ([("generator", 1), ("outside", 101)], {1})


def test_a_suspect_whose_cure_breaks_the_script_is_named_without_a_diff():
    assert hunted(Script([1], breaking=[1]), [1]) == ([("generator", 1)], set())


def test_the_tries_are_bounded_and_nothing_is_then_blamed_on_the_outside():
    findings, _ = hunted(script := Script([1]), range(1, 60))
    assert script.tries <= 13 and "outside" not in dict(findings)


@pytest.mark.parametrize("guilty", [1, 8, 15])
def test_one_set_among_many_is_singled_out(guilty):
    sets = [Suspect(Finding("set", line(n)), 0, (SortedSet(line(n), 0),)) for n in range(1, 16)]
    script = Script([guilty])
    (found,) = hunt(script, script.parting(()), sets).findings
    assert (found.line, found.is_likely) == (guilty, False)


def test_a_shown_cause_whose_cure_needs_a_seed_gets_it_after_that_seed():
    class NeedsSeed(Script):
        def parting(self, cures):
            return None if list(cures) == [OwnSeed(line(2))] else super().parting(cures)

    shown = Suspect(Finding("threads", line(2)), 0, (OwnSeed(line(2)),), is_shown=True)
    script = NeedsSeed([1])
    found = hunt(script, script.parting(()), [generator(1), shown])
    assert [(f.line, f.is_cured) for f in found.findings] == [(1, True), (2, True)]
