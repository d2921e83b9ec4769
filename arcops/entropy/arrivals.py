"""Completion order as draws: which of several pieces of concurrent work finishes next."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from concurrent import futures
from typing import Any

from arcops.entropy import calls, system
from arcops.entropy.question import Question
from arcops.entropy.session import Session
from arcops.errors import ArcopsError, ReplayMismatch
from arcops.tape.format import label


class Arrivals:
    """Finished futures under `for`, finished tasks under `async for`. Each draw is the position of the next one."""

    def __init__(
        self, session: Session, ask: Callable[[Any], Question], site: str, work: Iterable[Any], timeout: float | None
    ) -> None:
        if isinstance(work, set | frozenset):
            raise ArcopsError(f"The work at '{site}' is a set, which has no request order. Pass a list.")
        self._session, self._ask = session, ask
        self._work = list(dict.fromkeys(work))
        self._deadline = None if timeout is None else system.monotonic() + timeout
        self._closed_order = session.closed_values.order(site, [str(at) for at in range(len(self._work))])
        self._taken: dict[int, None] = {}

    def __iter__(self) -> Iterator[Any]:
        finished: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._watch(finished.put)

        def wait(closed: bool) -> int:
            try:
                if closed:
                    position = self._next_closed()
                    self._work[position].exception(self._time_left())
                    return position
                while (position := finished.get(timeout=self._time_left())) in self._taken:
                    pass
                return position
            except futures.CancelledError:
                return position
            except (queue.Empty, TimeoutError):
                raise self._timed_out() from None

        for _ in self._work:
            question = self._ask({"of": len(self._work)})
            future = self._take(question, self._session.draw(question, lambda: wait(bool(question.closed))))  # noqa: B023
            if not future.cancelled():
                futures.wait([future])
            question.within.join(future)
            yield future

    async def __aiter__(self) -> AsyncIterator[Any]:
        self._work = [
            asyncio.wrap_future(work) if isinstance(work, futures.Future) else asyncio.ensure_future(work)
            for work in self._work
        ]
        finished: asyncio.Queue[int] = asyncio.Queue()
        self._watch(finished.put_nowait)

        async def wait(closed: bool) -> int:
            try:
                async with asyncio.timeout(self._time_left()):
                    if closed:
                        await asyncio.wait([self._work[self._next_closed()]])
                        return self._next_closed()
                    while (position := await finished.get()) in self._taken:
                        pass
                    return position
            except TimeoutError:
                raise self._timed_out() from None

        for _ in self._work:
            question = self._ask({"of": len(self._work)})
            task = self._take(question, await calls.acall(self._session, question, lambda: wait(bool(question.closed))))  # noqa: B023
            await asyncio.wait([task])
            question.within.join(task)
            yield task

    def _watch(self, announce: Callable[[int], None]) -> None:
        for position, work in enumerate(self._work):
            work.add_done_callback(lambda _, position=position: announce(position))

    def _next_closed(self) -> int:
        if self._closed_order[len(self._taken)] not in self._taken:
            return self._closed_order[len(self._taken)]
        return next(at for at in self._closed_order if at not in self._taken)  # After a fork chose otherwise.

    def _take(self, question: Question, position: Any) -> Any:
        if type(position) is not int or not 0 <= position < len(self._work) or position in self._taken:
            message = f"The arrival at {label(question.key)} names work {position!r:.40}, which is not pending."
            self._session.fail(ReplayMismatch(f"{message} Record it again.", site=question.site))
        self._taken[position] = None
        return self._work[position]

    def _time_left(self) -> float | None:
        return None if self._deadline is None else max(0.0, self._deadline - system.monotonic())

    def _timed_out(self) -> TimeoutError:
        return TimeoutError(f"{len(self._work) - len(self._taken)} (of {len(self._work)}) futures unfinished")
