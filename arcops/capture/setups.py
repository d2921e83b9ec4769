"""Recording and replaying captured code: what `arcops run`, `arcops replay` and the pytest marker share."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator
from typing import Any

from arcops.capture import hooks
from arcops.capture.notices import say
from arcops.entropy.lifecycle import new_header, running
from arcops.entropy.replayer import Replayer
from arcops.entropy.reuse import ReuseStore
from arcops.entropy.session import Session
from arcops.entropy.sources import Closure, Selection, unknown_name_message
from arcops.errors import RECORD_AGAIN, ReplayMismatch
from arcops.tape.difference import Difference
from arcops.tape.format import Draw, Tape
from arcops.tape.reader import read_tape
from arcops.tape.redaction import key_variables
from arcops.tape.writer import TapeWriter

_PLACEHOLDER_KEY = "sk-arcops-replay-000000000000"


@contextlib.contextmanager
def record(options: dict[str, Any]) -> Iterator[Session]:
    closure = Closure(Selection.of(options["close"]), options["seed"], guidelines=options.get("guidelines", ""))
    writer = TapeWriter(options["tape"], new_header(closure), overwrite=options["overwrite"])
    counts: Counter[str] = Counter()

    def sink(draw: Draw) -> None:
        counts[draw.source] += 1
        writer.append(draw)

    def close(end: dict[str, Any] | None) -> None:
        writer.close(None if end is None else end | {"keys": key_variables()})
        if session.failure is None:
            for name in closure.closed.unmatched(session.sites):
                say(f"--close: {unknown_name_message(name, session.sites)}")
            how = "Recorded" if end is not None else "Interrupted after recording"
            _summarise(f"{how} {_draws(counts)} on {options['tape']}.")

    reuse = None if options["reuse"] is None else ReuseStore(os.path.abspath(options["reuse"]), closure.closed)
    session = Session(closure, sink=sink, reuse=reuse)
    with running(session, close):
        yield session


@contextlib.contextmanager
def replay(options: dict[str, Any]) -> Iterator[Session]:
    tape = read_tape(options["tape"], partial=options["partial"])
    os.environ |= placeholder_keys(tape)
    session = Session(Closure.from_header(tape.header), supplier=_ProgramReplayer(tape, ignore=options["ignore"]))
    with running(session):
        yield session


def placeholder_keys(tape: Tape) -> dict[str, str]:
    """SDKs refuse to start without a key, so each that the recorded run had and this one lacks gets a stand-in."""
    names = (tape.end or {}).get("keys")
    names = key_variables(name for name in names if type(name) is str) if type(names) is list else []
    return {name: _PLACEHOLDER_KEY for name in names if name.isidentifier() and not os.environ.get(name)}


class _ProgramReplayer(Replayer):
    """Programs print what libraries timed, so output that differs is reported and does not fail the replay."""

    def finish(self, end: dict[str, Any]) -> None:
        super().finish({name: value for name, value in end.items() if name != "output"})
        recorded = self._tape.end or end
        if "error" in end and "error" not in recorded:
            _summarise(f"The program raised an exception, which it did not when {self._tape.path} was recorded.")
            return
        if recorded.get("exit", end["exit"]) != end["exit"]:
            raise ReplayMismatch(
                f"Every draw matched, but the program exited with {end['exit']}, and with {recorded['exit']} "
                f"when it was recorded. {RECORD_AGAIN}"
            )
        lines = [f"Replayed {_draws(Counter(draw.source for draw in self._tape.draws))} from {self._tape.path}."]
        lines += [f"--ignore {rule} let {_count(count, 'difference')} through." for rule, count in self.ignored.items()]
        if "exit" in recorded and recorded.get("output") != end["output"]:
            before, after = Difference("", recorded.get("output"), end["output"]).shown()
            lines += ["Every draw matched, but the output differs:", f"  recorded: {before}", f"  this run: {after}"]
        _summarise("\n".join(lines))


def _summarise(message: str) -> None:
    uncontrolled = hooks.uncontrolled()
    say(message if uncontrolled or "\n" in message else f"{message} Nothing was seen to escape.", uncontrolled)


def _draws(counts: Counter[str]) -> str:
    names = {"serving": "model"}
    kinds = ", ".join(f"{count} {names.get(source, source)}" for source, count in sorted(counts.items()))
    return _count(counts.total(), "draw") + (f" ({kinds})" if kinds else "")


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
