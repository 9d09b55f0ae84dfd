"""The formats that the parser reads, and the text that it must leave alone."""

import gc
import math

import pytest

from loopbench.errors import InputError
from loopbench.logs.parser import parse_text
from loopbench.logs.record import MAX_DEPTH, MAX_RECORD_CHARS, clean_label
from loopbench.logs.values import parse_values

OLD_GLOG = "2018-03-01 09:15:02.123456: I tensorflow/core/kernels/logging_ops.cc:79] "
NEW_GLOG = "W0000 00:00:1700000000.123456    4711 logging_ops.cc:171] "
TORN = "k:[0]\nv:[7 8...]k:[1]\n\nk:[2]\nv:[8 9...]\nv:[9 10...]\n"


def read(text, *labels):
    return [(record.label, record.values) for record in parse_text(text, labels).records]


def warns(text, words):
    return any(words in warning for warning in parse_text(text).warnings)


def test_a_torn_line_gives_each_of_its_records():
    log = parse_text(TORN)
    assert log.records[:3] == [("k", [0], False, 1), ("v", [7, 8], True, 2), ("k", [1], False, 2)]
    assert (len(log.records), log.torn_lines, log.skipped_lines, log.warnings) == (6, 1, 0, [])
    assert list(log.events())[2:5] == [("k", 1), ("k", 2), ("v", 1)]


@pytest.mark.parametrize(
    ("message", "label"),
    [(" n = ", "n"), ("n::", "n:"), ("步：", "步："), ("add:0 ", "add:0"), (":", "")],
)
def test_clean_label(message, label):
    assert clean_label(message) == label


@pytest.mark.parametrize(
    ("payload", "values", "truncated"),
    [
        ("[4][5 6]", [4, 5, 6], False),
        ("[[1 2][3...]...]", [1, 2, 3], True),
        ("[...]", [], True),
        ("[2.5e-08 1e+20...]", [2.5e-08, 1e20], True),
        ("[18446744073709551615]", [2**64 - 1], False),
        ("[-0 -nan inf -inf...]", [-0.0, math.nan, math.inf, -math.inf], True),
        ("[-0]", [-0.0], False),
        ("[owl 7][7]", ["owl", "7", 7], False),
        ("[007][1_000]", ["007", "1_000"], False),
        (r"[it\'s \303\251]", ["it's", "é"], False),
        (r'3 ["a] b" "" "4" "so..." "\"\n"]', [3, "a] b", "", "4", "so...", '"\n'], False),
        ("[[1 ... 2]\n ...\n [3 ... 4]]", [1, 2, 3, 4], True),
    ],
)
def test_values(payload, values, truncated):
    # repr tells 1 from 1.0 and 0 from -0.0, and finds nan equal to itself.
    assert repr(parse_values(payload)) == repr((values, truncated))
    first, again = parse_text(f"v: {payload}\nv: {payload}\n").records
    assert repr(first[:3]) == repr(again[:3]) == repr(("v", values, truncated))


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("block3[4]", [("block3", [4])]),
        ("k:[1]7[2]", [("k", [1]), ("7", [2])]),
        ("the sum is [9]", [("the sum is", [9])]),
        ("  depth  = [3]", [("depth", [3])]),
        ("DEBUG k:[3]", [("DEBUG k", [3])]),
        ("Error: 0.5", [("Error", [0.5])]),
        ("шаг: 4 [1 2] 5", [("шаг", [4, 1, 2, 5])]),
        ("k=4", [("k", [4])]),
        ("k:[1]v: 2", [("k", [1]), ("v", [2])]),
        ("lr: 0.1 v:[3]", [("lr: 0.1 v", [3])]),
        ("[5 6...]k:[1]", [("k", [1])]),
        ("m: [[[1]\n  [2]]\n\n [[3]\n  [4]]] 5\nk: 6", [("m", [1, 2, 3, 4, 5]), ("k", [6])]),
        ("m:\n [[1]\n [2]]", [("m", [1, 2])]),
        (f"{OLD_GLOG}k:[1]\n{OLD_GLOG}k:[2]", [("k", [1]), ("k", [2])]),
        ("I tensorflow/core/kernels/logging_ops.cc:79] k[1]", [("k", [1])]),
        (f"{NEW_GLOG}rate 0.5", [("rate", [0.5])]),
        (f"{NEW_GLOG}m: [[1]\n [2]]", [("m", [1, 2])]),
        ("k:[1]WARNING:tensorflow:bad shape=[2 3]", [("k", [1])]),
        ("k: 1\n\r1/9 ━━━━ 3s 40ms/step - loss: 0.25k: 2", [("k", [1]), ("k", [2])]),
    ],
)
def test_records(text, records):
    assert read(text + "\n") == records


