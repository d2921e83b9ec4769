"""One run as a list of steps, each a request and the reply that it got."""

import dataclasses
import json
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from arcops.errors import ArcopsError
from arcops.files import read_text
from arcops.models.prompts import tools_of
from arcops.models.steps import model_calls_in, model_reply
from arcops.stats.wording import counted
from arcops.studies.probe_prompts import chat_request, is_tape, prompt_of
from arcops.studies.scan import conversations
from arcops.studies.scan.actions import DEPTH_MAX, too_deep
from arcops.studies.trials.table import listed
from arcops.tape.format import DECISION, Draw, Tape
from arcops.tape.reader import read_tape
from arcops.tape.redaction import redact, register_environment
from arcops.wire.reply import Reply, read_reply
from arcops.wire.shapes import Json, mapping

Source = str | os.PathLike[str] | Tape | Mapping[str, Any] | Sequence[Any]

STEPS_MAX = 2_000

# What a row of messages may say about its requests. Its other keys are the harness's own.
_PARAMETERS = (
    *("tools", "tool_choice", "parallel_tool_calls", "functions", "response_format"),
    *("temperature", "top_p", "max_tokens", "max_completion_tokens", "reasoning_effort", "stop"),
)


@dataclasses.dataclass(frozen=True)
class RecordedStep:
    name: str
    request: Json
    reply: Reply
    margin: float | None = None


@dataclasses.dataclass
class Trajectory:
    name: str
    steps: list[RecordedStep]
    notes: list[str]


def read_trajectory(
    source: Source, *, where: Mapping[str, object], system: str | None, tools: Any, only: Sequence[str]
) -> Trajectory:
    if isinstance(source, Tape) or (isinstance(source, str | os.PathLike) and is_tape(source)):
        if where or system is not None or tools is not None:
            raise ArcopsError("A tape holds one run with its whole requests. Leave out --where, --system and --tools.")
        trajectory = _from_tape(source if isinstance(source, Tape) else read_tape(source, partial=True))
    else:
        trajectory = _from_messages(source, where, system, tools)
    if not trajectory.steps:
        remedy = " ".join(trajectory.notes) or "Give a run in which the model replied to something."
        raise ArcopsError(f"{trajectory.name} holds no reply of a model that can be sampled again. {remedy}")
    names = [step.name for step in trajectory.steps]
    only = [only] if isinstance(only, str) else [str(name) for name in only]
    if unknown := [name for name in only if name not in names]:
        raise ArcopsError(f"{trajectory.name} has no step {unknown[0]!r}. Choose among {listed(names, 20)}.")
    trajectory.steps = [step for step in trajectory.steps if not only or step.name in only]
    if len(trajectory.steps) > STEPS_MAX:
        raise ArcopsError(f"{trajectory.name} has {len(names):,} steps, and the limit is {STEPS_MAX:,}. Use --steps.")
    return trajectory


def _from_tape(tape: Tape) -> Trajectory:
    calls = [(draw, model_reply(draw)) for draw in model_calls_in(tape.draws)]
    replies = {draw: reply for draw, reply in calls if reply.error is None}
    decisions, votes = _decisions_by_call([draw for draw in tape.draws if draw in replies or draw.source == DECISION])
    steps, partial, seeded = [], 0, False
    for draw, reply in replies.items():
        if draw in votes:
            continue
        if (prompt := prompt_of(draw)) is None:
            partial += 1
            continue
        request, decision = chat_request(prompt, tape.path), decisions.get(draw)
        seeded |= request.pop("seed", None) is not None and request.get("temperature") != 0
        margin = decision.notes.get("margin", reply.margin) if decision else reply.margin
        steps.append(RecordedStep((decision or draw).site, request, reply, margin))
    notes = {
        "The tape ends before its run did.": not tape.complete,
        "The recorded seed was not sent, since it would make the samples repeat.": seeded,
        f"Left out {counted(partial, 'model call')} whose whole prompt is not on the tape.": partial,
    }
    return Trajectory(tape.path, _numbered(steps), [note for note, applies in notes.items() if applies])


