"""The model calls and tokens that runs have used, counted as they go, so that a run which is lost still counts."""

from collections.abc import Iterable
from pathlib import Path


class Bill:
    """A file in `folder` that any process adds to: an empty line for each call, and a number for each run's tokens."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "bill"

    def add_call(self) -> None:
        self._add(b"\n")

    def add_tokens(self, tokens: int | None) -> None:
        if tokens is not None:
            self._add(b"%d\n" % tokens)

    def _add(self, line: bytes) -> None:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with self._path.open("ab", buffering=0) as file:
            file.write(line)

    def lines(self) -> list[bytes]:
        return self._path.read_bytes().splitlines() if self._path.exists() else []


def total_of(bills: Iterable[Bill]) -> tuple[int, int | None]:
    """Calls, and tokens if any reply gave them."""
    calls, tokens = 0, None
    for line in (line for bill in bills for line in bill.lines()):
        calls += not line
        tokens = (tokens or 0) + int(line) if line.isdigit() else tokens
    return calls, tokens
