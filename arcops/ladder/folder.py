"""The folder where a ladder keeps its work, so that it can resume, and then its result and tapes.

Each input has a journal there: a line for every finished run, its reusable replies and its tapes.
"""

import contextlib
import itertools
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from arcops.errors import ArcopsError
from arcops.files import Log, replace_file
from arcops.ladder.result import LadderResult
from arcops.ladder.trial import Row
from arcops.wire.shapes import Json

_ROWS = "runs.jsonl"
_START_AGAIN = "Start again with --fresh."
HOME = Path(".arcops")
_PLAN, _RESULT, _WORK, _TAPES = "plan", "result.json", "work", "tapes"


class Folder:
    def __init__(self, folder: Path) -> None:
        self.path = folder
        self.work = folder.absolute() / _WORK

    def publish(self, tape: Path, name: str) -> str:
        """Give one of the work's tapes a lasting, readable name."""
        path = self.path / _TAPES / f"{name}.tape"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(tape, path)
        return str(path)

    def save(self, result: LadderResult) -> None:
        """A ladder with no work left in its folder is finished."""
        replace_file(self.path / _RESULT, json.dumps(result.to_json(), allow_nan=False).encode() + b"\n")
        if result.complete:
            shutil.rmtree(self.work.replace(self.work.with_suffix(".done")))


@contextlib.contextmanager
def folder_for(plan: str, out: str | os.PathLike[str] | None, *, fresh: bool, overwrite: bool) -> Iterator[Folder]:
    """An unfinished folder for the plan with this digest, or else a new one. No other ladder can use it meanwhile."""
    for folder in _numbered(plan, fresh) if out is None else [_named(Path(out), plan, fresh, overwrite)]:
        with (folder / _PLAN).open("a+", encoding="ascii", errors="replace") as file:
            if not _lock(file):
                continue
            if overwrite and out is not None:
                _empty(folder)
            file.truncate(0)
            file.write(plan)
            file.flush()
            (folder / _WORK).mkdir(mode=0o700, exist_ok=True)
            shutil.rmtree(folder / _TAPES, ignore_errors=True)  # Those of a partial result.
            yield Folder(folder)
            return
    raise ArcopsError(f"Another ladder is running in {out}. Wait for it, or name another folder.")


def _numbered(plan: str, fresh: bool) -> Iterator[Path]:
    if not HOME.exists():
        HOME.mkdir(exist_ok=True)
        (HOME / ".gitignore").write_text("*\n", encoding="ascii")  # Tapes hold prompts.
    earlier = sorted(HOME.glob("ladder-*"), reverse=True)
    yield from (folder for folder in earlier if not fresh and _resumable(folder, plan))
    for number in itertools.count(len(earlier) + 1):
        with contextlib.suppress(FileExistsError):
            (folder := HOME / f"ladder-{number:04}").mkdir()
            yield folder


def _named(folder: Path, plan: str, fresh: bool, overwrite: bool) -> Path:
    if folder.exists() and not (folder / _PLAN).is_file() and (not folder.is_dir() or any(folder.iterdir())):
        raise ArcopsError(f"{folder} exists and is not a ladder's folder. Name a new or empty one.")
    if (folder / _PLAN).is_file() and not overwrite and (fresh or not _resumable(folder, plan)):
        state = "an unfinished ladder of other code or settings" if (folder / _WORK).is_dir() else "a finished ladder"
        raise ArcopsError(f"{folder} holds {state}. Name another folder, or replace it with --overwrite.")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _resumable(folder: Path, plan: str) -> bool:
    try:
        return (folder / _WORK).is_dir() and (folder / _PLAN).read_bytes() == plan.encode()
    except OSError:
        return False


def _empty(folder: Path) -> None:
    shutil.rmtree(folder / _WORK, ignore_errors=True)
    (folder / _RESULT).unlink(missing_ok=True)


def _lock(file: IO[str]) -> bool:
    """Held until the file is closed or the process ends, however it ends."""
    try:
        if sys.platform == "win32":
            import msvcrt

            file.seek(0)
            msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return False
    return True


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

    def count_runs(self) -> int:
        return sum("replays" not in data for data in self._log)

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