NOISE = [
    "Results of Tuesday's run\n========",
    "Epoch 1/5",
    "Epoch 1, loss: 0.5",
    "\r 3/10 [=====>......] - ETA: 1s - loss: 0.31\b\b\r10/10 [====] - 1s 9ms/step - loss: 0.2",
    "10/10 - 0s - 29ms/step - loss: 7.25",
    " 40%|████      | 4/10 [00:01<00:02, 3.1it/s]",
    'Model: "dense"\n Total params: 5',
    "[INFO] loaded: [3]",
    "INFO:tensorflow:loss = 0.5",
    "WARNING:tensorflow:Model was built with shape=[2 3]",
    "2024-05-01 10:00:00,123 - train - INFO - step: 3",
    "I0000 00:00:1700000000.123456    4711 executor.cc:12] shape:[2 3]",
    "2018-03-01 09:15:02.123456: W tensorflow/core/framework/op_kernel.cc:1192] size: 3",
    "name: Tesla K80 major: 3 minor: 7 memoryClockRate(GHz): 0.8235",
    "lib/x.py:7: UserWarning: odd shape=[2 3]\n  sizes = [3]",
    'Traceback (most recent call last):\n  File "a.py", line 2, in f\n    z = [1]\nOops: 3',
    "KeyError: 3",
    "InvalidArgumentError: Incompatible shapes: [2]",
    "x = y[0]",
    "    return y[0]",
    "Expected shape [2 3] but got [3 4]",
    'attr {\n  key: "T"\n  value {\n    i: 3\n  }\n}',
    "stream_executor/cuda/cuda_status.cc:50",
    "CUDA_VISIBLE_DEVICES=0",
    "devices: ['CPU']",
    "sizes: [1, 2]",
    "result: [ 9 10 11]",
    "result: [1. 2.]",
    "Build [OK]",
    "Process finished with exit code 0",
    "7\n[ 8  9\n 10 11]\n1 [2 3]",
]


@pytest.mark.parametrize("noise", NOISE)
def test_other_output_is_skipped_and_counted(noise):
    log = parse_text(f"k:[0]\n{noise}\nk:[1]\n")
    assert [record[:2] for record in log.records] == [("k", [0]), ("k", [1])]
    assert [line for line, _ in log.skipped] == list(range(2, 3 + noise.count("\n")))


@pytest.mark.parametrize(
    "form",
    [
        "{}\r\n",
        "{}\r",
        "{}  \n",
        "\x1b[1;32m{}\x1b[0m\n",
        "2025-02-03T04:05:06.123456789Z {}\n",
        "2025-02-03T04:05:06.1+01:00 stderr F {}\n",
        "[2025-02-03 04:05:06] {}\n",
        "\x1b[36mtrain_1  |\x1b[0m {}\n",
        "train-1 | 2025-02-03T04:05:06.1Z {}\n",
        "[pod/train-x1/main] {}\n",
        "Feb  3 04:05:06 node python[12]: {}\n",
    ],
)
def test_how_lines_were_saved_changes_nothing(form):
    text = TORN + "m: [[1]\n\n [2]]\n"
    assert parse_text("\ufeff" + "".join(map(form.format, text.splitlines()))) == parse_text(text)


def test_named_labels_are_read_however_they_are_spelt_and_others_are_left_out():
    text = "rate 0.5\nmean rate 2\nw[0]:[1]k:[2]\n[eval] acc: [1, 2]\nk:[3]\n"
    log = parse_text(text, ["rate", "w[0]:", "[eval] acc"])
    assert [r[:2] for r in log.records] == [("rate", [0.5]), ("w[0]", [1]), ("[eval] acc", [1, 2])]
    assert (log.other_labels, log.skipped) == (["k"], [(2, "mean rate 2"), (5, "k:[3]")])


def test_one_print_with_two_labels_is_not_torn():
    log = parse_text("k: 1, v: [2 3]\nk: [1] v: 2\nk: [1] v: [2]\n")
    assert ([record.label for record in log.records], log.torn_lines) == (["k", "v"] * 3, 0)


@pytest.mark.parametrize("end", ["v:[1 2", "v:[1][2", "v:", "v: [[1 2]\n [3"])
def test_a_record_cut_off_is_reported_and_the_one_before_it_kept(end):
    log = parse_text(f"k:[0]\nk:[1]{end}")
    assert [record[:2] for record in log.records] == [("k", [0]), ("k", [1])]
    assert "line 2" in log.warnings[0]


def test_an_open_bracket_does_not_swallow_later_records():
    assert read("s:[a[b]\n\nk:[1]\n") == [("k", [1])]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("[1 2]\n", "no label"),
        ("rate 0.5\n", "--label"),
        ("w[0]:[1]\n", "--label"),
        ("s:[a b]\n", "does not quote"),
        ("k: 12", "cut short"),
        ("k:[0]\nk:[1]\nv:[0]\n", "once an iteration"),
        (TORN * 2, "several calls"),
        ("k:[0]\nk:[2]\nk:[1]\n", "out of order"),
        ("a-1  | k:[0]\na-2  | k:[0]\n", "2 containers"),
    ],
)
def test_what_is_in_doubt_is_said(text, words):
    assert warns(text, words)
    assert not warns(TORN, words)


def test_limit_on_depth():
    assert read("v:" + "[" * MAX_DEPTH + "1" + "]" * MAX_DEPTH) == [("v", [1])]
    with pytest.raises(InputError, match="line 2 nests brackets over 64"):
        parse_text("v:[0]\nv:[" + "[" * MAX_DEPTH + "1]" + "]" * MAX_DEPTH)
    assert gc.isenabled()


def test_limit_on_record_size():
    assert read("v:[" + "1 " * 200_000 + "1]") == [("v", [1] * 200_001)]
    with pytest.raises(InputError, match="line 2 starts a record of over"):
        parse_text("v:[0]\nv:[" + "1 " * (MAX_RECORD_CHARS // 2) + "1]")
