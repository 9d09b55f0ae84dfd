"""Which lines of a user's file a report gets."""

from loopbench.worker.sources import excerpts

SOURCE = """SECRET = 1


class Model:
    other = 2

    @decorated
    def step(self):
        def body(i):
            return i + 1

        return loop(body)
"""


def test_a_line_brings_its_whole_function_and_no_more(tmp_path):
    (file := tmp_path / "model.py").write_text(SOURCE)
    (found,) = excerpts([(str(file), 10), (str(file), 12)])
    assert (found.file, found.first_line) == ("model.py", 7)
    assert found.lines == [line[4:] for line in SOURCE.splitlines()[6:]]


def test_a_long_function_is_cut_around_the_line_and_the_total_is_bounded(tmp_path):
    body = "".join(f"    x = {number}\n" for number in range(2, 2000))
    (file := tmp_path / "long.py").write_text(f"def main():\n{body}")
    found = excerpts((str(file), line) for line in range(1000, 2000, 20))
    shown = {e.first_line + n: line for e in found for n, line in enumerate(e.lines)}
    assert 1000 in shown and len(shown) == sum(len(e.lines) for e in found) <= 150
    assert all(line == f"x = {number}" for number, line in shown.items())


def test_a_missing_file_gives_nothing(tmp_path):
    assert excerpts([(str(tmp_path / "gone.py"), 3)]) == []
