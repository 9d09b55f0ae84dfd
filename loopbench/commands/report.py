"""`report` and `load`: all that is derived from a stored run."""

import importlib
import os
from pathlib import Path

from loopbench.errors import InputError
from loopbench.findings.explained import Explained, explained
from loopbench.findings.reading import derive
from loopbench.findings.results import Findings
from loopbench.findings.tables import Tables
from loopbench.findings.tuned import tuned
from loopbench.protocol.evidence import Survey
from loopbench.report.notebook import shown_as
from loopbench.report.terminal.run import summary
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options.answer import Tuning
from loopbench.store.directory import Run

RunName = str | os.PathLike[str] | Tables


def read(run: RunName) -> Findings:
    opened = _opened(run)
    if opened.manifest.command == "tune":
        raise InputError(
            f"{opened.path} was made by `tune`, which compares options and sweeps no settings. "
            "Its figures are in its summary.csv, and `loopbench report` prints its answer."
        )
    return derive(opened)


def _opened(run: RunName) -> Run:
    return Run(run.path if isinstance(run, Tables) else run)


def load(run: RunName) -> Tables:
    """A run's tables, as pandas DataFrames: settings, calls, records, ops, timings, arrivals."""
    return Tables(read(run))


def write_report(run: RunName) -> list[Path]:
    """Writes the page, the plots, the CSV, the trace and the tables into the run; lists them."""
    return found[1] if (found := rewrite_tuning(run)) else rewrite(run)[2]


def rewrite_tuning(run: RunName) -> tuple[Tuning, list[Path]] | None:
    """None unless `tune` made the run."""
    opened = _opened(run)
    return store_tuning(opened) if opened.manifest.command == "tune" else None


def store_tuning(run: Run, diagnosis: Diagnosis | None = None) -> tuple[Tuning, list[Path]]:
    from loopbench.report.export.derived import write_tuning

    answer = tuned(run, diagnosis)
    survey = run.succeeded(run.manifest.experiments[0].blocks[0].survey, Survey)
    return answer, write_tuning(answer, run.manifest, survey.excerpts if survey else ())


def rewrite(run: RunName) -> tuple[Findings, Explained | None, list[Path]]:
    findings = read(run)
    answer = explained(findings)
    return findings, answer, store(findings, answer)


def prepare_to_store() -> None:
    """Imports matplotlib while a worker imports TensorFlow, when there is nothing else to do."""
    importlib.import_module("loopbench.report.export.derived")


def store(findings: Findings, answer: Explained | None = None) -> list[Path]:
    from loopbench.report.export.derived import write_all  # matplotlib is slow to import
    from loopbench.report.page.explanation_section import explanation_section

    excerpts = findings.experiments[0].excerpts
    return write_all(findings, explanation_section(answer, excerpts) if answer else None)


shown_as(Tables, lambda tables: summary(tables._findings))
