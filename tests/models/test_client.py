import argparse
import json
import os
import socket
import threading
import time
import traceback
from email.utils import formatdate

import pytest

import arcops
from arcops import ArcopsError, Client, ModelError
from arcops.cli.endpoint import add_endpoint_options, client_from, optional_client_from
from arcops.models.environment import client_from_environment, environment_of
from arcops.wire.formats import assemble, read_reply
from tests.models import samples
from tests.support.mock_endpoint import MockEndpoint, Raw, completion, event_bytes, events, failure, free_port

ASK = {"messages": [{"role": "user", "content": "Hello"}]}
KEY = "made-up-key-0123456789"
STREAM = {"Content-Type": "text/event-stream"}


def whole(client, request):
    return client.complete(request)


def streamed(client, request):
    return assemble(client.stream(request))


both_ways = pytest.mark.parametrize("ask", [whole, streamed])


def error_from(answer, ask=whole, **settings):
    with MockEndpoint([answer]) as endpoint, pytest.raises(ModelError) as caught:
        ask(Client(endpoint.base_url, "m", **settings), ASK)
    assert len(endpoint.requests) == 1
    return caught.value


@pytest.mark.parametrize(
    ("api", "ask", "answer"),
    [
        ("openai", whole, lambda _: samples.CHAT),
        ("openai", streamed, lambda _: events(samples.CHAT_EVENTS)),
        ("openai", streamed, lambda _: Raw(samples.CHAT)),
        ("anthropic", whole, lambda _: Raw(samples.ANTHROPIC)),
        ("anthropic", streamed, lambda _: events(samples.ANTHROPIC_EVENTS)),
    ],
)
def test_both_apis_answer_in_chat_form(api, ask, answer):
    with MockEndpoint(answer) as endpoint:
        body = ask(Client(endpoint.base_url, "m", api=api), ASK)
    reply = read_reply(body)
    assert body["choices"][0]["message"]["content"] == "One moment."
    assert (reply.action, reply.prompt_tokens, reply.completion_tokens, reply.model) == (samples.ACTION, 30, 7, "m-1")


