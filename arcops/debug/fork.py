"""Replay a tape up to one draw, force it or draw it afresh, and go on into a new tape."""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from arcops.debug.forcing import forced_outcome, position_of
from arcops.debug.pairing import decision_pairs, step_text
from arcops.debug.phrases import name_of, rerun_mismatch
from arcops.debug.readable import TapePath, canonical, conditions_of, ending_of, place_of, value_of
from arcops.debug.results import ForkPoint, ForkResult
from arcops.debug.subject import Agent, Subject
from arcops.entropy.sources import Closure, Selection, unknown_name_message
from arcops.errors import ArcopsError, ReplayMismatch
from arcops.models.steps import steps_in
from arcops.runner.worker import RunLost
from arcops.stats.agreement import edit_distance
from arcops.stats.wording import counted
from arcops.tape.format import Tape
from arcops.tape.reader import read_tape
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
    position, replayed = position_of(recorded, at), Selection.of(replay)
    _check_destination(recorded, tape, overwrite)
    sites = [draw.site for draw in recorded.draws]
    for name in replayed.unmatched(sites):
        raise ArcopsError(f"Cannot replay from {parent}: {unknown_name_message(name, sites)}")
    order = {
        "experiment": "fork",
        "parent": os.path.abspath(parent),
        "parent_name": os.path.basename(parent),
        "position": position,
        "forced": None if force is ... else forced_outcome(recorded.draws[position], force),
        "closure": _closure(recorded, position, close, seed).to_header(),
        "replay": replayed.names,
        "stub_writes": stub_writes,
        "stubs": dict(stubs or {}),
        "tape": os.path.abspath(tape),
        "overwrite": overwrite,
    }
    with Subject(agent, args, recorded, timeout_s) as subject:
        try:
            report = subject.run(order, recorded)
        except RunLost as lost:
            kept = f" {tape} has the draws that finished." if os.path.exists(tape) else ""
            raise ArcopsError(f"The fork did not finish. {lost}{kept}") from None
    if "mismatch" in report:
        raise ReplayMismatch(f"Cannot fork {parent} on this agent. {rerun_mismatch(report['mismatch'])}")
    result = _compared(recorded, read_tape(tape, partial=True), position, report, forced=force is not ...)
    return dataclasses.replace(result, verdict=_verdict(result))


def _check_destination(parent: Tape, tape: TapePath, overwrite: bool) -> None:
    if os.path.exists(tape) and os.path.samefile(tape, parent.path):
        raise ArcopsError(f"{tape} is the parent, which a fork never changes. Name a new file.")
    if os.path.exists(tape) and not overwrite:
        raise ArcopsError(
            f"{tape} already exists. Choose another name, or replace it with overwrite=True (--overwrite)."
        )


def _closure(parent: Tape, position: int, close: _Names, seed: int | None) -> Closure:
    inherited = Closure.from_header(parent.header)
    closed = Selection.of([*inherited.closed.names, *Closure.from_arguments(close).closed.names])
    closure = dataclasses.replace(inherited, closed=closed, seed=inherited.seed if seed is None else seed)
    readings = [mapping(draw.outcome.get("value")) for draw in parent.draws[:position] if draw.source == "clock"]
    moments = [reading.get("v") for reading in readings if reading.get("$") == "datetime"]
    if "clock" in inherited.closed.sources or "clock" not in closed.sources:
        return closure
    # A clock that closes part way goes on from the parent's last reading, and does not jump to a fixed date.
    start = moments[-1] if moments else parent.header.get("created")
    with contextlib.suppress(ValueError, ArcopsError):
        return dataclasses.replace(closure, clock_start=datetime.fromisoformat(str(start)))
    return closure


def _compared(parent: Tape, child: Tape, position: int, report: Json, *, forced: bool) -> ForkResult:
    point, past = parent.draws[position], {draw.key for draw in parent.draws[: position + 1]}
    taken = next((value_of(draw) for draw in child.draws if draw.key == point.key), None)
    steps = steps_in(parent.draws), steps_in(child.draws)
    later_a, later_b = ([step_text(step) for step in each if step.draw.key not in past] for each in steps)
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


def _verdict(result: ForkResult) -> str:
    point = result.point
    how = "forcing" if point.forced else "redrawing"
    same = " to the value it had" if canonical(point.a) == canonical(point.b) else ""
    later = counted(result.cascade, "later decision") if result.cascade else "no later decision"
    if result.ending.raised:
        ending = "The fork ended in an error."
    elif not result.parent_ending.complete:
        ending = "The fork ran to its end, which the parent did not."
    else:
        before, after = result.parent_ending, result.ending
        ending = f"The output {'changed' if before.raised or after.output != before.output else 'is the same'}."
        ending += "" if after.error in (None, before.error) else f" The fork ended with {after.error}."
    return f"After {how} {name_of(point)}{same}, {later} changed. {ending}"
