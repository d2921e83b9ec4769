"""JSON Schema from type annotations, and checking a model's arguments against it."""

import json
import types
import typing
from typing import Annotated, Any, Literal

from arcops.wire.shapes import Json

_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    types.NoneType: "null",
    list: "array",
    dict: "object",
}


def schema_of(annotation: Any) -> Json:
    """Raises TypeError for a type that JSON cannot carry."""
    origin, inner = typing.get_origin(annotation), typing.get_args(annotation)
    if annotation is Any:
        return {}
    if origin is Annotated:
        description = " ".join(note for note in inner[1:] if isinstance(note, str))
        return schema_of(inner[0]) | ({"description": description} if description else {})
    if origin in (typing.Required, typing.NotRequired):
        return schema_of(inner[0])
    if origin is Literal and all(type(option) in _JSON_TYPES for option in inner):
        alike = all(type(option) is type(inner[0]) for option in inner)
        return (schema_of(type(inner[0])) if alike else {}) | {"enum": list(inner)}
    if origin in (typing.Union, types.UnionType):
        return {"anyOf": [schema_of(option) for option in inner]}
    if origin is list and inner:
        return {"type": "array", "items": schema_of(inner[0])}
    if origin is dict and inner[:1] == (str,):
        return {"type": "object", "additionalProperties": schema_of(inner[1])}
    if typing.is_typeddict(annotation):
        hints = typing.get_type_hints(annotation, include_extras=True)
        optional = [n for n in hints if n in annotation.__optional_keys__ or _is_not_required(hints[n])]
        return object_schema({name: schema_of(hint) for name, hint in hints.items()}, optional)
    if isinstance(annotation, type) and annotation in _JSON_TYPES:
        return {"type": _JSON_TYPES[annotation]}
    raise TypeError(f"JSON cannot carry {getattr(annotation, '__name__', annotation)}")


def _is_not_required(hint: Any) -> bool:
    """A TypedDict does not see NotRequired in an annotation that is a string."""
    return typing.get_origin(hint) is typing.NotRequired


def object_schema(properties: Json, optional: typing.Sequence[str] = ()) -> Json:
    required = [name for name in properties if name not in optional]
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def is_strict(schema: Json) -> bool:
    """Whether OpenAI's strict mode takes it: everything typed, every object closed, every property required."""
    if "anyOf" in schema:
        return all(map(is_strict, schema["anyOf"]))
    if schema.get("type") == "array":
        return is_strict(schema.get("items", {}))
    if schema.get("type") == "object":
        properties = schema.get("properties", {})
        return schema.get("required") == list(properties) and all(map(is_strict, properties.values()))
    return "type" in schema


def violation(schema: Json, value: Any, path: str) -> str | None:
    """The first way in which `value` breaks the schema, in words for the model."""
    if "anyOf" in schema:
        problems = [violation(option, value, path) for option in schema["anyOf"]]
        return problems[0] if all(problems) else None
    if "enum" in schema and not any(type(value) is type(option) and value == option for option in schema["enum"]):
        return f"{path} must be one of {json.dumps(schema['enum'])}"
    kind, wanted = _JSON_TYPES.get(type(value)), schema.get("type")
    if wanted not in (None, kind) and (wanted, kind) != ("number", "integer"):
        return f"{path} must be of type {wanted}"
    if kind == "array":
        found = (violation(schema.get("items", {}), item, f"{path}[{at}]") for at, item in enumerate(value) if wanted)
        return next(filter(None, found), None)
    return _object_violation(schema, value, path) if wanted == "object" else None


def _object_violation(schema: Json, value: Json, path: str) -> str | None:
    if missing := [name for name in schema.get("required", ()) if name not in value]:
        return f"{path} lacks {', '.join(missing)}"
    for name, item in value.items():
        inner = schema.get("properties", {}).get(name, schema.get("additionalProperties", {}))
        if problem := f"{path} has no field {name}" if inner is False else violation(inner, item, f"{path}.{name}"):
            return problem
    return None
