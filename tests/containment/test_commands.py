"""No command changes a file of the user's, on any kind of machine, however the program ends."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

import loopbench

PROGRAMS = Path(__file__).parent / "programs"
RESTRICTED = (sys.executable, PROGRAMS / "restricted.py")
NOBODY = 65534
# Python may be installed where only root can look. This user may read there, and no more.
AS_NOBODY = (
    *("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"),
    *("--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"),
)
UNTIMED = ("-p", 2, "--budget", 0)


@pytest.fixture
def project(command, state_of, monkeypatch):
    """Moves the command into a project. Calling this says whether all is as it was."""
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    with tempfile.TemporaryDirectory() as top:
        for place in (Path(top, "project"), Path(top, "outside")):
            for name in ("ledger.txt", "prints.txt", "best.bin", "out/last.txt", "inbox/a"):
                (place / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).write_text("the user's own\n")
        command.folder = Path(top, "project")
        shutil.copy(PROGRAMS / "writes_every_way.py", command.folder / "train.py")
        before = state_of(Path(top))
        yield lambda: state_of(Path(top)) == before


def text(done):
    return " ".join((done.stdout + done.stderr).split())


@pytest.mark.slow
def test_a_long_script_is_stopped_and_every_command_repeats_its_call_harmlessly(
    command, project, tmp_path
):
    start = ("record", "train.py", "--out", "results/kept", "--", 10**9)
    said = text(command(*start, env={"XDG_CACHE_HOME": str(tmp_path)}))
    assert (tmp_path / "weights").exists() and not (tmp_path / "model").exists()
    assert "loopbench stopped" in said and project()
    assert "train.py wrote files." in said
    assert "Your own are untouched; --to-end runs it for real." in said
    for words in (
        ("explain", *UNTIMED),
        ("run", "-p", 2, "--calls", 2, "--budget", 0.1),
        ("tune", "--levers", "intra_threads", "--budget", 0),
        ("check",),
        ("orders",),
        ("inspect",),
    ):
        assert "Your own are untouched" in text(command(*words, "results/kept")), words
        assert project(), words


def test_a_script_and_the_repeats_of_its_call_change_nothing(command, project):
    said = text(command("check", "train.py", "--", 2))
    assert "read back 4.0" in said and "Your own are untouched" in said and project()


def test_a_function_is_contained_from_its_import_on(command, project):
    command("check", "train.py:step")
    assert project()


def test_to_end_runs_the_script_for_real_once_and_its_repeats_change_nothing(command, project):
    said = text(command("check", "train.py", "--to-end", "--", 3))
    assert "untouched" not in said
    for place in (command.folder, command.folder.parent / "outside"):
        words = (place / "ledger.txt").read_text().split()[3:]
        assert words == ["imported", *"010101", "finally"]
        assert float((place / "out/last.txt").read_text()) == 6
        assert (place / "done" / "a").exists() and not (place / "best.bin").exists()


def test_a_script_that_is_killed_changes_nothing(command, project):
    assert "read back 2.0" in command("record", "train.py", "--", 1, "KILL").stdout
    assert project()


@pytest.mark.slow
def test_killing_loopbench_and_all_its_helpers_changes_nothing(command, project, tmp_path):
    words = [sys.executable, "-m", "loopbench", "record", "train.py", "--", "1", "wait"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(words, cwd=command.folder, env=env, text=True, **pipes) as process:
        assert "read back" in process.stdout.readline()
        family = [top := psutil.Process(process.pid), *top.children(recursive=True)]
        childless = [member for member in family if not member.children()]
        (script,) = [member for member in childless if "recorder" in str(member.cmdline())]
        for helper in (member for member in family if member != script):
            with contextlib.suppress(psutil.NoSuchProcess):
                helper.send_signal(signal.SIGKILL)
    psutil.wait_procs(family, timeout=10)
    assert project()


@pytest.mark.slow
@pytest.mark.parametrize("user", ["this user", "an unprivileged user"])
def test_a_container_without_namespaces_gives_the_same_protection(command, project, user):
    before, env = (*RESTRICTED, "namespaces"), {}
    if user != "this user":
        if os.geteuid():
            pytest.skip("this user is unprivileged already")
        top = command.folder.parent
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", top], check=True)
        before, env = (*AS_NOBODY, *before), {"HOME": str(command.folder / "results")}
    assert subprocess.run([*before, "unshare", "-U", "true"], capture_output=True).returncode
    done = command("check", "train.py", "--", 2, before=before, env=env)
    assert "read back 4.0" in done.stdout and "Your own are untouched" in text(done)
    assert project()


@pytest.mark.slow
def test_a_machine_with_no_protection_runs_only_what_is_shipped_or_allowed(command, project):
    before = (*RESTRICTED, "ptrace")
    for target in (("train.py", "--", 1), ("train.py:step", "--mode", "function")):
        said = command("explain", "--out", "results/run", *target, status=2, before=before).stderr
        assert "--in-place" in said and "cannot protect your files" in said and project()
    command("run", "counter", "--calls", 1, *UNTIMED, before=before)
    command("inspect", "train.py", "--in-place", "--", 1, before=before)
    assert "finally" in (command.folder / "ledger.txt").read_text()


SESSION = """
import numpy as np
import tensorflow.compat.v1 as tf


