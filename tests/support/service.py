"""One mock on the loopback interface that speaks every model format, and refuses the fields that each one lacks.

A test sets up to three functions of the request:

    service.say     what the model answers: a text, or a list of `Call`
    service.rule    a `Raw` reply that comes first, such as a refusal, or None
    service.other   the reply to a request in no model format

By default the model calls `refund` with a new amount each time, unless the temperature is 0. So open runs never agree
and closed ones always do, and no test depends on luck. Once it has seen a tool's result, it says "Done."
"""

import base64
import hashlib
import hmac
import itertools
import json
import re
import struct
import zlib
from typing import NamedTuple
from urllib.parse import quote

from tests.support.mock_endpoint import MockEndpoint, Raw, event_bytes, failure

TOOL_RESULT = "the tool has run"
TOKENS_IN, TOKENS_OUT = 11, 3
AWS_SECRET = "dummy-secret-for-the-mock"


class Call(NamedTuple):
    name: str
    arguments: dict
    id: str | None = None


def sampling_of(request):
    """The part of the body in which this format keeps its sampling fields."""
    holder = {gemini: "generationConfig", converse: "inferenceConfig", ollama: "options"}.get(format_of(request))
    return request.body.get(holder) or {} if holder else request.body


def has_result(request):
    return TOOL_RESULT.encode() in request.raw


class Service(MockEndpoint):
    def __init__(self):
        super().__init__(None)
        self.url = self.base_url.removesuffix("/v1")
        self.say = lambda request: "Done." if has_result(request) else [Call("refund", {"amount": self.pick(request)})]
        self.rule = lambda request: None
        self.other = lambda request: Raw({"count": next(self._counter)})
        self.new_id = lambda: "call_" + hashlib.sha256(b"%d" % next(self._counter)).hexdigest()[:24]
        self.ids, self.refused, self.connections = [], [], []
        self._counter = itertools.count(1)
        self._server.verify_request = lambda _, address: not self.connections.append(address)

    def pick(self, request):
        """0 at temperature 0, and otherwise a number that has not come before."""
        return 0 if sampling_of(request).get("temperature") == 0 else next(self._counter)

    def stop(self):
        self.__exit__()

    def sent_to(self, path):
        return [request for request in self.requests if request.path == path]

    def answer(self, request):
        with self._lock:
            self.requests.append(request)
            reply = self.rule(request) or self._reply(request)
            if reply.status >= 400:
                self.refused.append(request)
            return reply

    def _reply(self, request):
        if not (write := format_of(request)):
            return self.other(request)
        if unknown := LACKS.get(write, set()) & set(request.body):
            return failure(400, f"Unknown field: {min(unknown)}")
        if write is converse and "seed" in sampling_of(request):
            return failure(400, "Unknown field: inferenceConfig.seed")
        said = self.say(request)
        text, calls = (said, []) if isinstance(said, str) else ("", said)
        calls = [call._replace(id=call.id or self.new_id()) for call in calls]
        self.ids += [call.id for call in calls]
        return write(request, text, calls)


def _pieces(text):
    """A text in the pieces that a stream brings it in. No word is split."""
    return re.findall(r"\s*\S+\s*", text)


def _halves(arguments):
    text = json.dumps(arguments)
    return text[:5], text[5:]


def _streamed(parts, content_type):
    """Network chunks do not line up with events."""
    data = b"".join(parts)
    return Raw((data[at : at + 97] for at in range(0, len(data), 97)), headers={"Content-Type": content_type})


def _sse(events, last=b""):
    return _streamed([*map(event_bytes, events), last], "text/event-stream")


