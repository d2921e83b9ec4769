"""Stand-ins for the order of a set and of a directory listing."""

import asyncio
import contextlib
import itertools
import operator
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from types import FunctionType, MethodType
from typing import Any

from arcops.capture import gaps
from arcops.capture.place import Place, StandIn, described, stands_in
from arcops.entropy import scopes
from arcops.entropy.door import door_for
from arcops.errors import ArcopsError
from arcops.tape.redaction import redact
from arcops.tape.values import to_text

STAND_INS: dict[str, StandIn] = {}

_CHANCE_ITEMS_MAX = 1000
_DESCRIPTION_LENGTH_MAX = 200

_listed_at: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
_listings = itertools.count()


class OrderedSet(set[Any]):
    """A set that iterates and prints in a given order. As a view of `original`, it pops from that too."""

    def __init__(self, order: Iterable[Any], original: Any = None) -> None:
        self._order, self._original = dict.fromkeys(order), original
        super().__init__(self._order)

    def __iter__(self) -> Iterator[Any]:
        added = [item for item in super().__iter__() if item not in self._order]
        items = [item for item in self._order if item in self] + added
        if self._original is None or len(self._original) != len(items):
            return iter(items)
        # In step with the original, which raises if a loop changes its size.
        return map(operator.itemgetter(1), zip(self._original, items, strict=False))

    def pop(self) -> Any:
        if not self:
            return super().pop()
        self.remove(item := next(iter(self)))
        if self._original is not None:
            self._original.remove(item)
        return item

    def __repr__(self) -> str:
        text = "{" + ", ".join(map(repr, self)) + "}" if self else "set()"
        return f"frozenset({text})" if isinstance(self._original, frozenset) else text


def set_in_order(place: Place, items: Any) -> Any:
    keys: tuple[Callable[[Any], Any] | None, ...] = (start_key,) if is_work(next(iter(items))) else (None, _description)
    for key in keys:
        if key is None or len({to_text(key(item)) for item in items}) == len(items):
            with contextlib.suppress(ArcopsError):
                return OrderedSet(door_for(place.session).order(place.site, items, key=key), items)
    gaps.note_here("the order of a set", "since nothing tells its items apart")
    return items


def chance_set_in_order(place: Place, items: Any) -> Any:
    """Nothing says that this set's order matters, so a replay does not insist on its items, and no gap is listed."""
    if not 1 < len(items) <= _CHANCE_ITEMS_MAX or all(type(item) is int or is_work(item) for item in items):
        return items
    names = [item if type(item) is str else redact(_description(item))[:_DESCRIPTION_LENGTH_MAX] for item in items]
    return OrderedSet(_ranked(place, names, list(items)), items) if len(set(names)) == len(names) else items


def _description(item: Any) -> str:
    """An object that is not data is known by its name or class, and those of its attributes that are."""
    if isinstance(item, type | FunctionType | MethodType):
        return to_text([item.__qualname__, item.__module__])
    fields = getattr(item, "__dict__", {})
    return to_text([described(item), {str(name): described(value) for name, value in fields.items()}])


def is_work(item: Any) -> bool:
    return isinstance(item, asyncio.Future | futures.Future)


def start_key(work: Any) -> list[int]:
    """Tasks and pool jobs sort by when they were started. Other futures sort by the list that they first came in."""
    scope = scopes.scope_of(work)
    return [0, *scope.position] if scope is not None else [1, _listed_at.get(work, -1) if is_work(work) else -1]


def in_start_order(work: Iterable[Any]) -> list[Any]:
    if not isinstance(work, set | frozenset):
        listed = list(dict.fromkeys(work))
        for item in filter(is_work, listed):
            _listed_at.setdefault(item, next(_listings))
        return listed
    if sum(start_key(item) == [1, -1] for item in work) > 1:
        gaps.note_here("a set of futures", "since nothing tells them apart; pass a list")
    # arcops: ignore[set-order] -- ties are reported as a gap just above
    return sorted(work, key=start_key)


def _listing_in_order(place: Place, entries: list[Any]) -> list[Any]:
    names = [os.fsdecode(entry) for entry in entries]
    folder = os.path.dirname(os.path.commonprefix(names))  # noqa: RUF071
    return _ranked(place, [name[len(folder) :].lstrip(os.sep) for name in names], entries)


def _ranked(place: Place, names: list[str], entries: list[Any]) -> list[Any]:
    """The tape ranks names, so entries that have come or gone matter only if they reach a request."""
    names = [redact(name) for name in names]
    question = place.ask("order")
    order = sorted(names) if question.closed else names
    if question.closed:
        order = [order[at] for at in question.closed.order(place.site, order)]
    ranks = {name: rank for rank, name in enumerate(place.session.draw(question, lambda: order))}
    ranked = sorted(range(len(names)), key=lambda at: (ranks.get(names[at], len(ranks)), names[at]))
    return [entries[at] for at in ranked]


@stands_in(STAND_INS, "os.listdir glob.{glob,iglob} *.{iterdir,glob,rglob}")
def _listing(place: Place, *args: Any, **kwargs: Any) -> Any:
    found = place.original(*args, **kwargs)
    if not isinstance(found, list | Iterator):
        return found
    entries = list(found)
    if all(isinstance(entry, str | bytes | os.PathLike) for entry in entries):
        entries = _listing_in_order(place, entries)
    return entries if isinstance(found, list) else (entry for entry in entries)


@stands_in(STAND_INS, "os.scandir")
def _scandir(place: Place, *args: Any, **kwargs: Any) -> Any:
    with place.original(*args, **kwargs) as entries:
        return _Scan(_listing_in_order(place, list(entries)))


class _Scan(Iterator[Any], contextlib.AbstractContextManager[Any]):
    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __next__(self) -> Any:
        return next(self._entries)

    def close(self) -> None:
        self._entries = iter(())

    def __exit__(self, *_: object) -> None:
        self.close()


@stands_in(STAND_INS, "os.{walk,fwalk} pathlib.Path().walk")
def _walk(place: Place, *args: Any, **kwargs: Any) -> Iterator[Any]:
    if False in (kwargs.get("topdown"), kwargs.get("top_down"), *args):
        gaps.note_here("the order of folders in a bottom-up walk")
    for step in place.original(*args, **kwargs):
        for names in step[1:3]:
            names[:] = _listing_in_order(place, names)
        yield step
