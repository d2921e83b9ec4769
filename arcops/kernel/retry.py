"""Retries with jitter. The jitter and the wait are draws, so a run that retried replays exactly."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from arcops.entropy.door import Entropy

_T = TypeVar("_T")

_DOUBLINGS_MAX = 6
RETRY_AFTER_S_MAX = 120.0


@dataclass(frozen=True)
class Retry:
    attempts_max: int
    backoff_s: float

    def run(self, door: Entropy, name: str, attempt: Callable[[], _T]) -> _T:
        """Wait as long as the server asks, plus a random share of a backoff that doubles each time."""
        for failures in range(self.attempts_max - 1):
            try:
                return attempt()
            except Exception as error:
                asked_s = getattr(error, "retry_after_s", None) or 0.0
                transient = getattr(error, "retryable", isinstance(error, ConnectionError | TimeoutError))
                if not transient or asked_s > RETRY_AFTER_S_MAX:
                    raise
            backoff_s = self.backoff_s * 2 ** min(failures, _DOUBLINGS_MAX)
            door.sleep(f"{name}.backoff", asked_s + door.rng(f"{name}.jitter").uniform(backoff_s / 2, backoff_s))
        return attempt()