def test_a_conversation_is_translated_for_anthropic(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    with MockEndpoint([Raw(samples.ANTHROPIC)]) as endpoint:
        client = Client(endpoint.base_url.removesuffix("/v1"), "m", api="anthropic", api_key_env="TEST_KEY")
        said = client.complete(ASK)["choices"][0]["message"]
        results = [{"role": "tool", "tool_call_id": call_id, "content": "ok"} for call_id in ("call_1", "call_2")]
        request = {
            "messages": [{"role": "system", "content": "Be brief."}, *ASK["messages"], said, *results],
            "tools": [{"type": "function", "function": {"name": "reserve", "parameters": {"type": "object"}}}],
            "tool_choice": "required",
            "temperature": 0,
            "seed": 1,
        }
        sent = read_reply(client.complete(request)).sent
    seen = endpoint.requests[1]
    assert (seen.path, seen.headers["x-api-key"], seen.headers["anthropic-version"]) == (
        "/v1/messages",
        KEY,
        "2023-06-01",
    )
    assert seen.body == client.payload(request)
    assert seen.body["system"] == "Be brief."
    assert seen.body["tools"] == [{"name": "reserve", "input_schema": {"type": "object"}}]
    assert seen.body["messages"][1]["content"] == samples.ANTHROPIC["content"]
    assert [block["tool_use_id"] for block in seen.body["messages"][2]["content"]] == ["call_1", "call_2"]
    assert sent == {"model": "m", "temperature": 0, "max_tokens": 4096, "tool_choice": {"type": "any"}}


@both_ways
@pytest.mark.parametrize(
    ("fields", "pin"),
    [
        ({"provider": "DeepInfra"}, "held"),
        ({"openrouter_metadata": {"endpoints": {"available": [{"provider": "DeepInfra", "selected": True}]}}}, "held"),
        ({"provider": "Together"}, "broken"),
        ({"provider": "deepinfra/base"}, "broken"),
        ({}, "unverified"),
    ],
)
def test_the_pin_is_merged_sent_and_read_back(ask, fields, pin):
    with MockEndpoint([completion("Hi", **fields)]) as endpoint:
        defaults = {"provider": {"quantizations": ["fp8"]}, "top_p": 0.5}
        client = Client(endpoint.base_url, "m", provider="deepinfra/turbo", parameters=defaults)
        assert read_reply(ask(client, ASK | {"provider": {"zdr": True}})).pin == pin
    assert endpoint.requests[0].body["top_p"] == 0.5
    assert endpoint.requests[0].body["provider"] == {
        "quantizations": ["fp8"],
        "zdr": True,
        "only": ["deepinfra/turbo"],
        "allow_fallbacks": False,
        "require_parameters": True,
    }


@both_ways
@pytest.mark.parametrize(
    ("headers", "hit"),
    [({"X-OpenRouter-Cache-Status": "HIT"}, True), ({"X-Cache": "TCP_HIT"}, True), ({"X-Cache": "MISS"}, False)],
)
def test_caches_are_declined_and_hits_are_marked(ask, headers, hit):
    with MockEndpoint([Raw(completion("Hi"), headers=headers)]) as endpoint:
        assert read_reply(ask(Client(endpoint.base_url, "m"), ASK)).cache_hit is hit
    assert endpoint.requests[0].headers["x-openrouter-cache"] == "false"


@both_ways
@pytest.mark.parametrize(
    ("answer", "status", "retryable", "words"),
    [
        (Raw({"error": {"message": "slow down", "code": 429}}), 429, True, "inside HTTP 200: slow down"),
        (Raw({"error": {"message": "too long", "code": 400}}), 400, False, "too long"),
        (Raw(b"<html>Sign in</html>"), 200, True, "Sign in"),
        (Raw({"error": {"message": "no credit", "code": "insufficient_quota"}}, 429), 429, False, "no credit"),
        (failure(529), 529, True, "HTTP 529"),
        (failure(500, headers={"x-should-retry": "false"}), 500, False, "HTTP 500"),
        (failure(401), 401, False, "--api-key-env"),
        (failure(404), 404, False, "/v1"),
        (Raw(b'{"choices": [', cut=True), None, True, "in the middle"),
    ],
)
def test_failures_name_their_cause_and_whether_to_retry(ask, answer, status, retryable, words):
    error = error_from(answer, ask)
    assert (error.status, error.retryable) == (status, retryable)
    assert words in str(error)


def test_retry_after_is_read_in_each_form():
    def delay_s(headers):
        return error_from(failure(429, headers=headers)).retry_after_s

    assert delay_s({"Retry-After": "2", "retry-after-ms": "250"}) == 0.25
    assert delay_s({"Retry-After": "2"}) == 2
    assert 500 < delay_s({"Retry-After": formatdate(time.time() + 600, usegmt=True)}) <= 600
    assert [delay_s({"Retry-After": text}) for text in ("soon", "nan", "-1")] == [None] * 3


def test_a_rejected_parameter_stops_the_call_until_the_user_drops_it():
    def endpoint_without_temperature(body):
        return failure(400, "temperature is not supported") if "temperature" in body else "Hi"

    with MockEndpoint(endpoint_without_temperature) as endpoint:
        with pytest.raises(ModelError, match="--parameter temperature=null"):
            Client(endpoint.base_url, "m").complete(ASK | {"temperature": 0})
        body = Client(endpoint.base_url, "m", parameters={"temperature": None}).complete(ASK | {"temperature": 0})
    assert read_reply(body).sent == {"model": "m"}


@pytest.mark.parametrize("api", ["openai", "anthropic"])
@pytest.mark.parametrize(("ending", "cut"), [([{"error": {"message": "busy"}}], False), ([], False), ([], True)])
def test_a_stream_that_fails_after_some_text_raises(api, ending, cut):
    opening = samples.CHAT_EVENTS[:1] if api == "openai" else samples.ANTHROPIC_EVENTS[:3]
    with MockEndpoint([events(opening + ending, cut=cut)]) as endpoint:
        chunks = Client(endpoint.base_url, "m", api=api).stream(ASK)
        assert next(chunks)["choices"][0]["delta"]["content"] == "One "
        with pytest.raises(ModelError) as caught:
            next(chunks)
    assert caught.value.retryable


def test_a_chunk_is_given_before_the_next_is_sent():
    seen, waits = threading.Event(), []

    def withheld():
        yield event_bytes(samples.delta(content="a"))
        waits.append(seen.wait(10))
        yield event_bytes(samples.delta("stop"))

    with MockEndpoint([Raw(withheld(), headers=STREAM)]) as endpoint:
        for _ in Client(endpoint.base_url, "m").stream(ASK):
            seen.set()
    assert waits == [True]


@both_ways
def test_keep_alive_pings_do_not_defeat_the_time_out(ask):
    def pings():
        while True:
            time.sleep(0.01)
            yield b": ping\n\n"

    with MockEndpoint([Raw(pings(), headers=STREAM)]) as endpoint, pytest.raises(ModelError, match=r"within 0\.1 s"):
        ask(Client(endpoint.base_url, "m", timeout_s=0.1), ASK)


def test_a_stopped_server_is_a_retryable_error():
    with pytest.raises(ModelError, match="server is running") as caught:
        Client(f"http://127.0.0.1:{free_port()}/v1", "m").complete(ASK)
    assert (caught.value.status, caught.value.retryable) == (None, True)


def test_a_redirect_is_not_followed():
    with MockEndpoint(["Hi"]) as elsewhere:
        error = error_from(Raw(b"", 307, {"Location": elsewhere.base_url + "/chat/completions"}))
    assert "final address" in str(error)
    assert elsewhere.requests == []


def test_an_echoed_key_is_not_in_the_error(monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY + "\n")
    error = error_from(failure(401, f"Bad key {KEY}"), api_key_env="TEST_KEY")
    assert KEY not in "".join(traceback.format_exception(error))


def test_a_vendors_key_is_not_sent_to_another_host(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.delenv("ARCOPS_API_KEY", raising=False)
    with MockEndpoint(["Hi"]) as endpoint:
        Client(endpoint.base_url, "m").complete(ASK)
        Client(endpoint.base_url, "m", api_key_env="OPENAI_API_KEY").complete(ASK)
    assert [seen.headers.get("authorization") for seen in endpoint.requests] == [None, f"Bearer {KEY}"]


@pytest.mark.parametrize(
    "url", ["", "localhost:80", "ftp://h/v1", "http://h:port/v1", "http://h/a b", f"http://u:{KEY}@h"]
)
def test_a_bad_address_is_refused_without_being_repeated(url):
    with pytest.raises(ArcopsError, match="The base URL") as caught:
        Client(url, "m")
    assert KEY not in str(caught.value)


def test_errors_and_cut_streams_replay_with_no_server_and_no_key(tmp_path, monkeypatch):
    def agent(door, base_url):
        client, seen = Client(base_url, "m", api_key_env="TEST_KEY"), []
        for ask in (
            lambda: [door.model("a", client.complete, ASK)],
            lambda: door.model_stream("b", client.stream, ASK),
        ):
            try:
                for chunk in ask():
                    seen.append(chunk["choices"][0]["delta"]["content"])
            except ModelError as error:
                seen.append([error.status, error.retry_after_s, error.retryable])
        return seen

    monkeypatch.setenv("TEST_KEY", KEY)
    tape = tmp_path / "run.tape"
    with MockEndpoint([failure(429, KEY, {"Retry-After": "3"}), events(samples.CHAT_EVENTS[:1], cut=True)]) as endpoint:
        recorded = arcops.record(agent, endpoint.base_url, tape=tape).output
    monkeypatch.delenv("TEST_KEY")
    assert recorded == [[429, 3.0, True], "One ", [None, None, True]]
    assert arcops.replay(agent, endpoint.base_url, tape=tape).output == recorded
    assert KEY not in tape.read_text(encoding="utf-8")


def flags(*words):
    parser = argparse.ArgumentParser()
    add_endpoint_options(parser, required=False)
    return parser.parse_args(words)


ENDPOINT = ["--base-url", "http://127.0.0.1:1/v1", "--model", "m"]


def test_flags_reach_another_process_through_the_environment():
    client = client_from(flags(*ENDPOINT, "--provider", "p", "--parameter", "seed=null", "--parameter", "user=ann"))
    carried = client_from_environment(json.loads(json.dumps(environment_of(client))))
    assert carried.payload(ASK | {"seed": 1}) == client.payload(ASK)
    assert client.parameters == {"seed": None, "user": "ann"}
    assert optional_client_from(flags()) is client_from_environment({}) is None


@pytest.mark.parametrize(("words", "message"), [(ENDPOINT[2:], "both"), ([*ENDPOINT, "--api-key-env", KEY], "not set")])
def test_incomplete_flags_are_refused_before_any_call(words, message):
    with pytest.raises(ArcopsError, match=message) as caught:
        optional_client_from(flags(*words))
    assert KEY not in str(caught.value)


def test_cache_marks_survive_the_translation_to_anthropic():
    mark = {"cache_control": {"type": "ephemeral"}}
    call = {"id": "a", "type": "function", "function": {"name": "track", "arguments": "{}"}}
    payload = Client("http://127.0.0.1:1", "m", api="anthropic").payload(
        {
            "messages": [
                {"role": "system", "content": [{"type": "text", "text": "Policy"} | mark]},
                {"role": "system", "content": "Today"},
                {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "http://x/a.png"}} | mark]},
                {"role": "user", "content": "Where is it?"} | mark,
                {"role": "assistant", "content": None, "tool_calls": [call | mark, call | {"id": "b"}]},
                {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "lost"} | mark]},
                {"role": "tool", "tool_call_id": "b", "content": "found"} | mark,
            ],
            "tools": [{"type": "function", "function": {"name": "track"}} | mark],
        }
    )
    assert payload["system"] == [{"type": "text", "text": "Policy"} | mark, {"type": "text", "text": "Today"}]
    assert payload["tools"] == [{"name": "track", "input_schema": {"type": "object"}} | mark]
    marked = [["cache_control" in block for block in turn["content"]] for turn in payload["messages"]]
    assert marked == [[True, True], [True, False], [True, True]]


