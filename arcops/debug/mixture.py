"""A run on A's draws with some taken from B. A call is answered only by a recorded answer to that very request.

Requests are compared with the server's own ids renamed. So a call id is needed only if the agent's code acts on it.
"""

import dataclasses
from typing import NoReturn

from arcops.debug.candidates import FINISHING_ORDER, Candidates, concurrent_calls
from arcops.debug.goal import Goal
from arcops.debug.readable import is_sleep
from arcops.entropy.answerers import Budget
from arcops.entropy.question import Question
from arcops.entropy.recorded import RecordedAnswerer, Unused
from arcops.entropy.sources import CALL_SOURCES
from arcops.errors import ReplayMismatch
from arcops.tape.format import DECISION, Draw, Key, Outcome, Tape, label

WRITES = ", which writes"
_PATIENCE_S = 0.5  # A mixture often leaves the recorded path, and then waits for a call that never comes.


class Halt(ReplayMismatch):
    """The rerun has shown all that it can."""


class Mixer(RecordedAnswerer):
    """With a `budget`, a request on neither tape goes live, and so does any prompt that only one run sent.

    That run's answer was chosen for ending as it did, so it is no fair sample of what its prompt leads to.
    """

    offline = True  # What goes live does so inside a call.

    def __init__(
        self, a: Tape, b: Tape, goal: Goal, taken: list[int], *, budget: int | None, allow_writes: bool
    ) -> None:
        self._goal, self._allow_writes = goal, allow_writes
        self._budget = None if budget is None else Budget(budget)
        self.draws: list[Draw] = []
        self.lone_answers: list[Draw] = []  # A model's, to prompts that only one run sent.
        self.live: list[Key] = []
        self.improvised: str | None = None
        self.halted_at: str | None = None
        self.out_of_calls = False
        candidates = Candidates(a, b)
        chosen = [candidates.all[at] for at in taken]
        from_b = {x for candidate in chosen for x, _ in candidate.pairs}
        pairs, only_a, only_b = candidates.pairing
        shared = [dataclasses.replace(x, outcome=y.outcome, notes=y.notes) if x in from_b else x for x, y in pairs]
        self._shared = set(shared)
        self._unused = Unused([*shared, *only_a, *only_b], candidates.renaming.applied_to_either)
        timed = concurrent_calls(b if any(each.place.site == FINISHING_ORDER for each in chosen) else a)
        super().__init__(timed, _PATIENCE_S)
        self._timed = {draw.key: draw for draw in timed}
        self._turns: dict[Draw, Draw] = {}

    def keep(self, draw: Draw) -> None:
        """A halt cancels the calls in flight, which is no fault of theirs."""
        if self.halted_at is None:
            self.draws.append(draw)

    def answer(self, question: Question) -> Draw | None:
        known = self._unused.take(question)
        is_lone = known is not None and bool(question.notes.wire) and known not in self._shared
        if known is not None and not (is_lone and self._budget is not None):
            self.lone_answers += [known] if is_lone else []
            if question.key in self._timed:
                self._turns[known] = self._timed[question.key]
            return known
        if question.source in CALL_SOURCES:
            if self._budget is None or self._goal.settled(self.draws) is not None:
                self._halt(question)
        elif is_sleep(question):
            return question.answered(Outcome())
        elif question.source != DECISION and self.improvised is None and self._goal.settled(self.draws) is None:
            self.improvised = label(question.key)
        return None

    def before_live(self, question: Question) -> None:
        if self._budget is None or (question.notes.writes and not self._allow_writes):
            self._halt(question)
        self.stop()
        if not question.within.inside:
            if not self._budget.spend():
                self.out_of_calls = True
                self._halt(question)
            self.live.append(question.key)

    def _halt(self, question: Question) -> NoReturn:
        self.halted_at = self.halted_at or label(question.key) + (WRITES if question.notes.writes else "")
        raise Halt(f"Blame stopped this rerun at {label(question.key)}.", site=question.site)

    def take_turn(self, draw: Draw) -> None:
        super().take_turn(self._turns.get(draw, draw))

    async def await_turn(self, draw: Draw) -> None:
        await super().await_turn(self._turns.get(draw, draw))
