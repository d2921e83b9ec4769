"""What scan, probe and guidelines send when they are given a recording, and how they treat the endpoint."""

import itertools
import json
import subprocess
import sys

import pytest

import arcops
from arcops import Client
from arcops.entropy import system
from arcops.studies.scan import ScanResult, requests_of
from tests.studies.support import command
from tests.support.mock_endpoint import MockEndpoint, Raw, calls, completion, failure

SCHEMA = {"type": "object", "properties": {"order": {"type": "integer"}}}
ASK, ORDER, MARK = {"role": "user", "content": "Where is order 7?"}, {"order": 7}, {"type": "ephemeral"}
CHAT_REPLY = calls(("track", ORDER))
CLAUDE = {
    "max_tokens": 2000,
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "system": [{"type": "text", "text": "Help.", "cache_control": MARK}],
    "tools": [{"name": "track", "input_schema": SCHEMA}],
    "messages": [
        ASK,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "hm", "signature": "Eq"},
                {"type": "tool_use", "id": "toolu_1", "name": "track", "input": ORDER},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "busy"}]},
    ],
}
CLAUDE_REPLY = {
    "content": [{"type": "tool_use", "id": "t", "name": "track", "input": ORDER}],
    "stop_reason": "tool_use",
}
GEMINI_CALL = {"functionCall": {"name": "track", "args": ORDER}, "thoughtSignature": "CiQB"}
OLLAMA_CALL = {"role": "assistant", "content": "", "tool_calls": [{"function": {"name": "track", "arguments": ORDER}}]}
BEDROCK_CALL = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "t", "name": "track", "input": ORDER}}]}

# The path, the request, the reply, and words for what Chat Completions cannot carry.
FORMATS = {
    "anthropic": ("/v1/messages", {"model": "m"} | CLAUDE, CLAUDE_REPLY, ["thinking", "reasoning", "cache marks"]),
    "invoke": ("/model/m/invoke", CLAUDE | {"anthropic_version": "bedrock-2023-05-31"}, CLAUDE_REPLY, ["thinking"]),
    "responses": (
        "/v1/responses",
        {
            "model": "m",
            "input": [ASK],
            "max_output_tokens": 900,
            "reasoning": {"effort": "high", "summary": "auto"},
            "tools": [{"type": "function", "name": "track", "parameters": SCHEMA}, {"type": "web_search"}],
        },
        {"output": [{"type": "function_call", "call_id": "c", "name": "track", "arguments": '{"order": 7}'}]},
        ["reasoning.summary", "the tool web_search"],
    ),
    "gemini": (
        "/v1beta/models/m:generateContent",
        {
            "contents": [
                {"role": "user", "parts": [{"text": ASK["content"]}]},
                {"role": "model", "parts": [GEMINI_CALL]},
                {"role": "user", "parts": [{"functionResponse": {"name": "track", "response": {"is": "busy"}}}]},
            ],
            "tools": [{"functionDeclarations": [{"name": "track", "parameters": {"type": "OBJECT"}}]}],
            "generationConfig": {"temperature": 0.7, "thinkingConfig": {"thinkingBudget": 512}},
        },
        {"candidates": [{"content": {"role": "model", "parts": [GEMINI_CALL]}, "finishReason": "STOP"}]},
        ["generationConfig.thinkingConfig", "reasoning"],
    ),
    "bedrock": (
        "/model/m/converse",
        {
            "messages": [{"role": "user", "content": [{"text": ASK["content"]}]}],
            "toolConfig": {"tools": [{"toolSpec": {"name": "track", "inputSchema": {"json": SCHEMA}}}]},
            "inferenceConfig": {"temperature": 0.7},
            "additionalModelRequestFields": {"top_k": 5},
        },
        {"output": {"message": BEDROCK_CALL}, "stopReason": "tool_use"},
        ["additionalModelRequestFields"],
    ),
    "ollama": (
        "/api/chat",
        {
            "model": "m",
            "messages": [ASK, OLLAMA_CALL, {"role": "tool", "tool_name": "track", "content": "busy"}],
            "options": {"temperature": 0.7, "num_ctx": 8192},
            "think": False,
            "stream": False,
        },
        {"message": OLLAMA_CALL, "done": True, "done_reason": "stop"},
        ["options.num_ctx", "think"],
    ),
    "completions": (
        "/v1/completions",
        {"model": "m", "prompt": "Q: Where is order 7?\nA:", "temperature": 0.7},
        {"choices": [{"text": "Lost.", "finish_reason": "stop"}]},
        ["bare form"],
    ),
}
POST = """import http.client, sys
link = http.client.HTTPConnection(sys.argv[1])
link.request("POST", sys.argv[2], sys.argv[3], {"Content-Type": "application/json", "anthropic-beta": "long-1"})
link.getresponse().read()
"""


class Server(MockEndpoint):
    """Speaks only the formats whose paths it is given."""

    def answer(self, request):
        self.requests.append(request)
        return Raw(self.script[request.path]) if request.path in self.script else failure(404, "no such address")

    @property
    def host(self):
        return self.base_url.split("/")[2]


