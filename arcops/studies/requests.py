"""The requests that a probe sends, from a file of prompts, a tape or a list."""

import os
from collections.abc import Iterable, Mapping
from typing import Any

from arcops.errors import ArcopsError
from arcops.files import read_inputs
from arcops.importers.cells import digest
from arcops.tape.format import FORMAT, Draw
from arcops.tape.reader import read_tape
from arcops.wire.formats import read_request
from arcops.wire.recorded import model_calls_in, model_request
from arcops.wire.shapes import mapping

Prompts = str | os.PathLike[str] | Iterable[Any]

# These belong to the endpoint that a request was first sent to, or say how to deliver the reply.
_NOT_CARRIED = ("model", "stream", "stream_options", "n", "id", "name", "expected", "rewordings")
_PORTABLE = ("temperature", "top_p", "seed")
_HISTORY_ELSEWHERE = ("previous_response_id", "conversation")  # The first endpoint kept the earlier turns.


def read_requests(prompts: Prompts) -> dict[str, dict[str, Any]]:
    """Each distinct request, under a digest of its prompt."""
    where = str(prompts) if isinstance(prompts, str | os.PathLike) else "the prompts"
    if isinstance(prompts, str | os.PathLike):
        prompts = _on_tape(prompts) if is_tape(prompts) else read_inputs(prompts)
    requests = [chat_request(prompt, f"{where}, prompt {number},") for number, prompt in enumerate(prompts, 1)]
    if not requests:
        raise ArcopsError(f"There is no prompt or model call in {where}. Give at least one.")
    return {digest([request["messages"], request.get("tools")]): request for request in requests}


def is_tape(path: str | os.PathLike[str]) -> bool:
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        return os.fspath(path).lower().endswith(".tape") or f'"{FORMAT}"'.encode() in file.read(40)


def prompt_of(draw: Draw) -> Any:
    """The text or request that a model call sent. None if it holds no prompt, or only the end of one."""
    if isinstance(text := draw.request, str):
        return text
    request = model_request(draw)
    return request if read_request(request).messages and not any(map(request.get, _HISTORY_ELSEWHERE)) else None


def _on_tape(path: str | os.PathLike[str]) -> list[Any]:
    return list(filter(None, map(prompt_of, model_calls_in(read_tape(path, partial=True).draws))))


def chat_request(prompt: Any, place: str) -> dict[str, Any]:
    """A text, a conversation or a request to any API, as a Chat Completions request for any endpoint."""
    if isinstance(prompt, str):
        return {"messages": [{"role": "user", "content": prompt}]}
    request = {"messages": prompt} if isinstance(prompt, list) else prompt
    if not isinstance(request, Mapping) or not (messages := read_request(request).messages):
        raise ArcopsError(f'{place} is not a prompt. Write a text, a list of messages, or {{"messages": [...]}}.')
    if (
        "messages" in request
        and "system" not in request
        and (request.get("tools") or []) == read_request(request).tools
    ):
        return {name: value for name, value in request.items() if name not in _NOT_CARRIED} | {"messages": messages}
    # Another API's request: only what means the same in Chat Completions carries over.
    carried = {name: request.get(name) for name in _PORTABLE} | {
        "max_tokens": request.get("max_tokens", request.get("max_output_tokens")),
        "messages": messages,
        "tools": read_request(request).tools or None,
        "tool_choice": _tool_choice(request.get("tool_choice")),
        "response_format": request.get("response_format") or _response_format(request),
    }
    return {name: value for name, value in carried.items() if value is not None}


def _tool_choice(choice: Any) -> Any:
    if name := mapping(choice).get("name"):
        return {"type": "function", "function": {"name": name}}
    if not isinstance(choice, dict) or "function" in choice:
        return choice
    return {"any": "required", "none": "none"}.get(str(choice.get("type")))


def _response_format(request: Mapping[str, Any]) -> dict[str, Any] | None:
    wanted = mapping(mapping(request.get("text") or request.get("output_config")).get("format"))
    described = {"name": "reply"} | {name: value for name, value in wanted.items() if name != "type"}
    return {"type": "json_schema", "json_schema": described} if "schema" in wanted else None
