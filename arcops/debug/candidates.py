"""The draws that blame can take from B: the same question in both runs, with different answers."""

from dataclasses import dataclass
from typing import Any

from arcops.debug.changes import Comparison
from arcops.debug.pairing import by_fan_out, pair_up
from arcops.debug.readable import value_of
from arcops.debug.renaming import Renaming
from arcops.debug.results import BlamedDraw, Place
from arcops.debug.tracing import Tracer
from arcops.entropy.recorded import identity
from arcops.entropy.scopes import AUTOMATIC
from arcops.tape.format import Draw, Tape
from arcops.tape.values import to_text

HASH_SEED = "PYTHONHASHSEED"
FINISHING_ORDER = "(finishing order of calls)"


@dataclass(frozen=True, eq=False)
class Candidate:
    """One draw, or the arrivals of one fan-out, which are an order and cannot be taken singly."""

    place: Place
    pairs: tuple[tuple[Draw, Draw], ...]

    def blamed(self, a: Tape, b: Tape, *, needed: bool) -> BlamedDraw:
        place = self.place
        values = self._value(a, 0), self._value(b, 1)
        return BlamedDraw(place.site, place.source, place.scope, place.n, place.at, *values, needed)

    def _value(self, tape: Tape, side: int) -> Any:
        if self.place.site == HASH_SEED:
            return tape.header.get("hash_seed")
        if self.place.site == FINISHING_ORDER:
            return [f"{draw.site} in {draw.scope}" for draw in concurrent_calls(tape)]
        values = [value_of(pair[side]) for pair in self.pairs]
        return values if len(values) > 1 else values[0]


class Candidates:
    """The same in every process that reads the two tapes, so that a set of them travels as positions in `all`.

    `drawn` come first. The others are no draws, and show only in code that goes round the door.
    """

    def __init__(self, a: Tape, b: Tape) -> None:
        self.renaming = Renaming(a.draws, b.draws)
        self.pairing = pair_up(
            a.draws, b.draws, lambda draw: identity(draw, self.renaming.applied_to_either(draw.request_text))
        )
        turns = {draw: turn for turn, draw in enumerate(a.draws)}
        groups = by_fan_out(sorted(self.pairing.pairs, key=lambda pair: turns[pair[0]]))
        self.drawn = [_candidate(group) for group in groups if any(map(_differ, group))]
        self.undrawn = []
        if [draw.key for draw in concurrent_calls(a)] != [draw.key for draw in concurrent_calls(b)]:
            self.undrawn.append(Candidate(Place(FINISHING_ORDER, "arrival", "", 0, ""), ()))
        if a.header.get("hash_seed") != b.header.get("hash_seed"):
            self.undrawn.append(Candidate(Place(HASH_SEED, "order", "", 0, ""), ()))
        self.all = self.drawn + self.undrawn

    def tangles(self, a: Tape, b: Tape) -> list[frozenset[int]]:
        """The candidates whose values can be seen together in one request."""
        comparison = Comparison(a, b)
        tracer = Tracer(comparison.differing)
        positions = {draw: at for at, candidate in enumerate(self.drawn) for draw, _ in candidate.pairs}
        requests = (each for each in comparison.findings if each.kind == "request")
        seen = ([cause.a for field in each.fields for cause in tracer.trace(field, each.position)] for each in requests)
        found = (frozenset(positions[draw] for draw in draws if draw in positions) for draws in seen)
        return [tangle for tangle in found if len(tangle) > 1]


def concurrent_calls(tape: Tape) -> list[Draw]:
    return [draw for draw in tape.draws if draw.notes.seconds is not None and AUTOMATIC in draw.scope]


def _differ(pair: tuple[Draw, Draw]) -> bool:
    return to_text(pair[0].outcome) != to_text(pair[1].outcome)


def _candidate(group: list[tuple[Draw, Draw]]) -> Candidate:
    a, b = group[0]
    # One run closed sampling and the other did not, so the endpoint did not see the same request.
    source = "sampling" if a.notes.sent != b.notes.sent else a.source
    return Candidate(Place(a.site, source, a.scope, a.n, a.at), tuple(group))
