"""For a loop whose cause is known: the line to change, what waits for what, and the fix."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

from loopbench.graph.body import behind_identities
from loopbench.graph.effects import effect_of
from loopbench.protocol.loop_graph import Node, Source
from loopbench.speed.causes import advice
from loopbench.speed.causes.carried import may_split, recurs
from loopbench.speed.causes.profile import Lines, Profile, place_of
from loopbench.speed.explanation import PRICED_AT, Cause, Fix, Link
from loopbench.speed.predict import side_effects
from loopbench.speed.predict.played import Edit
from loopbench.speed.predict.waits import Needs
from loopbench.thresholds import NOTABLE_SHARE, NOTABLE_WORK, WORTHWHILE_FIX

_MOST_LINES = 4


class Blame(NamedTuple):
    blamed: Source | None
    chain: list[Link]
    fix: Fix | None
    no_fix: str = ""  # why there is none, if the cause does not say


class Pricing(NamedTuple):
    """What a fix is priced with."""

    threads: int  # of the sweep
    own_threads: int
    held_by_effects: Sequence[Profile]  # every loop whose cause is a side effect


def blame_for(cause: Cause, profile: Profile, pricing: Pricing) -> Blame:
    if (copies := profile.copies) and cause == copies.cause:
        says = f"copies a whole tensor in each iteration, for {copies.share:.0%} of the time"
        link = Link(copies.source, copies.op, copies.share, says)
        fix = Fix(advice.COPYING[cause], copies.gain, edit=Edit(removed=copies.nodes))
        return Blame(copies.source, [link], fix)
    if cause == "side_effect":
        return _side_effect(profile, pricing)
    if cause == "carried_dependency":
        return _carried(profile, pricing)
    if cause == "input_wait":
        links = _links(profile, profile.input_lines, "waits for its input for {share} of the time")
        return Blame(profile.input_lines.first, links, *_unpriced(advice.INPUT_WAIT, profile))
    if cause == "python_lock":
        links = _links(profile, profile.locked_lines, "holds the GIL for {share} of the time")
        return Blame(profile.locked_lines.first, links, *_unpriced(advice.PYTHON_LOCK, profile))
    if cause == "too_cheap":
        return Blame(None, [], *_unpriced(_for_cheap_body(profile), profile))
    if cause == "no_loop":
        return Blame(None, [], None)
    links = _links(profile, profile.lines, "takes {share} of the time")
    return Blame(profile.lines.first if cause == "cores_saturated" else None, links, None)


def _links(profile: Profile, lines: Lines, says: str) -> list[Link]:
    shares = ((source, lines.seconds[source] / profile.seconds) for source in lines.ranked)
    return [
        Link(source, lines.nodes[source].op, share, says.format(share=f"{share:.0%}"))
        for n, (source, share) in enumerate(shares)
        if n == 0 or (n < _MOST_LINES and share >= NOTABLE_SHARE)
    ]


def _priced(fix: Fix, profile: Profile, needs: Needs, pricing: Pricing) -> Fix | None:
    """The fix with its predicted gain. None if it gains little over the program as written, or
    over the same setting without it."""
    model, threads = profile.model, max(pricing.threads, PRICED_AT)
    wide = model.at(PRICED_AT)
    gain = model.speedup_with(needs, wide, threads)
    fixed_s = model.seconds(model.at(1), threads) / gain
    written_s = model.seconds({}, pricing.own_threads)
    if min(written_s, model.seconds(wide, threads)) < WORTHWHILE_FIX * fixed_s:
        return None
    own = pricing.own_threads
    alone_s = model.seconds(model.at(1), own) / model.speedup_with(needs, {}, own)
    fix = replace(fix, edit=Edit(needs))
    return fix.priced(written_s / alone_s, written_s / fixed_s, threads, gain)


def _unpriced(text: str | None, profile: Profile) -> tuple[Fix | None, str]:
    """A fix with no figure. None if the call would gain little even if its loops took no time."""
    costs = profile.model.costs
    whole = sum(costs.seconds) + costs.call_overhead_s
    if whole < WORTHWHILE_FIX * (whole - profile.model.looping_s()):
        return None, advice.MOSTLY_OUTSIDE
    return (Fix(text) if text else None), ""


def _for_cheap_body(profile: Profile) -> str | None:
    graph, loop = profile.model.graph, profile.name
    does = {effect_of(node).does for node in side_effects.members(graph, loop)}
    compiles = not does & {"call", "print", "take"}  # XLA has no kernel for these
    vectorises = not does & {"write", "take"} and not recurs(graph, loop)
    possible = {advice.COMPILE: compiles, advice.VECTORISE: vectorises}
    ways = [way for way, is_possible in possible.items() if is_possible]
    return " ".join(ways) or None


def _in_place_of(text: str, profile: Profile) -> tuple[Fix | None, str]:
    """For a fix that would gain little: gives another fix, or the reason why there is none."""
    if profile.holds_lock:
        return _unpriced(f"{advice.LOCK_BEHIND} Only after that will this help: {text}", profile)
    return None, advice.CORES_BEHIND if profile.fills_cores else advice.GAINS_LITTLE


def _carried(profile: Profile, pricing: Pricing) -> Blame:
    blamed = profile.chain_lines.first
    waits = "each iteration waits for its value from the one before"
    if by_condition := profile.chain_runs_through_condition:
        waits = "the loop's condition needs its value before the next iteration can start"
    chained = _links(
        profile, profile.chain_lines, "takes {share} of the time without overlap: " + waits
    )
    # The chain starts with one iteration's independent work, which is not to blame.
    links = chained[:1] + [
        link
        for link in chained[1:]
        if link.share * profile.seconds > 0.6 * profile.lines.seconds_at(link.source)
    ]
    on_chain = {place_of(link.source) for link in links}
    beside = _links(
        profile, profile.lines, "takes {share} of the time, and can overlap with other iterations"
    )
    links += [link for link in beside if place_of(link.source) not in on_chain]
    if not by_condition:
        hidden = may_split(profile.model.graph, profile.name, profile.slowest_on_chain)
        why = (
            f"{advice.NEEDS_THE_LAST} {advice.SPLIT_CALLBACK}" if hidden else advice.NEEDS_THE_LAST
        )
        return Blame(blamed, links, None, why)
    text = advice.CARRIED_BY_CONDITION
    freed = profile.model.waits.without_carried_values(profile.name)
    fix = _priced(Fix(text, caveat=advice.CEILING, conditional=True), profile, freed, pricing)
    return Blame(blamed, links, fix) if fix else Blame(blamed, links, *_in_place_of(text, profile))


def _side_effect(profile: Profile, pricing: Pricing) -> Blame:
    model, slow = profile.model, profile.slowest_on_chain
    culprit, *others = blocking_effects(profile)
    slow_line, blamed = profile.chain_lines.first, culprit.source or profile.source
    needing = side_effects.users(model.graph, slow)
    links, stateful = [], set()
    for node in (culprit, *others[: _MOST_LINES - 1]):
        share = profile.lines.seconds_at(node.source) / profile.seconds
        if node == slow or (share >= NOTABLE_SHARE and node not in needing):
            does = f"takes {share:.0%} of the time and is stateful, so"
            stateful.add(place_of(node.source))
        elif node in needing or side_effects.is_awaited(node):
            does = f"waits for {_line(slow_line, node.source)}, and"
        else:
            does = (
                f"makes the cond, call or loop around {_line(slow_line, node.source)} stateful, so"
            )
        links.append(Link(node.source, node.op, share, f"{does} the next iteration waits for it"))
    work = _links(profile, profile.chain_lines, "takes {share} of the time")
    links = [link for link in work if place_of(link.source) not in stateful] + links
    if _feeds_back(profile):
        return Blame(blamed, links, None, advice.FEEDS_BACK)
    texts = [advice.for_effect(culprit, model.in_session)] + [
        f"Then {_line(node.source, blamed)} would hold the loop back: "
        + advice.for_effect(node, model.in_session)
        for node in others[: _MOST_LINES - 1]
    ]
    text = " ".join(texts)
    fix = _priced(Fix(text), profile, profile.without_side_effects, pricing)
    held = pricing.held_by_effects
    largest = max(held, key=lambda loop: loop.share, default=None)
    if not fix and len(held) > 1 and (profile.share >= NOTABLE_SHARE or profile is largest):
        # Of several such loops in a row, none gains much until all are freed.
        each = [loop.without_side_effects for loop in held if not _feeds_back(loop)]
        freed = [
            tuple(set(first).intersection(*rest))
            for first, *rest in zip(profile.without_side_effects, *each, strict=True)
        ]
        fix = _priced(Fix(text, caveat=advice.TOGETHER), profile, freed, pricing)
    if fix or (len(held) > 1 and profile.share < NOTABLE_SHARE):
        return Blame(blamed, links, fix)
    return Blame(blamed, links, *_in_place_of(text, profile))


def _feeds_back(profile: Profile) -> bool:
    culprit = blocking_effects(profile)[0]
    return side_effects.feeds_back(profile.model.graph, culprit, profile.slowest_on_chain)


def _line(source: Source | None, seen_from: Source | None) -> str:
    if source is None:
        return "the slow work"
    if place_of(source) == place_of(seen_from):
        return "the slow work of its line"
    return (
        f"line {source.line}"
        if source.line and seen_from and seen_from.file == source.file
        else str(source)
    )


def blocking_effects(profile: Profile) -> list[Node]:
    """The stateful ops that are the slow work or wait for it, one for each source line. The first
    is most to blame."""
    graph, slow = profile.model.graph, profile.slowest_on_chain
    inside = side_effects.members(graph, profile.name)
    awaited = _awaited(profile, inside)
    own: defaultdict[Node, float] = defaultdict(float)
    charged: defaultdict[Node, float] = defaultdict(float)
    pending = 0.0
    for node, work in profile.chain_nodes:
        pending += work
        if awaited(node):  # each stretch of work is charged to the first such op that follows it
            own[node] += work
            charged[node] += pending
            pending = 0.0
    notable = NOTABLE_WORK * sum(work for _, work in profile.chain_nodes)
    on_chain = sorted((n for n in charged if charged[n] >= notable), key=lambda n: -charged[n])
    needing = [node for node in (slow, *side_effects.users(graph, slow)) if awaited(node)]
    found = [node for node in on_chain if node in needing or own[node] >= notable]
    found += needing + on_chain
    if not found:  # a cond or an inner loop is awaited whole, for any stateful op in it
        stateful = filter(side_effects.is_stateful, inside)
        found = [max(stateful, key=lambda node: _kinship(node, slow), default=slow)]
    by_line: dict[str, Node] = {}
    for node in found:
        by_line.setdefault(str(node.source), node)
    return list(by_line.values())


def _awaited(profile: Profile, inside: list[Node]) -> Callable[[Node], bool]:
    names = {node.name for node in inside if side_effects.is_awaited(node)}
    if profile.model.in_session:  # only the program's own control dependencies order anything
        graph = profile.model.graph
        ordered = {behind_identities(graph.nodes, n).name for node in inside for n in node.controls}
        names &= ordered | {node.name for node in inside if node.op == "Print"}
    return lambda node: node.name in names


def _kinship(node: Node, slow: Node) -> tuple[int, bool]:
    return len(os.path.commonprefix([node.name, slow.name])), side_effects.is_awaited(node)
