"""The worker server: imports TensorFlow once, then forks a process for each job it is sent.

It reads one JSON request a line on stdin and answers on stdout. It runs no op itself, because
children forked after an op hang. With `--once` it runs a single job in its own process instead.
"""

import contextlib
import gc
import json
import os
import sys
import time
import warnings
from pathlib import Path
from typing import Any

from loopbench.worker.keeper import adopt_orphans, die_with, see_out


class ForkServer:
    def __init__(self, once: bool) -> None:
        self.once = once
        self.inbox, self.outbox = os.fdopen(os.dup(0), "rb"), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def say(self, **message: Any) -> None:
        os.write(self.outbox, json.dumps(message).encode() + b"\n")

    def serve(self) -> None:
        start = time.monotonic()
        from loopbench.worker.attempt import run_job

        import_s = time.monotonic() - start
        gc.freeze()  # a child's collector would otherwise copy every page of TensorFlow's objects
        warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
        for line in self.inbox:
            folders = {name: Path(path) for name, path in json.loads(line).items()}
            if self.once:
                self.say(pid=os.getpid(), import_s=import_s)
                run_job(**folders)
            server = os.getpid()
            adopt_orphans()  # what a job leaves running would disturb the timing of the next
            if (child := os.fork()) == 0:
                self.detach(server)
                run_job(**folders)
            self.say(pid=child, import_s=import_s)
            self.say(exit_code=see_out(child))

    def detach(self, server: int) -> None:
        os.setsid()
        die_with(server)
        self.inbox.close()
        os.close(self.outbox)
        with contextlib.suppress(OSError):  # when memory runs out, the job goes first
            Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    ForkServer(once="--once" in sys.argv).serve()
