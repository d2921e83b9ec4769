"""`run_ladder`: plan, run and measure."""

import dataclasses
import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import arcops
from arcops.errors import ArcopsError
from arcops.ladder.folder import Folder, Journal, folder_for
from arcops.ladder.measure import measure
from arcops.ladder.plan import Effort, Plan, plan_variants
from arcops.ladder.result import LadderResult
from arcops.ladder.schedule import Schedule, run_on
from arcops.progress import Progress
from arcops.runner.jobs import cores
from arcops.runner.targets import Function, Inputs, Target, load_inputs, spec_of
from arcops.runner.worker import checked_code_of
from arcops.traces.equality import digest

RUNS_DEFAULT = 40
TIMEOUT_S_DEFAULT = 600.0

_Names = str | Iterable[str]


def run_ladder(
    agent: str | Function,
    inputs: Inputs,
    *,
    runs: int = RUNS_DEFAULT,
    capture: bool = False,
    include: Iterable[str] = (),
    order: _Names | None = None,
    views: _Names = "layers",
    pins: int = 0,
    seed: int = 0,
    provider: str = "",
    stub_writes: bool = False,
    stubs: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    timeout_s: float | None = TIMEOUT_S_DEFAULT,
    max_calls: int | None = None,
    executor: Executor | None = None,
    out: str | os.PathLike[str] | None = None,
    fresh: bool = False,
    overwrite: bool = False,
    decision: str | None = None,
) -> LadderResult:
    """Run `agent(door, input)` `runs` times an input at each rung, every run in a process of its own.

    The arguments are the flags of `python -m arcops.ladder`. The agent's side effects happen in every run unless
    they are stubbed. The same call resumes a ladder that was interrupted.
    """
    target = Target(spec_of(agent), capture, (include,) if isinstance(include, str) else tuple(include))
    variants = plan_variants(order, views, pins)
    plan = Plan(
        target, load_inputs(inputs), runs, variants, seed, provider, stub_writes, dict(stubs or {}), decision=decision
    )
    command = shlex.join(["arcops.run_ladder", target.spec])
    effort = effort_for(plan, jobs, timeout_s, max_calls, executor)
    return carry_out(plan, effort, executor, command=command, out=out, fresh=fresh, overwrite=overwrite)


def effort_for(
    plan: Plan, jobs: int | None, timeout_s: float | None, max_calls: int | None, executor: Executor | None
) -> Effort:
    if (jobs is not None and jobs < 1) or (timeout_s is not None and not timeout_s > 0) or (max_calls or 0) < 0:
        raise ArcopsError("jobs must be 1 or more, timeout_s above 0, and max_calls 0 or more. Correct the call.")
    return Effort(jobs or (cores() if executor is None else len(plan.inputs)), timeout_s, max_calls)


def carry_out(
    plan: Plan,
    effort: Effort,
    executor: Executor | None,
    *,
    command: str,
    out: str | os.PathLike[str] | None,
    fresh: bool,
    overwrite: bool,
    announce: Callable[[Folder, int], None] | None = None,
) -> LadderResult:
    """`announce` is told the folder, and how many runs are already in it, before the first new run."""
    identity = digest([arcops.__version__, dataclasses.asdict(plan), checked_code_of(plan.target, plan.environment)])
    with folder_for(identity, out, fresh=fresh, overwrite=overwrite) as folder:
        positions = range(len(plan.inputs))
        done = sum(Journal(folder.work, position).count_runs() for position in positions)
        if announce is not None:
            announce(folder, done)
        try:
            with Progress("runs", plan.total, done=done) as progress:
                if executor is None:
                    stopped = Schedule(plan, effort, folder.work, positions).run(progress.advance)
                else:
                    stopped = run_on(executor, plan, effort, folder.work, progress.advance)
            result = measure(plan, folder, command, stopped)
        except KeyboardInterrupt:
            message = f"Interrupted. The finished runs are kept in {folder.path}, and the same command resumes."
            raise KeyboardInterrupt(message) from None
        folder.save(result)
    return result