def record(folder, server, path, body):
    (folder / "agent.py").write_text(POST)
    words = ["run", "--tape", "run.tape", "--", sys.executable, "agent.py", server.host, path, json.dumps(body)]
    subprocess.run([sys.executable, "-m", "arcops", *words], cwd=folder, check=True, capture_output=True)
    server.requests.clear()
    return folder / "run.tape"


@pytest.fixture(scope="module")
def tapes(tmp_path_factory):
    with Server({path: reply for path, _, reply, _ in FORMATS.values()}) as server:
        yield (
            server,
            {
                name: record(tmp_path_factory.mktemp(name), server, path, body)
                for name, (path, body, _, _) in FORMATS.items()
            },
        )


def without(body, *names):
    return {name: value for name, value in body.items() if name not in names}


@pytest.mark.parametrize("name", FORMATS)
def test_the_server_that_got_a_request_gets_it_again_as_it_was(name, tapes):
    (server, recorded), (path, body, _, _) = tapes, FORMATS[name]
    client = Client(f"http://{server.host}", "m")
    server.requests.clear()
    scanned = arcops.scan(client, recorded[name], samples=2)
    probed = arcops.probe(client, recorded[name], repeats=2, jobs=1)
    assert [(each.path, without(each.body, "logprobs", "top_logprobs")) for each in server.requests] == [
        (path, body)
    ] * 4
    assert (scanned.steps[0].status, scanned.not_measured, probed.not_measured) == ("held", (), ())
    assert (probed.serial.agreement.estimate, server.requests[0].headers["anthropic-beta"]) == (1, "long-1")
    [kept] = requests_of(ScanResult.from_json(json.loads(json.dumps(scanned.to_json()))))
    assert json.dumps(kept.body) == json.dumps(without(body, "model", "stream"))


@pytest.mark.parametrize("name", FORMATS)
def test_an_endpoint_that_speaks_only_chat_gets_a_translation_and_the_loss_is_named(name, tapes, capsys):
    tape, reply = tapes[1][name], completion("Lost.") if name == "completions" else CHAT_REPLY
    with Server({"/v1/chat/completions": reply}) as server:
        client = Client(server.base_url, "m")
        results = arcops.scan(client, tape, samples=2), arcops.probe(client, tape, repeats=2, jobs=1)
        where = ["--base-url", server.base_url, "--model", "m"]
        assert command(capsys, "scan", tape, *where, "--fail-if", "fragile")[0] == 1
        assert command(capsys, "probe", "--prompts", tape, *where, "--fail-under", "0.1")[0] == 1
    assert (results[0].steps[0].samples, results[0].steps[0].flips) == (2, 0)
    for result in results:
        [gap] = result.not_measured
        assert result.verdict.startswith(gap.sentence)
        assert [words for words in FORMATS[name][3] if words not in gap.cause] == []
        assert "temperature" not in gap.cause
    sent = server.requests[-1].body
    called = [call["id"] for message in sent["messages"] for call in message.get("tool_calls", ())]
    assert all(called)
    assert called == [message["tool_call_id"] for message in sent["messages"] if message["role"] == "tool"]
    assert "OBJECT" not in json.dumps(sent)


def test_a_404_shows_that_the_other_format_is_needed_and_a_resumed_scan_remembers_it(tapes, tmp_path):
    tape, out = tapes[1]["ollama"], tmp_path / "samples.jsonl"
    with Server({"/chat/completions": CHAT_REPLY}) as server:
        first, again = (arcops.scan(Client(f"http://{server.host}", "m"), tape, samples=2, out=out) for _ in range(2))
    assert [each.path for each in server.requests] == ["/api/chat", "/chat/completions", "/chat/completions"]
    assert (first.calls, again.calls, again.not_measured) == (3, 0, first.not_measured)


def test_a_server_that_is_not_the_recorded_one_is_asked_in_chat_first():
    _, body, reply, _ = FORMATS["ollama"]
    with Server({"/api/chat": reply}) as server:
        result = arcops.probe(Client(server.base_url, "m"), [body], repeats=2, jobs=1)
    assert [each.path for each in server.requests] == ["/v1/chat/completions", "/api/chat", "/api/chat"]
    assert result.not_measured == ()


def test_a_named_api_is_the_only_one_tried(tapes):
    with Server({"/chat/completions": CHAT_REPLY, "/v1/messages": CLAUDE_REPLY}) as server:
        arcops.scan(Client(f"http://{server.host}", "m", api="openai"), tapes[1]["anthropic"], samples=1)
        arcops.scan(Client(server.base_url, "m", api="anthropic"), tapes[1]["invoke"], samples=1)
    assert [each.path for each in server.requests] == ["/chat/completions", "/v1/messages"]
    assert server.requests[1].body == {"model": "m"} | CLAUDE


