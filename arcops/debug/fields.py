"""The fields, and the lines of text, in which two values differ. What only moved is told from what changed."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from arcops.debug.readable import canonical
from arcops.tape.delta import common_prefix
from arcops.tape.difference import ABSENT, Difference, key_path
from arcops.tape.values import to_text
from arcops.wire.shapes import mapping

_SEPARATOR = re.compile(r"[,;|]")
_WORD_BREAK = re.compile(r"[^\w-]")
_NAME_KEYS = ("name", "content", "text", "output")
_EMBEDDED_BRACKETS_MAX = 100  # Bounds the nesting, which a tape's own limit does not see inside a string.
_REACH, _WORDS_MAX = 200, 8
_Positions = list[tuple[int | None, int | None]]


@dataclass(frozen=True)
class Field:
    """With `order_only`, `a` and `b` hold the same things in another order."""

    path: str
    a: Any
    b: Any
    order_only: bool = False
    line: int | None = None

    def shown(self) -> tuple[str, str]:
        return Difference(self.path, self.a, self.b).shown()


def changed_fields(a: Any, b: Any, path: str = "") -> Iterator[Field]:
    """Both are plain JSON. In document order, except that what moved comes before what changed."""
    if type(a) is dict and type(b) is dict:
        keys_a, keys_b = [key for key in a if key in b], [key for key in b if key in a]
        if keys_a != keys_b:
            yield Field(path, keys_a, keys_b, order_only=True)
        for key in a | b:
            yield from changed_fields(a.get(key, ABSENT), b.get(key, ABSENT), key_path(path, key))
    elif type(a) is list and type(b) is list:
        moved, pairs = _match(a, b)
        if moved:
            yield Field(path, *_named(*moved), order_only=True)
        for at_a, at_b in pairs:
            yield from changed_fields(_item(a, at_a), _item(b, at_b), f"{path}[{at_b if at_a is None else at_a}]")
    elif type(a) is str and type(b) is str and a != b:
        yield from _changed_text(a, b, path)
    elif type(a) is not type(b) or a != b:
        yield Field(path, a, b)


def _changed_text(a: str, b: str, path: str) -> Iterator[Field]:
    if (inner := _embedded_json(a, b)) and (fields := list(changed_fields(*inner, path))):
        yield from fields
        return
    lines_a, lines_b = a.split("\n"), b.split("\n")
    several = len(lines_a) > 1 or len(lines_b) > 1
    moved, pairs = _match(lines_a, lines_b)
    if moved:
        yield Field(path, *moved, order_only=True, line=lines_a.index(moved[0][0]) + 1)
    for at_a, at_b in pairs:
        line_a, line_b = _item(lines_a, at_a), _item(lines_b, at_b)
        reordered = at_a is not None and at_b is not None and _reordered(line_a, line_b)
        yield Field(path, line_a, line_b, reordered, ((at_b or 0) if at_a is None else at_a) + 1 if several else None)


def _embedded_json(a: str, b: str) -> tuple[Any, Any] | None:
    """Tool arguments and results are JSON inside a string."""
    if not (a.startswith(("{", "[")) and b.startswith(a[0])) or max(map(_brackets, (a, b))) > _EMBEDDED_BRACKETS_MAX:
        return None
    try:
        return json.loads(a), json.loads(b)
    except ValueError:
        return None


def _brackets(text: str) -> int:
    return text.count("[") + text.count("{")


def _item(items: list[Any], at: int | None) -> Any:
    return ABSENT if at is None else items[at]


def _match(a: list[Any], b: list[Any]) -> tuple[tuple[list[Any], list[Any]] | None, _Positions]:
    """The items that moved, in each order, and the positions of the pairs that differ otherwise."""
    texts_a, texts_b = list(map(to_text, a)), list(map(to_text, b))
    settled = {at for at, (x, y) in enumerate(zip(texts_a, texts_b, strict=False)) if x == y}
    if len(a) != len(b):
        settled = set(range(next(at for at in range(len(a) + 1) if at not in settled)))
    keys_a = {at: canonical(item) for at, item in enumerate(a) if at not in settled}
    keys_b = {at: canonical(item) for at, item in enumerate(b) if at not in settled}
    waiting: dict[str, deque[int]] = {}
    for at, key in keys_b.items():
        waiting.setdefault(key, deque()).append(at)
    counts_a, counts_b = Counter(keys_a.values()), Counter(keys_b.values())
    partners = {at: waiting[key].popleft() for at, key in keys_a.items() if waiting.get(key)}
    # An item that one side has more of, such as a blank line, says nothing about order.
    balanced = [at for at in partners if counts_a[keys_a[at]] == counts_b[keys_a[at]]]
    turns = zip(balanced, sorted(balanced, key=partners.__getitem__), strict=True)
    swapped = [(a[at], a[other]) for at, other in turns if at != other]
    taken = set(partners.values())
    pairs: _Positions = [(at, other) for at, other in partners.items() if texts_a[at] != texts_b[other]]
    pairs += zip_longest((at for at in keys_a if at not in partners), (at for at in keys_b if at not in taken))
    return ([x for x, _ in swapped], [y for _, y in swapped]) if swapped else None, pairs


def _named(a: list[Any], b: list[Any]) -> tuple[list[Any], list[Any]]:
    """Tools by their names and messages by their text, where that is enough to show the order."""
    names_a, names_b = list(map(_name, a)), list(map(_name, b))
    return (names_a, names_b) if names_a != names_b else (a, b)


def _name(item: Any) -> Any:
    holder = mapping(mapping(item).get("function")) or mapping(item)
    return next((holder[key] for key in _NAME_KEYS if holder.get(key)), item)


def _reordered(a: str, b: str) -> bool:
    """Whether a list inside a line changed its order. The same words in any order are not enough: "5 to 7"."""
    if len(a) != len(b):
        return False
    start, end = common_prefix(a, 0, b, 0), len(a) - common_prefix(a[::-1], 0, b[::-1], 0)
    # The list's first and last items may share some words with their replacements, so widen the stretch by words.
    starts = [found.end() for found in _WORD_BREAK.finditer(a, max(0, start - _REACH), start)][-_WORDS_MAX:]
    ends = [found.start() for found in _WORD_BREAK.finditer(a, end, end + _REACH)][:_WORDS_MAX]
    return sorted(a[start:end]) == sorted(b[start:end]) and any(
        _items(a[left:right]) == _items(b[left:right]) for left in (0, *starts) for right in (*ends, len(a))
    )


def _items(text: str) -> list[str]:
    return sorted(item.strip() for item in _SEPARATOR.split(text))
