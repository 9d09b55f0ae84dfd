"""Writes all that is derived from a run's findings into its folder."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from loopbench.findings.results import Findings
from loopbench.findings.tables import NAMES, Tables
from loopbench.report.export.perfetto import trace_json
from loopbench.report.export.replacing import own_folder, replace, replacing
from loopbench.report.export.summary_csv import summary_csv
from loopbench.report.figures.plots import drawing, rendered
from loopbench.report.page.experiment_section import experiment_section
from loopbench.report.page.html import page
from loopbench.report.sections import Picture, Section, pictures_in


def write_all(findings: Findings, lead: Sequence[Section] = ()) -> list[Path]:
    """The `lead` sections stand at the top of the page."""
    run = findings.run.path
    with drawing(findings.experiments) as pictures:
        data = [
            replace(run / "summary.csv", summary_csv(findings)),
            replace(run / "trace.json", trace_json(findings)),
            *_write_tables(Tables(findings), own_folder(run / "tables")),
        ]
        lead = [rendered(section) for section in lead]
        sections = list(map(experiment_section, findings.experiments, pictures))
    plots = _write_plots(pictures_in([*lead, *sections]), own_folder(run / "plots"))
    return [replace(run / "report.html", page(findings, lead, sections)), *plots, *data]


def _write_tables(tables: Tables, folder: Path) -> list[Path]:
    paths = [folder / f"{name}.parquet" for name in NAMES]
    for path in paths:
        with replacing(path) as file:
            tables[path.stem].to_parquet(file, index=False)
    return paths


def _write_plots(pictures: Iterable[Picture], folder: Path) -> list[Path]:
    paths = [replace(folder / picture.file, picture.png) for picture in pictures]
    for stale in set(folder.glob("*.png")) - set(paths):
        stale.unlink()
    return paths
