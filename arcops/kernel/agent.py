"""The agent loop: ask the model, note its decision, run the tools, and go round until it answers.

Tools are offered in one of two ways: as native tool calls, or as JSON under a schema for models without them. Either
way the model's action is its answer as a string, or a list of calls, each {"name", "arguments"}.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from arcops.entropy.door import Entropy
from arcops.errors import ArcopsError
from arcops.guidelines.prompts import SAMPLE_CALL_QUESTION, SAMPLE_CHOICE_QUESTION
from arcops.kernel.guard import Guard, Proposal, review
from arcops.kernel.toolbox import Retry, Toolbox
from arcops.kernel.tools import Tool, is_strict, object_schema
from arcops.models.faults import ModelError
from arcops.wire.base import Reply
from arcops.wire.chat import tool_calls_of
from arcops.wire.formats import read_reply
from arcops.wire.shapes import Json, as_text, mapping, mappings

_ANSWER = "answer"
_TOP_LOGPROBS = 10
_FINISHED = ("stop", "end_turn", "stop_sequence", "eos", "eos_token", "complete")
_UNFINISHED = {
    "length": "was cut at the token limit. Raise max_tokens, or shorten the prompt.",
    "model_context_window_exceeded": "was cut at the end of the model's context. Shorten the prompt or the results.",
    "pause_turn": "was paused while the server ran its own tools, and the kernel does not resume it. Leave them out.",
    "content_filter": "was stopped by the service's content filter. Change the prompt.",
    "tool_calls": "says that it calls a tool, but holds no call. Check the server's tool parser.",
}
# Services that show a model's reasoning refuse a history of tool calls from which it is missing.
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details", "thinking_blocks")
_SIGNATURE_FIELDS = ("extra_content", "provider_specific_fields")
_SIGNATURE_IN_ID = "__thought__"  # LiteLLM appends Gemini's signature to the id of the call.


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

    def turn(self, body: Json, calls: list[Json], results: list[str], position: int, *, forced: bool) -> list[Json]:
        """The messages for one step. `forced` says that the calls are not those of the reply in `body`."""
        said = mapping(next(iter(mappings(mapping(body).get("choices"))), {}).get("message"))
        sent = mappings(said.get("tool_calls"))
        ids = [call.get("id") for call in sent]
        if forced or len(sent) != len(calls) or not all(ids) or len(set(map(str, ids))) < len(ids):
            sent = _written_afresh(calls, sent or [said], position)
        # The model's own message goes back whole. Beside a forced call, its words would speak of another action.
        kept = {key: value for key, value in said.items() if value and (not forced or key in _REASONING_FIELDS)}
        answers = [
            {"role": "tool", "tool_call_id": call["id"], "content": text}
            for call, text in zip(sent, results, strict=True)
        ]
        return [{"content": None} | kept | {"role": "assistant", "tool_calls": sent}, *answers]


def _written_afresh(calls: list[Json], originals: list[Json], position: int) -> list[Json]:
    """The calls under ids of our own, each with the thought signature that the model gave in its place."""
    written = []
    for index, call in enumerate(calls):
        original = originals[index] if index < len(originals) else {}
        call_id = original["id"] if _SIGNATURE_IN_ID in str(original.get("id")) else f"call_{position}_{index}"
        [chat_call] = tool_calls_of({"tool_calls": [call | {"id": call_id}]})
        written.append(chat_call | {key: original[key] for key in _SIGNATURE_FIELDS if original.get(key)})
    return written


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

    def turn(self, body: Json, calls: list[Json], results: list[str], position: int, *, forced: bool) -> list[Json]:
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


_CHOICE_EXAMPLE = sample_exchange(SAMPLE_CHOICE_QUESTION, {"choice": "pear"})


class Model(Protocol):
    @property
    def model(self) -> str: ...

    def complete(self, request: Json, /) -> Json: ...


class Advice(Protocol):
    def inject(self, messages: list[Json], task: str, /) -> list[Json]: ...


class Agent:
    """An agent of the form `agent(door, task)`. It keeps nothing between runs, so threads may share it.

    `client` is a Client, or anything with its `model` and `complete`. With `native_tools=False`, calls are JSON
    under a schema: for models without tool calls, and for margins, which native calls do not have.
    `parameters` go into every request. `name` begins the names of this agent's steps and sites.
    """

    def __init__(
        self,
        client: Model,
        tools: Sequence[Tool] = (),
        *,
        instructions: str = "",
        name: str = "agent",
        native_tools: bool = True,
        parameters: Mapping[str, Any] | None = None,
        steps_max: int = 10,
        attempts_max: int = 4,
        backoff_s: float = 1.0,
        guard: Guard | None = None,
        guidelines: Advice | None = None,
    ) -> None:
        if steps_max < 1 or attempts_max < 1 or not backoff_s >= 0:
            raise ArcopsError(f"Agent {name}: steps_max and attempts_max must be 1 or more, and backoff_s 0 or more.")
        if not isinstance(tools, Sequence):
            raise ArcopsError(f"Agent {name}: the order of the tools reaches the prompt. Give them as a list.")
        self._client, self._name, self._steps_max = client, name, steps_max
        self._instructions, self._parameters = instructions, dict(parameters or {})
        self._guard, self._guidelines = guard, guidelines
        self._retry = Retry(attempts_max, backoff_s)
        self._toolbox = Toolbox(tools, self._retry)
        self._dialect = NativeCalls(tools) if native_tools else JsonCalls(tools)

    def __call__(self, door: Entropy, task: Any) -> Any:
        """The model's answer, or the result of a final tool. Raises RuntimeError when the steps run out."""
        messages = self._opening(as_text(task), self._dialect.instructions, self._dialect.example)
        for number in range(1, self._steps_max + 1):
            step = f"{self._name}.{number}"
            proposal, objection = self._propose(door, messages)
            planned = {"blocked": proposal.action} if objection else proposal.action
            action = door.decide(step, planned, margin=proposal.margin)
            if isinstance(action, str):
                return action
            if objection and action == planned:
                calls = proposal.action
                results = [f"Not run: {objection}. Choose another way."] * len(calls)
            else:
                calls = _checked_calls(step, action)
                outcomes = self._toolbox.run(door, calls)
                if outcomes[-1].ends_run:
                    return outcomes[-1].value
                results = [as_text(outcome.value) for outcome in outcomes]
            forced = calls != proposal.action
            messages = messages + self._dialect.turn(proposal.body, calls, results, number, forced=forced)
        raise RuntimeError(f"Agent {self._name} did not finish in {self._steps_max} steps. Raise steps_max.")

    def choose(self, door: Entropy, step: str, question: str, options: Sequence[str]) -> str:
        """One decision among `options`, named `step`, with its margin. For workflows whose steps are fixed."""
        if isinstance(options, str) or not isinstance(options, Sequence) or not options:
            raise ArcopsError(f"Step {step} needs a list of options. Pass a set through door.order first.")
        messages = self._opening(f"{question}\nOptions: {', '.join(options)}", "", _CHOICE_EXAMPLE)
        schema = object_schema({"choice": {"type": "string", "enum": list(options)}})
        _, reply = self._ask(door, f"{step}.model", messages, constrained("choice", schema))
        choice = mapping(reply.action).get("choice", reply.action)
        if choice not in options:
            raise ModelError(
                f"Step {step}: the model wrote {(reply.refusal or reply.text)[:200]!r}, which is not one of "
                f"{', '.join(options)}. Use an endpoint that enforces response_format."
            )
        return str(door.decide(step, choice, margin=reply.margin))

    def _opening(self, task: str, format_instructions: str, example: Sequence[Json]) -> list[Json]:
        system = "\n".join(filter(None, (self._instructions, format_instructions)))
        messages = [{"role": "system", "content": system}] if system else []
        messages += [*map(dict, example), {"role": "user", "content": task}]
        return messages if self._guidelines is None else self._guidelines.inject(messages, task)

    def _propose(self, door: Entropy, messages: list[Json]) -> tuple[Proposal, str | None]:
        def sample(site: str) -> Proposal:
            body, reply = self._ask(door, site, messages, self._dialect.parameters)
            action = self._dialect.action(reply)
            return Proposal(action, reply.margin, self._toolbox.writes(action), body)

        first, site = sample(f"{self._name}.model"), f"{self._name}.guard"
        if self._guard is None:
            return first, None
        return review(self._guard, door, site, messages, first, lambda: sample(f"{site}.vote"))

    def _ask(self, door: Entropy, site: str, messages: list[Json], parameters: Json) -> tuple[Json, Reply]:
        request = {"model": self._client.model, "messages": messages, **parameters, **self._parameters}
        body = self._retry.run(door, site, lambda: door.model(site, self._client.complete, request))
        reply = read_reply(body, request)
        if reply.error:
            raise ModelError(f"{site}: {reply.error}. Check the client, which must return a chat completion.")
        if unfinished := _why_unfinished(reply, request):
            raise ModelError(f"{site}: the reply {unfinished}")
        return body, reply


def _why_unfinished(reply: Reply, request: Json) -> str | None:
    """Only a reason that is known to mean "finished" is taken for that, since services keep adding others."""
    reason = (reply.finish_reason or "").lower()
    if not reason:  # Some servers never give one. All that can be seen then is a reply that used every token.
        sent = reply.sent or request
        limit = sent.get("max_completion_tokens") or sent.get("max_tokens")
        return _UNFINISHED["length"] if isinstance(limit, int) and (reply.completion_tokens or 0) >= limit else None
    if reason in _FINISHED or (reason == "tool_calls" and reply.tool_calls):
        return None
    return _UNFINISHED.get(reason, f"ended with {reason!r:.60}, which may not mean finished. See the server's log.")


def _checked_calls(step: str, action: Any) -> list[Json]:
    """A fork may have forced the action, so its shape is not to be trusted."""
    calls = action if isinstance(action, list) else [action]
    if not calls or not all(isinstance(mapping(call).get("name"), str) for call in calls):
        raise ArcopsError(f'The action forced at {step} is neither a text nor [{{"name": ..., "arguments": {{...}}}}].')
    return [{"name": call["name"], "arguments": call.get("arguments", {})} for call in calls]
