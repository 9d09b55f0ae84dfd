"""The parent's end of a worker server, which one Python process keeps for all its commands."""

import atexit
import contextlib
import json
import os
import queue
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from typing import Any

from loopbench.errors import InternalError
from loopbench.execution import machine
from loopbench.execution.leftovers import KeptProcess
from loopbench.protocol.jobs import Launch
from loopbench.protocol.recording import ScriptLaunch

LISTENER = "loopbench server listener"  # a thread that holds nothing which a forked child needs
_idle: queue.SimpleQueue["Server"] = queue.SimpleQueue()


def _inherited() -> tuple[Any, ...]:
    """What a server inherits when it starts. pytest changes one variable for every test."""
    return os.getpid(), machine.cores(), dict(os.environ, PYTEST_CURRENT_TEST="")


@atexit.register
def close_idle() -> None:
    with contextlib.suppress(queue.Empty):
        while True:
            _idle.get_nowait().close()


def forks() -> bool:
    return sys.platform == "linux" and os.environ.get("LOOPBENCH_FRESH_PROCESSES") != "1"


class Server:
    """Starts importing TensorFlow at once, so that the parent can do its own set-up meanwhile."""

    def __init__(self, switches: Mapping[str, str] | None = None) -> None:
        """`switches` are environment variables that a program set before importing TensorFlow."""
        self.once = not forks()
        self.import_s = 0.0  # of TensorFlow; known once a job has started
        self._started_in, self._has_job = _inherited(), False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (open until close())
        self._process = KeptProcess(
            "loopbench.worker",
            ["--once"] if self.once else [],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ
            | dict(switches or {})
            | {
                "TF_CPP_MIN_LOG_LEVEL": "2",
                "CUDA_VISIBLE_DEVICES": "-1",
                "PYTHONDONTWRITEBYTECODE": "1",
                "PYTHONIOENCODING": "utf-8",
            },
        )
        self._messages: queue.SimpleQueue[dict[str, Any]] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name=LISTENER, daemon=True).start()

    @staticmethod
    def take() -> "Server":
        """The server that an earlier command left, unless the environment has changed since."""
        with contextlib.suppress(queue.Empty):
            if (server := _idle.get_nowait())._started_in == _inherited() and server.alive:
                return server
            server.close()
        return Server()

    def give_back(self) -> None:
        """Keeps the server for the next command, unless a job was interrupted in it."""
        if self.alive and not self._has_job and _idle.empty():
            _idle.put(self)
        else:
            self.close()

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for line in lines:
                self._messages.put(json.loads(line))
        self._messages.put({"exit_code": self._process.wait()})

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def start_job(self, launch: Launch | ScriptLaunch) -> int | None:
        """The id of the process that runs the job. None if it was refused one."""
        assert self._process.stdin
        self._has_job = True
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(launch.model_dump()).encode() + b"\n")
            self._process.stdin.flush()
        if "pid" in (message := self._messages.get()):
            self.import_s = message["import_s"]
            return message["pid"]
        self._log.seek(0)
        said = self._log.read().decode(errors="replace").strip().splitlines() or ["no message"]
        raise InternalError(
            "loopbench could not start the process that runs TensorFlow (exit code "
            f"{message['exit_code']}): {said[-1]}\n"
            'Check that `python -c "import tensorflow"` works here.'
        )

    def end_job(self, pid: int) -> None:
        """Takes what `start_job` gave. `worker.keeper` then ends all that the job started."""
        if sys.platform != "linux":  # the job has no process of its own, and is the whole server
            self._process.terminate()
            return
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)

    def exit_code(self, wait: float | None) -> int | None:
        """The job's exit code, or None if it is still running after `wait` seconds."""
        try:
            code = self._messages.get(timeout=wait)["exit_code"]
        except queue.Empty:
            return None
        self._has_job = self.once  # a server that runs a single job is then spent
        return code

    def close(self) -> None:
        assert self._process.stdin
        if self._started_in[0] != os.getpid():
            return  # it serves the process that this one was forked from
        self._process.end()
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.close()
        self._log.close()
