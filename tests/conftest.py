import contextlib
import functools
import hashlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import jsonschema
import psutil
import pytest
from click.testing import CliRunner
from hypothesis import settings

from loopbench.cli import main
from loopbench.commands import explain, run, schema, tune
from loopbench.execution.local import LocalWorkers
from loopbench.findings.explained import explained
from loopbench.findings.reading import derive
from loopbench.findings.tables import Tables
from loopbench.findings.tuned import tuned
from loopbench.protocol.levers import LEVERS, Asked, Tolerance
from loopbench.store.directory import Run
from loopbench.targets.opening import first_block, one_target

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


LocalWorkers.warm_scripts = True


@pytest.fixture
def cold(monkeypatch):
    """Starts scripts as for a user: in a new interpreter that has yet to import TensorFlow."""
    monkeypatch.setattr(LocalWorkers, "warm_scripts", False)


@pytest.fixture(scope="session")
def open_program(tmp_path_factory):
    """Opens a shipped experiment, or `file.py:function` in tests/programs or at a full path."""

    def opened(name, **overrides):
        place = Path(__file__).parent / "programs" / name if ":" in str(name) else name
        scratch = tmp_path_factory.mktemp("jobs")
        return first_block(one_target(place, **overrides), 0, Borrowing(), scratch)

    return opened


class Borrowing:
    """Holds the worker server only during a job, so that all tests share one."""

    def run_all(self, tasks):
        with LocalWorkers() as workers:
            yield from workers.run_all(tasks)


FORMAT_1 = Path(__file__).parent / "store" / "format1"


@functools.cache
def validator(name):
    return jsonschema.Draft202012Validator(schema.schema(name))


@pytest.fixture(scope="session")
def fit_schema():
    """Raises unless the data fits `loopbench schema NAME`, with no key that it lacks."""
    return lambda name, data: validator(name).validate(data)


class Command:
    """Runs loopbench as a user does, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, text):
        (self.folder / name).write_text(textwrap.dedent(text), encoding="utf-8")

    def start(self, *arguments, before=(), env=None):
        return subprocess.Popen(
            [*before, sys.executable, "-m", "loopbench", *map(str, arguments)],
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    def __call__(self, *arguments, status=0, **options):
        """In this process, which spares an import of TensorFlow, unless there are options."""
        if options:
            return self.in_new_process(*arguments, status=status, **options)
        with contextlib.chdir(self.folder):
            done = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == status, done.stdout[-3000:] + done.stderr
        return subprocess.CompletedProcess(arguments, status, done.stdout, done.stderr)

    def in_new_process(self, *arguments, status=0, timeout=900, **options):
        with self.start(*arguments, **options) as process:
            try:
                out, err = process.communicate(timeout=timeout)
            finally:
                process.kill()
        assert "Traceback" not in err, err
        assert process.returncode == status, out[-3000:] + err
        return subprocess.CompletedProcess(arguments, status, out, err)

    def sleepers(self):
        """The processes that run `sleep 600` in its folder. A contained program that is to say how
        far it has come starts one, since no file that it writes can be seen."""
        processes = psutil.process_iter(["cmdline", "cwd"])
        wanted = {"cmdline": ["sleep", "600"], "cwd": str(self.folder)}
        return [process for process in processes if process.info == wanted]

    def json(self, *arguments, **options):
        answer = json.loads(self(*arguments, "--json", **options).stdout)
        validator("plan" if "--dry-run" in arguments else arguments[0]).validate(answer)
        return answer

    # These answer as the functions of `loopbench` do, and draw no report.

    def run(self, *targets, **options):
        with contextlib.chdir(self.folder), run.measured(targets, **options) as stored:
            return Tables(derive(Run(stored.path.resolve())))

    def explain(self, target, out=None, **overrides):
        with contextlib.chdir(self.folder):
            found = one_target(target, **overrides)
            with explain.measured(found, out) as (stored, model):
                answer = explained(derive(stored), model).explanation
        validator("explain").validate(answer.to_json())
        return answer

    def tune(self, target, out=None, levers=LEVERS, tolerance=None, **overrides):
        asked = Asked(levers=levers, tolerance=tolerance or Tolerance())
        with contextlib.chdir(self.folder):
            found = one_target(target, **overrides)
            with tune.measured(found, asked, out) as (stored, diagnosis):
                answer = tuned(stored, diagnosis)
        validator("tune").validate(answer.to_json())
        return answer


@pytest.fixture
def command(tmp_path):
    return Command(tmp_path)


@pytest.fixture(scope="module")
def module_command(tmp_path_factory):
    return Command(tmp_path_factory.mktemp("module"))


@pytest.fixture(scope="session")
def state_of():
    """All that there is to know of each file in some folders, but for loopbench's results."""

    def described(path):
        found = path.lstat()
        if path.is_symlink() or not path.is_file():
            return found.st_mode, path.is_symlink() and os.readlink(path)
        return found.st_mode, found.st_mtime_ns, hashlib.sha256(path.read_bytes()).hexdigest()

    def state(*folders):
        paths = (path for folder in folders for path in folder.rglob("*"))
        return {path: described(path) for path in paths if "results" not in path.parts}

    return state


@pytest.fixture
def stored_run(tmp_path):
    """A copy of a run that an earlier loopbench wrote."""
    return Path(shutil.copytree(FORMAT_1, tmp_path / "stored"))
