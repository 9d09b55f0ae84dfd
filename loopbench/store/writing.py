"""Creates or reopens a run directory for one writer. It never overwrites an earlier run."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from loopbench.errors import InputError, LoopbenchError
from loopbench.execution.results_folder import RESULTS, new_folder, require_writable
from loopbench.protocol.evidence import Survey
from loopbench.protocol.files import RUN_FORMAT, UNFINISHED
from loopbench.store.directory import COMPLETE_FILE, MANIFEST_FILE, Run, runs_in
from loopbench.store.manifest import Manifest
from loopbench.store.own_files import LIST_FILE, OwnFiles
from loopbench.targets.resolving import Target

RECORDINGS = "recordings"  # in a run, until it is complete
LOCK_FILE = ".lock"


@contextlib.contextmanager
def writing(
    out: str | os.PathLike[str] | None,
    manifest: Manifest,
    targets: Sequence[Target],
    resume: bool = False,
) -> Iterator[Run]:
    """`targets` are those that the manifest was planned from."""
    pairs = zip(manifest.experiments, targets, strict=True)
    roots = {planned.name: target.root for planned, target in pairs}
    name = next(iter(roots)) if len(roots) == 1 else "suite"
    path = Path(out) if out else _latest_unfinished() if resume else new_folder(name)
    require_writable(path, is_run=resume)
    if not (path / MANIFEST_FILE).exists():
        _require_empty(path)
    with claiming(path, is_own=not out):
        try:
            _start(path, manifest, roots, resume)
            yield Run(path)
        except (KeyboardInterrupt, OSError) as error:
            error.add_note(
                "The finished jobs are kept. To complete the run, repeat the command with --out "
                f"{path} --resume."
            )
            raise


def _start(path: Path, manifest: Manifest, roots: Mapping[str, Path], resume: bool) -> None:
    own = OwnFiles(path)
    if not (path / MANIFEST_FILE).exists():
        _require_empty(path)
        own.begin()
        own.write_json(MANIFEST_FILE, manifest.model_dump(mode="json"))
    elif resume:
        _require_unchanged(earlier := Run(path), manifest, roots)
        own.adopt(MANIFEST_FILE)
        # The new jobs are written in today's format, whichever the run began in.
        own.write_json(
            MANIFEST_FILE, earlier.manifest.model_dump(mode="json") | {"format": RUN_FORMAT}
        )
        # A complete run has given up its recording, so nothing can be added to it.
        blocks = (block for planned in earlier.manifest.experiments for block in planned.blocks)
        if earlier.complete and not any(block.call for block in blocks):
            (path / COMPLETE_FILE).unlink()
    else:
        raise InputError(
            f"{path} already holds a run. Choose another --out, or complete it with --resume."
        )


@contextlib.contextmanager
def claiming(path: Path, is_own: bool = False) -> Iterator[None]:
    """Keeps every other loopbench out. A folder that was made for this goes if it stays empty."""
    is_own = is_own or not path.exists()
    path.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path / LOCK_FILE)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another loopbench is writing {path}. Wait for it, or choose another --out."
        ) from None
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            (path / LOCK_FILE).unlink()
            if is_own:
                path.rmdir()
        lock.release()


def mark_complete(run: Run) -> None:
    run.own.write_json(COMPLETE_FILE, {"jobs": run.finished_jobs()})
    # They hold the user's data and weights, and a run is there to be shared.
    run.own.remove(f"{RECORDINGS}/")


def store_manifest(run: Run) -> None:
    run.own.write_json(MANIFEST_FILE, run.manifest.model_dump(mode="json"))


def discard(run: Run) -> None:
    """Removes a run that measured nothing, so that the corrected command can use its --out."""
    run.own.remove()
    (run.path / LIST_FILE).unlink(missing_ok=True)


@contextlib.contextmanager
def discarding_on_error(run: Run, unless_measured: bool = False) -> Iterator[None]:
    try:
        yield
    except LoopbenchError:
        if not (unless_measured and run.finished_jobs()):
            discard(run)
        raise


def _latest_unfinished() -> Path:
    unfinished = [path for path in runs_in(RESULTS) if not (path / COMPLETE_FILE).exists()]
    if not unfinished:
        raise InputError(
            f"There is no unfinished run in the folder {RESULTS}. Name the run to resume with "
            "--out, or leave out --resume to start a new one."
        )
    return unfinished[-1]


def _lasting_files(path: Path) -> set[Path]:
    return set(path.glob("*")) - set(path.glob(UNFINISHED))


def _require_empty(path: Path) -> None:
    if any(file.name not in (LOCK_FILE, LIST_FILE) for file in _lasting_files(path)):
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
    for planned in run.manifest.experiments:
        surveys = filter(None, (run.succeeded(block.survey, Survey) for block in planned.blocks))
        for name, digest in {m for s in surveys for m in s.modules.items()}:
            file = roots[planned.name] / name
            if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != digest:
                yield f"{name}, which the program {planned.experiment.program} imports, has changed"
