"""Runs that differ only in a write, an unreturned answer or a further choice, and answers from out of sight."""

import os

import pytest

from tests.support.mock_endpoint import Raw, completion, failure
from tests.support.user import agreement, not_measured, rung

pytest_plugins = ["tests.support.fixtures"]

ASKS = """
import json, os, pathlib, socket, subprocess
import plain

def ask(task, **body):
    return plain.ask("/v1/chat/completions", messages=[{{"role": "user", "content": task}}], **body)

def said(task):
    return ask(task)["choices"][0]["message"]["content"]

def run(task):
    {}
"""


@pytest.fixture
def ladder(user, service):
    service.say = lambda request: f"amount {service.pick(request)}"

    def run(body, *flags, on_import="", **options):
        user.write(ASKS.format(body) + on_import)
        return user.ladder("agent.py:run", "--capture", *flags, inputs="a", runs=2, **options)

    return run


def test_a_write_is_a_decision_when_nothing_else_is(ladder):
    done = ladder("plain.post('/refunds', {'what': said(task)}); return 'done'")
    assert (agreement(done), agreement(done, on="outcome"), agreement(done, "sampling")) == (0, 1, 1)


def test_an_agent_that_returns_nothing_is_judged_by_its_model_s_answers(ladder):
    done = ladder("said(task)")
    assert [step["step"] for step in rung(done, "nothing")["flip_set"]] == ["answers"]


@pytest.mark.parametrize("steady", ["Action: notify the customer", "```python\nprint(1)\n```"], ids=["prose", "code"])
def test_what_looks_like_a_call_in_the_last_reply_does_not_displace_the_output(steady, ladder, service):
    service.say = lambda request: f"Verdict: {service.pick(request)}\n{steady}"
    assert agreement(ladder("return said(task).split()[1]")) == 0


def test_every_choice_counts(ladder, service):
    def two_choices(request):
        texts = "Action: look[0]", f"Action: refund[{service.pick(request)}]"
        return Raw(completion("") | {"choices": [completion(text)["choices"][0] for text in texts]})

    service.rule = two_choices
    done = ladder("ask(task, n=2); return 'done'")
    assert (agreement(done), agreement(done, on="text"), agreement(done, "sampling")) == (0, 0, 1)


def test_an_earlier_answer_does_not_make_good_a_later_failure(ladder, service):
    service.rule = lambda request: failure(404, "No such model.") if request.body["model"] == "gone" else None
    done = ladder("said(task)\n    try: ask(task, model='gone')\n    except RuntimeError: return 'sorry'")
    not_measured(done, "failed_calls")
    assert [each["refused"] for each in done.json["rungs"]] == [[]] * 3


def test_a_time_in_a_reply_of_an_unknown_format_is_no_decision(ladder, service):
    service.other = lambda request: Raw({"answer": "refund", "took_ms": len(service.requests)})
    assert agreement(ladder("return plain.ask('/infer', prompt=task)['answer']", order="clock")) == 1


@pytest.mark.parametrize(("name", "rest"), [("llm_cache.json", "said(task); "), ("memo.json", "")])
def test_a_cache_that_is_already_warm_is_named(name, rest, ladder, user):
    user.write('{"a": "refund"}', name)
    done = ladder(f"{rest}return json.loads(pathlib.Path({name!r}).read_text())[task]")
    assert name in not_measured(done, "state")["cause"]


@pytest.fixture
def curl(user):
    """A stand-in, which reaches nothing and notes that it ran."""
    user.write("#!/bin/sh\necho >> ran\n", "curl")
    (user.folder / "curl").chmod(0o755)


@pytest.mark.skipif(os.name != "posix", reason="the stand-in is a shell script")
@pytest.mark.parametrize("line", ["subprocess.run(['./curl'])", "os.system('true && ./curl')"])
def test_a_network_program_is_a_connection_even_beside_a_model_call(line, ladder, user, curl):
    body = f"said(task); {line}; return 'done'"
    stopped = ladder(body, "--max-calls", 50)
    assert (stopped.status, (user.folder / "ran").exists()) == (2, False)
    assert "curl" in not_measured(ladder(body), "connection")["cause"]


def test_a_connection_opened_on_import_is_not_measured_and_stops_a_budget(ladder):
    link = "LINK = socket.create_connection(('127.0.0.1', int(os.environ['URL'].rpartition(':')[2])))\n"
    assert "opened on import" in not_measured(ladder("return 'done'", on_import=link), "connection")["cause"]
    assert ladder("return 'done'", "--max-calls", 5, on_import=link).status == 2


def test_a_gate_does_not_give_a_figure_that_was_not_measured(ladder):
    done = ladder("return said(task)", "--max-calls", 1, "--fail-under", 0.9)
    assert (done.status, "0.0000" in done.err) == (1, False)
    assert "the budget of 1 model call was spent" in done.json["verdict"]


def test_methods_of_two_objects_are_not_the_same(user):
    user.write("""
        class Desk:
            def handle(self): pass

        def agent(door, task):
            door.decide("route", Desk().handle)
            return "done"
    """)
    done = user.ladder("agent.py:agent", inputs="a", runs=2, order="rng")
    assert "method" in not_measured(done, "incomparable")["cause"]
