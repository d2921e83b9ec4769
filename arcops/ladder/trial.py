"""The jobs that a ladder gives its workers: look the agent over, and make one run into one row of the journal."""

import bisect
import hashlib
import json
import os
import sys
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from arcops.entropy.reuse import ReuseStore
from arcops.entropy.sources import CALL_SOURCES, Closure, Selection
from arcops.models.steps import Step, steps_in
from arcops.runner.observe import Limits, Observed, OutOfCalls, observe
from arcops.runner.serve import is_library
from arcops.runner.targets import Function, Target
from arcops.runner.tasks import has_expected, is_expected, task_of
from arcops.tape.format import DECISION, Draw
from arcops.tape.values import plain
from arcops.tape.writer import write_tape
from arcops.wire.recorded import model_calls_in, model_facts, model_reply, position_of

_SHOWN_LENGTH = 200
_TAPES_A_PATH = 2  # Enough to show that runs which decided alike still differed.


class Row(TypedDict):
    """One run. Values that are only compared are digests. A run that was lost has the required keys alone."""

    variant: int
    repeat: int
    status: Literal["finished", "crashed", "timed out"]
    error: NotRequired[str]
    outage: NotRequired[bool]
    steps: NotRequired[list[tuple[str, str, float | None, str]]]  # Name, action, margin, the prompts that led to it.
    output: NotRequired[str]
    text: NotRequired[str]
    requests: NotRequired[str]
    correct: NotRequired[bool]
    faults: NotRequired[list[str]]
    model_calls: NotRequired[int]
    reused: NotRequired[tuple[int, int]]  # Of how many calls that could have been.
    writes: NotRequired[int]
    tape: NotRequired[str]
    sites: NotRequired[list[tuple[str, str, str]]]
    model: NotRequired[dict[str, Any]]
    uncontrolled: NotRequired[list[str]]


def inspect_agent(_agent: Function, target: list[Any]) -> str:
    """Check the agent's form, and return a digest of the user's code, so that runs of two versions are never mixed."""
    Target(*target).check_takes_an_input()
    files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
    own = sorted(file for file in files if isinstance(file, str) and not is_library(file) and os.path.isfile(file))
    return digest([hashlib.sha256(Path(file).read_bytes()).hexdigest() for file in own])


def run_trial(agent: Function, order: dict[str, Any]) -> Row | None:
    """None if the budget of calls ran out."""
    target, folder, value = Target(*order["target"]), Path(order["folder"]), order["input"]
    closure = Closure(Selection.of(order["closed"]), order["seed"], provider=order["provider"], pin=order["pin"])
    reuse, limits = ReuseStore(folder / "reuse" / str(order["variant"]), closure.closed), Limits(**order["limits"])
    try:
        run = observe(target, agent, task_of(value), closure, limits=limits, reuse=reuse)
    except OutOfCalls:
        return None
    row = _row(order, run, closure.closed)
    row["model_calls"], row["faults"] = limits.model_calls, sorted(reuse.faults)
    if has_expected(value):
        row["correct"] = run.error is None and is_expected(plain(run.output), value["expected"])
    if target.capture:
        from arcops.capture.hooks import uncontrolled

        row["uncontrolled"] = uncontrolled()
    if tape := _keep_tape(folder, row, run, every_detail=order["leak_check"]):
        row["tape"] = tape
    return row


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:12]


def shown(value: Any) -> str:
    """Short enough to print, and equal for two values only if they are equal. The order of keys is no difference."""
    if isinstance(value, list) and value and all(map(_is_tool_call, value)):
        calls = (f'{{"name":{_compact(call["name"])},"arguments":{_compact(call["arguments"])}}}' for call in value)
        text = f"[{','.join(calls)}]"  # The name first, so that it survives the cut.
    else:
        text = _compact(value)
    return text if len(text) <= _SHOWN_LENGTH else f"{text[: _SHOWN_LENGTH - 16]}... {digest(text)}"


def _is_tool_call(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"name", "arguments"}


def _compact(value: Any) -> str:
    return json.dumps(value, sort_keys=True, ensure_ascii=False, separators=(",", ":"))


def _row(order: dict[str, Any], run: Observed, closed: Selection) -> Row:
    draws, calls = run.tape.draws, model_calls_in(run.tape.draws)
    steps, replies = steps_in(draws), [model_reply(call) for call in calls]
    answered = [(call, reply) for call, reply in zip(calls, replies, strict=True) if reply.error is None]
    prompts = _prompts_by_step(steps, [call for call, _ in answered])
    waits = [draw for draw in draws if draw.source in CALL_SOURCES]
    reusable = [draw for draw in waits if closed.has(draw.source, draw.site) and not draw.notes.get("stubbed")]
    # Workers that pull from a queue swap jobs, and so scopes, from run to run.
    requests = sorted(
        (draw.site, digest(draw.request_text)) for draw in draws if draw.source in (*CALL_SOURCES, "order")
    )
    row: Row = {
        "variant": order["variant"],
        "repeat": order["repeat"],
        "status": "finished" if run.error is None else "crashed",
        "steps": [(step.name, shown(step.action), step.margin, at) for step, at in zip(steps, prompts, strict=True)],
        "output": shown(plain(run.output)),
        "text": digest([[(reply.text, reply.action) for _, reply in answered], plain(run.output)]),
        "requests": digest(requests),
        "reused": (sum(bool(draw.notes.get("reused")) for draw in reusable), len(reusable)),
        "writes": sum(bool(draw.notes.get("writes")) and not _supplied(draw) for draw in waits),
        "sites": list({(d.site, d.source): (d.site, d.source, d.at) for d in draws if d.source != DECISION}.values()),
    }
    if answered:
        row["model"] = model_facts(*answered[0]) | {"pin": answered[0][1].pin}
    if run.error is not None:
        row["error"], row["outage"] = run.error, run.outage
    return row


def _supplied(draw: Draw) -> bool:
    return bool(draw.notes.get("stubbed") or draw.notes.get("reused"))


def _prompts_by_step(steps: list[Step], calls: list[Draw]) -> list[str]:
    """For each step, the model requests since the step before. Empty where there were none."""
    positions = [position_of(step.draw) for step in steps]
    requests: list[list[str]] = [[] for _ in range(len(steps) + 1)]
    for call in calls:
        requests[bisect.bisect_left(positions, position_of(call))].append(digest(call.request_text))
    return [digest(each) if each else "" for each in requests[:-1]]


def _keep_tape(folder: Path, row: Row, run: Observed, *, every_detail: bool) -> str | None:
    """Keep the first run of each kind. Returns the name of a tape of this run's kind, if there is one."""
    path = digest([row["status"], [step[:2] for step in row["steps"]], row["faults"] if every_detail else None])
    detail = digest([row["output"], *([row["text"], row["requests"]] if every_detail else [])])
    tape = folder / "tapes" / f"{row['variant']}-{path}" / f"{detail}.tape"
    if not tape.exists():
        if len(list(tape.parent.glob("*.tape"))) >= _TAPES_A_PATH:
            return None
        draft = tape.with_suffix(f".{row['repeat']}")
        write_tape(draft, run.tape, overwrite=True)
        draft.replace(tape)
    return tape.relative_to(folder).as_posix()
