"""Exceptions as JSON data and back, so that a replayed failure meets the same `except` clause."""

import contextlib
import json
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from arcops.errors import TapeError
from arcops.tape.values import DAMAGE, Unencodable, decode, encode, find_class, name_class

# Set by C code, so absent from the instance's __dict__.
_BUILT_IN_FIELDS = {
    OSError: ("errno", "strerror", "filename", "filename2"),
    UnicodeError: ("encoding", "object", "start", "end", "reason"),
    SyntaxError: ("msg", "filename", "lineno", "offset", "text"),
    ImportError: ("msg", "name", "path"),
    StopIteration: ("value",),
}
_NESTING_MAX = 6
_VALIDATION_ERROR = "pydantic_core._pydantic_core:ValidationError"
_KEPT_HEADER = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|[a-z-]*rate-?limit[a-z-]*")


def encode_exception(error: BaseException, outer: tuple[BaseException, ...] = ()) -> dict[str, Any]:
    """The class and its bases, the message, the cause, and every argument and attribute that is data."""
    outer = (*outer, error)
    encoded: dict[str, Any] = {
        "types": [name_class(cls) for cls in type(error).__mro__ if issubclass(cls, Exception)],
        "message": _text(error),
        "args": [_encode_part(argument, outer, _text) for argument in error.args],
        "fields": {name: _encode_part(value, outer, lambda _: None) for name, value in _fields(error).items()},
    }
    if isinstance(error, ExceptionGroup) and len(outer) < _NESTING_MAX:
        encoded["args"] = [error.message]
        encoded["group"] = [encode_exception(member, outer) for member in error.exceptions]
    if encoded["types"][:1] == [_VALIDATION_ERROR]:
        encoded["validation"] = _encode_validation(error, outer)
    return encoded


def _fields(error: BaseException) -> dict[str, Any]:
    names = [name for cls, names in _BUILT_IN_FIELDS.items() if isinstance(error, cls) for name in names]
    slots = (vars(cls).get("__slots__", ()) for cls in type(error).__mro__)
    names += [name for group in slots for name in ([group] if isinstance(group, str) else group) if name[:2] != "__"]
    hidden = {name: getattr(error, name, None) for name in (*names, "__cause__") if hasattr(type(error), name)}
    return vars(error) | {name: value for name, value in hidden.items() if value is not None}


def _text(value: Any) -> str:
    try:
        return str(value)
    except Exception:  # A broken __str__ must not hide the failure being recorded.
        return f"<{type(value).__name__}>"


def _encode_part(value: Any, outer: tuple[BaseException, ...], substitute: Callable[[Any], Any]) -> Any:
    """An SDK's error holds live objects. Refusing them would hide the failure being recorded."""
    if isinstance(value, Exception):
        nests = len(outer) < _NESTING_MAX and not any(value is each for each in outer)
        return {"$": "exception", "v": encode_exception(value, outer)} if nests else substitute(value)
    with contextlib.suppress(Unencodable):
        return encode(value)
    with contextlib.suppress(Exception):
        if type(value).__name__ == "HTTPMessage":
            return {"$": "headers", "v": kept_headers(value)}
        return {"$": "response", "v": encode_response(value)}
    return substitute(value)


def _decode_part(data: Any) -> Any:
    tag = data.get("$") if type(data) is dict else None
    if tag == "exception":
        return _decode(data["v"])
    if tag == "response":
        return decode_response(data["v"])
    return Headers(data["v"]) if tag == "headers" else decode(data)


def decode_exception(data: dict[str, Any]) -> Exception:
    try:
        return _decode(data)
    except DAMAGE as error:
        raise TapeError(f"The tape holds an error that cannot be rebuilt ({error!r:.200}). Record it again.") from None


def _decode(data: dict[str, Any]) -> Exception:
    classes = [find_class(name) for name in data["types"]]
    loaded = [cls for cls in classes if cls is not None and issubclass(cls, Exception)]
    for cls in (*loaded, Exception):
        with contextlib.suppress(TypeError, ValueError):  # This class cannot be built bare; its base may be.
            if "validation" in data and name_class(cls) == _VALIDATION_ERROR:
                return _decode_validation(cls, data["validation"])
            error = _build(cls, data)
            if cls is classes[0] and _text(error) == data["message"]:
                return error
            # A stand-in with the recorded name and message, which the same handlers catch.
            return _build(type(exception_name(data), (cls,), {"__str__": lambda _: str(data["message"])}), data)
    return Exception(data["message"])


def _build(cls: type[Exception], data: dict[str, Any]) -> Exception:
    arguments = [_decode_part(argument) for argument in data["args"]]
    members = [[_decode(member) for member in data["group"]]] if "group" in data else []
    # The nearest built-in class makes the instance, so no constructor named by a tape runs.
    built_in: Any = next(base for base in cls.__mro__ if base.__module__ == "builtins")
    error: Exception = built_in.__new__(cls, *arguments, *members)
    object.__setattr__(error, "args", (*arguments, *members))
    for name, value in data["fields"].items():
        # A field may hold an object whose class only the live call would have imported.
        with contextlib.suppress(AttributeError, TapeError):
            object.__setattr__(error, name, _decode_part(value))
    return error


def _encode_validation(error: Any, outer: tuple[BaseException, ...]) -> dict[str, Any]:
    """pydantic's error keeps its state in Rust and cannot be subclassed, so it is made again from its list."""
    lines = []
    for line in error.errors():
        context = {name: _encode_part(value, outer, _text) for name, value in line.get("ctx", {}).items()}
        given = _encode_part(line["input"], outer, _text)
        lines.append([line["type"], list(line["loc"]), given, context, None if "url" in line else line["msg"]])
    return {"title": error.title, "lines": lines}


def _decode_validation(cls: Any, data: dict[str, Any]) -> Exception:
    lines = []
    for kind, place, given, encoded_context, custom_message in data["lines"]:
        context = {name: _decode_part(value) for name, value in encoded_context.items()}
        if custom_message is not None:
            kind = sys.modules["pydantic_core"].PydanticCustomError(kind, custom_message, context or None)
        line = {"type": kind, "loc": tuple(place), "input": _decode_part(given)}
        lines.append(line | {"ctx": context} if context else line)
    error: Exception = cls.from_exception_data(data["title"], lines)
    return error


def exception_name(data: dict[str, Any]) -> str:
    return str(data["types"][0]).rpartition(":")[2].rpartition(".")[2]


def describe_exception(data: dict[str, Any]) -> str:
    return f"{exception_name(data)}: {data['message']}".removesuffix(": ")


class Headers(dict[str, str]):
    """Looked up without regard to case."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


@dataclass
class Response:
    """Stands in, on replay, for the response of httpx or requests."""

    status_code: int
    headers: Headers
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


def kept_headers(headers: Any) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in headers.items() if _KEPT_HEADER.fullmatch(name.lower())}


def encode_response(response: Any) -> dict[str, Any]:
    body = getattr(response, "_content", None)  # Not .text, which would read a stream that the agent has yet to.
    text = body.decode(errors="replace") if isinstance(body, bytes) else ""
    return {"status_code": int(response.status_code), "headers": kept_headers(response.headers), "text": text}


def decode_response(data: dict[str, Any]) -> Response:
    return Response(data["status_code"], Headers(data["headers"]), data["text"])
