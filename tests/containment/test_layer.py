"""Inside a contained run the disk behaves as the real one would, and the real one never changes."""

import json
import os
import runpy
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from loopbench.protocol.containment import MOST_COPIED_BYTES, RefusedWrite

OPERATIONS = Path(__file__).parent / "programs" / "operations.py"
NAMES = "a b new d d/ d/x d/new d/e d/e/y d/e/new new/x new/new to_a to_d to_d/x to_d/e/../x"
PATHS = st.sampled_from(NAMES.split())
STEPS = st.tuples(st.sampled_from(list(runpy.run_path(OPERATIONS)["OPERATIONS"])), PATHS, PATHS)


def fill(folder):
    (folder / "d" / "e").mkdir(parents=True)
    for name in ("a", "b", "d/x", "d/e/y"):
        (folder / name).write_text(f"the real {name}")
    (folder / "to_a").symlink_to("a")
    (folder / "to_d").symlink_to("d")
    return folder


@pytest.mark.parametrize("examples", [2, pytest.param(15, marks=pytest.mark.slow)])
def test_any_operations_give_what_they_give_on_a_real_disk(contained, state_of, examples):
    @settings(max_examples=examples, phases=[Phase.generate])  # shrinking would take minutes
    @given(st.lists(st.lists(STEPS, min_size=8, max_size=25), min_size=10, max_size=10))
    def each_example(cases):
        assert_as_on_a_real_disk(contained, state_of, cases)

    each_example()


def test_creating_a_file_through_a_dead_link_and_a_slash_is_refused_alike(contained, state_of):
    steps = [("rmtree", "d", "a"), ("symlink", "new/x", "d")]
    assert_as_on_a_real_disk(contained, state_of, [[*steps, ("append", "d/", "a")]])


def assert_as_on_a_real_disk(contained, state_of, cases):
    with tempfile.TemporaryDirectory() as name:
        for number in range(len(cases)):
            fill(Path(name, str(number)))
        before, command = (
            state_of(Path(name)),
            [sys.executable, OPERATIONS, json.dumps(cases), name],
        )
        printed, _ = contained(name, *command)
        assert state_of(Path(name)) == before
        assert printed.splitlines() == subprocess.check_output(command, text=True).splitlines()


PYTHON = f"{sys.executable} -c"
SHELL_SCRIPTS = {
    "copies": "cp -a d c; mv d c/e/; sed -i s/real/new/ a c/x; touch b; grep -r . . | sort",
    "removes a tree": "rm -r d to_a; mkdir d; echo new > d/x; find . | sort; cat d/x to_d/x",
    "stands in a new folder": "mkdir -p n/m; cd n/m; /bin/pwd; cat ../../a > f; ls; cd ..; cat m/f",
    "runs a new file": "printf '#!/bin/sh\\ncat a' > s; chmod +x s; ./s; cp /bin/echo .; ./echo 1",
    "unpacks an archive": "tar cf t.tar d a; echo changed > a; tar xf t.tar; cat a; ls d",
    "links": "ln a h; echo 2 > c; ln c e; echo 3 >> e; cat h c",
    "follows a new link": "ln -s $PWD/b d/to_b; echo 1 > d/to_b; cat b",
    "removes a deep tree": "rm -r deep; ls",
    "runs a moved file": "mv run.sh moved.sh; ./moved.sh",
    "goes through proc": "echo 1 > /proc/self/cwd/a; exec 5< b; echo 2 > /dev/fd/5; cat a b",
    "writes to its output": "echo out > /dev/stdout; echo lost > /dev/null; echo new > a",
    "has a pipe with a name": "mkfifo p; cat a > p & cat p",
    "lists many files": "cd d; seq 3000 | xargs touch; rm 1?; ls | sort | cksum",
    "reads in a process that began earlier": "mkfifo $T/p; (read _ < $T/p; cat a) & "
    "echo new > a; echo > $T/p; wait",
    "keeps a database": f"{PYTHON} \"import sqlite3; c = sqlite3.connect('db'); "
    "c.executescript('pragma journal_mode=wal; create table t(x); insert into t values (1)'); "
    "print(*sqlite3.connect('db').execute('select * from t'))\"",
    "maps a file": f"{PYTHON} \"import mmap; f = open('a', 'r+b'); "
    'mmap.mmap(f.fileno(), 0)[0] = 65"; cat a',
    "changes an open file": f"{PYTHON} \"import os; f = os.open('a', 0); os.fchmod(f, 0o600); "
    'os.utime(f, (1, 1))"',
    "imports what it wrote": f"{PYTHON} \"import json; open('made.py', 'w').write('print(5)'); "
    'import made"',
    "has a pool and a manager": f'{PYTHON} "import multiprocessing as m; '
    'print(m.Pool(2).map(abs, [-1]), m.Manager().list([2])[0])"',
    "writes from many threads": f'{PYTHON} "from concurrent.futures import *; import pathlib; '
    "use = lambda n: (p := pathlib.Path(f'd/{n}')).write_text('1') and int(p.read_text()); "
    'print(sum(ThreadPoolExecutor(16).map(use, range(300))))"',
    "replaces a file with a temporary one": f'{PYTHON} "import os, tempfile; '
    "d = tempfile.mkdtemp(); os.rename('a', d + '/a'); os.rename(d + '/a', 'b'); os.rmdir(d)\"; "
    "cat b",
}


