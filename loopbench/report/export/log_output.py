"""A parsed log as JSON and as CSV."""

import csv
import json
import math
from pathlib import Path
from typing import TextIO

from loopbench.logs.record import ParsedLog, Value
from loopbench.report.text import spreadsheet_cell

_BATCH = 10_000


def write_json(log: ParsedLog, out: TextIO, with_skipped: bool = False) -> None:
    """One document, written in batches so that a large log is not held twice."""
    answer = json.dumps({"summary": log.summary, "shows": log.shows})
    out.write(f'{answer[:-1]}, "records": [')
    for start in range(0, len(log.records), _BATCH):
        batch = [
            {"label": label, "values": _finite(values), "truncated": truncated, "line": line}
            for label, values, truncated, line in log.records[start : start + _BATCH]
        ]
        if start:
            out.write(", ")
        out.write(json.dumps(batch)[1:-1])
    rest = {
        "torn_lines": log.torn_lines,
        "skipped_lines": log.skipped_lines,
        "in_flight": log.in_flight,
        "warnings": log.warnings,
        "other_labels": log.other_labels,
    }
    if with_skipped:
        rest["skipped"] = [skipped._asdict() for skipped in log.skipped]
    out.write(f"], {json.dumps(rest)[1:]}\n")


def write_csv(log: ParsedLog, path: Path) -> None:
    """A row a record. `values` is a JSON list; `value` repeats a lone one, ready to chart."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["line", "label", "iteration", "value", "values", "truncated"])
        for record, (label, iteration) in zip(log.records, log.events(), strict=True):
            lone = record.values[0] if len(record.values) == 1 and not record.truncated else ""
            cells = (label, iteration, lone, encode(_finite(record.values)))
            writer.writerow([record.line, *map(spreadsheet_cell, cells), record.truncated])


def _finite(values: list[Value]) -> list[Value]:
    """JSON has no number for nan or inf."""
    return [str(v) if isinstance(v, float) and not math.isfinite(v) else v for v in values]
