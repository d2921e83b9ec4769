"""What `arcops show` prints."""

from dataclasses import dataclass
from typing import Any

from arcops.conditions import Conditions
from arcops.debug.result_parts import Ending, Place
from arcops.results import Result


@dataclass(frozen=True)
class Message:
    role: str
    text: str


@dataclass(frozen=True)
class ModelCall:
    """`messages` follow the `messages_repeated` that the call before it sent too. None means not reported."""

    messages: tuple[Message, ...]
    messages_repeated: int
    tools: tuple[str, ...]
    prompt_tokens: int | None
    completion_tokens: int | None


@dataclass(frozen=True)
class ShownDraw(Place):
    """`number` is its position on the tape, from 1. `marks` are such as "writes", "forced" and "reused"."""

    number: int
    request: Any
    value: Any
    seconds: float | None
    marks: tuple[str, ...]
    model: ModelCall | None


@dataclass(frozen=True)
class ShownStep:
    """`draw` is the number of the decision, or of the model call that it was read from."""

    step: str
    action: Any
    margin: float | None
    draw: int


@dataclass(frozen=True)
class ShowResult(Result):
    """`header` is the tape's first line. The token totals are None if no reply reported any."""

    KIND = "show"

    path: str
    header: dict[str, Any]
    draws: tuple[ShownDraw, ...]
    steps: tuple[ShownStep, ...]
    model_calls: int
    prompt_tokens: int | None
    completion_tokens: int | None
    ending: Ending
    conditions: Conditions
    verdict: str = ""
