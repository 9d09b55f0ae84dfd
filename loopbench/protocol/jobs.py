"""What a worker can be asked to do. Each job names the type of evidence that it gives back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Generic, Literal, Self, TypeVar

from pydantic import Field

from loopbench.protocol import evidence
from loopbench.protocol.containment import FileChanges, Terms
from loopbench.protocol.evidence import Access, Message, Mode, Shortened
from loopbench.protocol.extent import Extent
from loopbench.protocol.levers import Retracing, Rewrite, Tolerance
from loopbench.protocol.pipeline import KeptPipelines

R = TypeVar("R", bound=evidence.Finished)
Prints = Literal["keep", "capture", "drop"]
Arm = int | dict[str, int]  # a parallel_iterations for all swept loops, or one for each by name

CONTROL = "control"  # the timing arm that is a second copy of the baseline
WRITTEN_ARM = "as written"  # every loop at the program's own setting
Stage = Literal["search", "confirm"]  # the second is timed after a choice was made from the first


def arm_name(arm: Arm) -> str:
    if isinstance(arm, int):
        return str(arm)
    return ", ".join(f"{loop}={value}" for loop, value in sorted(arm.items())) or WRITTEN_ARM


class Setup(Message):
    """The program, and the process that it runs in. It holds no absolute path."""

    program: str  # "file.py:function", relative to the folder it is run from, or "module:function"
    mode: Mode | None
    params: dict[str, Any]
    threads: int
    seed: int
    timeout: float
    scope: str = ""
    intra_threads: int | None = None
    args: list[str] = []  # its command line, which is never stored
    terms: Terms = Terms()
    call: int | None = None  # its place in the recording, which the job is then run from
    rewrite: Rewrite | None = None  # set in every job that `tune` compares, if only to nothing

    @property
    def is_shipped(self) -> bool:
        return self.call is None and self.program.startswith("loopbench.variants.")


class Job(Message, Generic[R]):
    gives: ClassVar[Any]  # the class that R stands for


class ListJob(Job[evidence.Listed]):
    """Builds the program and lists what it holds, without calling it."""

    gives = evidence.Listed
    kind: Literal["list"] = "list"


class CallJob(Job[evidence.Called]):
    """Calls the program with its own settings, and traces nothing."""

    gives = evidence.Called
    kind: Literal["call"] = "call"
    counts: bool = False  # the iterations of its loops, which later jobs are planned from
    compares: bool = False  # a recorded call's outcome with the one that the program got
    weighs: bool = False  # finds how much of its time its loops take
    copied: Prints | None = None  # calls an unchanged copy, and not the untouched program
    seconds: float = 0  # for how long to go on calling


class SurveyJob(Job[evidence.Survey]):
    """Traces the program with every parallel_iterations at 1, to learn what it executes."""

    gives = evidence.Survey
    kind: Literal["survey"] = "survey"
    traces: int = 1
    first_call_only: bool = False  # only a first call finds queues and streams as they started
    keep_graph: bool = False  # for a ForceJob to put gates in
    measure_costs: bool = False  # of the profiler itself, and of each Python callback
    control: bool = False  # holds an unchanged copy against the untouched program
    extent: Extent | None = None
    iterations: int | None = None  # after which the traced copy's loops stop

    def of(self, extent: Extent | None, iterations: int | None) -> Self:
        return self.model_copy(update={"extent": extent, "iterations": iterations})


class ObserveJob(Job[evidence.Observed]):
    """Captures the prints and results of one setting."""

    gives = evidence.Observed
    kind: Literal["observe"] = "observe"
    parallel_iterations: int | None  # None leaves each loop at the program's own
    sessions: list[int]  # how many calls to make in each fresh copy
    trace: bool = False
    parts: int = 1  # how many jobs share this setting's calls
    iterations: int | None = None  # after which the loops stop

    @property
    def counts_memory(self) -> bool:
        """The allocator that counts also tells the profiler of each tensor, and a long loop's
        lists can hold millions, however early it stops."""
        return not (self.trace and self.iterations)


class TimingJob(Job[evidence.Times]):
    """Times several copies of the program side by side. Each copy is called an arm."""

    gives = evidence.Times
    kind: Literal["timing"] = "timing"
    block: str
    stage: Stage
    round: int  # processes of the same round are compared with one another
    arms: dict[str, Arm]  # by `arm_name`, or CONTROL
    keep_prints: bool
    seconds: float
    call_s: float  # as the survey found it
    shortened: Shortened | None = None


class TrialJob(Job[evidence.Tried]):
    """Calls one option of `tune`, and holds its outcome against that of the program as written."""

    gives = evidence.Tried
    kind: Literal["trial"] = "trial"
    parallel_iterations: dict[str, int]  # by loop
    reference: str  # the file with that outcome, seen from the job's folder
    is_reference: bool = False  # writes the file
    once: bool = False  # the call is slow, and a first one costs little more than a later one
    calls: int = 1  # in a row, each from the state that the one before left
    again_s: float = 0.0  # for how long to call it from its start again, until it differs
    serial: bool = False  # compares with every loop at 1, since the program races as written
    tolerance: Tolerance


class DrainJob(Job[evidence.Drained]):
    """Reads an input pipeline to its end, several times."""

    gives = evidence.Drained
    kind: Literal["drain"] = "drain"
    drains: int
    max_batches: int
    brief: bool = False  # also stops at a share of the timeout, as real data can be slow to read


class ForceJob(Job[evidence.Forced]):
    """Runs the graph that a survey kept, once for each order."""

    gives = evidence.Forced
    kind: Literal["force"] = "force"
    survey: str  # its folder, seen from the one that holds this job's
    ops: list[str]  # those that get gates
    parallel_iterations: dict[str, int]  # of each Enter op
    steps: list[Access]
    orders: list[list[int]]  # places in `steps`
    patience_s: float
    trace: bool = False
    fresh_streams: bool = False


class RecordJob(Job[evidence.Recorded]):
    """Calls a function or a model once, and records its graph calls. No run keeps this job."""

    gives = evidence.Recorded
    kind: Literal["record"] = "record"
    out: str
    private: str  # a folder for what the recorder tells loopbench, and no recording may hold
    terms: Terms  # its own, since it may be the program's first run
    live: str | None = None  # a file with a pickled LiveCall, to call in the program's place
    model: str | None = None
    signature: str | None = None
    inputs: list[tuple[str, str]] = []  # a name, which may be empty, and a file
    to_end: bool = False
    eager: bool = False  # keeps the recording of a function that only has eager loops
    always: bool = False  # records even a function that could be measured as it stands
    retracing: Retracing | None = None
    pipelines: KeptPipelines = "none"  # only a live callable's are ever kept
    for_account: bool = False  # as a Recorder has it
    for_prints: bool = False  # a call that prints is recorded just as one with a loop is


@dataclass(frozen=True, eq=False)
class LiveCall:
    """A callable that no worker can import, and so is recorded where it lives."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


AnyJob = (
    ListJob
    | SurveyJob
    | ObserveJob
    | TimingJob
    | TrialJob
    | DrainJob
    | ForceJob
    | CallJob
    | RecordJob
)


class Request(Message):
    """What `job.json` holds."""

    setup: Setup
    job: Annotated[AnyJob, Field(discriminator="kind")]


class Launch(Message):
    """What the worker server is sent for a job. It is never stored, so it may hold secrets."""

    request: Request
    terms: Terms
    folder: str  # the job's
    root: str  # the program's, or its recording
    scratch: str  # is removed after the job
    files: FileChanges  # that the recorded program had made
    environment: dict[str, str | None]  # that it had set; None for a variable that it had removed


def read_result(gives: type[R], data: dict[str, Any]) -> R | evidence.Failed:
    return (
        gives.model_validate(data)
        if data.get("status") == "ok"
        else evidence.Failed.model_validate(data)
    )
