"""The graph that TensorFlow executed, as plain data. `graph` says what it means."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal


@dataclass(frozen=True)
class Source:
    """The user's line behind an op. `library` is where a library built it on that line's behalf.

    An op of an exported model has no line. Then `line` is 0, `file` is the op's path, and `text`
    has its type and shapes.
    """

    file: str
    """Your file. For an op of an exported model, which has no source, it is the op's path."""
    line: int
    """The number of the line; 0 for an op of an exported model."""
    text: str = ""
    """The text of the line, or the type and shapes of an op that has none."""
    library: str | None = None
    """Where a library built the op on this line's behalf, if one did."""
    called_from: str | None = None
    """Your line that called this one, if it is in a helper function."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" if self.line else self.file

    @property
    def with_caller(self) -> str:
        return f"{self} (called from {self.called_from})" if self.called_from else str(self)


def place_of(op: str, source: Source | None, path: str) -> str:
    return f"{op} at {source}" if source else f"{op} ({path})"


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
    holds: Literal["ref", "resource"] | None = None  # if an output refers to state
    state_inputs: tuple[int, ...] = ()  # the inputs that take a reference or a resource
    resource: str | None = None  # the name under which TensorFlow finds that state, if it has one
    message: str | None = None  # for a print: the exact text that starts its record
    calls: tuple[str, ...] = ()  # the functions that it runs as one op, or the dataset it brings
    compiled: bool = False  # XLA runs those functions
    sloppy: bool = False  # for a tf.data op: it lets elements overtake one another
    exact: bool = False  # for an op that sums or updates: its values are not floats
    colliding: int | None = None  # for one whose threads share out indices: how many can be equal
    truth: bool | None = None  # for a Const that is a single boolean

    @property
    def place(self) -> str:
        return place_of(self.op, self.source, self.path)


@dataclass(frozen=True)
class Loop:
    name: str
    """Its name in the graph, for `--scope`."""
    parent: str | None
    """The loop around it."""
    parallel_iterations: int
    """The most iterations that it lets run at once."""
    source: Source | None = None
    """The line that made it."""


@dataclass(frozen=True)
class Opaque:
    """Why a graph does not show the iterations of its loops."""

    kind: Literal["devices", "unplaced_loop", "while_op"]
    name: str | None = None  # of the loop or the op


Nodes = dict[str, Node]  # by name


@dataclass(eq=False)
class LoopGraph:
    nodes: Nodes
    loops: dict[str, Loop]
    unknown: Opaque | None = None  # why this graph cannot be modelled, if so
    functions: dict[str, Nodes] = field(default_factory=dict)  # those that some node `calls`
    op_determinism: bool = False
    one_intra_thread: bool = False  # because that was asked for, and not for want of cores

    def __post_init__(self) -> None:
        loops = {None, *self.loops}
        for node in self.nodes.values():
            needed = (*node.controls, *(name for name, _ in node.inputs))
            if not all(map(self.nodes.__contains__, needed)) or node.loop not in loops:
                raise ValueError(f"{node.name} needs an op or a loop that the graph lacks")

    def nesting(self, loop: str | None) -> tuple[str, ...]:
        """The loop and those around it, outermost first."""
        return () if loop is None else (*self.nesting(self.loops[loop].parent), loop)

    @cached_property
    def prints(self) -> list[Node]:
        return [node for node in self.nodes.values() if node.message is not None]

    def inside(self, node: Node) -> list[Node]:
        """The ops of the functions that the node runs, and of those that they run in turn."""
        names = list(node.calls)
        for name in names:
            nodes = self.functions.get(name, {}).values()
            called = (call for inner in nodes for call in inner.calls)
            names += [call for call in dict.fromkeys(called) if call not in names]
        return [inner for name in names for inner in self.functions.get(name, {}).values()]
