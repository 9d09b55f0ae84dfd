"""Picks, from a loop's stateful ops, those that hold up the next iteration."""

import os
from collections import defaultdict
from collections.abc import Callable

from loopbench.protocol.loop_graph import Node
from loopbench.speed.causes.profile import Profile
from loopbench.speed.predict import side_effects

_NOTABLE = 0.1  # of the work on the chain


def blocking_effects(profile: Profile) -> list[Node]:
    """Those that are the slow work or wait for it, one a line. The first is most to blame."""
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
    notable = _NOTABLE * sum(work for _, work in profile.chain_nodes)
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
        ordered = {
            side_effects.behind_identities(graph, n).name for one in inside for n in one.controls
        }
        names &= ordered | {node.name for node in inside if node.op == "Print"}
    return lambda node: node.name in names


def _kinship(node: Node, slow: Node) -> tuple[int, bool]:
    return len(os.path.commonprefix([node.name, slow.name])), side_effects.is_awaited(node)