def _decisions_by_call(draws: list[Draw]) -> tuple[dict[Draw, Draw], set[Draw]]:
    """The decision that one request alone led to, and the calls that only repeated that request, as a vote does."""
    decisions, votes = {}, set()
    pending: dict[str, list[Draw]] = {}
    for draw in draws:
        if draw.source != DECISION:
            pending.setdefault(draw.scope, []).append(draw)
        elif (calls := pending.pop(draw.scope, [])) and len({call.request_text for call in calls}) == 1:
            decisions[calls[0]] = draw
            votes.update(calls[1:])
    return decisions, votes


def _numbered(steps: list[RecordedStep]) -> list[RecordedStep]:
    totals, seen, numbered = Counter(step.name for step in steps), Counter[str](), []
    for step in steps:
        seen[step.name] += 1
        name = f"{step.name}#{seen[step.name]}" if totals[step.name] > 1 else step.name
        numbered.append(dataclasses.replace(step, name=name))
    return numbered


def _from_messages(source: Any, where: Mapping[str, object], system: str | None, tools: Any) -> Trajectory:
    name = str(source) if isinstance(source, str | os.PathLike) else "The trajectory"
    if isinstance(source, str | os.PathLike):
        values = conversations.json_values(read_text(source), name)
        source = values[0] if len(values) == 1 else values
    register_environment()
    rows = conversations.rows_in(source, name)
    row = conversations.chosen_row(rows, where, name)
    row = _checked(row if tools is None else row | {"tools": _defined(tools)}, name)
    messages, notes = conversations.conversation_of(row, name), []
    has_system = any(message["role"] in ("system", "developer") for message in messages[:1])
    if system is not None:
        messages = [{"role": "system", "content": redact(system)}, *messages[has_system:]]
    elif not has_system:
        notes.append("The messages have no system prompt. If the agent had one, give it with --system.")
    converted = chat_request(row, name)
    parameters = {key: converted[key] for key in _PARAMETERS if converted.get(key) not in (None, [])}
    if not {"tools", "functions"} & parameters.keys() and (inferred := conversations.inferred_tools(rows)):
        parameters["tools"] = inferred
        notes.append(
            f"The tools were not recorded, so {len(inferred):,} were inferred from the calls, without descriptions. "
            "That can flip steps by itself: give the real ones with --tools."
        )
    # What the assistant says before anyone has spoken is a scripted greeting.
    first = next((at for at, message in enumerate(messages) if message["role"] == "user"), 0)
    positions = [at for at, message in enumerate(messages) if message["role"] == "assistant" and at > first]
    if len(positions) > STEPS_MAX:
        raise ArcopsError(f"{name} has {len(positions):,} steps, and the limit is {STEPS_MAX:,}. Cut it short.")
    model = row["model"] if isinstance(row.get("model"), str) else None
    steps = [
        RecordedStep(str(number), parameters | {"messages": messages[:at]}, read_reply(messages[at] | {"model": model}))
        for number, at in enumerate(positions, 1)
    ]
    return Trajectory(name, steps, notes if steps else [])


def _defined(tools: Any) -> list[Json]:
    given = mapping(tools).get("tools", tools)
    defined = tools_of({"tools": given})
    if not defined or len(defined) != len(given):
        raise ArcopsError('--tools is not a list of tools. Write [{"name": ..., "parameters": {...}}, ...].')
    return defined


def _checked(row: Json, name: str) -> Json:
    """The parts of a row that are sent, as plain JSON with no keys in it."""
    row = {key: row[key] for key in ("model", "system", "instructions", "messages", *_PARAMETERS) if key in row}
    if too_deep(row):
        raise ArcopsError(f"{name} is nested more than {DEPTH_MAX} deep. Flatten it.")
    try:
        checked: Json = json.loads(
            redact(json.dumps(row)), parse_constant=lambda _: None
        )  # pandas writes NaN for null.
    except (TypeError, ValueError) as error:
        raise ArcopsError(f"{name} is not JSON ({error}). Turn each message into a dict first.") from None
    return checked
