"""Keeps a program from changing the thread pools that a job has set."""

import tensorflow as tf


def fix_thread_counts(threads: int, intra_threads: int | None) -> dict[str, int]:
    """Sets the pools. If the program then sets its own, they would replace those that its results
    are reported for. So they are only noted in the returned dict, by pool."""
    asked: dict[str, int] = {}

    def fix(pool: str, count: int | None) -> None:
        name = f"set_{pool}_op_parallelism_threads"
        setter = getattr(tf.config.threading, name)

        def note(num_threads: int) -> None:
            asked[pool] = max(0, num_threads)
            if not count:
                setter(num_threads)

        if count:
            setter(count)
        for module in (tf.config.threading, tf.compat.v1.config.threading):
            setattr(module, name, note)

    fix("inter", threads)
    fix("intra", intra_threads)
    return asked