def test_a_parameter_and_the_key_go_where_the_format_keeps_them(tapes, monkeypatch):
    monkeypatch.setenv("ARCOPS_API_KEY", "made-up-key-for-gemini")
    with Server({"/v1beta/models/new:generateContent": FORMATS["gemini"][2]}) as server:
        client = Client(f"http://{server.host}", "new", parameters={"temperature": None, "max_tokens": 9})
        result = arcops.scan(client, tapes[1]["gemini"], samples=1)
    [sent] = server.requests
    assert sent.body["generationConfig"] == {"thinkingConfig": {"thinkingBudget": 512}, "maxOutputTokens": 9}
    assert (sent.headers["x-goog-api-key"], result.conditions.parameters["max_tokens"]) == ("made-up-key-for-gemini", 9)


def test_a_remote_mcp_server_is_not_asked_to_act_again(tmp_path):
    path, body, reply, _ = FORMATS["responses"]
    with Server({path: reply}) as server:
        tape = record(tmp_path, server, path, body | {"tools": [{"type": "mcp", "server_label": "shop"}]})
        result = arcops.scan(Client(server.base_url, "m"), tape, samples=1)
    assert (server.requests[0].body["tools"], "MCP" in result.not_measured[0].cause) == ([], True)


def test_a_chat_request_keeps_its_cache_marks_and_the_defaults_of_the_client_that_sent_it(tmp_path):
    request = {"messages": [{"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": MARK}]}]}
    with MockEndpoint(["x"]) as endpoint:
        first = Client(endpoint.base_url, "claude-x", parameters={"reasoning_effort": "high"})
        with arcops.recording(tmp_path / "run.tape") as door:
            door.model("ask", first.complete, request | {"model": "claude-x"})
        arcops.probe(Client(endpoint.base_url, "claude-x"), tmp_path / "run.tape", repeats=1, jobs=1)
    assert endpoint.requests[1].body == endpoint.requests[0].body


def test_a_rule_is_tested_on_the_request_in_its_own_format(tapes, tmp_path):
    def script(body):
        if "contents" not in body:
            return "When an order is busy, track it again."
        is_guided = "track it again" in json.dumps(body.get("systemInstruction"))
        shrug = {"candidates": [{"content": {"parts": [{"text": "No idea."}]}, "finishReason": "STOP"}]}
        return Raw(FORMATS["gemini"][2] if is_guided else shrug)

    with MockEndpoint(script) as endpoint:
        client = Client(endpoint.base_url.removesuffix("/v1"), "m")
        scanned = arcops.scan(client, tapes[1]["gemini"], samples=2)
        learned = arcops.learn_guidelines(client, scanned, tmp_path / "rules.toml", samples=5, toward="recorded")
    assert (learned.kept, learned.not_measured) == (1, ())


STEP = [ASK, {"role": "assistant", "content": "x"}]
STUDIES = {
    "scan": lambda client, **options: arcops.scan(client, STEP, samples=4, jobs=1, **options),
    "probe": lambda client, **options: arcops.probe(client, [[ASK]], repeats=4, jobs=1, **options),
}


@pytest.fixture
def clock(monkeypatch):
    now = [100.0]
    monkeypatch.setattr(system, "monotonic", lambda: now[0])
    monkeypatch.setattr(system, "pause", lambda seconds: now.__setitem__(0, now[0] + seconds))
    return now


@pytest.mark.parametrize("study", STUDIES)
def test_nothing_is_sent_before_retry_after_has_passed_even_once_a_request_is_given_up(study, clock):
    moments = []

    def script(_):
        moments.append(clock[0])
        return failure(429, headers={"Retry-After": "7"}) if len(moments) <= 4 else "x"

    with MockEndpoint(script) as endpoint:
        result = STUDIES[study](Client(endpoint.base_url, "m"))
    assert [later - earlier >= 7 for earlier, later in itertools.pairwise(moments[:5])] == [True] * 4
    assert result.calls == len(moments) == 7


@pytest.mark.parametrize("study", STUDIES)
def test_a_wait_that_is_too_long_ends_the_study(study, clock):
    with MockEndpoint([failure(429, headers={"Retry-After": "3600"})]) as endpoint:
        result = STUDIES[study](Client(endpoint.base_url, "m"))
    assert (len(endpoint.requests), len(result.not_measured)) == (1, 1)
    assert any("3,600 seconds" in note for note in result.notes)


@pytest.mark.parametrize("study", STUDIES)
def test_a_request_that_got_400_is_not_sent_again(study, clock):
    with MockEndpoint(["x", failure(400, headers={"x-should-retry": "true", "Retry-After": "1"})]) as endpoint:
        result = STUDIES[study](Client(endpoint.base_url, "m"))
    assert (len(endpoint.requests), len(result.not_measured)) == (2, 1)


@pytest.mark.parametrize("study", STUDIES)
def test_retries_count_against_the_budget(study, clock):
    with MockEndpoint([failure(429, headers={"Retry-After": "1"}), "x"]) as endpoint:
        result = STUDIES[study](Client(endpoint.base_url, "m"), max_calls=4)
    assert (len(endpoint.requests), result.calls, "Stopped at --max-calls 4." in result.notes) == (4, 4, True)
