"""One traced call: when and where each op ran, and which ops its end had to wait for."""

from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from loopbench import scopes
from loopbench.protocol.loop_graph import LoopGraph
from loopbench.speed.predict.prediction import Model

COLUMNS = ["op", "type", "loop", "source", "iteration", "thread", "start_s", "duration_s"]


@dataclass
class Timeline:
    """`ops` has a row an execution, by start time; ops that only route values are left out.

    Its `iteration` is that of the op's innermost loop, and `loop` is empty outside any loop.
    `node` is the op's name in the executed graph, and `in_scope` whether --scope picks it.
    """

    ops: pd.DataFrame
    graph: LoopGraph

    @staticmethod
    def read(columns: dict[str, Any], graph: LoopGraph, scope: str) -> "Timeline":
        wanted = scopes.split_scopes(scope)
        described = []
        for name in columns["names"]:
            node = graph.nodes.get(name)
            path, loop = (node.path, node.loop or "") if node else (name, "")
            picked = not wanted or any(
                scopes.within(path, one) or scopes.within(loop, one) for one in wanted
            )
            source = str(node.source) if node and node.source else ""
            described.append((name, path, node.op if node else "", loop, source, picked))
        kinds = pd.DataFrame(described, columns=["node", *COLUMNS[:4], "in_scope"])
        ops = kinds.take(columns["op"]).reset_index(drop=True)
        ops["iteration"], ops["thread"] = columns["iteration"], columns["thread"]
        ops["start_s"] = pd.Series(columns["start"], dtype=float) / 1e9
        ops["duration_s"] = pd.Series(columns["duration"], dtype=float) / 1e9
        return Timeline(ops, graph)

    @cached_property
    def in_flight(self) -> int | None:
        """The most iterations open at once in any outermost loop."""
        widths = []
        for name, loop in self.graph.loops.items():
            iterations = self.ops.loc[self.ops["loop"] == name, "iteration"]
            # The last number belongs to the test that ends the loop, which is no iteration.
            iterations = iterations[iterations < iterations.max()]
            if loop.parent is None and len(iterations):
                widths.append(int((iterations.cummax() - iterations).max()) + 1)
        return max(widths, default=None)

    def lanes(self, most: int = 8) -> list[str]:
        """The ops in scope that took the most time, in the order in which they first ran."""
        picked = self.ops[self.ops["in_scope"]]
        looped = picked[picked["loop"] != ""]
        totals = (looped if len(looped) else picked).groupby("op", sort=False)["duration_s"].sum()
        longest = totals.nlargest(most).index
        return [op for op in totals.index if op in longest]

    def events(self, lanes: list[str]) -> list[tuple[str, int]]:
        """The order of those ops, as (op, iteration)."""
        shown = self.ops[self.ops["op"].isin(lanes)]
        return list(zip(shown["op"], shown["iteration"], strict=True))


def critical_rows(model: Model, timeline: Timeline, window: int) -> list[int]:
    """From the last op backwards, each time to whatever it waited for that ended last.

    A trace does not name the iteration around an inner loop, so those are matched in order.
    """
    ops = timeline.ops
    ends = (ops["start_s"] + ops["duration_s"]).tolist()
    unmatched: defaultdict[tuple[str, int], deque[int]] = defaultdict(deque)
    for row, key in enumerate(zip(ops["node"], ops["iteration"], strict=True)):
        unmatched[key].append(row)
    needs = model.waits.windowed(model.waits.unlimited, model.at(window))
    rows: dict[int, int] = {}
    finish: list[float] = []
    for number, step in enumerate(model.unrolled.steps):
        key = (step.node.name if step.node else "", step.iteration[-1] if step.iteration else 0)
        if step.live and unmatched.get(key):
            rows[number] = unmatched[key].popleft()
            finish.append(ends[rows[number]])
        else:
            finish.append(max((finish[earlier] for earlier in needs[number]), default=0.0))
    path = [max(range(len(finish)), key=finish.__getitem__)]
    while befores := needs[path[-1]]:
        path.append(max(befores, key=finish.__getitem__))
    return [rows[step] for step in reversed(path) if step in rows]
