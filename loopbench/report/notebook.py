"""How an answer looks in IPython and Jupyter. `answers.Shown` calls this."""

from loopbench.findings.calls import Calls
from loopbench.findings.comparison import Comparison
from loopbench.findings.contents import Contents
from loopbench.findings.tables import Tables
from loopbench.orders.allowed import AllowedOrders
from loopbench.races.answer import Check
from loopbench.races.replays import Replay, ReplayAll
from loopbench.report.document import Document
from loopbench.report.documents.check import check_document
from loopbench.report.documents.compare import comparison_document
from loopbench.report.documents.explain import explanation_document
from loopbench.report.documents.inspect import contents_document
from loopbench.report.documents.orders import orders_document
from loopbench.report.documents.record import recording_document
from loopbench.report.documents.replay import replay_document
from loopbench.report.documents.run import run_document
from loopbench.report.documents.tune import tuning_document
from loopbench.report.terminal import terminal_text
from loopbench.speed.explanation import Explanation
from loopbench.speed.options.answer import Tuning


def as_text(answer: object) -> str:
    return terminal_text(_document_of(answer))


def as_html(answer: object) -> str:
    # IPython in a terminal never asks for HTML, and need not wait for matplotlib.
    from loopbench.report.figures.plots import draw_plots
    from loopbench.report.page.html import notebook_output

    document = _document_of(answer)
    return notebook_output(document, draw_plots(document))


def _document_of(answer: object) -> Document:
    match answer:
        case AllowedOrders():
            return orders_document(answer)
        case Calls():
            return recording_document(answer)
        case Check():
            return check_document(answer)
        case Comparison():
            return comparison_document(answer)
        case Contents():
            return contents_document(answer)
        case Explanation():
            return explanation_document(answer)
        case Replay() | ReplayAll():
            return replay_document(answer)
        case Tables():
            return run_document(answer.findings)
        case Tuning():
            return tuning_document(answer)
    raise TypeError(f"{type(answer).__name__} has no document.")
