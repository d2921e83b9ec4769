"""Values of every kind that a tape holds, and a generator of random ones."""

import enum
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from types import SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID


class Size(enum.Enum):
    SMALL = "s"
    LARGE = ("l", 2)


class Access(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any = 0


@dataclass(frozen=True, slots=True)
class Item:
    sku: Any


@dataclass
class Order:
    items: Any
    total: int = field(init=False, default=0)


HASHABLE = [
    *(None, True, False, 0, -1, 2**63, -(10**400), 0.1, -0.0, 1e308, 5e-324, float("inf"), 1 + 2j),
    *("", "$", "v", "naïve 猫 😀", "\ud800 lone", '\x00\n\u2028"\\', b"", b"text", b"\xff\x00", b"\x1f\x8b not gzip"),
    *(datetime(2026, 3, 1, 2, 3, 4, 5), datetime(2026, 3, 1, tzinfo=UTC), date.min, time(1, 2), timedelta(-1, 2, 3)),
    datetime(2026, 3, 1, tzinfo=timezone(timedelta(hours=-5, minutes=-30))),
    datetime(2026, 11, 1, 1, 30, fold=1),
    *(
        Decimal("1.10"),
        Decimal("-1E+30"),
        Fraction(-1, 3),
        Fraction(4),
        UUID(int=7),
        Path("a/b"),
        PureWindowsPath("c:/a"),
    ),
    *(Size.SMALL, Size.LARGE, Access.READ | Access.WRITE, Item("A"), Point(1), (), frozenset([1])),
]
OTHERS = [
    *(float("nan"), Decimal("NaN"), bytearray(b"\xfe"), [], {}, set(), {"$": "tuple", "v": [1]}, {1: "a", "1": "b"}),
    *(OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1]), deque([1], 3), SimpleNamespace(a=(1,))),
    Order([Item(Decimal(2))]),
]


def random_value(rng, depth=0):
    if depth > 3 or rng.random() < 0.3:
        return rng.choice(HASHABLE + OTHERS)
    inner = [random_value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    return rng.choice(
        [
            lambda: inner,
            lambda: tuple(inner),
            lambda: dict(zip(rng.sample(["$", "v", "type", "a", "b", ""], 3), inner, strict=False)),
            lambda: dict(zip(rng.sample(HASHABLE, 3), inner, strict=False)),
            lambda: {rng.choice(HASHABLE)},
            lambda: Order(inner),
            lambda: Point(inner),
        ]
    )()
