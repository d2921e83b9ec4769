"""Ladders measured from journals that are written directly, so that thousands of runs cost no processes."""

from pathlib import Path

from arcops.ladder.journal import Journal
from arcops.ladder.measure import measure
from arcops.ladder.plan import Plan, plan_variants
from arcops.ladder.trial import Row
from arcops.runner.folder import Folder
from arcops.runner.targets import Target
from arcops.traces.trace import Step, Trace

SITES = [("today", "clock", "agent.py:1"), ("dice", "rng", "agent.py:2")]


def measured(behaviour, *, inputs, runs, order="clock", pins=0, folder="synthetic"):
    """`behaviour(variant, input, repeat)` gives the steps as (name, action[, margin[, prompt]]), or None to crash."""
    plan = Plan(Target("agent.py:run"), list(range(inputs)), runs, plan_variants(order, "none", pins))
    folder = Folder(Path(folder))
    for position in range(inputs):
        journal = Journal(folder.work, position)
        for number, variant in enumerate(plan.variants):
            for repeat in range(runs):
                journal.add(_row(number, repeat, behaviour(variant, position, repeat)).to_json())
    return measure(plan, folder, "test", None)


def _row(variant, repeat, steps):
    if steps is None:
        return Row(variant, repeat, Trace(error="ValueError: no"), "crashed")
    trace = Trace(tuple(Step(*step) for step in steps), output=steps[-1][1], text=steps[-1][1])
    return Row(variant, repeat, trace, "finished", sites=SITES)
