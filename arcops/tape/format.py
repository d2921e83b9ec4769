"""What a tape holds. docs/formats.md describes the file."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from arcops.errors import TapeError

FORMAT = "arcops.tape"
VERSION = 1
LINE_BYTES_MAX = 256 * 2**20
TAPE_BYTES_MAX = 4 * 2**30
BASES_KEPT = 64  # How many sites' latest requests a delta may build on.
NOTE_MAX = 1e9  # For a margin or a duration. JSON has no infinity.

DECISION = "decision"  # Stands where a draw's source would: a decision is recorded like a draw but is no source.

Key = tuple[str, str, int]  # Scope, site, occurrence.


@dataclass(slots=True, eq=False)
class Draw:
    """One question put to the world, and its answer. Everything in it is encoded and redacted JSON data.

    `outcome` is {"value": v}, {"error": e} or {"ended": "cancelled"}. A stream's is {"chunks": [...], "ended": how},
    where `how` is "done", "abandoned", "cancelled" or "error" (with "error" beside it).
    """

    source: str
    scope: str
    site: str
    n: int
    at: str  # "file:line"
    stored_request: str | Callable[[], str]
    outcome: dict[str, Any]
    notes: dict[str, Any]

    @property
    def key(self) -> Key:
        return self.scope, self.site, self.n

    @property
    def request_text(self) -> str:
        """Compact JSON with keys in their original order. A long history is rebuilt each time, not kept."""
        return self.stored_request if isinstance(self.stored_request, str) else self.stored_request()

    @property
    def request(self) -> Any:
        try:
            return json.loads(self.request_text)
        except (ValueError, RecursionError):
            raise TapeError(f"The tape's request at {label(self.key)} is damaged. Record it again.") from None


@dataclass(frozen=True)
class Tape:
    """`draws` are in the order they finished. `end` is None when the run was killed or the file cut short."""

    header: dict[str, Any]
    draws: list[Draw] = field(repr=False)
    end: dict[str, Any] | None
    path: str = "the tape"

    @property
    def complete(self) -> bool:
        return self.end is not None


def decisions_in(draws: list[Draw]) -> list[Draw]:
    """In program order, with concurrent work in the order it was started, which timing cannot change."""
    return sorted((draw for draw in draws if draw.source == DECISION), key=lambda draw: draw.notes.get("position", []))


def label(key: Key) -> str:
    scope, site, n = key
    details = ([f"draw {n + 1}"] if n else []) + ([f"scope {scope}"] if scope else [])
    return f"'{site}' ({', '.join(details)})" if details else f"'{site}'"
