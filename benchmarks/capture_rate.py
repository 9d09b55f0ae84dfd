"""Calls captured, parsed, checked and stored, beside a bare loop that prints to a file."""

import json
from typing import Any

import commands

SETTING = ("counter_tensor", "-p", 10, "--threads", 4, "--mode", "session", "--budget", 0)


def measure(calls: int = 200_000) -> dict[str, Any]:
    """Both are whole commands, and so both import TensorFlow. The peer runs before and after."""
    bare = (commands.PROGRAMS / "bare_session.py", "print", calls)
    before = commands.python(*bare)
    ours, _ = commands.run(*SETTING, "--calls", calls)
    after = commands.python(*bare)
    (setting,) = ours.json()["settings"]
    if (setting["calls"], setting["forbidden_seen"]) != (calls, 0):
        raise RuntimeError(f"not every call was captured and checked: {setting}")
    peer_s = (before.seconds + after.seconds) / 2
    return {"ours_s": ours.seconds, "peer_s": peer_s, "ratio": peer_s / ours.seconds}


if __name__ == "__main__":
    print(json.dumps(measure()))
