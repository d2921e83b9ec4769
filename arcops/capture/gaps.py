"""The list of what capture could not control."""

from collections.abc import Callable

from arcops.capture.ownership import OWN_CODE
from arcops.tape.redaction import redact

STANDARD_INPUT = "standard input"
_LISTED_MAX = 200

_noted: dict[str, None] = {}
before_listing: list[Callable[[], None]] = []


def note(what: str) -> None:
    if len(_noted) < _LISTED_MAX:
        _noted[what] = None


def note_here(what: str, remark: str = "") -> None:
    place = OWN_CODE.place()
    note(what + (f" at {place}" if place else "") + (f", {remark}" if remark else ""))


def listed() -> list[str]:
    """A sentence for each thing."""
    for look in before_listing:
        look()
    return [redact(what) for what in list(_noted)]


def clear(but: str | None = None) -> None:
    for what in [what for what in _noted if but is None or not what.startswith(but)]:
        del _noted[what]
