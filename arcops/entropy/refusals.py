"""What endpoints have refused of a closed request, so that it is tried once and not in every call."""

import contextlib
import json
from pathlib import Path

from arcops.files import replace_file


class Refusals:
    """By kind of request. With a `folder`, runs in other processes learn from each other."""

    def __init__(self, folder: str | None) -> None:
        self._folder = None if folder is None else Path(folder)
        self._known: dict[str, list[str]] = {}

    def of(self, kind: str) -> list[str] | None:
        """What has to be left out. None until a request of this kind has succeeded."""
        if kind not in self._known and self._folder is not None:
            with contextlib.suppress(OSError, ValueError):
                self._known[kind] = list(json.loads((self._folder / f"refused-{kind}").read_bytes()))
        return self._known.get(kind)

    def learn(self, kind: str, refused: list[str]) -> None:
        if self._known.get(kind) == refused:
            return
        self._known[kind] = refused
        if self._folder is not None:
            with contextlib.suppress(OSError):  # The next run then finds out for itself.
                self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                replace_file(self._folder / f"refused-{kind}", json.dumps(refused).encode())
