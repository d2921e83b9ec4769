"""Real clients through the door, against a loopback mock that is gone by the time of the replay."""

import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import arcops
from tests.support.mock_endpoint import MockEndpoint, Raw, calls, completion, failure

REQUEST = {"model": "mock", "messages": [{"role": "user", "content": "Where is order 7?"}]}


def test_openai_replies_errors_and_streams(tape):
    openai = pytest.importorskip("openai")

    def agent(door, url):
        create = openai.OpenAI(base_url=url, api_key="none", max_retries=0).chat.completions.create

        def complete(request):
            return create(**request)

        with pytest.raises(openai.RateLimitError) as caught:
            door.model("ask", complete, REQUEST | {"tools": openai.omit})
        limit, reply = caught.value, door.model("ask", complete, REQUEST)
        history = [*REQUEST["messages"], reply.choices[0].message]
        chunks = list(door.model_stream("say", complete, REQUEST | {"messages": history, "stream": True}))
        error = (str(limit), limit.status_code, limit.response.headers["Retry-After"], limit.response.json())
        return error, reply, reply.model_dump(), reply._request_id, chunks

    tool_call = Raw(calls(("track", {"order": 7}), timings={"n": 1}), headers={"x-request-id": "req_1"})
    limited = failure(429, headers={"Retry-After": "7", "Set-Cookie": "visit=private"})
    with MockEndpoint([limited, tool_call, "Soon."]) as endpoint:
        recorded = arcops.record(agent, endpoint.base_url, tape=tape, close="id").output
    assert arcops.replay(agent, endpoint.base_url, tape=tape).output == recorded
    assert recorded[1].choices[0].message.tool_calls[0].id != "call_0" and "visit=" not in tape.read_text()


def test_a_parsed_openai_reply_replays_in_a_new_process(tape):
    pytest.importorskip("openai")
    program = """
import sys, arcops, openai, pydantic
class Plan(pydantic.BaseModel):
    order: int
def agent(door):
    def parse(request):
        return openai.OpenAI(base_url=sys.argv[3], api_key="none").chat.completions.parse(**request)
    reply = door.model("plan", parse, {"model": "mock", "messages": [], "response_format": Plan})
    return reply.choices[0].message.parsed
print(getattr(arcops, sys.argv[1])(agent, tape=sys.argv[2]).output)
"""

    def run(mode):
        command = [sys.executable, "-c", program, mode, tape, endpoint.base_url]
        return subprocess.check_output(command, text=True, cwd=Path(arcops.__file__).parents[1])

    with MockEndpoint([completion('{"order": 7}')]) as endpoint:
        assert run("record") == "order=7\n"
    assert run("replay") == "order=7\n"


def test_an_async_anthropic_reply(tape):
    anthropic = pytest.importorskip("anthropic")

    async def agent(door, url):
        async with anthropic.AsyncAnthropic(base_url=url, api_key="none") as client:
            return await door.model("ask", lambda sent: client.messages.create(**sent), REQUEST | {"max_tokens": 9})

    content = [{"type": "tool_use", "id": "toolu_01", "name": "track", "input": {"order": 7}}]
    with MockEndpoint([{"id": "msg_1", "type": "message", "role": "assistant", "content": content}]) as endpoint:
        recorded = arcops.record(agent, endpoint.base_url, tape=tape).output
    assert arcops.replay(agent, endpoint.base_url, tape=tape).output == recorded
    assert type(recorded) is anthropic.types.Message


def test_an_urllib_error_keeps_its_status_and_retry_header(tape):
    def agent(door, url):
        with pytest.raises(urllib.error.HTTPError) as caught:
            door.call("post", urllib.request.urlopen, url, b"{}")
        return str(caught.value), caught.value.code, caught.value.headers.get("Retry-After")

    with MockEndpoint([failure(503, headers={"Retry-After": "2"})]) as endpoint:
        recorded = arcops.record(agent, endpoint.base_url, tape=tape).output
    assert arcops.replay(agent, endpoint.base_url, tape=tape).output == recorded
    assert recorded[1:] == (503, "2")
