"""Creates or reopens a run directory for one writer. It never overwrites an earlier run."""

import contextlib
import hashlib
import itertools
import shutil
from collections.abc import Iterator, Mapping
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from loopbench.errors import InputError, LoopbenchError
from loopbench.protocol.evidence import Survey
from loopbench.protocol.files import write_json
from loopbench.runs.directory import COMPLETE_FILE, MANIFEST_FILE, Run, runs_in
from loopbench.runs.manifest import FORMAT, Manifest
from loopbench.runs.permissions import require_writable

RESULTS = Path("results")
RECORDINGS = "recordings"  # in a run, until it is complete
_LOCK_FILE = ".lock"
_NOT_YET_A_RUN = {_LOCK_FILE, MANIFEST_FILE + ".part"}


@contextlib.contextmanager
def writing(
    out: Path | None, manifest: Manifest, roots: Mapping[str, Path], resume: bool = False
) -> Iterator[Run]:
    """`roots` gives the folder of each experiment's program, by the experiment's name."""
    names = [one.name for one in manifest.experiments]
    name = names[0] if len(names) == 1 else "suite"
    path = out or (_latest_unfinished() if resume else new_folder(name))
    require_writable(path, is_run=resume)
    if not (path / MANIFEST_FILE).exists():
        _require_empty(path)
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / _LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another loopbench is writing {path}. Wait for it, or choose another --out."
        ) from None
    try:
        if not (path / MANIFEST_FILE).exists():
            write_json(path / MANIFEST_FILE, manifest.model_dump(mode="json"))
        elif resume:
            _require_unchanged(earlier := Run(path), manifest, roots)
            # The new jobs are written in today's format, whichever the run began in.
            write_json(
                path / MANIFEST_FILE, earlier.manifest.model_dump(mode="json") | {"format": FORMAT}
            )
            # A complete run has given up its recording, so nothing can be added to it.
            blocks = (block for one in earlier.manifest.experiments for block in one.blocks)
            if not any(block.call for block in blocks):
                (path / COMPLETE_FILE).unlink(missing_ok=True)
        else:
            raise InputError(
                f"{path} already holds a run. Choose another --out, or complete it with --resume."
            )
        yield Run(path)
    except (KeyboardInterrupt, OSError) as error:
        error.add_note(
            "The finished jobs are kept. To complete the run, repeat the command with --out "
            f"{path} --resume."
        )
        raise
    finally:
        lock.release()
        if not out and not (path / MANIFEST_FILE).exists():  # an empty folder of our own making
            shutil.rmtree(path, ignore_errors=True)


def mark_complete(run: Run) -> None:
    write_json(run.path / COMPLETE_FILE, {"jobs": run.finished_jobs()})
    # They hold the user's data and weights, and a run is there to be shared.
    shutil.rmtree(run.path / RECORDINGS, ignore_errors=True)


def store_manifest(run: Run) -> None:
    write_json(run.path / MANIFEST_FILE, run.manifest.model_dump(mode="json"))


def discard(run: Run) -> None:
    """Removes a run that measured nothing, so that the corrected command can use its --out."""
    for folder in ("jobs", RECORDINGS):
        shutil.rmtree(run.path / folder, ignore_errors=True)
    (run.path / MANIFEST_FILE).unlink()


@contextlib.contextmanager
def discarding_if_unmeasured(run: Run) -> Iterator[None]:
    try:
        yield
    except LoopbenchError:
        if not run.finished_jobs():
            discard(run)
        raise


def new_folder(name: str, make: bool = True) -> Path:
    require_writable(RESULTS)
    stem = f"{datetime.now():%Y%m%d-%H%M%S}-{name}"
    for number in itertools.count(1):
        path = RESULTS / (stem if number == 1 else f"{stem}-{number}")
        with contextlib.suppress(FileExistsError):
            path.mkdir(parents=True)
            break
    if not make:
        path.rmdir()
    return path


def _latest_unfinished() -> Path:
    unfinished = [path for path in runs_in(RESULTS) if not (path / COMPLETE_FILE).exists()]
    if not unfinished:
        raise InputError(
            f"There is no unfinished run in the folder {RESULTS}. Name the run to resume with "
            "--out, or leave out --resume to start a new one."
        )
    return unfinished[-1]


def _require_empty(path: Path) -> None:
    if path.is_dir() and any(entry.name not in _NOT_YET_A_RUN for entry in path.iterdir()):
        raise InputError(
            f"{path} is not empty, and is not a run. Give --out a new or empty folder."
        )


def _require_unchanged(run: Run, now: Manifest, roots: Mapping[str, Path]) -> None:
    if changes := list(run.manifest.changes(now)) or list(_changed_modules(run, roots)):
        raise InputError(
            f"{run.path} cannot be resumed: {'; '.join(changes)}. Repeat the command that "
            "started it, on the same files, or start a new run."
        )


def _changed_modules(run: Run, roots: Mapping[str, Path]) -> Iterator[str]:
    for one in run.manifest.experiments:
        surveys = filter(None, (run.succeeded(block.survey, Survey) for block in one.blocks))
        for name, digest in {m for s in surveys for m in s.modules.items()}:
            file = roots[one.name] / name
            if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != digest:
                yield f"{name}, which the program {one.experiment.program} imports, has changed"
