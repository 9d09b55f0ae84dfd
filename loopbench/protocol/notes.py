"""What is worth telling of a recording and its chosen call. `targets.words` makes the sentences.

They are stored in recordings and in a run's manifest, and hold none of the user's data.
"""

from typing import Annotated, Literal

from pydantic import Field

from loopbench.protocol.evidence import Message, Reproduced
from loopbench.protocol.loop_graph import Source

Ending = Literal["finished", "stopped", "interrupted", "exited", "failed", "cut"]


# What a recorder notes


class MadeUpInput(Message):
    name: str
    dtype: str
    shape: tuple[int, ...]


class MadeUpInputs(Message):
    kind: Literal["made_up_inputs"] = "made_up_inputs"
    inputs: tuple[MadeUpInput, ...]


class CalledAsGraph(Message):
    """A Keras model would have run eagerly."""

    kind: Literal["called_as_graph"] = "called_as_graph"
    model: str


class TooManyCalls(Message):
    kind: Literal["too_many_calls"] = "too_many_calls"
    recorded: int
    with_loops: bool = True


class ManyTraces(Message):
    kind: Literal["many_traces"] = "many_traces"
    call: str
    traces: int


class IteratorRestarts(Message):
    """Its position could not be saved."""

    kind: Literal["iterator_restarts"] = "iterator_restarts"


class BatchKept(Message):
    """The call's input pipeline is replaced by the batch that it gave."""

    kind: Literal["batch_kept"] = "batch_kept"


# How the program ended


class WroteFiles(Message):
    kind: Literal["wrote_files"] = "wrote_files"
    program: str


class StoppedEarly(Message):
    """By loopbench, since it only repeated its calls."""

    kind: Literal["stopped_early"] = "stopped_early"
    program: str
    seconds: float
    in_place: bool


class Unfinished(Message):
    kind: Literal["unfinished"] = "unfinished"
    program: str
    ended: Ending
    error: str | None


# What was chosen, and how well it can be repeated


class NamedPlace(Message):
    """A call or an input pipeline."""

    name: str
    source: Source | None


class Repeated(Message):
    kind: Literal["repeated"] = "repeated"
    call: NamedPlace
    count: int  # of the program's own calls
    device: str
    reproduced: Reproduced | None
    unsteady: tuple[str, ...]  # the ops that need not give the same twice, each with its line


class UnlikeLaterCalls(Message):
    kind: Literal["unlike_later_calls"] = "unlike_later_calls"
    seconds: float
    later_s: float


class OtherDevice(Message):
    kind: Literal["other_device"] = "other_device"
    device: str


class OtherTensorFlow(Message):
    kind: Literal["other_tensorflow"] = "other_tensorflow"
    recorded: str | None
    here: str | None


class OtherCalls(Message):
    kind: Literal["other_calls"] = "other_calls"
    calls: tuple[NamedPlace, ...]
    asked: bool  # the chosen one was named by the user, or picked for another reason than time


class LoopsAside(Message):
    """The calls with loops, where the time goes elsewhere."""

    kind: Literal["loops_aside"] = "loops_aside"
    calls: tuple[NamedPlace, ...]


class EagerLoops(Message):
    kind: Literal["eager_loops"] = "eager_loops"
    sources: tuple[Source | None, ...]
    seconds: float


class PipelineChosen(Message):
    kind: Literal["pipeline_chosen"] = "pipeline_chosen"
    source: Source | None
    asked: bool


class OtherPipelines(Message):
    kind: Literal["other_pipelines"] = "other_pipelines"
    pipelines: tuple[NamedPlace, ...]


class UnsetVariables(Message):
    """The program set these in its environment, and a job now lacks them."""

    kind: Literal["unset_variables"] = "unset_variables"
    names: tuple[str, ...]


class EarlierNote(Message):
    """A note as an earlier release worded it. Only `migrations` makes one."""

    kind: Literal["earlier"] = "earlier"
    text: str


Note = Annotated[
    MadeUpInputs
    | CalledAsGraph
    | TooManyCalls
    | ManyTraces
    | IteratorRestarts
    | BatchKept
    | WroteFiles
    | StoppedEarly
    | Unfinished
    | Repeated
    | UnlikeLaterCalls
    | OtherDevice
    | OtherTensorFlow
    | OtherCalls
    | LoopsAside
    | EagerLoops
    | PipelineChosen
    | OtherPipelines
    | UnsetVariables
    | EarlierNote,
    Field(discriminator="kind"),
]
