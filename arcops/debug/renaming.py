"""Giving what a server made up in B the names that it has in A, so that two runs do not differ merely in those.

They are the ids of tool calls, and the other ids and signatures in a reply that an agent hands back unread.
"""

import functools
import re
from collections import Counter

from arcops.debug.pairing import pair_up
from arcops.entropy.recorded import family
from arcops.tape.format import Draw
from arcops.tape.values import to_text
from arcops.wire.call_ids import server_names_in
from arcops.wire.recorded import head_of, reply_body

# An id is a field named for it, or any long word. A short one, such as "1", could be anything elsewhere.
_POSSIBLE_ID = re.compile(r'(?:(?<=[iI]d":")|(?<=ignature":")|(?<=ted_content":"))[^"\\]+|[\w-]{8,}')
_NAME_LENGTH_MIN = 8
_BETWEEN_MESSAGES = "},{"


class Renaming:
    def __init__(self, a: list[Draw], b: list[Draw]) -> None:
        self.pairs = pair_up(_call_ids(a), _call_ids(b), family).pairs
        self._names = {_id(y): to_text(_id(x))[1:-1] for x, y in self.pairs if _id(x) != _id(y)}
        self._call_ids = len(self._names)
        for x, y in pair_up(list(filter(_was_answered, a)), list(filter(_was_answered, b)), family).pairs:
            in_a, in_b = (list(server_names_in(reply_body(draw.outcome, http=draw.notes.http))) for draw in (x, y))
            others = zip(in_a, in_b, strict=True) if len(in_a) == len(in_b) else zip(in_a[:1], in_b[:1], strict=False)
            self._names = {
                theirs: to_text(ours)[1:-1]
                for ours, theirs in others
                if ours != theirs and len(theirs) >= _NAME_LENGTH_MIN
            } | self._names
        self._is_one_way = self._names.keys().isdisjoint(self._names.values())
        self._replies = _replies(a)
        self._renamed = functools.cache(self._rename)

    def __len__(self) -> int:
        """How many call ids it renames."""
        return self._call_ids

    def applied_to_either(self, text: str) -> str:
        """For a run that mixes the two. A name that both runs use, such as a counter's, would be taken for B's."""
        return self.applied(text) if self._is_one_way else text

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
    """A reply's ids come after it or, in a stream, before it. Either way no model call of its scope is between them."""
    counts: Counter[str] = Counter()
    found = {}
    for draw in draws:
        counts[draw.scope] += draw.source == "serving"
        found[draw] = draw.scope, counts[draw.scope]
    return found


def _was_answered(draw: Draw) -> bool:
    return (
        draw.source == "serving"
        and draw.outcome.ended == "done"
        and not (draw.notes.http and head_of(draw.outcome)["status"] >= 300)
    )


def _call_ids(draws: list[Draw]) -> list[Draw]:
    return [draw for draw in draws if draw.notes.call_id and isinstance(draw.outcome.value, str)]


def _id(draw: Draw) -> str:
    return str(draw.outcome.value)
