"""`summary.csv`: a row a setting, with the keys of `loopbench run --json`."""

import csv
import io
import json

from loopbench.findings.results import Findings
from loopbench.report.text import spreadsheet_cell
from loopbench.wording import clipped

_LEFT_OUT = ("orders", "stderr_tail")
_LONGEST_CELL = 30_000  # Excel holds 32,767 characters


def summary_csv(findings: Findings) -> bytes:
    rows = [
        {"setting": number}
        | {key: _cell(value) for key, value in setting.to_json().items() if key not in _LEFT_OUT}
        for number, setting in enumerate(findings.settings)
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel guesses another encoding


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    cell = spreadsheet_cell(value)
    return clipped(cell, _LONGEST_CELL) if isinstance(cell, str) else cell
