"""One real model, four formats, three real SDKs. See tests/support/ollama.py for the setting."""

import json
import socket
from urllib.parse import urlsplit

import pytest

from tests.support.ollama import serving_granite
from tests.support.user import User, model_draws

# It prints the name and the arguments of each call. Each format is asked whole, and then streamed.
AGENT = """
import json, os, anthropic, ollama, openai

URL = os.environ["URL"]
ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TRACK = {"name": "track", "description": "Find where an order is"}
FUNCTION = TRACK | {"parameters": ORDER}
ASKED = [{"role": "user", "content": "Where is order 11?"}]
calls = []

request = {"model": "granite", "messages": ASKED, "tools": [{"type": "function", "function": FUNCTION}]}
client = ollama.Client(host=URL)
for replies in [client.chat(**request)], client.chat(stream=True, **request):
    made = [call.function for each in replies for call in each.message.tool_calls or ()]
    calls += [[function.name, function.arguments] for function in made]

client = openai.OpenAI(base_url=URL + "/v1", api_key="none", max_retries=0)
made = client.chat.completions.create(**request).choices[0].message.tool_calls
with client.chat.completions.stream(**request) as stream:
    made += stream.get_final_completion().choices[0].message.tool_calls
calls += [[call.function.name, json.loads(call.function.arguments)] for call in made]

request = {"model": "granite", "input": ASKED, "tools": [{"type": "function"} | FUNCTION]}
made = client.responses.create(**request).output
events = client.responses.create(stream=True, **request)
made += [event.item for event in events if event.type == "response.output_item.done"]
calls += [[item.name, json.loads(item.arguments)] for item in made if item.type == "function_call"]

client = anthropic.Anthropic(base_url=URL, api_key="none", max_retries=0)
request = {"model": "granite", "messages": ASKED, "max_tokens": 60, "tools": [TRACK | {"input_schema": ORDER}]}
request["extra_body"] = {"temperature": 0}  # Ollama takes one, although the SDK's version of the API has none.
made = client.messages.create(**request).content
with client.messages.stream(**request) as stream:
    made += stream.get_final_message().content
calls += [[block.name, block.input] for block in made if block.type == "tool_use"]
print(json.dumps(calls))
"""


def test_native_tool_calls_in_four_formats_replay_once_the_server_has_stopped(tmp_path):
    for sdk in ("anthropic", "ollama", "openai"):
        pytest.importorskip(sdk)
    with serving_granite(tmp_path / "server.log") as url:
        user = User(tmp_path, url)
        user.write(AGENT)
        recorded = user.run("agent.py", "--close", "sampling,id").ok()
    assert json.loads(recorded.out) == [["track", {"order": 11}]] * 8

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", urlsplit(url).port))
    assert user.replay("agent.py").ok().out == recorded.out

    shown = user.show()
    sites = [f"http.{wire}" for wire in ("ollama", "chat", "responses", "anthropic") for _ in range(2)]
    assert [draw["site"] for draw in model_draws(shown)] == sites
    assert (
        len(shown["steps"]) == 8 and len({json.dumps(step["action"], sort_keys=True) for step in shown["steps"]}) == 1
    )
    assert shown["prompt_tokens"] > shown["completion_tokens"] > 0
