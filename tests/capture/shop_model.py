"""A stand-in model that speaks Chat Completions, Responses and Anthropic Messages, whole and streamed.

It answers by rule: lookup_order, then three check_stock calls at once, then the first SKU that the history has in
stock. Only its ids are random.
"""

import json
import re
import secrets
import time

from tests.support.mock_endpoint import Raw


def answer(request):
    reply = {"completions": chat, "responses": responses, "messages": messages}[request.path.rpartition("/")[2]]
    body = reply(request.body)
    if isinstance(body, dict):
        return Raw(body)
    return Raw(map(event_bytes, body), headers={"Content-Type": "text/event-stream"})


def event_bytes(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


def new_id(prefix):
    return prefix + secrets.token_hex(12)


def decide(body):
    """Return (text, [(call_id, name, args)])."""
    history = json.dumps(body.get("messages") or body.get("input"))
    stock = re.findall(r"(SKU-\w) in stock", history)
    text, calls = None, []
    if not body.get("tools"):
        text = "echo: " + history[-60:]
    elif stock:
        text = f"Ship {stock[0]} first."
        if '"final_answer"' in json.dumps(body["tools"]):  # smolagents
            text, calls = None, [("final_answer", {"answer": text})]
    elif "contains SKU" in history:
        calls = [("check_stock", {"sku": f"SKU-{c}"}) for c in "ABC"]
    else:
        calls = [("lookup_order", {"order_id": "42"})]
    return text, [(new_id("call_"), n, a) for n, a in calls]


def pieces(s):
    return [s[i : i + 8] for i in range(0, len(s), 8)]


def chat(body):
    text, calls = decide(body)
    head = {
        "id": new_id("chatcmpl-"),
        "created": int(time.time()),
        "model": body["model"],
        "system_fingerprint": "fp_mock",
    }
    usage = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}
    finish = "tool_calls" if calls else "stop"
    tcs = [{"id": i, "type": "function", "function": {"name": n, "arguments": json.dumps(a)}} for i, n, a in calls]
    if not body.get("stream"):
        message = {"role": "assistant", "content": text, **({"tool_calls": tcs} if tcs else {})}
        return {
            **head,
            "object": "chat.completion",
            "usage": usage,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        }
    deltas = [{"role": "assistant"}] + [{"content": p} for p in pieces(text or "")]
    for k, tc in enumerate(tcs):
        deltas.append(
            {"tool_calls": [{**tc, "index": k, "function": {"name": tc["function"]["name"], "arguments": ""}}]}
        )
        deltas += [
            {"tool_calls": [{"index": k, "function": {"arguments": p}}]} for p in pieces(tc["function"]["arguments"])
        ]
    head["object"] = "chat.completion.chunk"
    out = [{**head, "choices": [{"index": 0, "delta": d, "finish_reason": None}]} for d in deltas]
    out.append({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    return [*out, {**head, "choices": [], "usage": usage}, "[DONE]"]


def responses(body):
    text, calls = decide(body)
    items = [
        {
            "type": "function_call",
            "id": new_id("fc_"),
            "call_id": i,
            "name": n,
            "arguments": json.dumps(a),
            "status": "completed",
        }
        for i, n, a in calls
    ]
    if text:
        items.append(
            {
                "type": "message",
                "id": new_id("msg_"),
                "role": "assistant",
                "status": "completed",
                "content": [{"type": "output_text", "text": text, "annotations": []}],
            }
        )
    full = {
        "id": new_id("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": body["model"],
        "status": "completed",
        "output": items,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": 50,
            "output_tokens": 10,
            "total_tokens": 60,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens_details": {"reasoning_tokens": 0},
        },
    }
    if not body.get("stream"):
        return full
    out = [{"type": "response.created", "response": {**full, "status": "in_progress", "output": [], "usage": None}}]
    for k, item in enumerate(items):
        at, is_call = {"output_index": k, "item_id": item["id"]}, item["type"] == "function_call"
        out.append(
            {
                "type": "response.output_item.added",
                "output_index": k,
                "item": {**item, **({"arguments": ""} if is_call else {"content": []})},
            }
        )
        if is_call:
            out += [
                {"type": "response.function_call_arguments.delta", **at, "delta": p} for p in pieces(item["arguments"])
            ]
        else:
            out += [
                {"type": "response.output_text.delta", **at, "content_index": 0, "delta": p, "logprobs": []}
                for p in pieces(text)
            ]
        out.append({"type": "response.output_item.done", "output_index": k, "item": item})
    out.append({"type": "response.completed", "response": full})
    return [{**e, "sequence_number": n} for n, e in enumerate(out)]


def messages(body):
    text, calls = decide(body)
    blocks = [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls] or [
        {"type": "text", "text": text}
    ]
    full = {
        "id": new_id("msg_"),
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": blocks,
        "stop_reason": "tool_use" if calls else "end_turn",
        "usage": {"input_tokens": 50, "output_tokens": 10},
    }
    if not body.get("stream"):
        return full
    out = [{"type": "message_start", "message": {**full, "content": [], "stop_reason": None}}]
    for k, block in enumerate(blocks):
        out.append(
            {
                "type": "content_block_start",
                "index": k,
                "content_block": {**block, **({"input": {}} if calls else {"text": ""})},
            }
        )
        for p in pieces(json.dumps(block["input"]) if calls else text):
            delta = {"type": "input_json_delta", "partial_json": p} if calls else {"type": "text_delta", "text": p}
            out.append({"type": "content_block_delta", "index": k, "delta": delta})
        out.append({"type": "content_block_stop", "index": k})
    out.append({"type": "message_delta", "delta": {"stop_reason": full["stop_reason"]}, "usage": {"output_tokens": 10}})
    return [*out, {"type": "message_stop"}]
