"""What blame has to bring about: B's decisions or, where the two runs decided alike, B's ending."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from arcops.debug.pairing import align_steps, decision_pair, step_text, told_apart
from arcops.debug.readable import ending_of, first_flip, listed, value_of
from arcops.debug.results import DecisionPair
from arcops.errors import ArcopsError
from arcops.tape.format import DECISION, Draw, Tape, position_of
from arcops.traces.equality import ValueKey, key_of, seen
from arcops.traces.trace import Step, trace_of
from arcops.wire.recorded import model_calls_in, model_reply
from arcops.wire.shapes import Json

_Keyed = tuple[Any, ValueKey]  # A value as plain JSON, and its key.


class Goal:
    """With `step`, only the decisions up to that one count. `flip` is None when the runs ended alike.

    Where there is no output, or it is not to be trusted as `printed`, the model's last answer stands in for it.
    """

    def __init__(self, a: Tape, b: Tape, step: str | None, decision: str | None, *, printed: bool) -> None:
        self._header, self._decision = b.header, decision
        self._explicit = decision is None and any(draw.source == DECISION for draw in (*a.draws, *b.draws))
        steps_a, steps_b = self._steps(a.draws, a.end), self._steps(b.draws, b.end)
        aligned = align_steps(steps_a, steps_b)
        self.decisions = tuple(decision_pair(*pair) for pair in aligned)
        self._cut = None if step is None else _cut_at(step, self.decisions)
        self._wanted = list(map(step_text, steps_b))[: self._cut]
        self._enough = min(len(self._wanted), max((count for _, count in _changes(self.decisions)), default=0))
        self._serial = _one_scope(steps_b)
        # If A made all of B's decisions and then more, a run is not B's until it has ended.
        self._must_end = list(map(step_text, steps_a))[: len(self._wanted)] == self._wanted
        self._ending: Any = None
        self.flip = first_flip(pair for pair in self.decisions if step in (None, pair.step))
        self.flip_position_in_a, self.flip_position = len(a.draws), len(b.draws)
        self.of_decisions = self.flip is not None
        if self.flip is not None:
            flipped = aligned[next(at for at, pair in enumerate(self.decisions) if pair is self.flip)]
            self.flip_position_in_a, self.flip_position = (
                tape.draws.index(each.draw) if each and each.draw else len(tape.draws)
                for tape, each in zip((a, b), flipped, strict=True)
            )
            return
        outputs = [ending_of(tape.end).output for tape in (a, b)]
        has_output = any(output not in (None, "") for output in outputs) or outputs[0] != outputs[1]
        endings = {"output": _output, "printed": _printed} if printed and has_output else _WITHOUT_OUTPUT
        endings = endings | {"writes": _writes}
        for name, read in endings.items():
            (in_a, key_a), (in_b, key_b) = read(a), read(b)
            if seen(key_a) != seen(key_b):
                self.flip = DecisionPair(name, "changed", *told_apart((in_a, in_b), (key_a, key_b)))
                self._ending = read, seen(key_b)
                break

    def _steps(self, draws: list[Draw], end: Json | None = None) -> Sequence[Step]:
        """A run that has not reached its first `decide` has made no decision, whatever its model proposed."""
        draws = [draw for draw in draws if draw.source == DECISION or draw.notes.call_id] if self._explicit else draws
        return trace_of(Tape(self._header, draws, end), self._decision).steps

    def reached(self, draws: list[Draw], end: dict[str, Any]) -> bool:
        """For a run that ended."""
        if self.of_decisions:
            return list(map(step_text, self._steps(draws, end)))[: self._cut] == self._wanted
        read, wanted = self._ending
        return bool(seen(read(Tape(self._header, draws, end))[1]) == wanted)

    def settled(self, draws: list[Draw]) -> bool | None:
        """For a run that is part way: None while it could still go either way.

        One that is past the last decision in which A and B differ has shown what was asked.
        """
        if not self.of_decisions:
            return None
        steps = self._steps(draws)
        made = list(map(step_text, steps))[: self._cut]
        if made == self._wanted[: len(made)]:
            return True if len(made) >= self._enough and not self._must_end else None
        if self._serial and _one_scope(steps):
            return False
        # Concurrent scopes decide in any order, so only a decision that B never made is telling.
        return False if self._cut is None and Counter(made) - Counter(self._wanted) else None

    def is_short(self, draws: list[Draw]) -> bool:
        return self.of_decisions and len(self._steps(draws)) < len(self._wanted)


def _one_scope(steps: Sequence[Step]) -> bool:
    return len({tuple(position_of(step.draw)[:-1]) for step in steps if step.draw}) <= 1


def _changes(decisions: tuple[DecisionPair, ...]) -> Iterator[tuple[str, int]]:
    """Each step that changed, and how many of B's decisions it takes to see that it did."""
    count = 0
    for pair in decisions:
        if pair.differs:
            yield pair.step, count + 1
        count += pair.change != "only_a"


def _cut_at(step: str, decisions: tuple[DecisionPair, ...]) -> int:
    for name, count in _changes(decisions):
        if name == step:
            return count
    changed = listed(f"'{name}'" for name, _ in _changes(decisions))
    remedy = f"They differ at {changed}." if changed else "No decision does, so leave the step out."
    raise ArcopsError(f"The two runs do not differ at a step named '{step}'. {remedy}")


def _output(tape: Tape) -> _Keyed:
    ending = ending_of(tape.end)
    return _printed(tape) if ending.error is None else _keyed({"error": ending.error})


def _printed(tape: Tape) -> _Keyed:
    """Of two programs that ended with the same error or status."""
    return ending_of(tape.end).output, trace_of(tape).output or ""


def _writes(tape: Tape) -> _Keyed:
    made = [step for step in trace_of(tape).implied or () if step.draw]
    return [step.action for step in made], key_of([step_text(step) for step in made])


def _error(tape: Tape) -> _Keyed:
    return _keyed(ending_of(tape.end).error)


def _last_answer(tape: Tape) -> _Keyed:
    answered = (draw for draw in reversed(model_calls_in(tape.draws)) if model_reply(draw).error is None)
    return _keyed(next(map(value_of, answered), None))


def _keyed(value: Any) -> _Keyed:
    return value, key_of(value)


_WITHOUT_OUTPUT = {"error": _error, "last answer": _last_answer}
