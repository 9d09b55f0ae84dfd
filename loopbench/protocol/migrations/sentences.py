"""Turns the sentences that formats 1 and 2 stored as evidence into types.

The patterns are those releases' own words, and so never change.
"""

import re
from typing import Any

Json = dict[str, Any]

_OPAQUE = {
    "devices": r"the graph runs on more than one device",
    "unplaced_loop": r"the loop (?P<name>.*) cannot be traced back",
    "while_op": r"(?P<name>.*) runs as one While op",
}
_UNREFERENCED = {
    "irregular": r"two sequential ",
    "no_time": r"there was no time ",
    "shared_producer": r"several (queues|threads) take turns ",
    "copy_failed": r"its sequential copy failed with (?P<error>.*)",
}
_DRAIN_NOTES = {
    "unbatched": r"No batch of samples was found",
    "other_batch_size": r"The first batch has ",
    "tensors_left_out": r"Left out ",
    "digests_timed": r"The rate includes ",
    "new_data": r"The program makes different data ",
    "stages_untried": r"There was no time ",
}
_HAZARDS = {
    "threads": r"(?P<threads>\d+) threads fill one queue",
    "shared_producer": r"(the threads of several queues|several threads) read ",
    "overtakes": r"a parallel ((?P<stage>\w+)|tf\.data step) is not deterministic",
    "shares": r"the calls of a parallel (?P<stage>\w+) share |parallel tf\.data calls may share ",
    "unread_graph": r"its graph could not be read",
}
_STATELESS = re.compile(r"tf\.[\w.]*stateless_\w+|\d+ more")  # a long list ends in "and 2 more"


def _typed(patterns: dict[str, str], text: str) -> Json:
    for kind, pattern in patterns.items():
        if match := re.match(pattern, text):
            return {"kind": kind} | match.groupdict()
    raise LookupError(text)


def survey(data: Json) -> Json:
    run = data["execution"]
    if run["kind"] == "graph":
        graph = run["graph"]
        unknown = graph.get("unknown") and _typed(_OPAQUE, graph["unknown"])
        traces = list(map(trace, run["traces"]))
        run = run | {"graph": graph | {"unknown": unknown}, "traces": traces}
    elif run["kind"] == "eager":
        run = run | {"too_long": trace(run.get("too_long"))}
    return data | {"execution": run}


def trace(data: Json | None) -> Json | None:
    """A call that was too long to trace has a sentence in place of its rows."""
    return data | {"too_long": True} if data and "missing" in data else data


def drain(data: Json) -> Json:
    hazards = [_typed(_HAZARDS, text) for text in data["traits"]["races"]]
    return data | {
        "traits": data["traits"] | {"hazards": hazards},
        "unknown": data["unknown"] and _typed(_UNREFERENCED, data["unknown"]),
        "notes": [
            _typed(_DRAIN_NOTES, text) | {"numbers": re.findall(r"\d+", text)}
            for text in data["notes"]
        ],
    }


def check(data: Json) -> Json:
    """A reason and its assumptions are only ever shown, so they stay as messages."""
    return data | {
        "grounds": [{"kind": "message", "message": data["reason"]}],
        "assumed": [{"kind": "message", "message": text} for text in data["assumptions"]],
        "races": [race | {"culprits": _culprits(race["fix"])} for race in data["races"]],
        "unvouched": [op | {"path": _path(op)} for op in data.get("unvouched", ())],
    }


def _culprits(fix: str) -> Json:
    return {
        "stateless": _STATELESS.findall(fix),
        "callback": "The Python code keeps state" in fix,
        "wrongly_pure": "drop stateful=False" in fix,
    }


def _path(unvouched: Json) -> str:
    """The reason has the path only of an op that has no source."""
    match = re.search(rf"{re.escape(unvouched['op'])} \((.*)\)", unvouched["reason"])
    return match[1] if match else ""
