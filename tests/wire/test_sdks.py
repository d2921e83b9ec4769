"""Gemini, Vertex, Bedrock, Ollama and legacy completions, whole and streamed, each through its official SDK.

An SDK takes seconds to import, so one program makes all of its calls.
"""

import base64
import json
import re
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.support.service import TOKENS_IN, TOKENS_OUT, Call, needs_signature, sampling_of
from tests.support.user import model_draws

pytest_plugins = ["tests.support.fixtures"]


class Sdk(NamedTuple):
    name: str
    module: str
    calls: int
    native_calls: int  # The first ones. The rest can only write a tool call as text.
    takes_a_seed: bool

    @property
    def program(self):
        return f"sdk_agent.py {self.name}"


SDKS = [
    Sdk("gemini", "google.genai", 4, 4, True),
    Sdk("bedrock", "boto3", 4, 4, False),
    Sdk("ollama", "ollama", 4, 2, True),
    Sdk("completions", "openai", 2, 0, True),
]


@pytest.fixture(params=SDKS, ids=lambda sdk: sdk.name)
def sdk(request, user, service):
    pytest.importorskip(request.param.module)
    user.copy(Path(__file__).with_name("sdk_agent.py"))
    if request.param.name == "bedrock":
        service.rule = needs_signature
    return request.param


def parsed(done):
    return json.loads(done.ok().out)


def test_a_recording_holds_model_calls_and_replays_with_no_server(sdk, user, service):
    service.say = lambda request: [Call("refund", {"amount": 100 + len(service.requests)})]
    amounts = [101 + number for number in range(sdk.calls)]
    recorded = parsed(user.run(sdk.program))
    native = [calls[0][:2] for _, calls in recorded[: sdk.native_calls]]
    assert native == [["refund", {"amount": amount}] for amount in amounts[: sdk.native_calls]]
    service.stop()
    assert parsed(user.replay(sdk.program)) == recorded

    shown = user.show()
    assert [draw["site"] for draw in model_draws(shown)] == [f"http.{sdk.name}"] * sdk.calls
    assert not any("writes" in draw["marks"] for draw in shown["draws"])
    totals = shown["model_calls"], shown["prompt_tokens"], shown["completion_tokens"]
    assert totals == (sdk.calls, sdk.calls * TOKENS_IN, sdk.calls * TOKENS_OUT)
    actions = [json.dumps(step["action"]) for step in shown["steps"]]
    assert len(actions) == sdk.calls
    assert all("refund" in action and str(amount) in action for action, amount in zip(actions, amounts, strict=True))


def test_closed_sampling_and_ids(sdk, user, service):
    first, second = (parsed(user.run(sdk.program, "--close", "sampling,id")) for _ in range(2))
    assert service.refused == []
    sent = [sampling_of(request) for request in service.requests]
    assert [(each["temperature"], "seed" in each) for each in sent] == [(0, sdk.takes_a_seed)] * sdk.calls * 2
    assert sdk.name == "gemini" or all(99 in each.values() for each in sent), "the limit on tokens was lost"
    ids = [call[2] for _, calls in first for call in calls if call[2]]
    assert first == second
    assert len(set(ids) - set(service.ids)) == (sdk.calls if sdk.name in ("gemini", "bedrock") else 0)
    service.stop()
    assert parsed(user.replay(sdk.program)) == second


def test_every_call_counts_against_the_budget_and_none_is_stubbed(sdk, user, service):
    budget = ["--max-calls", sdk.calls + 1, "--stub-writes"]
    done = user.ladder("sdk_agent.py:run", "--capture", *budget, inputs=[sdk.name], runs=2)
    assert (len(service.requests), done.json["calls"], done.json["complete"]) == (sdk.calls + 1, sdk.calls + 1, False)


def test_the_sdk_parses_a_forced_reply(sdk, user, service):
    """Each call is forced once: to a tool call where the format has them, and otherwise to text."""
    user.run(sdk.program).ok()
    draws = model_draws(user.show())
    assert len(draws) == sdk.calls
    tool_call = '[{"name": "track", "arguments": {"order": 7}}]'
    cases = [(position, position < sdk.native_calls) for position in range(sdk.calls)]
    for position, as_call in [*cases, (1, False)][: sdk.calls + bool(sdk.native_calls)]:
        user.fork(sdk.program, draws[position]["number"], "--force", tool_call if as_call else "We will see.").ok()
        ending = user.show("fork.tape")["ending"]
        assert ending["error"] is None
        text, calls = json.loads(ending["output"])[position]
        expected = ("", [["track", {"order": 7}]]) if as_call else ("We will see.", [])
        assert (text, [call[:2] for call in calls]) == expected, f"call {position}"


def unpacked(text):
    """A text, with all that lies in it as base64, to any depth."""
    found = [text]
    for run in re.findall(r"[A-Za-z0-9+/]{24,}", text):
        for start in range(4):
            whole = run[start:][: (len(run) - start) // 4 * 4]
            found.append(unpacked(base64.b64decode(whole).decode("latin-1")))
    return "\n".join(found)


def test_a_key_that_the_model_echoes_stays_off_the_tape(sdk, user, service):
    """Bedrock's frames have lengths and checksums, and Invoke's hold the text as base64."""
    key = user.env["SHOP_API_KEY"] = "dummy-shop-key-0123456789"
    service.say = lambda request: f"Your key is {key} today."
    assert parsed(user.run(sdk.program)) == [[f"Your key is {key} today.", []]] * sdk.calls
    assert key not in unpacked(user.read("run.tape"))
    service.stop()
    assert parsed(user.replay(sdk.program)) == [["Your key is [redacted] today.", []]] * sdk.calls
