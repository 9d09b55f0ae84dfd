"""Runs a script again, contained, as written or with an edit."""

from pathlib import Path

from loopbench.execution import endings, refusals
from loopbench.execution.local import LocalWorkers, timing_turn
from loopbench.journal.step_times import Rerecord
from loopbench.protocol.containment import Terms
from loopbench.protocol.evidence import Failed
from loopbench.protocol.journal import read_journal
from loopbench.protocol.reruns import RERAN_FILE, RERUN_FILE, Reran, Rerun
from loopbench.targets.recording import script_request
from loopbench.targets.recording_folder import without_secrets
from loopbench.targets.resolving import Target

STRETCH_S = 10.0  # of steps, where the recording had to stop the script
SLOWEST = 2.0  # times the script's own steps, after which a rerun with an edit is stopped
_TO_START_S = 120.0  # that a rerun may take besides, as for XLA to compile a large model


def rerun_timeout(target: Target, longest_s: float) -> float:
    """Takes the longest that the script has run as written."""
    return target.experiment.timeout or _TO_START_S + SLOWEST * (longest_s + STRETCH_S)


def rerun_script(
    target: Target, workers: LocalWorkers, folder: Path, rerun: Rerun, timeout: float
) -> Rerecord | Failed:
    """A folder that holds a finished rerun is only read."""
    if not (folder / RERAN_FILE).is_file():
        folder.mkdir(parents=True, exist_ok=True)
        (folder / RERUN_FILE).write_text(rerun.model_dump_json(), "utf-8")
        experiment = target.experiment
        terms = Terms(real_files=experiment.in_place, network=experiment.allow_network)
        request = script_request(
            target, folder.resolve(), terms, is_rerun=True, hash_seed=rerun.hash_seed
        )
        with timing_turn(workers.say):
            ending = workers.run_script(request, target.root, timeout)
        if refusal := ending.effects.refusal:  # whatever it did instead is not the script's work
            reran = _read(folder, target) if (folder / RERAN_FILE).is_file() else None
            if not reran or reran.reran.error:
                (folder / RERAN_FILE).unlink(missing_ok=True)
                return Failed(error=refusals.refused(refusal), fault="input")
        if ending.exit_code is None:
            (folder / RERAN_FILE).unlink(missing_ok=True)
            return endings.timed_out(timeout)
        if not (folder / RERAN_FILE).is_file():
            return Failed(status="crashed", error=endings.crash(ending.exit_code))
        if refusal:
            run = _read(folder, target)
            return run._replace(reran=run.reran.model_copy(update={"was_refused": True}))
    return _read(folder, target)


def _read(folder: Path, target: Target) -> Rerecord:
    reran = Reran.model_validate_json((folder / RERAN_FILE).read_bytes())
    error = without_secrets(reran.error, target.experiment.args)
    journal = read_journal(folder)
    assert journal
    return Rerecord(reran.model_copy(update={"error": error}), journal)
