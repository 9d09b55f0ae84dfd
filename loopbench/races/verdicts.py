"""Reaches a verdict from what was seen. Only here can a result be said not to vary.

A proof from the first iterations holds for a loop of any length. Every iteration has the same ops
and the same waits, and an op that changes state conflicts with itself. So if the graph orders the
conflicting steps of two neighbouring iterations, it orders those of any two.
"""

import dataclasses
from collections.abc import Collection, Iterable, Iterator, Sequence

from loopbench.graph.effects import effect_of, has
from loopbench.graph.lengths import most_iterations
from loopbench.graph.shared_state import Pair, shared_state
from loopbench.graph.touches import Unvouched
from loopbench.graph.words import UNREAD_XLA
from loopbench.protocol.evidence import EagerRun, Survey, XlaRun
from loopbench.protocol.extent import Cut, Extent
from loopbench.protocol.loop_graph import LoopGraph, Node
from loopbench.races.accesses import Accesses
from loopbench.races.answer import Check, Ground, RaceFinding
from loopbench.races.search import RaceSearch, may_tear
from loopbench.races.untaken import untaken_conflicts

# With one of these, ops that could race were not seen in both orders.
_LEAVE_OPEN = (
    "other_branches",
    "later_branches",
    "unlocked",
    "stalled",
    "unrepeatable",
    "too_long",
    "needs_all_iterations",
)


def without_graph(survey: Survey) -> Check:
    run = survey.execution
    if isinstance(run, XlaRun):
        if not run.ops:
            return untried(Ground("unmodelled", message=UNREAD_XLA))
        return _proved(run.ops, Ground("compiled"))
    if not isinstance(run, EagerRun):
        return untried(Ground("pipeline"))
    if run.hidden_loop:
        return untried(Ground("eager_caller"))
    if run.too_long:
        return untried(Ground("too_long"))
    if not run.ops:
        return untried(Ground("eager_unrecorded", str(run.loop or "")))
    return _proved(run.ops, Ground("eager"), Ground("no_threads"))


def of_first_iterations(answer: Check, cut: Cut, extent: Extent) -> Check:
    """The answer for a long call, from that for a shortened copy.

    A proof carries over: every iteration has the same ops and waits, and an op that changes state
    conflicts with itself, so what orders two neighbouring iterations orders any two.
    """
    if not answer.orders_tried:
        return answer
    grounds = (*answer.grounds, Ground("shortened", numbers=(most_iterations(extent),)))
    return dataclasses.replace(answer, grounds=grounds, iterations=cut.iterations)


def may_hide_a_race(answer: Check) -> bool:
    """Whether the answer leaves open a race that changes more than the rounding inside an op."""
    if answer.verdict != "not_seen":
        return False
    is_otherwise_proved = answer.grounds[0].kind == "unvouched"
    return not is_otherwise_proved or any(op.may_race for op in answer.unvouched)


def leaves_a_race_open(answer: Check) -> bool:
    """Whether the graph lets ops race, and the search could neither show nor clear them."""
    return answer.has_untaken or any(ground.kind in _LEAVE_OPEN for ground in answer.grounds)


def untried(*grounds: Ground, unvouched: Sequence[Unvouched] = ()) -> Check:
    return Check("not_seen", grounds, unvouched=tuple(unvouched))


def without_conflicts(graph: LoopGraph) -> Check:
    return _proved(graph, Ground("no_conflicts"))


def _proved(graph: LoopGraph, ground: Ground, *assumed: Ground) -> Check:
    """Every proof for a program with ops ends here, so that none can overlook an unknown op."""
    if gaps := shared_state(graph).unvouched:
        return untried(Ground("unvouched"), unvouched=gaps)
    return Check("cannot_vary", (ground,), (*_assumptions(graph), *assumed))


