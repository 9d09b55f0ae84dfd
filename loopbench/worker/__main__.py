"""The worker server: imports TensorFlow once, then forks a process for each job it is sent.

It reads one JSON request a line on stdin and answers on stdout. It runs no op itself, because
children forked after an op hang. With `--once` it runs a single job in its own process instead.
"""

import contextlib
import ctypes
import gc
import json
import os
import queue
import signal
import sys
import threading
import time
import warnings
from pathlib import Path
from typing import Any

_PR_SET_PDEATHSIG = 1


class ForkServer:
    def __init__(self, once: bool) -> None:
        self.once = once
        self.child: int | None = None
        self.requests: queue.SimpleQueue[dict[str, str]] = queue.SimpleQueue()
        self.inbox, self.outbox = os.dup(0), os.dup(1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)

    def listen(self) -> None:
        """The pipe closes however the parent ends, SIGKILL included; then nothing may go on."""
        for line in os.fdopen(self.inbox, "rb"):
            self.requests.put(json.loads(line))
        self.end_child()
        if hasattr(os, "killpg") and os.getpgrp() == os.getpid():
            os.killpg(0, signal.SIGKILL)  # with what a job in this process started
        os._exit(1)

    def end_child(self) -> None:
        if self.child:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.child, signal.SIGKILL)

    def say(self, **message: Any) -> None:
        os.write(self.outbox, json.dumps(message).encode() + b"\n")

    def serve(self) -> None:
        threading.Thread(target=self.listen, daemon=True).start()
        start = time.monotonic()
        from loopbench.worker.attempt import run_job

        import_s = time.monotonic() - start
        gc.freeze()  # a child's collector would otherwise copy every page of TensorFlow's objects
        warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)
        while True:
            request = self.requests.get()
            folder, root = Path(request["folder"]), Path(request["root"])
            if self.once:
                self.say(pid=os.getpid(), import_s=import_s)
                run_job(folder, root)
            server = os.getpid()
            if (child := os.fork()) == 0:
                self.detach(server)
                run_job(folder, root)
            self.child = child
            self.say(pid=child, import_s=import_s)
            _, status = os.waitpid(child, 0)
            self.end_child()  # what the program itself started
            self.child = None
            self.say(exit_code=os.waitstatus_to_exitcode(status))

    def detach(self, server: int) -> None:
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != server:
            os._exit(1)
        os.close(self.inbox)
        os.close(self.outbox)
        with contextlib.suppress(OSError):  # when memory runs out, the job goes first
            Path("/proc/self/oom_score_adj").write_text("1000")


if __name__ == "__main__":
    ForkServer(once="--once" in sys.argv).serve()
