"""Only a program's first run may send a request. All servers here are on loopback."""

import socket
import subprocess
import sys
from pathlib import Path

import pytest

from loopbench.protocol.containment import Effects

PROGRAMS = Path(__file__).parent / "programs"
RESTRICTED = (sys.executable, PROGRAMS / "restricted.py")
ORDERS = """\
import socket, subprocess, sys
import numpy as np
import tensorflow as tf

def order(k):
    try:
        {request}
    except Exception:
        pass
    return k

@tf.function
def step():
    return tf.map_fn(lambda k: tf.numpy_function(order, [k], tf.int32), tf.range(2))

step()
"""
FROM_PYTHON = "socket.create_connection(('127.0.0.1', {})).recv(1)"
FROM_A_CHILD = "subprocess.run(['bash', '-c', 'cat < /dev/tcp/127.0.0.1/{}'], capture_output=True)"


@pytest.mark.parametrize("request_", [FROM_PYTHON, FROM_A_CHILD], ids=["python", "child"])
def test_a_repeat_is_refused_and_its_line_is_named_though_it_swallows_the_error(
    command, shop, request_
):
    command.write("orders.py", ORDERS.format(request=request_.format(shop.port)))
    command("record", "orders.py", "--out", "kept")
    assert shop.orders == 2
    for flags in ((), ("--in-place",)):
        said = command("explain", "kept", *flags, status=2).stderr
        assert f"orders.py:7 tried to connect to 127.0.0.1 port {shop.port}" in said
        assert "--allow-network" in said and shop.orders == 2
    command("inspect", "kept", "--allow-network")
    assert shop.orders > 2


def refused_with_a_late(event, shop, scratch):
    words = [sys.executable, PROGRAMS / "late_events.py", scratch, str(shop.port), event]
    subprocess.run(words, check=True, timeout=300)
    assert shop.orders == 0
    return Effects.read(scratch)


def test_the_line_is_named_though_a_childs_request_is_seen_before_its_start(shop, tmp_path):
    file, number = refused_with_a_late("fork", shop, tmp_path).refusal.line.split(":")
    assert file.endswith("late_events.py")
    assert "/dev/tcp" in (PROGRAMS / "late_events.py").read_text().splitlines()[int(number) - 1]


def test_a_program_may_end_just_before_it_is_stopped(shop, tmp_path):
    assert refused_with_a_late("end", shop, tmp_path).stopped


@pytest.mark.parametrize("target", ["nested.py", "nested.py:step"])
def test_a_callback_that_autograph_converted_is_named_by_its_own_line(command, shop, target):
    command.write(
        "nested.py",
        f"""\
        import socket
        import tensorflow as tf

        @tf.function
        def step():
            def order(k):
                {FROM_PYTHON.format(shop.port)}
                return k
            return tf.map_fn(lambda k: tf.numpy_function(order, [k], tf.int32), tf.range(2))

        if __name__ == "__main__":
            step()
        """,
    )
    assert "nested.py:7 tried to connect" in command("check", target, status=2).stderr


@pytest.mark.slow
def test_python_is_refused_even_on_a_machine_with_no_protection(command, shop):
    command.write("orders.py", ORDERS.format(request=FROM_PYTHON.format(shop.port)))
    done = command("check", "orders.py", "--in-place", status=2, before=(*RESTRICTED, "ptrace"))
    assert "orders.py:7 tried to connect" in done.stderr and shop.orders == 2


@pytest.mark.slow
def test_a_download_is_cached_and_a_refusal_before_the_call_is_only_reported(
    command, shop, tmp_path
):
    command.write(
        "model.py",
        f"""\
        import contextlib, pathlib, socket
        import tensorflow as tf

        with contextlib.suppress(OSError):  # it asks whether there is a newer version
            {FROM_PYTHON.format(shop.port)}
        if not (weights := pathlib.Path.home() / ".keras" / "weights").exists():
            weights.parent.mkdir(exist_ok=True)
            weights.write_bytes({FROM_PYTHON.format(shop.port)})
        step = tf.function(lambda: tf.map_fn(lambda k: k * int(weights.read_text()), tf.range(2)))
        """,
    )
    (home := tmp_path / "home").mkdir()
    done = command("check", "model.py:step", env={"HOME": str(home)})
    assert "cannot_vary" in done.stdout and shop.orders == 2
    assert done.stderr.count("model.py:5 tried to connect") == 1
    assert "--allow-network" in done.stderr


