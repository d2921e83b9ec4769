"""Scoring a million JSON Lines rows against parsing them, in CPU time and peak memory.

python -m tests.benchmarks.score
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import arcops

ROWS = 1_000_000
ROUNDS = 3


def write_rows(path, tasks, wide):
    rng = random.Random(0)
    with path.open("w", encoding="utf-8") as file:
        for index in range(ROWS):
            row = {"task_id": f"task-{index % tasks}", "trial": index // tasks, "passed": rng.random() < 0.7}
            if wide:
                row |= {"steps": rng.randint(1, 50), "completion_tokens": rng.randint(50, 9000), "model": "m"}
            file.write(json.dumps(row) + "\n")


def parse(path):
    with open(path, encoding="utf-8") as file:
        for line in file:
            json.loads(line)


def measure(path):
    """Runs in a process of its own, so that the peak is this file's."""
    seconds = {parse: [], arcops.score: []}
    for _ in range(ROUNDS):
        for work, taken in seconds.items():
            started = time.process_time()
            work(path)
            taken.append(time.process_time() - started)
    parsing, scoring = map(min, seconds.values())
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"parse {parsing:.2f} s, score {scoring:.2f} s, ratio {scoring / parsing:.2f}, peak {peak_mb:.0f} MB")


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.jsonl"
        for tasks, wide in ((1_000, False), (200_000, False), (200_000, True), (ROWS, False)):
            write_rows(path, tasks, wide)
            print(f"{tasks:,} tasks x {ROWS // tasks:,} trials, {6 if wide else 3} columns: ", end="", flush=True)
            subprocess.run([sys.executable, "-m", __spec__.name, path], check=True)


if __name__ == "__main__":
    measure(sys.argv[1]) if sys.argv[1:] else main()
