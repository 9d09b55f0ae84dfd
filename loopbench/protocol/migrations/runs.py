"""The files of a run, from formats 1 and 2.

A run that was resumed holds files of more than one format. So each job, and each file beside the
jobs, states its own.
"""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from loopbench.protocol.files import (
    CHECK_FILE,
    JOB_FILE,
    OPTIONS_FILE,
    RESULT_FILE,
    RUN_FORMAT,
    WIDE_CHECK_FILE,
)
from loopbench.protocol.jobs import CONTROL, WRITTEN_ARM, arm_name
from loopbench.protocol.migrations import sentences
from loopbench.protocol.migrations.recordings import with_typed_notes

Json = dict[str, Any]

_MANIFEST_FILE = "manifest.json"
_TIMING = re.compile(r"(?P<owner>.+)-timing-(?P<round>\d+)")
_TIMING_OF_TUNE = re.compile(r"(?P<stage>search|confirm)(?P<round>\d+)-.+")
_ARRAY_NAME = re.compile(r"the output|output (?P<output>\d+)|the variable (?P<variable>.*)", re.S)
_OTHER_FORM = re.compile(r"is (.+)(\[[\d, ]*\]), and was (.+)(\[[\d, ]*\])")
_GAP_KINDS = {
    "is new": "new",
    "is missing": "missing",
    "has other values": "content",
    "has an infinity or a NaN in another place": "not_finite",
}
_SKIPPED = {
    "needs_source": r"That needs the program's Python source",
    "high_enough": r"It is predicted to gain nothing: ",
    "no_gain": r"It is predicted to gain nothing\. ",
    "slower": r"It is predicted to be (?P<ratio>[\d.,]+)x slower",
    "no_intra_op_work": r"The call spends its time waiting or in Python",
    "callback_in_batch": r"A call to Python cannot be vectorised: (?P<op>.*)\.$",
    "dependent_iterations": r"The iterations are not independent, because of (?P<op>.*)\.$",
    "callback_under_xla": r"XLA cannot compile a call to Python: (?P<op>.*)\.$",
    "unreached": r"",
}


class StoredRun(NamedTuple):
    """A run as it lies on the disk."""

    command: str
    first_block: Json
    has_finished: Callable[[str], bool]
    job_file: Callable[[str, str], Json]  # takes the job's name and the file's


def request(run: StoredRun, job: str) -> Json:
    stored = run.job_file(job, JOB_FILE)
    data = _request_as_format_2(stored)
    return _request_as_format_3(run, job, data) if _format_of_job(stored) < 3 else data


def result(run: StoredRun, job: str) -> Json:
    data, asked = run.job_file(job, RESULT_FILE), run.job_file(job, JOB_FILE)
    found = _format_of_job(asked)
    if found < 2:
        data = _result_as_format_2(asked["kind"], data)
    if found < 3:
        data = _result_as_format_3(run, job, _request_as_format_2(asked), data)
    return data


def other_file(name: str, data: Json) -> Json:
    """Takes a file beside the jobs. Before format 3, only the manifest stated a format."""
    if data.get("format", 2) >= RUN_FORMAT:
        return data
    if name in (CHECK_FILE, WIDE_CHECK_FILE):
        return sentences.check(data)
    if name == _MANIFEST_FILE:
        return _manifest_as_format_3(data)
    if name == OPTIONS_FILE:
        return data | {"options": [_option_as_format_3(option) for option in data["options"]]}
    return data


def _format_of_job(request: Json) -> int:
    """Jobs state their format from format 3 on. The manifest cannot tell 1 from 2, since d0ad6ac
    marked a run of format 1 as 2 when it resumed it, and left its jobs as they were."""
    return request.get("format", 2 if "setup" in request else 1)


# From format 2 to format 3


def _manifest_as_format_3(data: Json) -> Json:
    def converted(block: Json) -> Json:
        return block | {"call": with_typed_notes(block["call"])} if block.get("call") else block

    experiments = [
        experiment | {"blocks": [converted(block) for block in experiment["blocks"]]}
        for experiment in data["experiments"]
    ]
    return data | {"experiments": experiments}


def _request_as_format_3(run: StoredRun, name: str, data: Json) -> Json:
    job = data["job"]
    if job["kind"] == "size":
        job = {"kind": "call", "counts": True}
    elif job["kind"] == "trial":
        job = job | {"parallel_iterations": job["windows"]}
    elif job["kind"] == "timing":
        names = _arm_names(run, name, data)
        arms = {names[arm]: value for arm, value in job["arms"].items()}
        arms = {arm: int(arm) if arm.isdigit() else value for arm, value in arms.items()}
        job = job | _turn(run, name, job) | {"arms": arms}
    return data | {"job": job}


def _result_as_format_3(run: StoredRun, name: str, asked: Json, data: Json) -> Json:
    if data["status"] != "ok":
        return data
    kind = asked["job"]["kind"]
    if kind == "survey":
        return sentences.survey(data)
    if kind == "observe":
        return data | {"trace": sentences.trace(data.get("trace"))}
    if kind == "drain":
        return sentences.drain(data)
    if kind == "trial":
        return data | {"gaps": [_gap_as_format_3(gap) for gap in data["gaps"]]}
    if kind == "timing":
        names = _arm_names(run, name, asked)
        return data | {
            key: {names[arm]: value for arm, value in data[key].items()}
            for key in ("nanoseconds", "cpu_nanoseconds")
        }
    return data


