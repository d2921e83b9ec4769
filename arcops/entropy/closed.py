"""Closed values. Each is a hash of where it is drawn, so an extra draw shifts nothing else. They never change."""

import contextlib
import hashlib
import random
import uuid
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from arcops.entropy.scopes import Scope
from arcops.entropy.sources import RunSettings
from arcops.errors import ArcopsError
from arcops.tape.format import Key
from arcops.tape.values import Unencodable, encode, to_text

_CLOCK_TICK = timedelta(milliseconds=1)
_PINNED_CLOCK_SPREAD_S = 365 * 24 * 3600
_STEADY_READS = 8
_DOUBLINGS_MAX = 10


class ClosedValues:
    def __init__(self, settings: RunSettings) -> None:
        self.settings = settings
        offset_s = int.from_bytes(self._digest("clock")) % _PINNED_CLOCK_SPREAD_S if settings.pin else 0
        self.clock_start = settings.clock_start.astimezone(UTC) + timedelta(seconds=offset_s)
        self.sampling_seed = (settings.seed + settings.pin) % 2**31  # Servers read a negative seed as "choose one".

    def _digest(self, *parts: object) -> bytes:
        return hashlib.sha256(to_text([self.settings.seed, self.settings.pin, *parts]).encode()).digest()

    def now(self, scope: Scope, polled_site: str = "") -> datetime:
        """The clock moves a millisecond at each read.

        Captured code may wait where capture cannot see. So a `polled_site` that is read over and over speeds up.
        """
        moment, doublings = self.clock_start + scope.elapsed, 0
        if polled_site:
            reads = scope.reads_since_sleep[polled_site] = scope.reads_since_sleep.get(polled_site, 0) + 1
            doublings = min(max(0, reads - _STEADY_READS), _DOUBLINGS_MAX)
        scope.elapsed += _CLOCK_TICK * (1 << doublings)
        return moment

    def sleep(self, scope: Scope, seconds: float) -> None:
        scope.elapsed += timedelta(seconds=float(seconds))
        scope.reads_since_sleep.clear()

    def rng(self, key: Key) -> random.Random:
        return random.Random(int.from_bytes(self._digest("rng", *key)))

    def id(self, key: Key, input_text: str) -> uuid.UUID:
        return uuid.UUID(bytes=self._digest("id", self.settings.namespace, input_text, *key)[:16], version=4)

    def order(self, site: str, labels: list[str]) -> list[int]:
        """As given, or at a pin, an arbitrary order that depends on the items alone, as one hash seed's does."""
        positions = range(len(labels))
        if not self.settings.pin:
            return list(positions)
        return sorted(positions, key=lambda at: self._digest("order", site, labels[at]))


def canonical_order(site: str, items: list[Any], key: Callable[[Any], Any] | None) -> tuple[list[int], list[str]]:
    """The items' positions in sorted order, and a JSON label for each in that order.

    This order holds in every process, so any other can be recorded as a permutation of it.
    """
    keys = items if key is None else [key(item) for item in items]
    positions = list(range(len(items)))
    try:
        labels = _labels(keys)
        if key is not None and len(set(labels)) < len(labels):
            labels = _labels([[value, item] for value, item in zip(keys, items, strict=True)])
    except Unencodable as error:
        return _by_comparison(site, keys, error)
    # By label first: items that tie, or that are only partly ordered as sets are, would keep their native order.
    positions.sort(key=labels.__getitem__)
    with contextlib.suppress(TypeError):
        positions = sorted(positions, key=keys.__getitem__)
    return positions, [labels[at] for at in positions]


def _labels(values: list[Any]) -> list[str]:
    return [to_text(encode(value, one_way=True)) for value in values]


def _by_comparison(site: str, keys: list[Any], error: Unencodable) -> tuple[list[int], list[str]]:
    """Objects that are not data can still be ordered if each is less than the next."""
    with contextlib.suppress(TypeError):
        positions = sorted(range(len(keys)), key=keys.__getitem__)
        if all(keys[positions[at - 1]] < keys[positions[at]] for at in range(1, len(keys))):
            return positions, [to_text(type(keys[at]).__name__ + f" {rank}") for rank, at in enumerate(positions)]
    raise ArcopsError(
        f"Cannot order the items at '{site}': they hold {error.args[0]}, and nothing tells them apart. "
        "Pass a key= that is different for each item, such as key=lambda item: item.name."
    )
