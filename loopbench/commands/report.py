"""`report` and `load`: all that is derived from a stored run."""

import importlib
import os
from pathlib import Path
from typing import NamedTuple

from loopbench.errors import InputError
from loopbench.findings.calls import Calls
from loopbench.findings.explained import Explained, explained
from loopbench.findings.reading import derive
from loopbench.findings.results import Findings
from loopbench.findings.tables import Tables
from loopbench.findings.tuned import tuned
from loopbench.protocol.evidence import Survey
from loopbench.protocol.journal import read_journal
from loopbench.report.document import Document
from loopbench.report.documents.explain import explained_run_document
from loopbench.report.documents.run import run_document
from loopbench.report.documents.tune import tuning_document
from loopbench.speed.explanation import Diagnosis
from loopbench.speed.options.answer import Tuning
from loopbench.store.directory import Run

RunName = str | os.PathLike[str] | Tables | Calls


class WrittenReport(NamedTuple):
    answer: Findings | Tuning
    document: Document  # for the terminal
    files: list[Path]


def read(run: RunName) -> Findings:
    opened = _opened(run)
    if opened.manifest.command == "tune":
        raise InputError(
            f"{opened.path} was made by `tune`, which compares options and sweeps no settings. "
            "Its figures are in its summary.csv, and `loopbench report` prints its answer."
        )
    return derive(opened)


def path_of(run: RunName) -> Path:
    return Path(run.path if isinstance(run, Tables | Calls) else run)


def _opened(run: RunName) -> Run:
    return Run(path_of(run))


def load(run: RunName) -> Tables:
    """A run's tables, as pandas DataFrames: settings, calls, records, ops, timings, arrivals."""
    return Tables(read(run))


def write_report(run: RunName) -> list[Path]:
    """Writes the page, the plots, the CSV, the trace and the tables into the run; lists them."""
    return rewrite(run).files


def rewrite(run: RunName) -> WrittenReport:
    opened = _opened(run)
    if opened.manifest.command == "tune":
        answer, files = store_tuning(opened)
        return WrittenReport(answer, tuning_document(answer), files)
    findings = derive(opened)
    return store(findings, explained(findings))


def store(findings: Findings, answer: Explained | None = None) -> WrittenReport:
    document = explained_run_document(answer, findings) if answer else run_document(findings)
    return WrittenReport(findings, document, _write(findings.run, document, findings))


def store_tuning(run: Run, diagnosis: Diagnosis | None = None) -> tuple[Tuning, list[Path]]:
    answer = tuned(run, diagnosis)
    survey = run.succeeded(run.manifest.experiments[0].blocks[0].survey, Survey)
    shown = survey or read_journal(run.path)
    document = tuning_document(answer, run.manifest, shown.excerpts if shown else ())
    return answer, _write(run, document, answer)


def _write(run: Run, document: Document, data: Findings | Tuning) -> list[Path]:
    from loopbench.report.export.derived import write_report_files  # matplotlib is slow to import

    return write_report_files(run, document, data)


def prepare_to_store() -> None:
    """Imports matplotlib while a worker imports TensorFlow, when there is nothing else to do."""
    importlib.import_module("loopbench.report.export.derived")
