import socketserver
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import pytest

from loopbench.protocol.containment import Effects

PROGRAMS = Path(__file__).parent / "programs"
collect_ignore_glob = [] if sys.platform == "linux" else ["*.py"]


@pytest.fixture(scope="session")
def contained(tmp_path_factory):
    """Runs any command in a folder, and gives what it printed and its Effects."""

    def run(folder, *command, status=0, **options):
        scratch = Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))
        words = [sys.executable, PROGRAMS / "contained.py", scratch, *command]
        done = subprocess.run(
            words, cwd=folder, capture_output=True, text=True, timeout=300, **options
        )
        assert done.returncode == status, done.stderr
        return done.stdout, Effects.read(scratch)

    return run


@pytest.fixture
def shop():
    """A server on loopback that counts its connections, and answers each with a price."""

    class Order(socketserver.BaseRequestHandler):
        def handle(self):
            server.orders += 1
            self.request.sendall(b"7")

    with socketserver.TCPServer(("127.0.0.1", 0), Order) as server:
        server.orders, server.port = 0, server.server_address[1]
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()
