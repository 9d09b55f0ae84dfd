"""Any interleaving of records is recovered, and no text breaks the parser."""

import contextlib
from dataclasses import replace
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loopbench.errors import InputError
from loopbench.logs.parser import parse_text
from loopbench.logs.reader import LineReader
from loopbench.logs.record import clean_label
from loopbench.logs.values import parse_values

words = st.text("abex_/é值ш$<", min_size=1, max_size=4)
messages = st.builds(
    "{}{}{}".format, words, st.sampled_from(["", " 2"]), st.sampled_from([":", "=", ": ", " = "])
)
rows = st.lists(st.integers(-(2**63), 2**63) | st.floats(allow_nan=False), max_size=3)
tensors = st.tuples(st.lists(rows, min_size=1, max_size=2), st.booleans())


def printed(tensor):
    rows, cut = tensor
    text = "][".join(" ".join(map(repr, row)) for row in rows) + "..." * cut
    return f"[{text}]" if len(rows) == 1 else f"[[{text}]{'...' * cut}]"


@given(st.lists(messages, min_size=1, max_size=3), st.booleans(), st.data())
def test_any_interleaving_is_recovered(names, named, data):
    prints = st.tuples(st.sampled_from(names), st.lists(tensors, min_size=1, max_size=2))
    text, expected, owed = "", [], 0
    for message, shown in data.draw(st.lists(prints, max_size=12)):
        values = [value for rows, _ in shown for row in rows for value in row]
        cut = any(cut for _, cut in shown)
        expected.append((clean_label(message), values, cut, text.count("\n") + 1))
        # Print writes its newline apart, so any of those still owed may come next.
        newlines = data.draw(st.integers(0, owed + 1))
        owed += 1 - newlines
        text += message + "".join(map(printed, shown)) + "\n" * newlines
    log = parse_text(text + "\n" * owed, names if named else ())
    assert (log.records, log.skipped) == (expected, [])
    lines = [line for *_, line in expected]
    assert log.torn_lines == len({line for line in lines if lines.count(line) > 1})


@given(st.integers(0, 7).flatmap(lambda length: st.permutations("abc" * length)))
def test_in_flight_meets_its_definition(order):
    iterations = [order[:place].count(label) for place, label in enumerate(order)]
    open_at = [max(iterations[:n]) - min(iterations[n:]) + 1 for n in range(1, len(order))]
    assert parse_text("".join(f"{label}:[0]\n" for label in order)).in_flight == max([1, *open_at])


@given(st.integers(1, 2), st.integers(1, 2), st.data())
def test_a_print_with_no_message_is_recovered_wherever_it_is_torn(own, labelled, data):
    """One record of each print stands alone, which shows how many tensors it has."""
    order = [*data.draw(st.lists(st.sampled_from(["", "v"]), max_size=12)), "", "v"]
    text, expected = "", []
    for place, label in enumerate(order):
        values = [place] * (labelled if label else own)
        expected.append((label, values))
        text += f"{label}:" * bool(label) + "".join(f"[{value}]" for value in values)
        text += "\n" * data.draw(st.integers(place >= len(order) - 3, 2))
    assert [record[:2] for record in parse_text(text, ["", "v"]).records] == expected
    assert [r[:2] for r in parse_text(text, [""]).records] == [e for e in expected if not e[0]]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 3)), max_size=14))
def test_a_figure_comes_only_without_warnings_about_the_order(prints):
    log = parse_text("".join(f"{label}:[{value}]\n" for label, value in prints))
    assert log.summary[0].isupper() and log.summary.endswith(".")
    assert (log.in_flight > 1) == log.shows.startswith("overlap") == ("in flight" in log.summary)
    assert log.in_flight == 1 or not log.warnings


FRAGMENTS = [*'[]["\\ \n\r:=,-.e07k\x1b\x00', "...", "k:[1]", "k: 2", "nan", "\n [", " {", "]\n"]
FRAGMENTS += [
    "p : ",
    "+ CategoryInfo (",
    "\n+ FullyQualifiedErrorId : NativeCommandError\n",
    "1/2 1s",
]
fragments = st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join)


