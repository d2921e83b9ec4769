"""One run of the user's agent under a supplier, wherever the agent lives: here, in a worker, or in its own program.

An order and its report are JSON, since they cross processes. An order names its experiment from a fixed table.
"""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Protocol

from arcops.capture import stalls
from arcops.debug.forking import Forked
from arcops.debug.reruns import Mixed, Replayed
from arcops.entropy import lanes
from arcops.entropy.door import door_for
from arcops.entropy.lifecycle import call_agent, note_output, running
from arcops.entropy.session import Session
from arcops.errors import ArcopsError, ReplayMismatch
from arcops.runner.targets import Function
from arcops.tape.values import decode, redacted
from arcops.wire.shapes import Json


class Experiment(Protocol):
    session: Session

    def close(self, end: Json | None, /) -> None:
        """The run is over. `end` is None if it was stopped."""

    def report(self, error: BaseException | None, /) -> Json:
        """`error` is what ended the run, if anything did."""


_EXPERIMENTS: dict[str, type[Replayed | Mixed | Forked]] = {"replay": Replayed, "mix": Mixed, "fork": Forked}


@contextlib.contextmanager
def _conducted(order: Json, report: Json) -> Iterator[tuple[Session, Json]]:
    experiment: Experiment = _EXPERIMENTS[order["experiment"]](order)
    error = None
    try:
        with running(experiment.session, experiment.close) as end:
            yield experiment.session, end
    except (Exception, ReplayMismatch, SystemExit) as raised:
        error = raised
    if isinstance(experiment.session.failure, ArcopsError):
        raise experiment.session.failure
    report |= redacted(experiment.report(error))


def conduct(agent: Function, order: Json, args: tuple[Any, ...] = ()) -> Json:
    """Run `agent(door, *args)`, by default on the order's input."""
    report: Json = {}
    args = args or tuple(decode(order["input"]))
    with _conducted(order, report) as (session, end):
        if order.get("whole_process"):
            lanes.process_lane = session.root
        with stalls.interrupting(session):
            output = call_agent(session, agent, door_for(session), *args)
        note_output(end, output)
    return report


@contextlib.contextmanager
def in_program(order: Json) -> Iterator[Session]:
    """The set-up for a captured command. The report goes to the file that the order names."""
    report: Json = {}
    os.environ |= order["environment"]
    try:
        with _conducted(order, report) as (session, _):
            yield session
    except ArcopsError as error:
        report = {"refused": str(error)}
    Path(order["report"]).write_text(json.dumps(report), encoding="ascii")
