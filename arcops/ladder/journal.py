"""A ladder's work in progress: for each input, a line for every finished run, its reusable replies and its tapes."""

import json
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from arcops.errors import ArcopsError
from arcops.ladder.trial import Row

_ROWS = "runs.jsonl"


class Journal:
    """One input's part of the work. It shares nothing with another's, so it can travel to another machine."""

    def __init__(self, work: Path, position: int) -> None:
        self.folder = work / f"input-{position}"
        self._seen: dict[str, None] = {}
        self._lock = threading.Lock()

    def rows(self) -> Iterator[Row]:
        try:
            with (self.folder / _ROWS).open("rb") as file:
                for number, line in enumerate(file, 1):
                    if line.endswith(b"\n"):
                        yield self._parsed(line, number)
        except FileNotFoundError:
            return

    def _parsed(self, line: bytes, number: int) -> Row:
        try:
            row: Row = json.loads(line)
            if type(row["variant"]) is type(row["repeat"]) is int and "status" in row:
                return row
        except (ValueError, TypeError, KeyError):
            pass
        raise ArcopsError(f"{self.folder / _ROWS} is damaged at line {number}. Start again with --fresh.")

    def open(self) -> None:
        """Make ready to add rows, dropping a last line that a kill cut short."""
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.folder / _ROWS).open("a+b") as file:
            file.seek(0)
            file.truncate(sum(len(line) for line in file if line.endswith(b"\n")))

    def add(self, row: Row) -> None:
        """Sites and the model's details are the same in most runs, so each is written only when it is new."""
        with self._lock, (self.folder / _ROWS).open("ab") as file:
            row["sites"] = [site for site in row.get("sites", []) if self._is_new(site)]
            if "model" in row and not self._is_new([row["variant"], row["model"]]):
                del row["model"]
            file.write(json.dumps(row, separators=(",", ":")).encode() + b"\n")

    def _is_new(self, fact: Any) -> bool:
        known = len(self._seen)
        self._seen[json.dumps(fact)] = None
        return len(self._seen) > known

    def pack(self) -> dict[str, bytes]:
        files = (path for path in sorted(self.folder.rglob("*")) if path.is_file())
        return {path.relative_to(self.folder).as_posix(): path.read_bytes() for path in files}

    def unpack(self, files: dict[str, bytes]) -> None:
        # The rows come last: once they are there, so is everything that they name.
        for name in sorted(files, key=lambda name: name == _ROWS):
            path = self.folder / name
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            draft = path.with_name(f"{path.name}.part")
            draft.touch(mode=0o600)
            draft.write_bytes(files[name])
            draft.replace(path)
