"""An item that the program puts on a queue carries a lane, as a pool's job does.

Which worker takes which item is a race. With the lane, what is drawn for an item does not depend on who won.
"""

import asyncio
import functools
import sys
from collections import deque
from collections.abc import Callable
from types import ModuleType
from typing import Any

from arcops.capture.ownership import OWN_CODE
from arcops.capture.watch import capturing
from arcops.entropy import lanes

_LANES_ATTRIBUTE = "_arcops_lanes"
_DEPTH_MAX = 16  # Threads that answer each other's items would otherwise nest their lanes without end.


def install(_: str, module: ModuleType) -> None:
    """`_put` and `_get` run under the queue's lock, and only when the item really moves."""
    for cls in (module.Queue, module.LifoQueue, module.PriorityQueue):
        cls._put = functools.partialmethod(_put, cls._put)
        cls._get = functools.partialmethod(_get, cls._get)


def _put(queue: Any, original: Callable[[Any, Any], None], item: Any) -> None:
    original(queue, item)
    if (session := capturing()) is not None and len(session.lane().position) < _DEPTH_MAX and _is_own_call():
        waiting = vars(queue).setdefault(_LANES_ATTRIBUTE, {})
        waiting.setdefault(id(item), deque()).append(session.lane().spawn("item"))


def _get(queue: Any, original: Callable[[Any], Any]) -> Any:
    item = original(queue)
    waiting = vars(queue).get(_LANES_ATTRIBUTE, {})
    if id(item) in waiting:
        lane = waiting[id(item)].popleft()
        if not waiting[id(item)]:
            del waiting[id(item)]
        _take_up(lane)
    return item


def _take_up(lane: lanes.Lane) -> None:
    """The run's own thread and its tasks collect results, and go on with their own work afterwards."""
    session = capturing()
    if session is not lane.owner or session is None or asyncio._get_running_loop() is not None:
        return
    if (worker := session.lane()) is not session.root:
        lane.job, lane.elapsed = worker.job, max(lane.elapsed, worker.elapsed)
        lanes.Entered(lane).__enter__()  # Until the next item, or the end of the thread or job.


def _is_own_call() -> bool:
    """Libraries keep connections and log records on queues."""
    frame: Any = sys._getframe(2)
    while frame.f_back is not None and frame.f_globals.get("__name__") == "queue":
        frame = frame.f_back
    return frame.f_code.co_filename in OWN_CODE.files
