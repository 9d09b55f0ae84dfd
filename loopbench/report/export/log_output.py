"""A parsed log as JSON and as CSV."""

import csv
import json
import math
from pathlib import Path
from typing import TextIO

from loopbench.logs.json_forms import LogJson, LogRow, RecordJson
from loopbench.logs.record import ParsedLog, Value
from loopbench.report.text import spreadsheet_cell

_BATCH = 10_000


def write_json(log: ParsedLog, out: TextIO, with_skipped: bool = False) -> None:
    """One document, written in batches so that a large log is not held twice."""
    answer: LogJson = {
        "summary": log.summary,
        "shows": log.shows,
        "records": [],
        "torn_lines": log.torn_lines,
        "skipped_lines": log.skipped_lines,
        "in_flight": log.in_flight,
        "warnings": log.warnings,
        "other_labels": log.other_labels,
    }
    if with_skipped:
        answer["skipped"] = [{"line": line, "text": text} for line, text in log.skipped]
    # No text can hold this, since its quotes would be escaped.
    before, opening, after = json.dumps(answer).partition('"records": [')
    out.write(before + opening)
    for start in range(0, len(log.records), _BATCH):
        batch: list[RecordJson] = [
            {"label": label, "values": _finite(values), "truncated": truncated, "line": line}
            for label, values, truncated, line in log.records[start : start + _BATCH]
        ]
        if start:
            out.write(", ")
        out.write(json.dumps(batch)[1:-1])
    out.write(f"{after}\n")


def write_csv(log: ParsedLog, path: Path) -> None:
    """A row a record. `values` is a JSON list; `value` repeats a lone one, ready to chart."""
    encode = json.JSONEncoder(ensure_ascii=False).encode
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(LogRow.__annotations__)
        for record, (label, iteration) in zip(log.records, log.events(), strict=True):
            lone = record.values[0] if len(record.values) == 1 and not record.truncated else ""
            cells = (label, iteration, lone, encode(_finite(record.values)))
            writer.writerow([record.line, *map(spreadsheet_cell, cells), record.truncated])


def _finite(values: list[Value]) -> list[Value]:
    """JSON has no number for nan or inf."""
    return [str(v) if isinstance(v, float) and not math.isfinite(v) else v for v in values]
