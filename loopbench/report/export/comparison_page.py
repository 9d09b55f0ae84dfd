"""Writes the page that shows two runs side by side."""

from pathlib import Path

from loopbench.errors import InputError
from loopbench.execution.results_folder import require_writable
from loopbench.findings.comparison import Comparison
from loopbench.protocol.files import write_whole
from loopbench.report.documents.compare import comparison_document
from loopbench.report.figures.plots import draw_plots
from loopbench.report.page.html import page
from loopbench.store.directory import PAGE_FILE

_NAME = "two runs, compared"
_HEAD_BYTES = 4096


def write_comparison_page(comparison: Comparison, out: Path) -> Path:
    """`out` is a folder, or the page's own name. Only an earlier comparison is replaced."""
    file = out if out.suffix.lower() in (".html", ".htm") else out / PAGE_FILE
    require_writable(file.parent)
    if file.exists() and not _is_comparison(file):
        raise InputError(f"{file} is there already, and is no comparison. Give --out another name.")
    document = comparison_document(comparison)
    content = page(document, draw_plots(document), _NAME)
    file.parent.mkdir(parents=True, exist_ok=True)
    write_whole(file, content)
    return file


def _is_comparison(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as opened:
        return f"<title>loopbench: {_NAME}</title>".encode() in opened.read(_HEAD_BYTES)