def _frames(events):
    """Amazon's event stream: each frame has its lengths, its headers, its payload and two checksums."""
    frames = []
    for kind, payload in events:
        named = {":event-type": kind, ":content-type": "application/json", ":message-type": "event"}
        headers = b"".join(
            bytes([len(name)]) + name.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
            for name, value in named.items()
        )
        body = json.dumps(payload).encode()
        frame = struct.pack(">II", len(headers) + len(body) + 16, len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + body
        frames.append(frame + struct.pack(">I", zlib.crc32(frame)))
    return _streamed(frames, "application/vnd.amazon.eventstream")


def _openai(request, kind, whole, pieces, reason):
    head = {"id": "reply-1", "object": kind, "created": 1, "model": request.body["model"]}
    usage = {"prompt_tokens": TOKENS_IN, "completion_tokens": TOKENS_OUT, "total_tokens": TOKENS_IN + TOKENS_OUT}
    if not request.body.get("stream"):
        return Raw(head | {"choices": [{"index": 0, "finish_reason": reason} | whole], "usage": usage})
    pieces[-1]["finish_reason"] = reason
    head["object"] = kind.replace("chat.completion", "chat.completion.chunk")
    events = [head | {"choices": [{"index": 0, "finish_reason": None} | piece]} for piece in pieces]
    return _sse([*events, head | {"choices": [], "usage": usage}], b"data: [DONE]\n\n")


def chat(request, text, calls):
    made = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
        for call in calls
    ]
    message = {"role": "assistant", "content": text or None} | ({"tool_calls": made} if made else {})
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in _pieces(text))]
    deltas += [{"tool_calls": [call | {"index": index}]} for index, call in enumerate(made)]
    pieces = [{"delta": delta} for delta in deltas]
    return _openai(request, "chat.completion", {"message": message}, pieces, "tool_calls" if calls else "stop")


def completions(request, text, calls):
    text += "".join(f"Action: {call.name}\nAction Input: {json.dumps(call.arguments)}" for call in calls)
    return _openai(request, "text_completion", {"text": text}, [{"text": piece} for piece in _pieces(text)], "stop")


def responses(request, text, calls):
    """A reply's id holds its calls' ids, so a rule can check a request that points back to it."""
    custom = any(tool.get("type") == "custom" for tool in request.body.get("tools", []))
    kind, field = ("custom_tool_call", "input") if custom else ("function_call", "arguments")
    output = [
        {"type": kind, "call_id": each.id, "name": each.name, field: json.dumps(each.arguments)} for each in calls
    ]
    if text:
        output.append({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]})
    head = {"id": response_id([call.id for call in calls]), "object": "response", "model": request.body["model"]}
    usage = {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}
    return Raw(head | {"status": "completed", "output": output, "usage": usage})


def response_id(call_ids):
    return "resp_" + hashlib.sha256(repr(call_ids).encode()).hexdigest()[:24]


