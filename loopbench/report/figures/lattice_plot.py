"""The lattice plot: the orders that each setting allows, with the seen ones drawn on them."""

import textwrap

from loopbench.findings.results import ExperimentResult
from loopbench.orders.counts import count_text
from loopbench.report import choosing
from loopbench.report.figures import layout
from loopbench.report.figures.lattice import draw_lattice, is_long
from loopbench.report.sections import Plot

_MOST_SETTINGS = 3
_LABEL_WIDTH = 32  # characters
_MOST_EVENTS = 500_000  # in the paths of one panel


def region_plot(experiment: ExperimentResult) -> Plot | None:
    if not (block := choosing.most_varied(experiment.blocks)):
        return None
    checked = [pair for pair in block.printed if pair[1].checked]
    shown = [
        (setting, printing, lattice)
        for setting, printing in choosing.spread(checked, _MOST_SETTINGS)
        if printing.allowed and (lattice := printing.allowed.lattice())
    ]
    if all(printing.allowed_json == 1 and not printing.forbidden for _, printing, _ in shown):
        return None
    # A single long path would only fill its panel.
    long = is_long(shown[0][2])
    shown = [one for one in shown if not long or one[1].allowed_json != 1 or one[1].forbidden]
    figure, (row,) = layout.panels(
        [2.3],
        len(shown),
        left=0.85,
        top=0.5,
        bottom=0.65,
        gaps=(0.85, 0),
        right=4 * (len(shown) == 1),
    )
    caption = (
        f"Each order is a path from left to right, a step an event ({block.label}). Allowed paths "
        "stay in the grey region, which the window bounds, and seen ones are blue. Orders that "
        "differ only within one label share a path."
    )
    if long:
        caption += " In a long loop, the height is how far one label is ahead of the other."
    thinned = False
    for axes, (setting, printing, lattice) in zip(row, shown, strict=True):
        most = max(1, _MOST_EVENTS // max(map(len, printing.counts)))
        thinned |= len(printing.counts) > most
        draw_lattice(axes, lattice, dict(printing.counts.most_common(most)), printing.forbidden)
        for label in (axes.xaxis.label, axes.yaxis.label):
            label.set_text(textwrap.fill(label.get_text(), _LABEL_WIDTH))
        count = printing.allowed_count
        allowed = f", {count_text(count)} allowed" if count else ""
        window = f"parallel_iterations={setting.parallel_iterations}"
        layout.title(axes, window, f"{count_text(len(printing.counts))} seen{allowed}")
    if thinned:
        caption += " Only the most frequent orders are drawn."
    return Plot("lattice", caption, figure)
