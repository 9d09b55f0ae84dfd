"""The text of a log file, whether it is compressed or not."""

import os
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import BinaryIO

import webencodings
from xopen import xopen

from loopbench.errors import InputError, did_you_mean
from loopbench.logs.record import MAX_LOG_BYTES

_CHUNK_BYTES = 2**20
_TOO_LARGE = (
    f"the log holds over {MAX_LOG_BYTES:,} bytes of text, the most that loopbench reads. Parse a "
    "part of it: head -n 1000000 LOG | loopbench parse - (decompress it first if it is compressed)"
)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text at `path`, or on standard input for `-`."""
    if path != "-" and Path(path).is_dir():
        raise InputError("this is a folder. Give one log file, or use `report` for a run.")
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            if path != "-" and os.path.getsize(path) > MAX_LOG_BYTES:
                raise InputError(_TOO_LARGE)
            data = _decompressed(file)
    except FileNotFoundError:
        near = did_you_mean(Path(path).name, (f.name for f in Path(path).parent.glob("*")))
        raise InputError(f"no such file.{near or ' Check the path.'}") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None
    # A string tensor may hold any bytes, so one bad byte must not cost the whole log.
    return webencodings.decode(data, "utf-8", errors="replace")[0]


def _decompressed(file: BinaryIO) -> bytearray:
    """Reads in chunks, so that a small archive of a huge log is refused at the limit."""
    data = bytearray()
    try:
        # With threads, xopen would start whichever decompressor it finds on the PATH.
        stream = xopen(file, "rb", threads=0)
        while len(data) <= MAX_LOG_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
            data += chunk
    except MemoryError:
        raise
    except Exception as error:  # Each decompressor raises errors of its own classes.
        raise InputError(
            f"the file is cut off or damaged, or is not compressed as its name says ({error}). "
            "Copy or compress the log again, or rename it if it is plain text."
        ) from None
    if len(data) > MAX_LOG_BYTES:
        raise InputError(_TOO_LARGE)
    return data
