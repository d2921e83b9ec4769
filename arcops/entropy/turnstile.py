"""Replayed calls finish in the order they finished when recorded. Being instant, they would otherwise go by start."""

import asyncio
import contextlib
import threading
from collections.abc import Callable

from arcops.tape.format import Draw

_PATIENCE_S = 2.0
_PATIENCE_AFTER_STALL_S = 0.05


class Turnstile:
    """A call waits until every earlier one has passed.

    The order cannot always be kept: the earlier call may be behind a lock, a smaller pool, or a divergence. So a
    call that sees nothing pass for a while goes ahead. Answers are matched by key, so that changes timing only.
    """

    def __init__(self, draws: list[Draw], patience_s: float = _PATIENCE_S) -> None:
        timed = [d for d in draws if "seconds" in d.notes and d.outcome.get("ended", "done") in ("done", "error")]
        timed = [draw for draw in timed if draw.source != "arrival"]
        concurrent = len({draw.scope for draw in timed}) > 1 or any(draw.notes.get("async") for draw in timed)
        self._turns = {draw: turn for turn, draw in enumerate(timed)} if concurrent else {}
        self._passed = [False] * len(self._turns)
        self._front = self._moves = 0
        self._patience_s = patience_s
        self._waiting: dict[int, Callable[[], object]] = {}
        self._lock = threading.Lock()

    def take_turn(self, draw: Draw) -> None:
        if (turn := self._turns.get(draw)) is None:
            return
        called = threading.Event()
        # Blocking an event loop would stop the very tasks that have to go first.
        if asyncio._get_running_loop() is None and self._queue(turn, called.set):
            moves = self._moves
            while not called.wait(self._patience_s):
                moves = self._skip_if_stalled(moves)
        self._pass(turn)

    async def await_turn(self, draw: Draw) -> None:
        if (turn := self._turns.get(draw)) is None:
            return
        called, loop = asyncio.Event(), asyncio.get_running_loop()
        try:
            moves, queued = self._moves, self._queue(turn, lambda: loop.call_soon_threadsafe(called.set))
            while queued and not called.is_set():
                try:
                    async with asyncio.timeout(self._patience_s):
                        await called.wait()
                except TimeoutError:
                    moves = self._skip_if_stalled(moves)
        finally:
            self._pass(turn)

    def open(self) -> None:
        with self._lock:
            self._front = len(self._passed)
            for turn in list(self._waiting):
                self._call(turn)

    def _queue(self, turn: int, call: Callable[[], object]) -> bool:
        with self._lock:
            if turn > self._front:
                self._waiting[turn] = call
            return turn > self._front

    def _pass(self, turn: int) -> None:
        with self._lock:
            self._waiting.pop(turn, None)
            self._passed[turn] = True
            self._moves += 1
            while self._front < len(self._passed) and self._passed[self._front]:
                self._front += 1
            self._call(self._front)

    def _skip_if_stalled(self, moves_before: int) -> int:
        with self._lock:
            if self._moves == moves_before and self._waiting:
                self._front, self._patience_s = min(self._waiting), _PATIENCE_AFTER_STALL_S
                self._moves += 1
                self._call(self._front)
            return self._moves

    def _call(self, turn: int) -> None:
        if call := self._waiting.pop(turn, None):
            with contextlib.suppress(RuntimeError):  # Its event loop has closed.
                call()
