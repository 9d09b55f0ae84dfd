import pytest

from loopbench.errors import InputError
from loopbench.targets.grid import blocks
from loopbench.targets.resolving import resolve, shipped

PROGRAM = 'program = "loop.py:main"\n'


@pytest.fixture
def read(tmp_path):
    (tmp_path / "loop.py").write_text("def main(): ...")

    def read(text, **overrides):
        (tmp_path / "sweep.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return resolve([tmp_path / "sweep.toml"], **overrides)[0].experiment

    return read


def grid(experiment):
    return [
        (b.mode, b.params, b.threads, tuple(b.parallel_iterations)) for b in blocks(experiment, 2)
    ]


def test_lists_are_crossed_and_further_grids_merged(read):
    experiment = read(
        PROGRAM + "parallel_iterations = [4, 1, 4]\n[params]\nn = [1, true]\nshape = [[2, 3]]\n"
        "[[also]]\nparallel_iterations = 9\nparams.n = 1\n"
    )
    assert grid(experiment) == [
        (None, {"n": 1, "shape": [2, 3]}, 2, (1, 4, 9)),
        (None, {"n": True, "shape": [2, 3]}, 2, (1, 4)),
    ]


def test_flags_override_every_grid(read):
    text = PROGRAM + '[params]\nn = 1\n[[also]]\nmode = "eager"\nthreads = 9\nparams.n = 2\n'
    experiment = read(text, mode="Session", threads=3, parallel_iterations=[7], params={"n": 5})
    assert grid(experiment) == [("session", {"n": 5}, 3, (7,))]


def test_a_file_saved_on_windows_reads_the_same(read):
    text = "# Mine\n\n" + PROGRAM + "threads = [1, 2]\n"
    assert read(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == read(text)


CLEAN = PROGRAM + """threads = [1, 2]  # it's "few"\n[params]\nword = 'a b'\n"""
SAVED = {
    "carriage returns alone": CLEAN.replace("\n", "\r"),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\t\n\n"),
    "no last line end": CLEAN.rstrip(),
}
PASTED = {
    "line 1.*no-break space": CLEAN.replace(" = ", "\u00a0=\u202f"),
    "line 2.*zero width space": CLEAN.replace("threads", "thre\u200bads"),
    "line 1.*left double quotation mark": CLEAN.replace('"loop.py:main"', "“loop.py:main”"),
    "line 4.*left single quotation mark": CLEAN.replace("'a b'", "‘a b’"),
    "line 1.*grave accent.*Delete the line": f"```toml\n{CLEAN}```",
    "line 5.*tilde.*Delete the line": f"{CLEAN}  ~~~\r\n",
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_line_ends_and_blank_lines_change_nothing(read, text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize("message", PASTED)
def test_what_pasting_added_is_named_with_its_line(read, message):
    with pytest.raises(InputError, match=f"(?s){message}"):
        read(PASTED[message])


def test_what_is_inside_quotes_is_kept(read):
    text = "```\n“a”\u00a0‘b’\u200b\n```"
    experiment = read(f'{PROGRAM}args = ["a\\u00a0b"]\nparams.text = """{text}"""')
    assert (experiment.params["text"], experiment.args) == ([text], ["a\u00a0b"])


@pytest.mark.parametrize(
    "bad", ["0", "-1", "1.5", "2.0", "true", '"4"', "1000001", "[1, 0]", "[]", "[[1]]"]
)
def test_parallel_iterations_must_be_a_whole_number_in_range(read, bad):
    with pytest.raises(InputError, match="^sweep.toml: parallel_iterations (has|is)"):
        read(f"{PROGRAM}parallel_iterations = {bad}")


def test_the_ends_of_the_range_are_accepted(read):
    assert read(PROGRAM + "parallel_iterations = [1, 1000000]").parallel_iterations == [1, 10**6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PROGRAM + "paralel_iterations = 2", "Did you mean parallel_iterations"),
        (PROGRAM + "Threads = 2", "Did you mean threads"),
        (PROGRAM + "[[expect]]\nreslt = 1", "Did you mean result"),
        (PROGRAM + "[[expect]]\nwhen.thread = 1\nresult = 1", "Did you mean threads"),
        (PROGRAM + "[[expect]]\nwhen.threads = 1", "names no outcome"),
        (PROGRAM + "[expect]\nresult = 1", r"\[\[expect\]\]"),
        (PROGRAM + "[[also]]\ncalls = 1", "Move it above"),
        (PROGRAM + "[params]\nparallel_iterations = 1", "Move it above"),
        (PROGRAM + "[params]\nx = nan", "finite"),
        (PROGRAM + 'mode = "sesion"', "Did you mean session"),
        (PROGRAM + "timeout = 0", "timeout has 0"),
        ("My sweep\n" + PROGRAM, "not valid TOML.*line 1"),
        (f"{PROGRAM}Hope this helps!", "line 2.*\n +Hope this helps"),
        (PROGRAM + "params.n = \u22121", "(?s)line 2.*minus sign"),
        (PROGRAM + 'mode = "eager”', "(?s)line 2.*right double quotation mark"),
        (PROGRAM + 'args = "--rows\u00a03"', "line 2: args has an invisible.*no-break space"),
        ('program = "loop\u200b.py:main"', "line 1: program has an invisible.*zero width"),
        ("", "program is missing"),
        ('program = "loop"', "file.py:function"),
        ('program = "lop.py:main"', "no such file. Did you mean loop.py"),
        ('program = "loop.PY:main"', "cannot import loop.PY. Rename it to end in .py"),
        (PROGRAM.encode("utf-16"), "Save it as UTF-8"),
        (b"#" * (2 << 20), "over 1 MiB"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_mistake_is_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_huge_grid_is_refused_before_it_is_built(read):
    params = "".join(f"{name} = {list(range(100))}\n" for name in "abcdef")
    with pytest.raises(InputError, match="the limit is 10,000"):
        blocks(read(f"{PROGRAM}[params]\n{params}"), 2)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("countr", "Did you mean counter"),
        ("none.py:main", "no such file"),
        ("loop.py", "no such file"),
    ],
)
def test_a_target_that_is_not_there(name, message):
    with pytest.raises(InputError, match=message):
        resolve([name])


def test_a_function_is_imported_by_a_worker_if_one_can_find_it():
    assert resolve([grid])[0].experiment.program == "test_targets.py:grid"
    assert resolve([lambda: None])[0].kind == "callable"


def test_a_folder_gives_its_experiments_and_a_repeat_counts_once():
    folder = shipped()["counter"].parent
    assert sorted(t.experiment.name for t in resolve([folder, "counter"])) == sorted(shipped())
