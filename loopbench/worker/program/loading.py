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

from loopbench.errors import InputError, NeedsArrays, did_you_mean
from loopbench.packages import package_of
from loopbench.protocol.evidence import Mode
from loopbench.protocol.jobs import Job, Setup
from loopbench.worker.pipelines.lines import noting_datasets
from loopbench.worker.pipelines.streams import Feed, feed_of
from loopbench.worker.pipelines.upstream import is_pipeline
from loopbench.worker.program.edited_code import importing_edited
from loopbench.worker.program.function_mode import TracedFunction
from loopbench.worker.program.programs import EagerProgram, LoadedProgram, PipelineProgram, Recipe
from loopbench.worker.program.session_mode import BuiltGraph
from loopbench.worker.tf_private.functions import untraced_twin
from loopbench.worker.tf_private.patch_thread_pools import fix_thread_counts


def load_imported(setup: Setup, job: Job[Any], root: Path) -> LoadedProgram:
    """`root` is the folder of the program's file."""
    with importing_edited(setup.rewrite):
        return _import_and_build(setup, job, root)


def _import_and_build(setup: Setup, job: Job[Any], root: Path) -> LoadedProgram:
    own_pools = fix_thread_counts(setup.threads, setup.intra_threads)
    enter(root)
    tf.random.set_seed(setup.seed)
    variables: list[Any] = []

    def note_variable(create: Callable[..., Any], **arguments: Any) -> Any:
        variables.append(create(**arguments))
        return variables[-1]

    graph = tf.Graph() if setup.mode == "session" else None
    with graph.as_default() if graph else nullcontext(), tf.variable_creator_scope(note_variable):
        function, file = import_function(setup, root)
        check_params(setup, function)
        recipe = Recipe(setup, job, function, file, variables, own_pools)
        if not tf.executing_eagerly():
            if setup.mode not in (None, "session"):
                raise InputError(
                    f"{setup.program} turns eager execution off, so it cannot run in {setup.mode} "
                    "mode. Use --mode session."
                )
            graph = tf.compat.v1.get_default_graph()
            outputs = function(**setup.params)
            if is_pipeline(outputs, graph):
                return _pipeline(recipe, "session", root, in_graph=True)
            return BuiltGraph(recipe, graph, outputs)
        traced = isinstance(function, tf.types.experimental.PolymorphicFunction)
        if setup.rewrite and (jit_compile := setup.rewrite.jit_compile) is not None:
            twin = untraced_twin(function if traced else tf.function(function), jit_compile)
            return TracedFunction(recipe, twin)
        if setup.mode == "function" or (setup.mode is None and traced):
            program: LoadedProgram = TracedFunction(
                recipe, function if traced else tf.function(function)
            )
        else:
            tf.config.run_functions_eagerly(traced)
            program = EagerProgram(recipe)
    if program.returns_dataset:
        return _pipeline(recipe, program.mode, root, in_graph=False)
    return program


def enter(root: Path) -> None:
    os.chdir(root)
    sys.path.insert(0, str(root))


def _pipeline(recipe: Recipe, mode: Mode, root: Path, in_graph: bool) -> PipelineProgram:
    setup = recipe.setup
    program = PipelineProgram(recipe, mode, lambda: _rebuild(setup, root, in_graph))
    other = setup.model_copy(update={"seed": setup.seed ^ 1})
    program.reseeded = lambda: _rebuild(other, root, in_graph)
    return program


def _rebuild(setup: Setup, root: Path, in_graph: bool) -> Feed:
    """Builds a pipeline again. No global seed is set, since the question is whether it repeats."""
    graph = tf.Graph() if in_graph else None
    with graph.as_default() if graph else nullcontext(), noting_datasets():
        tf.random.set_seed(None)
        function, file = import_function(setup, root)
        return feed_of(function(**setup.params), graph, setup.threads, file)


def import_function(setup: Setup, root: Path) -> tuple[Any, str]:
    random.seed(setup.seed)
    np.random.seed(setup.seed)
    place, _, name = setup.program.rpartition(":")
    if place.endswith(".py"):
        stem = Path(place).stem
        module_name = f"program_{stem}" if stem in sys.modules or "." in stem else stem
        if package := package_of(root / place):
            module_name = f"{package.name}.{stem.replace('.', '_')}"
            sys.path.append(str(package.home))
        spec = importlib.util.spec_from_file_location(module_name, root / place)
    else:
        try:
            spec = importlib.util.find_spec(place)
        except ImportError:
            spec = None
    if spec is None or spec.loader is None:
        raise InputError(f"{setup.program}: there is no module {place}. Write file.py:function.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.argv = [str(spec.origin), *setup.args]
    spec.loader.exec_module(module)
    function = getattr(module, name, None)
    if not callable(function):
        own = [k for k, v in vars(module).items() if getattr(v, "__module__", "") == spec.name]
        hint = did_you_mean(name, own) or f" It has: {', '.join(own) or 'none'}."
        raise InputError(f"{place} has no function {name}.{hint}")
    return function, str(spec.origin)


def check_params(setup: Setup, function: Any, whole: bool = True) -> None:
    """Raises if the params do not fit. Unless `whole` is set, --input may supply missing ones."""
    signature = inspect.signature(getattr(function, "python_function", function))
    try:
        (signature.bind if whole else signature.bind_partial)(**setup.params)
    except TypeError as error:
        unknown = [name for name in setup.params if name not in signature.parameters]
        if unknown:
            hint = did_you_mean(unknown[0], signature.parameters)
            hint = hint or f" It takes: {', '.join(signature.parameters) or 'none'}."
            raise InputError(f"{setup.program} has no parameter {unknown[0]}.{hint}") from None
        raise NeedsArrays(
            f"{setup.program}: {error}. Give a number or text with --param NAME=VALUE, and a "
            "tensor with --input NAME=FILE.npy."
        ) from None
