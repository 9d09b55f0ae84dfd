"""Writes all that is derived from a run's findings into its folder."""

import contextlib
import csv
import io
import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

from loopbench.findings.results import Findings
from loopbench.findings.tables import NAMES, Tables
from loopbench.protocol.evidence import Excerpt
from loopbench.report.export.perfetto import trace_json
from loopbench.report.figures.plots import drawing, rendered
from loopbench.report.figures.style import is_own_plot
from loopbench.report.page import frame
from loopbench.report.page.experiment_section import evidence_section, experiment_section
from loopbench.report.page.html import page
from loopbench.report.page.tuning_section import after_tuning, tuning_section
from loopbench.report.sections import Picture, Section, find
from loopbench.report.text import spreadsheet_cell
from loopbench.runs.manifest import Manifest
from loopbench.runs.permissions import require_writable
from loopbench.speed.options.answer import DIFF_FILE, Tuning
from loopbench.wording import clipped

_LEFT_OUT = ("orders", "stderr_tail")
_LONGEST_CELL = 30_000  # Excel holds 32,767 characters


def write_all(findings: Findings, answer: Section | None = None) -> list[Path]:
    """An `answer` stands at the top of the page, in place of the overview."""
    require_writable(run := findings.run.path, is_run=True)
    with drawing(findings.experiments) as pictures:
        data = [
            replace(run / "summary.csv", summary_csv(findings)),
            replace(run / "trace.json", trace_json(findings)),
            *_write_tables(Tables(findings), own_folder(run / "tables")),
        ]
        answer = answer and rendered(answer)
        section = evidence_section if answer else experiment_section
        sections = list(map(section, findings.experiments, pictures))
    every = find(Picture, [answer, *sections] if answer else sections)
    plots = _write_plots(every, own_folder(run / "plots"))
    opening, closing = frame.opening(findings, answer), frame.closing(findings)
    html = page(frame.title(findings), opening, [*sections, *closing])
    return [replace(run / "report.html", html), *plots, *data]


def write_tuning(answer: Tuning, manifest: Manifest, excerpts: Sequence[Excerpt]) -> list[Path]:
    require_writable(answer.run, is_run=True)
    run, opening = answer.run, rendered(tuning_section(answer, excerpts))
    plots = _write_plots(find(Picture, [opening]), own_folder(run / "plots"))
    html = page(manifest.experiments[0].experiment.name, opening, after_tuning(manifest))
    data = [replace(run / "summary.csv", _csv([one.to_json() for one in answer.options]))]
    if answer.best and answer.best.diff:
        data.append(replace(run / DIFF_FILE, answer.best.diff.encode()))
    else:
        (run / DIFF_FILE).unlink(missing_ok=True)
    return [replace(run / "report.html", html), *plots, *data]


def _write_tables(tables: Tables, folder: Path) -> list[Path]:
    paths = [folder / f"{name}.parquet" for name in NAMES]
    for path in paths:
        with replacing(path) as file:
            tables[path.stem].to_parquet(file, index=False)
    return paths


def _write_plots(pictures: Iterable[Picture], folder: Path) -> list[Path]:
    paths = [replace(folder / picture.file, picture.png) for picture in pictures]
    for stale in set(folder.glob("*.png")) - set(paths):
        if is_own_plot(stale):
            stale.unlink()
    return paths


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A rename replaces a link itself, where opening the path would write to the link's target."""
    unfinished = path.with_name(f".{secrets.token_hex(4)}.part")
    try:
        with unfinished.open("xb") as file:
            yield file
        os.replace(unfinished, path)
    finally:
        unfinished.unlink(missing_ok=True)


def replace(path: Path, content: bytes) -> Path:
    with replacing(path) as file:
        file.write(content)
    return path


def own_folder(path: Path) -> Path:
    if path.is_symlink():
        path.unlink()
    path.mkdir(exist_ok=True)
    return path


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
