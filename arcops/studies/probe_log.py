"""The probe log: one result a line, only ever appended to."""

import json
import os
from pathlib import Path

from arcops.errors import ArcopsError
from arcops.studies.probe_result import ProbeResult
from arcops.studies.trials.files import PROBE_LINE_START


def check_log(path: str | os.PathLike[str]) -> None:
    """Called before any request is sent, so that a wrong path costs nothing."""
    try:
        if not os.path.exists(path) and os.access(Path(path).parent, os.W_OK):
            return
        with open(path, "r+b") as file:
            start = file.read(1024).decode("utf-8-sig", errors="replace").strip().partition("\n")[0].rstrip()
    except OSError as error:
        raise ArcopsError(f"Cannot append to {path}: {error.strerror}. Check the path.") from None
    if not PROBE_LINE_START.startswith(start[: len(PROBE_LINE_START)]) or start == "{":
        raise ArcopsError(f"{path} is not a probe log, so nothing was added to it. Name a new file.")


def append_round(path: str | os.PathLike[str], result: ProbeResult) -> None:
    """One write in append mode, so that jobs which overlap do not mix their lines."""
    line = json.dumps(result.to_json(), allow_nan=False).encode() + b"\n"
    with open(path, "a+b", buffering=0) as file:
        if file.seek(0, os.SEEK_END):
            file.seek(-1, os.SEEK_END)
            if file.read(1) != b"\n":
                line = b"\n" + line  # An earlier write was cut short, and must not spoil this one.
        if file.write(line) != len(line):
            raise ArcopsError(f"The disk filled while a round was added to {path}. Earlier rounds are unharmed.")
        os.fsync(file.fileno())
