"""What the answers of all commands share."""

import functools
import importlib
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
    """For a dataclass. Its JSON has its fields, and the properties marked `computed_field`."""

    flattened: ClassVar[tuple[str, ...]] = ()  # fields whose own keys stand in their place

    def to_json(self) -> dict[str, Any]:
        kind: type = type(self)
        return _adapter(kind).dump_python(self, mode="json", by_alias=True)

    @model_serializer(mode="wrap")
    def _flatten(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        data = serialise(self)
        for name in self.flattened:
            data |= data.pop(name) or {}
        return data


@functools.cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


@dataclass(frozen=True)
class Answer(Shown, AsJson):
    recording: DescribedCall | None = field(default=None, kw_only=True, repr=False)

    @computed_field
    @property
    def call(self) -> str | None:
        """The name of the recorded call that the answer is for, if it is for one."""
        return self.recording.name if self.recording else None
