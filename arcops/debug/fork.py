"""Replay a tape up to one draw, force it or draw it afresh, and go on into a new tape."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from arcops.debug.forcing import draw_named, forced_outcome
from arcops.debug.forking import Forked
from arcops.debug.pairing import decision_pairs, step_text
from arcops.debug.phrases import name_of, rerun_mismatch
from arcops.debug.readable import TapePath, canonical, conditions_of, ending_of, place_of, value_of
from arcops.debug.results import ForkPoint, ForkResult
from arcops.debug.subject import Agent, Subject
from arcops.entropy.sources import RunSettings, Selection, unknown_name_message
from arcops.errors import ArcopsError, ReplayMismatch
from arcops.runner.worker import RunLost
from arcops.stats.agreement import edit_distance
from arcops.stats.wording import counted
from arcops.tape.format import Tape
from arcops.tape.reader import read_tape
from arcops.traces.equality import Unknown, ValueKey
from arcops.traces.trace import trace_of
from arcops.wire.shapes import Json, mapping

_Names = str | Iterable[str]


def fork(
    parent: TapePath,
    agent: Agent,
    /,
    *args: Any,
    at: int | str,
    tape: TapePath,
    force: Any = ...,
    close: _Names = (),
    seed: int | None = None,
    replay: _Names = (),
    stub_writes: bool = False,
    stubs: Mapping[str, Any] | None = None,
    overwrite: bool = False,
    timeout_s: float | None = None,
) -> ForkResult:
    """Run `agent` on the answers in `parent` up to the draw or step `at`, and from there on live, into `tape`.

    `force` is the value at `at`; without it, that draw is made afresh. What came before is not done again. After it,
    `close` adds to the parent's closed sources, and those in `replay` keep the parent's answers to the same questions.
    `agent` and `args` are as for `blame`. Raises ReplayMismatch if the run does not come to `at` as the parent did.
    """
    recorded = read_tape(parent, partial=True)
    position, replayed = draw_named(recorded, at), Selection.of(replay)
    _check_destination(recorded, tape, overwrite)
    sites = [draw.site for draw in recorded.draws]
    for name in replayed.unmatched(sites):
        raise ArcopsError(f"Cannot replay from {parent}: {unknown_name_message(name, sites)}")
    order = {
        "parent": os.path.abspath(parent),
        "parent_name": os.path.basename(parent),
        "position": position,
        "forced": None if force is ... else forced_outcome(recorded.draws[position], force),
        "settings": _settings(recorded, position, close, seed).to_header(),
        "replay": replayed.names,
        "stub_writes": stub_writes,
        "stubs": dict(stubs or {}),
        "tape": os.path.abspath(tape),
        "overwrite": overwrite,
    }
    with Subject(agent, args, recorded, timeout_s) as subject:
        subject.warn_of_unmarked_tools()
        try:
            report = subject.run(Forked, order, recorded)
        except RunLost as lost:
            kept = f" {tape} has the draws that finished." if os.path.exists(tape) else ""
            raise ArcopsError(f"The fork did not finish. {lost}{kept}") from None
    if "mismatch" in report:
        raise ReplayMismatch(f"Cannot fork {parent} on this agent. {rerun_mismatch(report['mismatch'])}")
    child = read_tape(tape, partial=True)
    result = _compared(recorded, child, position, report, forced=force is not ...)
    return dataclasses.replace(result, verdict=_verdict(result, trace_of(recorded).output, trace_of(child).output))


def _check_destination(parent: Tape, tape: TapePath, overwrite: bool) -> None:
    if os.path.exists(tape) and os.path.samefile(tape, parent.path):
        raise ArcopsError(f"{tape} is the parent, which a fork never changes. Name a new file.")
    if os.path.exists(tape) and not overwrite:
        raise ArcopsError(
            f"{tape} already exists. Choose another name, or replace it with overwrite=True (--overwrite)."
        )


def _settings(parent: Tape, position: int, close: _Names, seed: int | None) -> RunSettings:
    inherited = RunSettings.from_header(parent.header)
    closed = Selection.of([*inherited.closed.names, *RunSettings.from_arguments(close).closed.names])
    settings = dataclasses.replace(inherited, closed=closed, seed=inherited.seed if seed is None else seed)
    readings = [mapping(draw.outcome.value) for draw in parent.draws[:position] if draw.source == "clock"]
    moments = [reading.get("v") for reading in readings if reading.get("$") == "datetime"]
    if "clock" in inherited.closed.sources or "clock" not in closed.sources:
        return settings
    # A clock that closes part way goes on from the parent's last reading, and does not jump to a fixed date.
    start = moments[-1] if moments else parent.header.get("created")
    with contextlib.suppress(ValueError, ArcopsError):
        return dataclasses.replace(settings, clock_start=datetime.fromisoformat(str(start)))
    return settings


def _compared(parent: Tape, child: Tape, position: int, report: Json, *, forced: bool) -> ForkResult:
    point, past = parent.draws[position], {draw.key for draw in parent.draws[: position + 1]}
    taken = next((value_of(draw) for draw in child.draws if draw.key == point.key), None)
    steps = trace_of(parent).steps, trace_of(child).steps
    later_a, later_b = ([step_text(step) for step in each if step.draw and step.draw.key not in past] for each in steps)
    return ForkResult(
        parent=parent.path,
        tape=child.path,
        point=ForkPoint(*place_of(point), value_of(point), taken, forced),
        replayed=report["replayed"],
        live_calls=report["live_calls"],
        decisions=decision_pairs(*steps),
        cascade=edit_distance(later_a, later_b),
        parent_ending=ending_of(parent.end),
        ending=ending_of(child.end),
        conditions=conditions_of(child),
    )


def _verdict(result: ForkResult, output_before: ValueKey | None, output: ValueKey | None) -> str:
    point = result.point
    how = "forcing" if point.forced else "redrawing"
    same = " to the value it had" if canonical(point.a) == canonical(point.b) else ""
    later = counted(result.cascade, "later decision") if result.cascade else "no later decision"
    if result.ending.raised:
        ending = "The fork ended in an error."
    elif not result.parent_ending.complete:
        ending = "The fork ran to its end, which the parent did not."
    elif isinstance(output, Unknown):
        ending = f"Whether the output changed was not measured, because it {output.why}."
    else:
        before, after = result.parent_ending, result.ending
        ending = f"The output {'changed' if before.raised or output != output_before else 'is the same'}."
        ending += "" if after.error in (None, before.error) else f" The fork ended with {after.error}."
    return f"After {how} {name_of(point)}{same}, {later} changed. {ending}"
