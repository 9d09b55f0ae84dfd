"""Drawing in other processes changes no picture, whatever becomes of them, and leaves none."""

import subprocess
import sys

import pytest

# A new interpreter, since a process that has imported TensorFlow never forks to draw.
_SCRIPT = """
import os, signal, threading, psutil
from matplotlib.figure import Figure
from loopbench.execution import machine
from loopbench.report.document import Document, Plot
from loopbench.report.figures import plots
from loopbench.report.figures.style import Drawing

parent = os.getpid()

def draw(number):
    place = "here" if os.getpid() == parent else "elsewhere"
    if place == "elsewhere" and number == 2:
        {fate}
    return Drawing(str(number), place, Figure((1, 1))) if number != 1 else None

plots.DRAWERS["order"] = draw
machine.cores = lambda: 2
{before}
pictures = plots.draw_plots(Document([Plot("order", n, "p") for n in range(4)])).values()
print(*(picture.file for picture in pictures), psutil.Process().children())
print(*(picture.caption for picture in pictures))
"""
_WHOLE = "p-0.png p-2.png p-3.png []"
_ANOTHER_THREAD = "threading.Thread(target=signal.pause, daemon=True).start()"


def drawn(fate="pass", before=""):
    command = [sys.executable, "-c", _SCRIPT.format(fate=fate, before=before)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def test_the_pictures_come_in_turn_from_other_processes():
    done = drawn()
    assert (done.stdout, done.stderr) == (f"{_WHOLE}\nelsewhere elsewhere elsewhere\n", "")


@pytest.mark.slow
def test_what_a_killed_process_left_is_drawn_here():
    done = drawn(fate="os.kill(os.getpid(), signal.SIGKILL)")
    assert done.stdout.startswith(_WHOLE) and done.stdout.endswith("here here\n")


@pytest.mark.slow
def test_a_caller_with_threads_is_not_forked():
    assert drawn(before=_ANOTHER_THREAD).stdout == f"{_WHOLE}\nhere here here\n"


@pytest.mark.slow
def test_no_process_outlasts_a_killed_caller():
    ids = "print(*(child.pid for child in psutil.Process(parent).children()), flush=True)"
    # The output ends only when all the processes that share it have.
    done = drawn(fate=f"{ids}; os.kill(parent, signal.SIGKILL); signal.pause()")
    assert done.returncode == -9 and len(done.stdout.split()) == 2
