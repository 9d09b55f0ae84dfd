"""`schema`: which type stands behind each command's JSON, experiment files and the tables."""

from typing import Any

from typing_extensions import TypedDict

from loopbench.findings.calls import RecordingJson
from loopbench.findings.contents import Contents
from loopbench.findings.json_forms import ComparisonJson, PlanJson, ReportJson, RunJson
from loopbench.findings.table_rows import ArrivalRow, CallRow, OpRow, RecordRow, TimingRow
from loopbench.logs.json_forms import LogJson, LogRow
from loopbench.orders.allowed import AllowedOrders
from loopbench.races.answer import Check
from loopbench.races.replays import Replay, ReplayAll
from loopbench.report.export.json_schema import json_schema
from loopbench.speed.explanation import Explanation
from loopbench.speed.options.answer import Tuning
from loopbench.targets.schema import Experiment


class TableRows(TypedDict):
    settings: list[dict[str, Any]]
    """tables/settings.parquet: a row for each setting. It has `setting`, and the keys of a setting
    in `loopbench schema run` without `orders`. Lists and params are JSON text, and `allowed` is a
    float."""
    calls: list[CallRow]
    """tables/calls.parquet: a row for each call whose prints were captured."""
    records: list[RecordRow]
    """tables/records.parquet: a row for each print."""
    ops: list[OpRow]
    """tables/ops.parquet: a row for each time that an op ran in the profiled call."""
    timings: list[TimingRow]
    """tables/timings.parquet: a row for each timed call."""
    arrivals: list[ArrivalRow]
    """tables/arrivals.parquet: a row for each sample that a pipeline delivered."""
    run_summary: list[dict[str, Any]]
    """summary.csv of `run` and `explain`: the columns of `settings` without `stderr_tail`. A
    recorded call's result is given as a digest."""
    tune_summary: list[dict[str, Any]]
    """summary.csv of `tune`: a row for each option, with the keys of an option in `loopbench schema
    tune`."""
    parse_csv: list[LogRow]
    """The file of `parse --csv`: a row for each print. In every CSV, text that a spreadsheet would
    run as a formula starts with an apostrophe."""


WRITTEN: dict[str, Any] = {
    "run": RunJson,
    "plan": PlanJson,
    "report": ReportJson,
    "compare": ComparisonJson,
    "parse": LogJson,
    "orders": AllowedOrders,
    "replay": Replay | ReplayAll,
    "check": Check,
    "explain": Explanation,
    "tune": Tuning,
    "inspect": Contents,
    "record": RecordingJson,
    "tables": TableRows,
}


def schema(name: str) -> dict[str, Any]:
    if name != "experiment":
        return json_schema(WRITTEN[name])
    of_file = json_schema(Experiment, "validation")
    of_file["required"].remove("name")  # the file's own name is filled in as it is read
    return of_file
