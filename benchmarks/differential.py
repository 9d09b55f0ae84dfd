"""Holds `check` against plain TensorFlow, on random programs.

A program that varies there must never be `cannot_vary`, and one that runs there must never make
loopbench fail. `python benchmarks/differential.py FIRST LAST` tries a range of seeds.
"""

import contextlib
import itertools
import json
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from commands import PROGRAMS
from random_programs import FEATURES, generate

import loopbench

WANTED = 500  # programs that run in plain TensorFlow; the seeds are taken in turn from 0
_RUN_EVERY = 5  # of the seeds; these also go through `run` and its report


class Trial(NamedTuple):
    seed: int
    plain: str  # "steady" or "varies"
    verdict: str  # of `check`, or "crashed"
    detail: str


def trials(seeds: Iterable[int]) -> Iterator[Trial]:
    """Leaves out the programs that TensorFlow itself refuses, or that raise in every call."""
    command = [sys.executable, PROGRAMS / "free_outcomes.py"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, text=True, **pipes) as peer,
    ):
        for seed in seeds:
            file = Path(folder, f"random_{seed}.py")
            file.write_text(generate(seed).source)
            print(file, file=peer.stdin, flush=True)
            plain = json.loads(peer.stdout.readline())
            if plain["distinct"] > plain["raised"]:
                verdict = _verdict(file, seed % _RUN_EVERY == 0, may_raise=plain["raised"])
                yield Trial(seed, "varies" if plain["distinct"] > 1 else "steady", *verdict)


def _verdict(file: Path, also_run: bool, may_raise: bool) -> tuple[str, str]:
    target = f"{file}:main"
    try:
        answer = loopbench.check(target)
        if also_run:
            settings = {"parallel_iterations": [1, 4], "calls": 1, "budget": 0}
            run = loopbench.run(target, out=file.with_suffix(""), **settings)
            if run.problems and not may_raise:
                return "crashed", run.problems[0]
    except Exception as error:
        its_own = may_raise and isinstance(error, loopbench.ProgramError)
        return "program fails" if its_own else "crashed", repr(error)
    return answer.verdict, answer.reason


def measure() -> dict[str, Any]:
    with contextlib.closing(trials(itertools.count())) as stream:
        found = list(itertools.islice(stream, WANTED))
    features = Counter(name for trial in found for name in generate(trial.seed).features)
    return {
        "programs": len(found),
        "seeds": found[-1].seed + 1,
        "unsound": [t.seed for t in found if (t.plain, t.verdict) == ("varies", "cannot_vary")],
        "crashed": [trial.seed for trial in found if trial.verdict == "crashed"],
        "plain_then_check": Counter(f"{trial.plain}, {trial.verdict}" for trial in found),
        "flavours": Counter(generate(trial.seed).flavour for trial in found),
        "features": {name: features[name] for name in FEATURES},
    }


if __name__ == "__main__":
    for one in trials(range(int(sys.argv[1]), int(sys.argv[2]) + 1)):
        print(*one, sep="\t", flush=True)
