"""Ctrl-C and SIGKILL in the middle of each command, and the command that comes next."""

import contextlib
import os
import signal
import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
BLOWS = pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
# The program stands still where a test has laid a trap, so that the blow lands at a known place.
TRAP = """
import glob, os, subprocess, time


def trap(name):
    if os.path.exists(name) and len(glob.glob("run/jobs/*/result.json")) >= int(open(name).read()):
        subprocess.run("sleep 600 > /dev/null 2>&1 &", shell=True, start_new_session=True)
        time.sleep(600)

"""
FUNCTION = """
import tensorflow as tf


def work(k):
    trap("in a job")
    return k


@tf.function
def main():
    return tf.map_fn(lambda k: tf.numpy_function(work, [k], tf.int32, stateful=False), tf.range(2))
"""
SCRIPT = """
trap("at the start")
import tensorflow as tf


@tf.function
def first():
    return tf.map_fn(tf.square, tf.range(3))


@tf.function
def second():
    return tf.map_fn(tf.negative, tf.range(3))


first()
trap("between calls")
second()
"""


def wait_until(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def has_ended(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def strike(command):
    """Ends a command at a trap, checks that nothing of it is left, and gives what it said."""
    command.write("loop.py", TRAP + FUNCTION)
    command.write("script.py", TRAP + SCRIPT)
    (temp := command.folder / "temp").mkdir()

    def strike(blow, place, *arguments, after_jobs=0):
        command.write(place, str(after_jobs))
        with command.start(*arguments, before=["setsid"], env={"TMPDIR": str(temp)}) as process:
            try:
                wait_until(lambda: command.sleepers() or process.poll())
                assert process.poll() is None, process.stderr.read()
                family = psutil.Process(process.pid).children(recursive=True)
                family += command.sleepers()
                (command.folder / place).unlink()
                os.killpg(process.pid, blow)  # as a terminal does
                said = process.communicate(timeout=120)[1]
            finally:
                process.kill()
        assert "Traceback" not in said
        assert process.returncode == (130 if blow == signal.SIGINT else -blow)
        assert ("Interrupted." in said) == (blow == signal.SIGINT)
        wait_until(lambda: all(map(has_ended, family)), 30)
        assert [path.name for path in temp.iterdir() if path.suffix != ".lock"] == []
        return said

    return strike


def finished(command):
    return {file: file.read_bytes() for file in command.folder.glob("run/jobs/*/result.json")}


@pytest.mark.slow
@BLOWS
@pytest.mark.parametrize(
    "words", [("explain", "-p", 2), ("tune", "--levers", "intra_threads")], ids=lambda w: w[0]
)
def test_measuring_keeps_its_jobs_and_resumes(command, strike, words, blow):
    arguments = (*words, "loop.py:main", "--budget", 0.1, "--out", "run")
    said = strike(blow, "in a job", *arguments, after_jobs=2)
    assert ("--out run --resume" in said) == (blow == signal.SIGINT)
    before = finished(command)
    assert len(before) >= 2 and command.json("report", "run")["partial"]
    assert "--resume" in command("report", "run").stdout
    assert "--resume" in command(*arguments, status=2).stderr
    command(*arguments, "--resume")
    assert before.items() <= finished(command).items()
    assert not command.json("report", "run")["partial"]
    assert [path.name for path in command.folder.glob("run/.*")] in ([], [".lock"])


@pytest.mark.slow
@BLOWS
@pytest.mark.parametrize("words", [("check",), ("replay", "--all")], ids=lambda w: w[0])
def test_a_question_leaves_nothing_behind(command, strike, words, blow):
    strike(blow, "in a job", *words, "loop.py:main")
    assert not (command.folder / "results").exists()


@pytest.mark.slow
@BLOWS
def test_a_recording_that_was_cut_short_says_so(command, strike, blow):
    strike(blow, "between calls", "record", "script.py", "--out", "kept")
    answer = command.json("check", "kept")
    assert (answer["call"], answer["of_loops"]) == ("first", "cannot_vary")
    assert answer["verdict"] == "not_seen"
    assert "What it had called by then is recorded" in answer["recording"]["notes"][-1]


def test_ctrl_c_before_any_call_leaves_no_recording(command, strike):
    strike(signal.SIGINT, "at the start", "record", "script.py", "--out", "kept")
    assert not (command.folder / "kept").exists()


def test_a_recording_killed_before_any_call_is_not_taken_for_a_program_without_loops(
    command, strike
):
    again = ("record", "script.py", "--out", "kept")
    strike(signal.SIGKILL, "at the start", *again)
    assert "was cut short" in command("check", "kept", status=2).stderr
    assert "was cut short" in command(*again, status=2).stderr


@pytest.mark.slow
def test_a_run_killed_while_recording_reports_nothing_and_records_again(command, strike):
    arguments = ("explain", "script.py", "-p", 2, "--budget", 0, "--out", "run")
    strike(signal.SIGKILL, "between calls", *arguments)
    assert "--resume" in command("report", "run").stdout
    answer = command.json(*arguments, "--resume")
    assert {answer["call"], *answer["recording"]["others"]} == {"first", "second"}
