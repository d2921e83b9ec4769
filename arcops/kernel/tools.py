"""Tools: typed functions that a model may call.

A function's annotations become the JSON Schema that the model is shown. The model's arguments are checked against the
same schema before the function runs.
"""

import inspect
import json
import re
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal, overload

from arcops.errors import ArcopsError
from arcops.wire.shapes import Json

IDEMPOTENCY_KEY = "idempotency_key"
_JSON_TYPES = {
    str: "string",
    int: "integer",
    float: "number",
    bool: "boolean",
    types.NoneType: "null",
    list: "array",
    dict: "object",
}


@dataclass(frozen=True)
class Tool:
    """Made by `tool`. Calling it calls the function."""

    function: Callable[..., Any]
    name: str
    description: str
    parameters: Json
    writes: bool
    final: bool
    takes_key: bool
    bound: Json = field(default_factory=dict)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **self.bound, **kwargs)

    def bind(self, **arguments: Any) -> "Tool":
        """A copy with these arguments fixed and hidden from the model, such as the signed-in customer."""
        properties = self.parameters["properties"]
        if unknown := [name for name in arguments if name not in properties]:
            raise ArcopsError(f"Tool {self.name} has no free parameter {unknown[0]}. It has: {', '.join(properties)}.")
        free = {name: schema for name, schema in properties.items() if name not in arguments}
        optional = [name for name in free if name not in self.parameters["required"]]
        return replace(self, parameters=object_schema(free, optional), bound=self.bound | arguments)


@overload
def tool(function: Callable[..., Any], /, *, writes: bool = ..., final: bool = ..., name: str | None = ...) -> Tool: ...
@overload
def tool(*, writes: bool = ..., final: bool = ..., name: str | None = ...) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, *, writes: bool = False, final: bool = False, name: str | None = None
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a tool of a typed function. Its docstring is what the model reads.

    Say `writes=True` if it changes anything. A `final` tool ends the run, and its result is the agent's output.
    A parameter called `idempotency_key` is filled in by the kernel, with one value for all attempts at a call.
    """
    if function is None:
        return lambda function: tool(function, writes=writes, final=final, name=name)
    name = name or getattr(function, "__name__", "")
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name):
        raise ArcopsError(f"{name!r} cannot name a tool. Pass name= with up to 64 letters, digits, _ or -.")
    signature = inspect.signature(function).parameters
    shown = [parameter for parameter in signature.values() if parameter.name != IDEMPOTENCY_KEY]
    optional = [parameter.name for parameter in shown if parameter.default is not parameter.empty]
    schema = object_schema({parameter.name: _schema(function, name, parameter) for parameter in shown}, optional)
    return Tool(function, name, inspect.getdoc(function) or "", schema, writes, final, IDEMPOTENCY_KEY in signature)


def _schema(function: Callable[..., Any], name: str, parameter: inspect.Parameter) -> Json:
    where = f"Tool {name}, parameter {parameter.name}"
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise ArcopsError(f"{where}: a model passes arguments by name. List each one as a named parameter.")
    if parameter.annotation is parameter.empty:
        raise ArcopsError(f"{where} has no type. Annotate it, as in `{parameter.name}: str`.")
    try:
        return schema_of(typing.get_type_hints(function, include_extras=True)[parameter.name])
    except (TypeError, NameError, RecursionError) as error:
        raise ArcopsError(
            f"{where}: {error}. Use str, int, float, bool, Literal, list, dict, TypedDict or a union of them."
        ) from None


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
