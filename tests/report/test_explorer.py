"""What the explorer is given: the case that it opens on, its orders, their text and commands."""

import base64
import gzip
import itertools
import json
import random
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import pytest

from loopbench.cli.options import _param_values
from loopbench.commands.report import read
from loopbench.commands.run import measure
from loopbench.findings.overview import most_telling_speed
from loopbench.findings.printing import examine
from loopbench.findings.results import ExperimentResult
from loopbench.logs.prints import read_calls
from loopbench.orders.events import Event, order_text, parse_order
from loopbench.protocol.files import CALL_END, CALL_START
from loopbench.report import choosing
from loopbench.report.figures.style import colour
from loopbench.report.page.explorer.packing import packed_exploration
from loopbench.report.page.explorer.replaying import order_argument
from loopbench.report.record_spans import record_spans
from loopbench.targets.grid import Block
from loopbench.targets.schema import Experiment
from loopbench.targets.spelling import replay_arguments, stored_target

SUITE = Path(__file__).parents[2] / "results" / "reference"


@pytest.fixture(scope="module")
def suite() -> dict[str, ExperimentResult]:
    return {result.name: result for result in read(SUITE).experiments}


def explored(result: ExperimentResult, most_bytes: int = 4_000_000) -> dict[str, Any]:
    packed = packed_exploration(result, most_bytes)
    assert packed and len(packed) <= most_bytes
    return json.loads(gzip.decompress(base64.b64decode(packed)))


def opening_orders(exploration: dict[str, Any]) -> dict[str, Any]:
    settings = exploration["blocks"][exploration["first_block"]]["settings"]
    (setting,) = (s for s in settings if s["parallel_iterations"] == exploration["first_setting"])
    return setting["orders"]


def prints_of(exploration: dict[str, Any], order: dict[str, Any]) -> list[dict[str, Any]]:
    return [exploration["prints"][place] for place in itertools.accumulate(order["steps"])]


def events_of(exploration: dict[str, Any], order: dict[str, Any]) -> tuple[Event, ...]:
    return tuple(Event(p["label"], (int(p["iteration"]),)) for p in prints_of(exploration, order))


def text_of(exploration: dict[str, Any], order: dict[str, Any]) -> str:
    texts = [made["text"] for made in prints_of(exploration, order)]
    return "".join(gap + text for gap, text in zip(order["gaps"], [*texts, ""], strict=True))


def with_calls(result: ExperimentResult, calls: list[str]) -> ExperimentResult:
    """As if every setting's calls had printed these texts."""
    stderr = b"".join(CALL_START + call.encode() + CALL_END for call in calls)
    printing = examine(read_calls(stderr, ["i:[", "x:["]), [len(calls)], None, 1, None)
    for setting in result.settings:
        setting.printing = printing
    return result


def test_it_opens_on_the_speed_up_that_the_headline_gives(suite):
    result = suite["independent_work"]
    block, speed = most_telling_speed(result.loop_blocks)
    case = choosing.opening_case(result)
    assert case.block is block and case.setting.speedup == speed.gain


def test_it_opens_on_the_setting_that_a_statement_names_with_its_widest_overlap(suite):
    block, setting = choosing.opening_case(result := suite["counter_tensor"])
    assert setting.statements[result.gist]
    orders = opening_orders(exploration := explored(result))
    first = events_of(exploration, orders["seen"][orders["first"]])
    assert block.model.in_flight(first) == setting.in_flight
    assert choosing.opening_case(suite["scoped_training"]).setting.params["matching"] == "prefix"


def test_every_order_seen_has_its_count_and_the_text_of_a_call_that_gave_it(suite):
    result = suite["conditional"]
    exploration = explored(result)
    for block, drawn in zip(result.blocks, exploration["blocks"], strict=True):
        for (_, printing), setting in zip(block.printed, drawn["settings"], strict=True):
            raws = (output.raw for output in printing.calls.outputs)
            printed = dict(zip(raws, printing.order_of, strict=True))
            ranked = printing.counts.most_common()
            for (order, calls), seen in zip(ranked, setting["orders"]["seen"], strict=True):
                assert events_of(exploration, seen) == order == printed[text_of(exploration, seen)]
                assert f" in {calls} of " in seen["title"]


def test_seen_and_unseen_orders_are_together_all_that_are_allowed(suite):
    _, setting = choosing.opening_case(suite["counter_tensor"])
    orders = opening_orders(exploration := explored(suite["counter_tensor"]))
    offered = [events_of(exploration, order) for order in orders["seen"] + orders["unseen"]]
    assert sorted(offered) == sorted(setting.printing.allowed.listing())
    for order in orders["unseen"]:
        (word,) = shlex.split(order["argument"])
        assert parse_order(word, offered[0]) == events_of(exploration, order)
    assert "/" not in orders["replaying"]["command"]


def test_a_label_has_the_colour_of_its_lane_in_the_plots(suite):
    for result in (suite["counter_tensor"], suite["scoped_training"]):
        plotted = {label: colour(n) for n, label in enumerate(choosing.print_lanes(result))}
        for block in explored(result)["blocks"]:
            for setting in block["settings"]:
                lanes = setting["orders"]["lanes"]
                assert all(lane["colour"] == plotted[lane["name"]] for lane in lanes)