def with_races(
    findings: Iterable[RaceFinding], orders_tried: int, accesses: Accesses, pairs: Collection[Pair]
) -> Check:
    races = tuple(sorted(findings, key=lambda race: race.rounding_only))
    if races[0].rounding_only:
        ground = Ground("rounding")
    elif any(race.state == "random stream" for race in races):
        ground = Ground("random_stream")
    else:
        ground = Ground("schedule")
    has_untaken = bool(_unexercised(accesses, pairs))
    return Check(
        "varies", (ground,), races=races, orders_tried=orders_tried, has_untaken=has_untaken
    )


def no_race(accesses: Accesses, search: RaceSearch, pairs: Collection[Pair]) -> Check:
    """The answer when some steps are unordered, and forcing them showed nothing."""
    graph, tried = accesses.graph, search.orders_tried
    where = _places_of(graph, (name for pair in pairs for name in pair))
    doubts = list(_doubts(accesses, search, pairs))
    if not doubts and accesses.state.presumed_harmless(pairs):
        proved = _proved(graph, Ground("only_callbacks", where))
        return dataclasses.replace(proved, orders_tried=tried)
    tearing = (name for pair in pairs if may_tear(graph, pair) for name in pair)
    if unlocked := _places_of(graph, tearing):
        doubts.append(Ground("unlocked", unlocked))
    grounds = (Ground("swapped", where, search.coverage), *doubts)
    return Check("not_seen", grounds, orders_tried=tried, unvouched=tuple(accesses.state.unvouched))


def _doubts(accesses: Accesses, search: RaceSearch, pairs: Collection[Pair]) -> Iterator[Ground]:
    if search.unrepeatable:
        yield Ground("unrepeatable")
    if search.stalls:
        yield Ground("stalled", numbers=(search.stalls,))
    if search.orders_tried and (error := search.serial_outcome.error):
        yield Ground("serial_raised", message=error)
    if accesses.state.unvouched:
        yield Ground("no_proof")
    if unexercised := _unexercised(accesses, pairs):
        yield unexercised


def all_ordered(accesses: Accesses) -> Check:
    """The answer when the traced call left no two steps unordered."""
    if doubt := _unexercised(accesses, ()):
        return untried(Ground("nothing_to_swap"), doubt, unvouched=accesses.state.unvouched)
    return _proved(accesses.graph, Ground("all_ordered"))


def _unexercised(accesses: Accesses, tried: Collection[Pair]) -> Ground | None:
    state = accesses.state
    pairs = [p for p in state.conflicts if p not in tried and not state.presumed_harmless([p])]
    names = untaken_conflicts(accesses.unrolled, pairs, accesses.settings)
    if not names:
        return None
    where = _places_of(accesses.graph, names)
    return Ground("later_branches" if accesses.unrolled.cut else "other_branches", where)


def _assumptions(graph: LoopGraph) -> Iterator[Ground]:
    inner = (node for function in graph.functions.values() for node in function.values())
    nodes = [*graph.nodes.values(), *inner]
    effects = set(map(effect_of, nodes))
    yield Ground("steady_kernels")
    if shared_state(graph).conflicts:
        yield Ground("same_dependencies")
    if marked := _places(node for node in nodes if has(node, "pure")):
        yield Ground("marked_pure", marked)
    if any(effect.does == "call" for effect in effects):
        yield Ground("tame_callbacks")
    if any(effect.does == "stage" or effect.state in ("queue", "iterator") for effect in effects):
        yield Ground("steady_feed")


def _places_of(graph: LoopGraph, names: Iterable[str]) -> str:
    return _places(graph.nodes[name] for name in names)


def _places(nodes: Iterable[Node]) -> str:
    """Their lines, as in `shop.py:20, 21`."""
    by_file: dict[str, set[int]] = {}
    unplaced = set()
    for node in nodes:
        if node.source and node.source.line:
            by_file.setdefault(node.source.file, set()).add(node.source.line)
        else:
            unplaced.add(node.path)
    lines = (f"{file}:{', '.join(map(str, sorted(by_file[file])))}" for file in sorted(by_file))
    return "; ".join([*lines, *sorted(unplaced)[:3]])
