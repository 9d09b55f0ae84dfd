"""How often each variable was updated in each iteration of a traced call."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from loopbench.findings.timeline import Timeline
from loopbench.graph.effects import effect_of, has
from loopbench.graph.handles import ANY
from loopbench.graph.shared_state import shared_state
from loopbench.graph.touches import Touch
from loopbench.protocol.loop_graph import Loop, LoopGraph, Node


@dataclass
class Updates:
    """Those of one variable, in one loop or outside every loop."""

    variable: str
    loop: Loop | None
    ops: list[Node] = field(default_factory=list)  # empty for a variable that is only read
    # By iteration, or at 0 outside a loop. In an inner loop each is a lower bound, since a trace
    # does not say which outer iteration an op belongs to.
    counts: dict[int, int] = field(default_factory=dict)

    @property
    def most(self) -> int:
        return max(self.counts.values(), default=0)

    @property
    def is_shared(self) -> bool:
        """Whether several ops update it, in the same iteration or in different ones."""
        return len(self.ops) > 1


def may_share_updates(graph: LoopGraph) -> bool:
    """A quick test that spares most programs the search for their state."""
    effects = map(effect_of, graph.nodes.values())
    return sum(effect.changes and effect.state == "variable" for effect in effects) > 1


def read_updates(timeline: Timeline) -> list[Updates]:
    """By variable. One that may change in a way that the trace does not show is left out."""
    graph = timeline.graph
    touches = [
        touch
        for touch in dict.fromkeys(shared_state(graph).touches)
        if touch.kind == "variable" and touch.private_to is None
    ]
    writes = [touch for touch in touches if touch.writes]
    plain = _plain(writes)
    hidden = {touch.state for touch in writes if touch not in plain}
    names = _names({touch.state for touch in touches} - {ANY})
    runs: defaultdict[str, Counter[int]] = defaultdict(Counter)
    entries: Counter[tuple[str, int]] = Counter()  # how often a loop came to this iteration
    each = timeline.ops.groupby(["node", "loop", "iteration"]).size()
    for (node, loop, iteration), count in each.to_dict().items():
        runs[node][iteration] = count
        entries[loop, iteration] = max(entries[loop, iteration], count)

    writers: defaultdict[tuple[str, str], list[Node]] = defaultdict(list)
    for touch in writes:
        if touch.state not in hidden and runs[touch.node.name]:
            writers[touch.state, touch.node.loop or ""].append(touch.node)
    found = []
    for (state, loop), ops in writers.items():
        total = sum((runs[op.name] for op in ops), Counter[int]())
        counts = {k: math.ceil(count / entries[loop, k]) for k, count in sorted(total.items())}
        found.append(Updates(names[state], graph.loops.get(loop), ops, counts))
    # tf.py_function runs eagerly, so its Python can update any variable without the graph knowing.
    if ANY in hidden or any(has(touch.op, "eager") for touch in shared_state(graph).touches):
        found = [updates for updates in found if updates.most > 1]
    else:
        only_read = names.keys() - {touch.state for touch in writes}
        found += [Updates(names[state], None) for state in only_read]
    return sorted(found, key=lambda updates: updates.variable)


def _plain(writes: list[Touch]) -> set[Touch]:
    """The writes that happen whenever their op runs: not inside a function that runs as one op,
    and not through a handle that may be any of several."""
    states = Counter(touch.node.name for touch in writes)
    return {
        touch
        for touch in writes
        if touch.op is touch.node
        and touch.state != ANY
        and states[touch.node.name] <= len(touch.node.state_inputs)
    }


def _names(states: Collection[str]) -> dict[str, str]:
    """The user's names. TensorFlow puts a container before each, and a number after an eager one,
    which stays only where two would be alike."""
    whole = {state: state.partition("/")[2] for state in states}
    short = {
        state: re.sub(r"/\d+$", "", name) if state.startswith("named Anonymous/") else name
        for state, name in whole.items()
    }
    taken = Counter(short.values())
    return {state: name if taken[name] == 1 else whole[state] for state, name in short.items()}
