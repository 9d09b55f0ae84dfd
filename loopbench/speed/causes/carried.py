"""Whether any work could leave a chain of carried values.

TensorFlow already overlaps every op that does not need the carried value, so only work that it
cannot see is left to move: that inside a Python callback.
"""

import re
from collections import defaultdict

from loopbench.graph.body import behind_identities, carries, closure
from loopbench.graph.effects import effect_of
from loopbench.protocol.loop_graph import LoopGraph, Node
from loopbench.speed.predict.side_effects import members

_PICKS_AN_ELEMENT = re.compile(r"Gather|Slice|TensorListGetItem|TensorArrayRead")


def may_split(graph: LoopGraph, loop: str, slow: Node) -> bool:
    """Whether the slow op is a callback that also takes data which is new in each iteration and
    does not come from the chain. A bare counter, such as the number of a page, is no such data."""
    if effect_of(slow).does != "call":
        return False
    nodes = {node.name: node for node in members(graph, loop)}
    # The condition only says whether there is another iteration, and hands it no data.
    inputs = {
        name: [before for before, _ in node.inputs if before in nodes]
        for name, node in nodes.items()
        if node.op != "LoopCond"
    }
    users: defaultdict[str, list[str]] = defaultdict(list)
    for name, befores in inputs.items():
        for before in befores:
            users[before].append(name)
    chained = closure([slow.name], users.__getitem__)
    variables = (name for name, node in nodes.items() if _changes(graph, node))
    changing = closure(variables, users.__getitem__)
    own = (name for name in inputs[slow.name] if name not in chained)
    behind = closure(own, lambda name: inputs.get(name, ()))
    return any(_brings_data(nodes[name], name in changing) for name in behind)


def _changes(graph: LoopGraph, node: Node) -> bool:
    """Whether it is a loop variable that the body does not just hand on."""
    if not carries(graph, node):
        return False
    (step,) = (graph.nodes[n] for n, _ in node.inputs if graph.nodes[n].op == "NextIteration")
    handed = behind_identities(graph.nodes, step.inputs[0][0])
    return handed.op != "Switch" or handed.inputs[0][0] != node.name


def _brings_data(node: Node, changing: bool) -> bool:
    does = effect_of(node).does
    picks = does == "call" or bool(_PICKS_AN_ELEMENT.search(node.op))
    return does == "take" or (changing and picks)
