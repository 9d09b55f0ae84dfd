"""The figures stay within their frames, and draw only what the trace shows."""

import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from loopbench.findings.results import ExperimentResult, Findings
from loopbench.report.figures.lattice_plot import lattice_plot
from loopbench.report.figures.order_plot import order_plot
from loopbench.report.figures.speed_plot import speed_plot
from loopbench.report.figures.style import styled
from loopbench.report.figures.timeline_plot import draw_gantt, timeline_plot
from loopbench.report.figures.variety_plot import variety_plot


def named(findings: Findings, name: str) -> ExperimentResult:
    return next(result for result in findings.experiments if result.name == name)


@pytest.mark.parametrize(
    "kind", [order_plot, variety_plot, lattice_plot, timeline_plot, speed_plot]
)
def test_no_text_is_cut_off(findings: Findings, kind) -> None:
    for result in findings.experiments[:4]:
        with styled():
            if not (plot := kind(result)):
                continue
            drawn = plot.figure.get_tightbbox(FigureCanvasAgg(plot.figure).get_renderer())
        width, height = plot.figure.get_size_inches()
        assert min(drawn.x0, drawn.y0, width - drawn.x1, height - drawn.y1) > -0.03, result.name


def test_a_scope_picks_the_lanes(findings: Findings) -> None:
    with styled():
        axes = order_plot(named(findings, "scoped")).figure.axes[0]
    timeline = named(findings, "scoped").settings[0].timeline
    picked = timeline.ops.loc[timeline.ops["in_scope"], "op"].unique()
    assert 0 < len(picked) < timeline.ops["op"].nunique()
    for lane in axes.get_yticklabels():
        end = lane.get_text().rpartition("…")[2].partition(" #")[0]
        assert any(op.endswith(end) for op in picked)


def test_at_1_no_two_iterations_of_a_loop_overlap(findings: Findings) -> None:
    axes = Figure().add_subplot()
    draw_gantt(axes, named(findings, "nested").settings[0].timeline)
    bands = [path.get_extents() for path in axes.collections[0].get_paths()]
    assert len(bands) == 5 + 3  # each loop's iterations, and the test that ends it
    # The loops themselves may overlap, since a counter needs nothing from the loop before.
    in_one_loop = [(a, b) for a, b in itertools.pairwise(bands) if b.y0 > a.y0]
    assert len(in_one_loop) == 4 + 2 and all(a.x1 <= b.x0 for a, b in in_one_loop)
