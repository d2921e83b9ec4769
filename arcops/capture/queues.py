"""An item that the program puts on a queue carries a scope, as a pool's job does.

Which worker takes which item is a race. With the scope, what is drawn for an item does not depend on who won.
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
from arcops.entropy import scopes

_SCOPES_ATTRIBUTE = "_arcops_scopes"
_DEPTH_MAX = 16  # Threads that answer each other's items would otherwise nest their scopes without end.


def install(_: str, module: ModuleType) -> None:
    """`_put` and `_get` run under the queue's lock, and only when the item really moves."""
    for cls in (module.Queue, module.LifoQueue, module.PriorityQueue):
        cls._put = functools.partialmethod(_put, cls._put)
        cls._get = functools.partialmethod(_get, cls._get)


def _put(queue: Any, original: Callable[[Any, Any], None], item: Any) -> None:
    original(queue, item)
    if (session := capturing()) is not None and len(session.scope().position) < _DEPTH_MAX and _is_own_call():
        waiting = vars(queue).setdefault(_SCOPES_ATTRIBUTE, {})
        waiting.setdefault(id(item), deque()).append(session.scope().spawn("item"))


def _get(queue: Any, original: Callable[[Any], Any]) -> Any:
    item = original(queue)
    waiting = vars(queue).get(_SCOPES_ATTRIBUTE, {})
    if id(item) in waiting:
        scope = waiting[id(item)].popleft()
        if not waiting[id(item)]:
            del waiting[id(item)]
        _take_up(scope)
    return item


def _take_up(scope: scopes.Scope) -> None:
    """The run's own thread and its tasks collect results, and go on with their own work afterwards."""
    session = capturing()
    if session is not scope.owner or session is None or asyncio._get_running_loop() is not None:
        return
    if (worker := session.scope()) is not session.root:
        scope.job, scope.elapsed = worker.job, max(scope.elapsed, worker.elapsed)
        scopes.Entered(scope).__enter__()  # Until the next item, or the end of the thread or job.


def _is_own_call() -> bool:
    """Libraries keep connections and log records on queues."""
    frame: Any = sys._getframe(2)
    while frame.f_back is not None and frame.f_globals.get("__name__") == "queue":
        frame = frame.f_back
    return frame.f_code.co_filename in OWN_CODE.files
