"""Each experiment's calls and tokens are those that the endpoint saw. Its replies read 11 tokens and write 3."""

import itertools
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import arcops
from arcops.cli.main import main
from arcops.report import render_text
from arcops.report.kinds import result_type
from arcops.results import Usage
from tests.support.mock_endpoint import MockEndpoint, completion, failure

PRICE = (1000, 2000)
ONE_STEP = [{"role": "user", "content": "My mug is cracked."}, {"role": "assistant", "content": "reship"}]
AGENT = """
import json, os, urllib.request

def ask(text):
    body = json.dumps({"model": "mock", "messages": [{"role": "user", "content": text}]}).encode()
    with urllib.request.urlopen(urllib.request.Request(os.environ["URL"] + "/chat/completions", body)) as response:
        return json.load(response)["choices"][0]["message"]["content"]

def run(task):
    first = ask(task)
    if task == "die":
        os._exit(3)
    return ask(first)

def check(task, output):
    return True
"""


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with MockEndpoint(["reship"]) as running:
        monkeypatch.setenv("URL", running.base_url)
        Path("billed.py").write_text(AGENT)
        Path("tasks.txt").write_text("mug\nplate\n")
        yield running
    sys.modules.pop("billed", None)


@pytest.fixture
def client(endpoint):
    return arcops.Client(endpoint.base_url, "mock")


@pytest.fixture
def printed(capsys):
    def run(line):
        main([*line.split(), "--price", "1000,2000", "--json"])
        out, err = capsys.readouterr()
        assert out, err
        return json.loads(out)

    return run


def ask(door, site, text):
    client = arcops.Client(os.environ["URL"], "mock")
    reply = door.model(site, client.complete, {"model": "mock", "messages": [{"role": "user", "content": text}]})
    return reply["choices"][0]["message"]["content"]


def agent(door, task):
    first = ask(door, "first", task)
    door.call("look_up", len, first)
    return ask(door, "second", first)


def passes(task, output):
    return True


def assert_used(result, calls, answered=None):
    answered = calls if answered is None else answered
    data = result if isinstance(result, dict) else result.to_json()
    assert (data["calls"], data["tokens"]) == (calls, 14 * answered)
    assert Usage(**data["usage"]) == Usage(calls, 11 * answered, 3 * answered, pytest.approx(0.017 * answered))


REPEAT = "repeat billed.py:run --capture --inputs tasks.txt --scorer billed.py:check"


def test_repeat_counts_every_arm_over_several_jobs(endpoint, printed):
    result = printed(f"{REPEAT} --runs 2 --repeat-arm --jobs 2")
    assert len(endpoint.requests) == 16
    assert_used(result, 16)
    Path("result.json").write_text(json.dumps(result))
    assert arcops.score("result.json").runs == 4


def test_repeat_counts_the_calls_of_a_run_that_was_lost(endpoint):
    result = arcops.repeat("billed.py:run", ["mug", "die"], scorer=passes, runs=1, capture=True, price=PRICE)
    assert len(endpoint.requests) == 3
    assert_used(result, 3, answered=2)


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("door.model('ask', client.complete, request)", 14),
        ("door.call('tool', lambda: door.model('ask', client.complete, request))", None),
    ],
)
def test_a_model_call_inside_another_call_counts_once(endpoint, line, tokens):
    Path("nested.py").write_text(f"""{AGENT}
import arcops

def nested(task):
    door, client = arcops.Entropy(), arcops.Client(os.environ["URL"], "mock")
    request = {{"model": "mock", "messages": [{{"role": "user", "content": task}}]}}
    return {line}
""")
    result = arcops.repeat("nested.py:nested", ["mug"], scorer=passes, runs=1, capture=True, price=PRICE)
    assert (len(endpoint.requests), result.rows[0]["error"]) == (1, None)
    assert (result.calls, result.tokens) == (1, tokens)


def test_repeat_counts_on_an_executor(endpoint):
    with ThreadPoolExecutor(2) as pool:
        options = {"scorer": passes, "runs": 1, "capture": True, "executor": pool, "price": PRICE}
        assert_used(arcops.repeat("billed.py:run", ["mug", "plate"], **options), 4)


def test_a_resumed_repeat_counts_only_its_own_calls(endpoint):
    endpoint.script = ["reship", "reship", failure(503), "reship"]
    options = {"scorer": passes, "runs": 2, "out": "rows.jsonl", "price": PRICE}
    assert_used(arcops.repeat(agent, ["mug"], **options), 3, answered=2)
    assert_used(arcops.repeat(agent, ["mug"], **options), 2)
    assert len(endpoint.requests) == 5


def test_the_plan_of_a_repeat_makes_one_run_and_foretells_the_rest(endpoint, printed):
    plan = printed(f"{REPEAT} --runs 50 --repeat-arm --rewording tasks.txt --out rows.jsonl --plan")
    assert (len(endpoint.requests), plan["runs"], os.path.exists("rows.jsonl")) == (2, 300, False)
    assert_used(plan, 600)
    assert plan["smallest_gain"] == pytest.approx(0.198, abs=0.001)


