"""All that crosses the process boundary: a job going in, and the files that come back."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Mode = Literal["session", "function", "eager"]
Status = Literal["ok", "failed", "crashed", "timed_out"]
Kind = Literal["survey", "observe", "timing", "drain", "force"]

JOB_FILE = "job.json"
RESULT_FILE = "result.json"  # renamed into place last: a job with one is finished
REPLY_FILE = "reply.json"  # what the worker says, before its watcher adds how it ended
STDERR_FILE = "stderr.log"
STDOUT_FILE = "stdout.log"
EXECUTED_GRAPH_FILE = "executed.pb"
VALUES_FILE = "values.npz"  # the floating-point results of a forced order
CALL_START = b"#loopbench call\n"
CALL_END = b"#loopbench done\n"
CONTROL = "control"  # the timing arm that is a second copy of the baseline


@dataclass(frozen=True)
class Job:
    """One worker process's share of an experiment. It holds no absolute path."""

    name: str
    kind: Kind
    program: str  # "file.py:function", relative to the folder it is run from, or "module:function"
    mode: Mode | None
    params: dict[str, Any]
    threads: int
    seed: int
    timeout: float
    scope: str = ""
    options: dict[str, Any] = field(default_factory=dict)


def write_json(path: Path, data: Any) -> None:
    """Writes whole or not at all, so that a kill or a full disk leaves no half file."""
    unfinished = path.with_name(path.name + ".part")
    unfinished.write_text(json.dumps(data, allow_nan=False), encoding="utf-8")
    os.replace(unfinished, path)
