import itertools
import json
from collections import defaultdict

import pytest

import arcops
from arcops.entropy import system
from arcops.studies.learn import rule_in
from arcops.wire.base import Reply
from tests.studies.support import command
from tests.support.mock_endpoint import MockEndpoint, completion, failure

HELPFUL, USELESS = "When a mug is cracked, reship it.", "When a mug is cracked, think hard."
OVERBEARING = "When a mug is cracked, reship it and never thank anyone."
RUN = [
    {"role": "user", "content": "My mug is cracked."},
    {"role": "assistant", "content": "reship"},
    {"role": "user", "content": "Good."},
    {"role": "assistant", "content": "thanks"},
]


class Wavering:
    """Takes its `habits` in turn at the first step, unless a rule says to reship."""

    model = "wavering"

    def __init__(self, *habits):
        self.turns = defaultdict(lambda: itertools.cycle(habits or ("reship", "refund")))

    def complete(self, request):
        opening = request["messages"][0]["content"]
        if request["messages"][-1]["content"] == "Good.":
            return completion("bye" if "never thank" in opening else "thanks")
        return completion("reship" if "reship it" in opening else next(self.turns[opening]))


class Writer:
    model = "writer"

    def __init__(self, *rules):
        self.rules, self.requests = itertools.cycle(rules), []

    def complete(self, request):
        self.requests.append(request)
        return completion(next(self.rules))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "rules.toml"


def learned(path, writer, model=None, **options):
    model = model or Wavering()
    return arcops.learn_guidelines(model, arcops.scan(model, RUN, jobs=1), path, writer=writer, jobs=1, **options)


def test_only_the_rule_that_helps_is_kept_and_similar_tasks_get_it(path):
    writer = Writer(USELESS, HELPFUL)
    result = learned(path, writer)
    assert [(rule.outcome, rule.before.estimate, rule.after.estimate) for rule in result.rules] == [
        ("unproven", 0.5, 0.5),
        ("kept", 0.5, 1),
    ]
    assert "Unwanted: refund\nWanted: reship" in writer.requests[0]["messages"][-1]["content"]
    assert writer.requests[1]["messages"][-2]["content"] == USELESS
    guidelines = arcops.Guidelines(path)
    assert [match.rule.text for match in guidelines.search("The plate has a crack")] == [HELPFUL]
    assert (len(guidelines.rules), guidelines.revision, result.calls) == (1, result.revision, 2 + 80 + 2)


def test_a_rule_that_harms_another_step_is_dropped(path):
    [rule] = learned(path, Writer(OVERBEARING), attempts=1).rules
    assert (rule.outcome, rule.harmed, arcops.Guidelines(path).rules) == ("harmful", ("2",), ())


def test_an_unlucky_scan_is_not_the_baseline(path):
    scan = arcops.scan(Wavering(), RUN, jobs=1)
    result = arcops.learn_guidelines(Wavering("reship"), scan, path, writer=Writer(HELPFUL))
    assert result.kept == 0
    assert "too rare for 20 samples" in result.notes[-1]


@pytest.mark.parametrize(("toward", "wanted"), [("majority", "refund"), ("recorded", "reship")])
def test_the_wanted_action_is_the_commonest_or_the_recorded_one(toward, wanted, path):
    result = learned(path, Writer(HELPFUL), Wavering("refund", "refund", "reship"), toward=toward)
    assert (result.rules[0].wanted, result.kept) == (wanted, int(wanted == "reship"))


def test_a_rule_that_a_person_turned_off_is_not_learned_again(path):
    learned(path, Writer(HELPFUL))
    edited = path.read_text(encoding="utf-8") + "enabled = false  # Too broad.\n"
    path.write_text(edited, encoding="utf-8")
    assert learned(path, Writer(HELPFUL)).calls == 0
    assert path.read_text(encoding="utf-8") == edited


@pytest.mark.parametrize(
    ("reply", "text"),
    [
        (Reply('<think>Hm.</think>\n**Rule:** When late,\nask "why".'), 'When late, ask "why".'),
        (Reply('```text\n"When late, ask."\n```'), "When late, ask."),
        (Reply("- When late, ask. And th", finish_reason="length"), "When late, ask."),
        (Reply("on and " * 100), None),
        (Reply("No.", refusal="No."), None),
        (Reply(""), None),
    ],
)
def test_a_writer_s_reply_is_tidied(reply, text):
    assert rule_in(reply) == text


@pytest.mark.parametrize("answered", [25, 41])
def test_a_failure_midway_keeps_no_untested_rule_and_the_same_command_finishes(answered, path, monkeypatch, capsys):
    monkeypatch.setattr(system, "pause", lambda seconds: None)
    scan, model, served = path.with_name("scan.json"), Wavering(), itertools.count()
    scan.write_text(json.dumps(arcops.scan(model, RUN, jobs=1).to_json()), encoding="utf-8")

    def healthy(body):
        return HELPFUL if body["model"] == "large" else model.complete(body)

    with MockEndpoint(lambda body: healthy(body) if next(served) < answered else failure(503)) as endpoint:
        words = ["guidelines", "learn", path, scan, "--base-url", endpoint.base_url, "--model", "small", "--jobs", 1]
        words += ["--writer-model", "large", "--out", path.with_name("samples.jsonl")]
        status, printed = command(capsys, *words)
        assert (status, arcops.Guidelines(path).rules) == (1, ())
        assert "Incomplete" in printed
        endpoint.script, endpoint.requests = healthy, []
        assert command(capsys, *words)[0] == 0
        assert len(endpoint.requests) == 43 - answered
    assert [rule.text for rule in arcops.Guidelines(path).rules] == [HELPFUL]


def test_the_agent_s_key_does_not_go_to_another_writer(path, monkeypatch, capsys):
    monkeypatch.setenv("AGENT_KEY", "made-up-key-of-the-agent")
    monkeypatch.delenv("ARCOPS_API_KEY", raising=False)
    scan = path.with_name("scan.json")
    scan.write_text(json.dumps(arcops.scan(Wavering(), RUN, jobs=1).to_json()), encoding="utf-8")
    with MockEndpoint(["reship"]) as agent, MockEndpoint([HELPFUL]) as writer:
        words = ["guidelines", "learn", path, scan, "--base-url", agent.base_url, "--model", "small", "--samples", 3]
        command(
            capsys, *words, "--api-key-env", "AGENT_KEY", "--writer-base-url", writer.base_url, "--writer-model", "x"
        )
    assert ["authorization" in each.requests[0].headers for each in (agent, writer)] == [True, False]


def test_the_budget_covers_both_models(path):
    result = learned(path, Writer(HELPFUL), max_calls=10)
    assert (result.calls, result.complete, result.kept) == (10, False, 0)


def test_files_given_in_the_wrong_order_are_left_alone(path):
    scan = path.with_name("scan.json")
    scan.write_text(text := json.dumps(arcops.scan(Wavering(), RUN).to_json()), encoding="utf-8")
    with pytest.raises(arcops.ArcopsError, match="not valid TOML"):
        arcops.learn_guidelines(Wavering(), scan, scan)
    assert scan.read_text(encoding="utf-8") == text