def _gap_as_format_3(gap: Json) -> Json:
    """Which array differed, and how, were parts of a sentence."""
    gap = gap | {"array": _matched(_ARRAY_NAME, gap["name"]).groupdict()}
    if gap["otherwise"] is None:
        return gap
    if gap["otherwise"] in _GAP_KINDS:
        return gap | {"kind": _GAP_KINDS[gap["otherwise"]]}
    dtype, shape, earlier_dtype, earlier_shape = _matched(_OTHER_FORM, gap["otherwise"]).groups()
    return gap | {
        "kind": "form",
        "form": {"dtype": dtype, "shape": json.loads(shape)},
        "earlier_form": {"dtype": earlier_dtype, "shape": json.loads(earlier_shape)},
    }


def _turn(run: StoredRun, name: str, job: Json) -> Json:
    """Only its name said to which block, stage and round a timing job belonged."""
    block = run.first_block["name"]
    if run.command == "tune":
        named = _matched(_TIMING_OF_TUNE, name)
        return {"block": block, "stage": named["stage"], "round": int(named["round"])}
    named = _matched(_TIMING, name)
    if run.command == "run":
        return {"block": named["owner"], "stage": "search", "round": int(named["round"])}
    fresh = named["owner"] in ("recommended", "written") or _only_confirmed(run)
    # Another pool was timed after every second process of the sweep.
    step = 1 if named["owner"] in (block, "recommended", "written") else 2
    stage = "confirm" if fresh else "search"
    return {"block": block, "stage": stage, "round": step * int(named["round"])}


def _only_confirmed(run: StoredRun) -> bool:
    """Whether `explain` timed just the setting that it predicted, and so timed nothing again."""
    sweep = _timed_first(run, run.first_block["name"])
    searched = not sweep or CONTROL in sweep["job"]["arms"]
    return not searched and not run.has_finished("recommended-timing-0")


def _arm_names(run: StoredRun, name: str, data: Json) -> dict[str, str]:
    """Arms are now named after their settings, so that one candidate has one name."""
    arms = data["job"]["arms"]
    names = {arm: arm if arm == CONTROL else arm_name(value) for arm, value in arms.items()}
    if run.command == "explain" and WRITTEN_ARM in arms:
        threads, block = data["setup"]["threads"], run.first_block
        search = _timed_first(
            run, block["name"] if threads == block["threads"] else f"threads{threads}"
        )
        if search and WRITTEN_ARM not in search["job"]["arms"]:
            survey = run.job_file(block["survey"], RESULT_FILE)
            own = next(loop for loop in survey["loops"] if loop["name"] in survey["swept"])
            names[WRITTEN_ARM] = arm_name(own["parallel_iterations"])
    return names


def _timed_first(run: StoredRun, owner: str) -> Json | None:
    job = f"{owner}-timing-0"
    return _request_as_format_2(run.job_file(job, JOB_FILE)) if run.has_finished(job) else None


def _matched(pattern: re.Pattern[str], text: str) -> re.Match[str]:
    if not (match := pattern.fullmatch(text)):
        raise LookupError(text)
    return match


def _option_as_format_3(option: Json) -> Json:
    levers = option["levers"] | {"parallel_iterations": option["levers"]["windows"]}
    skipped = None
    for why, pattern in _SKIPPED.items() if option["skipped"] else ():
        if match := re.match(pattern, option["skipped"]):
            found = match.groupdict()
            ratio = float(found["ratio"].replace(",", "")) if "ratio" in found else None
            skipped = {"why": why, "op": found.get("op"), "ratio": ratio}
            break
    return option | {"levers": levers, "skipped": skipped}


# From format 1 to format 2


def _request_as_format_2(data: Json) -> Json:
    if _format_of_job(data) > 1:
        return data
    return {"setup": data, "job": data["options"] | {"kind": data["kind"]}}


def _result_as_format_2(kind: str, data: Json) -> Json:
    if data["status"] != "ok":
        return data | {"fault": "input" if data.get("bad_input") else "program"}
    if kind == "drain":
        return data | data["evidence"]
    if kind == "timing":
        return data | {"load": data}
    if kind == "survey":
        messages = [printed["message"] for printed in data["prints"]]
        return data | {"execution": _execution(data), "messages": messages}
    return data


def _execution(survey: Json) -> Json:
    if survey["pipeline"]:
        return {"kind": "pipeline"}
    if survey["compiled_at"]:
        return {"kind": "xla", "asked_at": survey["compiled_at"]}
    if "graph" in survey:
        graph = _graph(survey["graph"])
        return survey | {"kind": "graph", "graph": graph, "unprofiled": survey.get("untraced")}
    too_long = {"missing": survey["untraced"]} if survey["untraced"] else None
    return survey | {
        "kind": "eager",
        "loop": survey["eager_loop"],
        "too_long": too_long,
        "ops": None,
    }


def _graph(graph: Json) -> Json:
    """Format 1 kept no functions, but noted whether an op hid a loop or a print."""
    functions = {}
    for node in graph["nodes"]:
        hidden = [
            op for key, op in (("hides_loop", "While"), ("hides_print", "PrintV2")) if node.get(key)
        ]
        if hidden:
            node["calls"] = [node["name"]]
            functions[node["name"]] = {op: {"name": op, "op": op, "path": op} for op in hidden}
    by_name = {key: {item["name"]: item for item in graph[key]} for key in ("nodes", "loops")}
    return graph | by_name | {"functions": functions}
