"""How an answer looks in IPython and Jupyter: in the words of the command line."""

import base64
import html
from collections.abc import Callable, Iterable
from typing import Any

from loopbench.answers import as_html, as_text
from loopbench.report.text import printable
from loopbench.speed.explanation import Explanation
from loopbench.speed.options.answer import Tuning

_PLOTS = {
    Explanation: (
        "explain-run-prediction.png",
        "Predicted and measured speed-up against parallel_iterations",
    ),
    Tuning: ("tune-run-options.png", "The speed-up of each option over the program as written"),
}


def shown_as(kind: type, lines: Callable[[Any], Iterable[str]]) -> None:
    def text(answer: Any) -> str:
        return "\n".join(map(printable, lines(answer)))

    def page(answer: Any) -> str:
        words = f'<pre style="white-space: pre-wrap">{html.escape(text(answer))}</pre>'
        return words + (_plot(answer) if type(answer) in _PLOTS else "")

    as_text.register(kind, text)
    as_html.register(kind, page)


def _plot(answer: Explanation | Tuning) -> str:
    name, alt = _PLOTS[type(answer)]
    file = answer.run / "plots" / name
    if not file.is_file():
        return ""
    png = base64.b64encode(file.read_bytes()).decode()
    return f'<img alt="{alt}" style="max-width: min(100%, 48em)" src="data:image/png;base64,{png}">'
