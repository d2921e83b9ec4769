"""A ladder's work in progress. For each input: a line for every finished run, shared answers, and tapes."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from arcops.errors import ArcopsError
from arcops.files import Log, replace_file
from arcops.ladder.trial import Row
from arcops.wire.shapes import Json

_ROWS = "runs.jsonl"
_START_AGAIN = "Start again with --fresh."


class Journal:
    """One input's part of the work. It shares nothing with another's, so it can travel to another machine."""

    def __init__(self, work: Path, position: int) -> None:
        self.folder = work / f"input-{position}"
        self._log = Log(self.folder / _ROWS, _START_AGAIN)
        self._seen: set[str] = set()

    def rows(self) -> Iterator[Row]:
        """In the order in which they finished. Replays come after the runs."""
        for number, data in enumerate(self._log, 1):
            try:
                yield Row.from_json(data)
            except (ValueError, TypeError, KeyError):
                raise ArcopsError(f"{self._log.path} is damaged at line {number}. {_START_AGAIN}") from None

    def count_runs(self, variants: int) -> int:
        return sum("replays" not in data and data.get("variant") in range(variants) for data in self._log)

    def add(self, data: Json) -> None:
        """`data` is a row as JSON. What is the same in most runs is written only when it is new."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        new = {"sites": [site for site in data.get("sites", []) if self._is_new(site)]}
        if "model" in data and not self._is_new([data["variant"], data["model"]]):
            del data["model"]
        self._log.add(data | new)

    def _is_new(self, fact: Any) -> bool:
        known = len(self._seen)
        self._seen.add(json.dumps(fact))
        return len(self._seen) > known

    def pack(self) -> dict[str, bytes]:
        files = (path for path in sorted(self.folder.rglob("*")) if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in files}

    def unpack(self, files: dict[str, bytes]) -> None:
        # The rows come last: once they are there, so is everything that they name.
        for name in sorted(files, key=lambda name: name == _ROWS):
            path = self.folder / name
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            replace_file(path, files[name], private=True)
