"""A client for OpenAI-compatible endpoints and Anthropic Messages: chat-style dicts in and out, one attempt a call.

Each reply also says who really answered: whether a router kept to the pinned provider, and whether a cache between us
and the model served it.
"""

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from urllib.parse import SplitResult, urlsplit

from arcops import __version__
from arcops.entropy import network
from arcops.errors import ArcopsError
from arcops.models import anthropic
from arcops.models.addresses import ADDRESSES
from arcops.models.faults import ModelError, refused
from arcops.tape.redaction import register_secret
from arcops.wire.base import CUT_SHORT, NOTES, error_of, pin_to, provider_of
from arcops.wire.chat import as_chunk
from arcops.wire.formats import read_reply
from arcops.wire.framing import iter_events
from arcops.wire.shapes import Json, mapping, mappings, string

__all__ = ["APIS", "Client", "ModelError"]

APIS = {"openai": "/chat/completions", "anthropic": "/messages"}
TIMEOUT_S_DEFAULT = 300.0
# The fields of a request, in any format, that are its prompt and not its parameters.
PROMPT_KEYS = (
    *("messages", "system", "tools", "response_format", "output_config", "input", "instructions", "text", "prompt"),
    *("contents", "systemInstruction", "system_instruction", "toolConfig", "format", "images", "context"),
)

# A vendor's key goes to that vendor only, unless the user names its variable.
_KEY_ENV_BY_HOST = {
    "api.openai.com": "OPENAI_API_KEY",
    "api.anthropic.com": "ANTHROPIC_API_KEY",
    "openrouter.ai": "OPENROUTER_API_KEY",
}
_KEY_ENV_ELSEWHERE = "ARCOPS_API_KEY"
_CAUSE_CHARACTERS_MAX = 500
ROUTING_HEADERS = {"Cache-Control": "no-cache", "X-OpenRouter-Cache": "false", "X-OpenRouter-Metadata": "enabled"}
_SLUG_BY_DISPLAY_NAME = {"google": "googlevertex"}


