"""The places in TensorFlow that every graph call and every loop passes through. All are private;
tests/recordings/test_state.py goes through each."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf

from loopbench.worker import internals
from loopbench.worker.pipelines.lines import noting_datasets
from loopbench.worker.recorder.function_call import Caller, FunctionCall
from loopbench.worker.recorder.patching import patched
from loopbench.worker.recorder.saving import GraphCall
from loopbench.worker.recorder.session_call import SessionCall

with internals.assuming("find where graphs are called"):
    from tensorflow.python.client import pywrap_tf_session, session
    from tensorflow.python.data.ops.iterator_ops import OwnedIterator
    from tensorflow.python.eager.polymorphic_function.atomic_function import AtomicFunction
    from tensorflow.python.eager.polymorphic_function.polymorphic_function import Function
    from tensorflow.python.ops import while_loop

OnCall = Callable[[GraphCall], Any]  # makes the call, and gives what it gave
OnLoop = Callable[[Callable[[], Any], bool], Any]  # also told whether the loop runs eagerly
OnDataset = Callable[[tf.data.Dataset], None]  # told of one that is about to be read
_calling = threading.local()


@contextlib.contextmanager
def intercepting(
    on_call: OnCall, on_loop: OnLoop, on_dataset: OnDataset = lambda _: None
) -> Iterator[None]:
    base, dataset = session.BaseSession, tf.data.Dataset
    with contextlib.ExitStack() as stack:
        with internals.assuming("see graph calls"):
            loop = _loop_hook(while_loop.while_loop, on_loop)
            hooks = [
                (AtomicFunction, "call_flat", _function_hook(AtomicFunction.call_flat, on_call)),
                (Function, "_call", _caller_hook(Function._call, on_dataset)),
                (base, "_call_tf_sessionrun", _run_hook(base._call_tf_sessionrun, on_call)),
                (base, "_Callable", _callable_hook(base._Callable, on_call)),
                (while_loop, "while_loop", loop),
                (tf.compat.v1, "while_loop", loop),
                (
                    OwnedIterator,
                    "_create_iterator",
                    _reading_hook(OwnedIterator._create_iterator, 1, on_dataset),
                ),
                (dataset, "reduce", _reading_hook(dataset.reduce, 0, on_dataset)),
            ]
        stack.enter_context(noting_datasets())
        for hook in hooks:
            stack.enter_context(patched(*hook))
        yield


def _function_hook(original: Any, on_call: OnCall) -> Any:
    @functools.wraps(original)
    def call_flat(function: Any, *inputs: tf.Tensor) -> Any:
        if not tf.executing_eagerly():
            return original(function, *inputs)
        run = functools.partial(original, function, *inputs)
        return on_call(FunctionCall(function, inputs, run, getattr(_calling, "caller", None)))

    return call_flat


def _caller_hook(original: Any, on_dataset: OnDataset) -> Any:
    """Notes the tf.function and the Python arguments behind the graph call that follows."""

    @functools.wraps(original)
    def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
        for given in (*args, *kwargs.values()):
            if isinstance(given, tf.data.Dataset):  # inside, only a placeholder stands for it
                on_dataset(given)
        outer = getattr(_calling, "caller", None)
        _calling.caller = Caller(function, args, kwargs)
        try:
            return original(function, *args, **kwargs)
        finally:
            _calling.caller = outer

    return call


def _run_hook(original: Any, on_call: OnCall) -> Any:
    def name(output: Any) -> str:
        return f"{pywrap_tf_session.TF_OperationName(output.oper)}:{output.index}"

    @functools.wraps(original)
    def run(own: Any, options: Any, feeds: Any, fetches: Any, targets: Any, metadata: Any) -> Any:
        def proceed(more: Sequence[tf.Tensor]) -> Any:
            wanted = [*fetches, *(tensor._as_tf_output() for tensor in more)]
            return original(own, options, feeds, wanted, targets, metadata)

        return on_call(
            SessionCall(
                own,
                [name(output) for output in fetches],
                list(map(pywrap_tf_session.TF_OperationName, targets)),
                {name(output): value for output, value in feeds.items()},
                proceed,
            )
        )

    return run


def _callable_hook(original: Any, on_call: OnCall) -> Any:
    """Keras calls a TF1 graph this way."""

    class Callable(original):
        def __init__(self, own: Any, options: Any) -> None:
            super().__init__(own, options)
            self._asked = options

        def __call__(self, *values: Any, **keywords: Any) -> Any:
            own, asked, call = self._session, self._asked, super().__call__
            fetches, fed = (
                [name if ":" in name else f"{name}:0" for name in names]
                for names in (asked.fetch, asked.feed)
            )
            feeds = dict(zip(fed, values, strict=True))

            def proceed(more: Sequence[tf.Tensor]) -> Any:
                if not more:
                    return call(*values, **keywords)
                return own.run([[*fetches, *more], list(asked.target)], feeds)[0]

            return on_call(SessionCall(own, fetches, list(asked.target), feeds, proceed))

    return Callable


def _reading_hook(original: Any, place: int, on_dataset: OnDataset) -> Any:
    """`place` is that of the dataset among the arguments."""

    @functools.wraps(original)
    def read(*args: Any, **kwargs: Any) -> Any:
        on_dataset(args[place])
        return original(*args, **kwargs)

    return tf.autograph.experimental.do_not_convert(read)


def _loop_hook(original: Any, on_loop: OnLoop) -> Any:
    @functools.wraps(original)
    def loop(*args: Any, **kwargs: Any) -> Any:
        return on_loop(lambda: original(*args, **kwargs), tf.executing_eagerly())

    return loop
