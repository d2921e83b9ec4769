import copy
import json
import random

import pytest

from arcops.wire.formats import assemble, read_reply, read_request, recognise
from arcops.wire.framing import iter_events
from tests.models import samples
from tests.support.mock_endpoint import completion, event_bytes

BODIES = [samples.CHAT, samples.RESPONSES, samples.ANTHROPIC]
STREAMS = [samples.CHAT_EVENTS, samples.RESPONSES_EVENTS, samples.ANTHROPIC_EVENTS]


@pytest.mark.parametrize("body", BODIES + [assemble(stream) for stream in STREAMS])
def test_every_api_reads_alike_whole_or_streamed(body):
    reply = read_reply(body)
    assert (reply.text, reply.action, reply.tool_calls[0].id) == ("One moment.", samples.ACTION, "call_1")
    assert (reply.prompt_tokens, reply.completion_tokens, reply.model) == (30, 7, "m-1")
    assert (reply.finish_reason, reply.error, reply.margin) == ("tool_calls", None, None)


def action_of(content):
    return json.dumps(read_reply({"role": "assistant", "content": content}).action)


def test_spacing_key_order_and_fences_are_no_change_of_action():
    same = ['{"a":1,"b":[2]}', ' { "b": [2.0], "a": 1 }\n', '```json\n{"a": 1, "b": [2]}\n```']
    assert len(set(map(action_of, same))) == 1
    assert action_of('{"a":1,"b":[3]}') != action_of(same[0])


@pytest.mark.parametrize("text", ["NaN", "1e999", "[" * 100_000, '{"a": ', "9" * 5000])
def test_what_is_not_plain_json_stays_text(text):
    assert read_reply(completion(text)).action == text.strip()


@pytest.mark.parametrize(
    "body",
    [
        {"choices": [{"message": {"content": None, "refusal": "No."}}]},
        {"output": [{"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}]},
        {"content": [{"type": "text", "text": "No."}], "stop_reason": "refusal"},
    ],
)
def test_a_refusal_is_an_action_of_its_own(body):
    assert read_reply(body).action == {"refusal": "No."}


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "slow down"}},
        {"choices": [{"message": {"content": "Hal"}, "error": {"message": "slow down"}}]},
        {"choices": [{"message": {"content": "Hal"}, "finish_reason": "error"}]},
        {"status": "failed", "output": []},
        {"choices": []},
        None,
    ],
)
def test_a_failure_has_an_error_and_no_action(body):
    assert read_reply(body).error
    assert read_reply(body).action is None


@pytest.mark.parametrize("stream", STREAMS)
def test_a_cut_or_failed_stream_keeps_its_text_and_is_an_error(stream):
    cut = read_reply(assemble(stream[:3]))
    assert cut.text.startswith("One")
    assert "ended before" in cut.error
    assert read_reply(assemble([*stream[:3], {"type": "error", "error": {"message": "busy"}}])).error == "busy"


def test_streamed_calls_with_no_index_are_told_apart_by_id():
    fragments = [samples.delta(tool_calls=[samples.CALL | {"id": call_id}]) for call_id in "ab"]
    assert read_reply(assemble([*fragments, samples.delta("stop")])).action == samples.ACTION * 2


@pytest.mark.parametrize("newline", [b"\n", b"\r\n", b"\r"])
def test_events_survive_any_split_and_line_ending(newline):
    data = b': ping\n\nevent: x\ndata: {"a":\ndata: 1}\n\n' + b"".join(map(event_bytes, samples.CHAT_EVENTS))
    data = (data + b'data: [DONE]\n\ndata:{"last": "\xe2\x80\xa8"}').replace(b"\n", newline)
    for size in range(1, 12):
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        assert list(iter_events(chunks)) == [{"a": 1}, *samples.CHAT_EVENTS, {"last": "\u2028"}]


RESULT = {"type": "tool_result", "tool_use_id": "call_1", "content": [{"type": "text", "text": "done"}]}
REQUESTS = [
    {
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Two, please."}]},
            *samples.RESPONSES["output"],
            {"type": "function_call_output", "call_id": "call_1", "output": "done"},
        ],
        "tools": [{"type": "function", "name": "reserve", "parameters": {}}, {"type": "web_search"}],
    },
    {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            {"role": "user", "content": "Two, please."},
            {"role": "assistant", "content": samples.ANTHROPIC["content"]},
            {"role": "user", "content": [RESULT]},
        ],
        "tools": [{"name": "reserve", "input_schema": {}}],
    },
]


@pytest.mark.parametrize("sent", REQUESTS)
def test_requests_read_as_chat(sent):
    chat = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Two, please."},
        samples.CHAT["choices"][0]["message"],
        {"role": "tool", "tool_call_id": "call_1", "content": "done"},
    ]
    assert read_request(sent).messages == chat == read_request({"messages": chat}).messages
    assert read_request(sent).tools == [{"type": "function", "function": {"name": "reserve", "parameters": {}}}]


def test_paths_name_their_api():
    paths = ["/v1/chat/completions?v=1", "/v1/responses/", "/v1/messages", "/v1/embeddings"]
    body = {"model": "m", "input": "Hi", "messages": [{"role": "user"}]}
    routes = [recognise(path, body) for path in paths]
    assert [route and route.api for route in routes] == ["chat", "responses", "anthropic", None]


def damaged(value, rng):
    if rng.random() < 0.08:
        return rng.choice([None, True, -1, 1.5, "", "x", [], [None], {}, [{}], {"type": []}])
    if isinstance(value, dict):
        return {key: damaged(inner, rng) for key, inner in value.items() if rng.random() > 0.03}
    return [damaged(inner, rng) for inner in value] if isinstance(value, list) else value


def test_no_shape_raises_or_is_changed():
    rng = random.Random(0)
    scored = completion('{"a": "b"}', tokens=[{'{"a": "': -1}, {"b": -1, "c": -2}, {'"}': -1, "x": -2}])
    asked = {"response_format": {"json_schema": {"schema": {"properties": {"a": {"enum": ["b", "c"]}}}}}}
    for _ in range(1500):
        drawn = [damaged(rng.choice(pool), rng) for pool in ([*BODIES, scored], STREAMS, [*REQUESTS, asked])]
        body, stream, sent = untouched = copy.deepcopy(drawn)
        replies = [read_reply(body, sent), read_reply(assemble(stream if isinstance(stream, list) else []))]
        json.dumps(
            [[reply.action for reply in replies], read_request(sent).messages, read_request(sent).tools],
            allow_nan=False,
        )
        assert untouched == drawn


def test_done_completes_a_stream_that_gives_no_finish_reason():
    text = event_bytes(samples.delta(content="Hi"))
    assert read_reply(assemble(iter_events([text, b"data: [DONE]\n\n"]))).action == "Hi"
    assert read_reply(assemble(iter_events([text]))).error
