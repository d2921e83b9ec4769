"""Turn files into summaries, on several cores where that pays."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from typing import NamedTuple

from arcops.lint.project import RECURSION_LIMIT, UNREADABLE, recursion_limit, source_of, summary_of
from arcops.lint.result import Unread
from arcops.lint.summary.terms import Module
from arcops.lint.suppressions import Comment, comments_in

_BYTES_A_WORKER_MIN = 750_000  # With less, starting a process costs more than it saves.
_WORKERS_MAX = 8  # One process still has to receive every summary.


class Reading(NamedTuple):
    module: Module
    comments: list[Comment]


@contextlib.contextmanager
def deep_and_uncollected() -> Iterator[None]:
    """Trees are deep and summaries are kept to the end, so allow more recursion and spare the collector its passes."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        with recursion_limit():
            yield
    finally:
        gc.freeze()  # Or the first collection would walk millions of objects, just before the process ends.
        if collecting:
            gc.enable()


def _read(path: str) -> Reading | Unread:
    try:
        source = source_of(path)
        return Reading(summary_of(source, path), comments_in(source))
    except OSError as error:
        return Unread(path, 0, f"Cannot read it: {error.strerror}. Check its permissions, or exclude it.")
    except (RecursionError, MemoryError):
        return Unread(path, 0, "Its code is nested too deeply to parse. Split the expression, or exclude the file.")
    except UNREADABLE as error:
        python, cause = f"Python {sys.version_info.major}.{sys.version_info.minor}", getattr(error, "msg", error)
        line = getattr(error, "lineno", None) or 0
        return Unread(path, line, f"{python} cannot parse it ({cause}). Mend the file, or exclude it.")


def _start_worker() -> None:
    import signal

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent reports Ctrl-C, once.
    sys.setrecursionlimit(RECURSION_LIMIT)
    gc.disable()


def read_all(paths: list[str], jobs: int | None) -> Iterator[Reading | Unread]:
    """In the order of `paths`, however many processes do the work."""
    if jobs is None:
        worth_starting = sum(map(os.path.getsize, paths)) // _BYTES_A_WORKER_MIN
        jobs = min(os.cpu_count() or 1, _WORKERS_MAX, worth_starting)
    if min(jobs, len(paths)) <= 1:
        yield from map(_read, paths)
        return
    from concurrent.futures import ProcessPoolExecutor  # Loaded late: it would slow every small run.

    pool = ProcessPoolExecutor(min(jobs, len(paths)), initializer=_start_worker)
    try:
        yield from pool.map(_read, paths, chunksize=8)
    finally:
        pool.shutdown(cancel_futures=True)
