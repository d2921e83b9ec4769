"""The ladder against one fresh interpreter a run, and against itself at ten times the runs.

    python -m tests.benchmarks.ladder

Time is CPU time over all processes, which other work on the machine disturbs less than it does the wall clock.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
INPUTS, RUNS, SETS = 24, 4, 10
FRESH_RUNS = 48
ONE_RUN = """
import sys, arcops
from arcops.examples.support_desk import INPUTS, agent
arcops.record(agent, INPUTS[int(sys.argv[1]) % len(INPUTS)]["input"])
"""
# Run in a process of its own, so that its figures for children cover the workers and nothing else.
METER = """
import json, resource, subprocess, sys, time
started = time.monotonic()
for command in json.loads(sys.argv[1]):
    subprocess.run(command, check=True, capture_output=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps({"cpu": used.ru_utime + used.ru_stime, "wall": time.monotonic() - started, "kb": used.ru_maxrss}))
"""


def cost(commands):
    with tempfile.TemporaryDirectory() as folder:
        command, environment = [sys.executable, "-c", METER, json.dumps(commands)], {"PYTHONPATH": str(ROOT)}
        return json.loads(subprocess.check_output(command, cwd=folder, env=os.environ | environment))


def ladder(runs):
    return cost([[sys.executable, "-m", "arcops.ladder", "--runs", str(runs), "--json"]])


def main():
    fresh = cost([[sys.executable, "-c", ONE_RUN, str(number)] for number in range(FRESH_RUNS)])
    small, large = ladder(RUNS), ladder(10 * RUNS)
    count = INPUTS * 10 * RUNS * SETS
    for clock in ("cpu", "wall"):
        each, each_fresh = large[clock] / count, fresh[clock] / FRESH_RUNS
        print(f"{clock}: {each * 1000:.1f} ms a run, {each_fresh / each:.1f} times faster than a fresh interpreter;")
        print(f"  {count:,} runs take {large[clock]:.0f} s, {large[clock] / small[clock]:.1f} times a tenth of them")
    print(
        f"peak memory: {large['kb'] / 1024:.0f} MB, {large['kb'] / small['kb']:.2f} times that of a tenth of the runs"
    )


if __name__ == "__main__":
    main()
