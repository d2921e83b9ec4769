"""Tools: typed functions that a model may call."""

import inspect
import re
import typing
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, overload

from arcops.errors import ArcopsError
from arcops.kernel.schema import object_schema, schema_of
from arcops.wire.shapes import Json

IDEMPOTENCY_KEY = "idempotency_key"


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
