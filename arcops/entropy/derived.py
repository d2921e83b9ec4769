"""Closed values. Each is a hash of where it is drawn, so an extra draw shifts nothing else."""

import hashlib
import uuid
from datetime import UTC, datetime, timedelta

from arcops.entropy.sources import Closure
from arcops.tape.format import Key
from arcops.tape.values import to_text

CLOCK_TICK = timedelta(milliseconds=1)
_PINNED_CLOCK_SPREAD_S = 365 * 24 * 3600


def _digest(closure: Closure, *parts: object) -> bytes:
    return hashlib.sha256(to_text([closure.seed, closure.pin, *parts]).encode()).digest()


def derived_seed(closure: Closure, key: Key) -> int:
    return int.from_bytes(_digest(closure, "rng", *key))


def derived_id(closure: Closure, input_text: str, key: Key) -> uuid.UUID:
    return uuid.UUID(bytes=_digest(closure, "id", closure.namespace, input_text, *key)[:16], version=4)


def clock_start(closure: Closure) -> datetime:
    offset_s = int.from_bytes(_digest(closure, "clock")) % _PINNED_CLOCK_SPREAD_S if closure.pin else 0
    return closure.clock_start.astimezone(UTC) + timedelta(seconds=offset_s)


def sampling_seed(closure: Closure) -> int:
    return (closure.seed + closure.pin) % 2**31  # Servers read a negative seed as "choose one".


def closed_order(closure: Closure, site: str, labels: list[str]) -> list[int]:
    """As given, or at a pin, an arbitrary order that depends on the items alone, as one hash seed's does."""
    positions = range(len(labels))
    if not closure.pin:
        return list(positions)
    return sorted(positions, key=lambda at: _digest(closure, "order", site, labels[at]))
