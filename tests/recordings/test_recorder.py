"""How a script is run and ended, and what is said when there is nothing to record."""

import json
import signal

import psutil
import pytest

LOOP = """
    import sys, time
    import tensorflow as tf

    @tf.function
    def count(n):
        return tf.while_loop(lambda i: i < n, lambda i: [i + 1], [0])[0]

    count(tf.constant(3))
"""


def calls_in(folder):
    file = folder / "recording.json"
    return json.loads(file.read_text())["calls"] if file.exists() else []


@pytest.fixture
def shop(command):
    (command.folder / "shop").mkdir()
    command.write("shop/__init__.py", "")
    command.write("shop/prices.py", "FACTOR = 7")
    command.write("data.txt", "5")
    command.write(
        "shop/total.py",
        """
        import os, sys
        from .prices import FACTOR
        assert "tensorflow" not in sys.modules
        import tensorflow as tf

        if __name__ == "__main__":
            print(sys.argv[1:], __package__)
            rows = tf.range(int(open("data.txt").read()))
            print("total", tf.function(lambda x: tf.map_fn(lambda v: v * FACTOR, x))(rows).numpy())
        """,
    )


@pytest.mark.slow
def test_a_module_runs_once_as_python_runs_it_and_its_output_stays_visible(command, shop, cold):
    flags = ("-p", "1,2", "--calls", 2, "--budget", 0.1, "--json", "--out", "out")
    own = ("--json", "a b", "--", "-m")
    done = command("run", "-m", "shop.total", *flags, "--", *own)
    assert [setting["results"] for setting in json.loads(done.stdout)["settings"]] == [
        [[0, 7, 14, 21, 28]]
    ] * 2
    assert "total [ 0  7 14 21 28]" in done.stderr
    resumed = command("run", "-m", "shop.total", *flags, "--resume", "--", *own)
    assert (done.stderr + resumed.stderr).count(f"{list(own)} shop\n") == 1


@pytest.mark.slow
def test_a_script_in_a_package_imports_as_part_of_it_and_its_output_stays_visible(
    command, shop, cold
):
    assert "total [" in command("record", "shop/total.py").stdout


@pytest.mark.parametrize(
    ("last_line", "ended"),
    [
        ("1 / 0", "failed"),
        pytest.param("sys.exit(3)", "exited", marks=pytest.mark.slow),
        pytest.param("import os; os._exit(9)", "cut", marks=pytest.mark.slow),
    ],
)
def test_however_a_script_ends_what_was_recorded_is_kept(command, last_line, ended):
    command.write("loop.py", f"{LOOP}    {last_line}\n")
    answer = command.json("record", "loop.py", "--out", "kept")
    assert answer["ended"] == ended
    assert [(c["name"], c["count"], c["source"]["line"]) for c in answer["calls"]] == [
        ("count", 1, 9)
    ]
    checked = command.json("check", "kept")
    assert (checked["of_loops"], checked["verdict"]) == ("cannot_vary", "not_seen")


@pytest.mark.slow
def test_a_script_is_stopped_through_its_except_blocks_unless_it_may_finish(command):
    rest = """
    end = time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        try:
            count(tf.constant(3))
        except:
            pass
    print("the end")
    """
    command.write("loop.py", LOOP + rest)
    done = command("record", "loop.py", "--", 1e6)
    assert "loopbench stopped" in done.stdout and "the end" not in done.stdout
    assert "the end" in command("record", "loop.py", "--to-end", "--", 7).stdout