@pytest.mark.parametrize("script", SHELL_SCRIPTS.values(), ids=SHELL_SCRIPTS)
def test_real_tools_work_as_on_a_real_disk(contained, state_of, tmp_path, script):
    project = fill(tmp_path / "project")
    (project / "deep/1/2/3/4/5/6/7/8/9").mkdir(parents=True)
    (project / "run.sh").write_text("#!/bin/sh\necho ran")
    (project / "run.sh").chmod(0o755)
    before, env = state_of(tmp_path), os.environ | {"T": str(tmp_path)}
    printed, _ = contained(project, "sh", "-ec", script, env=env)
    assert state_of(tmp_path) == before
    assert printed == subprocess.check_output(
        ["sh", "-ec", script], cwd=project, env=env, text=True
    )


def test_a_large_file_is_moved_or_replaced_without_a_copy_and_a_change_is_refused(
    contained, tmp_path
):
    (tmp_path / "data").mkdir()
    with (tmp_path / "data" / "large").open("wb") as file:
        file.truncate(size := 50 * MOST_COPIED_BYTES)
    script = "ln data/large linked; mv data moved; stat -c %s moved/large; "
    script += "echo 1 > moved/large; cat moved/large"
    assert contained(tmp_path, "sh", "-ec", script)[0].split() == [str(size), "1"]
    _, effects = contained(tmp_path, "sh", "-c", "echo 1 >> data/large; sleep 60", status=247)
    assert isinstance(effects.refusal, RefusedWrite) and effects.stopped
    assert effects.refusal.path == str(tmp_path / "data" / "large")
    assert (tmp_path / "data" / "large").stat().st_size == size


@pytest.mark.parametrize("size", [None, 2 * MOST_COPIED_BYTES])
def test_a_database_that_is_only_read_is_no_change_whatever_its_size(contained, tmp_path, size):
    sqlite3.connect(tmp_path / "db").executescript("create table t(x); insert into t values (1)")
    if size:
        os.truncate(tmp_path / "db", size)
    code = "import sqlite3; print(*sqlite3.connect('db').execute('select * from t'))"
    printed, effects = contained(tmp_path, sys.executable, "-c", code)
    assert (printed, effects.wrote, effects.stopped) == ("(1,)\n", False, False)


def test_only_a_first_run_adds_to_a_cache_and_nothing_in_it_is_changed(contained, tmp_path):
    (cache := tmp_path / ".cache").mkdir()
    (cache / "old").write_text("old")
    project, env = fill(tmp_path / "project"), os.environ | {"HOME": str(tmp_path)}
    script = "cd ~/.cache; mkdir m; echo w > m/part; mv m/part m/weights; echo 1 > new; mv new old"
    contained(project, "sh", "-ec", script, env=env)
    assert os.listdir(cache) == ["old"]
    assert (
        contained(project, "sh", "-ec", f"{script}; cat old", env=env | {"FIRST_RUN": ""})[0]
        == "1\n"
    )
    found = {file.name: file.read_text() for file in cache.rglob("*") if file.is_file()}
    assert found == {"old": "old", "weights": "w\n"}
    inside = shutil.move(project, cache)
    contained(inside, "touch", "output", env=env | {"FIRST_RUN": ""})
    assert not Path(inside, "output").exists()
