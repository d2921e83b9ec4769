"""How often `why` names a planted cause, beside a ladder with as many calls. The model is simulated.

    python -m tests.benchmarks.why [CASES] [ROW ...]

The desk has 8 tickets, and the cause acts on half of them at one step. Every step slips one time in fifty, and the
replies of two tools differ in every run. The ladder is right if it stars the cause's source and no innocent one.
"""

import sys
import tempfile
from pathlib import Path

from arcops.report.text import table
from tests.causes.planted import Plant, calls_to, named, plant, why
from tests.support.service import Service
from tests.support.user import User

BUDGET, TICKETS = 300, 8
SOURCES = {"tools": "order", "today": "clock", "tone": "rng", "session": "id", "stock": "transport"}
# The steps of a run, the effect, and how many parts of the prompt must all lean one way.
ROWS = {
    "strong": (3, 0.8, 1),
    "medium": (3, 0.6, 1),
    "weak": (3, 0.4, 1),
    "none": (3, 0.0, 1),
    "long": (12, 0.8, 1),
    "joint": (3, 0.9, 2),
}


def ladder(user):
    flags = ("--capture", "--inputs", "inputs.txt", "--views", "none", "--order", ",".join(SOURCES.values()), "--json")
    runs = max(2, BUDGET // (TICKETS * int(user.env["STEPS"]) * (len(SOURCES) + 1)))
    rungs = user.arcops("ladder", "desk.py:run", "--runs", runs, *flags).json["rungs"]
    starred = {rung["name"] for rung in rungs if rung["against"] and rung["changes"]["decisions"]["measurable"]}
    return sorted(part for part, source in SOURCES.items() if source in starred)


def trial(find, seed, steps, effect, count):
    """Whether exactly the causes were named, whether an innocent site was, and the calls."""
    parts = tuple(list(SOURCES)[(seed + at) % len(SOURCES)] for at in range(count))
    with tempfile.TemporaryDirectory() as folder, Service() as service:
        user, cause = User(Path(folder), service.url), Plant(parts, 1 + seed % steps, effect)
        affected = range(seed % 2, TICKETS, 2)
        plant(user, service, cause, steps=steps, tickets=TICKETS, affected=affected, slip=0.02, seed=seed)
        found, guilty = set(find(user)), set(parts if effect else ())
        return found == guilty, bool(found - guilty), calls_to(service)


def main(cases="10", *names):
    finders = {"why": lambda user: named(why(user, "--max-calls", BUDGET).json), "ladder": ladder}
    rows = []
    for name in names or ROWS:
        for method, find in finders.items():
            right, innocent, calls = zip(*(trial(find, seed, *ROWS[name]) for seed in range(int(cases))), strict=True)
            rows.append((name, *ROWS[name], method, f"{sum(right)} of {cases}", sum(innocent), max(calls)))
            print(*rows[-1], file=sys.stderr)
    print(table(("case", "steps", "effect", "causes", "method", "right", "innocent", "most calls"), rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
