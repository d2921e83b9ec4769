"""The agent loop: ask the model, note its decision, run the tools, and go round until it answers."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from arcops.entropy.door import Entropy
from arcops.errors import ArcopsError
from arcops.kernel.dialects import JsonCalls, NativeCalls, constrained, sample_exchange
from arcops.kernel.guard import Guard, Proposal, review
from arcops.kernel.retry import Retry
from arcops.kernel.schema import object_schema
from arcops.kernel.toolbox import Toolbox
from arcops.kernel.tools import Tool
from arcops.models.faults import ModelError
from arcops.models.prompts import SAMPLE_CHOICE_QUESTION
from arcops.wire.reply import Reply, read_reply
from arcops.wire.shapes import Json, as_text, mapping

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
            body = proposal.body if calls == proposal.action else None
            messages = messages + self._dialect.turn(body, calls, results, number)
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
        if reply.finish_reason == "length":
            raise ModelError(f"{site}: the reply was cut at the token limit. Raise max_tokens, or shorten the prompt.")
        return body, reply


def _checked_calls(step: str, action: Any) -> list[Json]:
    """A fork may have forced the action, so its shape is not to be trusted."""
    calls = action if isinstance(action, list) else [action]
    if not calls or not all(isinstance(mapping(call).get("name"), str) for call in calls):
        raise ArcopsError(f'The action forced at {step} is neither a text nor [{{"name": ..., "arguments": {{...}}}}].')
    return [{"name": call["name"], "arguments": call.get("arguments", {})} for call in calls]
