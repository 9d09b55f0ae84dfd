"""The files of a run and its jobs, the marks on a job's stderr, and how a file is written."""

import json
import os
from pathlib import Path
from typing import Any

RUN_FORMAT = 3  # `migrations` converts the earlier ones

# Beside the jobs
CHECK_FILE = "check.json"
WIDE_CHECK_FILE = "check-wide.json"
OPTIONS_FILE = "options.json"
VERIFIED_FILE = "verified.json"

JOB_FILE = "job.json"
RESULT_FILE = "result.json"  # renamed into place last: a job with one is finished
REPLY_FILE = "reply.json"  # what the worker says, before its watcher adds how it ended
STDERR_FILE = "stderr.log"
STDOUT_FILE = "stdout.log"
EXECUTED_GRAPH_FILE = "executed.pb"
SCRATCH = "scratch"  # a folder for what a replayed call writes; it goes when the job ends
VALUES_FILE = "values.npz"  # the floating-point results of a forced order

CALL_START = b"#loopbench call\n"
CALL_END = b"#loopbench done\n"

UNFINISHED = ".????????.part"  # matches what a kill in the middle of `write_whole` leaves


def write_whole(path: Path, content: bytes | memoryview) -> None:
    """Writes all or nothing, so that a kill or a full disk leaves no half file.

    A link is itself replaced, and its target is left alone.
    """
    unfinished = path.with_name(f".{os.urandom(4).hex()}.part")
    try:
        with unfinished.open("xb") as file:
            file.write(content)
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def write_json(path: Path, data: Any) -> None:
    write_whole(path, json.dumps(data, allow_nan=False).encode())
