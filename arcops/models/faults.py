"""What can go wrong with a model call, and whether trying again may help.

Tapes store a ModelError under this module's name, so it has to stay here.
"""

from collections.abc import Mapping

from arcops.entropy import system
from arcops.errors import ArcopsError
from arcops.wire.base import is_transient, retry_after_s
from arcops.wire.shapes import Json, count, mapping, mappings

_STATUS_BY_NAME = {
    "invalid_request_error": 400,
    "context_length_exceeded": 400,
    "authentication_error": 401,
    "invalid_api_key": 401,
    "insufficient_quota": 402,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "overloaded_error": 529,
}
_OPTIONAL_PARAMETERS = ("temperature", "top_p", "seed", "logprobs", "max_tokens", "stream_options")


class ModelError(ArcopsError):
    """A model call failed. The attributes are plain data, so the error replays from a tape.

    `status` is the HTTP status, or the one named by an error inside HTTP 200; None if nothing answered.
    """

    def __init__(
        self, message: str, *, status: int | None = None, retry_after_s: float | None = None, retryable: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after_s = retry_after_s
        self.retryable = retryable


def refused(where: str, cause: str, status: int, headers: Mapping[str, str], body: Json) -> ModelError:
    """The error for an answer that is not a reply. `cause` must already be free of keys."""
    named = _named_status(body)
    seen = f"an error inside HTTP {status}" if status < 300 else f"HTTP {status}"
    status = (named or status) if status < 300 else status
    # An empty account also answers 429, and waiting does not fill it.
    transient = named != 402 and (status < 300 or is_transient(status))
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), transient)
    remedy = "Try again later." if retryable else _remedy(status, cause)
    message = f"{where} answered with {seen}: {cause.rstrip('.')}. {remedy}"
    return ModelError(
        message, status=status, retry_after_s=retry_after_s(headers, system.utc_now()), retryable=retryable
    )


def _named_status(body: Json) -> int | None:
    for holder in (body, *mappings(body.get("choices"))):
        error = mapping(holder.get("error"))
        for name in (error.get("code"), error.get("type")):
            status = _STATUS_BY_NAME.get(name) if isinstance(name, str) else count(name)
            if status is not None and 400 <= status < 600:
                return status
    return None


def _remedy(status: int, cause: str) -> str:
    if 300 <= status < 400:
        return "Redirects are not followed, since they would carry the key. Give the final address as the base URL."
    if status in (401, 403):
        return "Put a valid key in an environment variable, and name that variable with --api-key-env (api_key_env=)."
    if status in (404, 405):
        return "Check the model's name, and the base URL, which usually ends in /v1."
    if rejected := next((name for name in _OPTIONAL_PARAMETERS if name in cause), None):
        return f"To go without it, pass --parameter {rejected}=null (parameters={{{rejected!r}: None}})."
    return "Check the request and the account."
