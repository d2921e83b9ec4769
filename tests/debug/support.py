import importlib.util
import textwrap
from datetime import UTC, datetime
from pathlib import Path

import arcops

TAPES = ("a.tape", "b.tape")
MORNING, EVENING = datetime(2026, 3, 2, 9, 15, 7, tzinfo=UTC), datetime(2026, 3, 5, 18, 40, 51, tzinfo=UTC)


class World:
    """What an agent meets. It is on side 0 for tape A, and on side 1 for tape B and from then on."""

    def __init__(self):
        self.side = 0
        self.calls = []

    def pick(self, a, b):
        return (a, b)[self.side]

    def read(self, door, site, a, b):
        """A draw that is `a` on tape A and `b` on tape B."""
        return door.call(site, lambda: self.note(site) or self.pick(a, b))

    def note(self, *call):
        self.calls.append(call)

    def record(self, agent, *args):
        """The clock, the random numbers and the ids differ between the two, and are the same in every test."""
        for self.side, tape in enumerate(TAPES):
            start = self.pick(MORNING, EVENING)
            arcops.record(agent, *args, tape=tape, close="clock,rng,id", seed=self.side, clock_start=start)
        self.calls.clear()
        return TAPES


def chat(text, **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def prompt_of(request):
    return request["messages"][-1]["content"]


def save(source, name="agent.py"):
    Path(name).write_text(textwrap.dedent(source), encoding="utf-8")
    # Python takes an edit of the same length within the same second for no edit.
    Path(importlib.util.cache_from_source(name)).unlink(missing_ok=True)


def cut_short(tape, lines):
    Path(tape).write_bytes(b"".join(Path(tape).read_bytes().splitlines(keepends=True)[:lines]))


def sites(result):
    return [draw.site for draw in result.draws]
