"""Making a ladder's runs on this machine.

Each repeat has a worker with its own hash seed. It takes the inputs in turn and, for each, every variant, so the rungs
are interleaved and a change in the endpoint cannot pass for a gain.
"""

import dataclasses
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from arcops.ladder.journal import Journal
from arcops.ladder.plan import Plan
from arcops.ladder.trial import Row, run_trial
from arcops.runner.pool import Pool, Shift, dealt, hash_seed_of
from arcops.runner.worker import RunLost, Worker

OUTAGE_RUNS = 12
_CLAIM_WAIT_S = 0.02


@dataclass(frozen=True)
class Effort:
    """How a plan is carried out. These may change when a ladder is resumed."""

    jobs: int
    timeout_s: float | None
    max_calls: int | None


class Climb:
    """The runs of the inputs at `positions` that are not yet in their journals."""

    def __init__(self, plan: Plan, effort: Effort, work: Path, positions: Sequence[int]) -> None:
        self._plan, self._effort, self._positions = plan, effort, positions
        self._journals = {position: Journal(work, position) for position in positions}
        self._done = {position: bytearray(plan.runs * len(plan.variants)) for position in positions}
        for position, journal in self._journals.items():
            journal.open()
            for row in journal.rows():
                self._done[position][row["repeat"] * len(plan.variants) + row["variant"]] = 1
        self._counter = work / "calls"
        self._pool = Pool(plan.target, effort.jobs, plan.environment)
        self._claimed: dict[tuple[int, int], None] = {}
        self._outage: list[tuple[int, Row]] = []
        self._changed = threading.Condition()
        self._stopped: str | None = None

    def run(self, advance: Callable[[], None] = lambda: None) -> str | None:
        """Returns the reason, if the runs were stopped early."""
        self._counter.unlink(missing_ok=True)
        self._pool.run(self._shifts(advance))
        if self._stopped is None:
            self._end_outage()
        return self._stopped

    def _shifts(self, advance: Callable[[], None]) -> Iterator[Shift]:
        plan = self._plan
        hands = -(-self._effort.jobs // plan.runs)  # With fewer repeats than cores, a repeat is shared out.
        for repeat in range(plan.runs):
            for positions in dealt(_rotated(self._positions, repeat), hands):
                variants = _rotated(range(len(plan.variants)), repeat)
                cells = [(position, variant) for position in positions for variant in variants]
                due = deque(cell for cell in cells if not self._done[cell[0]][repeat * len(variants) + cell[1]])
                if due:
                    yield Shift(hash_seed_of(plan.seed, repeat), functools.partial(self._work, repeat, due, advance))

    def _work(self, repeat: int, due: deque[tuple[int, int]], advance: Callable[[], None], worker: Worker) -> None:
        while due and (cell := self._claim(due)) is not None:
            row = self._trial(worker, repeat, *cell)
            with self._changed:
                if row is not None:
                    self._note(cell[0], row)
                    advance()
                self._claimed.pop(cell, None)
                self._changed.notify_all()

    def _claim(self, due: deque[tuple[int, int]]) -> tuple[int, int] | None:
        """Runs that share replies go one at a time, or the quicker of two answers would be the one that is kept."""
        with self._changed:
            while not self._pool.stopping.is_set():
                if (cell := next((cell for cell in due if cell not in self._claimed), None)) is not None:
                    due.remove(cell)
                    if self._plan.variants[cell[1]].reuses:
                        self._claimed[cell] = None
                    return cell
                self._changed.wait(_CLAIM_WAIT_S)
        return None

    def _trial(self, worker: Worker, repeat: int, position: int, variant: int) -> Row | None:
        plan, effort = self._plan, self._effort
        limits = {"stub_writes": plan.stub_writes, "stubs": plan.stubs, "calls_max": effort.max_calls}
        order = {
            "target": dataclasses.astuple(plan.target),
            "folder": str(self._journals[position].folder),
            "input": plan.inputs[position],
            "variant": variant,
            "repeat": repeat,
            "closed": plan.variants[variant].closed,
            "pin": plan.variants[variant].pin,
            "seed": plan.seed,
            "provider": plan.provider,
            "leak_check": variant == plan.leak_check,
            "limits": limits | {"counter": str(self._counter)},
        }
        try:
            row: Row | None = worker.run(run_trial, order, effort.timeout_s)
        except RunLost as lost:
            if self._pool.stopping.is_set() and not lost.timed_out:
                return None  # Ended by the pool, so no fault of the agent's.
            return Row(
                variant=variant, repeat=repeat, status="timed out" if lost.timed_out else "crashed", error=str(lost)
            )
        if row is None:
            self._stop(f"the budget of {effort.max_calls:,} model calls was spent")
        return row

    def _note(self, position: int, row: Row) -> None:
        """Runs that an outage ended are held back. If it lasts they are dropped, and made again on resuming."""
        if row.get("outage"):
            self._outage.append((position, row))
            if len(self._outage) >= OUTAGE_RUNS:
                self._stop(f"{OUTAGE_RUNS} runs in a row could not get a reply from the model. {row['error']}")
            return
        if row.get("model_calls"):
            self._end_outage()
        self._journals[position].add(row)

    def _end_outage(self) -> None:
        for position, row in self._outage:
            self._journals[position].add(row)
        self._outage.clear()

    def _stop(self, reason: str) -> None:
        self._stopped = self._stopped or reason
        self._pool.stopping.set()


def _rotated(items: Sequence[int], by: int) -> list[int]:
    """So that no input or rung always meets a cold cache."""
    return [*items[by % len(items) :], *items[: by % len(items)]]
