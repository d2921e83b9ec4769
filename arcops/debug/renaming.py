"""Giving B's tool-call ids the names that A's have, so that two runs do not differ merely in those."""

import functools
import re
from collections import Counter

from arcops.debug.pairing import pair_up
from arcops.entropy.replayer import family
from arcops.tape.format import Draw
from arcops.tape.values import to_text

# An id is a field named for it, or any long word. A short one, such as "1", could be anything elsewhere.
_POSSIBLE_ID = re.compile(r'(?<=id":")[^"\\]+|[\w-]{8,}')
_BETWEEN_MESSAGES = "},{"


class Renaming:
    def __init__(self, a: list[Draw], b: list[Draw]) -> None:
        self.pairs = pair_up(_call_ids(a), _call_ids(b), family).pairs
        self._names = {_id(y): to_text(_id(x))[1:-1] for x, y in self.pairs if _id(x) != _id(y)}
        self._replies = _replies(a)
        self._renamed = functools.cache(self._rename)

    def __len__(self) -> int:
        return len(self._names)

    def applied(self, text: str) -> str:
        """`text` is JSON. It is taken a message at a time, so that a growing history is searched once."""
        return _BETWEEN_MESSAGES.join(map(self._renamed, text.split(_BETWEEN_MESSAGES))) if self._names else text

    def _rename(self, piece: str) -> str:
        return _POSSIBLE_ID.sub(lambda found: self._names.get(found[0], found[0]), piece)

    def resorted(self) -> list[Draw]:
        """A's ids from the replies whose ids sort in another order than B's. Agents sort results by id."""
        replies: dict[tuple[str, int], list[tuple[Draw, Draw]]] = {}
        for pair in self.pairs:
            replies.setdefault(self._replies[pair[0]], []).append(pair)
        return [
            a
            for pairs in replies.values()
            if sorted(pairs, key=lambda pair: _id(pair[0])) != sorted(pairs, key=lambda pair: _id(pair[1]))
            for a, _ in pairs
        ]


def _replies(draws: list[Draw]) -> dict[Draw, tuple[str, int]]:
    """A reply's ids come after it or, in a stream, before it. Either way no model call of its lane is between them."""
    counts: Counter[str] = Counter()
    found = {}
    for draw in draws:
        counts[draw.scope] += draw.source == "serving"
        found[draw] = draw.scope, counts[draw.scope]
    return found


def _call_ids(draws: list[Draw]) -> list[Draw]:
    return [draw for draw in draws if draw.notes.get("call_id") and isinstance(draw.outcome.get("value"), str)]


def _id(draw: Draw) -> str:
    return str(draw.outcome["value"])