@pytest.fixture
def only_this_proxy(monkeypatch):
    for name in [name for name in os.environ if name.upper().endswith("_PROXY")]:
        monkeypatch.delenv(name)
    return lambda url: monkeypatch.setenv("HTTPS_PROXY", url)


@pytest.mark.parametrize("scheme", ["https", "HTTPS", "socks5"])
def test_a_proxy_that_does_not_speak_plain_http_is_refused_before_the_login_is_sent(scheme, only_this_proxy):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        only_this_proxy(f"{scheme}://ann:hunter2@127.0.0.1:{proxy.getsockname()[1]}")
        with pytest.raises(ModelError, match=f"HTTPS_PROXY .* {scheme.lower()}://.*NO_PROXY") as caught:
            Client(f"https://127.0.0.1:{free_port()}/v1", "m", timeout_s=0.2).complete(ASK)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert (caught.value.retryable, "hunter2" in str(caught.value)) == (False, False)


def test_a_plain_proxy_is_asked_for_a_tunnel(only_this_proxy):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        only_this_proxy(f"http://ann:hunter2@127.0.0.1:{proxy.getsockname()[1]}")
        port = free_port()
        with pytest.raises(ModelError):
            Client(f"https://127.0.0.1:{port}/v1", "m", timeout_s=0.2).complete(ASK)
        with proxy.accept()[0] as link:
            asked = link.recv(1000)
    assert asked.startswith(b"CONNECT 127.0.0.1:%d " % port)
    assert b"Proxy-Authorization: Basic YW5uOmh1bnRlcjI=" in asked


def test_litellms_cache_mark_is_a_cache_hit():
    with MockEndpoint([completion("x"), Raw(completion("x"), headers={"x-litellm-cache-key": "9f2c"})]) as endpoint:
        client = Client(endpoint.base_url, "m")
        assert [client.complete(ASK)["arcops"]["cache_hit"] for _ in range(2)] == [False, True]


@pytest.mark.parametrize("streams", [True, False])
def test_a_thought_signature_and_reasoning_survive_a_stream(streams):
    signed = {"id": "a", "function": {"name": "track", "arguments": "{}"}, "extra_content": {"google": {"sig": "CiQB"}}}
    body = completion(None, tool_calls=[signed])
    body["choices"][0]["message"]["reasoning_content"] = "hm"
    with MockEndpoint([body if streams else Raw(body)]) as endpoint:
        message = streamed(Client(endpoint.base_url, "m"), ASK)["choices"][0]["message"]
    assert (message["tool_calls"][0]["extra_content"], message["reasoning_content"]) == (signed["extra_content"], "hm")