class Client:
    """One model at one endpoint. Use it as `door.model(site, client.complete, request)`.

    `parameters` are defaults for every request; one set to None is never sent. `provider` pins a router such as
    OpenRouter to one provider. `timeout_s` covers the whole reply. Each reply has an "arcops" key holding
    `sent` (the parameters that went out), `cache_hit`, and `pin` (held, broken, unverified or None).
    """

    def __init__(
        self,
        base_url: str,
        model: str,
        *,
        api: str | None = None,
        api_key_env: str | None = None,
        provider: str | None = None,
        parameters: Mapping[str, Any] | None = None,
        timeout_s: float = TIMEOUT_S_DEFAULT,
    ) -> None:
        url = _checked_url(base_url)
        self.api = api or ("anthropic" if url.hostname == "api.anthropic.com" else "openai")
        self.api_was_named = api is not None
        if self.api not in APIS:
            raise ArcopsError(f"There is no API called {api!r}. Choose {' or '.join(APIS)}.")
        if not string(model):
            raise ArcopsError("The model has no name. Give the name by which the endpoint knows it.")
        if not 0 < timeout_s < math.inf:
            raise ArcopsError(f"timeout_s is {timeout_s}. Give a number of seconds above 0.")
        self.base_url, self.model, self.provider = base_url, model, provider
        self.api_key_env, self.parameters, self.timeout_s = api_key_env, dict(parameters or {}), timeout_s
        path = url.path.rstrip("/").removesuffix(APIS[self.api])
        if self.api == "anthropic" and not path.endswith("/v1"):  # Anthropic's own SDK takes the URL without it.
            path += "/v1"
        self._url = url._replace(path=path + APIS[self.api]).geturl()
        self._base, self._where = url, self._url.partition("?")[0]  # A query may hold a key.
        variable = api_key_env or _KEY_ENV_BY_HOST.get(url.hostname or "", _KEY_ENV_ELSEWHERE)
        self._key = os.environ.get(variable, "").strip()
        if not self._key and not api_key_env:
            self._key = os.environ.get(_KEY_ENV_ELSEWHERE, "").strip()
        if self._key:
            register_secret(self._key)

    def __repr__(self) -> str:
        return f"Client({self._where!r}, {self.model!r})"

    def payload(self, request: Mapping[str, Any]) -> Json:
        """The body that `complete(request)` sends."""
        if not mappings(mapping(request).get("messages")):
            raise ArcopsError('A request needs messages, such as {"messages": [{"role": "user", "content": "Hello"}]}.')
        merged: Json = {"model": self.model, **self.parameters, **request}
        pin = pin_to(self.provider) if self.provider else {}
        if route := mapping(self.parameters.get("provider")) | mapping(request.get("provider")) | pin:
            merged["provider"] = route
        dropped = [name for name, value in self.parameters.items() if value is None]
        if "logprobs" in dropped:
            dropped.append("top_logprobs")
        payload = {name: value for name, value in merged.items() if value is not None and name not in dropped}
        return anthropic.to_anthropic(payload) if self.api == "anthropic" else payload

    def complete(self, request: Mapping[str, Any]) -> Json:
        """A Chat Completions body, whichever API answered. Raises ModelError."""
        payload = self.payload({**request, "stream": None, "stream_options": None})
        with self._exchange(payload, self._url, self.api) as response:
            completion = self._completion(response)
        return completion | _notes(payload, response, provider_of(completion))

    def stream(self, request: Mapping[str, Any]) -> Iterator[Json]:
        """Chat Completions chunks; the last has no choices. Raises ModelError, also when the stream is cut."""
        payload = self.payload({"stream_options": {"include_usage": True}, **request, "stream": True})
        served_by, finished = None, False
        with self._exchange(payload, self._url, self.api) as response:
            for chunk in self._chunks(response):
                served_by = provider_of(chunk) or served_by
                finished |= any(choice.get("finish_reason") for choice in mappings(chunk.get("choices")))
                yield chunk
        if not finished:
            raise ModelError(f"{self._where}: {CUT_SHORT}. Try again.", status=response.status, retryable=True)
        yield {"choices": []} | _notes(payload, response, served_by)

    def check_key(self) -> None:
        """Every call does this. The constructor does not, because a replay needs no key."""
        if self.api_key_env and not self._key:
            # The name is not repeated: people paste the key itself here.
            raise ArcopsError(
                "The environment variable named by --api-key-env (api_key_env=) is empty or not set. "
                "Export the key, and give the variable's name, not its value."
            )
        if not (self._key.isascii() and self._key.isprintable()):
            raise ArcopsError("The API key holds a line break or a character outside ASCII. Copy it again.")

    def _key_header(self, format: str) -> dict[str, str]:
        if format == "anthropic":
            return {"x-api-key": self._key}
        if format == "gemini" and "/projects/" not in self._base.path:  # Vertex takes a token instead.
            return {"x-goog-api-key": self._key}
        return {"Authorization": f"Bearer {self._key}"}

    @contextmanager
    def _exchange(
        self, payload: Json, url: str, format: str, more_headers: Mapping[str, str] | None = None
    ) -> Iterator[network.HttpReply]:
        self.check_key()
        headers = {"Content-Type": "application/json", "User-Agent": f"arcops/{__version__}", **ROUTING_HEADERS}
        headers |= more_headers or {}
        if format == "anthropic":
            headers["anthropic-version"] = "2023-06-01"
        if self._key:
            headers |= self._key_header(format)
        try:
            body = json.dumps(payload, allow_nan=False).encode()
        except (TypeError, ValueError) as error:
            raise ArcopsError(f"The request is not JSON ({error}). Use only dicts, lists, text and numbers.") from None
        try:
            with network.post(url, headers, body, self.timeout_s) as response:
                yield response
        except network.NetworkError as error:
            message = f"The call to {url.partition('?')[0]} failed: {error}. {error.remedy}"
            raise ModelError(message, retryable=error.transient) from None

    def _completion(self, response: network.HttpReply) -> Json:
        if self.api == "anthropic":
            return anthropic.from_anthropic(self._reply(response, self._url, lambda body: "content" in body))
        return self._reply(response, self._url, lambda body: "choices" in body)

    def _reply(self, response: network.HttpReply, url: str, is_reply: Callable[[Json], bool]) -> Json:
        text = b"".join(response.chunks).decode(errors="replace")
        try:
            body = mapping(json.loads(text))
        except (ValueError, RecursionError):
            body = {}
        if response.status >= 300 or read_reply(body).error or not is_reply(body):
            unread = f"no reply could be read from {text!r}" if response.status < 300 else text or "no cause given"
            raise self._refused(error_of(body) or unread, response, body, url)
        return body

    def _chunks(self, response: network.HttpReply) -> Iterator[Json]:
        if response.status >= 300 or "json" in response.headers.get("content-type", ""):
            yield as_chunk(self._completion(response))  # An error, or a server that does not stream.
        elif self.api == "anthropic":
            yield from anthropic.chunks_from_anthropic(self._events(response))
        else:
            yield from self._events(response)

    def _events(self, response: network.HttpReply) -> Iterator[Json]:
        for event in iter_events(response.chunks):
            if cause := error_of(event):
                raise self._refused(cause, response, event, self._url)
            event.pop("obfuscation", None)  # Random padding, which would make equal streams differ.
            yield event

    def _refused(self, cause: str, response: network.HttpReply, body: Json, url: str) -> ModelError:
        for secret in filter(None, (self._key, self._url.partition("?")[2])):
            cause = cause.replace(secret, "[redacted]")
        cause = " ".join(cause.split())[:_CAUSE_CHARACTERS_MAX]
        return refused(url.partition("?")[0], cause, response.status, response.headers, body)


