"""A real scheduler and two workers on loopback, each in a folder of its own."""

import contextlib
import json
import os
import socket
import socketserver
import subprocess
import sys
import threading
import time

import psutil
import pytest

from loopbench.execution import machine

pytest.importorskip("distributed")
pytestmark = pytest.mark.slow

PROGRAM = """
import os, pathlib, subprocess

import numpy as np
import tensorflow as tf

from package.scale import SCALE


def work(k):
    trap = pathlib.Path(os.environ["TRAP"])
    if os.environ["LOOPBENCH_HOST"] == "second" and trap.exists():
        subprocess.run(["sleep", "600"], cwd=trap.parent)
    return np.int32(k * SCALE)


@tf.function
def main():
    return tf.map_fn(lambda k: tf.numpy_function(work, [k], tf.int32, stateful=False), tf.range(4))
"""


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, module_command):
    import distributed

    module_command.write("loop.py", PROGRAM)
    (module_command.folder / "package").mkdir()
    module_command.write("package/__init__.py", "")
    module_command.write("package/scale.py", "SCALE = 3")
    contact = tmp_path_factory.mktemp("cluster") / "scheduler.json"
    with contextlib.ExitStack() as started:

        def start(name, *arguments):
            process = subprocess.Popen(
                [
                    sys.executable,
                    "-m",
                    "dask",
                    *arguments,
                    "--host",
                    "127.0.0.1",
                    "--no-dashboard",
                    "--dashboard-address",
                    "127.0.0.1:0",
                    "--scheduler-file",
                    contact,
                ],
                cwd=tmp_path_factory.mktemp(name),
                env=os.environ
                | {"LOOPBENCH_HOST": name, "TRAP": str(module_command.folder / "trap")},
            )
            started.callback(process.wait)
            started.callback(process.kill)
            return process

        start("scheduler", "scheduler", "--port", "0")
        wait_until(lambda: contact.exists() and contact.read_text().endswith("}"))
        workers = {name: start(name, "worker", "--no-nanny") for name in ("first", "second")}
        address = json.loads(contact.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(2, timeout=120)
        yield address, workers


def timing_hosts(run):
    hosts = {}
    for file in run.glob("jobs/*-timing-*/result.json"):
        hosts.setdefault(file.parent.name.split("-timing")[0], set()).add(
            json.loads(file.read_text())["host"]
        )
    return hosts


def test_jobs_spread_and_a_timing_block_keeps_to_one_host(cluster, module_command):
    flags = ("-p", "1,2,4", "--threads", "2,4", "--budget", 0.1, "--out", "spread")
    settings = module_command.json("run", "loop.py:main", *flags, "--cluster", cluster[0])[
        "settings"
    ]
    assert all(s["results"] == [[0, 3, 6, 9]] and s["median_s"] > 0 for s in settings)
    assert {host for s in settings for host in s["hosts"]} == {"first", "second"}
    assert [len(hosts) for hosts in timing_hosts(module_command.folder / "spread").values()] == [
        1,
        1,
    ]


def test_a_recording_spares_the_workers_the_scripts_data_files(cluster, module_command):
    module_command.write(
        "script.py",
        """
        import os
        import numpy as np
        import tensorflow as tf
        from package.scale import SCALE

        rows = np.loadtxt("rows.txt", np.int32)
        os.remove("rows.txt")
        work = lambda k: tf.numpy_function(lambda v: np.int32(v * SCALE), [k], tf.int32)
        tf.function(lambda x: tf.map_fn(work, x))(rows)
        """,
    )
    module_command.write("rows.txt", "1 2")
    flags = ("-p", "1,2", "--calls", 2, "--budget", 0, "--cluster", cluster[0])
    settings = module_command.json("run", "script.py", *flags)["settings"]
    assert [s["results"] for s in settings] == [[[3, 6]]] * 2
    assert {host for s in settings for host in s["hosts"]} <= {"first", "second"}


@contextlib.contextmanager
def slow_link(address):
    """Another address for the scheduler, from which its answers come at under 200 kB a second."""
    scheduler = ("127.0.0.1", int(address.rpartition(":")[2]))

    def carry(source, sink, pause):
        with contextlib.suppress(OSError):
            while chunk := source.recv(20_000):
                sink.sendall(chunk)
                time.sleep(pause * len(chunk))
            sink.shutdown(socket.SHUT_WR)

    class Link(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(scheduler) as far:
                threading.Thread(target=carry, args=(self.request, far, 0), daemon=True).start()
                carry(far, self.request, 1 / 200_000)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Link) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"tcp://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


ONCE = ("-p", 1, "--calls", 1, "--budget", 0, "--mode", "function")


def test_a_slow_download_is_no_lost_worker(cluster, module_command):
    module_command.write("wordy.py", PROGRAM + "print(os.urandom(250_000).hex())")
    with slow_link(cluster[0]) as address:
        done = module_command("run", "wordy.py:main", *ONCE, "--json", "--cluster", address)
    assert "Lost" not in done.stderr
    assert json.loads(done.stdout)["settings"][0]["results"] == [[0, 3, 6, 9]]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("np.loadtxt(pathlib.Path(__file__).with_name('table.txt'))", "sends no data files"),
        ("tf.io.read_file('table.txt')", "sends no data files"),
        ("import loose.table", "give it an __init__.py"),
    ],
)
def test_what_only_this_machine_has_is_named_as_the_cause(cluster, module_command, line, cause):
    (module_command.folder / "loose").mkdir(exist_ok=True)
    module_command.write("loose/table.py", "")
    module_command.write("table.txt", "1 2")
    module_command.write("reads.py", PROGRAM + line)
    flags = (*ONCE, "--cluster", cluster[0])
    error = module_command.json("run", "reads.py:main", *flags, status=1)["settings"][0]["error"]
    assert cause in error and "Dask worker" in error and "loopbench-" not in error


