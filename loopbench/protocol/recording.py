"""What a recording's folder holds. It is stored data: a change here needs a new FORMAT.

`recording.json` lists the calls. Everything else is a file in `data/`, named by its digest, so
that a tensor which several calls use is stored once.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import Field, ValidationError

from loopbench.errors import InputError
from loopbench.protocol.containment import FileChanges, Terms
from loopbench.protocol.evidence import BuiltLoop, BuiltVariable, Excerpt, Message, Reproduced
from loopbench.protocol.files import write_json
from loopbench.protocol.free_runs import Generator
from loopbench.protocol.levers import Retracing, Rewrite
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.migrations import recordings as migrations
from loopbench.protocol.notes import Ending, Note
from loopbench.protocol.pipeline import KeptPipelines, Prediction
from loopbench.protocol.reserved import ReservedMessage
from loopbench.protocol.splits import Split

FORMAT = 2  # `migrations` converts the earlier one
RECORDING_FILE = "recording.json"
DATA_FOLDER = "data"
MOST_BYTES = 16 << 30  # of one recording

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
M = TypeVar("M", bound=Message)
CallContent = Literal["loop", "prints", "neither"]  # a loop, also one over a dataset, comes first
# "unlisted" stands for any prints of a call or a dataset that could not be read.
PrintRunner = Literal["call", "pipeline", "callback", "unlisted"]


class SavedTensor(Message):
    """Numbers are stored as they lie in memory, and anything else as a TensorProto."""

    kind: Literal["tensor"] = "tensor"
    dtype: str
    shape: list[int]
    data: Digest


class SavedGraph(Message):
    definition: Digest  # a GraphDef, less the values of its large constants
    constants: list[tuple[str, str, Digest]] = []  # their function, node and value


class SavedVariable(Message):
    kind: Literal["variable"] = "variable"
    name: str
    trainable: bool
    fixed_shape: bool
    value: SavedTensor


class SavedTable(Message):
    kind: Literal["table"] = "table"
    op: str  # the one that creates it
    keys: SavedTensor
    values: SavedTensor


class SavedDataset(Message):
    kind: Literal["dataset"] = "dataset"
    graph: SavedGraph


class SavedIterator(Message):
    kind: Literal["iterator"] = "iterator"
    graph: SavedGraph
    elements: list[tuple[str, list[int | None] | None]]  # the dtype and shape of each part
    position: SavedTensor | None  # None if it has to begin again


class StandIn(Message):
    """A resource whose state cannot reach the call's result. A new one takes its place."""

    kind: Literal["summary writer", "lock"]


SavedInput = Annotated[
    SavedTensor | SavedVariable | SavedTable | SavedDataset | SavedIterator | StandIn,
    Field(discriminator="kind"),
]


class SavedFunction(Message):
    kind: Literal["function"] = "function"
    name: str  # in the graph's library
    values: list[SavedInput]
    inputs: list[int]  # for each argument, its place in `values`


class SetupRun(Message):
    """One `Session.run` that puts state in place."""

    ops: list[str]
    feeds: dict[str, SavedTensor]
    once: bool = False  # no call can change what it sets up
    log_folder: str | None = None  # a placeholder for the folder that a summary writer is to use


class SavedSession(Message):
    kind: Literal["session"] = "session"
    fetches: list[str]
    feeds: dict[str, SavedTensor]
    steps: list[SetupRun]
    reads: dict[str, str]  # the tensor that gives each variable's value
    trainable: list[BuiltVariable]
    config: Digest  # a ConfigProto


class SavedLines(Message):
    sources: list[Source]
    nodes: dict[str, dict[str, int]]  # by function and node: a place in `sources`
    asks_for_xla: Source | None
    excerpts: list[Excerpt]
    defined_at: Source | None = None


class ArraySample(Message):
    """Enough of an array to tell whether another is the same, or nearly."""

    digest: str
    sample: list[float] | None  # None unless it holds finite floating-point numbers
    epsilon: float = 0.0


class SavedCall(Message):
    """One call, with all that it takes to make it again."""

    graph: SavedGraph
    form: Annotated[SavedFunction | SavedSession, Field(discriminator="kind")]
    lines: SavedLines
    python: Digest | None  # a pickle of its callbacks, and of Python's random generators
    op_modules: list[str]  # imported packages that may define its ops
    optimiser: dict[str, Any] = {}  # as tf.config.optimizer has them
    structure: Any = None  # of what it returns, with 0 for each tensor
    outcome: list[ArraySample] = []  # what it returned, then the variables as it left them


