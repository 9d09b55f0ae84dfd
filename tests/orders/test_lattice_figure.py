"""The lattice figure, for a short loop and a long one."""

from collections import Counter

import pytest
from matplotlib.figure import Figure

from loopbench.orders.allowed import Lattice
from loopbench.report.figures.lattice_plot import draw_lattice
from loopbench.report.figures.style import save, styled


@pytest.mark.parametrize(
    ("n", "height"),
    [(5, "prints of sum"), pytest.param(1000, "lead of k over sum", marks=pytest.mark.slow)],
)
def test_seen_and_forbidden_orders_are_drawn(surveyed, tmp_path, n, height):
    model = surveyed("two_chains", n=n).model
    allowed = model.at(3)
    with styled():
        axes = Figure().subplots()
        draw_lattice(axes, allowed.lattice(), Counter(allowed.sample(20)), [sorted(model.events)])
        save(axes.figure, tmp_path / "lattice.png")
    assert axes.get_ylabel().startswith(height)
    assert len(axes.get_legend().get_texts()) == (4 if n == 5 else 3)  # a short one has two labels
    assert axes.get_xlim()[1] >= n <= axes.get_ylim()[1]


def test_labels_stay_text_and_nothing_need_be_seen(tmp_path):
    axes = Figure().subplots()
    draw_lattice(axes, Lattice((r"$\bad{$", "\x1b[2J"), (0, 0), (1, 1)), {})
    save(axes.figure, tmp_path / "lattice.png")
    assert "\x1b" not in axes.get_ylabel()
