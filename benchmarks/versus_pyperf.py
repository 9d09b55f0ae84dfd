"""Six settings of a 100 ms loop compared, beside `pyperf timeit` with its defaults."""

import json
from typing import Any

import commands

SETTINGS = (1, 2, 4, 8, 16, 32)


def measure() -> dict[str, Any]:
    """pyperf times one setting, which counts six times: the loop takes as long at each."""
    program = f"{commands.PROGRAMS / 'paged.py'}:main"
    ours, _ = commands.run(program, "-p", ",".join(map(str, SETTINGS)))
    verdicts = [setting["verdict"] for setting in ours.json()["settings"][1:]]
    setup = f"import sys; sys.path.insert(0, {str(commands.PROGRAMS)!r}); import paged"
    one = commands.python("-m", "pyperf", "timeit", "--quiet", "--setup", setup, "paged.main()")
    peer_s = one.seconds * len(SETTINGS)
    return {
        "ours_s": ours.seconds,
        "peer_s": peer_s,
        "ratio": peer_s / ours.seconds,
        "verdicts": verdicts,
    }


if __name__ == "__main__":
    print(json.dumps(measure()))
