"""Imports a program, decides its mode and builds it."""

import importlib.util
import inspect
import os
import random
import sys
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from loopbench.errors import InputError, did_you_mean
from loopbench.protocol.jobs import Job
from loopbench.worker import pipelines
from loopbench.worker.program.function_mode import FunctionProgram
from loopbench.worker.program.programs import EagerProgram, PipelineProgram, Program, Recipe
from loopbench.worker.program.session_mode import SessionProgram


def load(job: Job, root: Path) -> Program:
    _fix_thread_count(job.threads)
    os.chdir(root)
    sys.path.insert(0, str(root))
    tf.random.set_seed(None if job.options.get("unseeded") else job.seed)
    variables: list[Any] = []

    def note_variable(create: Callable[..., Any], **arguments: Any) -> Any:
        variables.append(create(**arguments))
        return variables[-1]

    graph = tf.Graph() if job.mode == "session" else None
    with graph.as_default() if graph else nullcontext(), tf.variable_creator_scope(note_variable):
        function, file = _import(job, root)
        recipe = Recipe(job, function, file, variables)
        if not tf.executing_eagerly():
            if job.mode not in (None, "session"):
                raise InputError(
                    f"{job.program} turns eager execution off, so it cannot run in {job.mode} "
                    "mode. Use --mode session."
                )
            graph = tf.compat.v1.get_default_graph()
            outputs = function(**job.params)
            if pipelines.is_pipeline(outputs, graph):
                return PipelineProgram(recipe, "session", lambda: _rebuild(job, root, True))
            return SessionProgram(recipe, graph, outputs)
        traced = isinstance(function, tf.types.experimental.PolymorphicFunction)
        if job.mode == "function" or (job.mode is None and traced):
            program: Program = FunctionProgram(
                recipe, function if traced else tf.function(function)
            )
        else:
            tf.config.run_functions_eagerly(traced)
            program = EagerProgram(recipe)
    if program.returns_dataset:
        return PipelineProgram(recipe, program.mode, lambda: _rebuild(job, root, False))
    return program


def _fix_thread_count(threads: int) -> None:
    tf.config.threading.set_inter_op_parallelism_threads(threads)
    # A program's own choice would silently replace the one that the results are filed under.
    for module in (tf.config.threading, tf.compat.v1.config.threading):
        module.set_inter_op_parallelism_threads = lambda num_threads: None


def _rebuild(job: Job, root: Path, in_graph: bool) -> tuple[Any, tf.Graph | None]:
    """A pipeline anew, with no seed but its own: whether it repeats is what is measured."""
    graph = tf.Graph() if in_graph else None
    with graph.as_default() if graph else nullcontext():
        tf.random.set_seed(None)
        return _import(job, root)[0](**job.params), graph


def _import(job: Job, root: Path) -> tuple[Any, str]:
    random.seed(job.seed)
    np.random.seed(job.seed)
    place, _, name = job.program.rpartition(":")
    if place.endswith(".py"):
        stem = Path(place).stem
        module_name = f"program_{stem}" if stem in sys.modules or "." in stem else stem
        spec = importlib.util.spec_from_file_location(module_name, root / place)
    else:
        try:
            spec = importlib.util.find_spec(place)
        except ImportError:
            spec = None
    if spec is None or spec.loader is None:
        raise InputError(f"{job.program}: there is no module {place}. Write file.py:function.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.argv = [str(spec.origin)]
    spec.loader.exec_module(module)
    function = getattr(module, name, None)
    if not callable(function):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == spec.name]
        hint = did_you_mean(name, own) or f" It has: {', '.join(own) or 'none'}."
        raise InputError(f"{place} has no function {name}.{hint}")
    _check_params(job, function)
    return function, str(spec.origin)


def _check_params(job: Job, function: Any) -> None:
    signature = inspect.signature(getattr(function, "python_function", function))
    try:
        signature.bind(**job.params)
    except TypeError as error:
        unknown = [name for name in job.params if name not in signature.parameters]
        if unknown:
            hint = did_you_mean(unknown[0], signature.parameters)
            hint = hint or f" It takes: {', '.join(signature.parameters) or 'none'}."
            raise InputError(f"{job.program} has no param {unknown[0]}.{hint}") from None
        raise InputError(
            f"{job.program}: {error}. Give it with --param NAME=VALUE, or wrap the call in a "
            "function that takes no arguments."
        ) from None
