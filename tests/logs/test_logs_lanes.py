"""The lane plot of an order."""

from matplotlib.figure import Figure

from loopbench.report.figures.lane_drawing import draw_lanes


def drawn(events, lanes):
    axes = Figure(figsize=(8, 3)).add_subplot()
    draw_lanes(axes, events, lanes)
    return axes


def test_each_mark_is_in_its_lane_with_its_iteration():
    axes = drawn([("i", 0), ("i", 1), ("other", 0), ("x", 0)], ["i", "x"])
    marks = [(*text.get_position(), text.get_text()) for text in axes.texts]
    assert marks == [(1, 0, "0"), (2, 0, "1"), (4, 1, "0")]


def test_a_long_order_takes_few_marks():
    axes = drawn([(label, k) for k in range(50_000) for label in "ix"], ["i", "x"])
    assert 0 < len(axes.texts) < 40
    assert 0 < sum(len(strokes.get_segments()) for strokes in axes.collections) <= 3000


def test_lanes_can_be_told_apart():
    no_font_has = ["\U0010ff00", "\U0010ff01"]
    lanes = ["a" + "z" * 50, "b" + "z" * 50, "\x1bc", *no_font_has]
    names = [tick.get_text() for tick in drawn([], lanes).get_yticklabels()]
    assert len(set(names)) == len(lanes)
    assert names[2:] == [r"\x1bc", r"\U0010ff00", r"\U0010ff01"]
