"""One recorded run, inside a worker, kept in memory: most runs are summarised and never become a file."""

import os
import re
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from arcops.entropy import lanes
from arcops.entropy.door import door_for
from arcops.entropy.lifecycle import call_agent, new_header, note_output, recorded_input, running
from arcops.entropy.question import Question, Supplier, short_path
from arcops.entropy.reuse import ReuseStore
from arcops.entropy.session import Session
from arcops.entropy.sources import Closure, Selection
from arcops.errors import ArcopsError
from arcops.guidelines.store import guidelines_in
from arcops.models.faults import ModelError
from arcops.runner.serve import is_library
from arcops.runner.targets import Function, Target
from arcops.tape.format import Draw, Tape
from arcops.tape.values import encode, redacted, to_text
from arcops.wire.recorded import model_reply

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_ERROR_LENGTH_MAX = 400


class OutOfCalls(BaseException):
    """The budget of model calls is spent. Not an Exception, so that no retry loop takes it for a passing fault."""


class Limits(Supplier):
    """Answers stubbed calls, and counts live model calls against a budget that every process shares.

    `stubs` maps a site, or a pattern of sites, to its answer. The budget is the length that `counter` may grow to.
    """

    def __init__(self, *, stub_writes: bool, stubs: Mapping[str, Any], counter: str, calls_max: int | None) -> None:
        self._stub_writes, self._counter, self._calls_max = stub_writes, counter, calls_max
        self._stubs = [(Selection(sites=(name,)), value) for name, value in stubs.items()]
        self.model_calls = 0

    def supply(self, question: Question) -> Draw | None:
        if question.source != "reply":
            return None
        answers = [value for sites, value in self._stubs if sites.has("reply", question.site)]
        if not answers and not (self._stub_writes and question.notes.get("writes")):
            return None
        return question.answered({"value": encode(answers[0] if answers else None)}, stubbed=True)

    def before_live(self, question: Question) -> None:
        if question.source == "serving":
            if self._calls_max is not None and _count_one(self._counter) > self._calls_max:
                raise OutOfCalls
            self.model_calls += 1
        elif self._stub_writes and question.notes.get("writes"):
            raise ArcopsError(
                f"The write at '{question.site}' is made inside another call, where it cannot be stubbed. "
                "Mark the outer call as writing, or stub that one by name."
            )


def _count_one(counter: str) -> int:
    with open(counter, "ab", buffering=0) as file:
        file.write(b".")  # Appending is atomic, so each caller sees a different length.
        return file.tell()


@dataclass(frozen=True)
class Observed:
    """`output` is what the agent `returned`, encoded. `error` is set if it crashed."""

    tape: Tape
    returned: Any = None
    output: Any = None
    error: str | None = None

    @property
    def outage(self) -> bool:
        """Whether it crashed after a model call failed, which says nothing about the agent."""
        calls = [draw for draw in self.tape.draws if draw.source == "serving"]
        return self.error is not None and bool(calls) and model_reply(calls[-1]).error is not None


def observe(
    target: Target,
    agent: Function,
    task: Any,
    closure: Closure,
    *,
    limits: Supplier | None = None,
    reuse: ReuseStore | None = None,
    alone: bool = True,
) -> Observed:
    """A run that is `alone` has the process to itself. Misuse of the door is raised, since it would spoil every run."""
    draws: list[Draw] = []
    given = recorded_input((task,))
    details = {"agent": os.path.basename(target.spec), "input": given}
    header = new_header(closure, **details, capture=target.capture, include=list(target.include))
    session = Session(closure, sink=draws.append, supplier=limits, reuse=reuse, input_text=to_text(given))
    if closure.guidelines:
        session.amend = guidelines_in(closure.guidelines).inject_request
    if alone:
        lanes.process_lane = session.root
    end: dict[str, Any] = {}
    try:
        with running(session) as end:
            output = call_agent(session, agent, door_for(session), task)
            note_output(end, output)
    except BaseException as error:
        is_misuse = isinstance(error, ArcopsError) and not isinstance(error, ModelError)
        if is_misuse or isinstance(error, OutOfCalls) or (isinstance(error, KeyboardInterrupt) and not alone):
            raise
        return Observed(Tape(header, draws, end), error=_cleaned(_describe(error))[:_ERROR_LENGTH_MAX])
    return Observed(Tape(header, draws, end), output, end["output"] if "output" in end else _cleaned(str(output)))


def _describe(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_library(frame.filename) and not frame.filename.startswith("<")]
    place = f" ({short_path(own[-1].filename)}:{own[-1].lineno})" if own else ""
    return f"{type(error).__name__}{place}: {error}".removesuffix(": ")


def _cleaned(text: str) -> str:
    return _ADDRESS.sub("", redacted(text))
