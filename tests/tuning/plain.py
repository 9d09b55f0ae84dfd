"""Runs edited programs in TensorFlow alone: python plain.py NAME FOLDER...

NAME is file.py or file.py:function. Each folder gets its own process, and then holds `seen.json`.
"""

import gc
import json
import multiprocessing
import os
import runpy
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf


def run(name, folder):
    os.chdir(folder)
    gc.disable()  # the graphs that it traces are read afterwards
    file, _, function = name.partition(":")
    made = runpy.run_path(file, run_name="__main__")
    result = made[function]() if function else made["result"]
    graphs = [one for one in gc.get_objects() if type(one) is not type and _is_graph(one)]
    ops = [op for graph in graphs for op in graph.get_operations()]
    config = made["session"]._config if "session" in made else None
    threading = tf.config.threading
    seen = {
        "result": np.asarray(result).tolist(),
        "windows": sorted(
            op.get_attr("parallel_iterations") for op in ops if op.type.endswith("While")
        ),
        "xla": any(_compiles(op) for op in ops) or any(map(_is_jit, gc.get_objects())),
        "threads": config.inter_op_parallelism_threads
        if config
        else threading.get_inter_op_parallelism_threads(),
        "intra_threads": config.intra_op_parallelism_threads
        if config
        else threading.get_intra_op_parallelism_threads(),
    }
    Path("seen.json").write_text(json.dumps(seen))


def _is_graph(one):
    return issubclass(type(one), tf.Graph)


def _compiles(op):
    return "_XlaMustCompile" in op.node_def.attr and op.get_attr("_XlaMustCompile")


def _is_jit(one):
    is_function = issubclass(type(one), tf.types.experimental.PolymorphicFunction)
    return is_function and one._jit_compile and one.experimental_get_tracing_count()


if __name__ == "__main__":
    for place in sys.argv[2:]:
        process = multiprocessing.get_context("fork").Process(target=run, args=(sys.argv[1], place))
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(f"{place} failed")
