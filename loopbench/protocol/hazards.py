"""What in a program is known to go wrong under some edit, often without an error."""

from dataclasses import dataclass
from typing import Literal

from loopbench.protocol.loop_graph import Source

HazardKind = Literal[
    # Found in a graph
    "guard",  # an assertion or a check_numerics of the user's
    "library_guard",
    "index",  # is computed, and so may be out of range
    "growing_array",  # a TensorArray with dynamic_size
    "growing_tensor",  # a loop variable that a concat lengthens
    "sized_by_data",  # a slice or another tensor whose size is a value, and no shape
    "maybe_empty",  # the loop runs over rows that a mask has picked
    "loop_effect",  # a print or a change of state, in a loop
    "callback",
    "random_stream",
    "seeded_random",
    # Found in the source
    "uncompilable",  # an op in a branch that may be traced later
    "needs_value",  # Python reads a tensor
    "python_random",
    "python_effect",
    "changing_name",  # Python gives it another value between calls
    "caught",  # the program catches the errors of the call
    # Found in a journal, or a recording
    "unseen_calls",  # the program has calls that no rerun will make
    "new_sizes",  # a tensor that is `sized_by_data`, in such a program
    "new_shapes",
    "other_traces",
    "reordered",  # a stage of a pipeline gives another order in each epoch, or never ends
]


@dataclass(frozen=True)
class Hazard:
    kind: HazardKind
    source: Source | None
    name: str = ""  # of the op, the function or the variable
    loops: tuple[str, ...] = ()  # the lines of the graph loops around it
