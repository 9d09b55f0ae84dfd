"""What `tune` can change about a program, and how near a result must stay."""

from typing import Literal, Self, get_args

from loopbench.protocol.evidence import Message
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.script_edits import ScriptEdit, ScriptLever

Lever = Literal["parallel_iterations", "threads", "intra_threads", "xla", "vectorize", ScriptLever]
LEVERS: tuple[Lever, ...] = get_args(Lever)


class Rewrite(Message):
    """A change to the graph itself, for which the program's Python is traced again."""

    vectorized: tuple[Source, ...] = ()  # the lines whose loops become one batch
    compiled: tuple[Source, ...] = ()  # the lines whose loops XLA compiles by themselves
    jit_compile: bool | None = None  # of the whole call; an eager function gets a tf.function

    @property
    def lines(self) -> tuple[Source, ...]:
        """The lines that it edits."""
        return self.vectorized + self.compiled


class Retracing(Message):
    """What a recorder saves for `tune`. A tf.function is traced again on the spot, for every
    rewrite that fits it. A function that uses a Session is called again for each `rewrite`."""

    scope: str = ""
    levers: tuple[Lever, ...] = ("xla", "vectorize")
    rewrite: Rewrite | None = None
    ordinal: int | None = None  # the one call to save in that run


class Levers(Message):
    """One way to run a program. What is left out stays as written."""

    parallel_iterations: dict[str, int] = {}  # by the names that the loops have as written
    threads: int | None = None
    intra_threads: int | None = None
    rewrite: Rewrite = Rewrite()
    edits: tuple[ScriptEdit, ...] = ()

    @property
    def names(self) -> list[Lever]:
        used: dict[Lever, object] = {
            **{edit.lever: True for edit in self.edits},
            "vectorize": self.rewrite.vectorized,
            "xla": self.rewrite.compiled or self.rewrite.jit_compile is not None,
            "parallel_iterations": self.parallel_iterations,
            "threads": self.threads,
            "intra_threads": self.intra_threads,
        }
        return [name for name, value in used.items() if value]

    def with_edits(self, *edits: ScriptEdit) -> Self:
        return self.model_copy(update={"edits": (*self.edits, *edits)})

    def joined(self, other: "Levers") -> Self:
        """Where both set a lever, this one's value holds."""
        unset = Levers()
        taken = {key: value for key, value in other if getattr(self, key) == getattr(unset, key)}
        return self.model_copy(update=taken)


class Paste(Message):
    where: str
    """Where the lines go, such as "After your imports"."""
    lines: str
    """The code to paste."""


class Change(Message):
    """The edit that gives a program some levers. What no diff could hold is there to paste."""

    diff: str = ""
    folder: str | None = None  # the name of the one that its paths start in, if not where tune ran
    paste: tuple[Paste, ...] = ()
    imports_loopbench: bool = False

    def __str__(self) -> str:
        pasted = (f"# {paste.where}:\n{paste.lines}\n" for paste in self.paste)
        return self.diff + "".join(pasted)


def edit_size(levers: Levers, change: Change | None) -> int:
    """Making a program depend on loopbench counts for more than any two other changes."""
    return len(levers.names) + 3 * bool(change and change.imports_loopbench)


class Tolerance(Message):
    """None picks a figure for each array: by its dtype, and by the size of its elements."""

    rtol: float | None = None
    atol: float | None = None


class Asked(Message):
    """What `tune` was told. A run is resumed only with the same."""

    levers: tuple[Lever, ...] = LEVERS
    tolerance: Tolerance = Tolerance()
    any_random: bool = False  # an option that gives other random numbers may be the best
