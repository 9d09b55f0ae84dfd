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
from loopbench.protocol.journal import JOURNAL_FILE
from loopbench.report.document import Document
from loopbench.report.export.perfetto import trace_json
from loopbench.report.figures.plots import drawing_plots
from loopbench.report.page.html import page
from loopbench.report.text import spreadsheet_cell
from loopbench.speed.options.answer import DIFF_FILE, RANDOM_DIFF_FILE, Tuning
from loopbench.store.directory import PACKED_JOBS, PAGE_FILE, Run
from loopbench.wording import clipped

_DATA_FILES = ("summary.csv", "trace.json", "tables/", DIFF_FILE, RANDOM_DIFF_FILE)
_RAW_EVIDENCE = ("jobs/", PACKED_JOBS, JOURNAL_FILE)
_LEFT_OUT = ("orders", "stderr_tail")
_LONGEST_CELL = 30_000  # Excel holds 32,767 characters


def write_report_files(run: Run, document: Document, data: Findings | Tuning) -> list[Path]:
    """Lists what it wrote, with the page first."""
    require_writable(run.path, is_run=True)
    own, experiments = run.own, run.manifest.experiments
    with drawing_plots(document) as wait_for_pictures:
        files = dict(_tuning_files(data) if isinstance(data, Tuning) else _findings_files(data))
        data_paths = {name: own.write(name, content) for name, content in files.items()}
        pictures = wait_for_pictures()
    pngs = {f"plots/{picture.file}": picture.png for picture in pictures.values()}
    written = {name: own.write(name, png) for name, png in pngs.items()} | data_paths
    for stale in (*_DATA_FILES, "plots/"):
        own.remove(stale, but=written.values())
    beside = {name: path.relative_to(run.path).as_posix() for name, path in written.items()}
    beside |= {name: name for name in _RAW_EVIDENCE if (run.path / name).exists()}
    name = f"{len(experiments)} experiments" if experiments[1:] else experiments[0].experiment.name
    return [own.write(PAGE_FILE, page(document, pictures, name, beside)), *written.values()]


def _findings_files(findings: Findings) -> Iterator[tuple[str, bytes]]:
    if all(setting.status == "skipped" for setting in findings.settings):
        return  # `explain` found its answer in the journal, and tried no setting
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
