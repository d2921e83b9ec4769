"""Which earlier draws explain a changed field, judged from the two tapes alone.

A draw is traced to a field when a word that only A's value has is among the words that only A's field has, and the
same holds for B. That is evidence and no proof: a value can act without being printed. Blame settles it by rerunning.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from arcops.debug.fields import Field
from arcops.debug.readable import place_of
from arcops.debug.results import Cause
from arcops.tape.difference import ABSENT
from arcops.tape.format import Draw
from arcops.wire.shapes import as_text

CAUSES_MAX = 3
_WORD = re.compile(r"\d+\.\d+|\d+(?=T\d)|(?<=\d)T|[^\W_]+")
_CLOCK_FORMS = "%Y %y %m %d %H %I %M %S %f %S.%f %p %A %a %B %b %Y%m%d %H%M %H%M%S %Y%m%d%H%M%S"
_ID_PIECE_LENGTHS = range(4, 33)
_DIGITS_MAX = 7
_ORDERING_SOURCES = ("order", "arrival")


@dataclass(eq=False)
class Differing:
    """A pair of draws with different values. `position` is A's place on its tape."""

    a: Draw
    b: Draw
    position: int
    values: tuple[Any, Any]
    reorders: bool = False  # Its values could put things in another order.
    traced: bool = False
    suspected: bool = False

    def __post_init__(self) -> None:
        self.reorders |= self.a.source in _ORDERING_SOURCES or (self.a.source == "rng" and type(self.values[0]) is list)

    def as_cause(self, *, traced: bool) -> Cause:
        return Cause(*place_of(self.a), *self.values, traced)


class Tracer:
    def __init__(self, differing: list[Differing]) -> None:
        self._differing = sorted(differing, key=lambda each: -each.position)  # The nearest cause is the likeliest.
        self._sets = [each for each in self._differing if each.a.source == "order"]
        self._words_of_b: dict[Differing, set[str]] = {}
        self._by_word_of_a: dict[str, list[Differing]] = {}
        for each in self._differing:
            words_a, words_b = (set(_forms(each.a.source, value)) for value in each.values)
            self._words_of_b[each] = words_b - words_a
            for word in sorted(words_a - words_b):
                self._by_word_of_a.setdefault(word, []).append(each)

    def trace(self, changed: Field, position: int) -> list[Differing]:
        """The draws before `position` whose values show in `changed`."""
        texts = _text(changed.a), _text(changed.b)
        found = [] if changed.order_only else self._by_value(*texts, position)
        explained = _text([each.values[0] for each in found])
        found += [each for each in self._sets if each.position < position and _in_order(each, *texts, explained)]
        for each in found:
            each.traced = True
        return found

    def _by_value(self, text_a: str, text_b: str, position: int) -> list[Differing]:
        words_a, words_b = _WORD.findall(text_a), _WORD.findall(text_b)
        shared = set(words_a) & set(words_b)
        only_b = set(words_b) - shared
        seen: dict[Differing, set[str]] = {}
        for word in dict.fromkeys(word for word in words_a if word not in shared):
            for each in self._by_word_of_a.get(word, ()):
                if each.position < position and not self._words_of_b[each].isdisjoint(only_b):
                    seen.setdefault(each, set()).add(word)
        found: list[Differing] = []
        explained: set[str] = set()
        for each in sorted(seen, key=lambda each: (-len(seen[each]), -each.position)):
            if not seen[each] <= explained:
                found.append(each)
                explained |= seen[each]
        return found

    def suspects(self, changed: Field, position: int) -> list[Differing]:
        """For a field that nothing was traced to, once all have been tried: the nearest draws not accounted for."""
        earlier = [each for each in self._differing if each.position < position and not each.traced]
        if changed.order_only:
            fitting = [each for each in earlier if each.reorders]
        else:
            fitting = [each for each in earlier if each.a.source not in _ORDERING_SOURCES and not _is_call_id(each)]
        found = one_a_site(fitting or [each for each in earlier if each.reorders or not _is_call_id(each)])
        sites = {each.a.site for each in found}
        for each in earlier:
            each.suspected |= each.a.site in sites
        return found


def _is_call_id(each: Differing) -> bool:
    return each.a.notes.call_id


def one_a_site(found: list[Differing]) -> list[Differing]:
    return list({each.a.site: each for each in reversed(found)}.values())[::-1][:CAUSES_MAX]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return "\n".join(map(_text, value))
    return "" if value is ABSENT else as_text(value).replace("\\n", "\n")


def _in_order(each: Differing, text_a: str, text_b: str, explained: str) -> bool:
    """Whether a set's items stand in each text in the order that each run drew, or were picked by their places.

    One item that another cause has `explained`, such as the tool that a model chose from the set, was not picked.
    """
    if not all(isinstance(value, list) for value in each.values):
        return False
    orders = [
        [(found.start(), item) for item in map(_text, value) if (found := _find_word(item, text))]
        for value, text in zip(each.values, (text_a, text_b), strict=True)
    ]
    items_a, items_b = ([item for _, item in order] for order in orders)
    value_a, value_b = (list(map(_text, value)) for value in each.values)
    same_places = list(map(value_a.index, items_a)) == list(map(value_b.index, items_b))
    picked = same_places and not any(_find_word(item, explained) for item in items_a)
    return items_a != items_b and (len(items_a) > 1 or picked) and all(order == sorted(order) for order in orders)


def _find_word(word: str, text: str) -> re.Match[str] | None:
    return re.search(rf"(?<!\w){re.escape(word)}(?!\w)", text) if word in text else None


def _forms(source: str, value: Any) -> Iterator[str]:
    """The words that code is likely to make of a value."""
    if source in _ORDERING_SOURCES:
        return
    yield from _WORD.findall(_text(value))
    if source == "clock":
        yield from _clock_forms(value)
    elif source == "id" and isinstance(value, str):
        for bare in (value.replace("-", ""), value.replace("-", "").upper()):
            yield from (piece for length in _ID_PIECE_LENGTHS for piece in (bare[:length], bare[-length:]))
    if type(value) is float:
        yield from (f"{abs(value):.{digits}f}" for digits in range(_DIGITS_MAX))
        yield from (str(round(abs(value), digits)) for digits in range(1, _DIGITS_MAX))


def _clock_forms(value: Any) -> Iterator[str]:
    with contextlib.suppress(TypeError, ValueError, OverflowError, OSError):
        moment = datetime.fromisoformat(value) if isinstance(value, str) else datetime.fromtimestamp(value, UTC)
        seconds = moment.timestamp()
        yield from (str(seconds), str(int(seconds)), str(int(seconds * 1000)))
        for zoned in (moment, moment.astimezone()):
            words = zoned.strftime(_CLOCK_FORMS).split()
            yield from (*words, *(word.lstrip("0") for word in words), zoned.strftime("%S.%f")[:-3])
