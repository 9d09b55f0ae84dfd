"""Holds `check` against plain TensorFlow, on random scripts and on random functions.

    python benchmarks/differential.py scripts|functions FIRST LAST > ROWS
    python benchmarks/differential.py summary ROWS...

The first prints a row for each seed, so that a run can be split. Develop with seeds below
FIRST_SEED: those from there on are for measuring.
"""

import argparse
import contextlib
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import commands
import random_programs
import random_scripts

import loopbench
from loopbench.execution.local import LocalWorkers

WANTED = 500  # of each part, that run in plain TensorFlow; the seeds are taken in turn
FIRST_SEED = 100_000
_RUN_EVERY = 5  # of the functions' seeds; these also go through `run` and its report
_OWN_CAUSES = (*random_scripts.CAUSES, "hash_order")  # any other is a pipeline's


class Trial(NamedTuple):
    seed: int
    plain: str  # "steady" or "varies"
    verdict: str  # of `check`, or "crashed"
    detail: str


class ScriptTrial(NamedTuple):
    seed: int
    plain: str
    verdict: str
    planted: str  # "nothing", or causes and "unknown" joined by "+"
    cause: str = ""
    line: str = ""
    blame: str = ""  # "right line", "right cause" or "other cause"; empty without a cause
    fix: str = (
        ""  # "unconfirmed", or for a confirmed diff "steady", "varies", "fails" or "rejected"
    )
    check_s: str = ""
    detail: str = ""


@contextlib.contextmanager
def _plain_tensorflow(*arguments: str) -> Iterator[Callable[[Path], dict[str, int]]]:
    command = [sys.executable, commands.PROGRAMS / "free_outcomes.py", *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, text=True, **pipes) as peer:

        def outcomes(file: Path) -> dict[str, int]:
            print(file, file=peer.stdin, flush=True)
            return json.loads(peer.stdout.readline())

        yield outcomes


def trials(seeds: Iterable[int]) -> Iterator[Trial]:
    """Leaves out the programs that TensorFlow itself refuses, or that raise in every call."""
    with tempfile.TemporaryDirectory() as folder, _plain_tensorflow() as outcomes:
        for seed in seeds:
            file = Path(folder, f"random_{seed}.py")
            file.write_text(random_programs.generate(seed).source)
            plain = outcomes(file)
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


@contextlib.contextmanager
def plain_scripts() -> Iterator[Callable[[Path], str]]:
    """Says of a script whether five plain runs are "steady", or it "varies" or "fails"."""
    with _plain_tensorflow("scripts") as outcomes:

        def behaviour(file: Path) -> str:
            found = outcomes(file)
            return "fails" if found["raised"] else "varies" if found["distinct"] > 1 else "steady"

        yield behaviour


def script_trials(seeds: Iterable[int]) -> Iterator[ScriptTrial]:
    """Leaves out the scripts that fail in plain TensorFlow.

    To save time, a script's plain runs take place while the next one is checked.
    """
    with (
        tempfile.TemporaryDirectory() as temporary,
        plain_scripts() as behaviour,
        ThreadPoolExecutor(1) as beside,
        mock.patch.object(LocalWorkers, "warm_scripts", True),
    ):

        def begun(seed: int) -> Future[ScriptTrial]:
            folder = Path(temporary, str(seed)).resolve()
            return beside.submit(_beside_plain, *_checked(seed, folder), folder, behaviour)

        for earlier, _ in itertools.pairwise(itertools.chain(map(begun, seeds), [None])):
            if (trial := earlier.result()).plain != "fails":
                yield trial


def _written(seed: int, folder: Path) -> Path:
    folder.mkdir(parents=True)
    file = folder / f"script_{seed}.py"
    file.write_text(random_scripts.generate(seed).source)
    return file


def _checked(seed: int, folder: Path) -> tuple[ScriptTrial, str | None]:
    """What `check` says, and its diff if that is confirmed."""
    script, file = random_scripts.generate(seed), _written(seed, folder / "checked")
    planted = "+".join([*script.planted, *["unknown"] * bool(script.unknown)]) or "nothing"
    trial, start = ScriptTrial(seed, "", "crashed", planted), time.perf_counter()
    try:
        with contextlib.chdir(file.parent):  # the diff's paths start here
            answer = loopbench.check(file)
            said, reason = answer.to_json(), answer.reason
    except Exception as error:
        return trial._replace(detail=repr(error)), None
    cause, line, diff = said.get("cause"), said.get("line"), said.get("diff")
    trial = trial._replace(
        verdict=answer.verdict,
        cause=cause or "",
        line=str(line or ""),
        blame=_blame(script, cause, line) if cause else "",
        fix="unconfirmed" if diff else "",
        check_s=f"{time.perf_counter() - start:.1f}",
        detail=reason,
    )
    return trial, diff if said.get("confirmed") else None


def _blame(script: random_scripts.Script, cause: str, line: int | None) -> str:
    if cause not in _OWN_CAUSES:
        cause = "unseeded" if cause.startswith("unseeded") else "race"
    lines = script.lines_of(cause)
    return "right line" if line in lines else "right cause" if lines else "other cause"