@settings(max_examples=300)
@given(
    st.binary().map(lambda data: data.decode(errors="replace")) | fragments,
    st.sampled_from([[], ["k"], ["", "k"]]),
)
def test_any_text_is_read_or_refused(text, labels):
    parse_values(text)
    with contextlib.suppress(InputError):
        log = parse_text(text, labels)
        assert "" in labels or all(record.label for record in log.records)
        assert not {record.line for record in log.records} & {line for line, _ in log.skipped}


near_numbers = st.lists(
    st.sampled_from([*"01.-e[] ", "-0", "...", " ... ", "][", "nan", "inf"]), max_size=6
).map("".join)
GLOG = "I tensorflow/core/kernels/logging_ops.cc:79] "
heads = st.sampled_from(
    ["k:", "k:", "k: ", "k=", "k ", "v", "", "7", ", k:", "INFO k:", GLOG + "k "]
)
payloads = (
    st.sampled_from(["[1]", "[1]", "[2 3...]", "[1][2]", "[[1][2...]...]", "4", "5", "-0", "[a]"])
    | near_numbers
    | near_numbers.map("[{}]".format)
)
ends = st.sampled_from(["\n", "\n", "\n", "", "", "\n\n", " ", "\r", "\nTraceback (most\n"])
LABELS = st.sampled_from([[], ["k"], ["", "k"]])


@settings(max_examples=400)
@given(st.lists(st.tuples(heads, payloads, ends).map("".join), max_size=8), LABELS, st.data())
def test_reading_in_bulk_changes_nothing(parts, labels, data):
    """Each part comes several times, since only a known message is read in bulk."""
    text = "".join(data.draw(st.permutations(parts * 4)))
    with mock.patch("loopbench.logs.lines._PAGE_CHARS", data.draw(st.sampled_from([1, 40, 999]))):
        in_bulk = parse_text(text, labels)
    with mock.patch.object(LineReader, "_try_form"):
        assert everything(parse_text(text, labels)) == everything(in_bulk)


@given(
    st.lists(
        st.sampled_from(["k:[1]", "k:[-0]", "v[[1][2]]", "s:[a]", 's: ["]a["]', "m:[1][2]"]),
        min_size=2,
        max_size=30,
    ),
    st.sampled_from(["\n", "k: 2\n", "k:[1 2"]),
    LABELS,
)
def test_reading_a_line_in_stretches_changes_nothing(prints, end, labels):
    text = "".join(prints) + end
    whole = parse_text(text, labels)
    with mock.patch("loopbench.logs.reader._STRETCH", 12):
        cut = parse_text(text, labels)
    # A warning about the line's end quotes its last stretch.
    assert len(cut.warnings) == len(whole.warnings)
    assert everything(replace(cut, warnings=whole.warnings)) == everything(whole)


def everything(log):
    return repr(vars(log))  # repr tells 1 from 1.0, and finds nan equal to itself.


@pytest.mark.parametrize("end", ["", "\n", "x:[1"])
def test_a_log_with_no_newlines_is_read_in_bulk(end):
    text = "".join(f"i:[{k}]x:[{k} 1...]" for k in range(50_000)) + end
    with mock.patch("loopbench.logs.line.parse_values", wraps=parse_values) as one_by_one:
        log = parse_text(text)
    assert (len(log.records), log.torn_lines, log.shows) == (100_000, 1, "no_overlap")
    assert one_by_one.call_count < 5000


def test_a_print_with_no_message_that_never_stands_alone():
    log = parse_text("v:[1]\nv:[2][0]\n", ["", "v"])
    assert [record[:2] for record in log.records] == [("v", [1]), ("v", [2]), ("", [0])]


@pytest.mark.parametrize(
    "unit",
    [
        " ",
        "1",
        "1 ",
        "a",
        "a: ",
        "a[",
        '"',
        '\\"',
        "]",
        ".",
        "\x1b]",
        " [\n",
        " a {\n",
        " [00:01, 1it/s",
        "1/2 1s ",
    ],
)
@pytest.mark.parametrize("start", ["", "v: ["])
def test_long_repeats_end(start, unit):
    """A pattern that backtracked would take hours over these."""
    text = f"k:[0]\n{start}{unit * 50_000}!\nk:[1]\n"
    assert [record.values for record in parse_text(text, ["k"]).records] == [[0], [1]]
