"""The costs of a run that an edit could take away, each with its evidence."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from loopbench.protocol.journal import Change, Frame, InputStage, Pipeline, UnrolledLoop
from loopbench.protocol.loop_graph import Source
from loopbench.speed.explanation import Cause

# "loop" is a loop's body. With "switch", it is wrapped already, and a setting makes it eager.
Wrap = Literal["function", "expression", "loop", "whole_loop", "switch"]


@dataclass(frozen=True, kw_only=True)
class Drag:
    cause: ClassVar[Cause]
    source: Source | None  # the line to change
    cost_s: float  # in all later steps together, or else in the whole run if it is paid `once`
    saved_s: float  # of those, by the fix
    once: bool = False


@dataclass(frozen=True, kw_only=True)
class Retraces(Drag):
    cause = "retracing"
    function: str
    traces: int
    calls: int
    call: Frame | None
    change: Change | None  # None if the function or the Session is made again
    is_session: bool
    is_compiled: bool
    is_keras: bool  # Keras makes the call, so the user cannot give it a signature
    only_compiles: bool  # XLA compiles again, though the function is not traced again
    new_variables: bool


@dataclass(frozen=True, kw_only=True)
class Unrolling(Drag):
    cause = "unrolled"
    unrolled: UnrolledLoop
    is_session: bool


@dataclass(frozen=True, kw_only=True)
class GraphGrowth(Drag):
    cause = "graph_growth"
    ops: int
    times: int


@dataclass(frozen=True, kw_only=True)
class CallOverhead(Drag):
    cause = "call_overhead"
    method: str
    call: Frame | None
    calls: int
    batches: float  # in each
    call_s: float
    graph_s: float  # of those


@dataclass(frozen=True, kw_only=True)
class InputWait(Drag):
    cause = "input_wait"
    maker: Literal["dataset", "keras", "python"]  # the last two are the user's Python by itself
    pipeline: Pipeline | None
    stage: InputStage | None  # the slowest
    python: Frame | None  # where the user's own code was while the program waited


@dataclass(frozen=True, kw_only=True)
class EagerWork(Drag):
    cause = "eager"
    wrap: Wrap
    frames: tuple[Frame, ...]  # in the functions, at the expression, or in the loop
    ops: float | None  # in each step; None for a loop whose gain is not known


@dataclass(frozen=True, kw_only=True)
class OwnPython(Drag):
    cause = "python"
    line_s: float  # of the cost, at its source


AnyDrag = Retraces | Unrolling | GraphGrowth | CallOverhead | InputWait | EagerWork | OwnPython
