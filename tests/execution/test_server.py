"""One Python process keeps one worker server for all its calls."""

import sys

import psutil
import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks its workers")
PROGRAM = """
import os
import tensorflow as tf

def main():
    return tf.constant([str(os.getppid()), os.environ.get("FLAVOUR", ""), "{word}"])
"""


def test_the_server_is_reused_until_it_ends_or_the_environment_changes(command, monkeypatch):
    folders = iter("abcd")

    def call(word):
        command.write("asks.py", PROGRAM.format(word=word))
        flags = ("-p", 1, "--calls", 1, "--budget", 0, "--out", next(folders))
        return command.json("run", "asks.py:main", *flags)["settings"][0]["results"][0]

    server, *rest = call("old")
    assert rest == ["", "old"]
    assert call("new") == [server, "", "new"]
    monkeypatch.setenv("FLAVOUR", "mint")
    other, *rest = call("new")
    assert rest == ["mint", "new"]
    assert not psutil.pid_exists(int(server))
    monkeypatch.undo()
    psutil.Process(int(other)).kill()
    assert call("last")[1:] == ["", "last"]
