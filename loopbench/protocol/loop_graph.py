"""The graph that TensorFlow executed, as plain data: ops, loops and edges with their reasons."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

Reason = Literal["data", "carried value", "side effect", "control", "window"]

PRINTS = frozenset({"Print", "PrintV2"})
CALLBACKS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
# Ops that only route values or signals. Ref variants (RefEnter...) are read as these.
PLUMBING = frozenset(
    {
        "Enter",
        "Exit",
        "Merge",
        "Switch",
        "_SwitchN",
        "NextIteration",
        "LoopCond",
        "Identity",
        "IdentityN",
        "NoOp",
        "Const",
        "ControlTrigger",
        "_Arg",
        "_Retval",
        "VarHandleOp",
        "VariableV2",
    }
)
READ_ONLY = frozenset(
    {
        "ReadVariableOp",
        "_ReadVariablesOp",
        "ResourceGather",
        "ResourceGatherNd",
        "VariableShape",
        "VarIsInitializedOp",
        "IsVariableInitialized",
        "LookupTableFind",
        "LookupTableFindV2",
        "LookupTableSize",
        "LookupTableSizeV2",
        "LookupTableExport",
        "LookupTableExportV2",
        "QueueSizeV2",
        "DisableCopyOnRead",
    }
)
# TensorFlow's own loop storage: each slot is written once, and the graph orders its readers.
LOOP_STORAGE = ("TensorArray", "Stack")


@dataclass(frozen=True)
class Source:
    """The user's line behind an op. `library` is where a library built it on that line's behalf."""

    file: str
    line: int
    text: str = ""
    library: str | None = None
    called_from: str | None = None

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    @property
    def with_caller(self) -> str:
        return f"{self} (called from {self.called_from})" if self.called_from else str(self)

    @staticmethod
    def from_json(data: dict[str, Any] | None) -> "Source | None":
        return Source(**data) if data else None


@dataclass(frozen=True)
class Node:
    name: str  # in the executed graph
    op: str
    path: str  # the name that the user knows it by, which scopes match
    inputs: tuple[tuple[str, int], ...] = ()
    controls: tuple[str, ...] = ()
    loop: str | None = None  # the innermost loop that it runs in
    source: Source | None = None
    stateful: bool = False
    enters: str | None = None  # for an Enter: the loop that it feeds
    invariant: bool = False  # for an Enter: it feeds every iteration, not just the first
    holds: str | None = None  # the kind of state that its output refers to: "ref" or "resource"
    state_inputs: tuple[int, ...] = ()  # the inputs that take a reference or a resource
    random: bool = False
    message: str | None = None  # for a print: the exact text that starts its record
    hides_loop: bool = False  # it runs a function that was not inlined, and that holds a loop
    hides_print: bool = False


@dataclass(frozen=True)
class Loop:
    name: str
    parent: str | None
    parallel_iterations: int
    source: Source | None = None


class Edge(NamedTuple):
    before: Node
    port: int | None  # None for a control edge
    reason: Reason


@dataclass
class LoopGraph:
    nodes: dict[str, Node]
    loops: dict[str, Loop]
    unknown: str | None = None  # why this graph cannot be modelled, if so
    _effects: dict[str, bool] = field(default_factory=dict, repr=False)

    @staticmethod
    def from_json(data: dict[str, Any]) -> "LoopGraph":
        def node(item: dict[str, Any]) -> Node:
            converted: dict[str, Any] = {
                "inputs": tuple((name, port) for name, port in item["inputs"]),
                "controls": tuple(item["controls"]),
                "state_inputs": tuple(item["state_inputs"]),
                "source": Source.from_json(item["source"]),
            }
            return Node(**item | converted)

        loops = [
            Loop(**item | {"source": Source.from_json(item["source"])}) for item in data["loops"]
        ]
        return LoopGraph(
            {item["name"]: node(item) for item in data["nodes"]},
            {loop.name: loop for loop in loops},
            data["unknown"],
        )

    def edges_into(self, node: Node) -> list[Edge]:
        """What the node waits for. Window edges depend on the setting; unrolling adds them."""
        edges = []
        for name, port in node.inputs:
            before = self.nodes[name]
            edges.append(
                Edge(before, port, "carried value" if before.op == "NextIteration" else "data")
            )
        for name in node.controls:
            edges.append(
                Edge(self.nodes[name], None, "side effect" if self._has_effect(name) else "control")
            )
        return edges

    def _has_effect(self, name: str) -> bool:
        """Whether waiting for this node means waiting for a stateful op to have run."""
        if name not in self._effects:
            node = self.nodes[name]
            self._effects[name] = node.stateful and node.op not in PLUMBING
            if node.op in ("NoOp", "Identity", "Merge"):
                self._effects[name] = any(map(self._has_effect, node.controls))
        return self._effects[name]

    def nesting(self, loop: str | None) -> tuple[str, ...]:
        """The loop and those around it, outermost first."""
        return () if loop is None else (*self.nesting(self.loops[loop].parent), loop)

    @cached_property
    def prints(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.message is not None]
