"""Record the reference agent on a real model, and replay it without one. See tests/support/live.py for the settings."""

import os

import pytest

import arcops
from arcops.examples.shop import INPUTS
from arcops.examples.support_desk import agent
from arcops.models.environment import client_from_environment
from arcops.wire.formats import assemble, read_reply
from tests.support.live import live_endpoint  # noqa: F401  (a fixture)
from tests.support.mock_endpoint import free_port

GREETING = {"messages": [{"role": "user", "content": "Say hello in one word."}], "max_tokens": 16}


def test_a_real_run_replays_once_the_endpoint_is_gone(live_endpoint, tmp_path, monkeypatch):  # noqa: F811
    def desk_then_greeting(door, task):
        client = client_from_environment(os.environ)
        greeting = read_reply(assemble(door.model_stream("greeting", client.stream, GREETING)))
        return {"outcome": agent(door, task), "greeting": greeting.text, "tokens": greeting.completion_tokens}

    task, tape = INPUTS[0]["input"], tmp_path / "live.tape"
    monkeypatch.setenv("ARCOPS_BASE_URL", live_endpoint.base_url)
    monkeypatch.setenv("ARCOPS_MODEL", live_endpoint.model)
    recorded = arcops.record(desk_then_greeting, task, tape=tape)
    assert recorded.output["outcome"] in ("refund", "reship", "escalate", "explain")
    assert recorded.output["greeting"]
    assert recorded.output["tokens"] > 0
    assert "simulated" not in tape.read_text(encoding="utf-8")

    live_endpoint.stop()
    if live_endpoint.server is None:  # Somebody else's server cannot be stopped, so look for it where nothing listens.
        monkeypatch.setenv("ARCOPS_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    with pytest.raises(arcops.ModelError, match="server is running"):
        client_from_environment(os.environ).complete(GREETING)
    assert arcops.replay(desk_then_greeting, task, tape=tape).output == recorded.output
    with pytest.raises(arcops.ReplayMismatch):
        arcops.replay(desk_then_greeting, INPUTS[1]["input"], tape=tape)
