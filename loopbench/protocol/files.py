"""The files of a run and its jobs, and the marks that a worker leaves on stderr."""

import json
import os
from pathlib import Path
from typing import Any

RUN_FORMAT = 3  # `migrations` converts the earlier ones

# Beside the jobs
CHECK_FILE = "check.json"
WIDE_CHECK_FILE = "check-wide.json"
OPTIONS_FILE = "options.json"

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


def write_json(path: Path, data: Any) -> None:
    """Writes whole or not at all, so that a kill or a full disk leaves no half file."""
    unfinished = path.with_name(path.name + ".part")
    try:
        unfinished.write_text(json.dumps(data, allow_nan=False), encoding="utf-8")
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)
