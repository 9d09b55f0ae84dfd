"""No process and no temporary file outlasts a command, however its program ends."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
PROGRAM = """
import os, pathlib, signal, subprocess, tempfile, time

import tensorflow as tf

STEP = int(pathlib.Path(tempfile.gettempdir(), "step.txt").read_text())
passing = tempfile.TemporaryDirectory(), tempfile.NamedTemporaryFile()


def leave_children():
    subprocess.Popen(["sleep", "600"], start_new_session=True)
    subprocess.run("sleep 600 &", shell=True, start_new_session=True, check=True)


def end(how):
    leave_children()
    if how == b"hangs":
        time.sleep(600)
    if how == b"killed":
        os.kill(os.getpid(), signal.SIGKILL)


@tf.function
def count():
    i = tf.constant(0)
    while i < 3:
        i += STEP
    return i


@tf.function
def main(how):
    tempfile.mkdtemp()
    tf.numpy_function(end, [how], [])
    return count()
"""
HANGS = """
import subprocess, time

def main():
    subprocess.run("sleep 600 &", shell=True, start_new_session=True, check=True)
    time.sleep(600)
"""


@pytest.fixture
def temp(command):
    (command.folder / "temp").mkdir()
    command.write("temp/step.txt", "2")
    return command.folder / "temp"


def left_in(temp):
    return sorted(path.name for path in temp.iterdir() if path.name != "step.txt")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fresh", "statuses"),
    [("0", {"well": "ok", "hangs": "timed_out", "killed": "crashed"}), ("1", {"well": "ok"})],
)
def test_jobs_leave_nothing_and_still_find_the_temp_folder(command, temp, fresh, statuses):
    command.write("loop.py", PROGRAM)
    flags = (*(f"--param=how={how}" for how in statuses), "--mode", "function", "--timeout", 8)
    settings = command.json(
        *("run", "loop.py:main", *flags, "-p", 1, "--calls", 1, "--budget", 0),
        env={"TMPDIR": str(temp), "LOOPBENCH_FRESH_PROCESSES": fresh},
        status=int(len(statuses) > 1),
    )["settings"]
    assert [setting["status"] for setting in settings] == list(statuses.values())
    assert settings[0]["results"] == [4]
    assert (left_in(temp), command.sleepers()) == ([], [])


def test_a_job_that_is_ended_takes_its_children_with_it(command):
    command.write("hangs.py", HANGS)
    keys = {"mode": "eager", "parallel_iterations": 1, "calls": 1, "budget": 0, "timeout": 2}
    (setting,) = command.run("hangs.py:main", **keys).to_json()["settings"]
    assert (setting["status"], command.sleepers()) == ("timed_out", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "for_real"), [("well", False), ("killed", False), ("killed", True)]
)
def test_a_script_leaves_only_the_files_that_it_means_to_keep(command, temp, how, for_real):
    last_lines = f"count()\nprint(tempfile.mkdtemp())\nend(b'{how}')"
    command.write("loop.py", PROGRAM + last_lines)
    env = {"TMPDIR": str(temp), "PYTHONDONTWRITEBYTECODE": ""}
    flags = ["--to-end"] if for_real else []
    made = Path(command("record", "loop.py", *flags, env=env).stdout.split()[0])
    assert (left_in(temp), command.sleepers()) == ([made.name] if for_real else [], [])
