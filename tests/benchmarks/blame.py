"""Blame on planted causes, and the cascade of one forced flip on the reference agent.

python -m tests.benchmarks.blame [planted] [noisy] [cascade]
"""

import contextlib
import random
import statistics
import sys
import tempfile
from collections import Counter
from pathlib import Path

import arcops
from arcops.examples.shop import INPUTS
from arcops.examples.support_desk import agent
from arcops.report.text import interval, table
from arcops.stats.intervals import ratio_interval
from arcops.tape.reader import read_tape
from arcops.traces.trace import trace_of
from tests.debug.planted import SHAPES, Desk, Planted
from tests.debug.support import TAPES, World, sites

SEEDS = 20
NOISY_SEEDS = 100
VERDICTS = ("the cause", "endpoint", "undecided", "a wrong set")
PARENTS = 5


def planted(folder):
    rows = []
    for shape in SHAPES:
        for count in (1, 2, 3):
            exact, minimal, reruns = 0, 0, []
            for seed in range(SEEDS):
                subject = Planted(seed, count, shape)
                result = arcops.blame(*subject.record_both(folder), subject, live=500 if shape == "model" else 0)
                exact += sorted((draw.site, draw.n) for draw in result.draws) == subject.expected
                minimal += result.minimal
                reruns.append(result.reruns)
            rows.append((shape, count, f"{exact}/{SEEDS}", minimal, statistics.median(reruns), max(reruns)))
    return table(("causes act", "planted", "exact", "minimal", "median reruns", "most"), rows)


def noisy(_folder):
    """The model decides as B at one rate when the cause is in its prompt, and at another when it is not."""
    desk, rows = Desk(World()), []
    for rates in ((0, 1), (0.1, 0.9), (0.2, 0.7), (0.5, 0.5)):
        verdicts, calls = Counter(), []
        for seed in range(NOISY_SEEDS):
            rng = random.Random(seed)
            desk.answer = lambda moved, rng=rng, rates=rates: rng.random() < rates[moved]
            result = arcops.blame(*TAPES, desk, live=500)
            named = "the cause" if sites(result) == ["y"] and rates[0] != rates[1] else "a wrong set"
            verdicts["endpoint" if result.sampling.noise else named if result.minimal else "undecided"] += 1
            calls.append(result.sampling.calls)
        rows.append((*rates, *(verdicts[name] for name in VERDICTS), statistics.median(calls)))
    return table(("without", "with", *VERDICTS, "median calls"), rows)


def runner_up(call):
    """The option that the simulated model scored highest after the one that it chose."""
    token = call.outcome.value["choices"][0]["logprobs"]["content"][1]
    rivals = [each for each in token["top_logprobs"] if each["token"] != token["token"]]
    return max(rivals, key=lambda each: each["logprob"])["token"]


def forks_of(parent, folder):
    """For each step but the last: the step, and the forks with its runner-up and with its own choice forced."""
    tape = read_tape(parent)
    draws = tape.draws
    for step in trace_of(tape).steps[:-1]:
        call = draws[draws.index(step.draw) - 1]
        yield step, *(
            arcops.fork(
                parent, agent, at=step.name, force=action, tape=folder / "fork.tape", overwrite=True,
                replay="harness,transport",
            )
            for action in (runner_up(call), step.action)
        )  # fmt: skip


def cascade(folder):
    names = ("every flip", "control", "flip less control", "flips at a margin under 0.5", "outcome changed")
    sums, counts = ({name: [0] * len(INPUTS) for name in names} for _ in range(2))
    by_step, depths = {}, Counter()
    for ticket, given in enumerate(INPUTS):
        for _ in range(PARENTS):
            parent = folder / "parent.tape"
            arcops.record(agent, given["input"], tape=parent, close="sampling", overwrite=True)
            for step, flipped, control in forks_of(parent, folder):
                close_call = flipped.cascade if step.margin < 0.5 else None
                changed = flipped.ending != flipped.parent_ending
                figures = (flipped.cascade, control.cascade, flipped.cascade - control.cascade, close_call, changed)
                for name, figure in zip(names, figures, strict=True):
                    sums[name][ticket] += figure or 0
                    counts[name][ticket] += figure is not None
                by_step.setdefault(step.name, []).append(flipped.cascade)
                depths[flipped.cascade] += 1
    rows = [(name, interval(ratio_interval(sums[name], counts[name])), sum(counts[name])) for name in names]
    steps = ", ".join(f"{name} {statistics.mean(each):.2f}" for name, each in by_step.items())
    return f"{table(('later decisions changed', 'mean', 'forks'), rows)}\n{steps}\n{sorted(depths.items())}"


if __name__ == "__main__":
    parts = {"planted": planted, "noisy": noisy, "cascade": cascade}
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            print(parts[name](Path(scratch)), end="\n\n", flush=True)