class Surroundings(Message):
    """What the program had done to its process and to the disk, by the time of a call."""

    directory: str  # the working directory
    import_paths: list[str] = []  # the user's own, for a callback that imports as it runs
    files: FileChanges = FileChanges()  # those that the call needs, each by its digest
    moved: dict[str, str] = {}  # files of the user's own, each with the path that it really has
    # Of the environment, only the switches of TensorFlow and its maths libraries are stored.
    switches_at_import: dict[str, str] = {}
    switches: dict[str, str] = {}
    withheld: list[str] = []  # the names of other variables, if the call's Python mentions them
    op_determinism: bool = False
    auto_jit: bool = False


class Retraced(Message):
    """A call as a rewrite makes it. Only the recordings that `tune` makes for itself have any."""

    rewrite: Rewrite
    saved: Digest | None = None  # of a SavedCall
    error: str | None = None


class RecordedCall(Message):
    """A `tf.function` or a `Session.run` with a loop, and all the times that it was called."""

    name: str
    source: Source | None  # the line that made the call
    count: int
    seconds: float  # of all its calls
    loops: list[BuiltLoop]
    mode: Literal["function", "session", "eager"]
    typical_s: float | None = None  # of the calls after the first, which also builds
    threads: int | None = None  # None where the program left them to TensorFlow
    intra_threads: int | None = None
    device: str = "CPU"
    saved: Digest | None = None  # of a SavedCall
    unsaved: str | None = None  # the cause and the fix, if it could not be saved
    notes: list[Note] = []
    ordinal: int | None = None  # how many other graph calls the program had made before its first
    retraced: list[Retraced] = []
    surroundings: Surroundings
    holds: CallContent = "loop"


class RecordedPrint(Message):
    source: Source | None
    run_by: PrintRunner
    call: str | None = None  # the recorded call whose own print it is, if there is one
    ops: int = 1  # that its line made


class SavedPipeline(Message):
    """An input pipeline at its start: a Dataset, or the tensors that a Session took from it."""

    graph: SavedGraph
    lines: SavedLines
    python: Digest | None  # as for a call
    op_modules: list[str]
    dtypes: list[str] = []  # of a Dataset's elements
    calls: list[list[str]] = []  # the tensors that each of a Session's runs fetches
    fetched_at: list[Source | None] = []  # the lines of those runs, if there are several
    runners: list[Digest] = []  # QueueRunnerDefs
    steps: list[SetupRun] = []
    splits: list[tuple[Digest, Split]] = []  # those that it answers for, after their saved origins
    prediction: Prediction | None = None
    unseeded: list[Generator] = []  # its data or its callbacks may hold what these gave


class RecordedPipeline(Message):
    name: str
    source: Source | None  # the line of its last stage
    mode: Literal["session", "eager"]
    saved: Digest | None = None  # of a SavedPipeline; None if it was not asked for, or `unsaved`
    unsaved: str | None = None
    surroundings: Surroundings


class Recording(Message):
    format: int = FORMAT
    data_format: int = FORMAT  # of the files in DATA_FOLDER, which are converted as each is read
    program: str
    directory: str  # the working directory, where relative paths to data files start
    tensorflow: str | None = None  # None if it was never imported
    ended: Ending = "cut"  # until the program has ended, which a crash leaves unsaid
    error: str | None = None
    complaint: str | None = None  # about its arguments
    lacks_module: bool = False  # the error is a failed import, in none of the user's own lines
    seconds: float = 0.0
    graph_calls: int = 0  # with loops or without
    built_loop: Source | None = None  # a graph loop, whether or not a call ran it
    notes: list[Note] = []
    calls: list[RecordedCall] = []
    pipelines: list[RecordedPipeline] = []  # they are numbered on from the calls
    # Calls without a loop, for their time by line. They are numbered on from the pipelines.
    loopless: list[RecordedCall] = []
    prints: list[RecordedPrint] | None = None  # None in a recording of an earlier release
    program_file: str = ""
    signature: str | None = None  # the one that was called, of a SavedModel
    files: list[str] = []  # the user's, in which the calls and their loops are written
    for_account: bool = False  # as its Recorder had it
    wrote: bool = False  # the program changed or removed some file, in private
    in_place: bool = False  # it may have been stopped early on the user's real files

    @property
    def was_stopped(self) -> bool:
        """Whether the program would have gone on."""
        return self.ended in ("stopped", "interrupted", "cut")

    def at(self, number: int) -> RecordedCall | RecordedPipeline:
        parts: list[RecordedCall | RecordedPipeline] = [*self.calls, *self.pipelines]
        return [*parts, *self.loopless][number]


