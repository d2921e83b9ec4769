"""Runs that differ are never counted as agreeing, and every command means one thing by "the same".

Pairs of values are generated from a seed, as source text, so that an agent in another process can hold them too.
"""

import itertools
import json
import random
import runpy
from typing import NamedTuple

import pytest

import arcops
from tests.support.user import agreement, not_measured, rung

pytest_plugins = ["tests.support.fixtures"]

CLASSES = """
import collections, dataclasses, decimal, enum

@dataclasses.dataclass
class Refund: order: int

@dataclasses.dataclass
class Cancel: order: int

Ship, Hold = collections.namedtuple("Ship", "order"), collections.namedtuple("Hold", "order")
Plan, Mood = enum.Enum("Plan", "first"), enum.Enum("Mood", "first")

class Answer:
    def __init__(self, text): self.text = text

class Shy(Answer):
    def __repr__(self): return "an answer"
"""
AGENTS = """
def side(door, number):
    return PAIRS[int(number)][door.order("side", {"left", "right"})[0] == "right"]

def decides(door, number):
    door.decide("plan", side(door, number))
    return "done"
"""


class Pair(NamedTuple):
    kind: str
    same: bool
    is_json: bool
    a: str
    b: str


def generate(seed):
    rng = random.Random(seed)

    def nested(kind, same, is_json, a, b):
        """The two values at the same random place inside equal surroundings."""
        for _ in range(rng.randrange(3)):
            shapes = ["[{n}, {x}]", "{{'n': {n}, 'x': {x}}}"] + ([] if is_json else ["({x}, {n})"])
            shape, n = rng.choice(shapes), rng.randrange(100)
            a, b = shape.format(n=n, x=a), shape.format(n=n, x=b)
        return Pair(kind, same, is_json, a, b)

    n, long = rng.randrange(2, 1000), "".join(rng.choices("abc ", k=5000))
    as_json = {
        "int and float": (f"{n}", f"{n}.0"),
        "int and bool": ("1", "True"),
        "number and text": (f"{n}", f"'{n}'"),
        "none and empty": ("None", "''"),
        "near floats": ("0.1 + 0.2", "0.3"),
        "large ints": ("2**63", "2**63 + 1"),
        "letter case": ("'refund'", "'Refund'"),
        "list order": (f"[0, {n}]", f"[{n}, 0]"),
        "late in a text": (repr(long + "a"), repr(long + "b")),
        "late in a list": ("[*range(900), 0]", "[*range(900), 1]"),
        "addresses in text": ("'fault at 0x10'", "'fault at 0x20'"),
    }
    as_python = {
        "dataclasses": (f"Refund({n})", f"Cancel({n})"),
        "named tuples": (f"Ship({n})", f"Hold({n})"),
        "enums": ("Plan.first", "Mood.first"),
        "class and dict": (f"Refund({n})", f"{{'order': {n}}}"),
        "tuple and list": (f"(1, {n})", f"[1, {n}]"),
        "set and list": (f"{{{n}}}", f"[{n}]"),
        "sets": (f"{{0, {n}}}", f"{{1, {n}}}"),
        "types of keys": (f"{{{n}: 0}}", f"{{'{n}': 0}}"),
        "bytes and text": ("b'refund'", "'refund'"),
        "decimal and text": (f"decimal.Decimal({n})", f"'{n}'"),
    }
    return [
        *(nested(kind, False, True, *values) for kind, values in as_json.items()),
        *(nested(kind, False, False, *values) for kind, values in as_python.items()),
        nested("key order", True, True, f"{{'a': 1, 'b': {n}}}", f"{{'b': {n}, 'a': 1}}"),
        nested("equal long texts", True, True, repr(long), repr(long)),
        nested("set order", True, False, "set([0, 8, 16])", "set([16, 8, 0])"),
        nested("equal dataclasses", True, False, f"Refund({n})", f"Refund({n})"),
    ]


PAIRS = generate(seed=0)
NOT_DATA = {
    "an object": ("Answer('refund')", "Answer('cancel')"),
    "an object with one repr": ("Shy('refund')", "Shy('cancel')"),
    "inside data": ("{'answer': [Answer(1)]}", "{'answer': [Answer(2)]}"),
    "a function": ("lambda: 1", "lambda: 2"),
}


def source_of(pairs):
    return f"{CLASSES}\nPAIRS = [{', '.join(f'({a}, {b})' for a, b in pairs)}]\n{AGENTS}"


