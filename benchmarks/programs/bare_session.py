"""The peers: `counter_tensor` called from a plain loop, with nothing of the harness around it.

`python bare_session.py print CALLS` prints to stderr; `time N` gives a call's median seconds.
"""

import os
import statistics
import sys
import time
from collections.abc import Callable

import tensorflow as tf

v1 = tf.compat.v1
THREADS = 4


def loop(prints: bool, n: int) -> tf.Tensor:
    def body(i: tf.Tensor, x: tf.Tensor) -> list[tf.Tensor]:
        if prints:
            return [v1.Print(i + 2, [i], "i:"), v1.Print(x + 1, [x], "x:", summarize=10)]
        return [i + 2, x + 1]

    start = [tf.constant(0), tf.range(n)]
    return tf.while_loop(lambda i, x: i < n, body, start, parallel_iterations=10)[1]


def quiet(n: int = 10) -> tf.Tensor:
    return loop(False, n)


def _callable(prints: bool, n: int) -> Callable[[], object]:
    v1.disable_eager_execution()
    result = loop(prints, n)
    session = v1.Session(config=v1.ConfigProto(inter_op_parallelism_threads=THREADS))
    return session.make_callable(result)


def print_calls(calls: int) -> None:
    call = _callable(True, 10)
    for _ in range(calls):
        call()


def time_on_request(n: int, calls: int = 2000) -> None:
    """A new process for each line read, since some processes are slower than others."""
    for _ in sys.stdin:
        if child := os.fork():
            os.waitpid(child, 0)
            continue
        call, taken = _callable(False, n), []
        for _ in range(calls):
            start = time.perf_counter()
            call()
            taken.append(time.perf_counter() - start)
        print(statistics.median(taken), flush=True)
        os._exit(0)


if __name__ == "__main__":
    {"print": print_calls, "time": time_on_request}[sys.argv[1]](int(sys.argv[2]))