class ScriptRequest(Message):
    """What the process that runs a script is told."""

    program: str
    script: str | None
    module: str | None
    args: list[str]
    out: str
    private: str = ""  # as for a RecordJob
    to_end: bool
    terms: Terms
    retracing: Retracing | None = None
    pipelines: KeptPipelines = "none"
    for_account: bool = False  # as a Recorder has it
    every_graph: bool = False  # the same
    is_rerun: bool = False  # nothing is recorded, and `out` holds a Rerun that says what to do
    hash_seed: int = 0  # of a rerun
    scratch: str = ""  # a folder that is removed once the script has ended


class ScriptLaunch(Message):
    """What the worker server is sent to run a script in a fork of itself."""

    request: ScriptRequest
    root: str  # the script's working directory
    folder: str  # for what it prints


@dataclass(frozen=True)
class CallSummary:
    """What a run and an answer keep of a recorded call. It holds none of the user's data."""

    name: str
    """Its name, for `--call`."""
    source: Source | None
    """The line that made the call."""
    mode: Literal["function", "session", "eager"]
    """Whether it is a tf.function, a Session.run or eager code."""
    count: int
    """How often the program made it."""
    typical_s: float | None
    """The seconds that it typically took there, leaving out the first call."""
    threads: int | None
    """The program's inter-op threads; null if it left them to TensorFlow."""
    intra_threads: int | None
    """The program's intra-op threads; null if it left them to TensorFlow."""
    device: str
    """Where it ran. It is measured on the CPU in any case."""
    reproduced: Reproduced | None
    """How its results and variables in a new process compare with the program's own; null if it is
    eager."""
    others: tuple[str, ...]
    """The names of the program's other calls with loops."""
    number: int
    """Its place in the recording."""
    pipelines: tuple[str, ...] = ()
    """The names of the program's other input pipelines."""
    is_pipeline: bool = False
    """Whether it is itself an input pipeline."""


@dataclass(frozen=True)
class ChosenCall(CallSummary):
    """The call that is measured, as a run stores it."""

    notes: tuple[Note, ...] = ()
    has_loop: bool = True  # False where the account of the whole run gives the answer
    loopless_name: str | None = None  # in `Recording.loopless`, if the call is saved there
    widest: int = 1  # without a loop: the highest parallel_iterations of the program's others

    @property
    def is_saved(self) -> bool:
        return self.has_loop or bool(self.loopless_name)

    @property
    def recorded_as(self) -> str:
        return self.loopless_name or self.name


@dataclass(frozen=True)
class DescribedCall(CallSummary):
    """The same call in an answer. `targets.words.described` makes it."""

    notes: tuple[str, ...] = ()
    """Remarks on the recording."""


class Aside(ReservedMessage):
    """What a recorder tells loopbench in private."""

    file = "aside.json"
    environments: dict[str, dict[str, str | None]] = {}  # all that was set, by call or pipeline
    errno: int | None = None  # if the recording could not be written


def is_recording(folder: Path) -> bool:
    return (folder / RECORDING_FILE).is_file()


def read_recording(folder: Path) -> Recording:
    content = (folder / RECORDING_FILE).read_bytes()
    try:
        stored = json.loads(content)
        if stored["format"] > FORMAT:
            raise InputError(
                f"{folder} has format {stored['format']}, which is newer than this loopbench "
                f"reads ({FORMAT}). Upgrade loopbench to open it."
            )
        data = migrations.recording(stored, folder / DATA_FOLDER)
    except (ValueError, LookupError, TypeError, RecursionError):
        raise damaged(folder, f"{RECORDING_FILE} is not the JSON that loopbench wrote") from None
    return _validated(Recording, data, folder)


def write_recording(folder: Path, recording: Recording) -> None:
    write_json(folder / RECORDING_FILE, recording.model_dump(mode="json"))


def parsed(model: type[M], content: bytes, folder: Path) -> M:
    """Takes a file of the recording's `data/` folder."""
    return _validated(model, json.loads(content), folder)


def _validated(model: type[M], data: Any, folder: Path) -> M:
    try:
        return model.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(folder, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def damaged(folder: Path, what: str) -> InputError:
    return InputError(
        f"The recording {folder.name} is damaged: {what}. Restore it from a copy, or make it "
        "again with `loopbench record`."
    )