def test_a_workers_jobs_are_contained(cluster, module_command):
    ledger = module_command.folder / "ledger.txt"
    module_command.write("writes.py", f"{PROGRAM}open({str(ledger)!r}, 'a').write('a line')")
    module_command("run", "writes.py:main", *ONCE, "--cluster", cluster[0])
    assert not ledger.exists()


def test_a_worker_that_ends_mid_job_costs_nothing(cluster, module_command):
    address, workers = cluster
    (module_command.folder / "trap").touch()
    flags = ("-p", "1,2,3,4", "--budget", 0.1, "--timeout", 280, "--json", "--cluster", address)
    with module_command.start("run", "loop.py:main", *flags) as run:
        try:
            wait_until(module_command.sleepers)
            family = psutil.Process(workers["second"].pid).children(recursive=True)
            workers["second"].kill()
            out, err = run.communicate(timeout=200)
        finally:
            run.kill()
    assert run.returncode == 0 and "Lost the worker" in err, err
    assert [(s["status"], s["hosts"]) for s in json.loads(out)["settings"]] == [
        ("ok", ["first"])
    ] * 4
    assert not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in family)


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "bogus://127.0.0.1:{}", "127.0.0.1:x{}"])
def test_an_address_where_no_scheduler_is(command, form):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = form.format(silent.getsockname()[1])
        said = command("run", "counter", "--cluster", address, status=2).stderr
    assert "No Dask scheduler answers" in said
    assert list(command.folder.iterdir()) == []


@pytest.mark.skipif(sys.platform != "linux", reason="containers share only a Linux kernel")
def test_containers_of_one_machine_count_as_one_unless_they_are_named(monkeypatch):
    def identity(name):
        monkeypatch.setattr("platform.node", lambda: name)
        return machine.identity()

    monkeypatch.delenv("LOOPBENCH_HOST", raising=False)
    assert identity("first") == identity("second")
    monkeypatch.setenv("LOOPBENCH_HOST", "own")
    assert identity("first") == "own"
