"""Ladders measured from journals that are written directly, so that thousands of runs cost no processes."""

from pathlib import Path

from arcops.ladder.journal import Journal
from arcops.ladder.measure import measure
from arcops.ladder.plan import Plan, plan_variants
from arcops.ladder.workspace import Workspace
from arcops.runner.targets import Target


def measured(behaviour, *, inputs, runs, order="clock", pins=0, folder="synthetic"):
    """`behaviour(variant, input, repeat)` gives the steps as (name, action[, margin[, prompt]]), or None to crash."""
    plan = Plan(Target("agent.py:run"), list(range(inputs)), runs, plan_variants(order, "none", pins))
    workspace = Workspace(Path(folder))
    for position in range(inputs):
        journal = Journal(workspace.work, position)
        journal.open()
        for number, variant in enumerate(plan.variants):
            for repeat in range(runs):
                journal.add({"variant": number, "repeat": repeat} | _row(behaviour(variant, position, repeat)))
    return measure(plan, workspace, "test", None)


def _row(steps):
    if steps is None:
        return {"status": "crashed", "error": "ValueError: no"}
    steps = [(*step, *(None, "")[len(step) - 2 :]) for step in steps]
    sites = [("today", "clock", "agent.py:1"), ("dice", "rng", "agent.py:2")]
    return {"status": "finished", "steps": steps, "output": steps[-1][1], "text": steps[-1][1], "sites": sites}
