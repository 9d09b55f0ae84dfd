from hypothesis import given
from hypothesis import strategies as st

from loopbench.logs.prints import label_of, read_calls
from loopbench.protocol.files import CALL_END, CALL_START

PRINT_MESSAGES = ["i:[", "x:[", "max:[", " step = [", "損失 [", "a]b(.*:["]
TF_PRINT_MESSAGES = ["loss: ", "done"]
MESSAGES = PRINT_MESSAGES + TF_PRINT_MESSAGES


def one_call(text, messages=MESSAGES):
    return read_calls(CALL_START + text.encode() + CALL_END, messages).outputs[0]


@st.composite
def interleavings(draw):
    """A Print's newline comes at any later time; a tf.print's comes with it."""
    text, records, owed = "", [], 0
    for message in draw(st.lists(st.sampled_from(MESSAGES), max_size=12)):
        if message in PRINT_MESSAGES:
            values = draw(st.sampled_from(["1]", "1 2...]", "[1 2][3 4]]", "1][2.5]", "]", "a b]"]))
            text, owed = text + message + values, owed + 1
            records.append((label_of(message), "[" + values))
        else:
            values = draw(st.sampled_from(["", "3", "[1 2]", "[[1 2]\n [3 4]]"]))
            text += message + values + "\n"
            records.append((label_of(message), values))
        paid = draw(st.integers(0, owed))
        text, owed = text + "\n" * paid, owed - paid
    return text + "\n" * owed, records


@given(interleavings())
def test_any_interleaving_is_recovered(case):
    text, records = case
    assert list(one_call(text).records) == records


@given(st.binary(max_size=300), st.sampled_from([MESSAGES, [], None]))
def test_arbitrary_bytes_are_one_call(noise, messages):
    assert read_calls(CALL_START + noise + CALL_END, messages).output_of == [0]


def test_a_torn_line_counts_once_however_many_records_it_holds():
    assert one_call("i:[0]x:[0]i:[1]\n\n\nx:[1]\ni:[2]loss: 1\n\n").torn_lines == 2


def test_other_output_is_no_record():
    output = one_call("WARNING: idx:[3] is out\ni:[0]a warning torn onto it\n\n")
    assert output.records == (("i", "[0]"),)


def test_only_finished_calls_count_and_equal_ones_are_read_once():
    calls = b"".join(CALL_START + text + CALL_END for text in (b"i:[0]\n", b"i:[1]\n", b"i:[0]\n"))
    read = read_calls(b"i:[9]\n" + calls + b"i:[9]\n" + CALL_START + b"i:[", MESSAGES)
    assert (read.output_of, len(read.outputs)) == ([0, 1, 0], 2)
