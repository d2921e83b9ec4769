"""A run on A's draws with some taken from B. A call is answered only by a recorded answer to that very request."""

import threading
from collections import deque
from dataclasses import dataclass
from typing import Any, NoReturn

from arcops.debug.candidates import FINISHING_ORDER, Candidates, concurrent_calls
from arcops.debug.goal import Goal
from arcops.debug.pairing import Identity, identity, same_request
from arcops.debug.readable import is_sleep
from arcops.entropy.question import Question, Supplier
from arcops.entropy.sources import CALL_SOURCES
from arcops.entropy.turnstile import Turnstile
from arcops.errors import ReplayMismatch
from arcops.tape.format import DECISION, Draw, Key, Tape, label

WRITES = ", which writes"
_PATIENCE_S = 0.5  # A mixture often leaves the recorded path, and then waits for a call that never comes.


class Halt(ReplayMismatch):
    """The rerun has shown all that it can."""


@dataclass(eq=False)
class _Slot:
    """One asking of one question. `shared` says that both runs asked it."""

    answer: Draw
    shared: bool
    used: bool = False


class Mixer(Supplier):
    """With a `budget`, a request on neither tape goes live, and so does any prompt that only one run sent.

    That run's answer was chosen for ending as it did, so it is no fair sample of what its prompt leads to.
    """

    offline = True  # What goes live does so inside a call.

    def __init__(
        self, a: Tape, b: Tape, goal: Goal, taken: list[int], *, budget: int | None, allow_writes: bool
    ) -> None:
        self._goal, self._budget, self._allow_writes = goal, budget, allow_writes
        self.draws: list[Draw] = []
        self.lone_answers: list[Draw] = []  # A model's, to prompts that only one run sent.
        self.live: list[Key] = []
        self.improvised: str | None = None
        self.halted_at: str | None = None
        self.starved = False

        candidates = Candidates(a, b)
        chosen = [candidates.all[at] for at in taken]
        self._in_lane: dict[tuple[Identity, str], deque[_Slot]] = {}
        self._anywhere: dict[Identity, deque[_Slot]] = {}
        self._by_key: dict[Key, list[Draw]] = {}
        for draw in (*a.draws, *b.draws):
            self._by_key.setdefault(draw.key, []).append(draw)
        self._lay_out(candidates, {x for candidate in chosen for x, _ in candidate.pairs})
        timed = concurrent_calls(b if any(each.place.site == FINISHING_ORDER for each in chosen) else a)
        self._turnstile = Turnstile(timed, _PATIENCE_S)
        self._timed = {draw.key: draw for draw in timed}
        self._turns: dict[Draw, Draw] = {}
        self._lock = threading.Lock()

    def _lay_out(self, candidates: Candidates, replaced: set[Draw]) -> None:
        pairs, only_a, only_b = candidates.pairing
        slots = {draw: _Slot(draw, shared=False) for draw in (*only_a, *only_b)}
        for a, b in pairs:
            slots[a] = _Slot(b if a in replaced else a, shared=True)
            if b.scope != a.scope:
                slots[b] = slots[a]
        for draw in sorted(slots, key=lambda draw: draw.n):
            self._in_lane.setdefault((candidates.identities[draw], draw.scope), deque()).append(slots[draw])
            self._anywhere.setdefault(candidates.identities[draw], deque()).append(slots[draw])

    def keep(self, draw: Draw) -> None:
        """A halt cancels the calls in flight, which is no fault of theirs."""
        if self.halted_at is None:
            self.draws.append(draw)

    def supply(self, question: Question) -> Draw | None:
        slot = self._claim(question)
        resampled = self._budget is not None and question.source == "serving"
        if slot is not None and (slot.shared or not resampled):
            if slot.answer.source == "serving" and not slot.shared:
                self.lone_answers.append(slot.answer)
            if question.key in self._timed:
                self._turns[slot.answer] = self._timed[question.key]
            return slot.answer
        if question.source in CALL_SOURCES:
            if self._budget is None or self._goal.settled(self.draws) is not None:
                self._halt(question)
        elif is_sleep(question):
            return question.answered({"value": None})
        elif question.source != DECISION and self.improvised is None and self._goal.settled(self.draws) is None:
            self.improvised = label(question.key)
        return None

    def _claim(self, question: Question) -> _Slot | None:
        asked = identity(question)
        if asked not in self._anywhere:
            alike = (draw for draw in self._by_key.get(question.key, ()) if same_request(draw, question))
            asked = next(map(identity, alike), asked)
        own = self._in_lane.get((asked, question.scope))
        # Reads of a clock are all the same question, and a lane that made one too many must not take another's.
        shared = self._anywhere.get(asked) if own is None or question.source in CALL_SOURCES else None
        with self._lock:
            for waiting in (own, shared):
                while waiting:
                    if not (slot := waiting.popleft()).used:
                        slot.used = True
                        return slot
        return None

    def before_live(self, question: Question) -> None:
        if self._budget is None or (question.notes.get("writes") and not self._allow_writes):
            self._halt(question)
        self._turnstile.open()
        if not question.lane.inside:
            with self._lock:
                self.starved |= len(self.live) >= self._budget
                self.live += [] if self.starved else [question.key]
            if self.starved:
                self._halt(question)

    def _halt(self, question: Question) -> NoReturn:
        self.halted_at = self.halted_at or label(question.key) + (WRITES if question.notes.get("writes") else "")
        raise Halt(f"Blame stopped this rerun at {label(question.key)}.", site=question.site)

    def take_turn(self, draw: Draw) -> None:
        if draw in self._turns:
            self._turnstile.take_turn(self._turns[draw])

    async def await_turn(self, draw: Draw) -> None:
        if draw in self._turns:
            await self._turnstile.await_turn(self._turns[draw])

    def stop(self) -> None:
        self._turnstile.open()

    def finish(self, end: dict[str, Any]) -> None:
        self._turnstile.open()
