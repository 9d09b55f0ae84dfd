"""A page links the files that are beside it, and names no other."""

import html
import re
import shutil
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import loopbench
from loopbench.commands.report import rewrite, write_report
from loopbench.findings.tables import NAMES
from loopbench.report.document import Diff, Document, Plot, Table
from loopbench.report.documents.run import run_document
from loopbench.report.figures.plots import Picture
from loopbench.report.page.html import MOST_BYTES, notebook_output, page

HERE = Path(__file__).parent
REFERENCE = HERE.parents[1] / "results" / "reference"
FILE_NAME = re.compile(r"\b(?:jobs|plots|tables)/|\.(?:csv|json|parquet|png|zip|html)\b")


def linked(file: Path) -> set[str]:
    """The files that a page links. They must be there, and it must name none but by a link."""
    markup = file.read_text("utf-8")
    paths = {unquote(html.unescape(path)) for path in re.findall('href="(?!#|data:)(.*?)"', markup)}
    assert not [path for path in paths if not (file.parent / path).exists()]
    assert not named(re.sub("<a .*?</a>", "", markup))
    return paths


def named(markup: str) -> list[str]:
    text = re.sub(r"<(script|style|pre)\b.*?</\1>|<[^>]*>", "", markup, flags=re.S)
    return FILE_NAME.findall(text)


def test_a_run_links_its_csv_its_tables_and_its_trace(run):
    tables = {f"tables/{name}.parquet" for name in NAMES}
    assert linked(run / "report.html") == {"summary.csv", "trace.json", "jobs/", *tables}


def test_tune_links_its_diff_and_its_packed_jobs(tmp_path):
    file, *_ = write_report(shutil.copytree(HERE.parent / "store/format2_tune", tmp_path / "run"))
    assert linked(file) == {"best.diff", "summary.csv", "jobs.zip"}


def test_a_link_leads_to_loopbenchs_file_where_the_user_has_one_of_that_name(copy_with):
    run = copy_with("pipeline")
    (run / "summary.csv").write_text("mine")
    assert {"summary.csv", "loopbench-summary.csv"} & linked(write_report(run)[0]) == {
        "loopbench-summary.csv"
    }


def test_an_explanation_that_tried_no_setting_has_no_files_of_settings(tmp_path):
    run = shutil.copytree(HERE / "accounted_run", tmp_path / "run")
    own = loopbench.load(run).findings.run.own
    stale = [own.write(name, b"of an earlier release") for name in ("summary.csv", "tables/a")]
    file, *others = rewrite(run).files
    assert linked(file) == {"journal.json"}
    assert {other.suffix for other in others} == {".png"}
    assert not any(path.exists() for path in stale)


def test_with_no_folder_no_file_is_named(findings, tmp_path):
    plot = Plot("order", None, "")
    pictures = {plot: Picture("huge.png", "A plot.", bytes(MOST_BYTES))}
    too_much = [plot, Table(["a"], [[1]] * 1000), Diff("+x\n" * 100_000)]
    document = replace(run_document(findings), closing=too_much, report=tmp_path / "report.html")
    (tmp_path / "alone.html").write_bytes(page(document, pictures, "alone"))
    assert not linked(tmp_path / "alone.html")
    assert not named(markup := notebook_output(document, pictures)) and "<a " not in markup


def test_a_diff_too_long_to_hold_is_linked_and_cannot_be_copied_in_part():
    document = Document([Diff("+x\n" * 100_000, file="best.diff")])
    markup = page(document, {}, "long", {"best.diff": "best.diff"}).decode()
    assert 'href="best.diff"' in markup and "<button" not in markup.partition("<script>")[0]


def test_the_stored_report_links_files_that_are_stored_with_it():
    assert linked(REFERENCE / "report.html") >= {"summary.csv", "trace.json", "jobs.zip"}
