"""A file that keeps each reply as it arrives, so that a stopped job loses none and the same command finishes it."""

import json
import os
import threading
from contextlib import suppress
from pathlib import Path

from arcops.errors import ArcopsError
from arcops.files import read_text
from arcops.results import from_plain, to_plain
from arcops.wire.reply import Reply

_HEADER = json.dumps({"format": "arcops.samples", "version": 1})


class Journal:
    """Replies under keys that name the endpoint, the request and the sample's number."""

    def __init__(self, path: str | os.PathLike[str], *, overwrite: bool) -> None:
        self.path, self._lock = Path(path), threading.Lock()
        self.replies: dict[str, Reply] = {}
        text = read_text(path) if self.path.exists() and not overwrite else ""
        header, *lines = text.split("\n")
        if text and header.strip() != _HEADER:
            raise ArcopsError(f"{path} holds something other than samples. Name a new file, or --overwrite.")
        for line in lines:
            with suppress(ValueError, LookupError, TypeError, RecursionError):  # A line cut short is sampled again.
                record = json.loads(line)
                self.replies[record["key"]] = from_plain(Reply, record["reply"])
        if not text:
            self.path.write_text(_HEADER + "\n", encoding="utf-8")
        elif not text.endswith("\n"):
            self._append("")

    def add(self, key: str, reply: Reply) -> None:
        self._append(json.dumps({"key": key, "reply": to_plain(reply)}))

    def _append(self, line: str) -> None:
        with self._lock, self.path.open("a", encoding="utf-8") as file:
            file.write(line + "\n")
