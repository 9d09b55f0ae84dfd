"""What a job gives back. This is the record of a run; all else is derived from it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from loopbench.protocol.extent import Cut, Extent
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.loop_graph import Loop, LoopGraph, Node, Source
from loopbench.protocol.pipeline import (
    DrainNote,
    Frozen,
    NextPass,
    PipelineReading,
    Prediction,
    Reference,
    Traits,
    Trial,
    Unreferenced,
)
from loopbench.protocol.splits import Overlap

Mode = Literal["session", "function", "eager"]
Status = Literal["ok", "failed", "crashed", "timed_out"]
Fault = Literal["input", "program", "loopbench"]
# The failures that some code treats apart from the rest
FailureCause = Literal["flooded", "needs_arrays", "no_module", "no_file"]
Reproduced = Literal["identical", "rounding", "different"]  # a recorded call's result
Leftover = Literal["variables", "streams", "python", "other"]  # what a call leaves changed
Access = tuple[str, tuple[int, ...]]  # an op, and its iteration in each loop around it


class Message(BaseModel):
    model_config = ConfigDict(frozen=True)


class Ended(Message):
    """What is known of any job. The parent process adds the last three."""

    mode: Mode | None = None  # None if the program did not load
    host: str = ""
    job_s: float = 0.0
    timeout: float = 0.0


class Failed(Ended):
    status: Literal["failed", "crashed", "timed_out"] = "failed"
    error: str
    fault: Fault = "program"
    cause: FailureCause | None = None
    stderr_tail: str = ""

    @property
    def at_every_setting(self) -> bool:
        """What fails while loading always does. What fails later may only need more threads."""
        return self.mode is None or self.fault == "input"


class Finished(Ended):
    status: Literal["ok"] = "ok"


class Clocks(Message):
    wall_s: float = 0.0
    cpu_s: float = 0.0


class Load(Message):
    """How much of the cores other processes used over a stretch of time."""

    wall_s: Annotated[float, Field(gt=0)]
    other_cpu_s: float
    cores: int


class Trace(Clocks):
    """One profiled call: a row for each time that an op ran, by start time, in nanoseconds."""

    names: list[str]
    op: list[int]  # places in `names`
    iteration: list[int]  # of the op's innermost loop
    thread: list[int]
    start: list[int]
    duration: list[int]
    helped: dict[int, int] = {}  # by row: how long intra-op threads worked meanwhile, in all
    pushed: dict[
        str, float
    ] = {}  # by op that adds to a list or a stack: the mean bytes that it adds
    looped: bool = False  # some graph, seen or not, reached a second iteration

    @model_validator(mode="after")
    def _has_whole_rows(self) -> Self:
        columns = (self.op, self.iteration, self.thread, self.start, self.duration)
        if len(set(map(len, columns))) > 1 or not set(self.op) <= set(range(len(self.names))):
            raise ValueError("its columns do not fit together")
        return self

    def rows(self) -> list[tuple[str, int]]:
        """The name and the iteration of each."""
        return [(self.names[op], k) for op, k in zip(self.op, self.iteration, strict=True)]


class TooLong(Clocks):
    """Stands for the trace of a call that ran too many ops."""

    too_long: Literal[True]  # has no default, so that a damaged trace cannot pass for this


class CallbackUse(Message):
    """How a Python callback spends its time."""

    seconds: float
    cpu: float  # the share of them on a core
    locked: float  # the share of them under the GIL
    cores: float  # used meanwhile, with any threads that work for it


class Control(Message):
    """The untouched program beside an unchanged copy, to show whether copying lost anything."""

    untouched_s: float
    copy_s: float
    same_result: bool | None


class GraphRun(Message):
    kind: Literal["graph"] = "graph"
    graph: LoopGraph
    traces: Annotated[list[Trace | TooLong], Field(min_length=1)]
    first_call_only: bool = False
    unprofiled: Clocks | None = None  # a typical call without the profiler
    callbacks: dict[str, CallbackUse] = {}  # by node
    load: Load | None = None
    control: Control | None = None

    @model_validator(mode="after")
    def _traces_its_own_graph(self) -> Self:
        if any(isinstance(t, Trace) and set(t.names) - set(self.graph.nodes) for t in self.traces):
            raise ValueError("a trace names an op that the graph lacks")
        return self


class EagerRun(Message):
    kind: Literal["eager"] = "eager"
    loop: Source | None  # where it calls tf.while_loop
    hidden_loop: bool  # a graph loop ran somewhere inside it
    too_long: TooLong | None = None
    ops: LoopGraph | None = None  # each kind of op that it ran, with the functions and datasets


class XlaRun(Message):
    kind: Literal["xla"] = "xla"
    asked_at: Source
    ops: LoopGraph | None = None  # the call, with its functions; earlier releases kept none


class PipelineRun(Message):
    kind: Literal["pipeline"] = "pipeline"


@dataclass(frozen=True)
class BuiltLoop(Loop):
    """A loop as the program built it, whether or not it was then executed."""

    compiled: bool = False
    """Whether XLA compiles it, and so ignores parallel_iterations."""
    compiled_at: Source | None = None
    """The line that asks for XLA."""
    gradient_of: str | None = None
    """The forward loop, if this one computes its gradient."""


class Excerpt(Message):
    """Lines of the user's source, as they were when the program ran."""

    file: str
    first_line: int
    lines: list[str]


