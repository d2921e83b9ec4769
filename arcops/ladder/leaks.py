"""The leak check. With every source closed, two runs that differ have drawn entropy round the door."""

from collections.abc import Hashable

from arcops.ladder.result import Leak
from arcops.ladder.runs import OUTPUT_STEP, Exhibits, Run, parting
from arcops.models.steps import steps_in
from arcops.tape.difference import differences
from arcops.tape.format import DECISION, Draw, Tape
from arcops.tape.reader import read_tape
from arcops.wire.recorded import position_of


def find_leak(runs: list[Run], exhibits: Exhibits) -> Leak | None:
    """Among one input's runs. A fault is never reused, so runs are compared only if they met the same ones."""
    kinds: dict[tuple[str, ...], dict[Hashable, Run]] = {}
    for run in runs:
        if run.faults is not None and run.tape is not None:
            kind = (run.finished, run.decisions, run.finished and run.output, run.text, run.requests)
            kinds.setdefault(run.faults, {}).setdefault(kind, run)
    for alike in kinds.values():
        a, *others = alike.values()
        if others:
            return _describe(a, max(others, key=lambda run: run.decisions != a.decisions), exhibits)
    return None


def _describe(a: Run, b: Run, exhibits: Exhibits) -> Leak:
    assert a.tape is not None and b.tape is not None
    tapes = read_tape(a.tape, partial=True), read_tape(b.tape, partial=True)
    changed = _first_changed_request(*tapes)
    pair, at = exhibits.pair(a, b), parting(a, b)
    if a.decisions != b.decisions:
        step = max(a.decisions, b.decisions, key=len)[at][0]
        actions = [run.decisions[at][1] if at < len(run.decisions) else "no such step" for run in (a, b)]
        message = f"Step '{step}' differs: {actions[0]} against {actions[1]}."
    else:
        step = _step_after(tapes[0], changed[0]) if changed else OUTPUT_STEP
        ending = f"the output differs: {a.output} against {b.output}" if a.output != b.output else "so is the output"
        message = f"The decisions are the same, and {ending}."
    if changed is None:
        return Leak(exhibits.position, step, None, None, None, message, pair)
    draw, other = changed
    difference = next(differences(draw.request, other.request), None) if other else None
    if difference is None:
        cause = f"Only one of the runs draws at '{draw.site}' ({draw.at})."
    else:
        where = f" at {difference.path}" if difference.path else ""
        cause = f"The request at '{draw.site}' ({draw.at}) differs{where}: {' against '.join(difference.shown())}."
    path = None if difference is None else difference.path
    return Leak(exhibits.position, step, draw.site, draw.at, path, f"{cause} {message}", pair)


def _first_changed_request(a: Tape, b: Tape) -> tuple[Draw, Draw | None] | None:
    """None if the first difference is a decision, since what follows from that says nothing of the cause."""
    others = {draw.key: draw for draw in b.draws}
    for draw in a.draws:
        other = others.pop(draw.key, None)
        if other is None or other.request_text != draw.request_text:
            return None if draw.source == DECISION else (draw, other)
    return next(((draw, None) for draw in others.values() if draw.source != DECISION), None)


def _step_after(tape: Tape, draw: Draw) -> str:
    steps = steps_in(tape.draws)
    if draw.source == "serving":
        return next((step.name for step in steps if position_of(step.draw) >= position_of(draw)), OUTPUT_STEP)
    places = {each: place for place, each in enumerate(tape.draws)}
    return next((step.name for step in steps if places[step.draw] > places.get(draw, len(places))), OUTPUT_STEP)
