"""`tf.print("load", i)` is read with no label named, and remarks that end in a number are not."""

import pytest

from loopbench.logs.parser import parse_text

MARKED = "a:[0]\nb:[0]\n{}a:[1]\nb:[1]\na:[2]\nb:[2]\na:[3]\nb:[3]\n"


def loop(form, times=4):
    return "".join(form.replace("#", str(k)) + "\n" for k in range(times))


def test_the_answer_is_that_of_naming_the_labels_and_says_that_it_guessed():
    text = "load 0\nload 1\nsave 0\nload 2\nsave 1\nsave 2\n"
    log, named = parse_text(text), parse_text(text, ["load", "save"])
    assert (log.records, log.summary, log.in_flight) == (named.records, named.summary, 2)
    assert ["'load' and 'save' were read as prints" in w for w in log.warnings] == [True]
    assert not named.warnings


@pytest.mark.parametrize(
    ("form", "last"),
    [
        ("load #", [("load", [3])]),
        ("Step  #  ", [("Step", [3])]),
        ("conv1/mean -0.#5", [("conv1/mean", [-0.35])]),
        ("读取 #", [("读取", [3])]),
        ('open file "#.jpg"', [("open file", ["3.jpg"])]),
        ("load # 7 [1 2]", [("load", [3, 7, 1, 2])]),
        ("step # lr 0.1", [("step", [3]), ("lr", [0.1])]),
        ("step # loss: 0.5", [("step", [3]), ("loss", [0.5])]),
        ("x:[#]load #", [("x", [3]), ("load", [3])]),
        ("x: #\nnow at the point #", [("x", [3]), ("now at the point", [3])]),
        ("Start of #\nEnd of #", [("Start of", [3]), ("End of", [3])]),
        ("\r 50%|##  | 4/8 [00:02<00:02, 2.00it/s]load #", [("load", [3])]),
        ("2025-02-03T04:05:06Z load #\r", [("load", [3])]),
    ],
)
def test_forms(form, last):
    records = parse_text(loop(form)).records
    assert len(records) == 4 * len(last)
    assert [record[:2] for record in records[-len(last) :]] == last


@pytest.mark.parametrize(
    "noise",
    [
        "seed 42\n",
        "exit code 0\n" * 4,
        loop("Epoch #"),
        loop("INFO step #"),
        loop("part # of 4"),
        loop("read # files"),
        loop("  worker #"),
        loop("sizes # [1, 2]"),
        loop("Saved checkpoint #", 3),
        loop("trying again in #", 2),
    ],
)
def test_remarks_are_no_records(noise):
    assert not parse_text(noise).records
    for prints in (MARKED, MARKED.replace(":[", " ").replace("]", "")):
        assert {record.label for record in parse_text(prints.format(noise)).records} == {"a", "b"}


@pytest.mark.parametrize(
    "text",
    [
        MARKED.format(loop("retry #", 3)),
        MARKED.format("") + loop("result #"),
        MARKED.format("a 100\na 200\n"),
    ],
)
def test_what_does_not_fit_the_loop_is_skipped_with_a_warning(text):
    log = parse_text(text)
    assert (len(log.records), log.shows) == (8, "no_overlap")
    assert ["may be prints" in warning for warning in log.warnings] == [True]


def test_a_skipped_line_that_may_be_the_second_print_leaves_the_answer_open():
    log = parse_text(loop("load #\nx: #") + "load 4\n")
    assert log.shows == "unclear"
    assert "--label load --label x" in log.summary


def test_a_number_that_comes_round_again_is_part_of_the_label():
    log = parse_text(loop("layer 1 [#]\nlayer 2 [#]"))
    assert {record.label for record in log.records} == {"layer 1", "layer 2"}
