"""Blame on recordings made with no flags, which is what users have."""

import random
import re
import shlex

import pytest

import arcops
from tests.support.service import Call, has_result
from tests.support.user import rung

pytest_plugins = ["tests.support.fixtures"]

SITES = {
    "chat": "http.chat",
    "responses": "http.responses",
    "anthropic": "http.anthropic",
    "gemini": "http.gemini",
    "bedrock": "http.bedrock",
    "ollama": "http.ollama",
}


def record_two(user, program):
    for tape in "ab":
        user.run(program, tape=tape).ok()


def blame(user, program, **options):
    return user.arcops("blame", "a", "b", "--json", program=program, **options)


def named(result):
    return [(draw["site"], draw["source"]) for draw in result["draws"]]


@pytest.mark.parametrize("wire", SITES)
def test_a_model_that_answered_one_request_two_ways_is_the_cause(wire, user, service):
    record_two(user, f"plain.py {wire}")
    service.stop()
    done = blame(user, f"plain.py {wire}")
    assert named(done.json) == [(SITES[wire], "serving")]
    assert done.status == 1 and "call_id" not in done.json["verdict"] and "same request" in done.json["verdict"]


def looks_up_first(service):
    """Every run looks up the order, under an id of its own. So no two send quite the same second request."""

    def say(request):
        results = sum(message["role"] == "tool" for message in request.body["messages"])
        return [[Call("look_up", {})], [Call("refund", {"amount": service.pick(request)})], "Done."][results]

    service.say = say


def test_a_shared_first_call_does_not_bring_its_id_into_it(user, service):
    looks_up_first(service)
    record_two(user, "plain.py chat")
    result = blame(user, "plain.py chat").json
    assert [(draw["site"], draw["n"]) for draw in result["draws"]] == [("http.chat", 1)]
    assert result["minimal"]


def test_the_command_that_the_ladder_prints_says_the_same(user, service):
    looks_up_first(service)
    command = rung(user.ladder("plain.py:chat", "--capture", runs=2), "nothing")["flip_set"][0]["pair"]["blame"]
    assert named(user.arcops(*shlex.split(command)[1:], "--json").json) == [("http.chat", "serving")]


@pytest.mark.parametrize("wire", SITES)
def test_runs_that_differ_only_in_call_ids_are_the_same(wire, user, service):
    service.say = lambda request: "Done." if has_result(request) else [Call("refund", {"amount": 7})]
    record_two(user, f"plain.py {wire}")
    assert len(set(service.ids)) == 2
    assert user.arcops("diff", "a", "b", "--json").json["same"]
    assert blame(user, f"plain.py {wire}").ok().json["draws"] == []


def test_a_draw_of_the_agent_is_named_without_the_ids_that_share_its_prompt(user, service):
    def say(request):
        messages = request.body["messages"]
        return [Call("look_up", {})] if len(messages) == 1 else f"Refund {messages[-1]['content']}."

    service.say = say
    user.write("import plain, random\nprint(plain.chat('mug', lambda call: str(random.random())))")
    record_two(user, "agent.py")
    assert [source for _, source in named(blame(user, "agent.py").json)] == ["rng"]


def test_call_ids_are_named_when_the_agent_sorts_by_them(user, service):
    ids = iter(["call_aaaaaaaaa1", "call_zzzzzzzzz1", "call_zzzzzzzzz2", "call_aaaaaaaaa2"])
    service.new_id = lambda: next(ids)
    service.say = lambda request: [Call("track", {}), Call("refund", {})]
    user.write("""
        import arcops, plain

        calls = plain.say([{"role": "user", "content": "mug"}])["tool_calls"]
        arcops.Entropy().decide("first", min(calls, key=lambda call: call["id"])["function"]["name"])
    """)
    record_two(user, "agent.py")
    assert set(named(blame(user, "agent.py").json)) == {("http.chat.call_id", "id")}


def test_it_warns_before_an_unmarked_tool_runs_again(user):
    user.write("""
        import pathlib, plain

        def refund(call):
            with open("ledger.txt", "a") as ledger:
                print(repr(pathlib.Path("stderr.txt").read_text()), file=ledger)
            return plain.RESULT

        print(plain.chat("mug", refund))
    """)
    user.write("", "stderr.txt")
    record_two(user, "agent.py")
    with (user.folder / "stderr.txt").open("w") as stderr:
        assert blame(user, "agent.py", stderr=stderr).status == 1
    said_by_the_first_rerun = user.read("ledger.txt").splitlines()[2]
    assert "arcops.effect" in said_by_the_first_rerun and "again" in said_by_the_first_rerun


def test_a_coin_that_goes_round_the_door_is_never_put_down_to_a_draw(tmp_path):
    """By luck alone, a few of these coins follow one of the draws for the whole search."""

    def agent(door, task):
        door.now("log.time"), door.rng("log.jitter").random(), door.request_id("log.id")
        return door.decide("plan", recorded.pop() if recorded else coin.choice(["ask", "refund"]))

    recorded, coin = ["ask", "refund"], random.Random()
    tapes = [arcops.record(agent, "mug", tape=tmp_path / name).tape for name in "ab"]
    blamed = []
    for seed in range(600):
        coin.seed(seed)
        try:
            result = arcops.blame(*tapes, agent)
        except (arcops.ArcopsError, arcops.ReplayMismatch):
            continue
        blamed += [seed] if result.minimal and result.draws else []
    assert blamed == []


def test_diff_does_not_put_an_order_down_to_a_set_that_it_has_not_seen(user, service):
    """The list is reversed by a setting. The two runs have different hash seeds, as any two do."""
    user.write("""
        import os, plain

        tools = [{"type": "function", "function": {"name": name}} for name in os.environ["TOOLS"].split()]
        plain.say([{"role": "user", "content": "mug"}], tools=tools, temperature=0)
    """)
    for tape, tools in ("a", "track refund"), ("b", "refund track"):
        user.env["TOOLS"] = tools
        user.run("agent.py", tape=tape).ok()
    result = user.arcops("diff", "a", "b", "--json").json
    assert result["changes"][0]["order_only"]
    sentences = " ".join([result["verdict"], *result["notes"]]).split(". ")
    claims = [each for each in sentences if re.search(r"\bsets?\b", each)]
    assert [each for each in claims if not re.search(r"\b(may|might|can|could|perhaps|such as|or)\b", each)] == []