class Called(Finished):
    """A plain call of the program. Only what its job asked for is set."""

    extent: Extent | None = None  # stays None for a program that is not one graph call
    seconds: float = 0.0
    warm: bool = False  # `seconds` is not that of a first call, which also builds
    reproduced: Reproduced | None = None
    unsteady: list[Node] = []  # if it was not reproduced: the ops that need not give the same twice
    in_loops: float | None = None  # their share of the time


class PrintWait(Message):
    """An op, as it was built, that waits for one print and follows another."""

    op: str
    source: Source | None
    earlier: str  # the executed node of the print that a control dependency makes it wait for
    later: str  # that of the print whose value it takes
    joins: bool  # it takes no value from `later`, and has a control dependency on that too


class BuiltPrints(Message):
    """What the program wrote about the order of the prints that were executed."""

    nodes: list[str] = []  # in the order in which it made them
    waits: list[PrintWait] = []


class Survey(Finished):
    execution: Annotated[GraphRun | EagerRun | XlaRun | PipelineRun, Field(discriminator="kind")]
    loops: list[BuiltLoop] = []
    swept: list[str] = []  # the loops that take the setting
    state: list[Leftover] = []
    messages: list[str] = []  # of every print that the program built
    built_prints: BuiltPrints = BuiltPrints()
    modules: dict[str, str] = {}  # digests of the files beside the program that it imported
    excerpts: list[Excerpt] = []
    call_s: float = 0.0
    printed_bytes: int = 0
    result: Any = None
    extent: Extent | None = None  # of the whole call
    cut: Cut | None = None  # if all else here is of a shortened copy
    defined_at: Source | None = None  # the user's function that the call is, if it is one
    own_threads: int | None = None  # what an imported program asked for, and was refused
    own_intra_threads: int | None = None

    @property
    def graph(self) -> LoopGraph | None:
        return self.execution.graph if isinstance(self.execution, GraphRun) else None

    @property
    def iterations(self) -> int | None:
        return self.cut.iterations if self.cut else None

    def families(self, names: Sequence[str]) -> dict[str, list[str]]:
        """Each forward loop among these, with itself and its gradients. One line sets them all."""
        forward = {loop.name: loop.gradient_of for loop in self.loops}
        found: dict[str, list[str]] = {}
        for name in names:
            head = name
            while (earlier := forward.get(head)) in names and earlier:
                head = earlier
            found.setdefault(head, []).append(name)
        return found

    def loop_settings(self, parallel_iterations: int | None) -> dict[str, int]:
        """The setting of each swept loop. None leaves each loop at the program's own."""
        return dict.fromkeys(self.swept, parallel_iterations) if parallel_iterations else {}


class BuiltOp(Message):
    name: str
    op: str
    loop: str | None
    source: Source | None
    variables: list[str] = []  # those that it reads or writes


class BuiltVariable(Message):
    name: str
    shape: list[int | None] | None
    dtype: str


class Listed(Finished):
    loops: list[BuiltLoop]
    ops: list[BuiltOp]
    variables: list[BuiltVariable]  # the trainable ones


class ArraySummary(Message):
    dtype: str
    shape: tuple[int, ...]
    digest: str | None = None  # None once it has been left out
    mean: float | None = None  # these two are of its finite numbers
    largest: float | None = None
    thinned: bool = False  # all three are of evenly spaced elements
    # These are for floats, and not for inputs. See `comparing.sketch_of`.
    sketch: tuple[float, ...] | None = None
    not_finite: str | None = None  # a digest of where its NaNs and infinities are
    name: str | None = None  # of the argument, for an input of a free run's call


