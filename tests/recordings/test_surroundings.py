"""A repeat finds what the program had made for its call, and a recording holds no more."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import types
from pathlib import Path

import pytest
import tensorflow as tf

import loopbench
from loopbench.worker.saved import callbacks

MAKES_ITS_DATA = """
import json, os, pathlib, sys, tempfile
import tensorflow as tf

def total(folder):
    read = lambda k: tf.io.read_file(tf.strings.format(os.path.join(folder, "{}.txt"), k))
    rows = tf.map_fn(lambda k: tf.strings.to_number(read(k)), tf.range(3), tf.float32)
    return tf.reduce_sum(rows)

def fill(folder):
    for k in range(3):
        pathlib.Path(folder, f"{k}.txt").write_text(str(k))

@tf.function
def moved(): return total("")
@tf.function
def passing(folder): return total(folder)

os.makedirs("made/rows", exist_ok=True)
pathlib.Path("made/rows/arguments.json").write_text(json.dumps(sys.argv))
fill("made/rows")
os.chdir("made/rows")
moved()
os.chdir("../..")
with tempfile.TemporaryDirectory() as folder:
    fill(folder)
    passing(folder)
    list(tf.data.Dataset.list_files(folder + "/*", shuffle=False).map(tf.io.read_file))

def rows():
    for name in sorted(os.listdir("made/rows")):
        if name.endswith(".txt"):
            yield int(pathlib.Path("made/rows", name).read_text())

next(iter(tf.data.Dataset.from_generator(rows, tf.int32)))
"""


def holders_of(secret, folder):
    return [file for file in folder.rglob("*") if file.is_file() and secret in file.read_bytes()]


@pytest.mark.parametrize(
    "flags",
    [(), pytest.param(("--to-end",), marks=pytest.mark.slow)],
    ids=["contained", "for real"],
)
def test_a_kept_recording_has_the_files_and_the_directory_of_each_call(command, flags):
    command.write("rows.py", MAKES_ITS_DATA)
    command("record", "rows.py", "--out", "first", *flags, "--", "swordfish")
    assert (command.folder / "made").exists() == bool(flags)
    kept = (command.folder / "first").rename(command.folder / "kept")
    for call in ("moved", "passing"):
        assert loopbench.inspect(kept, call=call).recording.reproduced == "identical"
    assert (
        loopbench.inspect(kept, call="passing", in_place=True).recording.reproduced == "identical"
    )
    for call in ("pipeline", "pipeline-2"):
        assert command.json("check", "kept", "--call", call)["pipelines"][0]["delivered"] == 3
    assert not holders_of(b"swordfish", kept)
    assert (command.folder / "made").exists() == bool(flags)


def test_a_block_keeps_the_temporary_files_that_its_call_reads():
    with loopbench.record() as calls, tempfile.NamedTemporaryFile("w") as file:
        print(5, file=file, flush=True)
        read = lambda _: tf.strings.to_number(tf.io.read_file(file.name))  # noqa: E731
        tf.function(lambda: tf.map_fn(read, tf.range(2.0)))()
    assert loopbench.inspect(calls).recording.reproduced == "identical"


@pytest.mark.slow
def test_the_environment_reaches_the_repeats_and_only_switches_are_stored(command, cold):
    command.write("neighbour.py", "OFFSET = 1")
    command.write(
        "switched.py",
        """
        import os, sys
        os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
        import numpy as np, tensorflow as tf
        os.environ["SHOP_TOKEN"] = sys.argv[1]
        tf.random.set_seed(1)
        tf.config.experimental.enable_op_determinism()

        def look(k):
            import neighbour
            from tensorflow.python.framework import config
            assert config.is_op_determinism_enabled()
            if os.getppid() != PARENT:  # a measuring process had it from its very start
                assert b"TF_ENABLE_ONEDNN_OPTS=0" in open("/proc/self/environ", "rb").read()
            return np.int32(len(os.environ["SHOP_TOKEN"]) + neighbour.OFFSET)

        @tf.function
        def step(batches):
            total = 0.0
            for k in tf.range(2):
                total += next(batches) + tf.cast(tf.numpy_function(look, [k], tf.int32), tf.float32)
                total.set_shape([])
            return total

        PARENT = os.getppid()
        noisy = lambda k: tf.random.normal([])
        step(iter(tf.data.Dataset.range(99).map(noisy, num_parallel_calls=2).prefetch(2)))
        """,
    )
    command("record", "switched.py", "--out", "first", "--", "swordfish")
    assert command.json("inspect", "first")["recording"]["reproduced"] == "identical"
    kept = shutil.copytree(command.folder / "first", command.folder / "shared")
    assert not holders_of(b"swordfish", kept)
    assert "set SHOP_TOKEN in its environment" in command("inspect", kept, status=1).stderr


SETTINGS = """
import os
SCALE, OFFSET = 2, 3
PASSWORD = os.environ["STORE_PASSWORD"]
def shifted(x): return x + OFFSET
def log_in(): return PASSWORD
"""
TAKES_SECRETS = """
import argparse
from os import environ
from sys import argv
import numpy as np, tensorflow as tf
import settings, sizes

parser = argparse.ArgumentParser()
parser.add_argument("--api-key")
parser.add_argument("--rate", type=int)
args = parser.parse_args()

KEY = args.api_key

class Worker:
    def __init__(self, args):
        self.args, self.dir = args, len(KEY + settings.PASSWORD)
    def log_in(self):
        return settings.PASSWORD
    def work(self, k):
        size = sizes.SIZES[k] + len(environ.get("HOME", "")[:0]) + 0 * self.dir * len(argv)
        return np.int32(settings.shifted(k * settings.SCALE) * self.args.rate + size)

