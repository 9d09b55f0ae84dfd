"""One Python process keeps one worker server for all its calls."""

import sys
import time

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
PROGRAM = """
import os
import tensorflow as tf

def main():
    return tf.constant([str(os.getppid()), os.environ.get("FLAVOUR", ""), "{word}"])
"""


@pytest.fixture
def call(command):
    """Gives the id of the server that ran a job, and what the job saw."""

    def called(word):
        command.write("asks.py", PROGRAM.format(word=word))
        run = command.run("asks.py:main", parallel_iterations=1, calls=1, budget=0)
        return run.to_json()["settings"][0]["results"][0]

    return called


def test_the_server_is_reused_and_reads_the_program_again(call):
    server, *seen = call("old")
    assert seen == ["", "old"]
    assert call("new") == [server, "", "new"]


@pytest.mark.slow
def test_the_server_is_replaced_when_the_environment_changes_or_it_ends(call, monkeypatch):
    server = call("old")[0]
    monkeypatch.setenv("FLAVOUR", "mint")
    other, *seen = call("new")
    assert seen == ["mint", "new"]
    assert not psutil.pid_exists(int(server))
    monkeypatch.undo()
    psutil.Process(int(other)).kill()
    assert call("last")[1:] == ["", "last"]


def test_recording_a_script_starts_no_server(command):
    command.write("waits.py", "import subprocess\nsubprocess.run(['sleep', '600'])")
    with command.start("record", "waits.py") as process:
        try:
            while not command.sleepers():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.02)
            family = psutil.Process(process.pid).children(recursive=True)
            words = {word for member in family for word in member.cmdline()}
        finally:
            process.kill()
    assert "loopbench.worker.recorder" in words and "loopbench.worker" not in words
