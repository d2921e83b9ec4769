"""An agent on the OpenAI SDK and a real model. See tests/support/live.py for the settings."""

import os
import socket
from urllib.parse import urlsplit

import pytest

from arcops.wire.recorded import model_reply
from tests.support.live import live_endpoint  # noqa: F401  (a fixture)

AGENT = """
import datetime, sys, openai

client = openai.OpenAI(max_retries=0)
request = {"model": sys.argv[1], "max_tokens": 8, "temperature": 1}
messages = [{"role": "user", "content": f"It is {datetime.datetime.now()}. Name a fruit."}]
fruit = client.chat.completions.create(messages=messages, **request).choices[0].message.content
messages += [{"role": "assistant", "content": fruit}, {"role": "user", "content": "What colour is it?"}]
chunks = client.chat.completions.create(messages=messages, stream=True, **request)
print(fruit, [chunk.choices[0].delta.content for chunk in chunks if chunk.choices])
"""


def test_an_sdk_agent_replays_once_the_real_server_has_stopped(project, live_endpoint, monkeypatch):  # noqa: F811
    pytest.importorskip("openai")
    project.write(AGENT)
    program = f"agent.py {live_endpoint.model}"
    monkeypatch.setenv("OPENAI_BASE_URL", live_endpoint.base_url)
    monkeypatch.setenv("OPENAI_API_KEY", os.environ.get(os.environ.get("ARCOPS_API_KEY_ENV", ""), "none"))
    recorded = project.run(program=program)
    assert recorded.status == 0, recorded.err
    assert [bool(model_reply(call).text) for call in project.draws("serving")] == [True, True]

    live_endpoint.stop()
    monkeypatch.delenv("OPENAI_API_KEY")
    if live_endpoint.server is not None:  # Somebody else's server cannot be stopped.
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.1", urlsplit(live_endpoint.base_url).port))
    assert project.replay(program=program)[:2] == (0, recorded.out)
