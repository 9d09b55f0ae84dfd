"""Starts a process on given terms. All the user's code is started here."""

import errno
import os
import resource
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

from loopbench.protocol.containment import FOR_REAL, Effects, FileChanges, NoProtection, Terms
from loopbench.worker.containment import inside, network, ptrace, syscalls, temp_files
from loopbench.worker.containment.file_calls import FileCalls
from loopbench.worker.containment.layer import Layer
from loopbench.worker.containment.layer_folder import is_within
from loopbench.worker.containment.supervisor import Supervisor
from loopbench.worker.keeper import adopt_orphans, die_with, see_out

_CACHES = (
    "~/.cache", "~/.keras", "~/.nv", "~/tensorflow_datasets", "~/nltk_data", "~/scikit_learn_data",
    "$XDG_CACHE_HOME", "$KERAS_HOME", "$TFHUB_CACHE_DIR", "$TFDS_DATA_DIR", "$HF_HOME",
    "$HF_HUB_CACHE", "$KAGGLEHUB_CACHE", "$TORCH_HOME",
)  # fmt: skip
_CACHES_IN_TEMP = ("tfhub_modules", ".keras")
_can_supervise = False  # known from an earlier trial


class CannotContain(Exception):
    """The run's Effects say why."""


@dataclass(frozen=True)
class RunConditions:
    """All that it takes to start one run of the user's code."""

    terms: Terms
    scratch: Path  # holds its Effects afterwards; the caller removes it
    directory: Path  # where the program lies
    files: FileChanges = field(default_factory=FileChanges)  # that it finds on the disk
    is_recorded: bool = False
    # A connection that is refused while this holds ends the run, since no figure would be true.
    is_measuring: Callable[[], bool] = lambda: False


@dataclass(frozen=True)
class Child:
    """The process that runs the user's code, as its parent sees it."""

    pid: int
    scratch: Path
    supervisor: Supervisor | None

    def wait(self) -> int:
        """Ends all that it started, writes its Effects, and gives its exit code."""
        if not self.supervisor:
            return see_out(self.pid)
        exit_code = see_out(self.pid, self.supervisor.follow)
        self.supervisor.effects().write(self.scratch)
        return exit_code


def fork(conditions: RunConditions) -> Child | None:
    """As os.fork: it gives None in the process that is to run the code, and the Child in its
    parent. Other systems than Linux do not fork, and run the code in this process."""
    terms, scratch = conditions.terms, conditions.scratch
    (scratch / "temp").mkdir()
    temp_folder = temp_files.find_folder()
    obstacle = _obstacle(scratch / "trial") if terms != FOR_REAL else None
    if obstacle and not terms.real_files:
        Effects(refusal=obstacle, stopped=True).write(scratch)
        raise CannotContain
    supervised = terms != FOR_REAL and not obstacle
    if sys.platform == "linux" and (child := _fork(conditions, supervised)):
        return child
    if obstacle:
        inside.show_stacks_on_signal(scratch)
        network.refuse_in_python(scratch, conditions.is_measuring)
    temp_files.redirect(str(scratch / "temp"), conditions.is_recorded, temp_folder)
    return None


def _fork(conditions: RunConditions, supervised: bool) -> Child | None:
    layer = _layer(conditions) if supervised else None
    adopt_orphans()  # what a job leaves running would disturb the timing of the next
    parent, ends = os.getpid(), os.pipe()
    try:
        if not (pid := os.fork()):
            die_with(parent)
            os.read(ends[0], 1)
            if layer:
                _submit(conditions.terms, conditions.scratch, layer.in_use)
            return None
        supervisor = None
        if layer:
            files = FileCalls(layer, conditions.is_recorded)
            supervisor = Supervisor(pid, conditions.terms, layer, files, conditions.is_measuring)
            _seize(pid)
        os.write(ends[1], b"!")
        return Child(pid, conditions.scratch, supervisor)
    finally:
        for end in ends:
            os.close(end)


def _layer(conditions: RunConditions) -> Layer:
    caches = _caches(conditions.directory) if conditions.terms.network else []
    layer = Layer(conditions.scratch, caches)
    if not conditions.terms.real_files:
        layer.lay_out(conditions.files)
    return layer


def _caches(directory: Path) -> list[str]:
    """Where libraries keep what they download. A folder that holds the program is not one."""
    named = [os.path.expandvars(os.path.expanduser(name)) for name in _CACHES]
    named += [os.path.join(temp_files.find_folder(), name) for name in _CACHES_IN_TEMP]
    folders = [os.path.realpath(name) for name in named if os.path.isabs(name)]
    return [folder for folder in folders if not is_within(str(directory), [folder])]


def _seize(pid: int) -> None:
    try:
        ptrace.seize(pid)
    except OSError:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        raise


def _submit(terms: Terms, scratch: Path, has_changes: bool) -> None:
    """From here on, the kernel stops this process and all that it starts for the supervisor."""
    inside.show_stacks_on_signal(scratch)
    if not terms.real_files:
        inside.note_contained(scratch)
        sys.dont_write_bytecode = True
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # the kernel itself would write a dump
    try:
        ptrace.add_filter_here(syscalls.first_filter(not terms.real_files, not terms.network))
        if has_changes:
            ptrace.add_filter_here(syscalls.reading_filter())
    except OSError as error:
        os._exit(error.errno or errno.EPERM)


def _obstacle(scratch: Path) -> NoProtection | None:
    """Tries it out, since a kernel or a container may lack any one part."""
    global _can_supervise
    if sys.platform != "linux" or syscalls.MACHINE not in syscalls.PROCESSORS:
        return NoProtection(errno=None)
    if _can_supervise:
        return None
    scratch.mkdir()
    file = scratch / "written"
    try:
        child = _fork(RunConditions(Terms(), scratch, scratch), supervised=True)
        if not child:
            _write_and_read_back(file)
        assert child.supervisor
        exit_code = see_out(child.pid, child.supervisor.follow)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        return NoProtection(errno=error.errno)
    _can_supervise = exit_code == 0 and not file.exists()
    return None if _can_supervise else NoProtection(errno=max(exit_code, 0) or errno.ENOSYS)


def _write_and_read_back(file: Path) -> NoReturn:
    works = False
    try:
        file.touch()
        works = file.name in os.listdir(file.parent)
    finally:
        os._exit(0 if works else errno.ENOSYS)
