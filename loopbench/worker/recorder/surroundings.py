"""Notes what a program has done to its process and to the disk, and keeps what a call needs of it.

A recording is made to be shared, so it gets only the files that its call uses, and no environment
variable that could be a secret.
"""

import contextlib
import itertools
import os
import re
import shutil
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from loopbench.protocol.containment import FileChanges
from loopbench.protocol.recording import Surroundings
from loopbench.worker.containment.inside import file_changes, layer_folder, uncontained
from loopbench.worker.containment.layer_folder import Log, add_tree, is_within, pinned
from loopbench.worker.containment.temp_files import AUTOGRAPH
from loopbench.worker.sources import is_installed
from loopbench.worker.tf_private.patch_tempfile import watching_temporary_files

if TYPE_CHECKING:
    from loopbench.worker.saved.store import Store

_SWITCH = re.compile(
    r"TF_(ENABLE|DISABLE|USE|DETERMINISTIC|CUDNN|ONEDNN|MKL|XLA|RUN|SYNC)_\w+|XLA_FLAGS"
    r"|KERAS_BACKEND|(OMP|KMP|MKL|OPENBLAS|DNNL|ONEDNN)_\w+"
)
_USES: tuple[Log, ...] = ("read", "listed", "written")
_LOOPBENCH_SETS = ("CUDA_VISIBLE_DEVICES", "TF_CPP_MIN_LOG_LEVEL")  # for every measuring process


class SurroundingsWatch:
    """Made before the program starts, so that it can tell what the program has changed."""

    def __init__(self, private: Path) -> None:
        self._private, self._numbers = private, itertools.count()
        self._environment = dict(os.environ)
        self._switches_at_import: dict[str, str] = {}
        self._temporary: list[str] = []  # they are removed even in a run that is not contained
        self.first_dataset: Moment | None = None

    def noting_temporary_files(self) -> contextlib.AbstractContextManager[None]:
        def note(path: str) -> None:
            if AUTOGRAPH not in path:
                self._temporary.append(path)

        return watching_temporary_files(note)

    def on_tensorflow_import(self) -> None:
        self._switches_at_import = _switches(self._changed_variables())

    def _changed_variables(self) -> dict[str, str | None]:
        now, before = dict(os.environ), self._environment
        names = (now.keys() | before.keys()) - set(_LOOPBENCH_SETS)
        return {name: now.get(name) for name in names if now.get(name) != before.get(name)}

    def moment(self) -> "Moment":
        try:
            changes = file_changes()
        except OSError:  # the temp folder is full, which the program will soon find too
            changes = FileChanges()
        temporary = [os.path.realpath(path) for path in self._temporary if os.path.lexists(path)]
        for path in temporary:  # any that is not on the real disk is among the changes already
            if os.path.isdir(uncontained(Path(path))):
                changes.folders.append(path)
                add_tree(changes, path, path)
            elif os.path.isfile(uncontained(Path(path))):
                changes.files[path] = path
        moved = {path: at for path, at in changes.files.items() if not at.endswith(path)}
        for path in moved:
            del changes.files[path]
        for path, content in changes.files.items():
            changes.files[path] = str(uncontained(Path(content)))
        folder = self._private / f"moment-{next(self._numbers)}"
        with contextlib.suppress(OSError):  # on a full disk, the files are used where they lie
            changes = pinned(changes, folder) if changes.files else changes
        return Moment(
            changes, moved, folder, temporary, self._changed_variables(), self._switches_at_import
        )


class Moment:
    """The surroundings just before a call, or before a pipeline is first read."""

    def __init__(
        self,
        changes: FileChanges,
        moved: dict[str, str],
        folder: Path,
        temporary: list[str],
        environment: dict[str, str | None],
        switches_at_import: dict[str, str],
    ) -> None:
        from loopbench.worker.tf_private.eager import has_op_determinism

        self._changes, self._folder, self._temporary = changes, folder, temporary
        self._moved, self.environment = moved, environment
        self._layer = layer = layer_folder()
        self._since = {log: layer.position(log) for log in _USES} if layer else {}
        self._process = Surroundings(
            directory=_current_directory(),
            import_paths=[os.path.abspath(path) for path in sys.path if _is_users(path)],
            switches_at_import=switches_at_import,
            switches=_switches(environment),
            op_determinism=has_op_determinism(),
            auto_jit=bool(sys.modules["tensorflow"].config.optimizer.get_jit()),
        )

    @property
    def directory(self) -> str:
        return self._process.directory

    def count_reads_from(self, earlier: "Moment | None") -> None:
        """A dataset reads ahead, so a call that takes from one also needs what was read before."""
        self._since = earlier._since if earlier else {}

    def saved(self, store: "Store", uses_files: bool = True) -> Surroundings:
        """Call this last: what is kept depends on what the store already holds of the call."""
        private = self.environment.keys() - self._process.switches.keys()
        files = self._needed_files(store) if uses_files else None
        found = {
            "files": files or FileChanges(),
            "moved": {} if files is None else self._moved,
            "withheld": sorted(name for name in private if store.mentions(name)),
        }
        return self._process.model_copy(update=found)

    def release(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _needed_files(self, store: "Store") -> FileChanges | None:
        """None if the call has nothing to do with what the program changed."""
        changes, layer, directory = self._changes, self._layer, self._process.directory
        read, listed, written = (
            layer.noted(log, self._since.get(log, 0)) if layer else set() for log in _USES
        )
        leads = " ".join([directory, *changes.links.values(), *map(str, self.environment.values())])
        # A temporary name is random, so it is mentioned only where it is used.
        named = ((path, os.path.basename(path)) for path in self._temporary)
        temporary = [path for path, name in named if name in leads or store.mentions(name)]
        made = {
            path
            for path in changes.folders
            if is_within(path, [*temporary, *changes.removed])
            or not uncontained(Path(path)).is_dir()
        }
        if not (read or listed or written or temporary or directory in made):
            return None
        wanted = _with_similar_files(
            read & changes.files.keys(), changes.files, made, listed, store
        )
        files = {
            path: store.put_file(Path(content))
            for path, content in changes.files.items()
            if (path in wanted or is_within(path, temporary)) and os.path.isfile(content)
        }
        # The others in a folder that was listed need only their names.
        for path in changes.files.keys() - files.keys():
            if os.path.dirname(path) in listed and not uncontained(Path(path)).exists():
                files[path] = store.put(b"")
        return changes.model_copy(update={"files": files, "folders": sorted(made)})


def _with_similar_files(
    read: set[str], files: Iterable[str], made: set[str], listed: set[str], store: "Store"
) -> set[str]:
    """Repeats may read further than the program did, as in the other shards of a dataset."""

    def tree(path: str) -> str:
        folder = os.path.dirname(path)
        return tree(folder) if os.path.dirname(folder) in made else folder

    def kind(path: str) -> tuple[str, str]:
        """In a folder that was listed, the program need not know a file's name to come to it."""
        folder, name = os.path.split(path)
        return tree(path), re.sub(r"\d+", "0", Path(name).suffix if folder in listed else name)

    kinds, trees = set(map(kind, read)), set(map(tree, read))
    return {
        path
        for path in files
        if kind(path) in kinds or (tree(path) in trees and store.mentions(os.path.basename(path)))
    }


def _switches(variables: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in variables.items() if value and _SWITCH.fullmatch(name)}


def _is_users(import_path: object) -> bool:
    if not isinstance(import_path, str) or not os.path.isdir(import_path or "."):
        return False
    return not is_installed(os.path.join(os.path.abspath(import_path), "module.py"))


def _current_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:  # the program has removed it
        return ""
