"""Times the log parser beside `re.findall` with number conversion, on the same generated log.

Run `python benchmarks/parse_speed.py [MEGABYTES]`. 100 MB needs about 3 GB of memory.
"""

import gc
import json
import random
import re
import statistics
import sys
import time
from collections.abc import Callable, Sized

from loopbench.logs.parser import collector_paused, parse_text

ROUNDS = 3
NOISE = (
    "I0000 00:00:1700000000.205146   13670 port.cc:153] oneDNN custom operations are on.\n"
    "WARNING:tensorflow:From train.py:5: Print is deprecated and will be removed.\n"
)


def generate(megabytes: float, seed: int = 0) -> str:
    """A counter, a cut tensor and a float in shuffled order. No two lines are alike."""
    rng = random.Random(seed)
    parts: list[str] = []
    size = i = 0
    while size < megabytes * 1e6:
        records = [f"i:[{i}]", f"x:[{i} {i + 1} {i + 2}...]", f"loss:[{rng.random():.9g}]"]
        rng.shuffle(records)
        torn = rng.random() < 0.2
        part = ("{}{}\n\n{}\n" if torn else "{}\n{}\n{}\n").format(*records)
        parts.append(part if i % 5000 else NOISE + part)
        size += len(parts[-1])
        i += 1
    return "".join(parts)


def peer(text: str) -> list[tuple[str, list[float]]]:
    """What one would write by hand: no line numbers, no tears counted, no noise told apart."""
    return [
        (label, list(map(float, numbers.removesuffix("...").split())))
        for label, numbers in re.findall(r"(\w+):\[([^\]]*)\]", text)
    ]


def _timed(parse: Callable[[str], Sized], text: str) -> tuple[float, int]:
    """The parser pauses the garbage collector, so it is paused for both sides."""
    gc.collect()
    with collector_paused():
        start = time.perf_counter()
        records = parse(text)
        return time.perf_counter() - start, len(records)


def measure(megabytes: float = 100) -> dict[str, float]:
    text = generate(megabytes)
    # Whichever side runs first pays for memory that the machine has never used, so they alternate.
    sides = (lambda text: parse_text(text).records, peer)
    rounds = [[_timed(parse, text) for parse in sides] for _ in range(ROUNDS)]
    (_, records), (_, peer_records) = rounds[0]
    if records != peer_records:
        raise RuntimeError(f"the parser found {records} records and its peer {peer_records}")
    ours_s, peer_s = (statistics.median(s for s, _ in side) for side in zip(*rounds, strict=True))
    return {"ours_s": ours_s, "peer_s": peer_s, "ratio": peer_s / ours_s, "records": records}


if __name__ == "__main__":
    print(json.dumps(measure(*map(float, sys.argv[1:2]))))
