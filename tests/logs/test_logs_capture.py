"""Records that a progress bar or Windows PowerShell got in the way of."""

import textwrap

import pytest

from loopbench.logs.parser import parse_text

GLOG = "2019-06-01 08:00:00.000001: I tensorflow/core/kernels/logging_ops.cc:79] "
BARS = [
    "\r  0%|          | 0/8 [00:00<?, ?it/s]",
    "\rEpoch [2/9]:  50%|#####     | 4/8 [1:00:02<00:02,  1.25s/batch, loss=0.5, v=[1, 2]]   ",
    "\rloss: 0.5:  50% 4/8 [00:02<00:02, 2.00kB/s]",
    "\r3rows [00:01,  2.10rows/s]",
    "\n\r 50%|\x1b[32m██  \x1b[0m| 1/2 [00:00<00:00, 9.00it/s]\x1b[A",
    "\r 1/12 [=>......] - ETA: 1:02",
    "\r1/9 [>...] - ETA: 3s\b\b\b\r2/9 [=>..] - ETA: 2s - loss: 0.2500 - val_acc: 1.0000e-05",
    "\r      3/Unknown - 1s 9ms/step - loss: nan",
    "\b\b\r\x1b[1m3/9\x1b[0m \x1b[32m━━\x1b[0m\x1b[37m━━\x1b[0m \x1b[1m0s\x1b[0m 40ms/step",
    f"\r3/9 {'Γöü' * 20} 2:10 2s/step - loss: 12.5000    ",
    "1/9 [>...] - ETA: 3s - loss: 0.2500\b\b\b 2/9 [=>..] - ETA: 2s - loss: 0.1250",
]
PRINTS = ["error: 3", "error:[3]", "error: [[3]\n ]", f"{GLOG}error[3]"]


@pytest.mark.parametrize("bar", BARS)
def test_a_record_behind_a_progress_bar(bar):
    for text in PRINTS:
        log = parse_text(f"{bar}{text}\n{bar}\n")
        assert ([record[:2] for record in log.records], log.warnings) == ([("error", [3])], [])
    assert parse_text(f"{bar}[3]\n", [""]).records[0][:2] == ("", [3])


def test_behind_a_home_made_bar_only_a_known_label_is_read():
    text = "\r[####    ] 50%k: 3\n"
    assert (parse_text(text).records, len(parse_text(text).warnings)) == ([], 1)
    assert parse_text(text, ["k"]).records[0].values == [3]


def at_words(line, width):
    return textwrap.wrap(line, width, drop_whitespace=False, break_on_hyphens=False) or [""]


def anywhere(line, width):
    return [line[start : start + width] for start in range(0, len(line), width)] or [""]


def as_powershell_saves(lines, program="py", place="At line:1 char:1", wrap=at_words, width=79):
    first, *later = lines
    quote = first if len(first) <= 40 else f"{first[:15]}...{first[-15:]}"
    category = f"    + CategoryInfo          : NotSpecified: ({quote}:String) [], RemoteException"
    error = [f"{program} : {first}", place, f"+ {program} job.py 2> out.txt", "+ ~~~~~~~", category]
    error += ["    + FullyQualifiedErrorId : NativeCommandError", " "]
    return "".join(f"{row}\r\n" for line in error + later for row in wrap(line, width))


LONG = f"wide : [{' '.join(map(str, range(1000, 1060)))}]"


@pytest.mark.parametrize("wrap", [at_words, anywhere])
@pytest.mark.parametrize(
    ("program", "place"),
    [
        ("py", "At line:1 char:1"),
        (r"C:\Program Files\Python\python.exe", "In Zeile:1 Zeichen:1"),
        (r".\job.bat", "At C:" + r"\a folder" * 12 + r"\job.ps1:5 char:3"),
    ],
)
@pytest.mark.parametrize(
    "first",
    [
        "k:[0]",
        "k: 1",
        "k : [0 1 2...]",
        "m: [[1 2]\n [3 4]]",
        f"{GLOG}the first value:[7]",
        LONG,
        GLOG.replace("logging_ops", "port") + "Some operations are on, with a batch size: 32",
    ],
)
def test_powershell_changes_no_record(first, program, place, wrap):
    text = f"{first}\nk:[1]\n{LONG}\nk:[2]"
    saved = "on standard output : early\n" + as_powershell_saves(
        text.split("\n"), program, place, wrap
    )
    assert [r[:3] for r in parse_text(saved).records] == [r[:3] for r in parse_text(text).records]


def test_powershells_own_lines_are_skipped_and_the_rest_keep_their_numbers():
    log = parse_text(as_powershell_saves(["k:[0]", "k:[1]"], width=119) * 2)
    assert [record.line for record in log.records] == [1, 8, 9, 16]
    assert [line for line, _ in log.skipped] == [2, 3, 4, 5, 6, 10, 11, 12, 13, 14]


def test_a_later_line_of_bare_values_is_joined():
    saved = as_powershell_saves(["k:[0]", "many: " + " ".join(["0.125"] * 30)])
    assert parse_text(saved).records[1].values == [0.125] * 30


def test_a_number_that_may_be_two_is_warned_of():
    saved = as_powershell_saves(["v:[" + "1" * 90 + "]"], wrap=anywhere)
    assert "between two digits" in parse_text(saved).warnings[0]
