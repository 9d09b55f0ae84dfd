"""Writes a run's report into its folder: the page, the plots, and the data beside them."""

import csv
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from loopbench.execution.results_folder import require_writable
from loopbench.findings.json_forms import SettingJson
from loopbench.findings.results import Findings
from loopbench.findings.tables import NAMES, Tables
from loopbench.report.document import Document
from loopbench.report.export.perfetto import trace_json
from loopbench.report.figures.plots import drawing_plots
from loopbench.report.page.html import page
from loopbench.report.text import spreadsheet_cell
from loopbench.speed.options.answer import DIFF_FILE, RANDOM_DIFF_FILE, Tuning
from loopbench.store.directory import PAGE_FILE, Run
from loopbench.wording import clipped

_LEFT_OUT = ("orders", "stderr_tail")
_LONGEST_CELL = 30_000  # Excel holds 32,767 characters


def write_report_files(run: Run, document: Document, data: Findings | Tuning) -> list[Path]:
    """Lists what it wrote, with the page first."""
    require_writable(run.path, is_run=True)
    own, experiments = run.own, run.manifest.experiments
    with drawing_plots(document) as wait_for_pictures:
        files = dict(_tuning_files(data) if isinstance(data, Tuning) else _findings_files(data))
        data_paths = [own.write(name, content) for name, content in files.items()]
        pictures = wait_for_pictures()
    for name in {DIFF_FILE, RANDOM_DIFF_FILE} - files.keys() if isinstance(data, Tuning) else ():
        own.remove(name)
    plots = [own.write(f"plots/{picture.file}", picture.png) for picture in pictures.values()]
    own.remove("plots/", but=plots)
    name = f"{len(experiments)} experiments" if experiments[1:] else experiments[0].experiment.name
    return [own.write(PAGE_FILE, page(document, pictures, name)), *plots, *data_paths]


def _findings_files(findings: Findings) -> Iterator[tuple[str, bytes]]:
    yield "summary.csv", summary_csv(findings)
    yield "trace.json", trace_json(findings)
    tables = Tables(findings)
    for name in NAMES:
        yield f"tables/{name}.parquet", tables[name].to_parquet(index=False)


def _tuning_files(answer: Tuning) -> Iterator[tuple[str, bytes]]:
    yield "summary.csv", _csv([option.to_json() for option in answer.options])
    for name, option in ((DIFF_FILE, answer.best), (RANDOM_DIFF_FILE, answer.with_any_random)):
        if option and option.diff:
            yield name, option.diff.encode()


def summary_csv(findings: Findings) -> bytes:
    rows = [
        {"setting": number}
        | {
            key: value
            for key, value in SettingJson.of(setting).to_json().items()
            if key not in _LEFT_OUT
        }
        | {"results": setting.shown_results}
        for number, setting in enumerate(findings.settings)
    ]
    return _csv(rows)


def _csv(rows: Sequence[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    writer.writerows({key: _cell(value) for key, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig")  # without the mark, Excel guesses another encoding


def _cell(value: object) -> object:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False)
    cell = spreadsheet_cell(value)
    return clipped(cell, _LONGEST_CELL) if isinstance(cell, str) else cell
