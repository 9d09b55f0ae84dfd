"""On the stored suite, the glance, the headlines, the tables and the plots tell one story."""

import dataclasses
import re
from pathlib import Path

import pytest
from matplotlib.colors import to_hex
from matplotlib.text import Text

from loopbench.commands.report import read
from loopbench.findings.results import ExperimentResult
from loopbench.findings.words.sentences import headlines
from loopbench.report.document import Table, find
from loopbench.report.documents.setting_tables import every_setting
from loopbench.report.figures.order_plot import order_plot
from loopbench.report.figures.speed_plot import speed_plot
from loopbench.report.figures.style import FAULT, styled
from loopbench.report.figures.timeline_plot import timeline_plot
from loopbench.report.figures.updates_plot import updates_plot
from loopbench.report.figures.variety_plot import variety_plot

REFERENCE = Path(__file__).parents[2] / "results" / "reference"


@pytest.fixture(scope="module")
def suite() -> dict[str, ExperimentResult]:
    return {result.name: result for result in read(REFERENCE).experiments}


@pytest.fixture(autouse=True)
def _styled():
    with styled():
        yield


def column(result: ExperimentResult, name: str) -> list:
    table = next(find(Table, [every_setting(result)]))
    return [row[table.header.index(name)] for row in table.plain_rows]


def keys(drawing) -> dict:
    (legend,) = drawing.figure.legends
    return dict(zip((t.get_text() for t in legend.texts), legend.legend_handles, strict=True))


def test_the_glances_speed_up_is_that_of_the_headline_the_table_and_the_timeline(suite):
    result = suite["independent_work"]
    gain, setting = re.match(r"(\S+) faster at (\d+)", result.overview.time.detail).groups()
    assert any(f"{gain} at {setting} (" in text for text in result.headlines)
    rows = zip(column(result, "setting"), column(result, "speed-up"), strict=True)
    assert (int(setting), gain) in [(p, cell.split()[0]) for p, cell in rows]
    title = timeline_plot(result).figure.axes[1].get_title("left")
    assert f"parallel_iterations={setting} (when timed: {gain}" in title


@pytest.mark.parametrize(
    ("name", "pattern", "heading"),
    [
        ("counter_tensor", r"[Uu]p to (\d+) iterations", "in flight"),
        ("conditional", r"[Uu]p to (\d+) iterations", "in flight"),
        ("batch_order", r"As many as (\d+) samples came late", "late"),
        ("batch_order", r"by up to (\d+) places", "furthest move"),
    ],
)
def test_a_most_is_the_most_of_its_column(suite, name, pattern, heading):
    result = suite[name]
    said = re.findall(pattern, " ".join([result.overview.order.detail, *result.sentences]))
    assert max(map(int, said)) == max(map(int, column(result, heading)))


def test_a_row_of_the_glance_has_one_figure_for_how_far_samples_move(suite):
    result = suite["batch_order"]
    row = " ".join([*(impact.detail for impact in result.overview), result.gist])
    assert len(set(re.findall(r"(\d+) places", row))) == 1


def test_the_first_cause_is_that_of_the_setting_in_the_headline(suite):
    gist, cause, _ = suite["batch_order"].headlines
    assert re.search(r"pipeline=\w+", gist)[0] == re.search(r"pipeline=\w+", cause)[0]


def test_a_cause_that_is_not_confirmed_is_only_likely():
    result = next(result for result in read(REFERENCE).experiments if result.pipelines)
    for setting in result.settings:
        causes = tuple(dataclasses.replace(c, confirmed=False) for c in setting.pipeline.causes)
        setting.pipeline = dataclasses.replace(setting.pipeline, causes=causes)
    assert headlines(result)[1].startswith("Likely cause")


def test_a_print_has_one_colour_in_the_order_and_in_the_timeline(suite):
    result = suite["conditional"]
    axes = order_plot(result).figure.axes[0]
    labels, dots = [tick.get_text() for tick in axes.get_yticklabels()], axes.collections[0]
    rows = (int(row) for _, row in dots.get_offsets())
    in_order = dict(zip((labels[row] for row in rows), dots.get_facecolors(), strict=True))
    in_timeline = {
        name.split()[2]: key.get_facecolor()
        for name, key in keys(timeline_plot(result)).items()
        if name.startswith("print of")
    }
    assert in_order.keys() == in_timeline.keys() == {"i", "x"}
    assert all(to_hex(in_order[label]) == to_hex(in_timeline[label]) for label in in_order)


def test_a_block_keeps_its_colour_where_another_has_no_line():
    result = next(r for r in read(REFERENCE).experiments if r.name == "counter_tensor")
    for setting in result.blocks[0].settings:
        setting.time = setting.speedup = None
    speed, variety = keys(speed_plot(result)), keys(variety_plot(result))
    for block in result.blocks[1:]:
        assert speed[block.label].get_color() == variety[block.label].get_color()


@pytest.mark.parametrize("kind", [variety_plot, updates_plot])
def test_every_fill_has_a_key_and_no_backtick_is_drawn(suite, kind):
    drawing = kind(suite["scoped_training" if kind is updates_plot else "counter_tensor"])
    keyed = {to_hex(k.get_facecolor()) for k in keys(drawing).values() if hasattr(k, "get_hatch")}
    for axes in drawing.figure.axes:
        fills = [patch.get_facecolor() for patch in axes.patches]
        fills += [fill for drawn in axes.collections for fill in drawn.get_facecolors()]
        assert set(map(to_hex, fills)) <= keyed
    assert not any("`" in text.get_text() for text in drawing.figure.findobj(Text))


def test_the_double_update_is_drawn_beside_the_single_one(suite):
    result = suite["scoped_training"]
    for block, axes in zip(result.blocks, updates_plot(result).figure.axes, strict=True):
        counted = {row.variable.removesuffix("/weight"): row.most for row in block.updates}
        assert counted == block.settings[0].results[0]["updates_a_step"]
        faults = sum(to_hex(bar.get_facecolor()) == to_hex(FAULT) for bar in axes.patches)
        assert faults == (10 if 2 in counted.values() else 0)
    assert updates_plot(suite["counter"]) is None
