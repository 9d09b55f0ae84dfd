"""Sharing work with a child changes no result, whatever becomes of the child."""

import subprocess
import sys

import pytest

_SCRIPT = """
import os, time, psutil
from loopbench.execution.leftovers import new_scratch_folder
from loopbench.report.figures.two_processes import shared

new_scratch_folder()  # starts the process that clears up after this one
parent, before = os.getpid(), psutil.Process().children()

def work(number):
    if os.getpid() != parent and number == 4:
        {fate}
    time.sleep(0.02)
    return bytes([number])

with shared([lambda n=n: work(n) for n in range(6)]) as results:
    print(list(b"".join(results)), end=" ")
print([child for child in psutil.Process().children() if child not in before])
"""


@pytest.mark.parametrize("fate", ["pass", "raise ValueError", "os._exit(3)", "time.sleep(100)"])
def test_the_results_come_in_turn_and_no_child_is_left(fate: str) -> None:
    script = _SCRIPT.format(fate=fate)
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )
    assert (done.stdout, done.stderr) == ("[0, 1, 2, 3, 4, 5] []\n", "")
