"""A short message from a worker that must arrive even if the disk is full by then."""

import json
from pathlib import Path
from typing import ClassVar, Self

from loopbench.protocol.evidence import Message

_ROOM = 1 << 13


class ReservedMessage(Message):
    """The parent fills its file with blanks first, and the worker writes over them.

    If the worker writes nothing, the parent reads the defaults.
    """

    file: ClassVar[str]

    @classmethod
    def make_room(cls, folder: Path) -> None:
        (folder / cls.file).write_text("{}".ljust(_ROOM), encoding="ascii")

    def write(self, folder: Path) -> None:
        with (path := folder / self.file).open("r+", encoding="ascii") as room:
            room.write(json.dumps(self.model_dump()).ljust(path.stat().st_size))

    @classmethod
    def read(cls, folder: Path) -> Self:
        return cls.model_validate(json.loads((folder / cls.file).read_bytes()))
