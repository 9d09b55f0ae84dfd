"""Real faults. Those that could exhaust the machine run under a cap on memory and time."""

import json
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from loopbench.execution.local import WAITING, timing_turn

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and POSIX signals")
CAPPED = ("prlimit", f"--data={8 << 30}", "--core=0")
FAULTY = """
import ctypes, os, signal, subprocess, sys, time

import numpy as np
import tensorflow as tf


def misbehave(fault):
    fault = fault.decode()
    print("last words", file=sys.stderr, flush=True)
    if fault == "segfault":
        ctypes.string_at(0)
    if fault == "killed":  # what the kernel does when memory runs out
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "greedy":
        np.ones(1 << 40, np.uint8)
    if fault == "vanishes":
        os._exit(0)
    if fault == "hangs":
        subprocess.Popen(["sleep", "600"])
        time.sleep(300)
    return np.int32(3)


@tf.function
def main(fault="none"):
    if fault == "exits":
        sys.exit(0)
    n = tf.reshape(tf.numpy_function(misbehave, [fault], tf.int32), [])
    i = 0
    while i < n or fault in ("endless", "chatty"):
        if fault == "chatty":
            tf.print("x" * 100_000)
        i += 1
    return i
"""
OUTCOMES = {
    "endless": ("timed_out", "did not end within 6 s"),
    "segfault": ("crashed", "Segmentation fault"),
    "killed": ("crashed", "lack of memory"),
    "greedy": ("failed", "MemoryError"),
    "vanishes": ("crashed", "exit code 0"),
    "exits": ("failed", "sys.exit(0)"),
    "chatty": ("failed", "printed more than 256 MiB"),
    "none": ("ok", ""),
}
QUICK = ("-p", "1,2,3,4,5,6", "--budget", 0.1, "--calls", 5, "--out", "run")


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def finished(folder):
    return {f.parent.name: f.read_bytes() for f in folder.glob("run/jobs/*/result.json")}


@pytest.fixture
def here(command):
    command.write("faulty.py", FAULTY)
    return command


def assert_outcomes(settings, faults):
    for setting, fault in zip(settings, faults, strict=True):
        status, words = OUTCOMES[fault]
        assert setting["status"] == status and words in (setting["error"] or ""), setting
        if fault in ("endless", "segfault", "killed"):
            assert "last words" in setting["stderr_tail"]


@pytest.mark.slow
def test_each_sudden_end_becomes_its_settings_status(here):
    faults = ["segfault", "killed", "vanishes", "exits", "none"]
    keys = {"params": {"fault": faults}, "parallel_iterations": 2, "calls": 1, "budget": 0}
    assert_outcomes(here.run("faulty.py:main", **keys).to_json()["settings"], faults)


@pytest.mark.slow
def test_each_excess_becomes_its_settings_status(here):
    faults = ["endless", "greedy", "chatty", "none"]
    flags = [f"--param=fault={fault}" for fault in faults]
    flags += ["-p", 2, "--timeout", 6, "--budget", 0, "--out", "run"]
    answer = here.json("run", "faulty.py:main", *flags, status=1, before=CAPPED)
    assert_outcomes(answer["settings"], faults)
    assert sum(file.stat().st_size for file in here.folder.glob("run/**/*")) < 20 << 20


@pytest.mark.slow
@pytest.mark.parametrize("fresh", ["0", "1"])
def test_no_worker_outlives_a_killed_parent(here, fresh):
    arguments = ("run", "faulty.py:main", "--param", "fault=hangs", "--out", "run")
    with here.start(*arguments, before=CAPPED, env={"LOOPBENCH_FRESH_PROCESSES": fresh}) as parent:
        try:
            wait_until(here.sleepers)
            family = psutil.Process(parent.pid).children(recursive=True)
            assert "Another loopbench is writing" in here(*arguments, "--resume", status=2).stderr
        finally:
            parent.kill()

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(family) >= 2
    wait_until(lambda: all(map(gone, family)), 20)


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_is_partial_and_resumes(here, blow):
    with here.start("run", "faulty.py:main", *QUICK, before=CAPPED) as parent:
        wait_until(lambda: len(finished(here.folder)) >= 2)
        parent.send_signal(blow)
        said = parent.communicate()[1]
    assert "Traceback" not in said and ("--resume" in said) == (blow == signal.SIGINT)
    before = finished(here.folder)
    assert "This run is partial" in here("report", "run").stdout
    assert "partial" in (here.folder / "run" / "report.html").read_text(encoding="utf-8")
    resumed = here.json("run", "faulty.py:main", *QUICK, "--resume")
    assert not resumed["partial"]
    assert [(s["status"], s["calls"]) for s in resumed["settings"]] == [("ok", 5)] * 6
    assert before.items() <= finished(here.folder).items()


def test_resuming_refuses_what_has_changed(here):
    here.write("helper.py", "STEP = 1")
    here.write("faulty.py", "import helper\n" + FAULTY)
    start = ("run", "faulty.py:main", "-p", 1, "--budget", 0, "--out", "run")
    here.run("faulty.py:main", parallel_iterations=1, budget=0, out="run")

    def refusal(*flags):
        return here(*start, "--resume", *flags, status=2).stderr

    assert "threads of the experiment faulty" in refusal("--threads", 7)
    assert "seed was 0 and is now 1" in refusal("--seed", 1)
    here.write("helper.py", "STEP = 2")
    assert "helper.py, which the program faulty.py:main imports" in refusal()
    here.write("faulty.py", FAULTY)
    assert "the source of the program" in refusal()
    manifest = json.loads((here.folder / "run/manifest.json").read_text())
    manifest["versions"]["tensorflow"] = "2.0.0"
    here.write("run/manifest.json", json.dumps(manifest))
    assert 'the TensorFlow version was "2.0.0"' in refusal()


@pytest.mark.slow
def test_a_full_disk_loses_no_finished_job(here):
    private = ("unshare", "--map-root-user", "--mount")
    (here.folder / "disk").mkdir()
    mount = "mount -t tmpfs -o size=160k none disk"
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, "sh", "-c", mount], cwd=here.folder).returncode
    ):
        pytest.skip("this user may not mount a small file system")
    script = f'{mount} && "$@"; status=$?; cp -r disk/run run; exit $status'
    flags = ("counter_tensor_pruned", "-p", "1,2,3,4,5,6", "--budget", 0, "--calls", 600)
    said = here(
        "run",
        *flags,
        "--out",
        "disk/run",
        status=2,
        before=(*CAPPED, *private, "sh", "-c", script, "sh"),
    ).stderr
    assert "No space left on device" in said and "--resume" in said
    before = finished(here.folder)
    assert 2 <= len(before) < 7
    settings = here.json("run", *flags, "--out", "run", "--resume")["settings"]
    assert [s["orders"] for s in settings] == [{"i i i i i": 600}] * 6
    assert before.items() <= finished(here.folder).items()


@pytest.mark.slow
def test_timing_waits_for_another_runs_turn(here, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(here.folder))
    arguments = ("run", "counter", "-p", 1, "--budget", 0.1, "--out", "run")
    with here.start(*arguments, env={"TMPDIR": str(here.folder)}) as other:
        with timing_turn(pytest.fail):
            assert any(WAITING in line for line in other.stderr)
            assert not any("timing" in name for name in finished(here.folder))
        other.communicate()
    assert other.returncode == 0 and any("timing" in name for name in finished(here.folder))