def test_repeat_reads_decisions_by_a_pattern(endpoint):
    endpoint.script = ["DO: look. DO: ship", "Done."]
    result = arcops.repeat(agent, ["mug"], scorer=passes, runs=1, decision=r"DO: (\w+)")
    assert (result.rows[0]["calls"], result.not_measured) == ([["first", ["look", "ship"]]], ())
    unmatched = arcops.repeat(agent, ["mug"], scorer=passes, runs=1, decision=r"DO: (\w+)")
    assert "matched no reply" in unmatched.verdict


def test_evaluate_counts_its_three_arms(endpoint, printed):
    Path("rules.toml").write_text('[[rule]]\ntext = "Reship it."\nalways = true\n')
    assert_used(printed(f"guidelines evaluate rules.toml {REPEAT.removeprefix('repeat')} --runs 1"), 12)
    assert len(endpoint.requests) == 12


def test_scan_counts_retries_and_replies_left_out_but_not_kept_samples(endpoint, client):
    cut = completion("re")
    cut["choices"][0]["finish_reason"] = "length"
    endpoint.script = ["reship", failure(503), cut, "reship"]
    assert_used(arcops.scan(client, ONE_STEP, out="samples.jsonl", price=PRICE), 6, answered=5)
    assert_used(arcops.scan(client, ONE_STEP, out="samples.jsonl", price=PRICE), 1)
    assert len(endpoint.requests) == 7


def test_probe_counts_both_phases(endpoint, printed):
    assert_used(printed(f"probe --prompts tasks.txt --repeats 3 --base-url {endpoint.base_url} --model mock"), 12)
    assert len(endpoint.requests) == 12


def test_learn_counts_the_writer_too(endpoint, client, printed):
    turns = itertools.cycle(["reship", "refund", "reship"])
    endpoint.script = lambda body: "When it is cracked, reship." if "Write the rule" in str(body) else next(turns)
    Path("scan.json").write_text(json.dumps(arcops.scan(client, ONE_STEP).to_json()))
    line = f"guidelines learn rules.toml scan.json --samples 4 --attempts 1 --base-url {endpoint.base_url} --model mock"
    assert_used(printed(line), 9)
    assert len(endpoint.requests) == 5 + 9


def test_fork_counts_the_model_calls_after_its_point(endpoint):
    arcops.record(agent, "mug", tape="a.tape")
    result = arcops.fork("a.tape", agent, at="first", force="refund", tape="b.tape", price=PRICE)
    assert (len(endpoint.requests), result.live_calls) == (2 + 1, 2)
    assert_used(result, 1)


def test_fork_reads_decisions_by_a_pattern(endpoint):
    endpoint.script = ["Hello", "DO: ship", "DO: refund"]
    arcops.record(agent, "mug", tape="a.tape")
    result = arcops.fork("a.tape", agent, at="first", force="Hi", tape="b.tape", decision=r"DO: (\w+)")
    assert ([(pair.a, pair.b) for pair in result.decisions], result.cascade) == ([("ship", "refund")], 1)
    assert "matched no reply" in arcops.fork("a.tape", agent, at="first", tape="c.tape", decision="GO").verdict


def test_blame_counts_the_model_calls_of_its_live_reruns(endpoint):
    days = iter(["Monday", "Friday"])
    endpoint.script = lambda body: "wait" if "Friday" in str(body) else "ship"

    def by_day(door):
        return door.decide("plan", ask(door, "ask", door.call("day", lambda: next(days))))

    for tape in ("a.tape", "b.tape"):
        arcops.record(by_day, tape=tape)
    assert arcops.blame("a.tape", "b.tape", by_day).usage == Usage()
    assert_used(arcops.blame("a.tape", "b.tape", by_day, live=7, price=PRICE), 7)
    assert len(endpoint.requests) == 2 + 7


def test_tokens_that_were_not_reported_are_unknown_and_have_no_price(endpoint, client):
    endpoint.script = [completion("reship", usage=None)]
    for result in (
        arcops.repeat(agent, ["mug"], scorer=passes, runs=1, price=PRICE),
        arcops.scan(client, ONE_STEP, samples=2, price=PRICE),
        arcops.probe(client, ["mug"], repeats=1, price=PRICE),
    ):
        assert (result.calls, result.tokens, result.usage) == (2, None, Usage(2))


def test_a_bad_price_is_refused_before_any_call(endpoint, client):
    for start in (
        lambda: arcops.repeat(agent, ["mug"], scorer=passes, price=3),
        lambda: arcops.evaluate_guidelines(agent, ["mug"], "rules.toml", scorer=passes, price=3),
        lambda: arcops.scan(client, ONE_STEP, price=3),
        lambda: arcops.probe(client, ["mug"], price=3),
        lambda: arcops.learn_guidelines(client, [], "rules.toml", price=3),
        lambda: arcops.fork("a.tape", agent, at=1, tape="b.tape", price=3),
        lambda: arcops.blame("a.tape", "b.tape", agent, price=3),
    ):
        with pytest.raises(arcops.ArcopsError, match="is not a price"):
            start()
    assert endpoint.requests == []


@pytest.mark.parametrize("kind", ["repeat", "evaluate", "scan", "probe", "learn", "blame", "fork"])
def test_a_result_stored_without_its_cost_shows_none(kind):
    stored = json.loads((Path(__file__).parent / "fixtures" / "results" / f"{kind}-v1.json").read_bytes())
    result = result_type(kind).from_json(stored)
    assert (result.calls, result.tokens, result.usage) == (stored.get("calls"), None, None)
    assert "It used" not in render_text(result)