class Observed(Finished):
    sessions: list[int]
    parts: int
    results: list[Any]  # the distinct ones
    summaries: list[list[ArraySummary]] = []  # of each result's arrays; older runs have none
    messages: list[str] | None  # of the prints that ran; None if there is no graph to name them
    trace: Trace | TooLong | None = None
    peak_bytes: int | None
    iterations: int | None = None  # if its calls were those of a shortened copy


_Rounds = Annotated[
    list[Annotated[list[Annotated[int, Field(gt=0)]], Field(min_length=1)]], Field(min_length=1)
]


class Shortened(Message):
    """A copy that is timed in place of a slow call."""

    iterations: int
    share: Annotated[float, Field(gt=0)]  # of the whole call's time, as predicted


class Times(Finished):
    nanoseconds: dict[str, _Rounds]  # by arm, round and call
    cpu_nanoseconds: dict[str, int]
    load: Load
    shortened: Shortened | None = None
    delay_s: float = 0.0  # that containing the program added to its use of files


class ArrayForm(Message):
    dtype: str
    """The type of its elements, such as float32."""
    shape: tuple[int, ...]
    """Its shape."""


class Gap(Message):
    """How an array differs from an earlier one."""

    kind: Literal["numbers", "content", "not_finite", "form", "new", "missing"] = "numbers"
    """What differs. Only `numbers` has a size. `content` is for text, `not_finite` for a NaN or an
    infinity that has moved, and `form` for the dtype or the shape. An array that is `new` or
    `missing` has no counterpart."""
    tolerated: bool = False
    """Whether it is within the tolerance."""
    largest: float | None = None
    """The largest distance between two elements; among those beyond the tolerance, if there are
    any."""
    beside: float | None = None
    """The size of the element that has the largest distance."""
    excess: float | None = None
    """For floats: the highest ratio of a distance to its tolerance."""
    form: ArrayForm | None = None
    """The dtype and the shape, if either has changed."""
    earlier_form: ArrayForm | None = None
    """What they were before."""


class ArrayName(Message):
    """An output of a call, or a variable that it leaves. A sole output has neither field."""

    output: int | None = None
    """The number of the output, from 1; null for a sole output, or a variable."""
    variable: str | None = None
    """The name of the variable, if it is one."""
    call: int | None = None
    """The number of the call, from 2, where several are made in a row."""


class NamedGap(Gap):
    """How an output or a variable differs from the one that the program gave as written."""

    array: ArrayName
    """The output or the variable that differs."""
    of_update: bool = False
    """Whether the sizes are those of a variable's change, and not of its value."""


class Tried(Finished):
    """One way to run the program, from its starting state."""

    gaps: list[NamedGap]  # of the arrays that are not identical
    arrays: int
    moved: bool = True  # the call changed some variable that holds several floats
    first_s: float  # with the time to optimise and compile the graph
    second_s: float | None  # None if it was called once
    peak_bytes: int | None
    calls: int = 1  # in a row, whose results were compared
    hazards: list[Hazard] = []

    @property
    def call_s(self) -> float:
        return self.second_s or self.first_s


class ForcedCall(Message):
    result: Any
    variables: dict[str, Any] = {}
    digests: dict[str, str] = {}  # of each result and each variable
    stalled: bool = False  # a lock or a queue refused the order, so the values mean nothing
    ran: list[Access] | None = None  # the steps that ran, if they were not those of the order
    trace: Trace | TooLong | None = None


class Forced(Finished):
    calls: list[ForcedCall]


class Recorded(Finished):
    kept: bool  # False for a function that is measured as it stands
    wrote: bool = False  # as a Recording has it


class Drained(Finished):
    traits: Traits
    drains: Annotated[list[PipelineReading], Field(min_length=1)]
    references: list[Reference]  # one for all drains, or one for each; none if `unknown` says why
    unknown: Unreferenced | None
    notes: list[DrainNote]
    frozen: Frozen | None = None
    trials: list[Trial] = []
    further: int = 0  # drains that were made to catch a race, and not kept as they showed none
    next_pass: NextPass | None = None
    prediction: Prediction | None = None
    overlaps: list[Overlap] = []

    @property
    def irregular(self) -> bool:
        return self.unknown == Unreferenced("irregular")
