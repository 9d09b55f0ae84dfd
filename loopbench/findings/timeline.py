"""One traced call: when and where each op ran."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from loopbench.findings.table_rows import OpRow, own_columns
from loopbench.graph.in_flight import in_flight
from loopbench.graph.scope import in_scope
from loopbench.logs.prints import label_of
from loopbench.protocol.evidence import Trace
from loopbench.protocol.loop_graph import LoopGraph

_UNDER_WAY = 0.15  # of a loop's work
COLUMNS = own_columns(OpRow)
_FEWEST_SLOW_LANES = 2
_KERNEL_PREFIX = re.compile(r"^_(Mkl(Native)?)?")  # that TensorFlow adds as it optimises an op


def plain_type(op_type: str) -> str:
    return _KERNEL_PREFIX.sub("", op_type)


def _print_lane(label: str) -> str:
    return f"print of {label}" if label else "print"


def _op_lanes(graph: LoopGraph) -> dict[str, str]:
    """By node. TensorFlow makes up most paths, so an op goes by its type and its line. Where one
    line built several loops, as with a gradient, they are numbered."""
    in_one_file = len({node.source.file for node in graph.nodes.values() if node.source}) == 1
    names: dict[str, str] = {}
    loops: defaultdict[str, set[str]] = defaultdict(set)
    for node in graph.nodes.values():
        name = plain_type(node.op)
        if source := node.source:
            if not source.line:  # of an exported model, whose paths are all that its user has
                continue
            name += f", line {source.line}" if in_one_file else f", {source}"
        names[node.name] = name
        if node.loop:
            loops[name].add(node.loop)
    numbers = {loop: number for number, loop in enumerate(graph.loops, 1)}
    for key, name in names.items():
        if (loop := graph.nodes[key].loop) in numbers and len(loops[name]) > 1:
            names[key] = f"{name}, loop {numbers[loop]}"
    return names


@dataclass
class Timeline:
    """`ops` has a row an execution, by start time; ops that only route values are left out.

    Its `iteration` is that of the op's innermost loop, and `loop` is empty outside any loop.
    `node` is the op's name in the executed graph, `path` its name in the program, and `op` what a
    picture calls it. `in_scope` is whether --scope picks it.
    """

    ops: pd.DataFrame
    graph: LoopGraph
    swept: Sequence[str] = ()  # the loops that take the setting
    iterations: int | None = None  # if it shows only each loop's first ones

    @staticmethod
    def read(trace: Trace, graph: LoopGraph, swept: Sequence[str], scope: str) -> "Timeline":
        described = []
        lanes = {} if scope else _op_lanes(graph)  # a scope picks by path, so paths are shown
        for name in trace.names:
            node = graph.nodes.get(name)
            path, loop = (node.path, node.loop or "") if node else (name, "")
            picked = in_scope(path, graph.nesting(loop or None), scope)
            source = str(node.source) if node and node.source else ""
            op = lanes.get(name, path)
            if node and node.message is not None:
                op = _print_lane(label_of(node.message))
            described.append((name, path, op, node.op if node else "", loop, source, picked))
        kinds = pd.DataFrame(described, columns=["node", "path", *COLUMNS[:4], "in_scope"])
        ops = kinds.take(trace.op).reset_index(drop=True)
        ops["iteration"], ops["thread"] = trace.iteration, trace.thread
        ops["start_s"] = pd.Series(trace.start, dtype=float) / 1e9
        ops["duration_s"] = pd.Series(trace.duration, dtype=float) / 1e9
        return Timeline(ops, graph, swept)

    def of_first(self, iterations: int) -> "Timeline":
        """The timeline of a shortened copy. It shows only the loops, since all else keeps its
        full length."""
        looped, ends = self.ops["loop"] != "", self.ops["start_s"] + self.ops["duration_s"]
        if not len(ops := self.ops[looped].reset_index(drop=True)):
            return self
        # Time starts once the loop has its inputs. Only its counter can run before that.
        work = ops["duration_s"].cumsum()
        under_way = ops["start_s"][work >= _UNDER_WAY * work.iloc[-1]].iloc[0]
        origin = max([ops["start_s"].iloc[0], *ends[~looped & (ends <= under_way)]])
        ops["start_s"] = (ops["start_s"] - origin).clip(lower=0)
        return Timeline(ops, self.graph, self.swept, iterations)

    @property
    def exported(self) -> pd.DataFrame:
        """For files, in which a print too goes by its name in the program."""
        return self.ops.assign(op=self.ops["path"])[COLUMNS]

    @cached_property
    def in_flight(self) -> int | None:
        """The most iterations at once, in the outermost loops that take the setting. A trace does
        not say in which iteration of an outer loop an inner one ran."""
        loops = [n for n, loop in self.graph.loops.items() if n in self.swept and not loop.parent]
        ops = self.ops[self.ops["loop"].isin(loops)]
        # The last number belongs to the test that ends the loop, which is no iteration.
        ops = ops[ops["iteration"] < ops.groupby("loop")["iteration"].transform("max")]
        seen = in_flight(zip(ops["loop"], ops["iteration"].tolist(), strict=True))
        # With all that were traced in flight, the whole loop may have had more.
        return seen if len(ops) and seen != self.iterations else None

    @cached_property
    def outermost_iterations(self) -> np.ndarray:
        """Each op's iteration in its outermost loop, or -1 for an op that is not directly in one.

        An inner loop's trace does not name the iteration around it.
        """
        outermost = [name for name, loop in self.graph.loops.items() if loop.parent is None]
        return np.where(self.ops["loop"].isin(outermost), self.ops["iteration"], -1)

    def rows(self, by: Literal["iteration", "thread"]) -> np.ndarray:
        """Each op's row in a chart, or -1 if it has none."""
        return self.outermost_iterations if by == "iteration" else self.ops["thread"].to_numpy()

    def at_work(self, by: Literal["iteration", "thread"]) -> float:
        """The mean number of iterations, or threads, with an op running, while any has one."""
        ops = self.ops.assign(row=self.rows(by), end=self.ops["start_s"] + self.ops["duration_s"])
        ops = ops[ops["row"] >= 0].sort_values("start_s")

        def covered_s(keys: list[pd.Series]) -> float:
            reached = ops["end"].groupby(keys).cummax().groupby(keys).shift(fill_value=0.0)
            return float((ops["end"] - np.maximum(ops["start_s"], reached)).clip(lower=0).sum())

        each = [ops["loop"], ops["row"]] if by == "iteration" else [ops["row"]]
        return covered_s(each) / (covered_s([0 * ops["row"]]) or 1.0)

    @property
    def shown(self) -> str:
        return (
            f"the first {self.iterations:,} iterations of a call"
            if self.iterations
            else "one traced call"
        )

    def lanes(self, most: int = 8, labels: Sequence[str] = ()) -> list[str]:
        """The ops in scope that took the most time, in the order in which they first ran.

        The prints with these labels come first, and so have the colours that they have in an order.
        """
        prints = [_print_lane(label) for label in labels][: max(0, most - _FEWEST_SLOW_LANES)]
        picked = self.ops[self.ops["in_scope"] & ~self.ops["op"].isin(prints)]
        looped = picked[picked["loop"] != ""]
        totals = (looped if len(looped) else picked).groupby("op", sort=False)["duration_s"].sum()
        longest = totals.nlargest(most - len(prints)).index
        return [*prints, *(op for op in totals.index if op in longest)]

    def events(self, lanes: list[str]) -> list[tuple[str, int]]:
        """The order of those ops, as (op, iteration)."""
        shown = self.ops[self.ops["op"].isin(lanes)]
        return list(zip(shown["op"], shown["iteration"], strict=True))
