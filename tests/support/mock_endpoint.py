"""A scriptable model endpoint on the loopback interface.

    with MockEndpoint([failure(429), "Hello", calls(("track", {"order": 7}))]) as endpoint:
        Client(endpoint.base_url, "mock").complete(request)
        endpoint.requests[0].body

The script is a list of answers, whose last one repeats, or a function from the request's body to an answer.
An answer is a text, a Chat Completions body (streamed if the request asks), or a `Raw` response.
"""

import json
import socket
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Raw:
    """`body` is JSON, bytes, or an iterator of bytes sent as they are yielded. `cut` drops the connection after it."""

    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)
    cut: bool = False


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: Any
    raw: bytes = field(default=b"", repr=False, compare=False)


def completion(content, *, tool_calls=None, tokens=None, **fields):
    """`tokens` lists each token's alternatives as {token: logprob}, the chosen one first."""
    message = {"role": "assistant", "content": content} | ({"tool_calls": tool_calls} if tool_calls else {})
    choice = {"index": 0, "message": message, "finish_reason": "tool_calls" if tool_calls else "stop"}
    if tokens:
        listed = [[{"token": token, "logprob": logprob} for token, logprob in top.items()] for top in tokens]
        choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top} for top in listed]}
    usage = {"prompt_tokens": 11, "completion_tokens": 3}
    return {"model": "mock", "system_fingerprint": "fp_mock", "choices": [choice], "usage": usage} | fields


def calls(*wanted, **fields):
    """A reply that calls tools, each given as (name, arguments)."""
    tool_calls = [
        {"id": f"call_{index}", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for index, (name, arguments) in enumerate(wanted)
    ]
    return completion(None, tool_calls=tool_calls, **fields)


def failure(status, message="scripted failure", headers=None):
    return Raw({"error": {"message": message}}, status, headers or {})


def as_chunk(body):
    """A whole Chat Completions reply as the one event of a stream."""
    choices = []
    for choice in body.get("choices", []):
        delta = dict(choice.get("message") or {})
        if delta.get("tool_calls"):
            delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(delta["tool_calls"])]
        rest = {name: value for name, value in choice.items() if name != "message"}
        choices.append(rest | {"delta": delta, "finish_reason": choice.get("finish_reason") or "stop"})
    return body | {"object": "chat.completion.chunk", "choices": choices}


def event_bytes(event):
    return b"data: " + json.dumps(event, ensure_ascii=False).encode() + b"\n\n"


def events(stream: Iterable, *, cut=False):
    return Raw(map(event_bytes, stream), headers={"Content-Type": "text/event-stream"}, cut=cut)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class MockEndpoint:
    def __init__(self, script):
        self.script = script
        self.requests: list[Request] = []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.endpoint = self
        self.base_url = f"http://127.0.0.1:{self._server.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, request):
        with self._lock:
            position = len(self.requests)
            self.requests.append(request)
        script = self.script
        answer = script(request.body) if callable(script) else script[min(position, len(script) - 1)]
        if isinstance(answer, Raw):
            return answer
        body = completion(answer) if isinstance(answer, str) else answer
        return events([as_chunk(body)]) if request.body.get("stream") else Raw(body)


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with suppress(ValueError):  # What is not JSON stays bytes.
            body = json.loads(body)
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.endpoint.answer(Request(self.path, headers, body, raw))
        with suppress(ConnectionError):  # The client may have timed out.
            self._send(answer)

    do_GET = do_POST

    def _send(self, answer):
        body = json.dumps(answer.body).encode() if isinstance(answer.body, dict | list) else answer.body
        self.send_response(answer.status)
        for name, value in ({"Content-Type": "application/json", "Connection": "close"} | answer.headers).items():
            self.send_header(name, value)
        if isinstance(body, bytes):
            self.send_header("Content-Length", str(len(body) + answer.cut))
            self.end_headers()
            self.wfile.write(body)
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in body:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        if not answer.cut:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
