"""The JSON Schema of a type. A key is described by the docstring under its field.

pydantic can read those docstrings itself, but it does so as each class is defined, which would slow
every command and every worker. Here they are read only when a schema is asked for.
"""

import ast
import functools
import inspect
import itertools
import json
import sys
from collections.abc import Iterator
from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue

_FLATTENED = "x-flattened"  # marks a schema until all that it refers to has been generated


def json_schema(kind: Any, mode: JsonSchemaMode = "serialization") -> JsonSchemaValue:
    """The mode is "validation" for what loopbench reads."""
    schema = TypeAdapter(kind).json_schema(mode=mode, schema_generator=_Generator)
    definitions = schema.pop("$defs", {})
    for part in (schema, *definitions.values()):
        _flatten(part, definitions)
    if reference := schema.get("$ref"):  # a type that holds itself; its keys should still lead
        text = json.dumps(definitions).replace(json.dumps(reference), '"#"')
        definitions = json.loads(text)
        schema = definitions.pop(reference.rpartition("/")[2])
    used = _used(schema, definitions)
    return {"$schema": _Generator.schema_dialect, **schema, **({"$defs": used} if used else {})}


class _Generator(GenerateJsonSchema):
    def dataclass_schema(self, schema: Any) -> JsonSchemaValue:
        return self._described(super().dataclass_schema(schema), schema["cls"])

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        return self._described(super().model_schema(schema), schema["cls"])

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        return self._described(super().typed_dict_schema(schema), schema["cls"])

    def ser_schema(self, schema: Any) -> JsonSchemaValue | None:
        """`AsJson` wraps the serialiser only to flatten, which `_flatten` does to the schema."""
        return None if schema["type"] == "function-wrap" else super().ser_schema(schema)

    def field_is_required(self, field: Any, total: bool) -> bool:
        """An answer has a key even where its field has the default."""
        is_written = self.mode == "serialization" and field["type"] != "typed-dict-field"
        return is_written or super().field_is_required(field, total)

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        """A default says nothing of an answer, and a default of None is worked out later."""
        if self.mode == "serialization" or schema.get("default") is None:
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        """What loopbench reads is TOML, which has no null."""
        if self.mode == "validation":
            return self.generate_inner(schema["schema"])
        return super().nullable_schema(schema)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def _described(self, schema: JsonSchemaValue, kind: type) -> JsonSchemaValue:
        descriptions = _descriptions(kind)
        for key, part in schema["properties"].items():
            if text := descriptions.get(key) or part.get("description"):  # or a property's
                part["description"] = " ".join(text.split())
        schema.pop("description", None)  # a class's docstring is for those who read the code
        if flattened := getattr(kind, "flattened", ()):
            schema[_FLATTENED] = list(flattened)
        return schema | {"additionalProperties": False}


def _descriptions(kind: type) -> dict[str, str]:
    """By key. A class's own docstrings replace those of its bases."""
    if not kind.__module__.startswith("loopbench."):
        return {}
    # A TypedDict has no bases but these.
    bases = vars(kind).get("__orig_bases__", kind.__bases__)
    found: dict[str, str] = {}
    for base in reversed(bases):
        found |= _descriptions(base) if isinstance(base, type) else {}
    for field, after in itertools.pairwise(_classes(kind.__module__)[kind.__name__].body):
        match field, after:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[_alias(field) or name] = text
    return found


@functools.cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}


def _alias(field: ast.AST) -> str | None:
    for node in ast.walk(field):
        match node:
            case ast.keyword("serialization_alias", ast.Constant(str(alias))):
                return alias
    return None


def _flatten(schema: JsonSchemaValue, definitions: dict[str, JsonSchemaValue]) -> None:
    """The keys of a flattened field stand in its place, and are absent where it is None."""
    for name in schema.pop(_FLATTENED, ()):
        field = schema["properties"].pop(name)
        inner = definitions[next(_references(field))]
        _flatten(inner, definitions)
        schema["required"].remove(name)
        may_be_none = "anyOf" in field
        for key, part in inner["properties"].items():
            if not may_be_none:
                schema["properties"][key] = part
            elif key not in schema["properties"]:
                both = f"{field.get('description', '')} {part.get('description', '')}"
                schema["properties"][key] = part | {"description": both.strip()}
        if not may_be_none:
            schema["required"] = list(dict.fromkeys([*schema["required"], *inner["required"]]))


def _references(schema: Any) -> Iterator[str]:
    if isinstance(schema, dict):
        if schema.get("$ref", "#") != "#":
            yield schema["$ref"].rpartition("/")[2]
        schema = list(schema.values())
    if isinstance(schema, list):
        for part in schema:
            yield from _references(part)


def _used(schema: JsonSchemaValue, definitions: dict[str, JsonSchemaValue]) -> JsonSchemaValue:
    """The definitions that are still referred to, the outermost first."""
    used: JsonSchemaValue = {}
    names = list(_references(schema))
    for name in names:
        if name not in used:
            used[name] = definitions[name]
            names += _references(used[name])
    return used
