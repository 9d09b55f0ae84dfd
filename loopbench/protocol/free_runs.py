"""What a rerun with no seed of loopbench's notes besides its journal: where chance got in, and
what the script printed and wrote. Each `after` is the number of calls made by then."""

from typing import Literal

from loopbench.protocol.evidence import Message
from loopbench.protocol.loop_graph import Source

# Those that end in "_own" are objects that the script makes. The others are global.
Generator = Literal[
    "python", "python_own", "numpy", "numpy_own", "tensorflow", "tensorflow_own", "keras"
]


class Draw(Message):
    """The first use of a global generator that has no seed, or the making of one without."""

    generator: Generator
    source: Source | None
    after: int
    in_graph: bool = False  # a TF1 graph, which has a seed of its own
    is_repeated: bool = False  # its line makes several, so a fixed seed would make them all alike
    unseeded_at: Source | None = None  # the line that gave it None for a seed


class Seeding(Message):
    generator: Generator
    source: Source
    after: int
    digest: str  # of the seed
    is_repeated: bool = False


class Printed(Message):
    """A line of text from one of the script's own prints."""

    source: Source
    after: int
    text: str
    digest: str  # of the text without its times
    count: int = 1  # the last that is kept of one place stands for all the later ones too


class WrittenFile(Message):
    name: str
    digest: str  # of its content without times


class EagerOp(Message):
    """The first of its type, if its result may depend on its threads."""

    op: str
    source: Source | None
    after: int


class FreeNotes(Message):
    draws: list[Draw] = []
    seedings: list[Seeding] = []
    printed: list[Printed] = []
    written: list[WrittenFile] = []  # empty if the script was stopped, or wrote for real
    eager_ops: list[EagerOp] = []
    read_ahead: list[Source | None] = []  # where a dataset reads a variable that changes
    hides_prints: bool = False  # it put a stream of its own in the place of sys.stdout
    has_threads: bool = False  # a second Python thread made calls, which the journal lacks
