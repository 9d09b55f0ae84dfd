"""What the answers of all commands share."""

import functools
import importlib
import json
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, ClassVar

from pydantic import SerializerFunctionWrapHandler, TypeAdapter, computed_field, model_serializer

from loopbench.protocol.recording import DescribedCall


class Shown:
    """IPython shows it as the command line does, and Jupyter as a report does."""

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/plain": _notebook().as_text(self)}

    def _repr_html_(self) -> str:
        return _notebook().as_html(self)


def _notebook() -> ModuleType:
    """It knows every kind of answer, so it can be imported only after they all have been."""
    return importlib.import_module("loopbench.report.notebook")


class AsJson:
    """For a dataclass. Its JSON has its fields, and the properties marked `computed_field`.

    `loopbench schema` shows the docstring under each of them to users, here and in the types that
    they hold.
    """

    flattened: ClassVar[tuple[str, ...]] = ()  # fields whose own keys stand in their place

    def to_json(self) -> dict[str, Any]:
        kind: type = type(self)
        data = _adapter(kind).dump_python(self, by_alias=True)
        # pydantic's own JSON mode refuses a key with an undecodable byte, which a result may have.
        text = json.dumps(data, default=_plain)
        return json.loads(text, parse_constant=lambda _: None)  # JSON has no nan or inf

    @model_serializer(mode="wrap")
    def _flatten(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        data = serialise(self)
        for name in self.flattened:
            data |= data.pop(name) or {}
        return data


def _plain(value: object) -> Any:
    """Such as a path or a set, which `json` does not know."""
    return TypeAdapter(Any).dump_python(value, mode="json")


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@dataclass(frozen=True)
class Answer(Shown, AsJson):
    recording: DescribedCall | None = field(default=None, kw_only=True, repr=False)
    """The recorded call that the answer is for; null for a program that was not recorded."""

    @computed_field
    @property
    def call(self) -> str | None:
        """The name of the recorded call, for `--call`; null if the answer is not for one."""
        return (self.recording.name or None) if self.recording else None
