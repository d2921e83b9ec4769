"""Several workers at once. Each takes a shift: some runs that share a hash seed, and so must be of different inputs."""

import hashlib
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

from arcops.runner.targets import Target
from arcops.runner.worker import Worker

_T = TypeVar("_T")
_HASH_SEEDS = 2**32 - 1
_JOIN_S = 0.2


class Shift(NamedTuple):
    hash_seed: int | None  # None for a random one.
    work: Callable[[Worker], None]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def hash_seed_of(seed: int, repeat: int) -> int:
    """Different for every repeat, and never 0, which turns randomisation off."""
    return (int.from_bytes(hashlib.sha256(f"{seed}".encode()).digest()) + repeat) % _HASH_SEEDS + 1


def dealt(items: Sequence[_T], hands: int) -> list[Sequence[_T]]:
    return [items[start::hands] for start in range(min(hands, len(items)))]


class Pool:
    """Runs shifts on `jobs` threads. Work should return soon after `stopping` is set."""

    def __init__(self, target: Target, jobs: int, environment: Mapping[str, str] | None = None) -> None:
        self._target, self._jobs, self._environment = target, jobs, environment
        self._workers: list[Worker] = []
        self._errors: list[BaseException] = []
        self._lock = threading.Lock()
        self.stopping = threading.Event()

    def run(self, shifts: Iterable[Shift]) -> None:
        """The first exception in any shift, or Ctrl-C, ends them all and is raised here."""
        queue = iter(shifts)
        # arcops: ignore[scheduling] -- a shift has its own process and seed, whichever thread takes it
        threads = [threading.Thread(target=self._serve, args=(queue,), daemon=True) for _ in range(self._jobs)]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                # arcops: ignore[scheduling] -- this only waits for the end
                while thread.is_alive():
                    thread.join(_JOIN_S)  # On Windows, a wait without a limit does not see Ctrl-C.
        except KeyboardInterrupt:
            self.abort()
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()
            raise
        if self._errors:
            raise self._errors[0]

    def _serve(self, queue: Iterator[Shift]) -> None:
        try:
            while True:
                with self._lock:
                    if self.stopping.is_set() or (shift := next(queue, None)) is None:
                        return
                    self._workers.append(worker := Worker(self._target, shift.hash_seed, self._environment))
                with worker:
                    shift.work(worker)
                with self._lock:
                    self._workers.remove(worker)
        except BaseException as error:
            self._errors.append(error)
            self.abort()

    def abort(self) -> None:
        with self._lock:
            self.stopping.set()
            for worker in self._workers:
                worker.close()
