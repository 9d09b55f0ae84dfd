"""Runs jobs on this machine, one at a time, each in a process of its own."""

import contextlib
import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, ClassVar, Self

from filelock import FileLock, Timeout

from loopbench.execution import endings, machine, refusals, surroundings
from loopbench.execution.faults import blamed
from loopbench.execution.leftovers import scratch_folder
from loopbench.execution.scripts import ScriptEnding, run_script
from loopbench.execution.server import Server, forks
from loopbench.execution.tasks import Task
from loopbench.protocol.containment import Effects, FileChanges
from loopbench.protocol.evidence import Ended, Failed, Finished, Recorded, Times
from loopbench.protocol.files import RESULT_FILE, write_json
from loopbench.protocol.jobs import CallJob, Launch, R, Request, TimingJob
from loopbench.protocol.recording import ScriptRequest

_LOOK_EVERY_S = 0.1
WAITING = "Another loopbench is timing on this machine. The two take turns, so this takes longer."
_POLL_S = 0.02


class LocalWorkers:
    """Use it in a `with` block: leaving the block ends any job that is still running."""

    # The tests set this, to spare each script its import of TensorFlow. Users' scripts never start
    # so, since what a script sets before that import would have no effect.
    warm_scripts: ClassVar[bool] = False

    def __init__(self, say: Callable[[str], None] = lambda text: None) -> None:
        self._server: Server | None = None
        self._switched: dict[str, Server] = {}  # for programs that set TensorFlow's switches
        self.say, self._said = say, set[str]()

    def __enter__(self) -> Self:
        return self

    def start_server(self) -> None:
        """Begins the import of TensorFlow, which the first job would otherwise wait for."""
        self._server = _living(self._server, {})

    def __exit__(self, *error: object) -> None:
        while self._switched:
            self._switched.popitem()[1].close()
        if server := self._server:
            self._server = None
            server.give_back()

    @property
    def import_s(self) -> float:
        """How long TensorFlow took to import, which says how fast this machine is."""
        return self._server.import_s if self._server else 0.0

    def environment(self) -> machine.Environment:
        return machine.environment()

    def run_all(self, tasks: Sequence[Task[Any]]) -> Iterator[Task[Any]]:
        for task in tasks:
            self.run(task)
            yield task

    def run(self, task: Task[R]) -> R | Failed:
        def attempt(job: CallJob) -> Finished | Failed:
            # A program may fail with the single thread that loopbench gave the job.
            setup = task.setup.model_copy(
                update={"threads": max(task.setup.threads, machine.cores())}
            )
            with scratch_folder() as scratch:
                return self._watch(Task(setup, job, scratch / "call", task.root))

        with timing_turn(self.say) if isinstance(task.job, TimingJob) else nullcontext():
            result = self._watch(task)
        # An option of `tune` that fails has given its answer.
        if isinstance(result, Failed) and not task.setup.rewrite:
            result = blamed(result, task.job, attempt)
        write_json(task.folder / RESULT_FILE, result.model_dump())
        return result

    def run_script(
        self, request: ScriptRequest, folder: Path, timeout: float | None
    ) -> ScriptEnding:
        server = self._server_with({}) if self.warm_scripts and forks() else None
        return run_script(request, folder, timeout, server)

    def _watch(self, task: Task[R]) -> R | Failed:
        task.prepare()
        provided = surroundings.provisions(task.root, task.setup.call)
        server = self._server_with(provided.at_import)
        lent = provided.files if task.terms.real_files else FileChanges()
        with scratch_folder() as scratch, surroundings.lending_for_real(lent):
            Effects.make_room(scratch)
            launch = Launch(
                request=Request.model_validate(task.request()),
                terms=task.terms,
                folder=str(task.folder.resolve()),
                root=str(task.root.resolve()),
                scratch=str(scratch),
                files=provided.files,
                environment=provided.environment,
            )
            try:
                result = _follow(task, server, launch)
            except BaseException:
                self.__exit__()  # the job must end before its folders are removed or unlocked
                raise
            if isinstance(result, Failed) and endings.is_full(scratch):
                raise endings.full_disk(tempfile.gettempdir())
            return self._with_effects(result, Effects.read(scratch))

    def _server_with(self, switches: dict[str, str]) -> Server:
        if not switches:
            self._server = _living(self._server, switches)
            return self._server
        key = json.dumps(switches, sort_keys=True)
        self._switched[key] = _living(self._switched.get(key), switches)
        return self._switched[key]

    def _with_effects(self, result: R | Failed, effects: Effects) -> R | Failed:
        if isinstance(result, Recorded):
            result = result.model_copy(update={"wrote": effects.wrote})
        if isinstance(result, Times):
            result = result.model_copy(update={"delay_s": effects.delay_s})
        if not effects.refusal:
            return result
        if effects.stopped or isinstance(result, Failed):
            error = refusals.refused(effects.refusal)
            if isinstance(result, Failed) and not effects.stopped:
                error += f" The program then failed: {result.error}"
            known = result.model_dump(include=set(Ended.model_fields))
            return Failed(**known, error=error, fault="input")
        if (note := refusals.carried_on(effects.refusal)) not in self._said:
            self._said.add(note)
            self.say(note)
        return result


def _living(server: Server | None, switches: dict[str, str]) -> Server:
    if server and server.alive:
        return server
    if server:
        server.close()
    return Server(switches) if switches else Server.take()


def _follow(task: Task[R], server: Server, launch: Launch) -> R | Failed:
    timeout = task.setup.timeout
    pid = server.start_job(launch)
    start, stopped = time.monotonic(), None
    while (exit_code := server.exit_code(_LOOK_EVERY_S)) is None:
        if stopped:
            continue
        if endings.is_flooded(task.folder):
            stopped = endings.FLOODED
        elif time.monotonic() - start > timeout:
            stopped = endings.timed_out(timeout)
        if stopped and pid:
            server.end_job(pid)
    known = {"job_s": time.monotonic() - start, "timeout": timeout, "host": machine.host()}
    return endings.result_of(task, exit_code, stopped).model_copy(update=known)


def _lock(name: str) -> FileLock:
    return FileLock(Path(tempfile.gettempdir()) / f"loopbench-{name}.lock", mode=0o666)


@contextlib.contextmanager
def timing_turn(say: Callable[[str], None]) -> Iterator[None]:
    # Whoever waits holds the queue, so a run cannot take a second turn ahead of them.
    queue, turn = _lock("timing-queue"), _lock("timing")
    try:
        with queue.acquire(poll_interval=_POLL_S):
            try:
                turn.acquire(blocking=False)
            except Timeout:
                say(WAITING)
                turn.acquire(poll_interval=_POLL_S)
    except PermissionError:  # another user's lock; the load meter still notices their work
        pass
    try:
        yield
    finally:
        turn.release()
