"""Intercepts each run of a Session."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from loopbench.worker.tf_private.assumptions import assuming
from loopbench.worker.tf_private.patching import patched

with assuming("find where graphs are called"):
    from tensorflow.python.client import pywrap_tf_session, session

RUN_METHOD = "_call_tf_sessionrun"  # of a Session; every run passes through it
Proceed = Callable[[Sequence[tf.Tensor]], Any]  # makes the run, and fetches these tensors too
# Takes the Session, the names of its fetches and of its targets, its feeds, and a way to go on.
OnSessionRun = Callable[[Any, list[str], list[str], Mapping[str, Any], Proceed], Any]


@contextlib.contextmanager
def intercepting_session_runs(on_run: OnSessionRun) -> Iterator[None]:
    """While open, `on_run` runs in place of each run."""
    base = session.BaseSession
    with assuming("see graph calls"):
        run = _run_hook(getattr(base, RUN_METHOD), on_run)
        callable_class = _callable_hook(base._Callable, on_run)
    with patched(base, RUN_METHOD, run), patched(base, "_Callable", callable_class):
        yield


def noting_session_calls(
    tell: Callable[[Callable[[], Any]], None],
) -> contextlib.AbstractContextManager[None]:
    """Before each `Session.run`, `tell` gets a way to make it again."""
    original = session.BaseSession.run

    @functools.wraps(original)
    def run(*args: Any, **kwargs: Any) -> Any:
        tell(again := functools.partial(original, *args, **kwargs))
        return again()

    return patched(session.BaseSession, "run", run)


def intercepting_session_closes(
    on_close: Callable[[Any, Callable[[], None]], None],
) -> contextlib.AbstractContextManager[None]:
    """While open, `on_close` runs in place of `close`, with the Session and a way to close it."""
    original = session.BaseSession.close

    @functools.wraps(original)
    def close(own: Any) -> None:
        on_close(own, functools.partial(original, own))

    return patched(session.BaseSession, "close", close)


def _run_hook(original: Any, on_run: OnSessionRun) -> Any:
    def name(output: Any) -> str:
        return f"{pywrap_tf_session.TF_OperationName(output.oper)}:{output.index}"

    @functools.wraps(original)
    def run(own: Any, options: Any, feeds: Any, fetches: Any, targets: Any, metadata: Any) -> Any:
        def proceed(more: Sequence[tf.Tensor]) -> Any:
            wanted = [*fetches, *(tensor._as_tf_output() for tensor in more)]
            return original(own, options, feeds, wanted, targets, metadata)

        return on_run(
            own,
            [name(output) for output in fetches],
            list(map(pywrap_tf_session.TF_OperationName, targets)),
            {name(output): value for output, value in feeds.items()},
            proceed,
        )

    return run


def _callable_hook(original: Any, on_run: OnSessionRun) -> Any:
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

            return on_run(own, fetches, list(asked.target), feeds, proceed)

    return Callable