def answer(rows):
    with open("answers.csv", "a") as answers, tf.Graph().as_default(), tf.Session() as session:
        x = tf.placeholder(tf.float32, [rows, 8])
        y = tf.map_fn(lambda row: tf.reduce_sum(row * row), x)
        print(session.run(y, {x: np.ones((rows, 8))}).sum(), file=answers)


if __name__ == "__main__":
    answer(20)
"""


@pytest.mark.slow
def test_tune_runs_a_session_again_but_only_the_first_run_is_real(command, monkeypatch):
    command.write("answers.py", SESSION)
    monkeypatch.chdir(command.folder)
    monkeypatch.syspath_prepend(command.folder)
    from answers import answer

    keys = {"levers": "vectorize", "budget": 0}
    for tuned in (
        loopbench.tune("answers.py", to_end=True, **keys),
        loopbench.tune(answer, args=(20,), **keys),
    ):
        options = tuned.to_json()["options"]
        (vectorized,) = [option for option in options if option["levers"] == {"vectorize": True}]
        assert vectorized["same_result"] is True
    assert Path("answers.csv").read_text() == "160.0\n" * 2


def test_each_reading_of_a_pipeline_finds_the_files_that_the_first_one_moved(command, state_of):
    command.write(
        "inbox.py",
        """
        import os
        import tensorflow as tf

        def letters():
            for name in sorted(os.listdir("inbox")):
                os.renames(f"inbox/{name}", f"done/{name}")
                yield int(name)

        print(list(tf.data.Dataset.from_generator(letters, tf.int32).batch(2)))
        """,
    )
    (command.folder / "inbox").mkdir()
    for number in range(6):
        command.write(f"inbox/{number}", "")
    before = state_of(command.folder)
    (pipeline,) = command.json("check", "inbox.py")["pipelines"]
    assert (pipeline["delivered"], pipeline["lost"], pipeline["repeatable"]) == (6, 0, True)
    assert state_of(command.folder) == before


def test_a_file_too_large_to_copy_is_named_even_if_the_script_swallows_the_error(command):
    with (command.folder / "huge.npy").open("wb") as file:
        file.truncate(50 << 30)
    command.write("train.py", "try:\n    open('huge.npy', 'r+b')\nexcept OSError:\n    pass")
    said = command("record", "train.py", status=2).stderr
    assert str(command.folder / "huge.npy") in said and "read-only" in said
    assert not list(command.folder.glob("results/*"))


FORKS = """
import os, sys


def main():
    for leave in (lambda: sys.exit(3), lambda: 1 / 0):
        if not (child := os.fork()):
            leave()
        print("status", os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


main()
import tensorflow as tf
step = tf.function(lambda: tf.map_fn(tf.square, tf.range(2)))
step()
"""


@pytest.mark.slow
def test_a_forked_child_ends_as_it_would_under_python(command):
    command.write("forks.py", FORKS)
    assert "status 3\nstatus 1\n" in command("record", "forks.py").stdout
    command.run("forks.py:step", calls=1, parallel_iterations=2, budget=0, out="run")
    logs = {file.read_text() for file in command.folder.glob("run/jobs/*/stdout.log")}
    assert logs == {"status 3\nstatus 1\n"}
