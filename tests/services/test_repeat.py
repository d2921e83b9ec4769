"""`repeat` measures one version of one agent, whatever its options."""

import dataclasses
import json

import pytest

import arcops

pytest_plugins = ["tests.support.fixtures"]

FILES = {
    "agent.py": "import words\n\ndef agent(door, task):\n    return ['old', words.WORD]\n",
    "words.py": "WORD = 'old'\n",
    "scorer.py": "def check(task, output):\n    return 'old' == 'old'[:3]\n",
}


def repeat(user):
    options = ["--inputs", "inputs.txt", "--scorer", "scorer.py:check", "--runs", 2, "--out", "rows.jsonl"]
    return user.arcops("repeat", "agent.py:agent", *options)


@pytest.fixture
def first_row(user):
    """A job that was interrupted after one run, whose row has a mark by which to know it."""
    for name, source in (FILES | {"inputs.txt": "a\nb\n"}).items():
        user.write(source, name)
    repeat(user).ok()
    row = json.dumps(json.loads(user.read("rows.jsonl").splitlines()[0]) | {"seconds": 12345.5}) + "\n"
    user.write(row, "rows.jsonl")
    return row


def test_it_resumes_when_nothing_has_changed(user, first_row):
    repeat(user).ok()
    assert (user.read("rows.jsonl").count("\n"), user.read("rows.jsonl").count("12345.5")) == (4, 1)


@pytest.mark.parametrize("name", FILES)
def test_it_does_not_resume_across_a_change_of_code(name, user, first_row):
    user.write(FILES[name].replace("'old'", "'newer'", 1), name)
    done = repeat(user)
    assert (done.status, user.read("rows.jsonl")) == (2, first_row)
    assert "--overwrite" in done.err


@dataclasses.dataclass
class Quote:
    price: tuple


class Receipt:
    """Not data."""


CALLED = []


def quoting(door, task):
    CALLED.append((Quote((30, "EUR")), Receipt()))
    return CALLED[-1]


def counting(door, task):
    CALLED.append(task)
    return len(CALLED)


@pytest.mark.parametrize("timeout_s", [None, 300])
class TestATimeLimit:
    def scored(self, agent, timeout_s):
        CALLED.clear()
        seen = []
        arcops.repeat(agent, ["mug"], scorer=lambda _, output: not seen.append(output), runs=3, timeout_s=timeout_s)
        return seen

    def test_leaves_the_scorer_the_object_that_the_agent_returned(self, timeout_s):
        seen = self.scored(quoting, timeout_s)
        assert len(seen) == 3 and list(map(id, seen)) == list(map(id, CALLED))

    def test_leaves_state_in_memory_as_it_was(self, timeout_s):
        assert self.scored(counting, timeout_s) == [1, 2, 3]

    def test_takes_a_function_that_has_no_name(self, timeout_s):
        assert self.scored(lambda door, task: (task,), timeout_s) == [("mug",)] * 3
