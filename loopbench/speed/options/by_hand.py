"""The rewrite to show for a cause that no diff can be trusted to fix."""

import contextlib
from collections.abc import Callable, Sequence

from loopbench.protocol.levers import Paste
from loopbench.protocol.loop_graph import Source
from loopbench.source import by_hand
from loopbench.source.files import NoEdit, SourceFile, UserFiles
from loopbench.speed.explanation import Cause, Diagnosis
from loopbench.speed.whole_run.drags import AnyDrag

_REWRITES: dict[Cause, Callable[[SourceFile, Source], list[Paste]]] = {
    "graph_growth": by_hand.with_placeholders,
    "growing_tensor": by_hand.with_tensor_array,
    "sliced_gradient": by_hand.with_unstacking,
}


def rewrite_by_hand(
    drags: Sequence[AnyDrag], diagnosis: Diagnosis | None, files: UserFiles
) -> list[Paste]:
    """Empty if the cause has no such rewrite, or if its line is not of the usual form."""
    causes: list[tuple[Cause, Source | None]] = [(drag.cause, drag.source) for drag in drags[:1]]
    causes += [(diagnosis.cause, diagnosis.blamed)] if diagnosis else []
    for cause, source in causes:
        if source and cause in _REWRITES:
            with contextlib.suppress(NoEdit):
                return _REWRITES[cause](files.holding(source), source)
    return []
