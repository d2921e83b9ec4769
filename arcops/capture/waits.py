"""Stand-ins for `as_completed` and `wait`, of asyncio and of thread pools."""

import asyncio
import sys
from collections.abc import AsyncIterator, Awaitable, Iterable, Iterator
from concurrent import futures
from typing import Any

from arcops.capture import gaps
from arcops.capture.orders import OrderedSet, in_start_order, is_work
from arcops.capture.place import Place, StandIn, stands_in
from arcops.entropy import calls, scopes, system
from arcops.entropy.door import door_for
from arcops.entropy.question import Question
from arcops.errors import ReplayMismatch
from arcops.tape.format import label

STAND_INS: dict[str, StandIn] = {}

# Work that only waits for a signal may never finish, so a closed `arrival` cannot insist on it.
_PATIENCE_S = 5.0


@stands_in(STAND_INS, "concurrent.futures.as_completed")
def _futures_as_completed(place: Place, fs: Iterable[Any], timeout: float | None = None) -> Iterator[Any]:
    return iter(door_for(place.session).arrivals(place.site, in_start_order(fs), timeout=timeout))


@stands_in(STAND_INS, "asyncio.as_completed")
def _tasks_as_completed(place: Place, fs: Any, *, timeout: float | None = None) -> Any:
    if is_work(fs) or asyncio.iscoroutine(fs):
        return place.original(fs)  # For its own error.
    tasks = _started(place, in_start_order(fs))
    arrivals = aiter(door_for(place.session).arrivals(place.site, tasks, timeout=timeout))
    return _Completions(arrivals, len(tasks))


def _started(place: Place, work: list[Any]) -> list[Any]:
    """asyncio starts coroutines in the order of a set, which is the first half of the race."""
    waiting = [at for at, item in enumerate(work) if not is_work(item)]
    if len(waiting) < 2:
        return [asyncio.ensure_future(item) for item in work]
    question = place._replace(site=f"{place.site}.start").ask("arrival", {"of": len(waiting)})
    # The set's order hangs on addresses, which every new process repeats and a long-lived one does not.
    order = waiting if question.closed else system.fresh_rng().sample(waiting, len(waiting))
    own_scopes = {at: question.within.spawn(place.leaf) for at in waiting}
    tasks = list(work)
    for at in dict.fromkeys([*filter(own_scopes.__contains__, place.session.draw(question, lambda: order)), *waiting]):
        with scopes.Entered(own_scopes[at]):
            tasks[at] = asyncio.ensure_future(work[at])
    return tasks


class _Completions:
    def __init__(self, arrivals: AsyncIterator[Any], count: int) -> None:
        self._arrivals, self._left = arrivals, count
        self._lock = asyncio.Lock()

    def __iter__(self) -> Iterator[Awaitable[Any]]:
        return self

    def __next__(self) -> Awaitable[Any]:
        if not self._left:
            raise StopIteration
        self._left -= 1
        return self._next_result()

    if sys.version_info >= (3, 13):

        def __aiter__(self) -> AsyncIterator[Any]:
            return self._arrivals

    async def _next_result(self) -> Any:
        async with self._lock:
            task = await anext(self._arrivals, None)
        if task is None:  # An earlier one timed out, and so do all that follow.
            raise TimeoutError
        return task.result()


class _Wait:
    """The draw is the positions of the work that is done."""

    def __init__(self, place: Place, work: Iterable[Any], return_when: str) -> None:
        self.work = in_start_order(work)
        self._session = place.session
        self.question: Question = place.ask("arrival", {"of": len(self.work), "until": return_when})
        self.favourite = None
        if self.work and self.question.closed and return_when == futures.FIRST_COMPLETED:
            labels = [str(at) for at in range(len(self.work))]
            self.favourite = self.work[self.question.closed.order(place.site, labels)[0]]

    def positions(self, done: Iterable[Any]) -> list[int]:
        if self.favourite is not None and self.favourite.done():
            return [self.work.index(self.favourite)]
        if self.favourite is not None and done:
            gaps.note_here("which work finished first", "since the first to be started did not finish")
        positions = {item: at for at, item in enumerate(self.work)}
        found = [positions[item] for item in done]
        return sorted(found) if self.question.closed else found

    def done(self, positions: Any) -> list[Any]:
        if type(positions) is not list or any(at not in range(len(self.work)) for at in positions):
            message = f"The arrival at {label(self.question.key)} is {positions!r:.60}, not a list of positions"
            self._session.fail(ReplayMismatch(f"{message} below {len(self.work)}.", site=self.question.site))
        return [self.work[at] for at in positions]

    def split(self, done: list[Any]) -> tuple[set[Any], set[Any]]:
        for item in done:
            self.question.within.join(item)
        finished = OrderedSet(done)
        return finished, OrderedSet(item for item in self.work if item not in finished)


@stands_in(STAND_INS, "concurrent.futures.wait")
def _wait_for_futures(
    place: Place, fs: Iterable[Any], timeout: float | None = None, return_when: str = futures.ALL_COMPLETED
) -> Any:
    wait = _Wait(place, fs, return_when)

    def live() -> list[int]:
        done = place.original(wait.work, timeout, return_when).done
        if wait.favourite is not None and done:
            place.original([wait.favourite], _PATIENCE_S)
        return wait.positions(done)

    done = wait.done(place.session.draw(wait.question, live))
    return type(place.original(done))(*wait.split(done))


@stands_in(STAND_INS, "asyncio.wait")
async def _wait_for_tasks(
    place: Place, fs: Any, *, timeout: float | None = None, return_when: str = futures.ALL_COMPLETED
) -> Any:
    if is_work(fs) or asyncio.iscoroutine(fs):
        return await place.original(fs)  # For its own error.
    wait = _Wait(place, fs, return_when)

    async def live() -> list[int]:
        done, _ = await place.original(wait.work, timeout=timeout, return_when=return_when)
        if wait.favourite is not None and done:
            await place.original([wait.favourite], timeout=_PATIENCE_S)
        return wait.positions(done)

    if done := wait.done(await calls.acall(place.session, wait.question, live)):
        await place.original(done)
    return wait.split(done)
