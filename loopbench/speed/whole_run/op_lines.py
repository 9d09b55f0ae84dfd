"""The time of a step's ops by the user's line, where it has no graph loop."""

import re
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from loopbench.journal.account import by_line
from loopbench.journal.costs import RunCosts
from loopbench.protocol.evidence import GraphRun, Survey, Trace
from loopbench.protocol.loop_graph import Node, Nodes, Source
from loopbench.speed.causes.profile import Lines
from loopbench.speed.explanation import Link
from loopbench.thresholds import NOTABLE_SHARE

_MOST_LINES = 5
_OF_GRADIENT = re.compile(r"gradient_tape/|gradients(_\d+)?/|_grad(?=/)")


def traced_lines(survey: Survey) -> tuple[Link, ...]:
    """Of a graph call, from the middle one of each op's traces."""
    run, timed = survey.execution, defaultdict[str, list[float]](list)
    if not isinstance(run, GraphRun):
        return ()
    for trace in (trace for trace in run.traces if isinstance(trace, Trace)):
        seconds = defaultdict[str, float](float)
        for op, duration in zip(trace.op, trace.duration, strict=True):
            seconds[trace.names[op]] += duration / 1e9
        for name, spent in seconds.items():
            timed[name].append(spent)
    nodes = _at_forward_lines(run.graph.nodes)
    lines = Lines(((nodes[name], statistics.median_low(s)) for name, s in timed.items()), None)
    whole_s = sum(lines.seconds.values())
    return _notable(
        [(at, lines.nodes[at].op, lines.seconds[at] / whole_s) for at in lines.ranked if at]
    )


def journalled_lines(costs: RunCosts) -> tuple[Link, ...]:
    """Of eager ops, and of graph calls as wholes."""
    lines = by_line(costs, costs.of("graph", "eager"))
    timed = {line.source: line.step_seconds if costs.steps else line.seconds for line in lines}
    return _notable([(at, "", spent / sum(timed.values())) for at, spent in timed.items() if spent])


def _notable(shares: Sequence[tuple[Source, str, float]]) -> tuple[Link, ...]:
    return tuple(
        Link(source, op, share, f"takes {share:.0%} of the time in ops")
        for place, (source, op, share) in enumerate(shares[:_MOST_LINES])
        if place == 0 or share >= NOTABLE_SHARE
    )


def _at_forward_lines(nodes: Nodes) -> Nodes:
    """An op of a gradient is named after its forward op, which may since have been fused."""
    forward = [n for n in nodes.values() if n.source and not _OF_GRADIENT.search(n.path)]
    sources = {scope: node.source for node in forward for scope in _scopes(node.path)[1:2]}
    sources |= {node.path: node.source for node in forward}

    def moved(node: Node) -> Node:
        scopes = _scopes(_OF_GRADIENT.sub("", node.path))[1:3]
        found = (sources[scope] for scope in scopes if scope in sources)
        return replace(node, source=next(found, node.source))

    return {name: moved(n) if _OF_GRADIENT.search(n.path) else n for name, n in nodes.items()}


def _scopes(path: str) -> list[str]:
    """The path, and then each scope around it."""
    parts = path.split("/")
    return ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]
