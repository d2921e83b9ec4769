"""Dates as people spell them, and the order of rounds."""

import re
from collections.abc import Iterable, Sequence
from datetime import date, datetime, timedelta
from typing import Any

from arcops.errors import ArcopsError
from arcops.studies.trials import cells

_TIME = re.compile(r"[T ,]+\d{1,2}:\d\d.*")
_YEAR_FIRST = ("%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y%m%d")
_MONTH_NAMED = ("%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%d-%b-%Y", "%d-%b-%y")
_DAY_FIRST = ("%d/%m/%Y", "%d/%m/%y", "%d-%m-%Y", "%d.%m.%Y", "%d.%m.%y")
_MONTH_FIRST = ("%m/%d/%Y", "%m/%d/%y", "%m-%d-%Y")
_SPREADSHEET_ZERO, _UNIX_ZERO = date(1899, 12, 30), date(1970, 1, 1)


def day(value: Any) -> str | None:
    """A date cell without its time of day. Spreadsheet serial numbers and Unix times become ISO dates."""
    if isinstance(value, str) and value[4:5] == value[7:8] == "-" and value[10:11] in "T ":
        return value[:10]
    text = cells.label(value)
    if text is None or not re.fullmatch(r"(\d{5}|\d{10}|\d{13})(\.\d+)?", text):
        return text and _TIME.sub("", text)
    count = float(text)
    if count < 1e5:
        return str(_SPREADSHEET_ZERO + timedelta(days=count))
    return str(_UNIX_ZERO + timedelta(seconds=count / 1000 if count > 1e11 else count))


def readings(days: Sequence[str]) -> list[dict[str, str]]:
    """Each way to read all of `days` as ISO dates. There are two when day and month cannot be told apart."""
    found: list[dict[str, str]] = []
    for formats in (_DAY_FIRST, _MONTH_FIRST):
        try:
            reading = {text: _iso(text, (*_YEAR_FIRST, *formats, *_MONTH_NAMED)) for text in days}
        except ValueError:
            continue
        if reading not in found:
            found.append(reading)
    return found


def _iso(text: str, formats: Iterable[str]) -> str:
    for pattern in formats:
        try:
            return datetime.strptime(text, pattern).date().isoformat()
        except ValueError:
            continue
    raise ValueError(text)


def in_order(rounds: Sequence[str], where: str) -> dict[str, str]:
    """Each round's label and its clean spelling, earliest first. Words with no number keep the order of the file."""
    dates = readings(rounds)
    if len(dates) > 1:
        unclear = next(text for text in rounds if dates[0][text] != dates[1][text])
        raise ArcopsError(f"{where}: {unclear!r} could be day first or month first. Write dates as 2026-01-31.")
    if dates:
        return dict(sorted(dates[0].items(), key=lambda item: item[1]))
    shapes = dict.fromkeys(re.sub(r"\d+", "0", text).casefold() for text in rounds)
    if len(shapes) == 1:
        rounds = sorted(rounds, key=lambda text: [(len(n), n) for n in re.findall(r"0*(\d+)", text)])
    return {text: text for text in rounds}
