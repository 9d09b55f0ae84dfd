"""Notes the files that a free run left, without what differs in any two runs.

It is done from outside once the script has ended, since only then is every file closed. This file
does not import TensorFlow.
"""

import gzip
import hashlib
import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import IO

from loopbench.protocol.files import write_whole
from loopbench.protocol.free_runs import WrittenFile
from loopbench.protocol.reruns import RERAN_FILE, RERUN_FILE, Reran, Rerun
from loopbench.worker.containment.layer_folder import LayerFolder
from loopbench.worker.recorder.rerun.printed import without_times

# What TensorFlow and Keras write beside the weights holds times, addresses, or a graph whose
# entries come in any order.
_BOOKKEEPING = re.compile(
    r"checkpoint|(saved_model|fingerprint|keras_metadata)\.pb|graph\.pbtxt|.*\.meta|.*tfevents.*"
)
_KERAS_BOOKKEEPING = ("config.json", "metadata.json")
_LONGEST_TEXT = 1 << 20  # that is searched for times
_CHUNK = 1 << 20


def note_written_files(folder: Path, layer: LayerFolder) -> None:
    """Adds them to what the rerun in this folder has reported."""
    is_free = Rerun.model_validate_json((folder / RERUN_FILE).read_bytes()).seed is None
    if not (is_free and (folder / RERAN_FILE).is_file()):
        return
    reran = Reran.model_validate_json((folder / RERAN_FILE).read_bytes())
    if reran.ended == "stopped":  # its files break off wherever their buffers were full
        return
    # A file that was only moved lies outside the layer, and is as it was.
    written = [
        WrittenFile(name=_shown(path), digest=_digest(content))
        for path, content in sorted(layer.changes().files.items())
        if content.startswith(layer.files) and not _BOOKKEEPING.fullmatch(os.path.basename(path))
    ]
    reran = reran.model_copy(update={"free": reran.free.model_copy(update={"written": written})})
    write_whole(folder / RERAN_FILE, reran.model_dump_json().encode())


def _shown(path: str) -> str:
    name = Path(path).relative_to(Path.cwd()) if Path(path).is_relative_to(Path.cwd()) else path
    return str(name).encode(errors="replace").decode()


def _digest(path: str) -> str:
    """An archive counts by what it holds, since it also records when it was made."""
    try:
        if path.endswith(".gz"):
            with gzip.open(path) as unpacked:
                return _digest_of(unpacked)
        if zipfile.is_zipfile(path):
            return _digest_of_members(path)
    except (OSError, EOFError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error):
        pass  # it only looks like one
    try:
        with open(path, "rb") as file:
            return _digest_of(file)
    except OSError:  # the script has made it unreadable
        return ""


def _digest_of_members(path: str) -> str:
    left_out, digests = _KERAS_BOOKKEEPING if path.endswith(".keras") else (), []
    with zipfile.ZipFile(path) as archive:
        for name in sorted(set(archive.namelist()).difference(left_out)):
            with archive.open(name) as member:
                digests.append(_digest_of(member))
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]


def _digest_of(file: IO[bytes] | gzip.GzipFile) -> str:
    start = file.read(_LONGEST_TEXT + 1)
    if len(start) <= _LONGEST_TEXT and b"\0" not in start:
        start = without_times(start.decode(errors="surrogateescape")).encode(
            errors="surrogateescape"
        )
    digest = hashlib.sha256(start)
    while chunk := file.read(_CHUNK):
        digest.update(chunk)
    return digest.hexdigest()[:16]
