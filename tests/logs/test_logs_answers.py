"""What a log is said to show, and when it gives no figure."""

import subprocess
import sys

import pytest

from loopbench.logs.parser import parse_text


def printed(order):
    """The log of `a0 b0`: a letter for the label, then its value."""
    return "".join(f"{word[0]}:[{word[1:]}]\n" for word in order.split())


@pytest.mark.parametrize(
    ("order", "shows", "in_flight", "words"),
    [
        ("", "no_loop", 1, "no label is printed twice"),
        ("a0 b0", "no_loop", 1, "no label is printed twice"),
        ("a2 a4 a6", "no_overlap", 1, "counting from 2 to 6"),
        ("a0 a0 a0 a0", "no_overlap", 1, "ran 4 times."),
        ("a0 b0 b1 a1", "no_overlap", 1, "'a' and 'b' took turns for 2 iterations"),
        ("a0 b0 b1 b2 b3 a1 a2 b4 a3 a4", "overlap", 3, "'b' ran up to 2 iterations ahead of"),
        ("a0 a1 b1 a2 b0 a3 b1 b0", "overlap", 2, "ahead of the print 'b' (line 2)"),
        ("a0 a1 a2 b0 b1 b2", "overlap_if_one_loop", 3, "two loops"),
        ("a0.5 a0.4 b0.7 b0.6 a0.3 a0.2 b0.5 b0.4", "overlap_if_one_loop", 2, "two"),
        ("a0 a1 a2 b0", "unclear", 1, "'a' has 3 records but the print 'b' has 1"),
        ("a7 a8 a9 a0 a1", "restart", 1, "starts again after 9, on line 4"),
        ("a6 a4 a2 a6 a4", "restart", 1, "starts again after 2, on line 4"),
        ("a0 a1 b0 b1 a0 b0 a1 b1", "restart", 1, "on line 5"),
        ("a1 a0 a2 a2 a0 a1", "restart", 1, "start again, on line 4"),
        ("a0.5 a0.1 a0.5 a0.1", "restart", 1, "start again, on line 3"),
        ("a0 a2 a1 b0 b1 b2", "out_of_order", 1, "1 comes after 2, on line 3"),
    ],
)
def test_the_answer(order, shows, in_flight, words):
    log = parse_text(printed(order))
    assert (log.shows, log.in_flight) == (shows, in_flight)
    assert words in log.summary


def test_mixed_containers_give_no_figure():
    log = parse_text("w-1  | a:[0]\nw-2  | a:[1]\nw-1  | b:[0]\nw-2  | b:[1]\n")
    assert (log.shows, log.in_flight) == ("unclear", 1)


def test_unequal_counts_come_with_the_labels_that_match():
    log = parse_text(printed("s0 a0 a1 b0 a2 b1 b2"))
    assert "--label a --label b" in log.warnings[0]


@pytest.mark.parametrize(
    "text", ["pass 1\npass 1\ntotal: 3\n", "pass 1\npass 2\npass: 3\npass: 4\n"]
)
def test_skipped_lines_that_repeat_leave_the_answer_open(text):
    log = parse_text(text)
    assert log.shows == "unclear"
    assert "--label pass" in log.summary


@pytest.mark.parametrize("text", ["v:[0]\n[0]\n[1]v:[1]\n", "v:[0]\nv:[1]\nv:[2][0]\n"])
def test_a_print_with_no_message_is_suggested(text):
    assert "--label '' --label v" in parse_text(text).summary


def test_results_after_the_loop_do_not_change_the_answer():
    log = parse_text(printed("a0 b0 a1 b1") + "2\n[ 9 10\n 11]\n")
    assert (log.shows, len(log.warnings)) == ("no_overlap", 1)


def test_the_forms_of_a_print_with_no_message():
    glog = "I tensorflow/core/kernels/logging_ops.cc:79] "
    text = f"{glog}[1]\n7\n[[1 2]\n [3 4]]\n[owl]\nv:[0]8\n[ 9 10]\n[1, 2]\n[INFO]\n"
    values = [record.values for record in parse_text(text, [""]).records]
    assert values == [[1], [7], [1, 2, 3, 4], ["owl"], [8]]


def test_two_prints_with_no_message_are_not_cut_to_fit():
    log = parse_text("[0]\n[5 6][7]\n", [""])
    assert [record.values for record in log.records] == [[0], [5, 6, 7]]
    assert log.shows == "unclear"


@pytest.mark.parametrize("steps", [20, 3000])
def test_what_python_held_back_in_its_buffer_is_no_proof_of_overlap(steps):
    code = f"""if True:
        import os
        for i in range({steps}):
            os.write(1, b"i: %d\\n" % i)
            print(f"loss: {{1 / (i + 2):.4f}}\\n", end="")
    """
    log = parse_text(subprocess.check_output([sys.executable, "-I", "-c", code], text=True))
    assert log.shows == "overlap_if_one_loop" and "Python's print" in log.summary
