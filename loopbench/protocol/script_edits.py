"""The edits for costs outside a graph. Only a run of the script can show what they do."""

from typing import Annotated, Literal

from pydantic import Field

from loopbench.protocol.evidence import Message
from loopbench.protocol.loop_graph import Source

PipelineLever = Literal["num_parallel_calls", "cache", "prefetch"]
ScriptLever = Literal[
    "tf_function", "tensor_argument", "input_signature", "tf_range", "on_batch", PipelineLever
]


class Wrapped(Message):
    """Makes a tf.function of eager code."""

    lever: Literal["tf_function"] = "tf_function"
    source: Source  # of the `def`, the call or the loop's header
    what: Literal["function", "call", "loop"]
    name: str = ""  # of the function that is defined or called there
    line: int = 0  # one in the loop's body that must be wrapped
    any_shape: bool = False
    dtype: str | None = None  # in which a Python loop's counter is passed


class TensorArguments(Message):
    lever: Literal["tensor_argument"] = "tensor_argument"
    source: Source  # of the call
    name: str  # under which the function is called
    arguments: tuple[tuple[str, int], ...]  # each with its name and its position
    dtype: str | None = None


class Signature(Message):
    lever: Literal["input_signature"] = "input_signature"
    source: Source  # of the `def`
    name: str
    # The dtype and the shape of each argument. Without them, TensorFlow relaxes the shapes itself.
    specs: tuple[tuple[str, tuple[int | None, ...]], ...] = ()


class GraphRange(Message):
    lever: Literal["tf_range"] = "tf_range"
    source: Source  # of the loop's header


class OnBatch(Message):
    lever: Literal["on_batch"] = "on_batch"
    source: Source
    name: str  # fit, evaluate or predict


class PipelineEdit(Message):
    lever: PipelineLever
    source: Source
    name: str  # of the stage's method
    calls: int | None = None  # at once; None leaves it to tf.data


ScriptEdit = Annotated[
    Wrapped | TensorArguments | Signature | GraphRange | OnBatch | PipelineEdit,
    Field(discriminator="lever"),
]
ON_BATCH = {"predict": "predict_on_batch", "evaluate": "test_on_batch", "fit": "train_on_batch"}