def anthropic(request, text, calls):
    blocks = [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments} for call in calls]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": request.body.get("model", "claude")}
    end = {"stop_reason": "tool_use" if calls else "end_turn"}
    framed = request.path.endswith("/invoke-with-response-stream")
    if not (framed or request.body.get("stream")):
        return Raw(head | end | {"content": blocks, "usage": {"input_tokens": TOKENS_IN, "output_tokens": TOKENS_OUT}})
    start = head | {"content": [], "usage": {"input_tokens": TOKENS_IN, "output_tokens": 1}}
    events = [{"type": "message_start", "message": start}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": piece} for piece in _pieces(text)]
        else:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(block["input"])]
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": TOKENS_OUT}},
        {"type": "message_stop"},
    ]
    if framed:
        return _frames(("chunk", {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events)
    return _streamed(
        [b"event: %s\n" % each["type"].encode() + event_bytes(each) for each in events], "text/event-stream"
    )


def gemini(request, text, calls):
    def reply(parts, last=True):
        candidate = {"content": {"role": "model", "parts": parts}} | ({"finishReason": "STOP"} if last else {})
        usage = {"promptTokenCount": TOKENS_IN} | ({"candidatesTokenCount": TOKENS_OUT} if last else {})
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini-mock"}

    made = [{"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}} for call in calls]
    if ":streamGenerateContent" not in request.path:
        return Raw(reply(made or [{"text": text}]))
    parts = made or [{"text": piece} for piece in _pieces(text)]
    return _sse(reply([part], part is parts[-1]) for part in parts)


def converse(request, text, calls):
    usage = {"inputTokens": TOKENS_IN, "outputTokens": TOKENS_OUT, "totalTokens": TOKENS_IN + TOKENS_OUT}
    end, facts = {"stopReason": "tool_use" if calls else "end_turn"}, {"usage": usage, "metrics": {"latencyMs": 1}}
    if request.path.endswith("/converse"):
        made = [{"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.arguments}} for call in calls]
        return Raw({"output": {"message": {"role": "assistant", "content": made or [{"text": text}]}}} | end | facts)
    events = [("messageStart", {"role": "assistant"})]
    events += [("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": piece}}) for piece in _pieces(text)]
    events += [("contentBlockStop", {"contentBlockIndex": 0})] if text else []
    for index, call in enumerate(calls):
        at = {"contentBlockIndex": index}
        events.append(("contentBlockStart", at | {"start": {"toolUse": {"toolUseId": call.id, "name": call.name}}}))
        events += [("contentBlockDelta", at | {"delta": {"toolUse": {"input": it}}}) for it in _halves(call.arguments)]
        events.append(("contentBlockStop", at))
    return _frames([*events, ("messageStop", end), ("metadata", facts)])


def ollama(request, text, calls):
    def reply(text, calls=(), done=False):
        made = [{"id": call.id, "function": {"name": call.name, "arguments": call.arguments}} for call in calls]
        said = {"message": {"role": "assistant", "content": text} | ({"tool_calls": made} if made else {})}
        end = {"done_reason": "stop", "prompt_eval_count": TOKENS_IN, "eval_count": TOKENS_OUT} if done else {}
        head = {"model": request.body["model"], "created_at": "2026-01-01T00:00:00Z", "done": done}
        return head | (said if request.path == "/api/chat" else {"response": text}) | end

    if request.path == "/api/generate":
        text += "".join(f"Action: {call.name}\nAction Input: {json.dumps(call.arguments)}" for call in calls)
        calls = []
    if request.body.get("stream") is False:
        return Raw(reply(text, calls, done=True))
    lines = [*map(reply, _pieces(text)), *(reply("", [call]) for call in calls), reply("", done=True)]
    return _streamed([json.dumps(line).encode() + b"\n" for line in lines], "application/x-ndjson")


PATHS = {
    r"/chat/completions$": chat,
    r"^/v1/completions$": completions,
    r"^/v1/responses$": responses,
    r"/v1/messages$|^/model/.+/invoke(-with-response-stream)?$": anthropic,
    r":(streamG|g)enerateContent$": gemini,
    r"^/model/.+/converse(-stream)?$": converse,
    r"^/api/(chat|generate)$": ollama,
}
LACKS = {responses: {"seed"}, anthropic: {"seed"}, gemini: {"temperature", "seed"}, converse: {"temperature", "seed"}}


def format_of(request):
    path = request.path.partition("?")[0]
    return next((write for pattern, write in PATHS.items() if re.search(pattern, path)), None)


def needs_signature(request):
    """A rule: AWS Signature Version 4, which covers the body."""
    form = r"AWS4-HMAC-SHA256 Credential=[^/]+/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)"
    if not (signed := re.fullmatch(form, request.headers.get("authorization", ""))):
        return Raw({"message": "Missing Authentication Token"}, 403)
    scope, names, signature = signed.groups()
    headers = "".join(f"{name}:{' '.join(request.headers.get(name, '').split())}\n" for name in names.split(";"))
    canonical = ["POST", quote(request.path, safe="/~"), "", headers, names, hashlib.sha256(request.raw).hexdigest()]
    key = b"AWS4" + AWS_SECRET.encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    digest = hashlib.sha256("\n".join(canonical).encode()).hexdigest()
    text = "\n".join(["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, digest])
    if hmac.digest(key, text.encode(), "sha256").hex() != signature:
        return Raw({"message": "The request signature we calculated does not match the signature you provided."}, 403)
    return None