def values_of(folder, a, b):
    (folder / "values.py").write_text(source_of([(a, b)]), encoding="utf-8")
    return runpy.run_path(str(folder / "values.py"))["PAIRS"][0]


def record_both(folder, values, role):
    """An agent that takes one of the values by a draw, and its tape for each."""

    def agent(door, task):
        value = values[door.call("side", lambda: next(sides))]
        if role == "output":
            return value
        door.decide("plan", value)
        return "done"

    sides = iter([0, 1])
    return agent, [arcops.record(agent, "task", tape=folder / name).tape for name in ("a.tape", "b.tape")]


def every(pairs):
    return pytest.mark.parametrize("pair", pairs, ids=[pair.kind for pair in pairs])


@pytest.mark.parametrize("target", ["decides", "side"])
def test_the_ladder(target, user):
    user.write(source_of((pair.a, pair.b) for pair in PAIRS))
    done = user.ladder(f"agent.py:{target}", inputs=range(len(PAIRS)), runs=4, order="order")
    flipped = {PAIRS[step["input"]].kind for step in rung(done, "nothing")["flip_set"]}
    assert flipped == {pair.kind for pair in PAIRS if not pair.same}
    assert (agreement(done, "order"), done.json["not_measured"]) == (1, [])


@every(PAIRS)
@pytest.mark.parametrize("role", ["decision", "output"])
def test_diff_and_blame(pair, role, tmp_path):
    agent, tapes = record_both(tmp_path, values_of(tmp_path, pair.a, pair.b), role)
    assert arcops.diff(*tapes).same == pair.same
    assert [draw.site for draw in arcops.blame(*tapes, agent).draws] == ([] if pair.same else ["side"])


@every(PAIRS)
def test_repeat_and_score(pair, tmp_path):
    values = itertools.cycle(values_of(tmp_path, pair.a, pair.b))
    rows = tmp_path / "rows.jsonl"
    result = arcops.repeat(
        lambda door, task: door.decide("plan", next(values)), ["task"], scorer=lambda *_: True, runs=2, out=rows
    )
    assert [arcops.score(each).trajectories.agreement.estimate for each in (result, rows)] == [pair.same] * 2


@every([pair for pair in PAIRS if pair.is_json and pair.kind != "int and float"])
def test_as_the_arguments_of_a_tool_call(pair, tmp_path):
    """Scan, score and diff each read the call from a model's reply. In its JSON, 1 and 1.0 are one number."""

    def reply(value):
        function = {"name": "refund", "arguments": json.dumps({"value": value})}
        return {"role": "assistant", "tool_calls": [{"id": "call_1", "type": "function", "function": function}]}

    class Model:
        model = "mock"

        def complete(self, request):
            return {"choices": [{"message": replies[1], "finish_reason": "tool_calls"}]}

    replies = [reply(value) for value in values_of(tmp_path, pair.a, pair.b)]
    asked = {"role": "user", "content": "My mug is broken."}
    [step] = arcops.scan(Model(), [asked, replies[0]], samples=2, jobs=1).steps
    rows = [{"task": "mug", "passed": True, "messages": [asked, each]} for each in replies]
    for name, message in zip("ab", replies, strict=True):
        with arcops.recording(tmp_path / name) as door:
            door.model("plan", lambda _, message=message: {"choices": [{"message": message}]}, {"messages": [asked]})
    found = {
        "scan": step.flips == 0,
        "score": arcops.score(rows).trajectories.agreement.estimate == 1,
        "diff": not arcops.diff(tmp_path / "a", tmp_path / "b").decision_changed,
    }
    assert found == dict.fromkeys(found, pair.same)


@pytest.mark.parametrize("kind", NOT_DATA)
class TestAnOutputThatIsNotData:
    def test_the_ladder(self, kind, user):
        user.write(source_of([NOT_DATA[kind]]))
        done = user.ladder("agent.py:side", inputs=[0], runs=4, order="order")
        not_measured(done, "incomparable")
        figure = rung(done, "nothing")["agreement"]["outcome"]
        assert figure["n"] == 0
        assert done.json["leak_check"] != "passed"

    def test_diff_and_blame(self, kind, tmp_path):
        agent, tapes = record_both(tmp_path, values_of(tmp_path, *NOT_DATA[kind]), "output")
        differences = arcops.diff(*tapes)
        assert not differences.same
        for result in (differences, arcops.blame(*tapes, agent)):
            assert [entry.kind for entry in result.not_measured] == ["incomparable"]
            assert "not measured" in result.verdict
