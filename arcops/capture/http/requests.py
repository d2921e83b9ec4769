"""A request as a question: what it is called, what of it goes on the tape, and what is sent."""

import hashlib
import json
import re
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

from arcops.capture.http import privacy
from arcops.capture.http.history import HistoryReader
from arcops.capture.http.messages import Request, header, replaced
from arcops.capture.ownership import OWN_CODE
from arcops.entropy import lanes, model_calls
from arcops.entropy.question import Question
from arcops.entropy.session import JsonText, Session
from arcops.guidelines.store import guidelines_in
from arcops.tape.redaction import REDACTED
from arcops.tape.values import encode, to_text

_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
_POSTS_THAT_ONLY_READ = ("/embeddings", "/count_tokens", "/moderations", "/rerank", "/completions", "/tokenize")
_MATCHED_HEADERS = ("range", "anthropic-beta", "openai-beta")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# Exporters batch by the clock on threads of their own, so no two runs send the same.
_TELEMETRY = re.compile(
    r"/v1/(traces(/ingest)?|metrics|logs)$|/api/\d+/envelope/$|/api/public/ingestion$|/runs/(multipart|batch)$"
    r"|^[^/]*\b(smith\.langchain|posthog)\.com/(info|batch/?|capture/?)$"
)
_BOUNDARY = re.compile(r'boundary="?([^";]+)')
_ENCODED_REDACTION = re.compile("%5Bredacted%5D", re.IGNORECASE)
_TEXT_BYTES_MAX = 2**20

_history = HistoryReader()


class Asked(NamedTuple):
    question: Question
    request: Request  # As it is to be sent.
    is_model: bool = False
    wants_stream: bool = False
    is_telemetry: bool = False


def ask(session: Session, request: Request) -> Asked:
    privacy.learn_secrets(request.headers)
    request = _with_readable_encodings(request)
    url = urlsplit(request.url)
    if (request.method != "GET" or url.path == "/info") and _TELEMETRY.search(url.netloc + url.path):
        with lanes.Entered(session.lane().within("telemetry")):
            return Asked(session.ask("reply", "http.telemetry"), request, is_telemetry=True)
    api = (
        next(
            (
                api
                for end, api in {
                    "/chat/completions": "chat",
                    "/responses": "responses",
                    "/messages": "anthropic",
                }.items()
                if url.path.rstrip("/").endswith(end) and "/threads/" not in url.path
            ),
            None,
        )
        if request.method == "POST"
        else None
    )
    if api and session.closure.guidelines:
        request = _with_guidelines(session, request, api)
    body = _history.read(request.body) if api else None
    if api and body and ("model" in body.fields or (api == "chat" and "messages" in body.fields)):
        question = _question(session, "serving", f"http.{api}", request, body.text)
        if session.closure.closed.has("sampling", question.site):
            request = _with_closed_sampling(session, question, request, api)
        return Asked(question, request, is_model=True, wants_stream=body.fields.get("stream") is True)
    site = "localhost" if url.hostname in _LOOPBACK else url.hostname
    question = _question(session, "reply", f"http.{site}", request, _body_text(request))
    if request.method not in _SAFE_METHODS and not (
        request.method == "POST" and url.path.endswith(_POSTS_THAT_ONLY_READ)
    ):
        question.notes["writes"] = True
    return Asked(question, request)


def _question(session: Session, source: str, site: str, request: Request, body: str | None) -> Question:
    fields: dict[str, Any] = {"method": request.method, "url": _matched_url(request.url)}
    if matched := {name: value for name in _MATCHED_HEADERS if (value := header(request.headers, name))}:
        fields["headers"] = matched
    text = to_text(fields) if body is None else f'{to_text(fields)[:-1]},"body":{body}}}'
    question = session.ask(source, site, JsonText(text), http=True)
    question.at = OWN_CODE.place() or ""
    return question


def _matched_url(url: str) -> str:
    """A test server has another port each time. A redacted value that a replay sends back is quoted on the way."""
    parts = urlsplit(_ENCODED_REDACTION.sub(REDACTED, url))
    host = "localhost" if parts.hostname in _LOOPBACK else parts.netloc.rpartition("@")[2]
    return parts._replace(netloc=host, fragment="").geturl()


def _body_text(request: Request) -> str | None:
    if not request.body:
        return None
    body, kind = request.body, header(request.headers, "content-type")
    if boundary := _BOUNDARY.search(kind):
        body = body.replace(boundary[1].encode(), b"boundary")  # Clients draw it at random.
    try:
        return to_text(encode(json.loads(body)))
    except (ValueError, RecursionError):
        pass
    if len(body) > _TEXT_BYTES_MAX or (text := body.decode(errors="replace")).encode() != body:
        return to_text({"bytes": len(body), "sha256": hashlib.sha256(body).hexdigest()})
    if "x-www-form-urlencoded" in kind:
        pairs = parse_qsl(text, keep_blank_values=True, errors="surrogateescape")
        return to_text(encode(dict(pairs)) if len(dict(pairs)) == len(pairs) else pairs)
    return to_text(text)


def _with_readable_encodings(request: Request) -> Request:
    """A key inside Brotli or Zstandard could not be found."""
    offered = header(request.headers, "accept-encoding").split(",")
    readable = [each.strip() for each in offered if each.partition(";")[0].strip() not in ("br", "zstd")]
    if len(readable) == len(offered):
        return request
    return request._replace(headers=replaced(request.headers, "accept-encoding", ", ".join(readable) or "identity"))


def _with_closed_sampling(session: Session, question: Question, request: Request, api: str) -> Request:
    fields = json.loads(request.body)
    sent = question.notes["sent"] = model_calls.closed_sampling(session.closure, fields)
    if api != "chat":
        sent.pop("seed", None)
    return _with_body(request, fields | sent)


def _with_guidelines(session: Session, request: Request, api: str) -> Request:
    try:
        fields = json.loads(request.body)
    except (ValueError, RecursionError):
        return request
    if not isinstance(fields, dict) or not (api == "chat" or "model" in fields):
        return request
    guided = guidelines_in(session.closure.guidelines).inject_request(fields, api=api)
    return request if guided == fields else _with_body(request, guided)


def _with_body(request: Request, fields: dict[str, Any]) -> Request:
    body = to_text(fields).encode()
    return request._replace(body=body, headers=replaced(request.headers, "content-length", len(body)))