# For scan and probe. These two are not methods, since every method of Client is public.
def payload_as(client: Client, format: str, body: Json) -> Json:
    """A request that is already in `format`, a key of ADDRESSES, for the client's model and under its parameters."""
    address = ADDRESSES[format]
    payload = address.wire.with_settings(body, client.parameters)
    if format == "anthropic":  # Only Bedrock and Vertex take the version in the body.
        payload.pop("anthropic_version", None)
    if client.provider:
        payload["provider"] = mapping(payload.get("provider")) | pin_to(client.provider)
    if address.wire.streams("", payload):
        payload["stream"] = False
    return payload if address.names_model else {"model": client.model} | payload


def send_as(client: Client, format: str, payload: Json, headers: Mapping[str, str]) -> Json:
    """Send what `payload_as` gave to that format's address. The reply is in the same format. Raises ModelError."""
    url = client._base._replace(path=ADDRESSES[format].path(client._base.path, client.model)).geturl()
    with client._exchange(payload, url, format, headers) as response:
        body = client._reply(response, url, ADDRESSES[format].wire.is_reply)
    return body | _notes(payload, response, provider_of(body))


def _notes(payload: Json, response: network.HttpReply, served_by: str | None) -> Json:
    sent = {name: value for name, value in payload.items() if name not in PROMPT_KEYS}
    pin = pin_state(payload, served_by)
    return {NOTES: {"sent": sent, "cache_hit": is_cache_hit(response.headers), "pin": pin}}


def _checked_url(base_url: str) -> SplitResult:
    """The messages leave the URL out, since it may hold a key."""
    try:
        url = urlsplit(base_url.strip())
        whole = url.geturl()
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0 and whole.isascii()
        (url.hostname or "").encode("idna")
    except (ValueError, AttributeError):
        usable = False
    if not usable or " " in whole:
        raise ArcopsError("The base URL is not an http or https address. Write it like http://127.0.0.1:8080/v1.")
    if "@" in url.netloc:
        raise ArcopsError("The base URL holds a login. Put the key in an environment variable and use --api-key-env.")
    return url._replace(fragment="")


def pin_state(payload: Json, served_by: str | None) -> str | None:
    """One of held, broken and unverified; None if the request pinned nothing."""
    routing = mapping(payload.get("provider"))
    pinned = routing.get("only") or (routing.get("order") if routing.get("allow_fallbacks") is False else None)
    if not pinned:
        return None
    if served_by is None:
        return "unverified"
    return "held" if any(_same_provider(str(slug), served_by) for slug in pinned) else "broken"


def is_cache_hit(headers: Mapping[str, str]) -> bool:
    """Gateways each have a header of their own: X-Cache, X-OpenRouter-Cache-Status, Helicone-Cache and so on."""
    if headers.get("x-litellm-cache-key"):  # LiteLLM never says "hit". It names the key only when it has used it.
        return True
    return any("cache" in name and re.search(r"(?<![a-z])hit\b", value.lower()) for name, value in headers.items())


def _same_provider(slug: str, served_by: str) -> bool:
    """Requests name a slug (deepinfra/turbo); replies give a display name (DeepInfra), mostly without the variant."""
    (name, _, variant), (served_name, _, served_variant) = slug.partition("/"), served_by.partition("/")
    variants_differ = variant and served_variant and variant.lower() != served_variant.lower()
    return _plain(name) == _plain(served_name) and not variants_differ


def _plain(name: str) -> str:
    letters = re.sub(r"[\W_]", "", name.lower())
    return _SLUG_BY_DISPLAY_NAME.get(letters, letters).removesuffix("ai")
