"""The text of a log file, whether it is compressed or not."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, Any, BinaryIO, cast

import webencodings
from xopen import xopen

from loopbench.errors import InputError, did_you_mean
from loopbench.logs import words
from loopbench.logs.capture.size import check_size
from loopbench.logs.record import MAX_LOG_BYTES

_CHUNK_BYTES = 2**20
_PIPED_IN_MEMORY = 2**25  # More of a pipe than this waits in a temporary file.


def read_text(path: str | os.PathLike[str]) -> str:
    """The text at `path`, or on standard input for `-`.

    It is read twice, and nothing is kept the first time. So a small archive of a huge log is
    refused before it takes any memory.
    """
    if path != "-" and Path(path).is_dir():
        raise InputError("this is a folder. Give one log file, or use `report` for a run.")
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            return _read_file(file) if file.seekable() else _read_pipe(file)
    except FileNotFoundError:
        near = did_you_mean(Path(path).name, (f.name for f in Path(path).parent.glob("*")))
        raise InputError(f"no such file.{near or ' Check the path.'}") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.") from None


def _read_file(file: BinaryIO) -> str:
    start = file.tell()
    if file.seek(0, os.SEEK_END) - start > MAX_LOG_BYTES:
        raise InputError(words.TOO_LARGE)
    file.seek(start)
    check_size(_text(file))
    file.seek(start)
    return "".join(_text(file))


def _read_pipe(pipe: BinaryIO) -> str:
    with SpooledTemporaryFile(_PIPED_IN_MEMORY) as copy:
        check_size(_text(io.BufferedReader(_Tee(pipe, copy), _CHUNK_BYTES)))
        copy.seek(0)
        return "".join(_text(cast(BinaryIO, copy)))


class _Tee(io.RawIOBase):
    """Reads a pipe, and keeps a copy of what it gave."""

    def __init__(self, pipe: BinaryIO, copy: IO[bytes]) -> None:
        self._pipe, self._copy = pipe, copy

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._pipe.read(len(buffer))
        if self._copy.tell() + len(data) > MAX_LOG_BYTES:
            raise InputError(words.TOO_LARGE)
        try:
            self._copy.write(data)
        except OSError as error:
            raise InputError(
                f"a long pipe needs a temporary file, which failed: {error.strerror}. "
                "Give the log as a file, or set TMPDIR."
            ) from None
        buffer[: len(data)] = data
        return len(data)


def _text(file: BinaryIO) -> Iterator[str]:
    # A string tensor may hold any bytes, so one bad byte must not cost the whole log.
    return webencodings.iter_decode(_decompressed(file), "utf-8", errors="replace")[0]


def _decompressed(file: BinaryIO) -> Iterator[bytes]:
    size = 0
    try:
        # With threads, xopen would start whichever decompressor it finds on the PATH.
        stream = xopen(file, "rb", threads=0)
        while size <= MAX_LOG_BYTES and (chunk := stream.read(_CHUNK_BYTES)):
            size += len(chunk)
            yield chunk
    except (MemoryError, InputError):
        raise
    except Exception as error:  # Each decompressor raises errors of its own classes.
        raise InputError(
            f"the file is cut off or damaged, or is not compressed as its name says ({error}). "
            "Copy or compress the log again, or rename it if it is plain text."
        ) from None
    if size > MAX_LOG_BYTES:
        raise InputError(words.TOO_LARGE)
