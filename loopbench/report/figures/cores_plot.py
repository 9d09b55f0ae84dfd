"""How many of the machine's cores a program keeps busy, where they are what holds it back."""

from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from loopbench.findings.explained import Explained
from loopbench.report.choosing import spread
from loopbench.report.figures import layout
from loopbench.report.figures.style import BAND, MEASURED, Drawing
from loopbench.wording import counted

_MOST_SETTINGS = 4
_MOST_OUTLINED_CORES = 64
_ROW = 0.32


def cores_plot(explained: Explained) -> Drawing | None:
    if not (busy := explained.busy_cores):
        return None
    pool = counted(explained.explanation.threads, "thread")
    bars: dict[str, float] = {}
    if busy.in_one_iteration and busy.in_one_iteration != busy.by_setting.get(1):
        bars["one iteration at a time"] = busy.in_one_iteration
    if busy.as_written is not None:
        bars["timed as written"] = busy.as_written
    for setting in spread(sorted(busy.by_setting), _MOST_SETTINGS):
        bars[f"timed at parallel_iterations={setting}, {pool}"] = busy.by_setting[setting]
    if not bars:
        return None
    left = layout.CHARACTER * max(map(len, bars)) + layout.EDGE
    figure, ((axes,),) = layout.panels([_ROW * len(bars) + 0.1], 1, left, 0.55, right=0.7)
    rows = range(len(bars))
    axes.barh(rows, busy.cores, color=BAND)
    axes.barh(rows, list(bars.values()), color=MEASURED)
    if busy.cores <= _MOST_OUTLINED_CORES:
        axes.vlines(range(1, busy.cores), -0.5, len(bars) - 0.5, color="white", linewidth=2)
    for row, used in enumerate(bars.values()):
        axes.text(1.01 * busy.cores, row, f"{used:.1f} of {busy.cores}", va="center")
    axes.set(xlim=(0, busy.cores), ylim=(len(bars) - 0.5, -0.5), xlabel="cores")
    axes.set_yticks(rows, list(bars))
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    layout.title(axes, f"The machine's {counted(busy.cores, 'core')}")
    keys = [Patch(color=MEASURED, label="busy"), Patch(color=BAND, label="not used by the program")]
    layout.legend(figure, keys, 4)
    caption = (
        "How many cores the program keeps busy, on average. Where the ops compute, more iterations "
        "at once can gain only from the cores that are left."
    )
    if busy.by_setting or busy.as_written is not None:
        caption += (
            " A timed bar is the CPU time of whole calls, which includes threads that spin while "
            "they wait for work."
        )
    return Drawing("cores", caption, figure)
