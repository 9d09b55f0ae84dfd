"""What one run of a program did. It is stored data: a change here needs a new FORMAT.

A journal is bounded in size, however long the run. Its times are seconds from the start of the
run, on a clock that stands still while loopbench does work of its own.
"""

from pathlib import Path
from typing import Literal, NamedTuple, Self

from pydantic import ValidationError, model_validator

from loopbench.errors import InputError
from loopbench.protocol.evidence import ArraySummary, Excerpt, Load, Message
from loopbench.protocol.files import write_whole
from loopbench.protocol.loop_graph import Source

FORMAT = 2  # format 1 has no sketches of a recording's results, no `failure` and no `load`
JOURNAL_FILE = "journal.json"

PartKind = Literal["setup", "tracing", "compiling", "input", "graph", "eager", "python"]
TimedKind = Literal["tracing", "compiling", "input", "graph"]  # by a clock; the rest is sampled
TIMED: tuple[TimedKind, ...] = ("tracing", "compiling", "input", "graph")
# These show where the steps are. The time inside them belongs to the other kinds.
MarkerKind = Literal["keras", "gradient", "eager_loop", "op"]
Compiled = Literal["whole", "part", "nothing"]  # how much of a graph XLA compiles
Stack = tuple[int, ...]  # places in `frames`, outermost first


class PythonLoop(Message):
    """A `for`, a `while` or a comprehension."""

    header: Source
    last_line: int
    counts: bool  # it runs over range(), or is a `while`


class Frame(Message):
    """A place in the user's own code."""

    source: Source
    expression: str  # the very one that was being evaluated
    function: str  # empty at the top level of a file
    definition: Source | None = None
    loop: PythonLoop | None = None  # the innermost around it, in this function
    conditional: bool = False  # it is under an `if` in that loop
    needs_values: Source | None = None  # a line of the function that could not be traced
    is_callback: bool = False  # a library called the function
    fate: Literal["used", "returned", "dropped"] = "used"  # of the expression's value


class Event(NamedTuple):
    start: float
    seconds: float

    @property
    def end(self) -> float:
        return self.start + self.seconds


class Mark(NamedTuple):
    """A moment, and the time that each of the TIMED kinds had taken by then."""

    at: float
    totals: tuple[float, ...]


class Change(Message):
    """How an argument differed from that of the trace before. Its values are not kept."""

    argument: str  # with the way to the part that differs, as in batch["ids"]
    position: int
    # With "size", XLA compiled again for inputs of the same shapes, and no argument is named.
    how: Literal["value", "shape", "dtype", "object", "structure", "size"]
    type_name: str = ""  # of a Python value or an object, or a tensor's dtype
    shapes: tuple[tuple[int | None, ...], ...] = ()


class UnrolledLoop(Message):
    loop: PythonLoop
    iterations: int
    ops: int
    share: float  # of the graph's ops, gradients aside


class Traces(Message):
    """What is known of the graphs that one line had built."""

    changes: list[Change] = []
    remade: int = 0  # how often that was for a new tf.function or Session
    made_at: Source | None = None  # where the last of those was made
    new_variables: bool = False  # a new function came with variables of its own
    of_dataset: bool = False
    unrolled: UnrolledLoop | None = None
    added_at: Source | None = None  # the line that added ops to a Session's graph, between runs
    added_ops: int = 0


RUNS_CODE = ("map", "flat_map", "interleave", "filter", "scan", "from_generator")  # the user's


class InputStage(Message):
    """A stage of a tf.data pipeline, with the time that tf.data itself measured in it."""

    name: str  # of the method that makes it
    source: Source | None
    seconds: float  # for each element of the whole pipeline, after dividing by `parallelism`
    parallelism: int = 1
    is_suspect: bool = False  # it is one of several whose time is only known together

    @property
    def reorders(self) -> bool:
        """Whether its elements may differ from pass to pass, or never end."""
        return self.name.startswith(("shuffle", "repeat", "random", "sample", "directed_"))


class Pipeline(Message):
    source: Source | None  # of its last stage
    is_users: bool  # Keras did not make it from arrays
    stages: list[InputStage] = []  # from the last to the first; empty if tf.data kept no times
    is_cached: bool = False
    waiting_share: float | None = None  # of a graph call that takes from it inside the graph

    @property
    def slowest(self) -> InputStage | None:
        """None if that is not known."""
        return None if self.suspects else max(self.stages, key=lambda s: s.seconds, default=None)

    @property
    def suspects(self) -> list[InputStage]:
        """The stages that tf.data kept no times for, if the slowest may be among them."""
        untimed = [stage for stage in self.stages if stage.is_suspect]
        longest_s = max((s.seconds for s in self.stages if not s.is_suspect), default=0.0)
        return untimed if sum(stage.seconds for stage in untimed) > longest_s else []


