"""Shortened labels stay within their room, and can still be told apart."""

from hypothesis import given
from hypothesis import strategies as st
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from loopbench.report.figures.layout import legend
from loopbench.report.figures.style import short_apart


def test_labels_that_differ_at_their_ends_keep_their_ends():
    assert short_apart(["i", "while/body/dense/MatMul"], 13) == ["i", "…dense/MatMul"]


def test_a_legend_shows_where_long_names_differ():
    end = "dense/MatMul_grad/MatMul_1 (a_long_name_for_a_program.py:31)"
    figure = Figure()
    legend(
        figure, [Patch(label=f"while/gradients/net/{part}/{end}") for part in ("stem", "head")], 2
    )
    first, second = (text.get_text() for text in figure.legends[0].get_texts())
    assert "net/stem" in first and "net/head" in second
    assert first.endswith(".py:31)") and second.endswith(".py:31)")


@given(st.lists(st.text("ab/…1 \n\x1b"), max_size=12), st.text(max_size=60), st.integers(12, 60))
def test_no_two_labels_look_the_same(starts, end, most):
    names = short_apart([start + end for start in starts], most)
    assert len(set(names)) == len(starts)
    assert all(len(name) <= most for name in names)
