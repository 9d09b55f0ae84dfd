"""One traced call: when, where and in which iteration each op ran."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from loopbench import scopes
from loopbench.protocol.loop_graph import LoopGraph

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
