"""`record` and `replay`, and their `with` forms."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from arcops.entropy.answerers import Answerer, Reuse
from arcops.entropy.door import Entropy, door_for
from arcops.entropy.lifecycle import call_agent, check_agent, new_header, note_output, recorded_input, running
from arcops.entropy.replayer import Replayer
from arcops.entropy.session import Session, ambient
from arcops.entropy.sources import CLOCK_START, RunSettings, Selection, unknown_name_message
from arcops.errors import ArcopsError, ReplayMismatch
from arcops.tape.format import DECISION, Draw, decisions_in
from arcops.tape.reader import read_tape
from arcops.tape.values import plain, to_text
from arcops.tape.writer import TapeWriter

_Path = str | os.PathLike[str]
_Names = str | Iterable[str]


@dataclass(frozen=True)
class Run:
    """`decisions` are (step, action) pairs. `ignored` counts the differences that each `ignore` rule let through."""

    output: Any
    decisions: tuple[tuple[str, Any], ...] = ()
    tape: Path | None = None
    ignored: dict[str, int] = field(default_factory=dict)


def record(
    agent: Callable[..., Any],
    /,
    *args: Any,
    tape: _Path | None = None,
    close: _Names = (),
    seed: int = 0,
    namespace: str = "",
    clock_start: datetime = CLOCK_START,
    provider: str = "",
    reuse: _Path | None = None,
    replay: _Names = (),
    replay_from: _Path | None = None,
    overwrite: bool = False,
) -> Run:
    """Run `agent(door, *args)`, sync or async, and write each draw to `tape` as it finishes.

    `close` and `replay` take layers, sources or sites; those in `replay` are answered from the tape `replay_from`.
    `reuse` is the folder where closed `reply` and `serving` keep first answers from one run to the next.
    """
    settings = RunSettings.from_arguments(close, seed, namespace, clock_start, provider)
    check_agent(agent)
    details = {"agent": getattr(agent, "__qualname__", type(agent).__qualname__), "input": recorded_input(args)}
    decisions: list[Draw] = []
    with _recorded(settings, tape, overwrite, reuse, replay, replay_from, details, decisions) as (session, end):
        output = call_agent(session, agent, door_for(session), *args)
        note_output(end, output)
    return Run(output, _as_pairs(decisions), None if tape is None else Path(tape))


@contextlib.contextmanager
def recording(
    tape: _Path | None = None,
    *,
    close: _Names = (),
    seed: int = 0,
    namespace: str = "",
    clock_start: datetime = CLOCK_START,
    provider: str = "",
    reuse: _Path | None = None,
    replay: _Names = (),
    replay_from: _Path | None = None,
    overwrite: bool = False,
) -> Iterator[Entropy]:
    """`record` for code that is not one function. It works inside async code too."""
    settings = RunSettings.from_arguments(close, seed, namespace, clock_start, provider)
    with _recorded(settings, tape, overwrite, reuse, replay, replay_from, {}, []) as (session, _):
        yield door_for(session)


def replay(agent: Callable[..., Any], /, *args: Any, tape: _Path, ignore: _Names = (), partial: bool = False) -> Run:
    """Run `agent(door, *args)` on the answers in `tape`, with no live call, or raise ReplayMismatch.

    `ignore` lists paths inside requests that may differ, such as "messages[*].id". `partial` accepts the tape of
    a killed run, and replays as far as it goes.
    """
    check_agent(agent)
    recorded = read_tape(tape, partial=partial)
    replayer = Replayer(recorded, ignore=ignore)
    session = Session(RunSettings.from_header(recorded.header), [replayer])
    with running(session) as end:
        output = call_agent(session, agent, door_for(session), *args)
        note_output(end, output)
    return Run(output, _as_pairs(recorded.draws), Path(tape), replayer.ignored)


@contextlib.contextmanager
def replaying(tape: _Path, *, ignore: _Names = (), partial: bool = False) -> Iterator[Entropy]:
    """`replay` for code that is not one function."""
    recorded = read_tape(tape, partial=partial)
    session = Session(RunSettings.from_header(recorded.header), [Replayer(recorded, ignore=ignore)])
    with running(session):
        yield door_for(session)


@contextlib.contextmanager
def _recorded(
    settings: RunSettings,
    tape: _Path | None,
    overwrite: bool,
    reuse: _Path | None,
    replay: _Names,
    replay_from: _Path | None,
    details: dict[str, Any],
    decisions: list[Draw],
) -> Iterator[tuple[Session, dict[str, Any]]]:
    outer = ambient()
    if outer and any(isinstance(each, Replayer) and each.is_replaying_all for each in outer.answerers):
        message = "A recording cannot start inside a replay, which never goes live. Make it through door.call."
        outer.fail(ReplayMismatch(message))
    replayed = Selection.of(replay)
    if bool(replayed) != (replay_from is not None):
        raise ArcopsError("replay= names what to replay and replay_from= names the tape. Give both or neither.")
    answerers: list[Answerer] = [] if replay_from is None else [_partial_replayer(replay_from, replayed)]
    answerers += [] if reuse is None else [Reuse(reuse, settings.closed)]
    writer = None if tape is None else TapeWriter(tape, new_header(settings, **details), overwrite=overwrite)

    def sink(draw: Draw) -> None:
        if draw.source == DECISION:
            decisions.append(draw)
        if writer is not None:
            writer.append(draw)

    input_text, refusals = to_text(details.get("input", [])), None if reuse is None else os.fspath(reuse)
    session = Session(settings, answerers, sink=sink, input_text=input_text, refusals=refusals)
    with running(session, None if writer is None else writer.close) as end:
        yield session, end
    for name in settings.closed.unmatched(session.sites):
        # A dotted name may well be a site on a branch that this run did not take.
        if "." not in name:
            raise ArcopsError(unknown_name_message(name, session.sites))
        warnings.warn(unknown_name_message(name, session.sites), stacklevel=4)


def _partial_replayer(path: _Path, replayed: Selection) -> Replayer:
    tape = read_tape(path)
    sites = [draw.site for draw in tape.draws]
    for name in replayed.unmatched(sites):
        raise ArcopsError(f"Cannot replay from {path}: {unknown_name_message(name, sites)}")
    return Replayer(tape, only=replayed)


def _as_pairs(draws: list[Draw]) -> tuple[tuple[str, Any], ...]:
    return tuple((draw.site, plain(draw.outcome.value)) for draw in decisions_in(draws))
