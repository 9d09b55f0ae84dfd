"""Runs programs in plain TensorFlow, with no loopbench, and counts their distinct outcomes.

It reads a path a line, and answers each with a line of JSON. Each program gets a forked process,
and each of its calls begins in the starting state.
"""

import json
import os
import runpy
import signal
import sys

import numpy as np
import tensorflow as tf

SESSIONS, TRACINGS, THREADS, LONGEST_S = 40, 10, 8, 60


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


if __name__ == "__main__":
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