class Activity(Message):
    """One thing that one place in the program does, with all the times that it did so."""

    kind: TimedKind | MarkerKind
    name: str
    stack: Stack
    count: int  # an estimate for an op, since not every one is watched
    seconds: float  # for an op, of those that were watched
    first: list[Event]
    last: list[Event]
    first_end: Mark
    last_end: Mark
    call: str | None = None  # for a graph call: its name in the recording, if it is there
    is_session: bool = False
    compiled: Compiled = "nothing"
    traces: Traces | None = None
    pipeline: Pipeline | None = None

    @property
    def makes_dataset(self) -> bool:
        return bool(self.traces and self.traces.of_dataset)


class Sample(NamedTuple):
    """What the program was doing at one moment outside the timed activities."""

    at: float
    seconds: float  # that it stands for
    kind: PartKind
    stack: Stack
    forced: bool = False  # a tf.function was being run eagerly


class CallEntry(Message):
    number: int  # how many graph calls came before it
    activity: int
    inputs: list[ArraySummary]
    outputs: list[ArraySummary]
    raised: str | None = None  # the error's class
    ordinal: int = 0  # in a recording's journal: how many calls its activity had made before
    # A rerun's journal has these.
    event: Event | None = None  # with the time that it took to trace
    is_cold: bool = False  # its graph, or the shape of an input, was new


class VariablesEntry(Message):
    after: int  # so many graph calls and eager gradients; in a rerun, so many calls
    values: list[tuple[str, ArraySummary]]  # in the order in which they were made
    is_late: bool = False  # noted as the next call began, so after any eager code in between


class Journal(Message):
    format: int = FORMAT
    end: Mark
    stopped: bool = False  # the program would have gone on
    failure: str | None = None  # the class of the error with which it ended
    load: Load | None = None  # from the import of TensorFlow on
    frames: list[Frame]
    activities: list[Activity]
    samples: list[Sample]
    feeding: list[tuple[Stack, int]] = []  # how often the user's Python was seen making input
    calls: list[CallEntry] = []
    variables: list[VariablesEntry] = []
    eager_switch: Source | None = None  # a line that may have made graph functions run eagerly
    excerpts: list[Excerpt] = []

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        stacks = [part.stack for part in self.activities] + [part.stack for part in self.samples]
        used = {place for stack in (*stacks, *dict(self.feeding)) for place in stack}
        marks = [self.end, *(m for a in self.activities for m in (a.first_end, a.last_end))]
        is_whole = all(a.first and a.last and a.count > 0 for a in self.activities)
        has_totals = all(len(mark.totals) == len(TIMED) for mark in marks)
        if not (used <= set(range(len(self.frames))) and is_whole and has_totals):
            raise ValueError("its parts do not fit together")
        return self

    @property
    def is_whole(self) -> bool:
        """Whether the program came to its end."""
        return not (self.stopped or self.failure)

    def count_of(self, *kinds: TimedKind | MarkerKind) -> int:
        return sum(activity.count for activity in self.activities if activity.kind in kinds)

    def frames_of(self, stack: Stack) -> list[Frame]:
        return [self.frames[place] for place in stack]

    def source_of(self, stack: Stack) -> Source | None:
        return self.frames[stack[-1]].source if stack else None

    def stacks_of(self, kind: TimedKind | MarkerKind) -> set[Stack]:
        return {activity.stack for activity in self.activities if activity.kind == kind}

    def without_inputs(self) -> "Journal":
        """Keeps only the shapes of the calls' inputs, which are the user's data."""

        def bare(call: CallEntry) -> CallEntry:
            shapes = [ArraySummary(dtype=x.dtype, shape=x.shape) for x in call.inputs]
            return call.model_copy(update={"inputs": shapes})

        return self.model_copy(update={"calls": list(map(bare, self.calls))})


class _Versioned(Message):
    format: int


def read_journal(folder: Path, name: str = JOURNAL_FILE) -> Journal | None:
    """Of a recording or a run. One that was cut short, or made by d0ad6ac, has none."""
    if not (file := folder / name).is_file():
        return None
    content = file.read_bytes()
    try:
        if (found := _Versioned.model_validate_json(content).format) > FORMAT:
            raise InputError(
                f"{file} has format {found}, which is newer than this loopbench reads ({FORMAT}). "
                "Upgrade loopbench to open it."
            )
        return Journal.model_validate_json(content)
    except ValidationError as error:
        raise InputError(
            f"{file} is damaged: {error.errors()[0]['msg']}. Restore it from a copy, or run the "
            "program again."
        ) from None


def write_journal(folder: Path, journal: Journal) -> None:
    write_whole(folder / JOURNAL_FILE, journal.model_dump_json().encode())
