"""Judges calls that were made with nothing forced, for the ops whose order cannot be."""

import dataclasses
from collections.abc import Sequence

from loopbench.graph.touches import Unvouched
from loopbench.protocol.evidence import NamedGap, Survey
from loopbench.races.answer import Check, Ground, Unforced
from loopbench.races.script.answer import UNFORCEABLE

_FEW_PROCESSES, _MANY_PROCESSES = 2, 8
_INSIDE_AN_OP = ("op_order", "first_ready")


def suspects(answer: Check, survey: Survey, is_rerun: bool) -> list[Unvouched]:
    """The likeliest first. A script that `is_rerun` shows the others in its own runs."""
    if answer.verdict != "not_seen":
        return []
    found = [op for gap in UNFORCEABLE for op in answer.unvouched if op.gap == gap]
    if is_rerun and not (_can_be_put_back(survey) and all(map(_is_inside, answer.unvouched))):
        return []
    return found


def _is_inside(op: Unvouched) -> bool:
    return op.gap in _INSIDE_AN_OP


def _can_be_put_back(survey: Survey) -> bool:
    return set(survey.state) <= {"variables"}


def processes(survey: Survey) -> int:
    """One process makes many calls, if their state can be put back."""
    return _FEW_PROCESSES if _can_be_put_back(survey) else _MANY_PROCESSES


def judged(
    answer: Check, found: Sequence[Unvouched], gaps: Sequence[NamedGap], survey: Survey
) -> Check:
    if not gaps:
        return dataclasses.replace(answer, grounds=(*answer.grounds, Ground("agreed_unforced")))
    gap = max(gaps, key=lambda gap: (not gap.tolerated, gap.excess or 0.0))
    op = min(found, key=lambda op: gap.tolerated and op.gap != "op_order")
    is_sure = "python" not in survey.state and all(op.gap in UNFORCEABLE for op in answer.unvouched)
    return dataclasses.replace(
        answer, verdict="varies", grounds=(Ground("unforced"),), unforced=Unforced(op, gap, is_sure)
    )
