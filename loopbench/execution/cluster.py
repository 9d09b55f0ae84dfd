"""Sends jobs to a Dask cluster. Sources go out and evidence comes back, so no disk is shared."""

import contextlib
import functools
import json
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from loopbench.errors import InputError
from loopbench.execution import machine, remote, surroundings
from loopbench.execution.tasks import Task
from loopbench.packages import package_of
from loopbench.protocol.evidence import Failed
from loopbench.protocol.files import RESULT_FILE, STDERR_FILE, STDOUT_FILE, write_json
from loopbench.protocol.jobs import TimingJob
from loopbench.protocol.recording import DATA_FOLDER, RECORDING_FILE

try:
    import distributed
except ImportError:
    raise InputError(
        "--cluster needs Dask. Install it with: pip install 'dask[distributed]'"
    ) from None

MOST_SOURCE_BYTES = 16 << 20
_CONNECT_S = 10
_WAIT_FOR_WORKERS_S = 30
_MOST_LOSSES = 3
_LOST = (OSError, distributed.KilledWorker, distributed.CancelledError)


class _RunningJob:
    """A job on a worker. Its evidence is fetched in a thread, however long the download takes."""

    def __init__(self, task: Task[Any], future: Any, news: threading.Event) -> None:
        """`future` is None if the worker was lost before it had the job."""
        self.task, self._future, self._news = task, future, news
        self._outcome: dict[str, bytes] | BaseException | None = None
        self.ended = False
        threading.Thread(target=self._fetch, daemon=True).start()

    def _fetch(self) -> None:
        try:
            self._outcome = self._future.result() if self._future else None
        except (distributed.KilledWorker, distributed.CancelledError):
            pass
        except BaseException as error:
            self._outcome = error
        self.ended = True
        self._news.set()

    def evidence(self) -> dict[str, bytes] | None:
        """None if the worker was lost. Nothing more is waited for after this."""
        outcome = self._outcome
        if self._future:
            self._future.cancel()
        if isinstance(outcome, BaseException):
            raise outcome
        return outcome


class ClusterWorkers:
    """Gives each Dask worker one job at a time, and a timing job its whole machine."""

    def __init__(self, address: str, say: Callable[[str], None]) -> None:
        self._address, self._say = address, say
        self._id = uuid.uuid4().hex
        self._hosts: dict[str, str] = {}  # by the address of each worker met so far
        self._machines: dict[str, str] = {}  # the identity of each one's machine
        self._environment: machine.Environment | None = None
        self._news = threading.Event()
        self._sent: dict[str, dict[tuple[Path, bool], Any]] = {}  # programs, by worker

    def __enter__(self) -> Self:
        try:
            distributed.comm.resolve_address(self._address)  # a Client hangs on a malformed one
            self._client = distributed.Client(
                self._address, timeout=_CONNECT_S, set_as_default=False
            )
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {self._address} ({error}). Start one with "
                "`dask scheduler` and give its address, such as tcp://127.0.0.1:8786."
            ) from None
        return self

    def __exit__(self, *error: object) -> None:
        with contextlib.suppress(*_LOST):
            if self._client.status == "running":
                self._client.run(remote.close, self._id, on_error="ignore")
        self._client.close()

    def environment(self) -> machine.Environment:
        self._workers()
        assert self._environment
        return self._environment

    def run_all(self, tasks: Sequence[Task[Any]]) -> Iterator[Task[Any]]:
        waiting, losses = list(tasks), Counter[str]()
        running: dict[str, _RunningJob] = {}
        while waiting or running:
            self._news.clear()
            workers = self._workers()
            for worker, job in list(running.items()):
                if not job.ended and worker in workers:
                    continue
                del running[worker]
                task, files = job.task, job.evidence()
                if files is None:
                    losses[task.name] += 1
                    self._sent.pop(worker, None)  # one that returns at this address has nothing
                if files is None and losses[task.name] < _MOST_LOSSES:
                    self._say(f"Lost the worker at {worker}; its job is run again.")
                    waiting.insert(0, task)
                    continue
                _store(task, files or _given_up(task, self._hosts[worker]))
                yield task
            for worker in (worker for worker in workers if worker not in running):
                if fitting := next(
                    (t for t in waiting if self._fits(t, worker, workers, running)), None
                ):
                    waiting.remove(fitting)
                    running[worker] = _RunningJob(
                        fitting, self._submit(fitting, worker), self._news
                    )
            if running or waiting:
                self._news.wait(1)

    def _fits(
        self, task: Task[Any], worker: str, workers: list[str], running: dict[str, _RunningJob]
    ) -> bool:
        """A task keeps to its host while that is there. A timing job has a machine to itself."""
        host = self._hosts[worker]
        if task.host != host and any(self._hosts[other] == task.host for other in workers):
            return False
        shared = self._machines[worker]
        beside = [job.task for other, job in running.items() if self._machines[other] == shared]
        return not beside or not any(isinstance(each.job, TimingJob) for each in (task, *beside))

    def _submit(self, task: Task[Any], worker: str) -> Any:
        environments = surroundings.remembered(task.root)
        call = functools.partial(remote.run_job, self._id, task.name, task.request(), environments)
        sent, key = self._sent.setdefault(worker, {}), (task.root, task.setup.is_shipped)
        program = None if key in sent else _program_files(task)
        try:
            if program:  # a recording can be large, so a program travels to each worker once
                (sent[key],) = self._client.scatter([program], workers=[worker], hash=False)
            return self._client.submit(call, sent[key], workers=[worker], pure=False)
        except _LOST:
            return None

    def _workers(self) -> list[str]:
        """The addresses of the cluster's workers. Waits a while if there is none."""
        deadline = time.monotonic() + _WAIT_FOR_WORKERS_S
        while time.monotonic() < deadline:
            try:
                if self._client.status != "running":
                    raise ConnectionError
                present = list(self._client.nthreads())
            except OSError:
                raise ConnectionError(
                    f"The Dask scheduler at {self._address} no longer answers; start it again"
                ) from None
            if met := [worker for worker in present if worker in self._hosts or self._meet(worker)]:
                return met
            self._say(f"Waiting for a worker to join {self._address}.")
            time.sleep(0.5)
        raise ConnectionError(
            f"The cluster has no worker; start one with `dask worker {self._address}`"
        )

    def _meet(self, worker: str) -> bool:
        """Learns a new worker's host and checks its versions. False if it is already lost."""
        try:
            host, theirs = self._client.run(remote.describe, workers=[worker])[worker]
        except ImportError:
            raise InputError(
                f"The Dask worker at {worker} cannot import loopbench. Install it there."
            ) from None
        except _LOST:
            return False
        ours = self._environment = self._environment or theirs
        needed = {
            "tensorflow": ours.versions["tensorflow"],
            "loopbench": machine.environment().versions["loopbench"],
        }
        for name, version in needed.items():
            if theirs.versions[name] != version:
                raise InputError(
                    f"The Dask worker on {host} has {name} {theirs.versions[name]}, and the run "
                    f"has {version}. Install the same version everywhere."
                )
        try:
            self._machines[worker] = self._client.run(machine.identity, workers=[worker])[worker]
        except _LOST:
            return False
        self._hosts[worker] = host
        return True


