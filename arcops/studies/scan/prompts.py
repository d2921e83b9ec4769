"""The requests of a scan as its result stores them. Each holds the one before, so only what is new is kept."""

from collections.abc import Iterable, Iterator

from arcops.studies.scan.result import Prompt
from arcops.wire.shapes import Json


def packed(requests: Iterable[Json]) -> Iterator[Prompt]:
    history: list[Json] = []
    before = None
    for request in requests:
        messages, rest = request["messages"], {name: value for name, value in request.items() if name != "messages"}
        same = (old is new or repr(old) == repr(new) for old, new in zip(history, messages, strict=False))
        kept = next((at for at, equal in enumerate(same) if not equal), min(len(history), len(messages)))
        # Compared as text, because the order of keys is part of a prompt.
        yield Prompt(kept, tuple(messages[kept:]), None if repr(rest) == before else rest)
        history, before = messages, repr(rest)


def unpacked(prompts: Iterable[Prompt]) -> Iterator[Json]:
    request: Json = {"messages": []}
    for prompt in prompts:
        messages = [*request["messages"][: prompt.kept], *prompt.messages]
        request = (request if prompt.parameters is None else prompt.parameters) | {"messages": messages}
        yield request
