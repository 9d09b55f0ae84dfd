"""A pipeline's figures, which the terminal and the page tabulate alike."""

from collections.abc import Sequence

from loopbench.findings.results import SettingResult
from loopbench.wording import count_text

YES_NO = {True: "yes", False: "no", None: None}
PIPELINE_HEADER = (
    *("status", "delivered", "furthest move", "late", "changed", "duplicated", "lost", "orders"),
    *("repeatable", "paired", "samples a second", "stopped at batch"),
)


def pipeline_cells(setting: SettingResult) -> Sequence[object]:
    status = setting.status.replace("_", " ")
    if not (one := setting.pipeline):
        return [status, *[None] * (len(PIPELINE_HEADER) - 1)]
    counts = (
        one.delivered,
        one.max_displacement,
        one.late,
        one.changed,
        one.duplicated,
        one.lost,
        one.distinct_orders,
    )
    return (
        status,
        *("unknown" if count is None else count_text(count) for count in counts),
        YES_NO[one.repeatable] or "unknown",
        YES_NO[one.paired] or "unknown",
        one.samples_per_s and f"{one.samples_per_s:,.{0 if one.samples_per_s >= 100 else 2}f}",
        one.stopped_at,
    )
