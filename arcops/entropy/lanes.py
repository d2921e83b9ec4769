"""A lane is one thread of control in a run: the run itself, or a task, pool job or thread that it started.

Draws are counted by lane, so concurrent work cannot race for a counter. A lane is named by its parent, its function
and how many of that name the parent started before it, none of which depends on timing. To see work being started,
three standard-library methods are wrapped while a run is active. Outside a run's own lanes they do nothing new.
"""

import asyncio
import contextlib
import contextvars
import functools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

AUTOMATIC = "~"  # Starts each part of a scope that arcops named, as against the user.
_LANE_ATTRIBUTE = "_arcops_lane"


@dataclass(eq=False, slots=True)
class Lane:
    owner: Any  # The session, which imports this module.
    path: str = ""
    position: tuple[int, ...] = ()
    elapsed: timedelta = timedelta()  # On the closed clock.
    inside: bool = False  # Within a live call, whose draws belong to that call.
    job: "Lane | None" = None
    ticks: int = 0
    draws: int = 0
    started: Counter[str] = field(default_factory=Counter)

    def next_position(self) -> tuple[int, ...]:
        self.ticks += 1
        return (*self.position, self.ticks)

    def spawn(self, name: str) -> "Lane":
        path = f"{self.path}/{AUTOMATIC}{name}#{self.started[name]}"
        self.started[name] += 1
        return Lane(self.owner, path, self.next_position(), self.elapsed, self.inside, self.job)

    def within(self, call: str) -> "Lane":
        return Lane(self.owner, f"{self.path}/{AUTOMATIC}{call}", self.position, self.elapsed, True, self.job)

    def join(self, finished: object) -> None:
        """Having waited for a future, this lane's closed clock is at least as late as that future's."""
        if child := lane_of(finished):
            self.elapsed = max(self.elapsed, child.elapsed)


class _Thread(threading.local):
    job: Lane | None = None
    starting_workers = False


_context: contextvars.ContextVar[Lane | None] = contextvars.ContextVar("arcops_lane", default=None)
_thread = _Thread()
process_lane: Lane | None = None  # Set when one run spans the whole process, so that every thread is in it.


def current() -> Lane | None:
    lane, job = _context.get(), _thread.job
    # Frameworks run each pool job in a copy of the submitter's context, which would hide the job's own lane.
    if job is not None and (lane is None or (lane.job is not job and lane.owner is job.owner)):
        return job
    return lane or process_lane


def lane_of(work: object) -> Lane | None:
    """The lane of a task or a pool's future."""
    return getattr(work, _LANE_ATTRIBUTE, None)


def leave() -> None:
    """Take a forked child out of its parent's run."""
    global process_lane
    process_lane = _thread.job = None
    _context.set(None)


def new_root(owner: object) -> Lane:
    return Lane(owner, job=_thread.job)


class Entered:
    """Makes `lane` current. A class, because a generator would add its frames to users' tracebacks."""

    __slots__ = ("_lane", "_previous")

    def __init__(self, lane: Lane) -> None:
        self._lane = lane

    def __enter__(self) -> None:
        self._previous = _context.get()
        _context.set(self._lane)

    def __exit__(self, *_: object) -> None:
        _context.set(self._previous)  # Not reset(): a fixture may leave in another context than it entered.


def _name(work: Any) -> str:
    while isinstance(work, functools.partial):
        work = work.args[0] if isinstance(getattr(work.func, "__self__", None), contextvars.Context) else work.func
    return str(getattr(work, "__name__", type(work).__name__)).replace("/", "")


def _run_job(lane: Lane, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    previous, lane.job = _thread.job, lane
    _thread.job = lane
    try:
        with Entered(lane):
            return work(*args, **kwargs)
    finally:
        _thread.job = previous


def _submit(original: Callable[..., Any], pool: Any, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if (parent := current()) is None:
        return original(pool, work, *args, **kwargs)
    lane = parent.spawn(_name(work))
    _thread.starting_workers = True
    try:
        future = original(pool, _run_job, lane, work, *args, **kwargs)
    finally:
        _thread.starting_workers = False
    setattr(future, _LANE_ATTRIBUTE, lane)
    return future


def _start(original: Callable[..., Any], thread: Any) -> Any:
    if (parent := current()) is not None and not _thread.starting_workers and thread.ident is None:
        target = getattr(thread, "_target", None)
        lane, run = parent.spawn(_name(target or thread)), thread.run
        # A subclass with no target is often a worker that serves many callers, each in the caller's own context.
        thread.run = functools.partial(_run_job if target else _run_worker, lane, run)
    return original(thread)


def _run_worker(lane: Lane, run: Callable[[], None]) -> None:
    with Entered(lane):
        run()


def _create_task(original: Callable[..., Any], loop: Any, coro: Any, **options: Any) -> Any:
    if (parent := current()) is None:
        return original(loop, coro, **options)
    lane, given = parent.spawn(_name(coro)), options.get("context")
    context = contextvars.copy_context() if given is None else given
    try:
        context.run(_context.set, lane)
    except RuntimeError:  # The caller's own running context, so the task shares the caller's lane.
        return original(loop, coro, **options)
    task = original(loop, coro, **options | {"context": context})
    setattr(task, _LANE_ATTRIBUTE, lane)
    task.add_done_callback(functools.partial(_task_done, parent, parent.draws, given))
    return task


def _task_done(parent: Lane, draws_before: int, given: contextvars.Context | None, task: object) -> None:
    # A parent that drew nothing meanwhile was waiting. For one that ran alongside, joining would depend on timing.
    if parent.draws == draws_before:
        parent.join(task)
    if given is not None:
        with contextlib.suppress(RuntimeError):
            given.run(_context.set, None)  # The context may outlive the run.


_HOOKS: list[tuple[type, str, Callable[..., Any]]] = [
    (ThreadPoolExecutor, "submit", _submit),
    (threading.Thread, "start", _start),
    (asyncio.BaseEventLoop, "create_task", _create_task),
]
_hook_lock = threading.Lock()
_hook_users = 0
_installed: dict[str, Any] = {}


def _wrap(original: Callable[..., Any], hook: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return hook(original, *args, **kwargs)

    return method


@contextlib.contextmanager
def following(lane: Lane) -> Iterator[None]:
    """Enter `lane`, and give the work started in it lanes of its own."""
    global _hook_users
    with _hook_lock:
        _hook_users += 1
        for cls, name, hook in _HOOKS:
            if name not in _installed:
                _installed[name] = _wrap(getattr(cls, name), hook)
                setattr(cls, name, _installed[name])
    try:
        with Entered(lane):
            yield
    finally:
        with _hook_lock:
            _hook_users -= 1
            for cls, name, _ in _HOOKS:
                # One that another library has since wrapped stays, or that library's wrapper would be lost.
                if not _hook_users and getattr(cls, name) is _installed[name]:
                    setattr(cls, name, _installed.pop(name).__wrapped__)
