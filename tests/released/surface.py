"""Lists all that a program can rely on: flags, JSON keys, signatures, attributes and columns.

To record a release, run this file with that commit's loopbench, into COMMIT.txt beside it.
"""

import contextlib
import inspect
import json
import shutil
import tempfile
from pathlib import Path

from click.testing import CliRunner

import loopbench
from loopbench.cli import main

TESTS = Path(__file__).parent.parent
RUN = TESTS / "store" / "format1"
LOG = RUN / "jobs" / "two_lanes-0-p3-0" / "stderr.log"
RACY = f"{TESTS}/programs/racing_graphs.py:last_writer"
BLOCKED = f"{TESTS}/speed/programs/blocked.py:sums_in_variable"
SCRIPT = TESTS / "tuning" / "programs" / "slow_lookups.py"
ORDER = "i x " * 5
TABLES = ("settings", "calls", "records", "ops", "timings", "arrivals")
# The keys of these objects are data, such as names or settings.
MAPS = {"findings", "orders", "params", "variables", "windows", "events", "labels", "peak_bytes"}
MAPS |= {"predicted", "measured", "estimates", "levers"}


def flags():
    for name in main.list_commands(None):
        for one in main.get_command(None, name).params:
            takes = "nothing" if getattr(one, "is_flag", False) else one.nargs
            for spelling in (*one.opts, *one.secondary_opts):
                yield f"{name} {spelling} takes {takes}" + " repeatedly" * one.multiple


def signatures():
    for name in loopbench.__all__:
        if isinstance(found := getattr(loopbench, name), type):
            yield from (f"{name} is a {base.__name__}" for base in found.__mro__)
            continue
        for place, one in enumerate(inspect.signature(found).parameters.values()):
            if one.kind in (one.POSITIONAL_OR_KEYWORD, one.VAR_POSITIONAL):
                yield f"{name}() takes {one.name} at {place}"
            default = "a function" if inspect.isfunction(one.default) else one.default
            yield f"{name}() takes {one.replace(annotation=one.empty, default=default)}"


def keys(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{'*' if path.rpartition('.')[2] in MAPS else key}"
            yield inner
            yield from keys(inner, item)


def answers(run):
    def command(*words):
        printed = CliRunner().invoke(main, [*map(str, words), "--json"], catch_exceptions=False)
        return keys(f"{words[0]} --json ", json.loads(printed.stdout))

    yield from command("run", "counter", "--dry-run")
    yield from command("run", "counter", "-p", "1", "--calls", 2, "--budget", 0)
    yield from command("compare", run)
    yield from command("compare", run, run)
    yield from command("parse", LOG)
    found = {
        "load": loopbench.load(run),
        "compare": loopbench.compare(run),
        "parse_log": loopbench.parse_log(LOG),
        "allowed_orders": loopbench.allowed_orders("counter_tensor", 1, listing=40, sample=1),
        "replay": loopbench.replay("counter_tensor", ORDER, 2),
        "replay all": loopbench.replay("counter", parallel_iterations=1, all_orders=True),
        "check": loopbench.check(RACY),
        "inspect": loopbench.inspect("scoped_training", scope="net/block1"),
        "inspect loops": loopbench.inspect("counter"),
        "explain": loopbench.explain(
            BLOCKED, mode="function", parallel_iterations=[4], threads=[4], budget=0.1
        ),
        "tune": loopbench.tune(SCRIPT, levers="parallel_iterations,threads", budget=0),
        "record": loopbench.record(SCRIPT),
    }
    for name, answer in found.items():
        yield from (f"{name}().{one}" for one in dir(answer) if not one.startswith("_"))
        if hasattr(answer, "to_json"):
            yield from keys(f"{name}() as JSON ", json.loads(json.dumps(answer.to_json())))
    for table in TABLES:
        yield from (f"table {table} has {one}" for one in getattr(found["load"], table).columns)


def surface():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        return {*flags(), *signatures(), *answers(shutil.copytree(RUN, Path(folder, "run")))}


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
