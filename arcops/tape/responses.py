"""The HTTP response that an SDK's exception carries, as far as a retry handler reads it."""

import json
import re
from dataclasses import dataclass
from typing import Any

_KEPT_HEADER = re.compile(r"content-type|retry-after(-ms)?|x-should-retry|(x-)?request-id|[a-z-]*rate-?limit[a-z-]*")


class Headers(dict[str, str]):
    """Looked up without regard to case."""

    def __getitem__(self, name: str) -> str:
        return super().__getitem__(name.lower())

    def __contains__(self, name: object) -> bool:
        return super().__contains__(str(name).lower())

    def get(self, name: str, default: Any = None) -> Any:
        return super().get(name.lower(), default)


@dataclass
class Response:
    """Stands in, on replay, for the response of httpx or requests."""

    status_code: int
    headers: Headers
    text: str

    def json(self) -> Any:
        return json.loads(self.text)


def kept_headers(headers: Any) -> dict[str, str]:
    return {name.lower(): str(value) for name, value in headers.items() if _KEPT_HEADER.fullmatch(name.lower())}


def encode_response(response: Any) -> dict[str, Any]:
    body = getattr(response, "_content", None)  # Not .text, which would read a stream that the agent has yet to.
    text = body.decode(errors="replace") if isinstance(body, bytes) else ""
    return {"status_code": int(response.status_code), "headers": kept_headers(response.headers), "text": text}


def decode_response(data: dict[str, Any]) -> Response:
    return Response(data["status_code"], Headers(data["headers"]), data["text"])
