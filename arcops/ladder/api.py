"""`run_ladder`: plan, run and measure."""

import dataclasses
import os
import shlex
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from typing import Any

import arcops
from arcops.errors import ArcopsError
from arcops.ladder.climb import Climb, Effort
from arcops.ladder.journal import Journal
from arcops.ladder.measure import measure
from arcops.ladder.plan import Plan, plan_variants
from arcops.ladder.remote import climb_on
from arcops.ladder.result import LadderResult
from arcops.ladder.trial import digest, inspect_agent
from arcops.ladder.workspace import Workspace, workspace_for
from arcops.progress import Progress
from arcops.runner.pool import cores
from arcops.runner.targets import Function, Target, spec_of
from arcops.runner.tasks import Inputs, load_inputs
from arcops.runner.worker import RunLost, Worker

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
) -> LadderResult:
    """Run `agent(door, input)` `runs` times an input at each rung, every run in a process of its own.

    The arguments are the flags of `python -m arcops.ladder`. The agent's side effects happen in every run unless
    they are stubbed. The same call resumes a ladder that was interrupted.
    """
    target = Target(spec_of(agent), capture, (include,) if isinstance(include, str) else tuple(include))
    variants = plan_variants(order, views, pins)
    plan = Plan(target, load_inputs(inputs), runs, variants, seed, provider, stub_writes, dict(stubs or {}))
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
    announce: Callable[[Workspace, int], None] | None = None,
) -> LadderResult:
    """`announce` is told the folder, and how many runs are already in it, before the first new run."""
    identity = digest([arcops.__version__, dataclasses.asdict(plan), _code_digest(plan)])
    with workspace_for(identity, out, fresh=fresh, overwrite=overwrite) as workspace:
        positions = range(len(plan.inputs))
        done = sum(1 for position in positions for _ in Journal(workspace.work, position).rows())
        if announce is not None:
            announce(workspace, done)
        try:
            with Progress("runs", plan.total, done=done) as progress:
                if executor is None:
                    stopped = Climb(plan, effort, workspace.work, positions).run(progress.advance)
                else:
                    stopped = climb_on(executor, plan, effort, workspace.work, progress.advance)
            result = measure(plan, workspace, command, stopped)
        except KeyboardInterrupt:
            message = f"Interrupted. The finished runs are kept in {workspace.folder}, and the same command resumes."
            raise KeyboardInterrupt(message) from None
        workspace.save(result)
    return result


def _code_digest(plan: Plan) -> str:
    """Also the check that the agent loads, before any folder is made or any run paid for."""
    with Worker(plan.target, environment=plan.environment) as worker:
        try:
            return str(worker.run(inspect_agent, dataclasses.astuple(plan.target)))
        except RunLost as lost:
            raise ArcopsError(f"Cannot load {plan.target.spec}. {lost} Check what runs on import.") from None
