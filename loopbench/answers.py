"""What the answers of all commands share."""

import functools
from dataclasses import dataclass, field
from typing import Any

from loopbench.protocol.recording import ChosenCall


@functools.singledispatch
def as_text(answer: Any) -> str:
    """`report.notebook` says how each kind of answer is shown."""
    return repr(answer)


@functools.singledispatch
def as_html(answer: Any) -> str | None:
    return None


class Shown:
    """IPython and Jupyter show it as the command line words it."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": as_text(self)}

    def _repr_html_(self) -> str | None:
        return as_html(self)


@dataclass(frozen=True)
class Answer(Shown):
    """Both are None unless the answer is for a recorded call."""

    call: str | None = field(default=None, kw_only=True)
    recording: ChosenCall | None = field(default=None, kw_only=True, repr=False)


def of_call(call: ChosenCall | None) -> dict[str, Any]:
    """The fields of an answer for this call."""
    return {"call": call.name if call else None, "recording": call}
