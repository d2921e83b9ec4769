"""Why, run as a command on an agent that knows nothing of arcops."""

import json
import signal
import subprocess
import sys

import pytest

from tests.causes.planted import Plant, calls_to, named, plant, why
from tests.support.mock_endpoint import failure
from tests.support.service import Call

pytest_plugins = ["tests.support.fixtures"]


def test_a_set_is_named_with_its_line_its_diff_and_its_gain(user, service):
    plant(user, service, Plant(("tools",), step=2))
    done = why(user, "--max-calls", 200, "--price", "3,15", "--html", "why.html")
    result = done.json
    [cause] = result["causes"]
    line = user.read("desk.py").splitlines()[int(cause["at"].removeprefix("desk.py:")) - 1].strip()
    assert (cause["site"], cause["source"], cause["step"], cause["code"]) == ("desk.tools.set", "order", 2, line)
    assert {json.loads(each)[0]["name"] for each in cause["decisions"]} == {"refund", "reship"}
    assert f"+    {line.replace('TOOLS', 'sorted(TOOLS)')}\n" in cause["diff"]
    assert result["agreement"]["estimate"] < 1 == result["agreement_after"]["estimate"]
    assert {"desk.run.uuid4", "desk.run.time"} <= {each["site"] for each in result["cleared"]}
    assert result["calls"] == calls_to(service) <= 200 and result["usage"]["money"] > 0 and done.status == 1
    assert "sorted(TOOLS)" in user.read("why.html")
    assert not any("temperature" in request.body for request in service.sent_to("/v1/chat/completions"))


def test_of_two_tools_on_one_host_the_one_that_decides_is_named(user, service):
    plant(user, service, Plant(("weather",)), steps=1, tickets=2)
    [cause] = why(user, "--max-calls", 160).json["causes"]
    assert (cause["source"], cause["request"], cause["step"]) == ("reply", "GET /weather", 1)


@pytest.mark.parametrize(
    "plants",
    [
        pytest.param([Plant(("tone",), step=1), Plant(("session",), step=2)], id="apart"),
        pytest.param([Plant(("session", "tone"), step=2, leans=lambda signs: signs[0] != signs[1])], id="together"),
    ],
)
def test_two_causes_are_both_found(plants, user, service):
    plant(user, service, *plants, tickets=2)
    assert named(why(user, "--max-calls", 300).json) == ["session", "tone"]


def test_the_models_own_coin_is_named_with_its_step(user, service):
    plant(user, service, Plant(("tone",), step=2, effect=0), tickets=2)
    result = why(user, "--max-calls", 90).json
    assert [(cause["source"], cause["step"]) for cause in result["causes"]] == [("sampling", 2)]
    assert result["agreement_after"] is None and result["calls"] == calls_to(service) <= 90


def test_where_no_runs_part_nothing_is_named_or_cleared_untested(user, service):
    plant(user, service, tickets=1)
    done = why(user, "--max-calls", 9)
    assert (done.json["causes"], done.status, calls_to(service)) == ([], 0, 8)
    assert "desk.tools.set" in [each["site"] for each in done.json["undecided"]]


def test_a_budget_below_two_runs_measures_nothing(user, service):
    plant(user, service, steps=6)
    done = why(user, "--max-calls", 7)
    assert [gap["kind"] for gap in done.json["not_measured"]] == ["budget"]
    assert done.status == 1 and calls_to(service) == 7 and "100" not in done.json["verdict"]


def test_a_value_that_goes_round_the_door_is_not_put_on_a_site_or_the_model(user, service):
    service.say = lambda request: [Call("look_up", {"text": request.body["messages"][0]["content"][:16]})]
    user.write("""
        import json, os, urllib.request, uuid
        def run(task):
            text = open("/dev/urandom", "rb").read(8).hex() + uuid.uuid4().hex
            body = json.dumps({"model": "m", "messages": [{"role": "user", "content": text}]}).encode()
            urllib.request.urlopen(os.environ["URL"] + "/v1/chat/completions", body).read()
    """)
    user.write("a", "inputs.txt")
    result = why(user, "--max-calls", 20, target="agent.py:run").json
    assert result["causes"] == [] and [gap["kind"] for gap in result["not_measured"]] == ["leak_check"]


def test_a_door_agent_with_no_model_is_told_by_its_signature(user):
    user.write("""
        def agent(door, task):
            door.now("idle")
            door.decide("route", door.rng("queue").choice(["fast", "slow"]))
    """)
    user.write("a", "inputs.txt")
    result = why(user, target="agent.py:agent").json
    assert [(cause["site"], cause["at"]) for cause in result["causes"]] == [("queue", "agent.py:3")]
    assert [each["site"] for each in result["cleared"]] == ["idle"] and result["calls"] == 0


def test_an_outage_stops_the_search_and_the_same_command_resumes(user, service):
    plant(user, service, Plant(("tone",)), steps=1, tickets=2)
    service.rule = lambda request: failure(503, "Down") if calls_to(service) > 12 and "chat" in request.path else None
    assert "failed_calls" in [gap["kind"] for gap in why(user, "--max-calls", 160).json["not_measured"]]
    service.rule = lambda _: None
    result = why(user, "--max-calls", 160).json
    assert named(result) == ["tone"] and result["calls"] == calls_to(service) <= 160


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_keeps_what_was_paid_for(user, service):
    plant(user, service, Plant(("tone",)), steps=1, tickets=2)
    command = [sys.executable, "-m", "arcops", "why", "desk.py:run", "--inputs", "inputs.txt", "--max-calls", "160"]
    with subprocess.Popen(command, cwd=user.folder, env=user.env, stderr=subprocess.PIPE, text=True) as process:
        service.rule = lambda request: (
            process.send_signal(signal.SIGINT) if calls_to(service) == 20 and "chat" in request.path else None
        )
        said = process.communicate()[1]
    service.rule = lambda _: None
    assert process.returncode == 130 and "resumes" in said and "Traceback" not in said
    result = why(user, "--max-calls", 160).json
    assert named(result) == ["tone"] and calls_to(service) <= result["calls"] <= 160


def test_a_plan_makes_one_run(user, service):
    plant(user, service, steps=3)
    plan = why(user, "--plan", "--price", "3,15").ok().json
    assert calls_to(service) == 3 and (plan["calls"], plan["runs"]) == (300, 100)
    assert plan["tokens"] == 100 * (plan["pilot"]["prompt_tokens"] + plan["pilot"]["completion_tokens"])


def test_a_ladders_plan_expects_the_calls_that_it_then_makes(user, service):
    plant(user, service, tickets=2)
    service.other = lambda _: failure(200, "Steady")
    flags = ("ladder", "desk.py:run", "--capture", "--inputs", "inputs.txt", "--runs", 3, "--json")
    plan = user.arcops(*flags, "--plan").ok().json
    assert calls_to(service) == 2
    # An open choice that happens to equal the closed one saves a run.
    assert 0.7 * plan["calls"] <= user.arcops(*flags).json["calls"] <= plan["calls"]
