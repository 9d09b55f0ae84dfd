"""Writes all that is derived from a run's findings into its folder."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from loopbench.execution.results_folder import require_writable
from loopbench.findings.results import Findings
from loopbench.findings.tables import NAMES, Tables
from loopbench.protocol.evidence import Excerpt
from loopbench.report.export.perfetto import trace_json
from loopbench.report.figures.plots import drawing, rendered
from loopbench.report.page import frame
from loopbench.report.page.experiment_section import evidence_section, experiment_section
from loopbench.report.page.html import page
from loopbench.report.page.tuning_section import after_tuning, tuning_section
from loopbench.report.sections import Picture, Section, find
from loopbench.report.text import spreadsheet_cell
from loopbench.speed.options.answer import DIFF_FILE, Tuning
from loopbench.store.directory import PAGE_FILE
from loopbench.store.manifest import Manifest
from loopbench.store.own_files import OwnFiles
from loopbench.wording import clipped

_LEFT_OUT = ("orders", "stderr_tail")
_LONGEST_CELL = 30_000  # Excel holds 32,767 characters


def write_all(findings: Findings, answer: Section | None = None) -> list[Path]:
    """An `answer` stands at the top of the page, in place of the overview."""
    require_writable(findings.run.path, is_run=True)
    own, tables = findings.run.own, Tables(findings)
    with drawing(findings.experiments) as pictures:
        data = [
            own.write("summary.csv", summary_csv(findings)),
            own.write("trace.json", trace_json(findings)),
            *(own.write(f"tables/{n}.parquet", tables[n].to_parquet(index=False)) for n in NAMES),
        ]
        answer = answer and rendered(answer)
        section = evidence_section if answer else experiment_section
        sections = list(map(section, findings.experiments, pictures))
    plots = _write_plots(find(Picture, [answer, *sections] if answer else sections), own)
    opening, closing = frame.opening(findings, answer), frame.closing(findings)
    html = page(frame.title(findings), opening, [*sections, *closing])
    return [own.write(PAGE_FILE, html), *plots, *data]


def write_tuning(answer: Tuning, manifest: Manifest, excerpts: Sequence[Excerpt]) -> list[Path]:
    require_writable(answer.run, is_run=True)
    own, opening = OwnFiles(answer.run), rendered(tuning_section(answer, excerpts))
    plots = _write_plots(find(Picture, [opening]), own)
    html = page(manifest.experiments[0].experiment.name, opening, after_tuning(manifest))
    data = [own.write("summary.csv", _csv([one.to_json() for one in answer.options]))]
    if answer.best and answer.best.diff:
        data.append(own.write(DIFF_FILE, answer.best.diff.encode()))
    else:
        own.remove(DIFF_FILE)
    return [own.write(PAGE_FILE, html), *plots, *data]


def _write_plots(pictures: Iterable[Picture], own: OwnFiles) -> list[Path]:
    paths = [own.write(f"plots/{picture.file}", picture.png) for picture in pictures]
    own.remove("plots/", but=paths)
    return paths


def summary_csv(findings: Findings) -> bytes:
    rows = [
        {"setting": number}
        | {key: value for key, value in setting.to_json().items() if key not in _LEFT_OUT}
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