def _given_up(task: Task[Any], host: str) -> dict[str, bytes]:
    error = (
        f"its Dask worker was lost {_MOST_LOSSES} times, perhaps for lack of memory. The worker's "
        "own log should say why."
    )
    result = Failed(status="crashed", error=error, host=host, timeout=task.setup.timeout)
    return {RESULT_FILE: result.model_dump_json().encode()}


def _store(task: Task[Any], files: dict[str, bytes]) -> None:
    task.prepare()
    for name in (STDERR_FILE, STDOUT_FILE):
        (task.folder / name).write_bytes(files.get(name, b""))
    result = json.loads(files[RESULT_FILE])
    if result["status"] != "ok":
        result["error"] += _what_was_not_sent(task, Failed.model_validate(result))
    write_json(task.folder / RESULT_FILE, result)


def _what_was_not_sent(task: Task[Any], failure: Failed) -> str:
    """Sentences for an error that the program need not have on the user's own machine."""
    lead = f" (This happened on the Dask worker on {failure.host}"
    if failure.cause == "no_module":
        return (
            f"{lead}. Install the module there; if it is a folder of your own beside the "
            "program, give it an __init__.py, and it is sent along.)"
        )
    if failure.cause != "no_file":
        return ""
    fix = "Put the file on every worker, and name it by its absolute path."
    if task.setup.call is None:
        fix += " Or give --cluster a recording from `loopbench record`, which holds loaded data."
    return f"{lead}, and loopbench sends no data files to a cluster. {fix})"


def _program_files(task: Task[Any]) -> remote.ProgramFiles:
    """A recording, or the .py files beside a program and those of the packages there."""
    home = root = task.root
    if task.setup.is_shipped:
        return remote.ProgramFiles({}, ".")
    if task.setup.call is not None:
        files = [root / RECORDING_FILE, *(root / DATA_FOLDER).glob("*")]
    elif package := package_of(root / "program.py"):
        home, files = package.home, list((package.home / package.name.split(".")[0]).rglob("*.py"))
    else:
        packages = (file.parent for file in root.glob("*/__init__.py"))
        files = [
            *root.glob("*.py"),
            *(file for folder in packages for file in folder.rglob("*.py")),
        ]
    if task.setup.call is None and sum(file.stat().st_size for file in files) > MOST_SOURCE_BYTES:
        raise InputError(
            f"The .py files in {root} are over {MOST_SOURCE_BYTES >> 20} MiB, the limit for a "
            "cluster. Move the program to a folder of its own."
        )
    contents = {file.relative_to(home).as_posix(): file.read_bytes() for file in files}
    return remote.ProgramFiles(contents, root.relative_to(home).as_posix())
