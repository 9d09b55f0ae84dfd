"""The terms on which the user's code runs, and what it did under them."""

from typing import Annotated, Literal

from pydantic import Field

from loopbench.protocol.evidence import Message
from loopbench.protocol.reserved import ReservedMessage

MOST_COPIED_BYTES = 1 << 30  # of an existing file that a contained run changes


class Terms(Message):
    """What a run of the user's code may reach. By default nothing, as for every repeat."""

    real_files: bool = False
    network: bool = False  # a run that may download may also add to the libraries' caches


FOR_REAL = Terms(real_files=True, network=True)


class RefusedConnection(Message):
    kind: Literal["connection"] = "connection"
    address: str | None  # None if it was looking up a host's name
    line: str | None = None  # the user's, as in "train.py:12"


class RefusedWrite(Message):
    """A change to a file of which no private copy could be made."""

    kind: Literal["write"] = "write"
    path: str
    size: int
    errno: int


class NoProtection(Message):
    kind: Literal["machine"] = "machine"
    errno: int | None  # None where the system or the processor is not supported


Refusal = Annotated[RefusedConnection | RefusedWrite | NoProtection, Field(discriminator="kind")]


class Effects(ReservedMessage):
    """What a contained run did, and was refused. One that was killed from outside reports none."""

    file = "effects.json"
    wrote: bool = False  # it changed or removed some file, in private
    refusal: Refusal | None = None
    stopped: bool = False  # by the refusal; otherwise it was left to carry on
    delay_s: float = 0.0  # roughly how long its system calls were held up, once it had loaded


class FileChanges(Message):
    """How a run's view of the disk differs from the real one. All paths are absolute."""

    folders: list[str] = []
    files: dict[str, str] = {}  # for each, where its content is
    links: dict[str, str] = {}
    removed: list[str] = []

    @property
    def is_empty(self) -> bool:
        return not (self.folders or self.files or self.links or self.removed)
