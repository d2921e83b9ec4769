"""A tape as terminal text."""

import shlex
import textwrap
from typing import Any

from arcops.debug.phrases import said
from arcops.debug.results import ModelCall, ShownDraw, ShowResult
from arcops.report.text.layout import conditions_line, paragraph, sections, shorten, table
from arcops.stats.wording import counted
from arcops.tape.values import plain
from arcops.wire.shapes import as_text

_VALUE_WIDTH = 90
_INDENT = " " * 8


def render(result: ShowResult, *, full: bool = False) -> str:
    """Without `full`, each value and message is cut to a line."""
    steps = [
        (step.draw, step.step, _cut(said(step.action), full), "" if step.margin is None else f"{step.margin:.2f}")
        for step in result.steps
    ]
    ending = result.ending
    return sections(
        _heading(result),
        "\n".join(_draw(draw, full) for draw in result.draws),
        table(("draw", "step", "decision", "margin"), steps) if steps else "",
        f"Raised {_cut(str(ending.error), full)}" if ending.raised else "",
        "" if ending.output is None else f"Output: {_cut(said(ending.output), full)}",
        _tokens(result),
        conditions_line(result.conditions),
        paragraph(result.verdict),
    )


def _cut(text: str, full: bool) -> str:
    return text if full else shorten(text, _VALUE_WIDTH)


def _heading(result: ShowResult) -> str:
    header = result.header
    facts = {
        "agent": header.get("agent"),
        "command": _words(header.get("command")),
        "input": ", ".join(map(said, plain(header["input"]))) if isinstance(header.get("input"), list) else None,
        "closed": ", ".join(header.get("close", [])) or "nothing",
        "seed": header.get("seed") if header.get("close") else None,
        "hash seed": header.get("hash_seed"),
        "forked from": header.get("parent"),
    }
    known = [
        f"  {name}: {shorten(as_text(fact), _VALUE_WIDTH)}" for name, fact in facts.items() if fact not in (None, "")
    ]
    return "\n".join([result.path, *known])


def _words(command: Any) -> Any:
    return shlex.join(map(as_text, command)) if isinstance(command, list) else command


def _draw(draw: ShownDraw, full: bool) -> str:
    details = [draw.at, f"in {draw.scope}" if draw.scope else "", *draw.marks]
    details += [f"{draw.seconds:.2f} s"] if draw.seconds is not None and draw.seconds >= 0.01 else []
    lines = [] if draw.request is None else [f"asked: {_cut(said(draw.request), full)}"]
    if draw.model:
        lines += _prompt(draw.model, full)
        if draw.model.prompt_tokens is not None or draw.model.completion_tokens is not None:
            details.append(f"{draw.model.prompt_tokens or 0:,} + {draw.model.completion_tokens or 0:,} tokens")
    lines += [] if draw.value is None else [f"= {_cut(said(draw.value), full)}"]
    title = f"{draw.number:>4}  {draw.source:8}  {draw.site}  ({', '.join(filter(None, details))})"
    return "\n".join([title, *(textwrap.indent(line, _INDENT) for line in lines)])


def _prompt(call: ModelCall, full: bool) -> list[str]:
    lines = [f"({counted(call.messages_repeated, 'message')} as before)"] if call.messages_repeated else []
    lines += [f"{message.role}: {_cut(message.text, full)}" for message in call.messages]
    return [*lines, f"tools: {_cut(', '.join(call.tools), full)}"] if call.tools else lines


def _tokens(result: ShowResult) -> str:
    if not result.model_calls:
        return ""
    counts = {"prompt": result.prompt_tokens, "completion": result.completion_tokens}
    known = [counted(count, f"{name} token") for name, count in counts.items() if count is not None]
    return f"{counted(result.model_calls, 'model call')}: {', '.join(known) or 'no token counts reported'}."