@pytest.mark.parametrize(
    ("raw", "messages", "records"),
    [
        ("i:[0]x:[1 2]\n\ni:[1]\n", ["i:[", "x:["], ["i:[0]", "x:[1 2]", "i:[1]"]),
        ("init of i [0]\ni:[0]\n", ["i:["], ["i:[0]"]),
        ("m: [[1]\n [2]]\ndone\n", ["m:", "done"], ["m: [[1]\n [2]]", "done"]),
        ("[0][1]\n\n", ["["], ["[0]", "[1]"]),
        ("info\ni: 0\nx: [1.50 2]\ni: 1\n", None, ["i: 0", "x: [1.50 2]", "i: 1"]),
    ],
)
def test_each_record_is_found_in_the_text(raw, messages, records):
    (output,) = read_calls(CALL_START + raw.encode() + CALL_END, messages).outputs
    assert [raw[start:end] for start, end in record_spans(output)] == records


def test_other_lines_of_stderr_are_counted_and_not_shown(small_copy):
    call = "/home/ada/a.py:1: Warning\n  more\ni:[0]x:[0]\n\n/home/ada/b.py\ni:[1]\nbye\n"
    exploration = explored(with_calls(read(small_copy).experiments[0], [call]))
    (order,) = opening_orders(exploration)["seen"]
    assert text_of(exploration, order) == (
        "(2 other lines of stderr)\ni:[0]x:[0]\n(1 other line of stderr)\ni:[1]\n"
        "(1 other line of stderr)\n"
    )
    assert "1 torn line" in order["text_title"]


def shuffled_calls(calls: int, iterations: int) -> list[str]:
    generator, texts = random.Random(0), []
    for _ in range(calls):
        labels = generator.sample(["i", "x"] * iterations, 2 * iterations)
        counters = {"i": itertools.count(), "x": itertools.count()}
        texts.append("".join(f"{label}:[{next(counters[label])}]\n" for label in labels))
    return texts


def test_ten_times_the_usual_calls_are_all_there_in_a_small_share_of_the_page(small_copy):
    result = with_calls(read(small_copy).experiments[0], shuffled_calls(1200, 10))
    orders = opening_orders(explored(result, 300_000))
    assert len(orders["seen"]) == len(result.settings[0].printing.counts) > 1100
    assert "To stay small" not in orders["notes"]


def test_what_does_not_fit_is_named_with_where_to_find_it(small_copy):
    result = with_calls(read(small_copy).experiments[0], shuffled_calls(30, 300))
    orders = opening_orders(explored(result, 18_000))
    assert "of a call's 600 prints" in orders["notes"] and "calls.parquet" in orders["notes"]
    assert packed_exploration(result, 100) == ""


def test_the_order_of_a_long_call_shows_each_of_its_loops(findings):
    (result,) = (result for result in findings.experiments if result.name == "one_after_another")
    ops = explored(result)["blocks"][0]["settings"][0]["ops"]
    drawn = {ops["lanes"][dot["lane"]]["name"] for dot in ops["dots"]}
    assert len([lane for lane in drawn if "MatMul, line" in lane]) == 2


@pytest.mark.parametrize("value", ["a 'b' 😀", "true", [1, [2.5, "x"]], {"a b": {"c": False}}])
def test_a_param_is_spelt_so_that_the_flag_reads_it_back(value):
    block = Block(
        name="b", survey="s", mode=None, params={"v": value}, threads=1, parallel_iterations=[1]
    )
    target = stored_target(Experiment(name="e", program="a.py:f"))
    program, flag, param = replay_arguments(target, block, 0, None, bare=True)
    assert (program, flag) == ("a.py:f", "--param")
    assert _param_values(param.removeprefix("v=")) == [value]


def test_no_command_is_given_for_an_order_that_would_not_arrive_whole():
    assert not order_argument((Event("a\x00", (0,)),))
    assert not order_argument(tuple(Event("label", (n,)) for n in range(30_000)))


SCRIPT = """
import tensorflow as tf

def loop(n=4):
    def body(i, x):
        i = tf.compat.v1.Print(i + 1, [i], "it's $(touch made) `i`:")
        return [i, tf.compat.v1.Print(x + 1, [x], "-x; y:")]
    return tf.while_loop(lambda i, x: i < n, body, [0, 0])

if __name__ == "__main__":
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(loop())
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "options"),
    [("my loop.py:loop", {"mode": "session", "params": {"n": 3}}), ("my loop.py", {})],
)
def test_the_command_pasted_into_a_shell_forces_the_unseen_order(tmp_path, target, options):
    (tmp_path / "my loop.py").write_text(SCRIPT)
    run = measure(
        [tmp_path / target],
        out=tmp_path / "run",
        parallel_iterations=[2],
        calls=1,
        budget=0,
        **options,
    )
    orders = opening_orders(exploration := explored(run.experiments[0]))
    order = orders["unseen"][-1]
    command = f"{orders['replaying']['command']} {order['argument']}"
    assert str(tmp_path) not in command and "folder" in orders["replaying"]["note"]
    line = f"{shlex.quote(sys.executable)} -m {command} --json"
    done = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["observed"] == order_text(events_of(exploration, order))
    assert not (tmp_path / "made").exists()
