"""The folder where a ladder keeps its work, so that it can resume, and then its result and tapes."""

import contextlib
import itertools
import json
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from arcops.errors import ArcopsError
from arcops.ladder.result import LadderResult

HOME = Path(".arcops")
_PLAN, _RESULT, _WORK, _TAPES = "plan", "result.json", "work", "tapes"


class Workspace:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.work = folder.absolute() / _WORK

    def publish(self, tape: Path, name: str) -> str:
        """Give one of the work's tapes a lasting, readable name."""
        path = self.folder / _TAPES / f"{name}.tape"
        path.parent.mkdir(mode=0o700, exist_ok=True)
        shutil.copy(tape, path)
        return str(path)

    def save(self, result: LadderResult) -> None:
        """A ladder with no work left in its folder is finished."""
        draft = self.folder / f"{_RESULT}.part"
        draft.write_text(json.dumps(result.to_json(), allow_nan=False) + "\n", encoding="utf-8")
        draft.replace(self.folder / _RESULT)
        if result.complete:
            shutil.rmtree(self.work.replace(self.work.with_suffix(".done")))


@contextlib.contextmanager
def workspace_for(
    plan: str, out: str | os.PathLike[str] | None, *, fresh: bool, overwrite: bool
) -> Iterator[Workspace]:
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
            yield Workspace(folder)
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
