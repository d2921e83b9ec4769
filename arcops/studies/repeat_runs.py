"""Making `repeat`'s runs: on the ladder's workers when the agent is given by name, and otherwise in this process."""

import dataclasses
import functools
import queue
import threading
from collections.abc import Generator, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from arcops.entropy import system
from arcops.entropy.sources import Closure, Selection, unknown_name_message
from arcops.errors import ArcopsError
from arcops.importers.cells import digest
from arcops.runner.executors import results_of
from arcops.runner.observe import observe
from arcops.runner.pool import Pool, Shift, dealt
from arcops.runner.targets import Function, Target
from arcops.runner.tasks import task_of
from arcops.runner.worker import RunLost, Worker
from arcops.studies.repeat_plan import Planned
from arcops.studies.repeat_rows import Finished, facts_of
from arcops.tape.values import plain

_Done = tuple[Planned, Finished]


@dataclass(frozen=True)
class Setup:
    """`function` is the agent itself, when it has no name by which another process could load it."""

    target: Target
    function: Function | None
    close: tuple[str, ...]
    seed: int
    timeout_s: float | None
    guidelines: str


def finishing(
    setup: Setup, planned: list[Planned], jobs: int, executor: Executor | None
) -> Generator[_Done, None, None]:
    """Each run as it finishes. They are yielded on the caller's thread, since scorers often set alarms."""
    if executor is not None:
        by_task: dict[int, list[Planned]] = {}
        for each in planned:
            by_task.setdefault(each.position, []).append(each)
        yield from _on_executor(executor, setup, list(by_task.values()))
    elif setup.function is not None:
        with ThreadPoolExecutor(jobs) as threads:
            yield from _on_executor(threads, setup, [[each] for each in planned])
    else:
        yield from _on_workers(setup, planned, jobs)


def _on_executor(executor: Executor, setup: Setup, parts: list[list[Planned]]) -> Iterator[_Done]:
    for number, runs in results_of(executor, run_part, ((setup, part) for part in parts)):
        yield from zip(parts[number], runs, strict=True)


def run_part(setup: Setup, part: list[Planned]) -> list[Finished]:
    """Runs of one task, so each needs a hash seed, and a worker, of its own."""
    if setup.function is not None:
        return [_run(setup.target, setup.function, **_order(setup, each), alone=False) for each in part]
    runs = []
    for each in part:
        with Worker(setup.target) as worker:
            runs.append(_run_on(worker, setup, each))
    return runs


def _on_workers(setup: Setup, planned: list[Planned], jobs: int) -> Iterator[_Done]:
    pool = Pool(setup.target, jobs)
    results: queue.SimpleQueue[_Done | BaseException | None] = queue.SimpleQueue()

    def work(runs: list[Planned], worker: Worker) -> None:
        for each in runs:
            run = _run_on(worker, setup, each)
            if pool.stopping.is_set():
                return
            results.put((each, run))

    def coordinate() -> None:
        try:
            pool.run(Shift(None, functools.partial(work, runs)) for runs in _shifts(planned, jobs))
        except BaseException as error:
            results.put(error)
        results.put(None)

    (coordinator := threading.Thread(target=coordinate, daemon=True)).start()
    try:
        while (result := results.get()) is not None:
            if isinstance(result, BaseException):
                raise result
            yield result
    finally:
        pool.abort()
        coordinator.join()


def _shifts(planned: list[Planned], jobs: int) -> list[list[Planned]]:
    """The nth run of every task. Arms take turns from task to task, so each shift has a share of all of them."""
    shifts: dict[int, list[Planned]] = {}
    made: dict[int, int] = {}
    for each in planned:
        made[each.position] = made.get(each.position, 0) + 1
        shifts.setdefault(made[each.position], []).append(each)
    return [list(hand) for shift in shifts.values() for hand in dealt(shift, -(-jobs // len(shifts)))]


def _order(setup: Setup, each: Planned) -> dict[str, Any]:
    seed = int(digest([setup.seed, each.arm, each.trial]), 16)  # Or closed sources would make every trial the same.
    guidelines = setup.guidelines if each.guided else ""
    return {"task": task_of(each.given), "close": setup.close, "seed": seed, "guidelines": guidelines}


def _run_on(worker: Worker, setup: Setup, each: Planned) -> Finished:
    try:
        return Finished(
            **worker.run(run_job, [dataclasses.astuple(setup.target), _order(setup, each)], setup.timeout_s)
        )
    except RunLost as lost:
        return Finished(error=str(lost), outage=lost.timed_out)


def run_job(agent: Function, argument: list[Any]) -> dict[str, Any]:
    target = Target(*argument[0])
    target.check_takes_an_input()
    run = _run(target, agent, **argument[1], alone=True)
    return vars(run)


def _run(
    target: Target, agent: Function, task: Any, close: list[str], seed: int, guidelines: str, *, alone: bool
) -> Finished:
    closure, started = Closure(Selection.of(close), seed, guidelines=guidelines), system.monotonic()
    run = observe(target, agent, task, closure, alone=alone)
    seconds, sites = round(system.monotonic() - started, 4), [draw.site for draw in run.tape.draws]
    for name in closure.closed.unmatched(sites):
        if "." not in name and run.error is None:  # A dotted name may be a site on a branch that was not taken.
            raise ArcopsError(unknown_name_message(name, sites))
    output = plain(run.output) if alone else run.returned
    return Finished(output, run.error, run.outage, seconds, facts_of(run.tape.draws))
