"""The worker server: imports TensorFlow once, then forks a process for each job it is sent.

It reads one Launch a line on stdin and answers on stdout. It runs no op itself, because children
forked after an op hang. With `--once` it serves a single job, whose process does the import.
"""

import contextlib
import gc
import json
import os
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from pydantic import TypeAdapter

from loopbench.protocol.files import REPLY_FILE, STDERR_FILE, STDOUT_FILE
from loopbench.protocol.jobs import Launch, RecordJob
from loopbench.protocol.recording import ScriptLaunch
from loopbench.worker.containment import starting
from loopbench.worker.keeper import adopt_orphans, die_with, end_as, see_out
from loopbench.worker.recorder import script

_LAUNCH: TypeAdapter[Launch | ScriptLaunch] = TypeAdapter(Launch | ScriptLaunch)


class ForkServer:
    def __init__(self, once: bool) -> None:
        self.once, self.import_s = once, 0.0
        self.inbox, self.outbox = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def say(self, **message: Any) -> None:
        os.write(self.outbox, json.dumps(message).encode() + b"\n")

    def import_tensorflow(self) -> None:
        start = time.monotonic()
        from loopbench.worker.attempt import run_job

        self.run_job: Callable[[Launch], NoReturn] = run_job
        self.import_s = time.monotonic() - start
        gc.freeze()  # a child's collector would otherwise copy every page of TensorFlow's objects

    def serve(self) -> None:
        if not self.once:
            self.import_tensorflow()
        warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
        for line in self.inbox:
            launch = _LAUNCH.validate_python(json.loads(line))
            exit_code = self.run(launch) if isinstance(launch, Launch) else self.run_script(launch)
            if self.once:
                end_as(exit_code)
            self.say(exit_code=exit_code)

    def run(self, launch: Launch) -> int:
        conditions = starting.RunConditions(
            launch.terms,
            Path(launch.scratch),
            Path(launch.root),
            launch.files,
            is_recorded=isinstance(launch.request.job, RecordJob),
            is_measuring=Path(launch.folder, REPLY_FILE).exists,  # written once the program loads
        )
        try:
            child = starting.fork(conditions)
        except starting.CannotContain:
            self.say(pid=None, import_s=self.import_s)
            return 1
        return child.wait() if child else self.become_job(launch)

    def run_script(self, launch: ScriptLaunch) -> int:
        adopt_orphans()
        server = os.getpid()
        if pid := os.fork():
            return see_out(pid)
        die_with(server)
        self.leave_server()
        os.chdir(launch.root)
        for descriptor, name in ((1, STDOUT_FILE), (2, STDERR_FILE)):
            os.dup2(os.open(Path(launch.folder, name), os.O_WRONLY | os.O_CREAT), descriptor)
        script.start(launch.request)
        sys.exit()  # Python then waits for the script's threads, and runs its exit handlers

    def become_job(self, launch: Launch) -> NoReturn:
        if self.once:
            self.import_tensorflow()
        self.leave_server()
        self.run_job(launch)

    def leave_server(self) -> None:
        self.say(pid=os.getpid(), import_s=self.import_s)
        self.inbox.close()
        os.close(self.outbox)
        with contextlib.suppress(OSError):
            os.setsid()
            # When memory runs out, the job goes first.
            Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    ForkServer(once="--once" in sys.argv).serve()