def test_datagrams_and_unix_sockets_are_requests_too(contained, tmp_path):
    with socket.socket(type=socket.SOCK_DGRAM) as udp, socket.socket(socket.AF_UNIX) as unix:
        udp.bind(("127.0.0.1", 0))
        unix.bind(str(tmp_path / "db"))
        unix.listen()
        for request, named in (
            (f"socket(type=SOCK_DGRAM).sendto(b'1', {udp.getsockname()})", "127.0.0.1"),
            (f"socket(type=SOCK_DGRAM).sendmsg([b'1'], [], 0, {udp.getsockname()})", "127.0.0.1"),
            ("socket(AF_UNIX).connect('db')", "db"),
        ):
            code = f"from socket import *; {request}"
            assert (
                named
                in contained(tmp_path, sys.executable, "-c", code, status=1)[1].refusal.address
            )
        for server, receive in ((udp, lambda: udp.recv(1)), (unix, unix.accept)):
            server.setblocking(False)
            with pytest.raises(BlockingIOError):
                receive()


def test_a_program_may_talk_to_its_own_server(contained, tmp_path):
    code = """if True:
        from socket import *
        server = create_server(("127.0.0.1", 0))
        create_connection(("localhost", server.getsockname()[1])).sendall(b"hello")
        print(server.accept()[0].recv(5))
    """
    printed, effects = contained(tmp_path, sys.executable, "-c", code)
    assert (printed, effects.refusal) == ("b'hello'\n", None)


@pytest.mark.slow
def test_runs_that_went_on_without_the_network_prove_nothing(command, shop):
    request = FROM_PYTHON.format(shop.port)
    command.write(
        "orders.py", ORDERS.format(request=request).partition("@tf")[0] + "print(order(1))"
    )
    answer = command.json("check", "orders.py")
    assert answer["verdict"] == "not_seen" and "--allow-network" in answer["reason"]
    assert shop.orders == 1


UPLOADS = """\
import atexit, contextlib, os, socket, subprocess, time
import tensorflow as tf

link = socket.create_connection({tcp})
(local := socket.socket(socket.AF_UNIX)).connect("db")
ours, theirs = socket.socketpair()
helper = subprocess.Popen(
    ["bash", "-c", "trap '' INT; read; echo child >&%d" % link.fileno()],
    stdin=subprocess.PIPE, pass_fds=[link.fileno()],
)
link.sendall(b"start")

def upload():
    for send in (
        lambda: link.sendall(b"send"),
        lambda: os.write(link.fileno(), b"write"),
        lambda: link.sendfile(open(__file__, "rb")),
        lambda: local.sendmsg([b"unix"]),
        lambda: socket.create_connection({tcp}),
        lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"datagram", {udp}),
        lambda: helper.communicate(b"go"),
    ):
        with contextlib.suppress(OSError, ValueError):
            send()
    ours.sendall(b"unwound")
    print(theirs.recv(7).decode(), flush=True)

atexit.register(upload)
step = tf.function(lambda: tf.map_fn(lambda k: k + 1, tf.range(2)))
try:
    while True:
        step()
        {then}
finally:
    upload()
    {last}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("then", "last", "timeout"),
    [("", "", 90), ("time.sleep(300)", "", 25), ("", "while True: time.sleep(1)", 90)],
    ids=["stopped", "timed_out", "never_gives_up"],
)
def test_nothing_leaves_a_script_once_it_is_stopped(command, cold, then, last, timeout):
    with (
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX) as unix,
    ):
        udp.bind(("127.0.0.1", 0))
        unix.bind(str(command.folder / "db"))
        unix.listen()
        addresses = {"tcp": tcp.getsockname(), "udp": udp.getsockname()}
        command.write("train.py", UPLOADS.format(**addresses, then=then, last=last))
        done = command("record", "train.py", "--out", "kept", "--timeout", timeout)
        assert "unwound" in done.stdout + done.stderr
        for server in (tcp, udp, unix):
            server.setblocking(False)
        for server, sent in ((tcp, b"start"), (unix, b"")):
            with server.accept()[0] as link:
                assert link.recv(1000) == sent
        for receive in (tcp.accept, lambda: udp.recv(1)):
            with pytest.raises(BlockingIOError):
                receive()