def _beside_plain(
    trial: ScriptTrial, diff: str | None, folder: Path, behaviour: Callable[[Path], str]
) -> ScriptTrial:
    file = _written(trial.seed, folder / "plain")
    trial = trial._replace(plain=behaviour(file))
    if not diff:
        return trial
    return trial._replace(fix=behaviour(file) if commands.patch(diff, file.parent) else "rejected")


def _seeds(found: Iterable[Trial | ScriptTrial]) -> list[int]:
    return [trial.seed for trial in found]


def _common_summary(found: Sequence[Trial | ScriptTrial]) -> dict[str, Any]:
    varying = [trial for trial in found if trial.plain == "varies"]
    return {
        "programs": len(found),
        "seeds": [min(_seeds(found)), max(_seeds(found))],
        "unsound": _seeds(trial for trial in varying if trial.verdict == "cannot_vary"),
        "crashed": _seeds(trial for trial in found if trial.verdict == "crashed"),
        "varying": len(varying),
        "varying_not_seen": sum(trial.verdict == "not_seen" for trial in varying),
        "plain_then_check": Counter(f"{trial.plain}, {trial.verdict}" for trial in found),
    }


def function_summary(found: Sequence[Trial]) -> dict[str, Any]:
    programs = [random_programs.generate(trial.seed) for trial in found]
    features = Counter(name for program in programs for name in program.features)
    return _common_summary(found) | {
        "flavours": Counter(program.flavour for program in programs),
        "features": {name: features[name] for name in random_programs.FEATURES},
    }


def script_summary(found: Sequence[ScriptTrial]) -> dict[str, Any]:
    varying = [trial for trial in found if trial.plain == "varies"]
    accused = [t for t in found if t.plain == "steady" and t.verdict in ("varies", "mismatched")]
    explained = [trial for trial in varying if trial.verdict == "varies" and trial.cause]
    blames = Counter(trial.blame for trial in explained)
    confirmed = [trial for trial in found if trial.fix not in ("", "unconfirmed")]

    def share(count: int) -> float:
        return count / len(varying) if varying else 1.0

    return _common_summary(found) | {
        "false_varies": _seeds(trial for trial in accused if trial.planted == "nothing"),
        "varies_unseen_in_plain": _seeds(trial for trial in accused if trial.planted != "nothing"),
        # These would be faults of the generator.
        "not_steady_as_built": _seeds(trial for trial in varying if trial.planted == "nothing"),
        "with_cause": share(len(explained)),
        "with_planted_cause": share(blames["right line"] + blames["right cause"]),
        "with_right_line": share(blames["right line"]),
        "without_cause": _seeds(trial for trial in varying if trial not in explained),
        "other_cause": _seeds(trial for trial in explained if trial.blame == "other cause"),
        "other_line": _seeds(trial for trial in explained if trial.blame == "right cause"),
        "unconfirmed_diffs": sum(trial.fix == "unconfirmed" for trial in found),
        "confirmed_diffs": len(confirmed),
        "diffs_that_held": sum(trial.fix == "steady" for trial in confirmed),
        "diffs_that_failed": _seeds(trial for trial in confirmed if trial.fix != "steady"),
        "planted": Counter(trial.planted for trial in found),
    }


class _Part(NamedTuple):
    trials: Callable[[Iterable[int]], Iterator[Any]]
    row: type
    summary: Callable[[Sequence[Any]], dict[str, Any]]


_PARTS = {
    "scripts": _Part(script_trials, ScriptTrial, script_summary),
    "functions": _Part(trials, Trial, function_summary),
}


def as_row(part: str, trial: Trial | ScriptTrial) -> str:
    return "\t".join(" ".join(str(field).split()) for field in (part, *trial))


def summary(rows: Iterable[str]) -> dict[str, Any]:
    """Of two rows for one seed, the later counts. Lines that are no rows are passed over."""
    found: dict[str, dict[int, Any]] = {}
    for row in rows:
        part, *fields = row.rstrip("\n").split("\t")
        if part in _PARTS:
            seed = int(fields[0])
            found.setdefault(part, {})[seed] = _PARTS[part].row(seed, *fields[1:])
    return {part: _PARTS[part].summary(sorted(kept.values())) for part, kept in found.items()}


def measure() -> dict[str, Any]:
    rows = []
    for name, part in _PARTS.items():
        with contextlib.closing(part.trials(itertools.count(FIRST_SEED))) as stream:
            for trial in itertools.islice(stream, WANTED):
                rows.append(as_row(name, trial))
                print(rows[-1], file=sys.stderr, flush=True)
    return summary(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    actions = parser.add_subparsers(dest="action", required=True)
    for name in _PARTS:
        seeds = actions.add_parser(name, help="print a row for each seed")
        seeds.add_argument("first", type=int)
        seeds.add_argument("last", type=int)
    actions.add_parser("summary", help="sum up rows").add_argument("files", nargs="+", type=Path)
    asked = parser.parse_args()
    if asked.action == "summary":
        print(json.dumps(summary(row for f in asked.files for row in f.read_text().splitlines())))
        return
    with open(os.dup(1), "w") as rows:
        os.dup2(2, 1)  # what the scripts print must not come between the rows
        for trial in _PARTS[asked.action].trials(range(asked.first, asked.last + 1)):
            print(as_row(asked.action, trial), file=rows, flush=True)


if __name__ == "__main__":
    main()
