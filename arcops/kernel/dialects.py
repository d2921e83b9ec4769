"""Two ways to offer tools to a model: native tool calls, and JSON under a schema for models without them.

An action is the answer as a string, or a list of calls, each {"name", "arguments"}.
"""

import json
from collections.abc import Sequence
from typing import Any

from arcops.errors import ArcopsError
from arcops.kernel.schema import is_strict, object_schema
from arcops.kernel.tools import Tool
from arcops.models.prompts import SAMPLE_CALL_QUESTION
from arcops.wire.reply import Reply, tool_calls_of
from arcops.wire.shapes import Json, mapping, mappings

_ANSWER = "answer"
_TOP_LOGPROBS = 10


def constrained(name: str, schema: Json) -> Json:
    """The request parameters for a reply that fits `schema`, with what is needed to read its margin."""
    constraint = {"name": name, "strict": is_strict(schema), "schema": schema}
    response_format = {"type": "json_schema", "json_schema": constraint}
    return {"response_format": response_format, "logprobs": True, "top_logprobs": _TOP_LOGPROBS}


def sample_exchange(question: str, reply: Json) -> list[Json]:
    """Without one, small models indent and fence their JSON, which doubles its tokens."""
    return [{"role": "user", "content": question}, _said(reply)]


def _said(reply: Json) -> Json:
    return {"role": "assistant", "content": json.dumps(reply, ensure_ascii=False, separators=(",", ":"))}


class NativeCalls:
    instructions = ""
    example: Sequence[Json] = ()

    def __init__(self, tools: Sequence[Tool]) -> None:
        functions = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools]
        self.parameters: Json = {"tools": [{"type": "function", "function": f} for f in functions]} if tools else {}
        if any(tool.final for tool in tools):
            self.parameters["tool_choice"] = "required"

    def action(self, reply: Reply) -> Any:
        return reply.action if reply.tool_calls else reply.refusal or reply.text

    def turn(self, body: Json | None, calls: list[Json], results: list[str], position: int) -> list[Json]:
        """The messages for one step. `body` is None if the calls are not the model's own."""
        said = mapping(next(iter(mappings(mapping(body).get("choices"))), {}).get("message"))
        sent = mappings(said.get("tool_calls"))
        ids = [call.get("id") for call in sent]
        if len(sent) != len(calls) or not all(ids) or len(set(map(str, ids))) < len(ids):
            ids = [f"call_{position}_{index}" for index in range(len(calls))]
            sent = tool_calls_of({"tool_calls": [call | {"id": i} for call, i in zip(calls, ids, strict=True)]})
        # The model's own message goes back whole: some providers need their reasoning fields returned.
        message = {key: value for key, value in said.items() if value} | {"role": "assistant", "tool_calls": sent}
        answers = [{"role": "tool", "tool_call_id": i, "content": text} for i, text in zip(ids, results, strict=True)]
        return [{"content": None} | message, *answers]


class JsonCalls:
    """One call a step. The answer is a call too, unless a final tool ends the run."""

    example: Sequence[Json] = sample_exchange(SAMPLE_CALL_QUESTION, {"call": {"name": "...", "arguments": {}}})

    def __init__(self, tools: Sequence[Tool]) -> None:
        offered = [(tool.name, tool.description, tool.parameters) for tool in tools]
        self._answers = not any(tool.final for tool in tools)
        if self._answers:
            if any(tool.name == _ANSWER for tool in tools):
                raise ArcopsError(f"With native_tools=False the kernel needs the name {_ANSWER}. Rename that tool.")
            offered.append((_ANSWER, "Give the final answer.", object_schema({"text": {"type": "string"}})))
        lines = [f"{name}({_signature(parameters)}): {description}" for name, description, parameters in offered]
        self.instructions = "\n".join(["Reply with one call in JSON. Tools:", *lines])
        options = [
            object_schema({"name": {"type": "string", "enum": [name]}, "arguments": parameters})
            for name, _, parameters in offered
        ]
        self.parameters = constrained("call", object_schema({"call": {"anyOf": options}}))

    def action(self, reply: Reply) -> Any:
        if reply.refusal:
            return reply.refusal
        call = mapping(mapping(reply.action).get("call"))
        name, arguments = call.get("name"), call.get("arguments", {})
        if self._answers and name == _ANSWER and isinstance(text := mapping(arguments).get("text"), str):
            return text
        # What is no call at all has no name, and the model is told so like any other mistake.
        return [{"name": name, "arguments": arguments} if isinstance(name, str) else {"name": "", "arguments": {}}]

    def turn(self, body: Json | None, calls: list[Json], results: list[str], position: int) -> list[Json]:
        return [
            message
            for call, result in zip(calls, results, strict=True)
            for message in (
                _said({"call": call}),
                {"role": "user", "content": f"Result: {result}"},
            )
        ]


def _signature(parameters: Json) -> str:
    """Servers enforce a schema without showing it to the model, so the prompt has to."""
    return ", ".join(
        f"{name}{'' if name in parameters['required'] else '?'}: "
        + (schema["type"] if list(schema) == ["type"] else json.dumps(schema))
        for name, schema in parameters["properties"].items()
    )
