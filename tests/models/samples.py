"""One reply, a sentence and a tool call, as each API sends it whole and as a stream."""

ARGUMENTS = '{"sku": "é-1", "count": 2}'
ACTION = [{"name": "reserve", "arguments": {"count": 2, "sku": "é-1"}}]
CALL = {"id": "call_1", "type": "function", "function": {"name": "reserve", "arguments": ARGUMENTS}}

CHAT = {
    "model": "m-1",
    "choices": [
        {
            "message": {"role": "assistant", "content": "One moment.", "tool_calls": [CALL]},
            "finish_reason": "tool_calls",
        }
    ],
    "usage": {"prompt_tokens": 30, "completion_tokens": 7},
}
RESPONSES = {
    "model": "m-1",
    "status": "completed",
    "error": None,
    "output": [
        {"type": "reasoning", "summary": []},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "One moment."}]},
        {"type": "function_call", "id": "fc_9", "call_id": "call_1", "name": "reserve", "arguments": ARGUMENTS},
    ],
    "usage": {"input_tokens": 30, "output_tokens": 7},
}
ANTHROPIC = {
    "type": "message",
    "role": "assistant",
    "model": "m-1",
    "content": [
        {"type": "thinking", "thinking": "Hm.", "signature": "abc"},
        {"type": "text", "text": "One moment."},
        {"type": "tool_use", "id": "call_1", "name": "reserve", "input": {"sku": "é-1", "count": 2}},
    ],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 10, "cache_read_input_tokens": 15, "cache_creation_input_tokens": 5, "output_tokens": 7},
}


def delta(finish_reason=None, **fields):
    return {"model": "m-1", "choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]}


def block_delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


CHAT_EVENTS = [
    delta(role="assistant", content="One ") | {"obfuscation": "x7"},
    delta(content="moment."),
    delta(tool_calls=[{"index": 0, "id": "call_1", "function": {"name": "reserve", "arguments": ARGUMENTS[:9]}}]),
    delta(tool_calls=[{"index": 0, "function": {"arguments": ARGUMENTS[9:]}}]),
    delta("tool_calls"),
    {"choices": [], "usage": CHAT["usage"]},
]
RESPONSES_EVENTS = [
    {"type": "response.created", "response": {"model": "m-1", "status": "in_progress", "output": []}},
    {"type": "response.output_text.delta", "delta": "One "},
    {"type": "response.output_text.delta", "delta": "moment."},
    *({"type": "response.output_item.done", "item": item} for item in RESPONSES["output"]),
    {"type": "response.completed", "response": RESPONSES},
]
ANTHROPIC_EVENTS = [
    {"type": "message_start", "message": ANTHROPIC | {"content": [], "stop_reason": None}},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
    block_delta(1, type="text_delta", text="One "),
    {"type": "ping"},
    block_delta(1, type="text_delta", text="moment."),
    {"type": "content_block_start", "index": 0, "content_block": ANTHROPIC["content"][0]},
    {"type": "content_block_start", "index": 2, "content_block": ANTHROPIC["content"][2] | {"input": {}}},
    block_delta(2, type="input_json_delta", partial_json=ARGUMENTS[:9]),
    block_delta(2, type="input_json_delta", partial_json=ARGUMENTS[9:]),
    {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}},
    {"type": "message_stop"},
]
