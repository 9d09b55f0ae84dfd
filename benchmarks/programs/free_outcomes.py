"""Runs programs in plain TensorFlow, with no loopbench, and counts their distinct outcomes.

It reads a path a line, and answers each with a line of JSON. Each program gets a forked process,
and each of its calls begins in the starting state. With the argument `scripts`, each path is a
whole script: it gets a fork for each run, and its outcome is the line that starts with `result`.
"""

import json
import os
import random
import runpy
import signal
import sys
import tempfile

import keras  # noqa: F401 (so that no script has to wait for it)
import numpy as np
import tensorflow as tf

SESSIONS, TRACINGS, THREADS, LONGEST_S = 40, 10, 8, 60
SCRIPT_RUNS = 5


def outcome(call):
    try:
        return repr([np.asarray(value).tobytes() for value in tf.nest.flatten(call())])
    except tf.errors.OpError:
        return "raised"


def function_outcome(program):
    held = (getattr(value, "state", value) for value in program.values())
    variables = [value for value in held if isinstance(value, tf.Variable)]
    return outcome(lambda: [program["main"](), variables])


def session_outcomes(program):
    fetches, variables = program["main"](), tf.compat.v1.global_variables()
    for _ in range(SESSIONS):
        program["calls"].clear()
        with tf.compat.v1.Session(
            config=tf.compat.v1.ConfigProto(inter_op_parallelism_threads=THREADS)
        ) as session:
            session.run([variable.initializer for variable in variables])
            yield outcome(lambda: [session.run(fetches), session.run(variables)])


def outcomes(path):
    program = runpy.run_path(path)
    if not tf.executing_eagerly():
        return set(session_outcomes(program))
    return {function_outcome(runpy.run_path(path)) for _ in range(TRACINGS)}


def script_outcome(path):
    with tempfile.TemporaryFile("a+") as out:
        if os.fork() == 0:
            signal.alarm(LONGEST_S)
            try:
                os.dup2(out.fileno(), 1)
                os.chdir(os.path.dirname(path))
                # A fork inherits these two. TensorFlow's own are seeded at their first use.
                random.seed()
                np.random.seed()
                sys.argv = [path]
                runpy.run_path(path, run_name="__main__")
                sys.stdout.flush()
                os._exit(0)
            finally:
                os._exit(1)
        failed = os.wait()[1]
        out.seek(0)
        results = [line for line in out if line.startswith("result ")]
    return "raised" if failed or not results else results[-1]


def serve_scripts():
    for line in sys.stdin:
        found = set()
        for _ in range(SCRIPT_RUNS):
            found.add(script_outcome(line.strip()))
            if len(found) > 1 or "raised" in found:
                break
        print(json.dumps({"distinct": len(found), "raised": "raised" in found}), flush=True)


def serve_functions():
    tf.config.threading.set_inter_op_parallelism_threads(THREADS)
    for line in sys.stdin:
        if os.fork() == 0:
            signal.alarm(LONGEST_S)
            try:
                found = outcomes(line.strip())
                print(json.dumps({"distinct": len(found), "raised": "raised" in found}), flush=True)
                os._exit(0)
            finally:
                os._exit(1)
        if os.wait()[1]:
            print(json.dumps({"distinct": 0, "raised": True}), flush=True)


if __name__ == "__main__":
    serve_scripts() if sys.argv[1:] == ["scripts"] else serve_functions()
