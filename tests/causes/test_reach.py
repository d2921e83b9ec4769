"""Reach, from a recording made with no flags and with the model gone."""

import pytest

import arcops
from arcops.errors import ReplayMismatch
from tests.causes.planted import calls_to, plant

pytest_plugins = ["tests.support.fixtures"]

HEAD = """
import hashlib, json, os, random, sys, time, urllib.request, uuid
from datetime import date, datetime

def post(path, body):
    headers = {"Content-Type": "application/json"}
    request = urllib.request.Request(os.environ["URL"] + path, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))

def ask(text):
    return post("/v1/chat/completions", {"model": "m", "messages": [{"role": "user", "content": text}]})
"""


def reach(user, body, *flags):
    user.write(HEAD + body)
    user.run("agent.py").ok()
    return user.arcops("reach", "run.tape", "--json", *flags, program="agent.py")


def by_function(done):
    return {site["site"].split(".")[-2]: site["reaches"] for site in done.json["sites"] if site["source"] != "reply"}


def test_values_are_followed_through_hashes_formats_and_branches(user, service):
    done = reach(
        user,
        """
def hashed(): return hashlib.sha256(uuid.uuid4().bytes).hexdigest()[:6]
def year(): return f"{datetime.now():%Y}"
def rare(): return "urgent" if random.random() < 1e-6 else "calm"
def first(): return next(iter({"a", "b", "c"}))
def sent(): return random.randint(1, 10**6)
def printed(): return time.time()
def dropped(): return uuid.uuid4()
def counted(): return len(list({"x", "y", "z"}))
dropped()
ask(f"{hashed()} {year()} {rare()} {first()} {counted()}")
post("/log", {"n": sent()})
print(printed())
""",
        "--fail-if=prompt",
    )
    reaches = {"sent": "tool", "printed": "output", "dropped": "nothing"}
    assert {"counted": "nothing"} | by_function(done) == reaches | {"counted": "nothing"} | dict.fromkeys(
        ("hashed", "year", "rare", "first"), "prompt"
    )
    assert done.status == 1 and "recorded path" in done.json["verdict"] and len(service.requests) == 2


def test_the_cache_loses_what_comes_after_a_value(user):
    done = reach(
        user,
        """
def top(): return uuid.uuid4().hex
def middle(): return uuid.uuid4().hex
def end(): return uuid.uuid4().hex
ask(top() + "x" * 5000 + middle() + "y" * 5000 + end())
""",
    )
    losses = {site["site"].split(".")[-2]: site["cache_loss"] for site in done.json["sites"]}
    assert losses == pytest.approx({"top": 1, "middle": 0.5, "end": 0}, abs=0.01)
    assert done.status == 0 and done.json["sites"][0]["path"].startswith("messages[0]")


def test_two_sites_that_only_matter_together_are_both_found(user):
    done = reach(
        user,
        """
def a(): return random.random() < 1e-6
def b(): return random.random() < 1e-6
ask(str(all([a(), b()])))
""",
    )
    assert by_function(done) == {"a": "prompt", "b": "prompt"}


def test_a_time_out_and_a_call_id_do_not_fail_the_gate(user):
    done = reach(
        user,
        """
def start(): return time.monotonic()
def check(): return time.monotonic()
began = start()
message = ask("Hello")["choices"][0]["message"]
if check() - began < 60:
    result = {"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": "done"}
    post("/v1/chat/completions", {"model": "m", "messages": [message, result]})
""",
        "--fail-if=prompt",
    )
    assert by_function(done) == {"start": "nothing", "check": "nothing"} and done.status == 0


def test_a_call_that_was_not_seen_fails_the_gate(user):
    body = """
import socket
host, port = os.environ["URL"][7:].split(":")
try: socket.create_connection((host, int(port))).close()
except OSError: pass
"""
    done = reach(user, body, "--fail-if=prompt")
    assert done.status == 1 and "does not hold the whole run" in done.err


def test_a_tools_reply_is_followed_and_fails_no_gate(user, service):
    plant(user, service)
    user.write("import desk\ndesk.run('Ticket 1')")
    user.run("agent.py").ok()
    done = user.arcops("reach", "run.tape", "--json", program="agent.py")
    assert [site["reaches"] for site in done.json["sites"] if site["source"] == "reply"] == ["prompt"]
    assert calls_to(service) == 2


def many_sites(door):
    values = [door.rng(f"site{number}").random() for number in range(200)]
    door.call("tool", lambda *_: None, values[17])
    return values[140]


def test_two_hundred_sites_take_few_replays(tmp_path):
    with arcops.recording(tmp_path / "run.tape") as door:
        many_sites(door)
    result = arcops.reach(tmp_path / "run.tape", many_sites)
    assert [(site.site, site.reaches) for site in result.sites[:3]] == [
        ("site17", "tool"),
        ("site140", "output"),
        ("site0", "nothing"),
    ]
    assert len(result.sites) == 200 and result.replays <= 40


def test_a_tape_of_other_code_is_refused(tmp_path):
    with arcops.recording(tmp_path / "run.tape") as door:
        many_sites(door)
    with pytest.raises(ReplayMismatch, match="does not replay"):
        arcops.reach(tmp_path / "run.tape", lambda door: door.call("tool", lambda *_: None, 1, 2))
