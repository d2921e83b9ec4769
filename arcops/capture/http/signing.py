"""Requests under Amazon's SigV4, whose signature covers the body and most headers.

An edit below the SDK would break it. botocore's signer is remembered as it signs, so that it can sign the edited
request too. A request that anything else signed is sent as it is.
"""

import functools
import hashlib
import re
import sys
from collections.abc import Callable
from typing import Any

from arcops.capture.http.messages import Request, header, replaced, without
from arcops.capture.watch import capturing

_SIGNED_HEADERS = re.compile(r"SignedHeaders=([^,\s]+)")
_REMEMBERED = 256  # More than can be between their signing and their sending at once.
_signers: dict[str, Any] = {}


def install(auth: Any) -> None:
    original = auth.SigV4Auth.add_auth

    @functools.wraps(original)
    def add_auth(signer: Any, request: Any) -> None:
        original(signer, request)
        if capturing() is not None:
            _signers[request.headers.get("Authorization", "")] = signer
            if len(_signers) > _REMEMBERED:
                _signers.pop(next(iter(_signers)), None)

    auth.SigV4Auth.add_auth = add_auth


def is_signed(request: Request) -> bool:
    return header(request.headers, "authorization").startswith("AWS4-") or "X-Amz-Signature=" in request.url


def signer_of(request: Request) -> Callable[[Request], Request] | None:
    """What signs an edited copy of `request`, if botocore signed this one."""
    signer = _signers.get(header(request.headers, "authorization"))
    return None if signer is None else functools.partial(_signed, signer)


def _signed(signer: Any, request: Request) -> Request:
    names = "".join(_SIGNED_HEADERS.findall(header(request.headers, "authorization"))).split(";")
    headers = replaced(request.headers, "x-amz-content-sha256", hashlib.sha256(request.body).hexdigest())
    covered = {name: value for name, value in headers if name.lower() in names}
    copy = sys.modules["botocore.awsrequest"].AWSRequest(request.method, request.url, covered, request.body)
    signer.add_auth(copy)
    signed = list(copy.headers.items())
    return request._replace(headers=[*without(headers, *(name.lower() for name, _ in signed)), *signed])
