"""The files of a run and its jobs, the marks on a job's stderr, and how a file is written.

In a job's name, a block is a group of settings that differ only in parallel_iterations:

    <block>-size              the first call's time, its loops' lengths, and slices of its profile
    <block>-survey            the executed graph, its loops and source, and a trace at 1
    <block>-p<value>-<part>   results, prints, peak memory and a trace
    <block>-p<value>-trace    for a long loop, the trace of a shortened copy
    <block>-timing-<number>   the time of each timed call, and the load from other processes
    <block>-drain             a pipeline's stages, and what it and its changed copies delivered

`explain` also has timing jobs named `threads<N>`, `recommended` and `written`. `tune` has
`written-trial` and `option<N>-trial` for results and memory, and `search<round>` and
`confirm<round>` for times.
"""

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
