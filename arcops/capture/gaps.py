"""The list of what capture could not control."""

from arcops.capture.ownership import OWN_CODE
from arcops.tape.redaction import redact

STANDARD_INPUT = "standard input"
_LISTED_MAX = 200

_noted: dict[str, None] = {}


def note(what: str) -> None:
    if len(_noted) < _LISTED_MAX:
        _noted[what] = None


def note_here(what: str, remark: str = "") -> None:
    place = OWN_CODE.place()
    note(what + (f" at {place}" if place else "") + (f", {remark}" if remark else ""))


def listed() -> list[str]:
    return [redact(what) for what in list(_noted)]


def clear() -> None:
    _noted.clear()
