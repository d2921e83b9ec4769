"""Requests and replies as every adapter hands them over."""

from collections.abc import Coroutine
from typing import Any, NamedTuple, Protocol, TypeVar

_T = TypeVar("_T")

Headers = list[tuple[str, str]]


class Request(NamedTuple):
    method: str
    url: str
    headers: Headers
    body: bytes


class Head(NamedTuple):
    status: int
    reason: str
    headers: Headers


class Transport(Protocol):
    """A client's own way to the network. That of a sync client never suspends."""

    async def send(self, request: Request) -> None:
        """May be called again after a fault."""

    async def receive(self) -> Head: ...

    async def read(self) -> bytes:
        """The next piece of the body, as soon as it arrives. Empty at the end."""

    async def close(self) -> None: ...


def finish(steps: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine that never suspends. This lets sync and async clients share one exchange."""
    try:
        steps.send(None)
    except StopIteration as stop:
        result: _T = stop.value
        return result
    raise AssertionError("a sync exchange suspended")


def header(headers: Headers, name: str) -> str:
    return next((value for each, value in headers if each.lower() == name), "")


def without(headers: Headers, *names: str) -> Headers:
    return [(name, value) for name, value in headers if name.lower() not in names]


def replaced(headers: Headers, name: str, value: object) -> Headers:
    """Only where the header is present."""
    return [(each, str(value) if each.lower() == name else old) for each, old in headers]


def is_stream(head: Head) -> bool:
    """Whether the body is a series of events."""
    return any(kind in header(head.headers, "content-type") for kind in ("event-stream", "eventstream", "ndjson"))


def is_framed_stream(head: Head) -> bool:
    return "amazon.eventstream" in header(head.headers, "content-type")