work = Worker(args).work

@tf.function
def step():
    return tf.map_fn(lambda k: tf.numpy_function(work, [k], tf.int32, stateful=False), tf.range(2))

step()
raise ValueError(f"the key {KEY} was refused")
"""


@pytest.mark.slow
def test_no_argument_and_no_unused_part_of_a_module_is_stored(command, monkeypatch):
    monkeypatch.setenv("STORE_PASSWORD", "hunter2")
    command.write("settings.py", SETTINGS)
    command.write("sizes.py", "SIZES = 10, 20")
    command.write("train.py", TAKES_SECRETS)
    own = ("--", "--api-key", "swordfish", "--rate", 5)
    command("record", "train.py", "--out", "results/kept", *own)
    start = ("run", "train.py", "-p", 2, "--calls", 1, "--budget", 0, "--out", "results/run")
    answer = json.loads(command(*start, "--json", *own).stdout)
    assert answer["settings"][0]["results"] == [[25, 45]]
    results = command.folder / "results"
    assert holders_of(b"swordfish", results) == holders_of(b"hunter2", results) == []
    command(*start, "--resume", *own)
    said = command(*start, "--resume", *own, 6, status=2).stderr
    assert "the arguments of train.py have changed" in said


def test_a_callback_that_works_out_names_still_finds_them():
    args = argparse.Namespace(gain=7, size_0=2, unused=1)
    holder = types.SimpleNamespace(args=args)
    for callback, result in (
        (lambda: args.size_0 * getattr(holder.args, "gain", 1), 14),
        (lambda: getattr(args, f"size_{0 * args.gain}", 1), 2),
        (lambda: sum(vars(holder.args).values()), 10),
    ):
        assert callbacks.unpickled(callbacks.by_value(callback))() == result


def test_a_call_finds_the_files_as_they_were_before_it_and_the_users_are_not_copied(command):
    command.write("mine.txt", "swordfish")
    command.write(
        "counts.py",
        """
        import os, pathlib
        import numpy as np, tensorflow as tf

        os.mkdir("made")
        os.rename("mine.txt", "made/mine.txt")
        pathlib.Path("made/log").write_text("SWORDFISH".lower())
        (state := pathlib.Path("made/state.txt")).write_text("1")

        def count(k):
            state.write_text(str(number := int(state.read_text()) + 1))
            return np.int32(number + len(os.listdir("made")) + len(open("made/mine.txt").read()))

        each = lambda k: tf.numpy_function(count, [k], tf.int32)
        tf.function(lambda: tf.map_fn(each, tf.range(2)))()
        """,
    )
    command("record", "counts.py", "--out", "kept")
    assert command.json("inspect", "kept")["recording"]["reproduced"] == "identical"
    assert not holders_of(b"swordfish", command.folder / "kept")


def test_a_summary_writer_in_a_sessions_loop_gets_a_stand_in(tmp_path):
    with loopbench.record() as calls, tf.Graph().as_default(), tf.compat.v1.Session() as session:
        writer = tf.summary.create_file_writer(str(tmp_path))

        def body(i):
            with writer.as_default():
                written = tf.summary.write("i", i, step=tf.cast(i, tf.int64))
            with tf.control_dependencies([written]):
                return i + 1

        session.run(writer.init())
        session.run(tf.while_loop(lambda i: i < 3, body, [0]))
        session.run(writer.close())
    logs = {file: file.read_bytes() for file in tmp_path.iterdir()}
    assert loopbench.inspect(calls, in_place=True).recording.reproduced == "identical"
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == logs


@pytest.mark.slow
@pytest.mark.parametrize(("free_k", "flags"), [(0, ()), (64, ()), (64, ("--to-end",))])
def test_a_full_disk_is_not_the_scripts_fault_and_leaves_no_files(command, free_k, flags):
    private = ("unshare", "--map-root-user", "--mount", "sh", "-c")
    (command.folder / "disk").mkdir()
    mount = f"mount -t tmpfs -o size={free_k + 4}k none disk && echo > disk/filler"
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, mount], cwd=command.folder).returncode
    ):
        pytest.skip("this user may not mount a small file system")
    command.write(
        "big.py",
        """
        import tensorflow as tf
        try:
            tf.function(lambda x: tf.map_fn(tf.square, x))(tf.random.normal([2, 100_000]))
            tf.function(tf.square)(1)
        except Exception:
            print("the script was told")
        print("the end")
        """,
    )
    before = (*private, f'{mount} && "$@"; status=$?; find disk; exit $status', "sh")
    done = command("record", "big.py", "--out", "disk/kept", *flags, status=2, before=before)
    assert "No space left on device" in done.stderr and "big.py failed" not in done.stderr
    assert done.stdout.split("\n") == [*(["the end"] if flags else []), "disk", "disk/filler", ""]


def test_a_second_record_into_one_folder_is_refused(command):
    command.write("slow.py", "import sys\nprint('started', flush=True)\nsys.stdin.read()")
    words = [sys.executable, "-m", "loopbench", "record", "slow.py", "--out", "kept"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(words, cwd=command.folder, **pipes) as first:
        first.stdout.readline()
        (command.folder / "kept" / "recording.json").unlink()  # as just before its first write
        assert "Another loopbench" in command("record", "slow.py", "--out", "kept", status=2).stderr


def test_a_fault_in_loopbenchs_own_pipelines_is_not_the_users():
    from loopbench.worker.sources import is_installed

    package = Path(loopbench.__file__).parent
    own = [file for file in package.rglob("*.py") if not is_installed(os.fspath(file))]
    assert own and {file.parent.name for file in own} == {"variants"}