@pytest.mark.slow
@pytest.mark.parametrize(
    ("last_line", "flags", "ended"),
    [
        ("while True: count(tf.constant(3))", [], "stopped"),
        ("while True: count(tf.constant(3))", ["--in-place", "--allow-network"], "stopped"),
        ("pass", [], "finished"),
    ],
)
def test_a_script_that_hangs_while_python_shuts_down_is_ended(command, last_line, flags, ended):
    rest = f"""
    class NeverFreed:
        def __del__(self, write=sys.stderr.write, sleep=time.sleep):
            write("shutting down\\n")
            sleep(3600)

    held = NeverFreed()
    {last_line}
    """
    command.write("loop.py", LOOP + rest)
    done = command.in_new_process("record", "loop.py", "--json", *flags, status=0, timeout=300)
    assert "shutting down" in done.stderr
    assert json.loads(done.stdout)["ended"] == ended


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_ending_loopbench_ends_the_script_and_keeps_the_recording(command, number):
    rest = """
    try:
        print("waiting", flush=True)
        time.sleep(600)
    finally:
        print("cleaned", file=sys.stderr)
    """
    command.write("loop.py", LOOP + rest)
    with command.start("record", "loop.py", "--out", "kept") as process:
        assert "waiting\n" in process.stdout
        started = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        try:
            said = process.communicate(timeout=120)[1]
        finally:
            process.kill()
    psutil.wait_procs(started, timeout=5)
    assert all(not left.is_running() or left.status() == psutil.STATUS_ZOMBIE for left in started)
    assert calls_in(command.folder / "kept")[0]["saved"]
    if number == signal.SIGINT:
        assert process.returncode == 130 and "kept in kept" in said and "Traceback" not in said
        assert "cleaned" in said


@pytest.mark.parametrize(
    ("text", "status", "said"),
    [
        ("print('hello')", 2, "never imported TensorFlow"),
        ("x = (", 1, "SyntaxError"),
        ("\nopen('missing.csv')", 1, "bad.py:2: FileNotFoundError"),
        (
            "from argparse import *\np = ArgumentParser()\np.add_argument('rows')\np.parse_args()",
            2,
            "required: rows\nGive the script's own arguments after `--`",
        ),
        ("import tensorflow as tf\nsquare = tf.function(tf.square)", 2, "as in file.py:function"),
    ],
)
def test_a_script_with_nothing_to_record_gets_the_cause(command, request, text, status, said):
    if said == "never imported TensorFlow":
        request.getfixturevalue("cold")
    command.write("bad.py", text)
    done = command("explain", "bad.py", "--out", "out", status=status)
    assert said in done.stderr and "Traceback" not in done.stderr
    assert not (command.folder / "out" / "manifest.json").exists()


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["loop.py", "--epochs", "1"], "go after `--`"),
        (["loop.py", "--param", "n=1"], "go after `--`"),
        (["loop.py", "--mode", "eager"], "measured as it ran"),
        (["loop.py", "--signature", "x"], "is for a SavedModel"),
        (["lop.py"], "Did you mean loop.py?"),
        (["-m", "no_such_module"], "No module named"),
        (["-m", "a/b.py"], "no module's name"),
        (["cells.ipynb"], "from one of its cells"),
        ([], "Missing argument"),
    ],
)
def test_a_misspelt_command_gets_the_right_spelling(command, words, said):
    command.write("loop.py", LOOP)
    assert said in command("check", *words, status=2).stderr


def test_temporary_files_are_no_writes_and_a_script_may_choose_their_folder(command):
    rest = """
    import os, tempfile
    os.environ["TMPDIR"] = os.getcwd()
    with tempfile.NamedTemporaryFile():
        print(tempfile.gettempdir())
    """
    command.write("loop.py", LOOP + rest)
    said = command("record", "loop.py").stdout
    assert said.startswith(f"{command.folder}\n") and "wrote files" not in said


def test_a_failed_record_leaves_no_folder_of_its_own(command):
    command.write("bad.py", "1 / 0")
    command("record", "bad.py", status=1)
    assert not list(command.folder.glob("results/*"))


def test_an_experiment_file_names_a_script_with_its_arguments(command):
    (command.folder / "study").mkdir()
    command.write("study/loop.py", LOOP + "    count(tf.constant(int(sys.argv[1])))\n")
    command.write("study/a.toml", 'program = "loop.py"\nargs = [40]\ncall = "count"\n')
    answer = command.run("study/a.toml", parallel_iterations=1, calls=1, budget=0).to_json()
    assert answer["settings"][0]["results"] == [40]


@pytest.mark.parametrize(
    "words",
    [["check"], ["orders"], ["inspect"], pytest.param(["replay", "--all"], marks=pytest.mark.slow)],
)
def test_each_command_says_on_stderr_that_it_runs_the_script(command, words):
    command.write("loop.py", LOOP)
    done = command(*words, "loop.py", "--json")
    assert "Running loop.py once" in done.stderr
    assert json.loads(done.stdout)
