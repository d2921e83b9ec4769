"""Running a step's tool calls through the door, and trying again after a failure that may pass.

The jitter and the wait between attempts are draws, so a run that retried replays exactly.
"""

import asyncio
import functools
import inspect
import itertools
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from arcops.entropy.door import Entropy
from arcops.errors import ArcopsError
from arcops.kernel.tools import IDEMPOTENCY_KEY, Tool, violation
from arcops.wire.shapes import Json

_T = TypeVar("_T")

_DOUBLINGS_MAX = 6
RETRY_AFTER_S_MAX = 120.0
CALLS_MAX = 64


@dataclass(frozen=True)
class Retry:
    attempts_max: int
    backoff_s: float

    def run(self, door: Entropy, name: str, attempt: Callable[[], _T]) -> _T:
        """Wait as long as the server asks, plus a random share of a backoff that doubles each time."""
        for failures in range(self.attempts_max - 1):
            try:
                return attempt()
            except Exception as error:
                asked_s = getattr(error, "retry_after_s", None) or 0.0
                transient = getattr(error, "retryable", isinstance(error, ConnectionError | TimeoutError))
                if not transient or asked_s > RETRY_AFTER_S_MAX:
                    raise
            backoff_s = self.backoff_s * 2 ** min(failures, _DOUBLINGS_MAX)
            door.sleep(f"{name}.backoff", asked_s + door.rng(f"{name}.jitter").uniform(backoff_s / 2, backoff_s))
        return attempt()


class ToolResult(NamedTuple):
    value: Any
    ends_run: bool = False


class Toolbox:
    def __init__(self, tools: Sequence[Tool], retry: Retry) -> None:
        self._retry = retry
        self._tools: dict[str, Tool] = {}
        for tool in tools:
            if not isinstance(tool, Tool):
                name = getattr(tool, "__name__", tool)
                raise ArcopsError(f"{name} is not a tool. Mark it with @arcops.tool, or @arcops.tool(writes=True).")
            if tool.name in self._tools:
                raise ArcopsError(f"Two tools are called {tool.name}. Give one another name with tool(name=...).")
            self._tools[tool.name] = tool

    def writes(self, action: Any) -> list[Json]:
        """The calls in `action` that would change something, with the arguments that they would really get."""
        return [
            {"name": call["name"], "arguments": call["arguments"] | self._tools[call["name"]].bound}
            for call in (action if isinstance(action, list) else [])
            if self._mistake(call) is None and self._tools[call["name"]].writes
        ]

    def run(self, door: Entropy, calls: list[Json]) -> list[ToolResult]:
        """Neighbouring reads run at once; the rest run alone, in order. Nothing runs after a final tool.

        Outcomes are in the order of the calls, so that which tool was quicker never reaches a prompt.
        """
        if len(calls) > CALLS_MAX:
            return [ToolResult(f"Error: a step may make {CALLS_MAX} calls at most. None was run.")] * len(calls)
        outcomes: list[ToolResult] = []
        for reads, neighbours in itertools.groupby(calls, self._only_reads):
            group = list(neighbours)
            if reads and len(group) > 1:
                outcomes += self._run_together(door, group)
                continue
            for call in group:
                outcomes.append(self._run_one(door, call))
                if outcomes[-1].ends_run:
                    return outcomes
        return outcomes

    def _only_reads(self, call: Json) -> bool:
        tool = self._tools.get(call["name"])
        return tool is None or not (tool.writes or tool.final)

    def _run_together(self, door: Entropy, calls: list[Json]) -> list[ToolResult]:
        positions = list(range(len(calls)))
        finished = dict(door.fan_out("tools.parallel", lambda at: (at, self._run_one(door, calls[at])), positions))
        return [finished[at] for at in positions]

    def _mistake(self, call: Json) -> str | None:
        if call["name"] not in self._tools:
            return f"there is no tool {call['name']!r}; the tools are {', '.join(self._tools)}"
        return violation(self._tools[call["name"]].parameters, call["arguments"], "arguments")

    def _run_one(self, door: Entropy, call: Json) -> ToolResult:
        """A model's mistake or a tool's exception becomes the result, so that the model can do better."""
        if mistake := self._mistake(call):
            return ToolResult(f"Error: {mistake}.")
        tool = self._tools[call["name"]]
        site, arguments = f"tool.{tool.name}", call["arguments"] | tool.bound
        if tool.takes_key:
            arguments[IDEMPOTENCY_KEY] = door.request_id(f"{site}.key")
        send = door.effect if tool.writes else door.call

        def attempt() -> Any:
            return send(site, _blocking(tool.function), **deepcopy(arguments))

        try:
            # A write that timed out may have happened, so only a key makes it safe to repeat.
            repeatable = tool.takes_key or not tool.writes
            return ToolResult(self._retry.run(door, site, attempt) if repeatable else attempt(), tool.final)
        except ArcopsError:
            raise
        except Exception as error:
            return ToolResult(f"Error: {type(error).__name__}: {error}")


def _blocking(function: Callable[..., Any]) -> Callable[..., Any]:
    if not inspect.iscoroutinefunction(function):
        return function
    return functools.wraps(function)(lambda **arguments: asyncio.run(function(**arguments)))
