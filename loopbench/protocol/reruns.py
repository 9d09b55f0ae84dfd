"""A rerun is a contained run of a script, whose journal is compared with another's."""

from loopbench.protocol.evidence import BuiltLoop, Message
from loopbench.protocol.free_runs import FreeNotes
from loopbench.protocol.hazards import Hazard
from loopbench.protocol.loop_graph import Source
from loopbench.protocol.notes import Ending

# In the rerun's folder, beside its journal
RERUN_FILE = "rerun.json"
RERAN_FILE = "reran.json"
FEW_CALLS = 2  # a script that makes no more has no steps to time, so its last call is repeated


class WatchedCode(Message):
    """Python that counts as one call, so that eager code lines up with the graph made of it."""

    calls: tuple[str, ...] = ()  # of any function or method with one of these names
    loops: tuple[tuple[str, tuple[str, ...]], ...] = ()  # a header, and the names that hold results

    def joined(self, other: "WatchedCode") -> "WatchedCode":
        return WatchedCode(calls=self.calls + other.calls, loops=self.loops + other.loops)


class Stretch(Message):
    """What the first rerun did, for the later ones to do the same."""

    calls: int | None  # after which it was stopped; None if it came to its end
    first_step: int | None  # the number of the first call by which steps are counted
    points: list[int]  # the numbers of calls after which it noted the variables
    late_points: list[int] = []  # those of them that it noted only as the next call began


class Rerun(Message):
    seed: int | None  # None for a free run, which takes its chances as it would under `python`
    hash_seed: int = 0  # unless the user has set one
    texts: dict[str, str] = {}  # by path: what runs in place of a file
    watched: WatchedCode = WatchedCode()
    files: list[str] = []  # in which code is watched
    focus: Source | None = None  # the line of the call that the edits are meant for
    stretch: Stretch | None = None
    most_s: float | None = None  # from the end of the first step
    most_idle_s: float | None = None  # of a free run's eager ops, with no call among them
    most_bytes: int | None = None  # of memory
    timed_only: bool = False  # no results are kept, which disturbs its steps least
    nudged: bool = False  # its numbers are changed in their last digits, to see how that grows


class Reran(Message):
    """What a rerun reports, besides its journal."""

    ended: Ending
    error: str | None = None
    error_class: str | None = None
    first_step: int | None = None  # as a Stretch has it; None if it made no call
    warm_s: float | None = None  # of the repeated call, if it made only FEW_CALLS
    own_s: float = 0.0  # that loopbench took between its steps
    peak_bytes: int = 0
    out_of_memory: bool = False
    was_refused: bool = False  # something, such as a connection, and went on without it
    was_idle: bool = False  # it was stopped between calls, so at no point that another run has
    free: FreeNotes = FreeNotes()
    # Of the graphs that its steps ran
    hazards: list[Hazard] = []
    loops: list[BuiltLoop] = []
    defined_at: Source | None = None
